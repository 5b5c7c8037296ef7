"""An arm's `deadline_ms` and `default`."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from policy.deadline import within_deadline
from specs.cases.case_labels import ScoredQuestion
from specs.context import Context
from specs.decision import Case, Decision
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

    async def keep(
        self, decide: Callable[[Context, Case], Awaitable[Any]], ctx: Context, case: Case
    ) -> Decision:
        async def deciding() -> Any:
            returned = await decide(ctx, case)
            is_by_question = isinstance(returned, Mapping) and self.question.id in returned
            return returned[self.question.id] if is_by_question else returned

        return await within_deadline(
            ctx,
            deciding(),
            deadline_ms=self.deadline_ms,
            default=self.default,
            legal=lambda answer: self.question.match(answer) is not None,
        )
