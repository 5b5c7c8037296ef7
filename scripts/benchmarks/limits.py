"""Rate limits as the server counts them, and othello-900 against the floor that they set."""

import sys
import tempfile
from pathlib import Path

from runner.providers.catalog import load_catalog
from scripts.benchmarks.measure import run_runner
from scripts.benchmarks.server import evaluate, query, server, write_cases

SCALE = 15
RPM, TPM = 1_200, 600_000
SENDING = """SELECT min(epoch(started_at)) AS began,
    max(epoch(started_at) + service_ms / 1000) AS ended FROM attempts"""


def main(*options: str) -> None:
    """The argument `floor` leaves out all but othello-900."""
    if "floor" not in options:
        _pacing("requests", RPM, "peak_rpm", ("--rpm", RPM, "--tpm", 0))
        _pacing("input_tokens", TPM, "peak_input_tpm", ("--rpm", 1e6, "--tpm", TPM))
    _floor()


def _pacing(counted: str, limit: int, peak: str, options: tuple[object, ...]) -> None:
    """In real time, for about 75 s, with one attempt in twenty refused and retried."""
    faults = {"faults": 0.05, "fault_kinds": ["429", "529"]} if counted == "requests" else {}
    with tempfile.TemporaryDirectory() as folder, server(time_scale=1, rpm=0, **faults) as local:
        cases = write_cases(Path(folder, "cases.csv"), 1_400 if counted == "requests" else 1_150)
        run_runner(*evaluate(cases, *options), env=local.env, cwd=folder)
        group = local.take_stats()["groups"]["jev"]
    minutes = (group["last_request_at"] - group["first_request_at"]) / 60
    print(
        f"{counted}: the busiest minute had {group[peak]:,.0f} of {limit:,} allowed; the run used "
        f"{group[counted] / minutes / limit:.1%} of the limit (target 95%)",
        flush=True,
    )


def _floor() -> None:
    with tempfile.TemporaryDirectory() as folder:
        options = ("--simulate", "--time-scale", SCALE)
        measured = run_runner("batch", "othello-900", *options, cwd=folder)
        costs = query(folder, "FROM costs")
        longest = "SELECT sum(service_ms) / 1000 AS s FROM attempts GROUP BY unit ORDER BY s DESC"
        floors = {"the longest game": query(folder, longest)[0]["s"]}
        [sent] = query(folder, SENDING)
        [refused] = query(folder, "SELECT count(*) AS n FROM attempts WHERE http_status = 429")
    for row in costs:
        model = load_catalog().get(row["model"])
        for used, limit in (
            ("attempts", model.rpm),
            ("input_tokens", model.input_tpm),
            ("output_tokens", model.output_tpm),
        ):
            if limit:
                name = f"{model.limit_group or model.name} {used}"
                floors[name] = floors.get(name, 0) + row[used] / limit * 60 / SCALE
    name = max(floors, key=floors.__getitem__)
    print(
        f"othello-900 at {SCALE} times real speed: {measured.seconds:.1f} s, launch to exit, "
        f"against a floor of {floors[name]:.1f} s set by {name}: "
        f"{measured.seconds / floors[name] - 1:+.1%} (target +4%), with {refused['n']} refusals"
    )
    start_s = sent["began"] - measured.launched_at
    end_s = measured.launched_at + measured.seconds - sent["ended"]
    print(
        f"  {start_s:.1f} s came before the first request, and {end_s:.1f} s after the last reply"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
