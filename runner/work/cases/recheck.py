"""Puts recorded cases through a Python arm again, with their recorded replies. Nothing is sent.

No hash sees an arm's `self`, its closure or its data files, so only its decisions can show that
it is still what was measured.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Self

from db.database import Database
from policy.recheck import FIRST_CASES, MOST_CASES, Answers, ArmConduct, Rechecker
from runner.arms.arm import Arm
from runner.arms.baselines import BaselineAnswerer
from runner.engine.calls import Call, CallOutcome
from runner.engine.channel import Channel
from runner.engine.engine import Engine
from runner.engine.shared import EngineResources
from runner.providers import open_provider
from runner.providers.base import Provider, Reply
from runner.providers.catalog import Catalog
from runner.runs.lane import Session
from runner.runs.replay import recorded_outcomes
from runner.runs.run import Run
from runner.work.cases.lane import CaseT, ItemOf, ItemT
from runner.work.cases.rows import DecisionRow, unit_of
from runner.work.cases.task import CaseItem
from specs.decision import state_text
from specs.errors import CallFailed, UserError
from specs.model import Model

_QUICK_S = 1.5
_RACE_S = 0.02
"""An arm that races its calls takes a recorded reply, and drops the others, well within this."""

# Errors, people and time limits give decisions that need not repeat.
_SAMPLE = f"""
    SELECT case_id, position, repeat, answers, evidence, share FROM (
        SELECT *, list_transform(answers, lambda _a: _a.answer) AS given,
            hash(case_id, repeat) AS lot,
            count(*) OVER (PARTITION BY given) / count(*) OVER () AS share
        FROM _standing_decisions
        WHERE run = $run AND study = $study AND arm = $arm AND error IS NULL AND NOT by_person
            AND NOT list_contains(list_transform(answers, lambda _a: _a.reason), 'timeout')
        QUALIFY row_number() OVER (PARTITION BY given ORDER BY lot) <= {MOST_CASES}
    ) ORDER BY dense_rank() OVER (ORDER BY hash(given)) > {FIRST_CASES}, lot
    LIMIT {FIRST_CASES * MOST_CASES}"""
_OF_A_STAGE = """
    SELECT position, question, answer, probability, reason FROM _decided
    WHERE run = $run AND study = $study AND arm = $arm AND decided_by = $stage
    ORDER BY hash(case_id, question) LIMIT 200"""
_ROUNDING = 1e-4


@dataclass(frozen=True, slots=True, kw_only=True)
class MeasuredRun:
    """A stored run, in which arms were measured."""

    database: Database
    run: str
    private_file: Path
    models: Mapping[str, Model]
    """The models as the run asked them."""
    catalog: Catalog
    is_resuming: bool = False
    """A doubt lets a run go on, but lets nothing be shipped."""
    runs_elsewhere: bool = False
    """Whether the arms run on other machines, and so may lack something on this one."""

    @classmethod
    def resumed(cls, run: Run) -> Self:
        assert run.store
        assert run.history
        return cls(
            database=run.history,
            run=run.name,
            private_file=run.store.private_file(run.name),
            models=run.record.models,
            catalog=run.models.catalog,
            is_resuming=True,
            runs_elsewhere=bool(run.settings.scheduler),
        )


async def recheck_arm(
    measured: MeasuredRun,
    study: str,
    name: str,
    decide_item: Callable[[Session, ItemT], Awaitable[DecisionRow]],
    item_of: ItemOf[CaseT, ItemT],
    cases: Iterable[CaseT],
) -> str | None:
    """Raise if the arm now decides otherwise. Returns a warning if that cannot be told."""
    rows = measured.database.rows(_SAMPLE, run=measured.run, study=study, arm=name)
    if not rows:
        return None
    units = [unit_of(study, row["case_id"], row["repeat"]) for row in rows]
    again = SecondTry(measured, name, units)
    rows = [row for row, unit in zip(rows, units, strict=True) if again.has_replies(unit)]
    records = _records_of(rows, cases)

    async def decide(place: int) -> tuple[ArmConduct, str | None]:
        position, repeat = rows[place]["position"], rows[place]["repeat"]
        row = await decide_item(again.engine, item_of(records[position], position, repeat, 0))
        now = _conduct(
            [(each.answer, each.reason) for each in row.answers],
            [(each.probability, each.confidence) for each in row.evidence],
        )
        return now, row.error

    def describe(place: int, now: ArmConduct) -> str:
        difference = _difference(recorded[place], now, again.errors)
        return f"cases. On case {rows[place]['case_id']!r} {difference}"

    recorded = [_stored_conduct(row) for row in rows]
    shares = {each.answers: row["share"] for each, row in zip(recorded, rows, strict=True)}
    return await again.compare(recorded, shares, decide, describe)


def has_another_fit(
    measured: MeasuredRun,
    study: str,
    route: Arm,
    stage: Arm,
    item_of: ItemOf[CaseT, CaseItem],
    cases: Iterable[CaseT],
) -> bool:
    """Whether a baseline now says otherwise, where its answer stood in a route."""
    if not (isinstance(stage.answerer, BaselineAnswerer) and stage.answerer.learns):
        return False
    rows = measured.database.rows(
        _OF_A_STAGE, run=measured.run, study=study, arm=route.name, stage=stage.name
    )
    if not rows:
        return False
    records = _records_of(rows, cases)
    items = (item_of(records[row["position"]], row["position"], 1, 0) for row in rows)
    decided = stage.answerer.decide_all([state_text(each.case.state) for each in items])
    for row, decisions in zip(rows, decided, strict=True):
        now = decisions[row["question"]]
        is_newly_held = now.review is not None and row["reason"] is None
        is_as_sure = abs((now.probability or 0) - (row["probability"] or 0)) < _ROUNDING
        if now.answer != row["answer"] or is_newly_held or not is_as_sure:
            return True
    return False


def _records_of(rows: Sequence[Mapping[str, Any]], cases: Iterable[CaseT]) -> dict[int, CaseT]:
    positions = {row["position"] for row in rows}
    read = enumerate(islice(cases, max(positions, default=0) + 1))
    return {position: record for position, record in read if position in positions}


class SecondTry:
    """An arm or a player, put through some of a run's units again."""

    def __init__(self, measured: MeasuredRun, name: str, units: Sequence[str]) -> None:
        self._measured, self._name = measured, name
        self._replies = recorded_outcomes(
            measured.database, measured.run, name, units, measured.private_file
        )
        self.engine = _RecordedEngine(measured, self._replies)
        self.errors: list[str] = []

    def has_replies(self, unit: str) -> bool:
        return unit in self._replies

    async def compare(
        self,
        recorded: Sequence[ArmConduct],
        shares: Mapping[Answers, float],
        decide: Callable[[int], Awaitable[tuple[ArmConduct, str | None]]],
        describe: Callable[[int, ArmConduct], str],
    ) -> str | None:
        """Raise if it now does otherwise. Returns a warning if that cannot be told.

        `decide` gives what it does with the unit at a place of `recorded`, and any error.
        `describe` names the kind of unit, and says how that one differs.
        """
        measured, name, unrecorded = self._measured, self._name, self.engine.unrecorded
        if not recorded:
            return (
                f"The replies to {name} are not in the store, so it was not checked for a change."
            )

        async def conduct(place: int) -> ArmConduct:
            unrecorded.clear()
            now, error = await decide(place)
            if error and not unrecorded:
                self.errors.append(error)
            return now._replace(requests=tuple(sorted(unrecorded)))

        quick_until = time.monotonic() + _QUICK_S
        rechecker = Rechecker(recorded, shares, conduct, lambda: time.monotonic() < quick_until)
        found = await rechecker.run()
        if found.finding == "same":
            return None
        if found.finding == "varies":
            return f"{name} does not always repeat itself, so a change to it could go unseen."
        if self.errors and measured.runs_elsewhere:
            error = self.errors[-1]
            return f"{name} fails on this machine ({error}), so it was not checked for a change."
        first = describe(*found.changed[0])
        seen = f"it differs on {len(found.changed)} of {found.tried} recorded {first}"
        if found.finding == "doubtful" and measured.is_resuming:
            return f"{name} has changed a little, or is now and then random: {seen}."
        raise UserError(
            f"{name} no longer decides as it did in run {measured.run!r}: {seen}. Undo the change "
            "to its state, its files or its service, or measure it again as a new run, "
            "where --reuse keeps the paid answers"
        )


def _stored_conduct(row: Mapping[str, Any]) -> ArmConduct:
    return _conduct(
        [(each["answer"], each["reason"]) for each in row["answers"]],
        [(each["probability"], each["confidence"]) for each in row["evidence"]],
    )


def _conduct(
    answers: Sequence[tuple[str | None, str | None]], measures: Iterable[Iterable[float | None]]
) -> ArmConduct:
    return ArmConduct(
        answers=tuple(answer for answer, _ in answers),
        grounds=tuple(reason for _, reason in answers),
        measures=tuple(value for each in measures for value in each),
    )


def _difference(was: ArmConduct, now: ArmConduct, errors: Sequence[str]) -> str:
    if now.requests:
        return "it now sends a model another request"
    if errors and not any(now.answers):
        return f"it now fails with {errors[-1]!r}"
    if now.answers != was.answers:
        said, says = (", ".join(map(repr, each.answers))[:200] for each in (was, now))
        return f"it said {said}, and now says {says}"
    return "its answer is the same, but not how sure it is, or its reason for a review"


class _NoNetwork:
    async def post(self, url: str, headers: Mapping[str, str], body: bytes) -> Reply:
        raise AssertionError("a recheck sends nothing")


class _RecordedEngine(Engine):
    """Answers from the record alone, and keeps nothing."""

    def __init__(
        self, measured: MeasuredRun, replies: Mapping[str, Mapping[str, CallOutcome]]
    ) -> None:
        super().__init__(self._stand_in, EngineResources(transport=_NoNetwork()))
        self._measured, self._replies = measured, replies
        self.unrecorded: list[str] = []

    def _stand_in(self, name: str) -> tuple[Model, Provider]:
        """A provider for the simulator encodes the same requests, and needs no key."""
        model = self._measured.models.get(name) or self._measured.catalog.get(name)
        return model, open_provider(model, simulator_url="http://127.0.0.1")

    async def outcome(self, channel: Channel, call: Call) -> CallOutcome:
        if known := self._replies[call.unit].get(call.key):
            return deepcopy(known)  # The arm may change what it is given.
        await asyncio.sleep(_RACE_S)
        self.unrecorded.append(call.key)
        raise CallFailed("error", f"{call.model} was not sent this request in the run")
