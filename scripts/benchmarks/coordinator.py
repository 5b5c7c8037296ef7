"""The coordinator's CPU for each call under Dask, which is what limits a cluster."""

import sys
import tempfile
from pathlib import Path

from scripts.benchmarks.measure import run
from scripts.benchmarks.server import Server, evaluate, server, write_cases

FEW, MANY = 5_000, 45_000
# The workers are other processes, so this leaves them out.
TIMED_RUNNER = """
import time
from runner.cli import main
try:
    main()
finally:
    print(time.process_time())
"""


def main() -> None:
    with server(latency_ms=100, rpm=0) as local:
        per_call_s = (_cpu_s(MANY, local) - _cpu_s(FEW, local)) / (MANY - FEW)
    print(
        f"the coordinator takes {per_call_s * 1000:.3f} ms of CPU for each further call, "
        f"so one core of it is the limit at {1 / per_call_s:,.0f} calls/s"
    )


def _cpu_s(count: int, local: Server) -> float:
    with tempfile.TemporaryDirectory() as folder:
        cases = write_cases(Path(folder, "cases.csv"), count)
        job = evaluate(cases, "--rpm", 0, "--concurrency", 500, "--workers", 2)
        done = run([sys.executable, "-c", TIMED_RUNNER, *job], env=local.env, cwd=folder)
    assert local.take_stats()["answered"] == count
    return float(done.stdout.splitlines()[-1])


if __name__ == "__main__":
    main()
