"""Peak memory of othello-900, and of the same job ten times as long."""

import tempfile

from scripts.benchmarks.measure import run_runner

OPTIONS = ("--simulate", "--time-scale", 1000, "--rpm", 0, "--concurrency", 32, "--http", "fast")


def main() -> None:
    peaks = []
    for games in (100, 1000):
        with tempfile.TemporaryDirectory() as folder:
            measured = run_runner("batch", "othello-900", "--games", games, *OPTIONS, cwd=folder)
        peaks.append(measured.peak_mb)
        print(f"{9 * games:,} games: {peaks[-1]:.0f} MB, {measured.seconds:.0f} s", flush=True)
    print(f"growth: {peaks[1] / peaks[0] - 1:+.0%} (target under 20%)")


if __name__ == "__main__":
    main()
