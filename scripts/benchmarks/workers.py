"""A match that is bound by the processor, in one process and in two."""

import tempfile

from scripts.benchmarks.measure import run_runner
from scripts.benchmarks.server import query

GAMES = 300
MATCH = ("games", "--pairing", "search:search", "--games", GAMES, "--openings", "random:6")


def main() -> None:
    seconds, results = [], []
    for workers in (1, 2):
        with tempfile.TemporaryDirectory() as folder:
            seconds.append(run_runner(*MATCH, "--workers", workers, cwd=folder).seconds)
            results.append(query(folder, "SELECT game, moves FROM games ORDER BY game"))
        print(f"--workers {workers}: {GAMES} games in {seconds[-1]:.1f} s", flush=True)
    assert results[0] == results[1]
    print(f"{seconds[0] / seconds[1]:.2f} times as fast, launch to exit (target 1.6)")


if __name__ == "__main__":
    main()
