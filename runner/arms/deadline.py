"""An arm's `deadline_ms` and `default`."""

from collections.abc import Awaitable, Mapping
from dataclasses import dataclass
from typing import Any

from policy.deadline import FALLBACK_FLAGS, within_deadline
from runner.arms.decided import Stage, StagedDecision
from runner.arms.returned import as_returned
from specs.cases.case_labels import ScoredQuestion
from specs.context import Context
from specs.decision import Decision
from specs.errors import UserError
from specs.files.study import ArmSpec


@dataclass(frozen=True, slots=True)
class Deadline:
    question: ScoredQuestion
    deadline_ms: float
    default: str

    @classmethod
    def of(cls, spec: ArmSpec, questions: Mapping[str, ScoredQuestion]) -> "Deadline | None":
        if spec.deadline_ms is None:
            return None
        if len(questions) > 1:
            raise UserError("a deadline's default answers one question: name it with `only`")
        [question] = questions.values()
        if spec.default is None:
            raise UserError(
                "`deadline_ms` needs a `default`, the answer that holds when it is late"
            )
        if (default := question.match(spec.default)) is None:
            options = ", ".join(question.choices()[:20])
            raise UserError(f"its default {spec.default!r} is not one of: {options}")
        return cls(question, spec.deadline_ms, default)

    async def keep(self, ctx: Context, answering: Awaitable[Any]) -> Decision:
        async def answer() -> Any:
            returned = await answering
            is_by_question = isinstance(returned, Mapping) and self.question.id in returned
            return returned[self.question.id] if is_by_question else returned

        default = as_returned(self.default, self.question)
        decision = await within_deadline(
            ctx,
            answer(),
            deadline_ms=self.deadline_ms,
            default=default,
            legal=lambda answer: self.question.match(answer) is not None,
        )
        if FALLBACK_FLAGS.isdisjoint(decision.flags):
            return decision
        return StagedDecision.of_stage(decision, Stage("default"))
