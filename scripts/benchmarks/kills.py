"""Studies that are killed at random moments must end as clean ones do, live and in batches."""

import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from scripts.benchmarks.measure import RUNNER, clean_environment, run_runner
from scripts.benchmarks.server import Server, query, server

CONCURRENCY = 64
ANSWERS = (
    "SELECT count(answer) AS n, md5(string_agg(answer, ',' ORDER BY case_id)) AS h FROM decisions"
)


def _job(folder: str, cases: int, *options: object) -> list[object]:
    lines = (f"ticket {n} about {'ab'[n % 2]},{'ab'[n % 2]}" for n in range(cases))
    Path(folder, "cases.csv").write_text("\n".join(["text,label", *lines]))
    columns = ("--cases", "cases.csv", "--text", "text", "--label", "label")
    return ["eval", *columns, "--run", "night", "--rpm", 0, "--concurrency", CONCURRENCY, *options]


def _kill(job: Sequence[object], folder: str, local: Server, after_s: float) -> bool:
    """Whether it was still running."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        [*RUNNER, *map(str, job)], cwd=folder, env=clean_environment(local.env), **quiet
    ) as process:
        time.sleep(after_s)
        is_running = process.poll() is None
        process.kill()
    return is_running


def live(runs: int = 20, cases: int = 50_000, kills: int = 50) -> None:
    moments, killed, repeated = random.Random(0), 0, 0
    with server(latency_ms=30, rpm=0) as local:
        with tempfile.TemporaryDirectory() as folder:
            run_runner(*_job(folder, cases, "--arms", "jev"), env=local.env, cwd=folder)
            clean = query(folder, ANSWERS)
        for _ in range(runs):
            local.take_stats()
            with tempfile.TemporaryDirectory() as folder:
                job = _job(folder, cases, "--arms", "jev")
                own = sum(
                    1 for _ in range(kills) if _kill(job, folder, local, moments.uniform(0.3, 2.2))
                )
                run_runner(*job, env=local.env, cwd=folder)
                assert query(folder, ANSWERS) == clean
            again = local.take_stats()["answered"] - cases
            assert again <= own * CONCURRENCY
            killed, repeated = killed + own, repeated + again
    print(
        f"{runs * cases:,} calls and {killed:,} kills: the same answers, and {repeated:,} calls "
        "repeated"
    )


def batched(cases: int = 100_000, kills: int = 20) -> None:
    options = ("--arms", "haiku", "--batch-api", "--retries", 12, "--timeout", 30)
    with tempfile.TemporaryDirectory() as folder, server(time_scale=1000, rpm=0) as local:
        clean = run_runner(*_job(folder, cases, *options), env=local.env, cwd=folder)
        answers = query(folder, ANSWERS)
    moments = random.Random(0)
    with (
        tempfile.TemporaryDirectory() as folder,
        server(time_scale=1000, rpm=0, faults=0.05) as local,
    ):
        job = _job(folder, cases, *options)
        lives = (moments.uniform(0.3, 2 * clean.seconds / kills) for _ in range(kills))
        killed = sum(1 for after_s in lives if _kill(job, folder, local, after_s))
        last = run_runner(*job, env=local.env, cwd=folder)
        assert query(folder, ANSWERS) == answers
        billed = local.take_stats()["batches"]["billed"]
    assert billed == cases, billed
    print(
        f"{cases:,} cases in batches, {killed} kills and 5% faults: the same answers, each billed "
        f"once, in {max(clean.peak_mb, last.peak_mb):.0f} MB (target 500)"
    )


if __name__ == "__main__":
    {"live": live, "batched": batched}[sys.argv[1]](*map(int, sys.argv[2:]))
