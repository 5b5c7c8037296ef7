"""The seven checks for all of a position's legal moves."""

import time

from games.checks import check_moves
from games.openings import random_line
from games.rules import replay

TARGET_MS = 0.15


def main(games: int = 300) -> None:
    lines = (random_line(60, f"checks/{game}")[0] for game in range(games))
    positions = [position for line in lines for position in replay(line) if position.legal]
    passes = []
    for _ in range(5):
        started = time.perf_counter()
        for position in positions:
            check_moves(position, position.moves())
        passes.append((time.perf_counter() - started) * 1000 / len(positions))
    moves = sum(position.legal.bit_count() for position in positions) / len(positions)
    print(
        f"seven checks: {sorted(passes)[2]:.3f} ms a position (target: under {TARGET_MS} ms); "
        f"median of 5 passes over {len(positions):,} positions of {moves:.1f} legal moves"
    )


if __name__ == "__main__":
    main()
