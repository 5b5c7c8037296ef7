"""Reading case files, and importing recorded results."""

import csv
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from scripts.benchmarks.measure import run, run_runner

READ = """
import pathlib, sys, time
from specs.tables.tabular import read_rows
start = time.perf_counter()
sum(1 for _ in read_rows(pathlib.Path(sys.argv[1])))
print(time.perf_counter() - start)
"""


def main(small_rows: int = 100_000, large_rows: int = 50_000) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for rows, size, target in (
            (small_rows, 40, "under 1 s"),
            (large_rows, 20_000, "under 150 MB"),
        ):
            for path in (folder / "cases.csv", folder / "cases.jsonl"):
                _write(path, rows, size)
                measured = run([sys.executable, "-c", READ, path])
                print(
                    f"read {rows:,} rows of {size:,} bytes from {path.suffix}: "
                    f"{float(measured.stdout):.2f} s, {measured.peak_mb:.0f} MB (target: {target})"
                )
                path.unlink()
        _write(folder / "answers.csv", small_rows, 0)
        measured = run_runner("import", "results", "answers.csv", cwd=folder)
        print(f"import {small_rows:,} results: {measured.seconds:.1f} s, {measured.peak_mb:.0f} MB")


def _records(rows: int, size: int) -> Iterator[dict[str, str]]:
    text = ("some words, " * size)[:size]
    for n in range(rows):
        yield {"id": str(n), "text": text, "answer": "abc"[n % 3], "label": "ab"[n % 2]}


def _write(path: Path, rows: int, size: int) -> None:
    with path.open("w", newline="") as stream:
        if path.suffix == ".jsonl":
            stream.writelines(json.dumps(record) + "\n" for record in _records(rows, size))
        else:
            writer = csv.DictWriter(stream, ["id", "text", "answer", "label"])
            writer.writeheader()
            writer.writerows(_records(rows, size))


if __name__ == "__main__":
    main()
