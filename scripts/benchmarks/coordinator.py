"""The coordinator's CPU for each call under Dask, which is what limits a cluster.

An argument scales the counts, as in `0.2` for a quick look.
"""

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from scripts.benchmarks.measure import run
from scripts.benchmarks.server import Server, evaluate, server, write_cases

FEW, MANY = 5_000, 45_000
# The workers are other processes, so this leaves them out.
TIMED_RUNNER = """
import time
from runner.cli import main
from runner.engine.loop import EventLoop

run, loop_s = EventLoop.run, 0

def timed(*arguments):
    global loop_s
    began = time.thread_time()
    try:
        return run(*arguments)
    finally:
        loop_s += time.thread_time() - began

EventLoop.run = timed
try:
    main()
finally:
    print(loop_s, time.process_time())
"""


def main(scale: float = 1.0) -> None:
    few, many = round(FEW * scale), round(MANY * scale)
    with server(latency_ms=100, rpm=0) as local:
        _cpu_s(10, local, ())  # The first run of an installation also builds its catalog of views.
        for name, options in (("no budget", ()), ("a budget", ("--budget", 1000))):
            pairs = zip(_cpu_s(few, local, options), _cpu_s(many, local, options), strict=True)
            loop_ms, whole_ms = ((more - less) / (many - few) * 1000 for less, more in pairs)
            print(
                f"with {name}, each further call takes {loop_ms:.3f} ms of the coordinator's loop "
                f"(target 0.04), which limits a cluster to {1000 / loop_ms:,.0f} calls/s. With the "
                f"check of the file, the folding and the summary, it takes {whole_ms:.3f} ms",
                flush=True,
            )


def _cpu_s(count: int, local: Server, options: Sequence[object]) -> list[float]:
    """That of the thread that hands out work and writes the journal, and of the whole process."""
    with tempfile.TemporaryDirectory() as folder:
        cases = write_cases(Path(folder, "cases.csv"), count)
        job = evaluate(cases, "--rpm", 0, "--concurrency", 500, "--workers", 2, *options)
        done = run([sys.executable, "-c", TIMED_RUNNER, *job], env=local.env, cwd=folder)
    assert local.take_stats()["answered"] == count
    return list(map(float, done.stdout.splitlines()[-1].split()))


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
