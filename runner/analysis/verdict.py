"""Whether one policy can take an arm's place, tested once on cases that did not choose it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from policy.routes import PERSON, Route, Stage
from policy.sizing import cases_to_clear
from runner.analysis import candidate, losses
from runner.analysis.answers import Answers, read_answers
from runner.analysis.board import AssumedPerson, Board, Gaps, People
from runner.analysis.candidate import Candidate, Goal
from runner.analysis.frontier import board_for
from runner.analysis.losses import Loss, UnseenError
from runner.analysis.parts import Parts
from runner.analysis.routing import (
    Outcome,
    followed_sql,
    measures_of,
    outcomes,
    units_of,
    usable_arms,
    with_measures,
)
from runner.analysis.statistics import (
    Paired,
    Sample,
    cases_in,
    mean_of,
    paired_tests,
    rate_intervals,
)
from runner.analysis.subject import About, Subject, literals, main_cohort, require
from specs.errors import UserError

MARGIN = 0.02

Answer: TypeAlias = Literal["yes", "no", "undecided"]
_FEWEST_TO_TRUST_A_LEAD = 20
"""With fewer units, the cases still needed are sized for a lead no larger than the margin."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Asked:
    replace: str | None = None
    """None is the dearest arm."""
    policy: Route | None = None
    margin: float | None = MARGIN
    max_error: float | None = None
    people: People
    review_seconds: float = AssumedPerson().seconds
    """What a person takes over an answer that a gate holds, where the run timed no person."""
    measure: str | None = None
    label_set: str | None = None
    with_others: bool = False
    """Whether to score the other arms and the unbeaten policies too, for a chart."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Unseen:
    """The errors among the cases that no person would see."""

    cases: float
    wrong: float
    error: float | None
    ci_low: float | None
    ci_high: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Load:
    """What one case takes, on average. None is unknown."""

    cost_usd: float | None
    seconds: float | None
    person_seconds: float | None
    to_people: float
    """The share of the cases that a person decides or reviews."""
    unpriced_people: bool
    """Whether `cost_usd` leaves out the time of people who review."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Tested:
    about: About
    defaulted: Sequence[str]
    gaps: Gaps
    parts: Parts | None
    """None where a policy that was given is tested on every case."""
    goal: Goal
    route: Route
    chosen: Candidate | None
    """None where the policy was given."""
    verdict: Answer
    policy: Outcome
    replaced: Outcome
    others: list[Outcome]
    test: Paired
    unseen: Unseen
    commonest_share: float
    """What always giving the commonest label would score."""
    replaced_failures: int
    failures_explain: bool
    """Whether it would be yes only because the replaced arm's failed calls count as wrong."""
    more_cases: int | None
    """About how many more labelled cases would settle it. None if it is settled, or none would."""
    before: Load
    after: Load
    assumed: AssumedPerson | None
    assumed_review_seconds: float | None
    losses: list[Loss]
    unseen_errors: list[UnseenError]
    other_cohorts: dict[str, Paired]


def give_verdict(whole: Subject, asked: Asked, parts: Parts) -> Tested:
    """On the subject's first question, and on its main cohort."""
    subject = whole.of_cohort(main_cohort(whole.cohorts))
    # Halves are needed only to choose on.
    used = None if asked.policy and parts.seed is not None else parts
    named = [asked.measure, *(stage.measure for stage in (asked.policy or Route(())).stages)]
    answers = read_answers(
        subject, label_set=asked.label_set, measures=named, parts=used, costs=True
    )
    if not answers.label_sets:
        raise UserError(f"run {subject.run!r} has no labelled answers: add labels or a judge arm")
    question = next(iter(answers.label_sets))
    goal = Goal(
        replace=asked.replace or _dearest(answers, question, asked.people),
        margin=asked.margin,
        max_error=asked.max_error,
    )
    board, route, chosen = _board_and_policy(answers, question, asked, goal, parts)
    split = parts.score if used else parts.halved
    if split not in board.cases:
        raise UserError(f"no case of the {split} split was decided by every arm of the policy")
    tested = _test(board, route, goal, split, asked)
    tested = replace(
        tested, about=whole.about, defaulted=answers.defaulted, parts=used, chosen=chosen
    )
    if asked.with_others:
        every = [*map(_alone, board.number), *(chosen.frontier if chosen else ())]
        rest = [(each, split) for each in every if each not in (route, _alone(goal.replace))]
        tested = replace(tested, others=outcomes(board, rest, own_gate=True))
    if tested.more_cases and used and used.seed is not None:
        tested = replace(tested, more_cases=2 * tested.more_cases)
    others = (each for each in whole.by_cohort() if each.cohort != subject.cohort)
    elsewhere = {each.cohort: _in_cohort(each, tested, asked, parts) for each in others}
    return replace(tested, other_cohorts={name: test for name, test in elsewhere.items() if test})


def _dearest(answers: Answers, question: str, people: People) -> str:
    """A person comes first, and an arm whose cost is unknown before any that is free."""
    subject = answers.subject
    fair = [arm for arm in answers.arms_of(question) if not subject.arms[arm].saw_truth]
    if len(fair) < 2:
        raise UserError(
            f"run {subject.run!r} has one arm, so there is none for it to replace: compare it "
            "with a person by --replace person, or bound its errors by --max-error 0.05"
        )
    [row, *_] = subject.rows(
        f"""SELECT arm FROM answers WHERE question = $question AND arm IN ({literals(fair)})
        GROUP BY arm ORDER BY bool_and(by_person OR arm IN ({literals(people.arms)})) IS TRUE DESC,
            coalesce(avg(cost_usd), 1e-300) DESC, avg(time_ms) DESC NULLS LAST,
            avg(correct::INTEGER) DESC, arm""",
        question=question,
    )
    return str(row["arm"])


def _board_and_policy(
    answers: Answers, question: str, asked: Asked, goal: Goal, parts: Parts
) -> tuple[Board, Route, Candidate | None]:
    usable = usable_arms(answers, question, asked.people)
    named = [goal.replace, *(asked.policy.arms if asked.policy else ())]
    require("arm", named, usable)
    unfair = answers.subject.about.saw_truth
    if seen := [arm for arm in named if arm in unfair]:
        raise UserError(f"{seen[0]} saw the truth, so no verdict may rest on it")
    if asked.policy:
        route = with_measures(asked.policy, answers, question, asked.measure)
        if route == _alone(goal.replace):
            raise UserError(f"{route} is the arm to replace: name another with --replace")
        measures = measures_of([_alone(goal.replace), route])
        return Board(answers, question, measures, asked.people), route, None
    if parts.same_cases:
        raise UserError("a policy cannot be tested on the cases that chose it: give --policy")
    arms = [arm for arm in usable if arm not in unfair]
    board = board_for(
        answers, question, arms, parts, asked.people, measure=asked.measure, reference=goal.replace
    )
    review_s = _timed_review_seconds(board) or asked.review_seconds
    chosen = candidate.choose(board, parts, goal, review_s * (asked.people.hourly_usd or 0) / 3600)
    return board, chosen.route, chosen


def _test(board: Board, route: Route, goal: Goal, split: str, asked: Asked) -> Tested:
    database, number = board.subject.database, board.number[goal.replace]
    rows_sql = followed_sql(board, route, own_gate=True)
    gains = units_of(board, rows_sql, split, f"correct - correct{number}")
    failed = "false" if board.assumed and goal.replace == PERSON else f"answer{number} IS NULL"
    # As if the replaced arm had been right wherever its call failed and the policy did without it.
    at_best = (
        f"CASE WHEN {failed} AND (answer IS NOT NULL OR by_person) THEN 1 ELSE correct{number} END"
    )
    strict_gains = units_of(board, rows_sql, split, f"correct - {at_best}")
    test, strict = paired_tests(database, [gains, strict_gains])
    assert test
    assert strict
    errors = units_of(board, rows_sql, split, "unseen", size="NOT (by_person OR unresolved)")
    unseen = _unseen(board, errors)
    checks: list[tuple[Answer, float | None]] = []
    failures_explain = False
    if goal.margin is not None:
        answer = against_line(test.ci_low + goal.margin, test.ci_high + goal.margin)
        failures_explain = answer == "yes" and strict.ci_low <= -goal.margin
        growth = None if failures_explain else _growth(gains, -goal.margin)
        checks.append(("undecided" if failures_explain else answer, growth))
    if goal.max_error is not None:
        low, high = unseen.ci_low or 0, 1 if unseen.ci_high is None else unseen.ci_high
        answer = against_line(goal.max_error - high, goal.max_error - low)
        checks.append((answer, _growth(errors, goal.max_error)))
    verdict = _together([answer for answer, _ in checks])
    growths = [growth for answer, growth in checks if answer == "undecided"]
    more_cases = None
    if verdict == "undecided" and None not in growths:
        more_cases = math.ceil(board.cases[split] * max(0.1, max(filter(None, growths)) - 1))
    policy, replaced = outcomes(
        board, [(route, split), (_alone(goal.replace), split)], own_gate=True
    )
    timed = _timed_review_seconds(board)
    review_s = timed or asked.review_seconds
    is_reviewed = policy.unresolved or replaced.unresolved
    [failures] = board.subject.rows(
        f"SELECT count(*) AS n FROM board WHERE split = $split AND {failed}", split=split
    )
    [commonest] = board.subject.rows(
        """SELECT max(cases) / sum(cases) AS share FROM (
            SELECT fsum(weight) AS cases FROM board WHERE split = $split GROUP BY label)""",
        split=split,
    )
    return Tested(
        about=board.subject.about,
        defaulted=(),
        gaps=board.gaps,
        parts=None,
        goal=goal,
        route=route,
        chosen=None,
        verdict=verdict,
        policy=policy,
        replaced=replaced,
        others=[],
        test=test,
        unseen=unseen,
        commonest_share=commonest["share"],
        replaced_failures=failures["n"],
        failures_explain=failures_explain,
        more_cases=more_cases,
        before=_load(replaced, review_s, asked.people),
        after=_load(policy, review_s, asked.people),
        assumed=board.assumed if policy.assumed or replaced.assumed else None,
        assumed_review_seconds=review_s if is_reviewed and (board.assumed or not timed) else None,
        losses=[] if replaced.assumed else losses.losses(board, rows_sql, split, goal.replace),
        unseen_errors=losses.unseen_errors(board, rows_sql, split),
        other_cohorts={},
    )


def _timed_review_seconds(board: Board) -> float | None:
    times = (board.arms[arm].time_ms for arm in board.people)
    return next((time_ms / 1000 for time_ms in times if time_ms), None)


def _alone(arm: str) -> Route:
    return Route((Stage((arm,)),))


def against_line(least_room: float, most_room: float) -> Answer:
    """From the two ends of an interval, each measured from the line that it must clear."""
    if least_room > 0:
        return "yes"
    return "no" if most_room < 0 else "undecided"


def _together(answers: Sequence[Answer]) -> Answer:
    if "no" in answers:
        return "no"
    return "undecided" if "undecided" in answers else "yes"


def _growth(sample: Sample, line: float) -> float | None:
    """How many times as many cases would put a mean like this one clear of the line."""
    if (mean := mean_of(sample)) is None:
        return None
    units, cases = sample.total(), cases_in(sample)
    squares = sum((unit.amount - mean * unit.size) ** 2 * times for unit, times in sample.items())
    room = abs(mean - line)
    if units < _FEWEST_TO_TRUST_A_LEAD:
        room = min(room, abs(line))
    needed = cases_to_clear(room=room, variance=squares * units / cases**2)
    return needed and needed / units


def _unseen(board: Board, errors: Sample) -> Unseen:
    [interval] = rate_intervals(board.subject.database, [errors])
    return Unseen(
        cases=round(cases_in(errors), 6),
        wrong=round(sum(unit.amount * times for unit, times in errors.items()), 6),
        error=mean_of(errors),
        ci_low=interval.low if interval else None,
        ci_high=interval.high if interval else None,
    )


def _load(outcome: Outcome, review_seconds: float, people: People) -> Load:
    review_s = review_seconds * outcome.unresolved / outcome.n
    cost, time_ms, minutes = (
        outcome.cost_per_100_usd,
        outcome.time_ms,
        outcome.person_minutes_per_100,
    )
    wages = review_s * (people.hourly_usd or 0) / 3600
    return Load(
        cost_usd=None if cost is None else cost / 100 + wages,
        seconds=None if time_ms is None else time_ms / 1000 + review_s,
        person_seconds=None if minutes is None else minutes * 60 / 100 + review_s,
        to_people=outcome.to_people / outcome.n,
        unpriced_people=review_s > 0 and people.hourly_usd is None,
    )


def _in_cohort(subject: Subject, tested: Tested, asked: Asked, parts: Parts) -> Paired | None:
    """The same policy in a cohort that the verdict is not of."""
    route, replaced, question = tested.route, tested.goal.replace, tested.policy.question
    named = [stage.measure for stage in route.stages]
    answers = read_answers(subject, label_set=tested.policy.label_set, measures=named, costs=True)
    if not {replaced, *route.arms} <= set(usable_arms(answers, question, asked.people)):
        return None
    try:
        board = Board(answers, question, measures_of([_alone(replaced), route]), asked.people)
    except UserError:
        return None
    gain = f"correct - correct{board.number[replaced]}"
    gains = units_of(board, followed_sql(board, route), parts.splits[1], gain)
    return paired_tests(subject.database, [gains])[0]
