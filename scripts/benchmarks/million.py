"""A million calls: the rate and memory against 100,000, and the time to query them."""

import tempfile
from pathlib import Path

from scripts.benchmarks.measure import run_runner
from scripts.benchmarks.server import CLIENT_CORE, evaluate, server, write_cases

OPTIONS = ("--rpm", 0, "--concurrency", 1000, "--http", "fast")


def main() -> None:
    rates = []
    for count in (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder, server(latency_ms=100, rpm=0) as local:
            cases = write_cases(Path(folder, "cases.csv"), count)
            done = run_runner(
                *evaluate(cases, *OPTIONS), env=local.env, cwd=folder, core=CLIENT_CORE
            )
            assert local.take_stats()["answered"] == count
            rates.append(count / done.seconds)
            print(f"{count:,} calls: {rates[-1]:.0f} calls/s, {done.peak_mb:.0f} MB (target 500)")
            for view in ("latency", "accuracy"):
                seconds = run_runner("sql", f"FROM {view}", cwd=folder).seconds
                print(f"  runner sql 'FROM {view}': {seconds:.2f} s (target 1)", flush=True)
            if count == 1_000_000:
                applied = run_runner(
                    *("apply", "--cases", cases, "--text", "text", "--arms", "jev", *OPTIONS),
                    *("--options", "billing,technical", "--output", "decided.csv"),
                    env=local.env,
                    cwd=folder,
                    core=CLIENT_CORE,
                )
                print(
                    f"  runner apply: {done.seconds / applied.seconds:.0%} of that speed "
                    f"(target 90%), {applied.peak_mb:.0f} MB (target 500)"
                )
    print(f"the larger ran at {rates[1] / rates[0]:.0%} of the smaller's rate (target 90%)")


if __name__ == "__main__":
    main()
