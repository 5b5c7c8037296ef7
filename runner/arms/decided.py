"""What an arm makes of one case: a gated decision for each question, and who made it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

import msgspec

from specs.answers import Answers
from specs.decision import Decision


class Decider(msgspec.Struct, frozen=True, gc=False):
    """Whose answer a decision is."""

    arm: str
    """An arm's name, or `default` where a deadline's default held."""
    model: str | None = None
    """The models that answered that arm, joined by +."""
    served_model: str | None = None

    @classmethod
    def of(cls, arm: str, asked: Sequence[Answers]) -> "Decider":
        if len(asked) == 1:
            return cls(arm, asked[0].model, asked[0].served_model)
        models = joined(sorted(each.model for each in asked))
        return cls(arm, models, joined(sorted(each.served_model or "" for each in asked)))


@dataclass(slots=True)
class StagedDecision(Decision):
    """A decision that an arm passes on from elsewhere, as a route does from its stages."""

    stage: Decider | None = None

    @classmethod
    def of_stage(cls, decision: Decision, stage: Decider | None) -> "StagedDecision":
        own = {each.name: getattr(decision, each.name) for each in fields(Decision)}
        return cls(**own, stage=stage)


class GatedDecision(msgspec.Struct, kw_only=True):
    """One question's decision, after the gate."""

    question: str
    kind: str
    decision: Decision | None
    """None where there is no usable answer."""
    reason: str | None = None
    """Why it goes to review. None if the answer stands."""
    stage: Decider | None = None
    measure: str | None = None
    threshold: float | None = None
    """What `measure` was held to, if anything."""

    @property
    def outcome(self) -> Literal["auto", "review"]:
        return "review" if self.reason or self.decision is None else "auto"

    @property
    def answer(self) -> str | None:
        return None if self.decision is None else self.decision.answer

    @property
    def probability(self) -> float | None:
        return None if self.decision is None else self.decision.probability

    @property
    def decided_by(self) -> str | None:
        return None if self.stage is None else self.stage.arm

    @property
    def model(self) -> str | None:
        return None if self.stage is None else self.stage.model


class CaseDecisions(msgspec.Struct, kw_only=True):
    by_question: dict[str, GatedDecision]
    """Every question of the arm, answered or not."""
    error: BaseException | None
    """What the arm raised. No question then has an answer."""
    asked: Sequence[Answers]
    own_stage: Decider
    """The arm itself, with every model that answered it."""
    facts: Mapping[str, Mapping[str, Any]]
    """What each step found: {step: {field: value}}."""
    elapsed_ms: float


def joined(names: Iterable[str | None]) -> str | None:
    return "+".join(dict.fromkeys(filter(None, names))) or None
