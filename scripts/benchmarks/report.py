"""The report's time, size and memory: `python -m scripts.benchmarks.report`.

An argument scales the number of long cases, as in `0.1` for a quick look.
"""

import sys
import tempfile
from pathlib import Path

from scripts.benchmarks.cases import write_cases
from scripts.benchmarks.measure import run_runner

SIMULATED = ("--simulate", "--time-scale", 1000, "--rpm", 0, "--http", "fast")


def report(folder: str, what: str, target: str) -> None:
    measured = run_runner("report", "--output", "report.html", cwd=folder)
    megabytes = Path(folder, "report.html").stat().st_size / 1e6
    print(
        f"report of {what} (simulated): {measured.seconds:.1f} s, a file of {megabytes:.1f} MB, "
        f"{measured.peak_mb:.0f} MB of memory (target: {target})"
    )


def main(scale: float = 1.0) -> None:
    with tempfile.TemporaryDirectory() as folder:
        run_runner("batch", "othello-900", *SIMULATED, cwd=folder)
        report(folder, "othello-900", "under 10 s, and a file under 10 MB")
    for count in (round(5_000 * scale), round(50_000 * scale)):
        with tempfile.TemporaryDirectory() as folder:
            write_cases(Path(folder, "cases.csv"), count, 20_000)
            quick = ("--cases", "cases.csv", "--text", "body", "--label", "team", "--arms", "jev")
            run_runner("eval", *quick, *SIMULATED, cwd=folder)
            report(folder, f"{count:,} cases of 20 KB", "memory does not grow with their text")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
