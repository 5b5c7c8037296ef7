"""A match that is bound by the processor, in one process and in two."""

import tempfile
from statistics import median

from scripts.benchmarks.measure import ROUNDS, run_runner
from scripts.benchmarks.server import query

GAMES = 300
MATCH = ("games", "--pairing", "search:search", "--games", GAMES, "--openings", "random:6")


def main() -> None:
    seconds: dict[int, list[float]] = {1: [], 2: []}
    results = []
    for _ in range(ROUNDS):
        for workers, times in seconds.items():
            with tempfile.TemporaryDirectory() as folder:
                times.append(run_runner(*MATCH, "--workers", workers, cwd=folder).seconds)
                results.append(query(folder, "SELECT game, moves FROM games ORDER BY game"))
    assert all(each == results[0] for each in results)
    for workers, times in seconds.items():
        print(f"--workers {workers}: {GAMES} games in", ", ".join(f"{s:.1f} s" for s in times))
    ratio = median(seconds[1]) / median(seconds[2])
    print(f"{ratio:.2f} times as fast by the medians, launch to exit (target 1.8)")


if __name__ == "__main__":
    main()
