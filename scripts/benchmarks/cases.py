"""Time and memory against the number and size of cases: `python -m scripts.benchmarks.cases`.

An argument scales every count, as in `0.1` for a quick look or `10` for a million cases.
"""

import csv
import random
import sys
import tempfile
from pathlib import Path

from scripts.benchmarks.measure import Measured, run_runner

WORDS = {
    "billing": ["invoice", "refund", "charge", "card", "billing"],
    "technical": ["crash", "error", "upload", "slow", "technical"],
    "account": ["password", "login", "profile", "email", "account"],
}
FILLER = ["please", "help", "my", "since", "today", "the", "again", "thanks"]


def write_cases(path: Path, count: int, padding: int) -> None:
    draw = random.Random(0)
    padded = " ".join(draw.choices(FILLER, k=padding))[:padding]
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "body", "team"])
        for number in range(count):
            team = draw.choice(list(WORDS))
            words = draw.choices(WORDS[team] + FILLER, k=12)
            writer.writerow([f"t{number}", f"{' '.join(words)} {number} {padded}", team])


def evaluate(count: int, padding: int = 0) -> tuple[Measured, Measured]:
    """The whole command with its summary, and then a query of `accuracy`."""
    with tempfile.TemporaryDirectory() as folder:
        write_cases(Path(folder, "cases.csv"), count, padding)
        run = run_runner(
            *("eval", "--cases", "cases.csv", "--text", "body", "--label", "team", "--arms", "jev"),
            *("--simulate", "--time-scale", 1000, "--rpm", 0, "--http", "fast"),
            cwd=folder,
        )
        query = run_runner("sql", "SELECT n FROM accuracy", "--format", "csv", cwd=folder)
    assert query.stdout.split()[1] == str(count), query.stdout
    print(
        f"{count:>9,} cases of {padding + 80:>6,} bytes: {run.seconds:6.1f} s, "
        f"{1e6 * run.cpu_s / count:5.0f} us of CPU a case with the simulator's, "
        f"{run.peak_mb:4.0f} MB; "
        f"`accuracy` {query.seconds:.2f} s, {query.peak_mb:.0f} MB (simulated)"
    )
    return run, query


def main(scale: float = 1.0) -> None:
    small, _ = evaluate(round(10_000 * scale))
    large, _ = evaluate(round(100_000 * scale))
    print(f"peak {large.peak_mb:.0f} MB (target: under 400 MB for 100,000 cases)")
    print(
        f"ten times the cases took {large.seconds / small.seconds:.1f} times as long (target: 10)"
    )
    if scale <= 1:
        few, _ = evaluate(round(2_000 * scale), 20_000)
        many, _ = evaluate(round(50_000 * scale), 20_000)
        print(
            f"long cases: {few.peak_mb:.0f} MB, then {many.peak_mb:.0f} MB (target: under 500 MB)"
        )


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
