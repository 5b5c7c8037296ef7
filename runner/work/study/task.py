"""One arm deciding one repeat of one case, from the ask to the recorded row."""

import asyncio
import hashlib
import random
import traceback
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from time import perf_counter
from typing import Any, cast

from policy.gates import Gate
from policy.steps import Steps, Swaps
from runner.arms.kinds import Decide
from runner.arms.privacy import ApprovedOnly, NotApproved, without_free_text
from runner.arms.returned import InvalidAnswer, as_json, decisions_from, storable
from runner.arms.watch import Watched
from runner.runs.lane import Session
from runner.work.case_rows import Row, answer_entry, decision_row
from specs.answers import Answers
from specs.cases.case_labels import ScoredQuestion
from specs.context import Context
from specs.decision import Case, Decision, answer_text
from specs.errors import CallFailed
from specs.files.study import TRUTH
from specs.questions import Choice, Image, Json, Question


@dataclass(slots=True)
class Item:
    unit: str
    case_id: str
    repeat: int
    position: int
    revision: int
    state: Json
    images: Sequence[Image]
    blocked: bool
    labelled: Sequence[str]
    """The questions that the case has a label for. Like `facts`, the arm never sees it."""
    facts: Json


@dataclass(slots=True)
class _Failure:
    reason: str
    message: str
    traceback: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseTask:
    study: str
    arm: str
    decide: Decide
    trusted: bool
    questions: Mapping[str, ScoredQuestion]
    worded: Mapping[str, Question]
    gates: Mapping[str, Gate]
    thresholds: Mapping[str, float]
    model: str
    policy: str | None
    judge: bool
    shuffle_seed: int | None
    sensitive: bool
    hash_key: bytes
    approved: frozenset[str] | None
    """The only models that may be asked. None allows any."""
    patience_s: float | None
    """How long the arm's own code may run. None where the code is ours."""
    swaps: Swaps = field(default_factory=dict)

    async def __call__(self, session: Session, item: Item) -> None:
        ctx = session.context(item.unit, self.arm, sensitive=self.sensitive, hash_key=self.hash_key)
        if self.approved is not None:
            ctx = cast(Context, ApprovedOnly(ctx, self.approved))
        watched = None
        if self.patience_s:
            watched = Watched(ctx, self.patience_s)
            ctx = cast(Context, watched)
        worded = self.worded if self.shuffle_seed is None else self._shuffled(item)
        case = Case(
            item.case_id,
            item.state,
            worded,
            self.model,
            item.images,
            self.thresholds,
            self.policy,
            item.repeat,
        )
        if item.facts is not None:
            ctx = Steps(ctx, case, truth=item.facts, swaps=self.swaps)
        decisions: Mapping[str, Decision] = {}
        failure = None
        started = perf_counter()
        try:
            deciding = self._decide(ctx, case, item)
            decisions = await (watched.wait_for(deciding) if watched else deciding)
        except asyncio.CancelledError as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            failure = self._failure(error)  # The arm awaited something that it had cancelled.
        except (Exception, SystemExit) as error:
            failure = self._failure(error)
        own_ms = (perf_counter() - started) * 1000
        session.append("decisions", self._row(ctx, item, worded, decisions, failure, own_ms))

    async def _decide(self, ctx: Context, case: Case, item: Item) -> Mapping[str, Decision]:
        if not self.trusted:
            return decisions_from(await self.decide(ctx, case), self.questions)
        if not item.images and is_empty(item.state):
            raise CallFailed("error", "the case has no text")
        answers = await self.decide(ctx, case)
        decisions = {name: Decision.of(answer) for name, answer in answers.by_question.items()}
        for decision in decisions.values():
            decision.answer = answer_text(decision.answer)
        return decisions

    def _row(
        self,
        ctx: Context,
        item: Item,
        worded: Mapping[str, Question],
        decisions: Mapping[str, Decision],
        failure: _Failure | None,
        own_ms: float,
    ) -> Row:
        usage, asked = ctx.usage, ctx.asked
        lowest = lowest_measures(asked)
        entries = []
        for name, question in self.questions.items():
            if (decision := decisions.get(name)) is None:
                if failure is None and name in item.labelled and not self.judge:
                    failure = _Failure("invalid_reply", f"the arm gave no answer to {name!r}")
                if failure and (not decisions or name in item.labelled):
                    entries.append(answer_entry(name, question.kind, None, failure.reason))
                continue
            if lowest:
                decision.measures = (
                    lowest | dict(decision.measures) if decision.measures else lowest
                )
            gate = self.gates[name]
            reason = gate.reason(decision, blocked=item.blocked, time_ms=usage.service_ms or own_ms)
            if self.sensitive:
                is_own_reason = reason == decision.review
                decision = without_free_text(decision, question.options, gate, self.hash_key)
                reason = decision.review if is_own_reason else reason
            if TRUTH in self.swaps.values():
                decision.flags = [*decision.flags, "saw_truth"]
            entry = answer_entry(name, question.kind, decision, reason)
            if (threshold := gate.threshold_for(decision)) is not None:
                entry[1].update(measure=gate.measure, threshold=threshold)
            if self.shuffle_seed is not None:
                entry[1]["options"] = _order_sent(worded.get(name), asked)
            entries.append(entry)
        row = decision_row(
            self.study, self.arm, item.case_id, entries, repeat=item.repeat, usage=usage
        )
        row["position"] = item.position
        row["revision"] = item.revision
        row["judge"] = self.judge
        row["decided_at"] = datetime.now(UTC)
        if len(asked) == 1:
            row["model"], row["served_model"] = asked[0].model, asked[0].served_model
        else:
            row["model"] = _joined([each.model for each in asked]) or self.model or None
            row["served_model"] = _joined([each.served_model for each in asked])
        if failure:
            row["error"], row["traceback"] = failure.message, failure.traceback
        if not self.trusted:
            self._add_arms_own(row, ctx, list(decisions.values()), own_ms)
        return row

    def _add_arms_own(
        self, row: Row, ctx: Context, decisions: Sequence[Decision], own_ms: float
    ) -> None:
        facts = {step: found for each in decisions for step, found in (each.facts or {}).items()}
        if isinstance(ctx, Steps):
            facts |= {step: found for step, found in ctx.facts.items() if step not in facts}
        if facts and not self.sensitive:
            # Facts that are too large, or are not JSON, must not cost the run its decision.
            with suppress(TypeError, ValueError):
                row["facts"] = as_json(facts)
        person = next((each for each in decisions if each.by_person), None)
        if person is not None:
            row["by_person"], row["person_ms"] = True, person.person_ms
            for column, part in (
                ("time_ms", person.person_ms),
                ("total_ms", person.person_ms),
                ("cost_usd", person.person_cost_usd),
            ):
                row[column] = None if part is None or row[column] is None else row[column] + part
        elif not row["calls"]:
            row["time_ms"] = row["total_ms"] = own_ms

    def _shuffled(self, item: Item) -> dict[str, Question]:
        """The order depends on the case and repeat alone, so every arm is sent the same one."""
        shuffled = dict(self.worded)
        for name, question in self.worded.items():
            if isinstance(question, Choice):
                key = f"{self.shuffle_seed}/{item.case_id}/{item.repeat}/{name}"
                order = sorted(question.options)
                random.Random(hashlib.sha256(key.encode()).digest()).shuffle(order)
                options = {option: question.options[option] for option in order}
                shuffled[name] = Choice(question.instructions, options)
        return shuffled

    def _failure(self, error: BaseException) -> _Failure:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, CallFailed | InvalidAnswer):
            reason = error.reason if isinstance(error, CallFailed) else "invalid_reply"
            hidden = self.sensitive and not isinstance(error, NotApproved)
            return _Failure(reason, reason.replace("_", " ") if hidden else storable(str(error)))
        name = type(error).__name__
        if self.sensitive:
            # A message can quote the case, and a line of source cannot.
            frames = "".join(traceback.format_tb(error.__traceback__))
            return _Failure("error", name, storable(frames + name))
        start = error.__traceback__
        while start and start.tb_next and Path(start.tb_frame.f_code.co_filename).parent == _HERE:
            start = start.tb_next
        trace = "".join(traceback.format_exception(type(error), error, start))
        return _Failure("error", storable(f"{name}: {error}")[:1000], storable(trace)[-20_000:])


_HERE = Path(__file__).parent


def lowest_measures(asked: Sequence[Answers]) -> dict[str, Any]:
    lowest: dict[str, float] = {}
    for answers in asked:
        for answer in answers.by_question.values():
            if (value := answer.probability) is not None:
                lowest["lowest_probability"] = min(value, lowest.get("lowest_probability", value))
            if (value := answer.confidence) is not None:
                lowest["lowest_confidence"] = min(value, lowest.get("lowest_confidence", value))
    return lowest


def _order_sent(question: Question | None, asked: Sequence[Answers]) -> list[str] | None:
    return list(question.options) if asked and isinstance(question, Choice) else None


def _joined(names: Sequence[str | None]) -> str | None:
    return "+".join(sorted({name for name in names if name})) or None


def is_empty(state: Json) -> bool:
    if isinstance(state, str):
        return not state or state.isspace()
    return all(map(is_empty, state.values())) if isinstance(state, dict) else state is None
