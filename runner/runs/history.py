"""Reads back what a run's earlier parts, or another run, have already paid for."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import orjson

from db.database import Database
from db.store import Store
from runner.engine.calls import PRIVATE, Outcome, call_key
from runner.engine.engine import Memory, request_identity
from runner.engine.replay import Reusable
from runner.runs.records import LATEST, RunRecord, find_run
from runner.runs.settings import Settings
from runner.runs.work import Start, Work
from specs.answers import Answer
from specs.errors import UserError

_OUTCOME_COLUMNS = """unit, arm, model, request_hash, occurrence, part, attempt, outcome, error,
    served_model, started_at, service_ms, reported_ms, elapsed_ms, input_tokens, output_tokens,
    cost_usd, charged_usd, answers, reused_from"""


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
    elif reuse == LATEST:
        with store.database() as database:
            reuse = find_run(database, LATEST)["run"]
    return msgspec.structs.replace(settings, budget=budget, reuse=reuse)


def recall(
    memory: Memory, database: Database, works: Sequence[Work], start: Start, private_file: Path
) -> None:
    """Fill `memory` from the run's earlier parts."""
    run = start.run
    private = _private_answers(private_file)
    for work in works:
        replayed = f"FROM _attempts WHERE run = $run AND ({work.replay(start)})"
        # A call may have several outcomes. The last one kept stands: a success, else the newest.
        ordered = f"SELECT {_OUTCOME_COLUMNS} {replayed} ORDER BY outcome = 'ok', started_at"
        for row in _dicts(database, ordered, run=run):
            key = call_key(row["model"], row["request_hash"], row["occurrence"], row["part"])
            answers = _answers(private.get((row["unit"], key)) or _loads(row["answers"]))
            if not _is_withheld(answers):
                memory.replay.keep(row["unit"], key, Outcome.of(row, answers))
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
    for row in _dicts(database, query, source=source, run=run):
        model = models[row["model"]]
        row.update(answers=_answers(_loads(row["answers"])), reused_from=source)
        if not _is_withheld(row["answers"]):
            reusable.add(
                request_identity(model, row["request_hash"], row["part"]), row["unit"], row
            )
            if not model.pinned:
                unpinned.add((model.name, row["served_model"] or "an unknown version"))
    for name, version in sorted(unpinned):
        notify(
            f"{name} is not pinned: its reused answers are from {version}, and it may have moved"
        )
    return reusable


def _dicts(database: Database, sql: str, **parameters: Any) -> Iterator[dict[str, Any]]:
    with database.steady():
        result = database.execute(sql, **parameters)
        names = [column[0] for column in result.description]
        while batch := result.fetchmany(1024):
            yield from (dict(zip(names, row, strict=True)) for row in batch)


def _private_answers(path: Path) -> dict[tuple[str, str], Any]:
    found = {}
    for line in path.read_bytes().splitlines() if path.exists() else ():
        try:
            unit, key, answers = orjson.loads(line)
        except orjson.JSONDecodeError:
            continue  # Torn by a kill, so its attempt was never recorded either.
        found[unit, key] = answers
    return found


def _loads(text: str | None) -> Any:
    return text and orjson.loads(text)


def _answers(stored: dict[str, Any] | None) -> dict[str, Answer] | None:
    if stored is None:
        return None
    return {
        name: Answer(**fields | {"flags": tuple(fields["flags"])})
        for name, fields in stored.items()
    }


def _is_withheld(answers: dict[str, Answer] | None) -> bool:
    return any(PRIVATE in answer.flags for answer in (answers or {}).values())
