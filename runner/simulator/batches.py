"""What the two batch APIs share: batches that wait, run, expire and are cancelled.

They are kept in a folder, so that a simulator started later on it serves them too, as a provider
would after the client has gone.
"""

import random
import secrets
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeAlias

import msgspec
import orjson

from db.files import write_whole
from runner.simulator.faults import Faults
from runner.simulator.launch import SimulatorOptions
from runner.simulator.wire import IncomingRequest, Rejected, SimulatedApi

BATCH_S = 300.0
"""How long a batch takes at time scale 1."""
DAY_S = 86_400

_NO_CREDIT: dict[str, tuple[int, Any]] = {
    "anthropic": (
        402,
        {"type": "error", "error": {"type": "billing_error", "message": "No credit."}},
    ),
    "openai": (429, {"error": {"code": "insufficient_quota", "message": "No credit."}}),
}

Fate: TypeAlias = Literal["succeeded", "errored", "expired", "canceled"]


class SimulatedBatch(msgspec.Struct, kw_only=True):
    id: str
    api: str
    total: int
    created_at: float
    due_at: float
    cancelled_at: float | None = None
    ended_at: float | None = None
    counts: dict[str, int] = {}
    """How many requests met each fate, once it has ended."""
    details: dict[str, Any] = {}
    """Whatever else its API shows."""
    is_gone: bool = False
    """Whether its results have expired."""
    holes: int = 0
    """How many lines its results always lack."""
    deleted: list[str] = []
    """What its client has deleted: `batch`, or its files `output` and `errors`."""


@dataclass(frozen=True, slots=True)
class SimulatedResult:
    custom_id: str
    fate: Fate
    status: int
    body: Any


class Batches:
    def __init__(
        self, options: SimulatorOptions, faults: Faults, routes: dict[str, SimulatedApi]
    ) -> None:
        self._given_folder = folder = Path(options.batch_folder) if options.batch_folder else None
        fixed_ms = options.latency
        self._duration_s = BATCH_S / options.time_scale if fixed_ms is None else fixed_ms / 1000
        self._queue_requests = options.batch_queue
        self.faults = faults
        self._routes = routes
        self._temporary: tempfile.TemporaryDirectory[str] | None = None
        kept = folder.glob("*.batch") if folder else ()
        batches = (msgspec.json.decode(path.read_bytes(), type=SimulatedBatch) for path in kept)
        self._batches = {batch.id: batch for batch in batches}

    @cached_property
    def folder(self) -> Path:
        if self._given_folder:
            self._given_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            return self._given_folder
        self._temporary = tempfile.TemporaryDirectory(prefix="simulated-batches-")
        return Path(self._temporary.name)

    def close(self) -> None:
        if self._temporary:
            self._temporary.cleanup()

    def create(
        self, api: str, prefix: str, requests: list[tuple[str, Any]], details: dict[str, Any]
    ) -> SimulatedBatch:
        now = time.time()
        batch = SimulatedBatch(
            id=f"{prefix}simulated{secrets.token_hex(8)}",
            api=api,
            total=len(requests),
            created_at=now,
            due_at=now + self._duration_s,
            details=details,
        )
        write_whole(self.folder / f"{batch.id}.requests", b"\n".join(map(orjson.dumps, requests)))
        self.save(batch)
        return batch

    def has_room(self, api: str, requests: int) -> bool:
        queued = sum(batch.total for batch in self._of(api) if batch.ended_at is None)
        return queued + requests <= self._queue_requests

    def find(self, api: str, batch_id: str) -> SimulatedBatch | None:
        batch = self._batches.get(batch_id)
        if batch is None or batch.api != api or "batch" in batch.deleted:
            return None
        self._end_if_due(batch)
        return batch

    def _of(self, api: str) -> list[SimulatedBatch]:
        return [batch for batch in self._batches.values() if self.find(api, batch.id)]

    def page(self, api: str, after: str | None, limit: int) -> tuple[list[SimulatedBatch], bool]:
        """Some batches, newest first, and whether more follow."""
        listed = sorted(self._of(api), key=lambda batch: batch.created_at, reverse=True)
        ids = [batch.id for batch in listed]
        start = ids.index(after) + 1 if after in ids else 0
        return listed[start : start + limit], start + limit < len(listed)

    def cancel(self, batch: SimulatedBatch) -> None:
        """The share of its requests that the time so far allowed has run, and is billed."""
        if batch.ended_at is None and batch.cancelled_at is None:
            batch.cancelled_at = time.time()
            self.save(batch)

    def results(self, batch: SimulatedBatch) -> Iterator[SimulatedResult]:
        lines = (self.folder / f"{batch.id}.results").read_bytes().splitlines()[batch.holes :]
        for line in lines[: len(lines) // 2] if self.faults.strikes("short") else lines:
            yield SimulatedResult(**orjson.loads(line))

    def delete(self, batch: SimulatedBatch, part: str) -> None:
        batch.deleted = [*batch.deleted, part]
        self.save(batch)

    def uploads(self) -> list[Path]:
        has_folder = self._temporary or (self._given_folder and self._given_folder.exists())
        return sorted(self.folder.glob("*.upload")) if has_folder else []

    def save(self, batch: SimulatedBatch) -> None:
        self._batches[batch.id] = batch
        write_whole(self.folder / f"{batch.id}.batch", msgspec.json.encode(batch))

    def report(self) -> dict[str, int]:
        for batch in self._batches.values():
            self._end_if_due(batch)
        return {
            "created": len(self._batches),
            "pending": len([batch for batch in self._batches.values() if batch.ended_at is None]),
            "billed": sum(batch.counts.get("succeeded", 0) for batch in self._batches.values()),
            "kept": len(self.uploads())
            + len([batch for batch in self._batches.values() if _holds_text(batch)]),
        }

    def _end_if_due(self, batch: SimulatedBatch) -> None:
        now = time.time()
        if batch.ended_at is not None or (now < batch.due_at and batch.cancelled_at is None):
            return
        runs = batch.total
        if batch.cancelled_at is not None and batch.cancelled_at < batch.due_at:
            elapsed = (batch.cancelled_at - batch.created_at) / (batch.due_at - batch.created_at)
            runs = int(batch.total * elapsed)
        path = self.folder / f"{batch.id}.requests"
        results, route = [], self._routes[batch.api]
        paid_for = runs // 2 if self.faults.strikes("credit") else runs
        for index, line in enumerate(path.read_bytes().splitlines()):
            custom_id, body = orjson.loads(line)
            if index < paid_for:
                results.append(self._run(route, custom_id, body))
            elif index < runs:
                results.append(SimulatedResult(custom_id, "errored", *_NO_CREDIT[batch.api]))
            else:
                results.append(SimulatedResult(custom_id, "canceled", 0, None))
        random.Random(batch.id).shuffle(results)
        write_whole(self.folder / f"{batch.id}.results", b"\n".join(map(orjson.dumps, results)))
        batch.counts = dict(Counter(result.fate for result in results))
        batch.ended_at, batch.is_gone = now, self.faults.strikes("gone")
        batch.holes = 1 if self.faults.strikes("holes") else 0
        self.save(batch)
        path.unlink()

    def _run(self, route: SimulatedApi, custom_id: str, body: Any) -> SimulatedResult:
        if route is self._routes["openai"] and self.faults.strikes("bad-line"):
            return SimulatedResult(
                custom_id, "errored", 0, {"code": "invalid_url", "message": "Simulated."}
            )
        headers = {"authorization": "Bearer batch", "anthropic-version": "2026-10-21"}
        incoming = IncomingRequest("", headers, orjson.dumps(body), f"req_{custom_id}")
        try:
            with route.checking(incoming):
                answered = route.answer(incoming)
            fault = self.faults.draw()
            if fault in ("429", "529", "html"):
                raise route.overloaded(incoming)
        except Rejected as rejection:
            return SimulatedResult(custom_id, "errored", rejection.status, rejection.body)
        if fault:
            return SimulatedResult(custom_id, "expired", 0, None)
        return SimulatedResult(custom_id, "succeeded", 200, answered.body)


def result_files(batch: SimulatedBatch) -> dict[str, tuple[Fate, ...]]:
    """The files that OpenAI would have written, each with the fates of its lines."""
    files: dict[str, tuple[Fate, ...]] = {
        "output": ("succeeded",),
        "errors": ("errored", "expired"),
    }
    return {name: fates for name, fates in files.items() if batch.counts.keys() & set(fates)}


def _holds_text(batch: SimulatedBatch) -> bool:
    parts = result_files(batch) if batch.api == "openai" else ["batch"]
    return not batch.is_gone and not set(parts) <= set(batch.deleted)
