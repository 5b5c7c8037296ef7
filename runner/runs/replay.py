"""Outcomes that `ask` returns without sending: this run's earlier ones, and another run's.

They are read back from the store into temporary SQLite databases, which spill to disk, so that
memory does not grow with the run.
"""

import pickle
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec
import orjson

from db.database import Database
from db.schema import literal
from db.store import Store
from runner.engine.calls import PRIVATE, Attempt, CallOutcome, call_key
from runner.runs.lane import UnfinishedUnits
from runner.runs.names import LATEST, find_run
from runner.runs.records import RunRecord
from runner.runs.settings import Settings
from specs.answers import Answer
from specs.errors import UserError
from specs.model import Model


def scratch(schema: str) -> sqlite3.Connection:
    connection = sqlite3.connect("", check_same_thread=False)
    connection.executescript(f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; {schema}")
    return connection


class Replay:
    """This run's outcomes, by unit and call, and the asks that already have a `calls` row."""

    def __init__(self) -> None:
        self._index = scratch("CREATE TABLE kept (unit, key, value, PRIMARY KEY (unit, key))")
        self.is_empty = True

    def outcome(self, unit: str, key: str) -> CallOutcome | None:
        found = self._find(unit, key)
        return pickle.loads(found[0]) if found else None

    def keep(self, unit: str, key: str, outcome: CallOutcome) -> None:
        self.add(unit, [(key, pickle.dumps(outcome))])

    def is_logged(self, unit: str, arm: str, key: str) -> bool:
        return self._find(unit, f"{key}\n{arm}") is not None

    def mark_logged(self, unit: str, arm: str, key: str) -> None:
        self.add(unit, [(f"{key}\n{arm}", b"")])

    def add(self, unit: str, entries: Iterable[tuple[str, bytes]]) -> None:
        self.is_empty = False
        rows = ((unit, key, value) for key, value in entries)
        self._index.executemany("INSERT OR REPLACE INTO kept VALUES (?, ?, ?)", rows)

    def entries(self, unit: str) -> list[tuple[str, bytes]]:
        """A unit's entries, in the form that `add` takes."""
        return self._index.execute("SELECT key, value FROM kept WHERE unit = ?", (unit,)).fetchall()

    def _find(self, unit: str, key: str) -> Any:
        query = "SELECT value FROM kept WHERE unit = ? AND key = ?"
        return self._index.execute(query, (unit, key)).fetchone()

    def close(self) -> None:
        self._index.close()


class ReusableAttempts:
    """An earlier run's successful attempts. Each is given out once, so repeats stay distinct."""

    def __init__(self) -> None:
        self._index = scratch(
            "CREATE TABLE kept (request, unit, row); CREATE INDEX lookup ON kept (request, unit)"
        )

    def add(self, request: str, attempt: Attempt) -> None:
        row = (request, attempt.unit, pickle.dumps(attempt))
        self._index.execute("INSERT INTO kept VALUES (?, ?, ?)", row)

    def take(self, request: str, unit: str) -> Attempt | None:
        """The same unit's answer if there is one, so that a rerun gives the same results."""
        query = "SELECT rowid, row FROM kept WHERE request = ?"
        found = self._index.execute(f"{query} AND unit = ?", (request, unit)).fetchone()
        found = found or self._index.execute(query, (request,)).fetchone()
        if not found:
            return None
        self._index.execute("DELETE FROM kept WHERE rowid = ?", found[:1])
        attempt: Attempt = pickle.loads(found[1])
        return attempt

    def close(self) -> None:
        self._index.close()


def request_identity(model: Model, request_hash: str, part: int) -> str:
    """The same for the same request to the same place, under whatever name."""
    return f"{request_hash} {part} {model.provider} {model.id} {model.base_url}"


@dataclass(slots=True, kw_only=True)
class KnownOutcomes:
    """What a run knows before it sends a call."""

    replay: Replay = field(default_factory=Replay)
    reusable: ReusableAttempts | None = None
    shares_calls: bool = False
    """Whether each new outcome joins `replay`, for another arm."""
    spent_usd: float = 0.0
    worst_input_ratios: dict[str, float] = field(default_factory=dict)
    simulated: bool | None = None
    """Whether the answers that the run already has are simulated. None if it has none."""

    def close(self) -> None:
        self.replay.close()
        if self.reusable:
            self.reusable.close()


_OUTCOME_COLUMNS = """unit, arm, step, model, request_hash, occurrence, part, attempt, outcome,
    error, served_model, started_at, service_ms, reported_ms, elapsed_ms, input_tokens,
    output_tokens, cost_usd, earlier_cost_usd, charged_usd, answers, reused_from, final"""


def carry_over(
    settings: Settings, earlier: RunRecord | None, store: Store, notify: Callable[[str], None]
) -> Settings:
    """Keep what limits a run's spend when a later command leaves it out, and resolve `latest`."""
    before = (earlier and earlier.settings) or Settings()
    budget, reuse = settings.budget, settings.reuse
    if budget is None and before.budget is not None:
        budget = before.budget
        notify(f"keeping this run's budget of ${budget:g}: --budget changes it")
    if before.reuse and reuse in (None, LATEST):
        reuse = before.reuse
        if not store.has_run(reuse):
            raise UserError(
                f"this run reuses run {reuse!r}, which was renamed or deleted: give --reuse its "
                "new name, or --reuse '' to pay for the rest"
            )
    elif reuse == LATEST:
        if not (names := store.run_names()):
            raise UserError("the store has no runs: make one first, or give --store")
        reuse = names[-1]
    batch_api = before.batch_api if settings.batch_api is None else settings.batch_api
    return msgspec.structs.replace(settings, budget=budget, reuse=reuse, batch_api=batch_api)


def has_answers(database: Database, run: str) -> bool:
    answered = "SELECT true FROM _attempts WHERE run = $run AND outcome = 'ok' LIMIT 1"
    return bool(database.value(answered, run=run))


def recall(
    memory: KnownOutcomes,
    database: Database,
    run: str,
    unfinished: Sequence[UnfinishedUnits],
    private_file: Path,
) -> None:
    """Fill `memory` from the run's earlier parts."""
    private = _private_answers(private_file)
    for _, together in groupby(unfinished, key=lambda each: each.prefix):
        stands = " OR ".join(f"({_stands(each)})" for each in together)
        replayed = f"FROM _attempts WHERE run = $run AND ({stands})"
        # A call may have several outcomes. The last one kept stands: a success, else the newest.
        ordered = f"SELECT {_OUTCOME_COLUMNS} {replayed} ORDER BY outcome = 'ok', started_at"
        for key, attempt in _attempts(database, ordered, private, run=run):
            if not _is_withheld(attempt.answers):
                memory.replay.keep(attempt.unit, key, CallOutcome.of(attempt))
        logged = f"""SELECT unit, arm, model, request_hash, occurrence FROM _calls
            SEMI JOIN (SELECT unit, model, request_hash, occurrence {replayed})
            USING (unit, model, request_hash, occurrence) WHERE run = $run"""
        for unit, arm, model, request_hash, occurrence in database.stream(logged, run=run):
            memory.replay.mark_logged(unit, arm, call_key(model, request_hash, occurrence, 0))
    spent = "SELECT sum(budget_usd) FROM costs WHERE run = $run"
    memory.spent_usd = database.value(spent, run=run) or 0.0
    ratios = """SELECT model, max(input_tokens / estimated_tokens) FROM _attempts
        WHERE run = $run AND input_tokens IS NOT NULL AND estimated_tokens > 0 GROUP BY model"""
    memory.worst_input_ratios = dict(database.execute(ratios, run=run).fetchall())


def recorded_outcomes(
    database: Database, run: str, arm: str, units: Sequence[str], private_file: Path
) -> dict[str, dict[str, CallOutcome]]:
    """An arm's, by unit and call. A unit is left out if a call failed, or a reply was not kept."""
    private = _private_answers(private_file)
    found: dict[str, dict[str, CallOutcome]] = {unit: {} for unit in units}
    asked: set[tuple[str, str]] = set()
    within, call = "run = $run AND list_contains($units, unit)", "(unit, model, request_hash)"
    query = f"""SELECT {_OUTCOME_COLUMNS} FROM _attempts WHERE {within}
        AND (arm = $arm OR {call} IN (SELECT {call} FROM _calls WHERE {within} AND arm = $arm))
        ORDER BY started_at"""
    for key, attempt in _attempts(database, query, private, run=run, arm=arm, units=list(units)):
        asked.add((attempt.unit, key))
        if attempt.outcome == "ok" and not _is_withheld(attempt.answers):
            found[attempt.unit][key] = CallOutcome.of(attempt)
    unknown = {unit for unit, key in asked if key not in found[unit]}
    return {unit: outcomes for unit, outcomes in found.items() if unit not in unknown}


def _stands(unfinished: UnfinishedUnits) -> str:
    """A condition on `_attempts`."""
    if unfinished.failures_stand:
        stands = "final AND outcome NOT IN ('stop', 'cancelled')"
    else:
        stands = "outcome IN ('ok', 'invalid')"
    if unfinished.finished:
        stands += f" AND unit NOT IN ({unfinished.finished})"
    if unfinished.retried:
        stands = f"if(unit IN ({unfinished.retried}), outcome = 'ok', {stands})"
    if unfinished.models is not None:
        stands += f" AND model IN ({', '.join(map(literal, unfinished.models))})"
    return f"starts_with(unit, {literal(unfinished.prefix)}) AND {stands}"


def load_reusable(
    database: Database, source: str, run: str, *, simulated: bool, notify: Callable[[str], None]
) -> ReusableAttempts:
    """The answers of `source` that `run` has not already taken."""
    earlier = find_run(database, source)
    source = earlier.run
    if source == run:
        raise UserError("--reuse needs another run: a run always keeps its own answers")
    if earlier.simulated != simulated:
        raise UserError(
            f"run {source!r} was {'' if earlier.simulated else 'not '}simulated, and real and "
            "simulated answers are never mixed: leave out --reuse"
        )
    models = RunRecord.stored(earlier).models
    reusable = ReusableAttempts()
    unpinned: set[tuple[str, str]] = set()
    query = f"""SELECT {_OUTCOME_COLUMNS}, reply, http_status, request_id,
            concat_ws(' ', request_hash, occurrence, part, model, unit) AS reused_call
        FROM _attempts WHERE run = $source AND outcome IN ('ok', 'invalid') AND final
        AND concat_ws(' ', request_hash, occurrence, part, model, unit) NOT IN (
            SELECT reused_call FROM _attempts WHERE run = $run AND reused_from = $source)
        QUALIFY row_number() OVER (PARTITION BY unit, model, request_hash, occurrence, part
            ORDER BY started_at DESC) = 1
        ORDER BY occurrence"""
    for _, attempt in _attempts(database, query, {}, source=source, run=run):
        model = models[attempt.model]
        attempt.reused_from = source
        if not _is_withheld(attempt.answers):
            reusable.add(request_identity(model, attempt.request_hash, attempt.part), attempt)
            if not model.pinned:
                unpinned.add((model.name, attempt.served_model or "an unknown version"))
    for name, version in sorted(unpinned):
        notify(
            f"{name} is not pinned: its reused answers are from {version}, and it may have moved"
        )
    return reusable


def _attempts(
    database: Database, sql: str, private: Mapping[tuple[str, str], Any], **parameters: object
) -> Iterator[tuple[str, Attempt]]:
    """Each with the key of its call, and with its answers from `private` if they are there."""
    with database.steady():
        result = database.execute(sql, **parameters)
        names = [column[0] for column in result.description]
        while batch := result.fetchmany(1024):
            for values in batch:
                row = dict(zip(names, values, strict=True))
                key = call_key(row["model"], row["request_hash"], row["occurrence"], row["part"])
                stored = private.get((row["unit"], key)) or orjson.loads(row["answers"] or "null")
                row["answers"] = _answers(stored)
                yield key, Attempt(**row)


def _private_answers(path: Path) -> dict[tuple[str, str], Any]:
    found = {}
    for line in path.read_bytes().splitlines() if path.exists() else ():
        try:
            unit, key, answers = orjson.loads(line)
        except orjson.JSONDecodeError:
            continue  # Torn by a kill, so its attempt was never recorded either.
        found[unit, key] = answers
    return found


def _answers(stored: dict[str, Any] | None) -> dict[str, Answer] | None:
    if stored is None:
        return None
    return {
        name: Answer(**fields | {"flags": tuple(fields["flags"])})
        for name, fields in stored.items()
    }


def _is_withheld(answers: dict[str, Answer] | None) -> bool:
    return any(PRIVATE in answer.flags for answer in (answers or {}).values())
