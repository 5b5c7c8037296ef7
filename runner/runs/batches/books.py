"""What a run keeps of its batches: the books, which last, and the spool, which does not."""

import pickle
import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import blake2b
from typing import Literal

import msgspec

from db import files
from runner.engine.calls import call_key
from runner.providers.base import Reply
from runner.runs.lane import Item
from runner.runs.replay import scratch
from runner.runs.run import Run

_STORED = """FROM _batches WHERE run = $run
    QUALIFY row_number() OVER (PARTITION BY batch ORDER BY recorded_at DESC) = 1
    ORDER BY submitted_at"""
_USED = """SELECT unit, model, request_hash, occurrence, part, http_status FROM _attempts
    WHERE run = $run AND batch = $batch AND (http_status IS NOT NULL OR unit = '')"""


def call_id(unit: str, key: str) -> str:
    """The end of a request's `custom_id`, by which its result finds its call in any process."""
    return blake2b(f"{unit}\n{key}".encode(), digest_size=16).hexdigest()


@dataclass(frozen=True, slots=True, kw_only=True)
class WantedRequest:
    call_id: str
    body: bytes
    most_usd: float
    tokens: int


@dataclass(frozen=True, slots=True, kw_only=True)
class ArrivedReply:
    batch: str
    model: str
    submitted_at: datetime
    reply: Reply | None
    """None if the request expired, was cancelled, or has no line in the results."""


class Batch(msgspec.Struct, kw_only=True):
    """A row of `_batches`."""

    batch: str
    model: str
    state: Literal["submitting", "waiting", "collected", "refused", "lost"] = "submitting"
    remote_id: str | None = None
    requests: int
    reserved_usd: float
    submitted_at: datetime
    recorded_at: datetime | None = None
    dearest_usd: float | None = None
    tokens: int | None = None
    queue_tokens: int | None = None
    tries: int | None = None
    upload: str | None = None
    answers_lost: int | None = None
    written_off_usd: float | None = None
    deleted: bool | None = None

    @property
    def most_usd_each(self) -> float:
        return self.dearest_usd or self.reserved_usd / self.requests


class BatchBooks:
    """A run's batches, as its journal and its budget have them.

    One row holds both a batch's state and its money. So a kill cannot come between the two.
    """

    def __init__(self, run: Run) -> None:
        self._run = run
        self.batches: list[Batch] = []
        """Oldest first."""
        self.kept_for_now: set[str] = set()
        """The batches that this start is not to delete."""
        self._counted_usd: dict[str, float] = {}
        """What the budget holds for each batch, beyond the answers that it has counted."""
        if history := run.history:
            for row in history.rows(_STORED, run=run.name):
                for moment in ("submitted_at", "recorded_at"):
                    row[moment] = row[moment].replace(tzinfo=UTC)
                self.batches.append(msgspec.convert(row, Batch))
            unsettled = "SELECT batch, usd FROM _unsettled_batches WHERE run = $run"
            self._counted_usd = dict(history.execute(unsettled, run=run.name).fetchall())
        # A lost batch gets a last look, since the cause may have been a wrong key or address.
        self.pending = [
            batch
            for batch in self.batches
            if batch.state in ("submitting", "waiting")
            or (batch.state == "lost" and not batch.deleted)
        ]

    def new(self, model: str, group: Sequence[WantedRequest], queue_tokens: int | None) -> Batch:
        batch = Batch(
            batch=f"dr{secrets.token_hex(8)}",
            model=model,
            requests=len(group),
            reserved_usd=sum(each.most_usd for each in group),
            submitted_at=datetime.now(UTC),
            dearest_usd=max(each.most_usd for each in group),
            tokens=sum(each.tokens for each in group),
            queue_tokens=queue_tokens,
        )
        self.batches.append(batch)
        return batch

    def begin_try(self, batch: Batch) -> None:
        batch.state, batch.submitted_at = "submitting", datetime.now(UTC)
        batch.tries, batch.deleted = (batch.tries or 0) + 1, None
        self.write(batch)
        self.count(batch, batch.reserved_usd)

    def accept(self, batch: Batch, remote_id: str) -> None:
        batch.state, batch.remote_id = "waiting", remote_id
        self.write(batch)

    def refuse(self, batch: Batch) -> None:
        batch.state = "refused"
        self.write(batch)
        self.count(batch, 0.0)

    def count(self, batch: Batch, usd: float, *, answers_usd: float = 0.0) -> None:
        """Have the budget hold `usd` for the batch from now on, and add what answers cost."""
        self._run.ledger.charge(answers_usd + usd - self._counted_usd.get(batch.batch, 0.0))
        self._counted_usd[batch.batch] = usd

    def counted_usd(self, batch: Batch) -> float:
        return self._counted_usd.get(batch.batch, 0.0)

    def used_already(self, batch: Batch) -> dict[str, bool]:
        """The results that an earlier start stored before it ended, and whether each was paid."""
        run, used = self._run, dict[str, bool]()
        rows = run.history.stream(_USED, run=run.name, batch=batch.batch) if run.history else ()
        for unit, model, request_hash, occurrence, part, status in rows:
            if unit:
                used[call_id(unit, call_key(model, request_hash, occurrence, part))] = status < 300
            else:  # No item claimed it.
                used[request_hash] = True
        return used

    def sync(self) -> None:
        """Put every answer on the disk, before anything says that it is there."""
        keeper = self._run.keeper
        keeper.flush()
        keeper.journal.sync()
        if (private := keeper.store.private_file(self._run.name)).exists():
            files.sync(private)

    def write(self, batch: Batch) -> None:
        # The latest row stands, so a clock that was put back must not reorder them.
        now, before = datetime.now(UTC), batch.recorded_at
        batch.recorded_at = max(now, before + datetime.resolution) if before else now
        self._run.append("batches", batch)
        self._run.keeper.journal.sync()


class Spool:
    """What waits on disk between rounds: items, requests to submit, and results to use.

    It can all be had again from the journal and the provider, so none of it outlives the process.
    """

    def __init__(self) -> None:
        self._db = scratch(
            """CREATE TABLE parked (lane, item); CREATE INDEX of_lane ON parked (lane);
            CREATE TABLE wanted (id PRIMARY KEY, model, most_usd, body, tokens);
            CREATE TABLE sent (batch, id); CREATE INDEX of_batch ON sent (batch);
            CREATE TABLE arrived (id PRIMARY KEY, result); CREATE TABLE tries (id PRIMARY KEY, n)"""
        )

    def park(self, lane: int, item: Item) -> None:
        self._db.execute("INSERT INTO parked VALUES (?, ?)", (lane, pickle.dumps(item)))

    def unpark(self, lane: int) -> Item:
        """The item that has waited longest."""
        first = "SELECT rowid, item FROM parked WHERE lane = ? ORDER BY rowid LIMIT 1"
        row, stored = self._db.execute(first, (lane,)).fetchone()
        self._db.execute("DELETE FROM parked WHERE rowid = ?", (row,))
        item: Item = pickle.loads(stored)
        return item

    def want(self, model: str, wanted: WantedRequest) -> None:
        row = (wanted.call_id, model, wanted.most_usd, wanted.body, wanted.tokens)
        self._db.execute("INSERT OR IGNORE INTO wanted VALUES (?, ?, ?, ?, ?)", row)

    def models_wanted(self) -> list[str]:
        return [model for (model,) in self._db.execute("SELECT DISTINCT model FROM wanted")]

    def wanted(self, model: str) -> Iterator[WantedRequest]:
        query = "SELECT id, most_usd, body, tokens FROM wanted WHERE model = ?"
        for name, usd, body, tokens in self._db.execute(query, (model,)):
            yield WantedRequest(call_id=name, most_usd=usd, body=body, tokens=tokens)

    def mean_tokens(self, model: str) -> float:
        query = "SELECT coalesce(avg(tokens), 0) FROM wanted WHERE model = ?"
        return float(self._db.execute(query, (model,)).fetchone()[0])

    def note_sent(self, batch: str, names: Iterable[str]) -> None:
        self._db.executemany("INSERT INTO sent VALUES (?, ?)", ((batch, name) for name in names))

    def take_sent(self, batch: str) -> list[str]:
        """The ids of its calls. There are none for a batch that an earlier start sent."""
        found = self._db.execute("DELETE FROM sent WHERE batch = ? RETURNING id", (batch,))
        return [name for (name,) in found.fetchall()]

    def forget_wanted(self) -> None:
        self._db.execute("DELETE FROM wanted")

    def add(self, name: str, result: ArrivedReply) -> None:
        self._db.execute(
            "INSERT OR REPLACE INTO arrived VALUES (?, ?)", (name, pickle.dumps(result))
        )

    def take(self, name: str) -> ArrivedReply | None:
        found = self._db.execute("DELETE FROM arrived WHERE id = ? RETURNING result", (name,))
        return next((pickle.loads(result) for (result,) in found.fetchall()), None)

    def has_results(self) -> bool:
        return self._db.execute("SELECT 1 FROM arrived LIMIT 1").fetchone() is not None

    def take_the_rest(self) -> Iterator[tuple[str, ArrivedReply]]:
        for name, result in self._db.execute("SELECT id, result FROM arrived"):
            yield name, pickle.loads(result)
        self._db.execute("DELETE FROM arrived")

    def tries(self, name: str) -> int:
        found = self._db.execute("SELECT n FROM tries WHERE id = ?", (name,)).fetchone()
        return int(found[0]) if found else 0

    def set_tries(self, name: str, tries: int) -> None:
        self._db.execute("INSERT OR REPLACE INTO tries VALUES (?, ?)", (name, tries))

    def close(self) -> None:
        self._db.close()
