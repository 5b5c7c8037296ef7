"""What routing policies would have done, from the decisions that their arms recorded."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal, TypeAlias

import numpy as np

from policy.routes import Route, Stage
from policy.verdict.board import AnswerBoard, PolicyOutcomes, Review, alone, distinct, known_mean
from policy.verdict.checks import MARGIN, Goal
from policy.verdict.search import dearest, search
from runner.analysis.board import AssumedPerson, Boards, People, read_boards, with_measures
from runner.analysis.subject import (
    AboutTheRun,
    Analysis,
    ChoosingAndScoringSplits,
    FigureScope,
    Subject,
)
from runner.output.figures import Money
from specs.errors import UserError

THRESHOLDS = (1.0, 0.99, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1)
MAX_ARMS = 16

CostAxis: TypeAlias = Literal["cost_per_100_usd", "time_ms", "arms_asked"]
"""What stands for cost."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Outcome(FigureScope):
    """Counts are of decisions. An assumed person makes `correct` a fraction."""

    policy: str
    cases: int
    n: int
    correct: float
    accuracy: float
    ci_low: float
    ci_high: float
    unseen_misses: int
    """Wrong answers that stood with no person seeing the case."""
    unresolved: int
    """The last arm failed, or its gate held the answer."""
    to_people: int
    """The unresolved decisions, and those that a person made."""
    handed_on: int
    stage_shares: tuple[float, ...]
    """The share of the decisions that ended at each stage."""
    cost_per_100_usd: float | None
    time_ms: float | None
    person_minutes_per_100: float | None
    arms_asked: float
    assumed: bool
    """Whether it rests on an assumed person."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Gaps:
    """What some arms did not record."""

    shared: int
    """The cases that every arm decided, which alone are counted."""
    cases: Mapping[str, int]
    """How many cases each arm decided."""
    no_cost: Mapping[str, int]
    """The decisions with no cost, of each arm that has any."""
    people: Sequence[str]
    has_hourly_rate: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class QuestionRouting:
    """Policies on one question."""

    about: AboutTheRun
    defaulted: Sequence[str]
    gaps: Gaps
    question: str
    routes: list[Route]
    """The routes, with each threshold's measure named."""
    assumed: AssumedPerson | None
    outcomes: list[Outcome]
    is_fair: bool
    """Whether the labels are a fair sample."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Sweep(QuestionRouting):
    """The policies that nothing beat, cheapest first, on the cases that score them."""

    parts: ChoosingAndScoringSplits
    tried: int
    axis: CostAxis
    when_chosen: list[float]
    """The accuracy of each on the cases that chose it."""
    best_alone: Outcome
    """The outcome of the arm that was most accurate where the choice was made."""
    dearest: str | None
    proven: list[bool]
    """Whether the verdict's sequence shows each to be within the usual margin of that arm."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Routing(Analysis):
    """Policies that were given, or else a sweep, for each question and cohort."""

    followed: list[QuestionRouting]
    sweeps: list[Sweep]
    money: Money
    snippet: str | None
    """The policies as arms of a study file, if that was asked for."""

    @property
    def outcomes(self) -> list[Outcome]:
        """The outcomes of each policy and of its arms alone, or of the policies that none beat."""
        return [row for each in (*self.followed, *self.sweeps) for row in each.outcomes]


def follow(
    subject: Subject,
    routes: Sequence[Route],
    people: People,
    *,
    measure: str | None = None,
    label_set: str | None = None,
    split: str | None = None,
) -> Iterator[QuestionRouting]:
    """Each policy, and each of their arms alone, in the subject's one cohort."""
    boards = read_boards(subject, people, label_set=label_set, routes=routes, measure=measure)
    arms = list(dict.fromkeys(arm for route in routes for arm in route.arms))
    for question, whole in boards.by_question.items():
        if whole.sampling == "none" or not set(arms) <= set(whole.arms):
            continue
        if all(whole.arms[arm].assumed_accuracy is not None for arm in arms):
            raise UserError("an assumed person alone has no cases: name a measured arm too")
        settled, board = [with_measures(r, whole, measure) for r in routes], _shared(whole, arms)
        every = list(dict.fromkeys([*settled, *map(alone, arms)]))
        splits = [each for each in sorted(set(boards.splits[board.case])) if split in (None, each)]
        parts = {each: boards.in_split(board, each) for each in splits}
        yield QuestionRouting(
            about=subject.about,
            defaulted=boards.defaulted,
            gaps=gaps_of(whole, arms, people),
            question=question,
            routes=settled,
            assumed=people.assumed if whole.assumes(arms) else None,
            outcomes=[
                outcome_of(boards, PolicyOutcomes(part, route, own_gate=False), name)
                for name, part in parts.items()
                for route in every
            ],
            is_fair=whole.sampling == "fair",
        )


def sweeps(
    subject: Subject,
    parts: ChoosingAndScoringSplits,
    people: People,
    *,
    measure: str | None = None,
    label_set: str | None = None,
) -> Iterator[Sweep]:
    """For each question that has two arms to combine, in the subject's one cohort."""
    boards = read_boards(subject, people, label_set=label_set, measure=measure)
    for whole in boards.by_question.values():
        arms = combinable(subject, whole)
        if len(arms) > MAX_ARMS:
            raise UserError(f"a sweep takes {MAX_ARMS} arms at most: choose them with --arms")
        if len(arms) > 1 and whole.sampling != "none":
            yield _sweep(boards, whole, arms, parts, people)


def combinable(subject: Subject, board: AnswerBoard) -> list[str]:
    unfit = [name for name, arm in subject.arms.items() if arm.saw_truth or arm.is_a_policy]
    return [arm for arm in board.arms if arm not in unfit]


def _sweep(
    boards: Boards,
    whole: AnswerBoard,
    arms: list[str],
    parts: ChoosingAndScoringSplits,
    people: People,
) -> Sweep:
    shared = _shared(whole, arms)
    chosen_on, scored_on = (boards.in_split(shared, each) for each in (parts.choose, parts.score))
    for name, part in ((parts.choose, chosen_on), (parts.score, scored_on)):
        if not len(part.label):
            raise UserError(
                f"no case of {name} was decided by every arm: name fewer with --arms, or give a "
                "policy"
            )
    reference = dearest(whole, arms)
    proven = _proven(boards.in_split(whole, parts.score), arms, reference, people)
    candidates = list(dict.fromkeys([*_candidates(shared, arms), *proven[:1]]))
    axis = axis_of(shared, arms)
    frontier = unbeaten(chosen_on, candidates, axis)
    best = max(arms, key=lambda arm: chosen_on.arms[arm].correct.mean())

    def scored(route: Route) -> Outcome:
        return outcome_of(boards, PolicyOutcomes(scored_on, route, own_gate=False), parts.score)

    return Sweep(
        about=boards.subject.about,
        defaulted=boards.defaulted,
        gaps=gaps_of(whole, arms, people),
        question=whole.question,
        routes=list(frontier),
        assumed=people.assumed if whole.assumes(arms) else None,
        outcomes=[scored(route) for route in frontier],
        is_fair=whole.sampling == "fair",
        parts=parts,
        tried=len(candidates),
        axis=axis,
        when_chosen=list(frontier.values()),
        best_alone=scored(alone(best)),
        dearest=reference,
        proven=[any(_is_same(scored_on, route, each) for each in proven) for route in frontier],
    )


def _proven(
    board: AnswerBoard, arms: list[str], reference: str | None, people: People
) -> list[Route]:
    """The policies that pass in the verdict's search, best first."""
    if reference is None:
        return []
    cheap = [arm for arm in arms if arm != reference and not board.arms[arm].is_person]
    goal, review = Goal(replace=reference, margin=MARGIN), Review(hourly_usd=people.hourly_usd)
    found = search([board], cheap, goal, review)
    return [trial.route for trial in found.passed] if found else []


def _is_same(board: AnswerBoard, one: Route, other: Route) -> bool:
    has_same_arms = [each.arms for each in one.stages] == [each.arms for each in other.stages]
    return has_same_arms and np.array_equal(
        PolicyOutcomes(board, one).stage, PolicyOutcomes(board, other).stage
    )


def _candidates(board: AnswerBoard, arms: Sequence[str]) -> Iterator[Route]:
    """The simpler come first."""
    yield from map(alone, arms)
    machines = [arm for arm in arms if not board.arms[arm].is_person]
    firsts = [
        Stage((arm,), threshold, board.arms[arm].measure)
        for arm in machines
        if board.arms[arm].measure
        for threshold in THRESHOLDS
    ]
    for first in (*firsts, *map(Stage, combinations(machines, 2))):
        yield from (Route((first, Stage((rest,)))) for rest in arms if rest not in first.arms)


def axis_of(board: AnswerBoard, arms: Sequence[str]) -> CostAxis:
    if not any(np.isnan(board.arms[arm].cost_usd).any() for arm in arms):
        return "cost_per_100_usd"
    is_timed = not any(np.isnan(board.arms[arm].time_ms).any() for arm in arms)
    return "time_ms" if is_timed else "arms_asked"


def unbeaten(board: AnswerBoard, routes: Sequence[Route], axis: CostAxis) -> dict[Route, float]:
    """With their accuracy, cheapest first. Of two equal policies, the earlier one stays."""

    def figures(route: Route) -> tuple[float, float]:
        played = PolicyOutcomes(board, route)
        if axis == "arms_asked":
            cost = _arms_asked(played)
        else:
            cost = played.spent(lambda a: a.time_ms if axis == "time_ms" else a.cost_usd).mean()
        return float(f"{cost:.9g}"), -float(played.correct.mean())

    frontier: dict[Route, float] = {}
    tried = {route: figures(route) for route in routes}
    for route in sorted(tried, key=tried.__getitem__):
        if (accuracy := -tried[route][1]) > max(frontier.values(), default=-1) + 1e-12:
            frontier[route] = accuracy
    return frontier


def outcome_of(boards: Boards, played: PolicyOutcomes, split: str) -> Outcome:
    """Every row of the board must be labelled, and decided by the policy's arms."""
    board, n = played.board, len(played.stage)
    wrong = board.losses(1 - played.correct, np.ones(n))
    least_wrong, most_wrong = wrong.interval(0.025)
    correct = round(float(played.correct.sum()), 9)
    cost = known_mean(played.spent(lambda arm: arm.cost_usd))
    person_ms = known_mean(played.spent(lambda arm: arm.person_ms))
    shares = np.bincount(played.stage, minlength=len(played.route.stages)) / n
    label_set = boards.label_sets.get(board.question)
    return Outcome(
        study=boards.subject.study,
        question=board.question,
        label_set=label_set.name if label_set else "",
        split=split,
        cohort=boards.subject.cohort,
        policy=str(played.route),
        cases=distinct(board.case),
        n=n,
        correct=int(correct) if correct.is_integer() else correct,
        accuracy=round(1 - (wrong.mean or 0), 12),
        ci_low=1 - most_wrong,
        ci_high=1 - least_wrong,
        unseen_misses=round(played.unseen.sum()),
        unresolved=int(played.unresolved.sum()),
        to_people=int((~played.unattended).sum()),
        handed_on=int((played.stage > 0).sum()),
        stage_shares=tuple(shares.tolist()),
        cost_per_100_usd=cost and cost * 100,
        time_ms=known_mean(played.spent(lambda arm: arm.time_ms)),
        person_minutes_per_100=person_ms and person_ms / 600,
        arms_asked=_arms_asked(played),
        assumed=board.assumes(played.route.arms),
    )


def gaps_of(board: AnswerBoard, arms: Sequence[str], people: People) -> Gaps:
    """The gaps among the labelled cases, if there are any."""
    among = board.label >= 0 if board.sampling == "fair" else np.ones(len(board.label), bool)
    own = {name: board.arms[name] for name in arms}
    no_cost = {n: int(np.isnan(arm.cost_usd[among & arm.decided]).sum()) for n, arm in own.items()}
    return Gaps(
        shared=distinct(board.case[among & board.decided_by(arms)]),
        cases={
            name: distinct(board.case[among & arm.decided & ~arm.left_out])
            for name, arm in own.items()
            if arm.assumed_accuracy is None
        },
        no_cost={name: count for name, count in no_cost.items() if count},
        people=[name for name, arm in own.items() if arm.is_person],
        has_hourly_rate=people.hourly_usd is not None,
    )


def _arms_asked(played: PolicyOutcomes) -> float:
    asked = [len(played.route.asked(place)) for place in range(len(played.route.stages))]
    return float(np.array(asked)[played.stage].mean())


def _shared(board: AnswerBoard, arms: Sequence[str]) -> AnswerBoard:
    rows = board.decided_by(arms) & (board.label >= 0)
    if not rows.any():
        raise UserError(
            f"no labelled case was decided by all of {', '.join(arms)}: name fewer arms"
        )
    return board.where(rows)
