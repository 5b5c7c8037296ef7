"""How much the client adds to the p95 that it reports, against a server with a fixed delay."""

import tempfile
from pathlib import Path
from statistics import median

from scripts.benchmarks.measure import ROUNDS, run_runner
from scripts.benchmarks.server import CLIENT_CORE, evaluate, query, server, write_cases


def main() -> None:
    for http in ("fast", "httpx"):
        paced = ("--rpm", 30_000, "--tpm", 0, "--concurrency", 128, "--http", http)
        _measure(f"500 calls/s, {http}", 100, 8_000, paced, target_ms=5)
    crowd = ("--rpm", 0, "--concurrency", 4_000, "--http", "fast")
    _measure("4,000 seven-second calls in flight, fast", 7_000, 12_000, crowd, target_ms=25)


def _measure(
    name: str, delay_ms: int, count: int, options: tuple[object, ...], target_ms: int
) -> None:
    p50s, p95s, errors, rates, peaks = zip(
        *(_round(delay_ms, count, options) for _ in range(ROUNDS)), strict=True
    )
    print(
        f"{name}: p50 error {median(p50s):.1f} ms, p95 error {median(p95s):.1f} ms "
        f"({min(p95s):.1f} to {max(p95s):.1f}; target {target_ms}), {sum(errors):.0f} errors, "
        f"{median(rates):.0f} calls/s, {max(peaks):.0f} in flight at most",
        flush=True,
    )


def _round(delay_ms: int, count: int, options: tuple[object, ...]) -> tuple[float, ...]:
    with tempfile.TemporaryDirectory() as folder, server(latency_ms=delay_ms, rpm=0) as local:
        cases = write_cases(Path(folder, "cases.csv"), count)
        run_runner(*evaluate(cases, *options), env=local.env, cwd=folder, core=CLIENT_CORE)
        stats = local.take_stats()
        [row] = query(folder, "FROM latency")
    return (
        row["p50_ms"] - delay_ms,
        row["p95_ms"] - delay_ms,
        row["errors"] + row["timeouts"],
        count / (stats["last_reply_at"] - stats["first_request_at"]),
        stats["peak_in_flight"],
    )


if __name__ == "__main__":
    main()
