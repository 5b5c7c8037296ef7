"""An arm whose answers are on record. It stands for a live arm, and costs nothing to run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

import msgspec

from runner.arms.arm import Answerer, OwnTime
from runner.arms.examples import ShownCase
from specs.context import Context
from specs.decision import Case, Decision
from specs.errors import CallFailed


class RecordedAnswer(msgspec.Struct, gc=False):
    answer: str
    probability: float | None = None
    confidence: float | None = None
    probabilities: dict[str, float] | None = None
    p_yes: float | None = None


class RecordedCase(msgspec.Struct, kw_only=True):
    """A question that the arm failed on has no answer."""

    answers: dict[str, RecordedAnswer]
    cost_usd: float | None = None
    time_ms: float | None = None
    served_model: str | None = None
    decided_at: datetime | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ArmRecording:
    cases: Mapping[str, RecordedCase]
    """The cases by id."""
    examples: Sequence[ShownCase] = field(default_factory=tuple)
    """The examples that the live arm shows to its model."""


class RecordedAnswerer(Answerer):
    kind = "recorded"
    is_recorded = True

    def __init__(self, arm: ArmRecording) -> None:
        self.cases = arm.cases
        given = (each for case in arm.cases.values() for each in case.answers.values())
        self.has_confidence = any(each.confidence is not None for each in given)

    async def answer(self, ctx: Context, case: Case, own_time: OwnTime) -> Mapping[str, Decision]:
        if not (recorded := self.cases.get(case.id)) or not recorded.answers:
            raise CallFailed("error", "no answer was recorded")
        return {
            question: Decision(**msgspec.structs.asdict(each))
            for question, each in recorded.answers.items()
        }
