"""A million calls: the rate and memory against 100,000, the time to query them, and `apply`.

The argument `quick` gives the memory and `FROM latency` alone. A number replaces the million.
"""

import sys
import tempfile
from pathlib import Path
from statistics import median

from scripts.benchmarks.measure import run_runner
from scripts.benchmarks.release import RELEASE, beside_the_release
from scripts.benchmarks.server import CLIENT_CORE, Server, evaluate, server, write_cases

OPTIONS = ("--rpm", 0, "--concurrency", 1000)
QUERIES = ("FROM latency", "FROM accuracy", "SELECT sum(cost_usd) FROM calls")


def main(*arguments: str) -> None:
    count = next((int(each) for each in arguments if each.isdecimal()), 1_000_000)
    is_quick = "quick" in arguments
    with server(latency_ms=100, rpm=0) as local:
        if not is_quick:
            with tempfile.TemporaryDirectory() as folder:
                _evaluate(Path(folder, "cases.csv"), count // 10, local)
        with tempfile.TemporaryDirectory() as folder:
            eval_s = _evaluate(cases := Path(folder, "cases.csv"), count, local)
            _queries(folder, QUERIES[:1] if is_quick else QUERIES)
            if not is_quick:
                _apply(cases, local, eval_s)


def _evaluate(cases: Path, count: int, local: Server) -> float:
    job = evaluate(write_cases(cases, count), *OPTIONS)
    done = run_runner(*job, env=local.env, cwd=cases.parent, core=CLIENT_CORE)
    assert local.take_stats()["answered"] == count
    rate = count / done.seconds
    print(f"{count:,} calls: {rate:.0f} calls/s, {done.peak_mb:.0f} MB (target 400)", flush=True)
    return done.seconds


def _queries(folder: str, queries: tuple[str, ...]) -> None:
    for query in queries:
        both = beside_the_release(("sql", query), folder, rounds=7)
        now_s, before_s = (median(each.seconds for each in rounds) for rounds in both)
        target = " (target 0.6)" if query == "FROM latency" else ""
        print(
            f"  {query}: {now_s:.2f} s, against {before_s:.2f} s at {RELEASE}: "
            f"{now_s / before_s:.2f} times{target}",
            flush=True,
        )


def _apply(cases: Path, local: Server, eval_s: float) -> None:
    applied = run_runner(
        *("apply", "--cases", cases, "--text", "text", "--arms", "jev", *OPTIONS),
        *("--options", "billing,technical", "--output", "decided.csv", "--store", "applied"),
        env=local.env,
        cwd=cases.parent,
        core=CLIENT_CORE,
    )
    print(
        f"  runner apply: {eval_s / applied.seconds:.0%} of that speed (target 90%), "
        f"{applied.peak_mb:.0f} MB (target 500)"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
