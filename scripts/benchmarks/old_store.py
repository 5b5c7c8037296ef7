"""What one small run costs in a store of a thousand runs, against a new store."""

import sys
import tempfile
from pathlib import Path
from statistics import median

from db.export import open_export
from db.store import Store
from scripts.benchmarks.measure import ROUNDS, run_runner
from scripts.benchmarks.server import evaluate, write_cases

TARGETS = {"eval": 1.3, "report": 1.3, "runs": 2}


def main(runs: int = 1000) -> None:
    with tempfile.TemporaryDirectory() as folder:
        small = [*evaluate(write_cases(Path(folder, "cases.csv"), 20)), "--simulate"]
        run_runner(*small, "--run", "first", cwd=folder)
        run_runner("export", "first.duckdb", cwd=folder)
        commands = {"eval": small, "report": ["report", "first"], "runs": ["runs"]}

        def cpu_s() -> dict[str, float]:
            return {
                name: median(run_runner(*command, cwd=folder).cpu_s for _ in range(ROUNDS))
                for name, command in commands.items()
            }

        new = cpu_s()
        store = Store(Path(folder, "results"))
        with open_export(Path(folder, "first.duckdb")) as export:
            for number in range(runs):
                export.copy_into(store, {"first": f"copy-{number}"})
        run_runner("runs", cwd=folder)  # A store in use has its index.
        for name, seconds in cpu_s().items():
            print(
                f"runner {name}: {new[name]:.2f} s of CPU in a new store, {seconds:.2f} s among "
                f"{runs:,} runs: {seconds / new[name]:.2f} times (target {TARGETS[name]})"
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
