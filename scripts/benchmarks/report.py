"""The report's time, size and memory: `python -m scripts.benchmarks.report`.

An argument scales the numbers of cases, as in `0.1` for a quick look.
"""

import random
import sys
import tempfile
from pathlib import Path
from statistics import median

from scripts.benchmarks.cases import write_cases
from scripts.benchmarks.measure import run_runner
from scripts.benchmarks.release import RELEASE, beside_the_release

SIMULATED = ("--simulate", "--time-scale", 1000, "--rpm", 0)
LABELS = ("billing", "cards", "fraud", "loans", "login", "refunds", "transfers")


def report(folder: str, what: str, target: str) -> None:
    measured = run_runner("report", "--output", "report.html", cwd=folder)
    megabytes = Path(folder, "report.html").stat().st_size / 1e6
    print(
        f"report of {what} (simulated): {measured.seconds:.1f} s, a file of {megabytes:.1f} MB, "
        f"{measured.peak_mb:.0f} MB of memory (target: {target})"
    )


def write_tickets(path: Path, count: int) -> None:
    """Short texts, most of which name their label."""
    chance = random.Random(path.name)
    words = [*LABELS, *(f"word{n}" for n in range(200))]
    labels = (LABELS[n % len(LABELS)] for n in range(count))
    rows = (f"{label} {' '.join(chance.choices(words, k=12))},{label}" for label in labels)
    path.write_text("\n".join(["text,label", *rows]))


def against_the_release(cases: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_tickets(Path(folder, "cases.csv"), cases)
        run_runner(
            *("eval", "--cases", "cases.csv", "--text", "text", "--label", "label"),
            *("--arms", "jev,haiku,keywords", *SIMULATED),
            cwd=folder,
        )
        both = beside_the_release(("report", "--output", "report.html"), folder)
    now, before = (median(each.cpu_s for each in rounds) for rounds in both)
    print(
        f"report of {cases:,} cases by 3 arms (simulated): {now:.1f} s of CPU, against "
        f"{before:.1f} s at {RELEASE}: {now / before:.2f} times (target 0.4)"
    )


def main(scale: float = 1.0) -> None:
    against_the_release(round(100_000 * scale))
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
