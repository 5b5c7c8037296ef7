"""One question's recorded decisions side by side, and what any policy makes of them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from policy.routes import Route, Stage
from policy.verdict.losses import Bools, Floats, Ints, Losses, dot

NOTHING = -1
"""The code of a failed answer, and of the label of an unlabelled case."""
UNREACHED = -2
"""The label of a case that the run was to decide, and never came to."""

Sampling: TypeAlias = Literal["fair", "disagreements", "selective", "corrected", "none"]
"""Which cases have labels: a fair sample, a fair sample of the disagreements, those that something
else singled out, or none. `corrected` labels were checked only where an arm contradicted them.
"""


@dataclass(frozen=True, kw_only=True, eq=False)
class ArmColumns:
    """An arm's decision in each row. An unknown number is NaN."""

    decided: Bools
    left_out: Bools
    """Rows that it was never meant to answer, or that an earlier version answered."""
    answer: Ints
    correct: Floats
    held: Bools
    """It failed, or its gate would hold the answer at any threshold."""
    reviewed: Bools
    """The rows in `held`, and the answers under its own threshold."""
    by_person: Bools
    cost_usd: Floats
    time_ms: Floats
    person_ms: Floats
    measures: Mapping[str, Floats] = field(default_factory=dict)
    measure: str | None = None
    """The one that a search is to use."""
    is_person: bool = False
    assumed_accuracy: float | None = None
    """Set for a person who was not measured."""
    wrote_labels: bool = False
    """Whether the labels are the answers of this arm's own model."""


@dataclass(frozen=True, kw_only=True, eq=False)
class AnswerBoard:
    """A row for each case and repeat. The boards of a study's questions have the same rows."""

    question: str
    names: Sequence[str]
    """The answers and labels, by their codes."""
    arms: Mapping[str, ArmColumns]
    label: Ints
    case: Ints
    unit: Ints
    """Rows that are not independent share one."""
    weight: Floats
    """The row's share of its case."""
    newest: Bools
    """The latest cases, if cases have times."""
    sampling: Sampling = "fair"
    has_options: bool = True
    """An open answer is a case's own text, which no policy may name."""

    def where(self, rows: Bools) -> Self:
        def cut(of: object) -> dict[str, Any]:
            return {k: v[rows] for k, v in vars(of).items() if isinstance(v, np.ndarray)}

        arms = {
            name: replace(arm, **cut(arm), measures={k: v[rows] for k, v in arm.measures.items()})
            for name, arm in self.arms.items()
        }
        return replace(self, **cut(self), arms=arms)

    def against(self, reference: str) -> Self:
        """This board, with that arm's answers in place of the labels."""
        label = self.arms[reference].answer
        arms = {
            name: replace(
                arm,
                correct=((arm.answer == label) & (label != NOTHING)).astype(float),
                wrote_labels=False,
            )
            for name, arm in self.arms.items()
        }
        label = np.where(self.label == UNREACHED, UNREACHED, label)
        return replace(self, arms=arms, label=label, sampling="fair")

    def decided_by(self, arms: Iterable[str]) -> Bools:
        return _all(self.arms[arm].decided & ~self.arms[arm].left_out for arm in arms)

    def assumes(self, arms: Iterable[str]) -> bool:
        """Whether any of these arms is a person who was not measured."""
        return any(self.arms[arm].assumed_accuracy is not None for arm in arms)

    def lacked_by(self, arms: Sequence[str]) -> Bools:
        """The rows that all of these arms should have decided, and some did not."""
        return _all(~self.arms[arm].left_out for arm in arms) & ~self.decided_by(arms)

    def disputed(self, arms: Iterable[str]) -> Bools:
        """Where two of these arms gave different answers."""
        answers = np.array([self.arms[arm].answer for arm in arms]).reshape(-1, len(self.label))
        highest = answers.max(axis=0, initial=NOTHING)
        disputed: Bools = ((answers != NOTHING) & (answers != highest)).any(axis=0)
        return disputed

    def drawn(self, share: float) -> Bools:
        """That share of the units, evenly spread. No answer, label or seed has a say in it."""
        golden_ratio = (5**0.5 - 1) / 2
        return (self.unit + 1) * golden_ratio % 1 < share

    def losses(self, lost: NDArray[Any], size: NDArray[Any], *, can_gain: bool = False) -> Losses:
        """`size` says which rows count."""
        unit = None if self._rows_are_units else self.unit
        return Losses.of(lost.astype(float), size * self.weight, unit, can_gain=can_gain)

    def settles(self, stage: Stage) -> Bools:
        """`Stage.settles`, for every row at once."""
        first, *others = (self.arms[arm] for arm in stage.arms)
        tests = [~first.held, *(~each.held & (each.answer == first.answer) for each in others)]
        own = dict(stage.exceptions)
        if stage.threshold is None:
            tests += [first.answer != code for code, name in enumerate(self.names) if name in own]
        elif stage.measure is None or stage.measure not in first.measures:
            tests.append(np.zeros_like(first.held))
        elif own:
            needed = np.array([own.get(name, stage.threshold) for name in self.names])
            tests.append(first.measures[stage.measure] >= needed[first.answer])
        else:
            tests.append(first.measures[stage.measure] >= stage.threshold)
        return _all(tests)

    @cached_property
    def _rows_are_units(self) -> bool:
        return not len(self.unit) or np.bincount(self.unit).max() == 1


@dataclass(frozen=True, eq=False)
class PolicyOutcomes:
    """What a policy would have done in each row of a board."""

    board: AnswerBoard
    route: Route
    own_gate: bool = True
    """Whether an arm alone also holds the answers that were under its own threshold."""

    @cached_property
    def stage(self) -> Ints:
        stage = np.full(len(self.board.label), len(self.route.stages) - 1)
        for place in reversed(range(len(self.route.stages) - 1)):
            stage[self.board.settles(self.route.stages[place])] = place
        return stage

    @cached_property
    def answer(self) -> Ints:
        return self._standing(lambda arm: arm.answer)

    @cached_property
    def unresolved(self) -> Bools:
        """The last arm failed, or its gate held the answer."""
        is_gated = self.own_gate and len(self.route.stages) == 1
        held = self._standing(lambda arm: arm.reviewed if is_gated else arm.held)
        unresolved: Bools = held & ~self._standing(lambda arm: arm.is_person)
        return unresolved

    @cached_property
    def unattended(self) -> Bools:
        """No person sees the case."""
        met_a_person = [
            any(self.board.arms[arm].is_person for arm in self.route.asked(place))
            for place in range(len(self.route.stages))
        ]
        by_person = self._standing(lambda arm: arm.by_person) | np.array(met_a_person)[self.stage]
        unattended: Bools = ~(by_person | self.unresolved)
        return unattended

    @cached_property
    def unseen(self) -> Floats:
        """A wrong answer stands, and no person sees it."""
        return np.where(self.unattended, 1 - self.correct, 0)

    @cached_property
    def to_assumed_person(self) -> Bools:
        return self._standing(lambda arm: arm.assumed_accuracy is not None)

    @cached_property
    def assumed_errors_left(self) -> float:
        """An assumed person errs first on the hard cases, which are those handed to them. This is
        their share of errors less their share of the cases, so it is negative where those cases
        hold all of their errors.
        """
        counted = self.board.weight * self.board.decided_by(self.route.arms)
        handed = dot(counted, self.to_assumed_person) / (float(counted.sum()) or 1)
        return self._assumed_error - handed

    @cached_property
    def correct(self) -> Floats:
        correct = self._standing(lambda arm: arm.correct)
        if not self.to_assumed_person.any():
            return correct
        handed = self._assumed_error - self.assumed_errors_left
        right = 1 - self._assumed_error / handed if self.assumed_errors_left < 0 else 0
        return np.where(self.to_assumed_person, right, correct)

    def spent(self, column: Callable[[ArmColumns], Floats], stage: Ints | None = None) -> Floats:
        """The sum over the arms that each row met, by the end of its stage or of another."""
        totals = [
            sum(column(self.board.arms[arm]) for arm in self.route.asked(place))
            for place in range(len(self.route.stages))
        ]
        return _at(self.stage if stage is None else stage, totals)

    @property
    def _assumed_error(self) -> float:
        assumed = (arm.assumed_accuracy for arm in self.board.arms.values())
        return next((1 - each for each in assumed if each is not None), 0.0)

    def _standing(self, column: Callable[[ArmColumns], Any]) -> NDArray[Any]:
        arms = (self.board.arms[stage.arms[0]] for stage in self.route.stages)
        return _at(self.stage, [column(arm) for arm in arms])


@dataclass(frozen=True, slots=True, kw_only=True)
class Review:
    """What it takes for a person to look at an answer that failed or was held."""

    seconds: float = 60.0
    hourly_usd: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class CostPerCase:
    """What one case takes, on average. None is unknown."""

    cost_usd: float | None
    known_cost_usd: float | None
    """Over the cases whose cost is known, which is enough to rank policies."""
    seconds: float | None
    person_seconds: float | None
    to_people: float
    """The share of the cases that a person decides or reviews."""
    reviewed: float
    """The part of that share that failed or was held."""
    stage_shares: tuple[float, ...]


def load_of(
    boards: Sequence[AnswerBoard], route: Route, rows: Bools, review: Review
) -> CostPerCase:
    """A case moves on to the next stage while any of its questions is unsettled."""
    played = [PolicyOutcomes(board, route) for board in boards]
    stage = np.max([each.stage for each in played], axis=0)
    reviewed = float((~_all(~each.unresolved for each in played))[rows].mean())
    review_s = reviewed * review.seconds
    wages = review_s * (review.hourly_usd or 0) / 3600
    cost = played[0].spent(lambda arm: arm.cost_usd, stage)[rows] + wages
    time_ms = played[0].spent(lambda arm: arm.time_ms, stage)[rows]
    person_ms = played[0].spent(lambda arm: arm.person_ms, stage)[rows]
    shares = np.bincount(stage[rows], minlength=len(route.stages)) / np.count_nonzero(rows)
    return CostPerCase(
        cost_usd=known_mean(cost),
        known_cost_usd=known_mean(cost[~np.isnan(cost)]),
        seconds=known_mean(time_ms / 1000 + review_s),
        person_seconds=known_mean(person_ms / 1000 + review_s),
        to_people=float((~_all(each.unattended for each in played))[rows].mean()),
        reviewed=reviewed,
        stage_shares=tuple(shares.tolist()),
    )


def known_mean(values: Floats) -> float | None:
    """None if any value is unknown."""
    return None if not len(values) or np.isnan(mean := values.mean()) else float(mean)


def alone(arm: str) -> Route:
    return Route((Stage((arm,)),))


def _at(stage: Ints, by_stage: Sequence[Any]) -> NDArray[Any]:
    picked: NDArray[Any] = np.broadcast_to(by_stage[-1], stage.shape)
    for place, values in enumerate(by_stage[:-1]):
        picked = np.where(stage == place, values, picked)
    return picked


def _all(tests: Iterable[Bools]) -> Bools:
    every: Bools = np.logical_and.reduce(list(tests))
    return every


def distinct(numbers: Ints) -> int:
    """How many cases or units these are. It takes a fraction of the time of `np.unique`."""
    return int(np.count_nonzero(np.bincount(numbers)))
