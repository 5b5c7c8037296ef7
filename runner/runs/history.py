"""Reads back what a run's earlier parts, or another run, have already paid for."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec
import orjson

from db.database import Database
from db.schema import literal
from db.store import Store
from runner.engine.calls import PRIVATE, Outcome, call_key
from runner.engine.rows import Attempt
from runner.runs.records import LATEST, RunRecord, find_run
from runner.runs.replay import Memory, Reusable, request_identity
from runner.runs.settings import Settings
from runner.runs.work import Unfinished
from specs.answers import Answer
from specs.errors import UserError

_OUTCOME_COLUMNS = """unit, arm, step, model, request_hash, occurrence, part, attempt, outcome,
    error, served_model, started_at, service_ms, reported_ms, elapsed_ms, input_tokens,
    output_tokens, cost_usd, charged_usd, answers, reused_from"""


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
    memory: Memory,
    database: Database,
    run: str,
    unfinished: Sequence[Unfinished],
    private_file: Path,
) -> None:
    """Fill `memory` from the run's earlier parts."""
    private = _private_answers(private_file)
    for _, together in groupby(unfinished, key=lambda each: each.prefix):
        stands = " OR ".join(f"({_stands(each)})" for each in together)
        replayed = f"FROM _attempts WHERE run = $run AND ({stands})"
        # A call may have several outcomes. The last one kept stands: a success, else the newest.
        ordered = f"SELECT {_OUTCOME_COLUMNS} {replayed} ORDER BY outcome = 'ok', started_at"
        for attempt in _attempts(database, ordered, run=run):
            key = call_key(attempt.model, attempt.request_hash, attempt.occurrence, attempt.part)
            attempt.answers = _answers(private.get((attempt.unit, key))) or attempt.answers
            if not _is_withheld(attempt.answers):
                memory.replay.keep(attempt.unit, key, Outcome.of(attempt))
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


def _stands(unfinished: Unfinished) -> str:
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
) -> Reusable:
    """The answers of `source` that `run` has not already taken."""
    earlier = find_run(database, source)
    source = earlier["run"]
    if source == run:
        raise UserError("--reuse needs another run: a run always keeps its own answers")
    if earlier["simulated"] != simulated:
        raise UserError(
            f"run {source!r} was {'' if earlier['simulated'] else 'not '}simulated, and real and "
            "simulated answers are never mixed: leave out --reuse"
        )
    models = RunRecord.stored(earlier).models
    reusable = Reusable()
    unpinned: set[tuple[str, str]] = set()
    query = f"""SELECT {_OUTCOME_COLUMNS}, reply, http_status, request_id, final,
            concat_ws(' ', request_hash, occurrence, part, model, unit) AS reused_call
        FROM _attempts WHERE run = $source AND outcome IN ('ok', 'invalid') AND final
        AND concat_ws(' ', request_hash, occurrence, part, model, unit) NOT IN (
            SELECT reused_call FROM _attempts WHERE run = $run AND reused_from = $source)
        QUALIFY row_number() OVER (PARTITION BY unit, model, request_hash, occurrence, part
            ORDER BY started_at DESC) = 1
        ORDER BY occurrence"""
    for attempt in _attempts(database, query, source=source, run=run):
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


def _attempts(database: Database, sql: str, **parameters: str) -> Iterator[Attempt]:
    with database.steady():
        result = database.execute(sql, **parameters)
        names = [column[0] for column in result.description]
        while batch := result.fetchmany(1024):
            for values in batch:
                row = dict(zip(names, values, strict=True))
                row["answers"] = _answers(orjson.loads(row["answers"] or "null"))
                yield Attempt(**row)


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
