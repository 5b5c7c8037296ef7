"""A GTP engine that insists on being told of passes, or that misbehaves as its argument says."""

import sys
import time

from games.rules import NAMES, SQUARES, START


def main(behaviour):
    position, expected = START, "B"
    for line in sys.stdin:
        command, *arguments = line.split()
        reply = "="
        if command == "clear_board":
            position, expected = START, "B"
        elif command == "genmove" and behaviour == "crash":
            return
        elif command == "genmove" and behaviour != "strict":
            time.sleep(60 * (behaviour == "hang"))
            reply = "= resign" if behaviour == "resign" else "= A1"
        elif command in ("play", "genmove") and arguments[0] != expected:
            reply = "? wrong colour"
        elif command in ("play", "genmove"):
            if command == "genmove":
                arguments.append(NAMES[position.moves()[0]])
                reply = f"= {arguments[1].upper()}"
            if arguments[1] != "pass":
                position = position.play(SQUARES[arguments[1]])
            expected = "W" if expected == "B" else "B"
        print(reply, end="\r\n\r\n", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
