"""What an arm is given for one case, and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import orjson

from specs.answers import Answer
from specs.questions import Image, Json, Question


@dataclass(slots=True)
class Case:
    """One case as an arm sees it. It holds no label, and no column outside the state."""

    id: str
    state: Json
    """One column's value, or a mapping of several columns, as the study names them."""
    questions: Mapping[str, Question] = field(default_factory=dict)
    """The study's questions in this arm's wording, except those with open labels."""
    model: str = ""
    """The arm's `model`. Empty if the study gives it none."""
    images: Sequence[Image] = ()
    thresholds: Mapping[str, float] = field(default_factory=dict)
    policy: str | None = None
    """The text of the study's `policy` file."""
    repeat: int = 1

    def __getitem__(self, column: str) -> Json:
        return self.state[column]

    @property
    def text(self) -> str:
        """Every value in the state, one to a line."""
        return state_text(self.state)


@dataclass(slots=True)
class Decision:
    """An arm's answer to one question. The study's gate then makes it auto or review."""

    answer: Any
    """An option, True or False, a level's index, or a field's value."""
    probability: float | None = None
    confidence: float | None = None
    probabilities: Mapping[str, float] | None = None
    p_yes: float | None = None
    score: float | None = None
    measures: Mapping[str, float | None] | None = None
    """Further numbers that a gate or `runner calibrate` can use, by name."""
    threshold_key: str | None = None
    """Which of the study's named thresholds applies."""
    review: str | None = None
    """The arm's own reason to send the case to review, whatever the gate would say."""
    details: Json = None
    facts: Mapping[str, Mapping[str, Json]] | None = None
    """What each step found: {step: {field: value}}."""
    flags: Sequence[str] = ()
    by_person: bool = False
    person_ms: float | None = None
    person_cost_usd: float | None = None

    @classmethod
    def of(cls, answer: Answer, /, **changes: Any) -> "Decision":
        """A model's answer as the decision. Keywords set or replace any other attribute."""
        decision = cls(
            answer.value,
            answer.probability,
            answer.confidence,
            answer.probabilities,
            answer.noul,
            answer.score,
            details=answer.details,
            flags=answer.flags,
        )
        return replace(decision, **changes) if changes else decision


def cell_text(cell: Any) -> str:
    """A table's cell without the spaces around it, and empty where it is null."""
    return "" if cell is None else answer_text(cell).strip()


def answer_text(value: Any) -> str:
    """An answer or label as it is stored and compared."""
    if type(value) is str:
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if value is None or isinstance(value, dict | list | tuple):
        return orjson.dumps(value, default=str, option=orjson.OPT_SORT_KEYS).decode()
    return str(value)


def state_text(state: Json) -> str:
    """A state's values without its keys, for rules and classifiers that read words."""
    if isinstance(state, str):
        return state
    if isinstance(state, dict):
        return "\n".join(map(state_text, state.values()))
    if isinstance(state, list):
        return "\n".join(map(state_text, state))
    return "" if state is None else str(state)
