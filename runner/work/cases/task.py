"""One arm deciding one repeat of one case, and the row that records it."""

import hashlib
import random
import traceback
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import msgspec
import orjson

from runner.arms.arm import AdmittedCase, Arm
from runner.arms.decided import CaseDecisions, GatedDecision
from runner.arms.privacy import ApprovedOnly, NotApproved, without_free_text
from runner.arms.recorded import RecordedAnswerer, RecordedCase
from runner.arms.returned import InvalidAnswer, as_json, reason_for
from runner.engine.shared import next_turn
from runner.runs.lane import Session
from runner.work.cases.rows import MAX_STORED_STATE_BYTES, DecisionRow
from specs.answers import Usage
from specs.context import Context
from specs.errors import CallFailed
from specs.files.study import DataSpec
from specs.questions import Choice, Question
from specs.text import mend_surrogates

_CALLERS_OF_ARMS = ("runner.arms.", "policy.deadline")
"""The modules whose frames lead up to an arm's own."""


class CaseItem(msgspec.Struct):
    """With `kw_only`, here or in `AdmittedCase`, pickling it for a cluster takes twice as long."""

    unit: str
    case: AdmittedCase
    position: int
    revision: int
    labelled: Sequence[str]
    """The questions that the case has a label for. The arm never sees it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseTask:
    study: str
    arm: Arm
    data: DataSpec
    hash_key: bytes
    is_live: bool
    """Whether the models are real ones, of which a sensitive study may ask only some."""
    shuffle_seed: int | None = None
    policy_version: str | None = None
    sees_stored_state: bool = False
    """Whether the arm's state is the one that the run writes to `cases`."""

    async def __call__(self, session: Session, item: CaseItem) -> str | None:
        """Returns what went wrong, as it is stored, if anything did."""
        ctx = self._prepare(session, item)
        decided = await self.arm.decide(ctx, item.case)
        if ctx.usage.calls:
            await next_turn()  # The calls are on record, so a stop here loses nothing.
        row = self.row(item, decided, ctx.usage)
        session.append("decisions", row)
        return row.error

    async def decide(self, session: Session, item: CaseItem) -> DecisionRow:
        """For a caller that waits for this one case."""
        ctx = self._prepare(session, item)
        row = self.row(item, await self.arm.decide(ctx, item.case), ctx.usage)
        session.append("decisions", row)
        return row

    def _prepare(self, session: Session, item: CaseItem) -> Context:
        ctx: Context = session.context(
            item.unit,
            self.arm.name,
            sensitive=self.data.sensitive,
            hash_key=self.hash_key,
            stored_state=self._stored_state(item.case),
        )
        if self.data.sensitive and self.is_live:
            ctx = ApprovedOnly(ctx, self.data.approved_routes)
        if self.shuffle_seed is not None:
            item.case.questions = self._shuffled(item.case)
        return ctx

    def _stored_state(self, case: AdmittedCase) -> bytes:
        if not (self.sees_stored_state and self.arm.asks_models):
            return b""
        state = orjson.dumps(case.state)
        return state if len(state) <= MAX_STORED_STATE_BYTES else b""

    def row(self, item: CaseItem, decided: CaseDecisions, usage: Usage) -> DecisionRow:
        arm, case = self.arm, item.case
        answers, error = list(decided.by_question.values()), decided.error
        if error is None and not arm.is_plain_model:
            answers, error = self._scored(item, answers)
        if self.data.sensitive:
            answers = [self._without_free_text(each) for each in answers]
        row = DecisionRow.of(
            self.study,
            arm.name,
            case.id,
            answers,
            repeat=case.repeat,
            revision=item.revision,
            position=item.position,
        )
        row.charge(usage)
        row.judge, row.policy_version = arm.spec.judge, self.policy_version
        everyone = decided.own_stage
        row.model, row.served_model = everyone.model or arm.model or None, everyone.served_model
        if error is not None:
            row.error, row.traceback = self._described(error)
        if case.questions and decided.asked:
            for gated, evidence in zip(answers, row.evidence, strict=True):
                if gated.decision and isinstance(
                    sent := case.questions.get(gated.question), Choice
                ):
                    evidence.options = list(sent.options)
        if not arm.is_plain_model:
            self._add_arms_own(row, decided)
            if isinstance(arm.answerer, RecordedAnswerer):
                recorded = arm.answerer.cases.get(case.id) or RecordedCase(answers={})
                row.cost_usd, row.served_model = recorded.cost_usd, recorded.served_model
                row.time_ms = row.total_ms = recorded.time_ms
                row.decided_at = recorded.decided_at
        return row

    def _scored(
        self, item: CaseItem, answers: list[GatedDecision]
    ) -> tuple[list[GatedDecision], Exception | None]:
        """An arm may leave out a question that has no label, and a judge may leave out any."""
        if not (missing := [each.question for each in answers if each.decision is None]):
            return answers, None
        owed = [name for name in missing if name in item.labelled and not self.arm.spec.judge]
        error = InvalidAnswer(f"the arm gave no answer to {owed[0]!r}") if owed else None
        return [each for each in answers if each.decision or each.question in owed], error

    def _without_free_text(self, gated: GatedDecision) -> GatedDecision:
        if gated.decision is None:
            return gated
        options, gate = self.arm.questions[gated.question].options, self.arm.gates[gated.question]
        decision = without_free_text(gated.decision, options, gate, self.hash_key)
        is_own_reason = gated.reason == gated.decision.review
        return msgspec.structs.replace(
            gated, decision=decision, reason=decision.review if is_own_reason else gated.reason
        )

    def _add_arms_own(self, row: DecisionRow, decided: CaseDecisions) -> None:
        if decided.facts and not self.data.sensitive:
            # Facts that are too large, or are not JSON, must not cost the run its decision.
            with suppress(TypeError, ValueError):
                row.facts = as_json(decided.facts)
        decisions = (each.decision for each in decided.by_question.values())
        if person := next((each for each in decisions if each and each.by_person), None):
            row.by_person, row.person_ms = True, person.person_ms
            row.time_ms = _sum(row.time_ms, person.person_ms)
            row.total_ms = _sum(row.total_ms, person.person_ms)
            row.cost_usd = _sum(row.cost_usd, person.person_cost_usd)
        elif not row.calls:
            row.time_ms = row.total_ms = decided.elapsed_ms

    def _shuffled(self, case: AdmittedCase) -> dict[str, Question]:
        """The order depends on the case and repeat alone, so every arm is sent the same one."""
        shuffled = dict(self.arm.worded)
        for name, question in self.arm.worded.items():
            if isinstance(question, Choice):
                key = f"{self.shuffle_seed}/{case.id}/{case.repeat}/{name}"
                order = sorted(question.options)
                random.Random(hashlib.sha256(key.encode()).digest()).shuffle(order)
                options = {option: question.options[option] for option in order}
                shuffled[name] = Choice(question.instructions, options)
        return shuffled

    def _described(self, error: BaseException) -> tuple[str, str | None]:
        """Its message and its traceback, as they may be stored."""
        if isinstance(error, CallFailed | InvalidAnswer):
            if self.data.sensitive and not isinstance(error, NotApproved):
                return reason_for(error).replace("_", " "), None
            return mend_surrogates(str(error)), None
        name = type(error).__name__
        if self.data.sensitive:
            # A message can quote the case, and a line of source cannot.
            return name, mend_surrogates("".join(traceback.format_tb(error.__traceback__)) + name)
        start = error.__traceback__
        while start and start.tb_next:
            if not start.tb_frame.f_globals.get("__name__", "").startswith(_CALLERS_OF_ARMS):
                break
            start = start.tb_next
        trace = "".join(traceback.format_exception(type(error), error, start))
        return mend_surrogates(f"{name}: {error}")[:1000], mend_surrogates(trace)[-20_000:]


def _sum(a: float | None, b: float | None) -> float | None:
    return None if a is None or b is None else a + b
