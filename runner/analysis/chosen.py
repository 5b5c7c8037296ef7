"""A threshold that a rule chose, with what it rests on."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

Withheld: TypeAlias = Literal[
    "too_few_cases", "unfair_labels", "error_too_high", "no_evidence", "over_one", "wrong_writes"
]


@dataclass(frozen=True, slots=True)
class Interval:
    low: float
    high: float


@dataclass(frozen=True, slots=True, kw_only=True)
class CohortBound:
    """What a threshold accepts of one cohort. Repeats make fractions of a case."""

    cohort: str
    cases: int
    accepted: float | None
    wrong: float | None
    scored_cases: int
    """This count and those below are of the cases that score the choice."""
    scored_accepted: float | None
    scored_wrong: float | None
    error: float | None
    error_interval: Interval | None


@dataclass(frozen=True, slots=True, kw_only=True)
class ByError:
    max_error: float
    cases: int
    accepted: float | None
    wrong: float | None
    cases_needed: int | None
    lowest_bound: float | None
    """With no threshold: the least `max_error` that would give one."""
    limiting_cohort: str | None
    """With no threshold and several cohorts: one that has none of its own."""
    grouped: bool
    cohorts: tuple[CohortBound, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class ByMargin:
    margin: float
    floor: float | None
    highest_wrong: float | None
    by_rule: float | None
    answers: int
    pool: list[str]
    reference: str | None
    wrong_through: int = 0
    wrong_writes: int | None = None
    reference_writes: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ChosenThreshold:
    study: str
    arm: str
    key: str
    """The question, or the named threshold."""
    measure: str
    threshold: float | None
    withheld: Withheld | None = None
    """Why there is no threshold."""
    chosen_on: str
    scored_on: str | None
    """None where no case was held out."""
    label_set: str | None
    evidence: ByError | ByMargin
    overridden: bool = False
    override_reason: str | None = None

    @property
    def rule(self) -> Literal["max-error", "margin"]:
        return "max-error" if isinstance(self.evidence, ByError) else "margin"
