"""What a shipped policy adds to a model call inside a service: time, start-up and memory."""

import asyncio
import os
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from statistics import median, quantiles

import psutil
from typesafe_sdk import AsyncTypeSafeClient, Choice

import runner
from scripts.benchmarks.measure import clean_environment, run, run_runner
from scripts.benchmarks.server import CLIENT_CORE, OPTIONS, evaluate, server, write_cases

TEXT = "ticket text " * 117
READY = """
import asyncio, time
began = time.perf_counter()
import runner
async def main():
    async with runner.load_policy("policy", allow_simulated=True):
        print(time.perf_counter() - began)
asyncio.run(main())
"""


def main(decisions: int = 1_000_000) -> None:
    with tempfile.TemporaryDirectory() as folder, server(latency_ms=0, rpm=0) as local:
        environment = clean_environment(local.env)
        os.environ.clear()
        os.environ.update(environment)
        os.chdir(folder)
        os.sched_setaffinity(0, {CLIENT_CORE})
        Path("models.toml").write_text("[jev]\nrpm = 0\ninput_tpm = 0\n")
        run_runner(*evaluate(write_cases(Path("cases.csv"), 100)), env=local.env)
        run_runner("ship", "--policy", "jev", "--output", "policy", env=local.env)
        ready = (run([sys.executable, "-c", READY], env=local.env).stdout for _ in range(5))
        print(f"ready in {median(map(float, ready)):.2f} s (target 0.5)")
        asyncio.run(_measure(decisions))


async def _measure(decisions: int) -> None:
    question = {"label": Choice(instructions="Which?", criteria=dict.fromkeys(OPTIONS))}
    async with AsyncTypeSafeClient() as sdk:
        await _time(
            "the official SDK alone", lambda: sdk.system_one(state=TEXT, questions=question)
        )
    async with runner.load_policy("policy", allow_simulated=True) as policy:
        await _time("policy.decide", lambda: policy.decide(TEXT))
    async with runner.load_policy("policy", allow_simulated=True, run="live") as policy:
        await _time("policy.decide, logged", lambda: policy.decide(TEXT))
        for done in range(1, decisions // 100 + 1):
            await asyncio.gather(*(policy.decide(f"{done} {n}") for n in range(100)))
            if done % (decisions // 500) == 0:
                megabytes = psutil.Process().memory_info().rss / 1e6
                print(f"after {done * 100:,} decisions: {megabytes:.0f} MB", flush=True)
        print(f"{policy.dropped} records dropped")


async def _time(name: str, call: Callable[[], Awaitable[object]]) -> None:
    times = []
    for _ in range(3200):
        began = time.perf_counter()
        await call()
        times.append((time.perf_counter() - began) * 1000)
    cuts = quantiles(times[200:], n=20)
    print(f"{name:24} p50 {cuts[9]:.2f} ms, p95 {cuts[18]:.2f} ms, with the server's own time")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
