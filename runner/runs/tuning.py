"""Changes to a live run from another process. Each is a small file, which the run takes away."""

import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import msgspec

from db import files
from db.segments import run_key
from db.store import Store
from runner.runs.run import Run
from runner.runs.settings import Budget, Concurrency
from specs.errors import UserError
from specs.options import Flag, RequestsAMinute

WAIT_S = 20.0
_LIMITS = ("concurrency", "rpm", "budget")


class Tuning(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    concurrency: Concurrency = None
    rpm: RequestsAMinute = None
    budget: Budget = None
    pause: Annotated[bool, Flag("Send nothing more for now.")] = False
    go_on: Annotated[bool, Flag("End a pause.")] = False
    stop: Annotated[bool, Flag("End the run in good order. It can be resumed.")] = False


def send(store: Store, run: str, tuning: Tuning) -> None:
    """Return once the run has taken the change."""
    path = store.folder / "locks" / f"{run_key(run)}.{time.time_ns()}.tune"
    files.write_whole(path, msgspec.json.encode(tuning))
    give_up_at = time.monotonic() + WAIT_S
    while path.exists() and store.is_live(run) and time.monotonic() < give_up_at:
        time.sleep(0.02)
    with suppress(FileNotFoundError):
        path.unlink()
        raise UserError(f"run {run!r} did not take the change: it has ended, or it is suspended")


def received(store: Store, run: str) -> Iterator[Tuning]:
    for path in sorted((store.folder / "locks").glob(f"{run_key(run)}.*.tune")):
        if tuning := _take(path):
            yield tuning


def _take(path: Path) -> Tuning | None:
    try:
        content = path.read_bytes()
        path.unlink()
        return msgspec.json.decode(content, type=Tuning)
    except (OSError, ValueError):
        return None


def obey(run: Run, tuning: Tuning) -> None:
    """The new limits become the run's own, so a resume keeps them."""
    changes = msgspec.to_builtins(tuning)
    limits = {name: value for name, value in changes.items() if name in _LIMITS}
    run.record.settings = msgspec.structs.replace(run.record.settings or run.settings, **limits)
    if tuning.budget is not None:
        run.ledger.set_cap(tuning.budget)
    if tuning.pause or tuning.go_on:
        run.is_held = tuning.pause
        run.say_state("paused" if tuning.pause else "")
    if tuning.stop:
        run.halt.stop("`runner tune --stop` asked for it")
    for name in changes:
        row = {"recorded_at": datetime.now(UTC), "setting": name, "value": limits.get(name)}
        run.append("tunings", row)
        run.notify(f"tuned: {name} {limits[name]:g}" if name in limits else f"tuned: {name}")
    run.write("running", "paused by `runner tune`" if run.is_held else None)
