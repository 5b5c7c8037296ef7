"""The search for the cheapest policy that passes, from the most cautious one down."""

import math
from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from policy.routes import NEVER, Route, Stage
from policy.verdict.board import (
    AnswerBoard,
    CostPerCase,
    PolicyOutcomes,
    Review,
    alone,
    known_mean,
    load_of,
)
from policy.verdict.checks import (
    LABEL_GAP,
    LABEL_SHARE,
    Answer,
    Contest,
    Goal,
    VerdictCheck,
    answer_of,
    check_policy,
    deciding,
)
from policy.verdict.risk import FIRST_RISK
from policy.verdict.sequence import GRID, independent_units, starts_for, thresholds_of, walk

LEAST_SHARE = 0.1
"""A policy that takes less of the cases than this is not worth a test."""
_SHARE_TO_FIT_ON = 1 / 3
_ROWS_FOR_EVERY_STEP = 20_000


@dataclass(frozen=True, eq=False)
class Ladder:
    """One cheap arm's policies, from the most cautious to the cheapest, and the cases to test."""

    boards: Sequence[AnswerBoard]
    goal: Goal
    review: Review
    routes: Sequence[Route]
    _loads: dict[Route, CostPerCase] = field(default_factory=dict)

    def load(self, route: Route) -> CostPerCase:
        if route not in self._loads:
            rows = Contest(self.boards[0], self.routes[0], self.goal).decided
            self._loads[route] = load_of(self.boards, route, rows, self.review)
        return self._loads[route]

    @property
    def before(self) -> CostPerCase:
        return self.load(alone(self.goal.replace))

    @property
    def is_about_money(self) -> bool:
        return bool(self.before.known_cost_usd)

    def saves(self, route: Route) -> bool:
        """Review is never free, so a policy that adds some with no price saves nothing."""
        before, after = self.before, self.load(route)
        if self.review.hourly_usd is None and after.to_people > before.to_people + 1e-12:
            return False
        if before.known_cost_usd and after.known_cost_usd is not None:
            return after.known_cost_usd < before.known_cost_usd * (1 - 1e-9)
        if self.boards[0].arms[self.goal.replace].is_person:
            return after.to_people < before.to_people
        return before.known_cost_usd is None or not after.known_cost_usd

    def starts(self, risk: float) -> list[int]:
        if self.goal.max_error is None:
            return [0]
        contests = (Contest(self.boards[0], route, self.goal) for route in self.routes)
        units = [independent_units(c.board, c.counted & c.policy.unattended) for c in contests]
        return starts_for(units, self.goal.max_error, risk)

    def trial(self, step: int, risk: float) -> "Trial":
        return Trial(
            self, step, risk, check_policy(self.boards, self.routes[step], self.goal, risk)
        )

    def climb(self, risk: float) -> list["Trial"]:
        """Every policy that was tested."""
        trials = []

        def passes(step: int, held: float) -> bool:
            trials.append(self.trial(step, held))
            return trials[-1].answer == "yes"

        for _ in walk(len(self.routes), self.starts(risk), risk, passes):
            pass
        return trials


@dataclass(frozen=True, eq=False)
class Trial:
    """One policy, tested."""

    ladder: Ladder
    step: int
    risk: float
    checks: Sequence[VerdictCheck]

    @property
    def route(self) -> Route:
        return self.ladder.routes[self.step]

    @property
    def answer(self) -> Answer:
        return answer_of(self.checks)

    @property
    def load(self) -> CostPerCase:
        return self.ladder.load(self.route)

    @cached_property
    def rank(self) -> tuple[float, ...]:
        """Lowest is best: the cheapest, the one that leaves least to others, the most accurate.

        Time has no say, since between free arms it is mostly noise.
        """
        load, board = self.load, self.ladder.boards[0]
        cost = math.inf if load.known_cost_usd is None else float(f"{load.known_cost_usd:.9g}")
        left = round(max(load.to_people, 1 - load.stage_shares[0]), 9)
        accuracy = known_mean(PolicyOutcomes(board, self.route).correct[board.label >= 0]) or 0
        order = (cost, left) if self.ladder.is_about_money else (left, cost)
        return *order, -round(accuracy, 9), len(self.route.stages), -self.step

    def growth(self, risk: float) -> float | None:
        """How many times as many cases would likely settle it. None if no number would."""
        growths = []
        for check in self.checks:
            if check.status == "passed" or check.name == "complete":
                continue
            if check.status == "failed" or check.name not in ("overall", "min_recall"):
                return None
            assert check.losses is not None
            assert check.bound is not None
            if (growth := check.losses.growth(check.bound, risk)) is None:
                return None
            growths.append(growth)
        return max(growths, default=None)

    def would_pass(self, times: float, risk: float) -> bool:
        """Whether it would pass with that many times as many cases, just like these."""
        return self.looks_good and all(
            check.losses.multiplied(times).p_within(check.bound) <= risk
            for check in self.checks
            if check.name in ("overall", "min_recall") and check.losses and check.bound
        )

    def further(self) -> Iterator["Trial"]:
        """The cheaper policies of its ladder, for as long as they look good.

        They only serve as advice, so on a large board some are passed over.
        """
        stride = 1 + len(self.ladder.boards[0].label) // _ROWS_FOR_EVERY_STEP
        for step in range(self.step + 1, len(self.ladder.routes), stride):
            if not (trial := self.ladder.trial(step, self.risk)).looks_good:
                return
            yield trial

    @property
    def looks_good(self) -> bool:
        """Whether every promise would be kept, were the estimates the truth."""
        return self.answer != "no" and all(
            check.losses and check.bound and (check.losses.mean or 0) < check.bound
            for check in self.checks
            if check.name in ("overall", "min_recall")
        )


@dataclass(frozen=True, slots=True)
class PolicySearch:
    best: Trial
    """The best trial that passed, or else the nearest to passing."""
    trials: Sequence[Trial]
    shares: int
    """Into how many parts the risk was split."""

    @property
    def passed(self) -> list[Trial]:
        """The trials that passed, best first."""
        return sorted((each for each in self.trials if each.answer == "yes"), key=lambda t: t.rank)

    def after(self, trial: Trial) -> Trial | None:
        """The next cheaper policy of its ladder, if that did not pass."""
        own = (each for each in self.trials if each.ladder is trial.ladder)
        return next((t for t in own if t.step == trial.step + 1 and t.answer != "yes"), None)


def dearest(board: AnswerBoard, arms: Sequence[str]) -> str | None:
    """A person, if there is one. None if any price is unknown, or all are nil."""
    if people := [arm for arm in arms if board.arms[arm].is_person]:
        return people[0]
    costs = (board.arms[arm].cost_usd for arm in arms)
    means = [known_mean(each[~np.isnan(each)]) for each in costs]
    if None in means or not any(means):
        return None
    return arms[means.index(max(filter(None, means)))]


def share_of_risk(
    boards: Sequence[AnswerBoard],
    named: Sequence[str],
    arms: Sequence[str],
    goal: Goal,
    review: Review,
) -> float:
    """That of the named arms, among all those that have a policy which would save anything."""
    cheap = [arm for arm in arms if _ladder(boards, arm, goal, review)]
    return max(1, len(set(named) & set(cheap))) / max(1, len(cheap))


def try_policy(
    boards: Sequence[AnswerBoard],
    route: Route,
    goal: Goal,
    review: Review,
    risk: float = FIRST_RISK,
) -> PolicySearch:
    trial = Ladder(boards, goal, review, [route]).trial(0, risk)
    return PolicySearch(trial, [trial], shares=1)


def search(
    boards: Sequence[AnswerBoard],
    arms: Sequence[str],
    goal: Goal,
    review: Review,
    risk: float = FIRST_RISK,
    *,
    dev: Sequence[AnswerBoard] = (),
    whole: Collection[str] = (),
) -> PolicySearch | None:
    """None if no policy of these arms would save anything.

    `dev` has other cases, to fit on. The arms in `whole` are tried only as they are.
    """
    if dev and len(arms) > 1:
        pilot = search(dev, arms, goal, review, whole=whole)
        arms = pilot.best.route.arms[:1] if pilot and pilot.best.answer == "yes" else arms
    plain = {arm: _ladder(boards, arm, goal, review, is_whole=arm in whole) for arm in arms}
    ladders = [each for each in plain.values() if each]
    shares = len(ladders)
    if (dev or goal.min_recall) and boards[0].has_options:
        gated = [arm for arm in arms if plain[arm] and arm not in whole]
        fitted = list(_fitted_ladders(boards, gated, goal, review, dev))
        ladders += fitted
        # Cases that also test the plain ladders may have no say in those ladders' risk.
        shares += len(fitted if dev else gated)
    climbs = [each.climb(risk / shares) for each in ladders]
    trials = [trial for climb in climbs for trial in climb]
    if not trials:
        return None
    # Each step costs less than the one before, but for an arm alone that leaves more to review.
    passed = [trial for climb in climbs for trial in [t for t in climb if t.answer == "yes"][-2:]]
    best = min(passed, key=lambda trial: trial.rank) if passed else min(trials, key=_distance)
    return PolicySearch(best, trials, shares)


def _distance(trial: Trial) -> tuple[bool, float]:
    check = deciding(trial.checks)
    if check.name == "complete":
        return False, 0
    if check.losses is None or check.bound is None:
        return trial.answer == "no", 2
    p = check.losses.p_within(check.bound)
    return trial.answer == "no", p if p < 0.5 else 0.5 + max(0, check.losses.mean or 0)


def _ladder(
    boards: Sequence[AnswerBoard],
    arm: str,
    goal: Goal,
    review: Review,
    exceptions: Mapping[str, float] | None = None,
    *,
    is_whole: bool = False,
) -> Ladder | None:
    """It reads the arm's answers, costs and measure, and no label."""
    # A policy answers the questions that both of its arms do.
    boards = [each for each in boards if arm in each.arms]
    own, rest = boards[0].arms[arm], Stage((goal.replace,))
    rows = boards[0].decided_by([arm, goal.replace])
    if not rows.any():
        return None
    raised = sorted((exceptions or {}).items())
    needs_rest = raised or own.reviewed[rows].any() or goal.agreement is not None
    stages = [Stage((arm,), exceptions=tuple(raised))] if needs_rest else []
    if own.measure:
        stages = [
            Stage((arm,), at, own.measure, tuple(each for each in raised if each[1] > at))
            for at in thresholds_of(own.measures[own.measure][rows & ~own.held])
        ]
    routes = [Route((stage, rest)) for stage in stages if not is_whole]
    # A promise of agreement keeps the replaced arm for the unfamiliar, and for the live audit.
    if not raised and not (routes and goal.agreement is not None):
        routes.append(alone(arm))
    if not routes:
        return None
    every = Ladder(boards, goal, review, routes)

    def is_worth_a_test(route: Route) -> bool:
        return every.saves(route) and every.load(route).stage_shares[0] >= LEAST_SHARE

    # Each threshold takes more than the one before, but an arm alone may leave more to review.
    routes = routes if every.saves(routes[-1]) else routes[:-1]
    routes = routes[bisect_left(routes, True, key=is_worth_a_test) :] or routes[-1:]
    routes = routes if routes and every.saves(routes[-1]) else []
    return Ladder(boards, goal, review, routes, every._loads) if routes else None


def _fitted_ladders(
    boards: Sequence[AnswerBoard],
    arms: Sequence[str],
    goal: Goal,
    review: Review,
    dev: Sequence[AnswerBoard],
) -> Iterator[Ladder]:
    """With a threshold for each answer, fitted on some cases and tested on the others."""
    if not dev:
        to_fit_on = boards[0].drawn(_SHARE_TO_FIT_ON)
        dev, boards = [boards[0].where(to_fit_on)], [each.where(~to_fit_on) for each in boards]
    for arm in arms:
        exceptions = fit_exceptions(dev[0], arm, goal)
        if exceptions and (ladder := _ladder(boards, arm, goal, review, exceptions)):
            yield ladder


def fit_exceptions(board: AnswerBoard, arm: str, goal: Goal) -> dict[str, float]:
    """A higher threshold for each answer that hides too many cases of some label.

    It aims for half of the misses that the label is allowed, to leave room for the test.
    """
    own, before = board.arms[arm], PolicyOutcomes(board, alone(goal.replace))
    rows = board.decided_by([arm, goal.replace]) & (board.label >= 0)
    missed = rows & ~own.held & (own.correct == 0)
    value = own.measures[own.measure] if own.measure else np.full(len(rows), NEVER)
    exceptions: dict[str, float] = {}
    for code in np.unique(board.label[missed]):
        of_label = rows & (board.label == code)
        cases, missed_before = of_label.sum(), before.unseen[of_label].sum()
        if (floor := goal.min_recall.get(board.names[code])) is not None:
            allowed = max(0, (1 - floor) * cases - missed_before) / 2
        elif goal.margin is not None:
            allowed = max(2, missed_before + LABEL_GAP * cases)
        else:
            allowed = max(2, LABEL_SHARE * cases)
        values = np.sort(np.nan_to_num(value[missed & of_label]))[::-1]
        if len(values) > allowed:
            needed = min((at for at in GRID if at > values[int(allowed)]), default=NEVER)
            for answer in np.unique(own.answer[missed & of_label]):
                name = board.names[answer]
                exceptions[name] = max(needed, exceptions.get(name, 0))
    return exceptions
