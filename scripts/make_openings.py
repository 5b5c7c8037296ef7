"""Write games/balanced_openings.txt: `python -m scripts.make_openings`.

The lines are random, lead to positions that differ even when turned or mirrored, and are
near level by the `search` player's evaluation at three depths.
"""

from itertools import count

from games.openings import BALANCED_FILE, random_line
from games.rules import Position, transcript
from games.search import evaluate

LINES = 500
PLIES = 8
DEPTHS = (2, 3, 4)
WITHIN = 6
"""Two legal moves' worth."""


def shape(position: Position) -> str:
    """The same for the four positions that the start's symmetries make equal."""
    text = position.text()
    mirrored = "".join(text[file::8] for file in range(8))
    return min(text, text[::-1], mirrored, mirrored[::-1])


def main() -> None:
    found: dict[str, str] = {}
    for attempt in count():
        line, position = random_line(PLIES, f"balanced/{attempt}")
        values = (evaluate(position.own, position.other, depth) for depth in DEPTHS)
        if position.legal and all(abs(value) <= WITHIN for value in values):
            found.setdefault(shape(position), transcript(line))
        if len(found) == LINES:
            break
    BALANCED_FILE.write_text("".join(f"{line}\n" for line in sorted(found.values())))


if __name__ == "__main__":
    main()
