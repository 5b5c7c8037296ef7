"""Whether a cheaper policy can take an arm's place. policy/verdict has the rules."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from policy.routes import Route
from policy.verdict.board import CostPerCase, PolicyOutcomes, Review, Sampling, alone, distinct
from policy.verdict.checks import (
    Answer,
    Contest,
    Goal,
    VerdictCheck,
    answer_of,
    check_policy,
    deciding,
)
from policy.verdict.losses import Losses
from policy.verdict.risk import FIRST_RISK, risk_of_try
from runner.analysis.board import AssumedPerson, OlderVersions
from runner.analysis.finishing import resume_flags
from runner.analysis.looks import EarlierVerdict, earlier_verdicts
from runner.analysis.losses import Loss, UnseenError, losses, unseen_errors
from runner.analysis.routing import Gaps, Outcome, gaps_of, outcome_of
from runner.analysis.subject import (
    Analysis,
    ChoosingAndScoringSplits,
    Subject,
    literals,
    main_cohort,
    require,
)
from runner.analysis.verdict_goal import (
    VerdictAsked,
    VerdictEvidence,
    arm_to_replace,
    narrowed,
    read_for,
    refuse_a_fallen_policy,
    spelt_as_labels,
    with_defaults,
)
from runner.analysis.verdict_outlook import (
    ProvablePolicy,
    audited,
    disagreements,
    more_cases,
    prospect,
    to_label,
)
from runner.analysis.verdict_search import (
    attempt_of,
    given_policy,
    searched,
    share_for_naming,
    try_number,
    within_limits,
)
from specs.errors import UserError

USUAL_MAX_ERROR = 0.05
"""What the best arm's threshold is chosen for, where there is nothing to save."""
USUAL_VOLUME = 1000


@dataclass(frozen=True, slots=True)
class FailedPolicy:
    route: Route
    check: VerdictCheck
    """The check that decided against it."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Verdict(Analysis):
    goal: Goal
    route: Route
    checks: Sequence[VerdictCheck]
    risk: float
    """The policy's share of the chance of a false yes, and the tail of each end of its bounds."""
    question: str
    label_set: str | None
    samplings: Mapping[str, Sampling]
    """How the labelled cases were picked, by question."""
    is_imported: bool
    is_at_work: bool
    """Whether the run is a policy's own work, from `apply` or a service."""
    has_text: bool
    resume_flags: Sequence[str]
    """What a resume needs to get further than the run did."""
    decided: int
    """The cases that its arms decided, with a label or not."""
    cohort: str
    parts: ChoosingAndScoringSplits
    cases: int
    groups: int
    """The independent units among the cases."""
    labelled: int
    agreement: float | None
    """The share of the cases on which the policy gives the replaced arm's answer."""
    is_of_agreement: bool
    """Whether the replaced arm's answers are what the policy was scored on."""
    outcome: Outcome | None
    replaced: Outcome | None
    """Both None where the labels are no fair sample, and so give no accuracy."""
    others: list[Outcome]
    unseen: Losses | None
    """The errors among the cases that no person would see."""
    before: CostPerCase
    after: CostPerCase
    review: Review
    assumed_person: AssumedPerson | None
    is_review_timed: bool
    batch_priced: Sequence[str]
    """The arms whose recorded costs are batch prices."""
    tried: int | None
    """How many policies were tested. None where the policy was given."""
    shares: int
    """How many sequences shared the risk."""
    stopped_at: FailedPolicy | None
    """The next cheaper policy, which did not pass."""
    more_cases: int | None
    """About how many more labelled cases would settle it. None if it is settled, or none would."""
    prospect: ProvablePolicy | None
    share_with_twice: float | None
    """The cheap arm's share in the policy that twice the cases would likely prove, if any."""
    disagreements: int
    to_label: int
    """How many of them to label in all, for a fair chance of proving the cheapest policy."""
    most_accurate: Outcome | None
    """Set where every arm is free, so that there is nothing to save."""
    earlier: Sequence[EarlierVerdict]
    attempt: str | None
    """What was tried, and on which data. None where that tells nothing about a later try."""
    try_number: int
    losses: list[Loss]
    unseen_errors: list[UnseenError]
    other_cohorts: Mapping[str, VerdictCheck]
    gaps: Gaps
    older: Sequence[OlderVersions]
    defaulted: Sequence[str]
    asked: VerdictAsked
    is_recorded: bool = True
    without_model: Sequence[str] = ()
    """The policy's imported arms that stand for no model, and so could answer no new case."""

    @property
    def sampling(self) -> Sampling:
        return self.samplings[self.question]

    @property
    def verdict(self) -> Answer:
        return answer_of(self.checks)

    @property
    def passed(self) -> bool:
        return self.verdict == "yes"

    @property
    def policy(self) -> str:
        return str(self.route)

    @property
    def replaces(self) -> str:
        return self.goal.replace

    @property
    def assumed(self) -> bool:
        return self.assumed_person is not None

    @property
    def look(self) -> int:
        """1 for the first verdict on these cases."""
        return len(self.earlier) + 1

    @property
    def difference(self) -> float | None:
        """The policy's accuracy less that of the arm. None where that was not measured."""
        lost = self._lost if self.sampling in ("fair", "disagreements") else None
        return None if lost is None or lost.mean is None else -lost.mean + 0.0

    @property
    def ci_low(self) -> float | None:
        return None if self._lost is None else -self._lost.interval(self.risk)[1]

    @property
    def ci_high(self) -> float | None:
        if self._lost is None or self.difference is None:
            return None
        return -self._lost.interval(self.risk)[0]

    @property
    def volume(self) -> int:
        return self.asked.monthly_cases or USUAL_VOLUME

    @property
    def saving_usd(self) -> float | None:
        """On `volume` cases. None for a no, and where a cost is unknown."""
        return None if self.verdict == "no" else self.saving_with(self.after)

    def saving_with(self, after: CostPerCase) -> float | None:
        adds_review = after.to_people > self.before.to_people + 1e-12
        if adds_review and self.review.hourly_usd is None:
            return None
        if self.before.cost_usd is None or after.cost_usd is None:
            return None
        return (self.before.cost_usd - after.cost_usd) * self.volume

    @property
    def _lost(self) -> Losses | None:
        own = (c for c in self.checks if c.name == "overall" and c.question == self.question)
        return next((check.losses for check in own if check.promise == "margin"), None)


def give_verdict(
    whole: Subject,
    asked: VerdictAsked,
    parts: ChoosingAndScoringSplits,
    *,
    with_others: bool = False,
) -> Verdict:
    """On the subject's main cohort. `with_others` scores the other arms too, for a chart."""
    refuse_a_fallen_policy(whole)
    asked = with_defaults(whole, asked)
    subject = whole.of_cohort(main_cohort(whole.cohorts))
    boards = read_for(subject, asked)
    lead = next(iter(boards.by_question.values()))
    named = [asked.replace, *(asked.policy.arms if asked.policy else asked.arms)]
    require("arm", named, list(lead.arms))
    if seen := [arm for arm in named if arm in whole.about.saw_truth]:
        raise UserError(f"{seen[0]} saw the truth, so no verdict may rest on it")
    fair = [arm for arm in lead.arms if arm not in whole.about.saw_truth]
    fair = [arm for arm in fair if not asked.arms or arm in (*asked.arms, asked.replace)]
    replaced = asked.replace or arm_to_replace(subject, lead, fair, asked)
    if replaced is None:
        return _with_nothing_to_save(whole, asked, parts, with_others=with_others)
    goal = Goal(
        replace=replaced,
        margin=asked.margin,
        max_error=asked.max_error,
        agreement=asked.agreement,
        min_recall=spelt_as_labels(asked.min_recall, boards),
    )
    if goal.agreement is not None and lead.assumes([replaced]):
        raise UserError("an assumed person gave no answers to agree with: --replace a measured arm")
    boards = narrowed(boards, asked, goal)
    arms = [arm for arm in fair if arm != replaced and not lead.arms[arm].is_person]
    arms = [arm for arm in arms if not lead.arms[arm].wrote_labels] or arms
    return _verdict(
        VerdictEvidence(whole, boards, asked, goal, parts), arms, with_others=with_others
    )


def _with_nothing_to_save(
    whole: Subject, asked: VerdictAsked, parts: ChoosingAndScoringSplits, *, with_others: bool
) -> Verdict:
    """It names the best arm and a threshold, and gives no yes, since no one asked for that."""
    bounded = replace(asked, margin=None, max_error=asked.max_error or USUAL_MAX_ERROR)
    tested = give_verdict(whole, bounded, parts, with_others=True)
    arms = [each for each in (tested.outcome, *tested.others) if each and not each.assumed]
    best = max((each for each in arms if len(each.stage_shares) == 1), key=lambda o: o.accuracy)
    check = VerdictCheck(
        name="worth_having", status="open", question=tested.question, reason="nothing_to_save"
    )
    # What failed is a bound that no one asked for, which is no reason to say no.
    rest = [replace(c, status="open") if c.status == "failed" else c for c in tested.checks]
    others = tested.others if with_others else []
    return replace(tested, checks=[check, *rest], most_accurate=best, others=others)


def _verdict(hearing: VerdictEvidence, arms: Sequence[str], *, with_others: bool) -> Verdict:
    boards, goal, parts = hearing.boards, hearing.goal, hearing.parts
    given = given_policy(hearing)
    earlier = earlier_verdicts(boards.subject, hearing.lead.question, parts.score)
    attempt = attempt_of(hearing.tested_on, goal, given or [*sorted(arms), hearing.asked.measure])
    number = try_number(attempt, earlier, boards.subject.run, given)
    found = searched(
        hearing, given, arms, risk_of_try(number) * share_for_naming(hearing, given, arms)
    )
    best = within_limits(hearing, found, is_given=given is not None)
    board = best.ladder.boards[0]
    contest = Contest(board, best.route, goal)
    policy, before = _scored(hearing, contest)
    is_complete = all(c.status == "passed" for c in best.checks if c.name == "complete")
    is_a_try = is_complete and (board.sampling != "none" or goal.agreement is not None)
    cases = distinct(board.case[contest.decided])
    labelled = distinct(board.case[contest.decided & contest.labelled])
    counted = contest.counted if board.sampling == "fair" else contest.decided
    next_risk = best.risk * risk_of_try(number + 1) / risk_of_try(number)
    growth = best.growth(next_risk) if best.answer == "undecided" else None
    is_assumed = board.assumes(contest.arms)
    label_set = boards.label_sets.get(board.question)
    disputed, further = disagreements(hearing), list(best.further())
    # A longer log is another run, in which a yes in this one does not count as a try.
    longer_risk = best.risk if best.answer == "yes" else next_risk
    doubled = list(takewhile(lambda trial: trial.would_pass(2, longer_risk), [best, *further]))
    failed = found.after(best)
    return Verdict(
        studies=[hearing.whole.about],
        goal=goal,
        route=best.route,
        checks=best.checks,
        risk=best.risk,
        question=board.question,
        label_set=label_set.name if label_set else None,
        samplings={each.question: each.sampling for each in best.ladder.boards},
        is_imported=hearing.whole.is_imported,
        resume_flags=resume_flags(hearing.whole.database, hearing.whole.run),
        is_at_work=hearing.whole.run_row.kind not in ("eval", "batch", "import"),
        has_text=bool(hearing.whole.rows("FROM board_cases WHERE state_hash IS NOT NULL LIMIT 1")),
        decided=cases,
        cohort=boards.subject.cohort,
        parts=parts,
        cases=labelled if board.sampling == "fair" else cases,
        groups=distinct(board.unit[counted]),
        labelled=labelled if label_set else 0,
        agreement=None if is_assumed else 1 - float(contest.differs[contest.decided].mean()),
        is_of_agreement=_is_of_agreement(hearing, before),
        outcome=outcome_of(boards, policy, parts.score) if policy else None,
        replaced=outcome_of(boards, before, parts.score) if before else None,
        others=list(_others(hearing, policy)) if with_others and policy else [],
        unseen=policy.board.losses(policy.unseen, policy.unattended) if policy else None,
        before=best.ladder.before,
        after=audited(hearing, best),
        review=hearing.review,
        assumed_person=hearing.asked.people.assumed if is_assumed else None,
        is_review_timed=hearing.review_ms is not None,
        batch_priced=_batch_priced(hearing, contest.arms),
        tried=None if given else len(found.trials),
        shares=found.shares,
        stopped_at=FailedPolicy(failed.route, deciding(failed.checks)) if failed else None,
        more_cases=more_cases(distinct(board.case[contest.counted]), growth),
        prospect=prospect(hearing, best, further, labelled, next_risk),
        share_with_twice=doubled[-1].load.stage_shares[0] if doubled else None,
        disagreements=disputed,
        to_label=to_label(hearing, best, disputed),
        most_accurate=None,
        earlier=earlier,
        attempt=attempt if is_a_try else None,
        try_number=number,
        losses=list(losses(boards, policy, before)) if policy and before and not is_assumed else [],
        unseen_errors=unseen_errors(boards, policy) if policy else [],
        other_cohorts=dict(_elsewhere(hearing, best.route)),
        gaps=gaps_of(board, contest.arms, hearing.asked.people),
        older=[each for each in boards.older if each.arm in contest.arms],
        defaulted=boards.defaulted,
        asked=hearing.asked,
    )


def _scored(
    hearing: VerdictEvidence, contest: Contest
) -> tuple[PolicyOutcomes, PolicyOutcomes] | tuple[None, None]:
    """The policy and the replaced arm, on the cases that give a fair accuracy."""
    if contest.board.sampling != "fair" or not contest.counted.any():
        return None, None
    board = contest.board.where(contest.counted)
    return PolicyOutcomes(board, contest.route), PolicyOutcomes(board, alone(hearing.goal.replace))


def _is_of_agreement(hearing: VerdictEvidence, before: PolicyOutcomes | None) -> bool:
    """No model is right on every case, unless the labels are its answers."""
    replaced = hearing.lead.arms[hearing.goal.replace]
    if not hearing.boards.label_sets or replaced.wrote_labels:
        return True
    is_perfect = before is not None and len(before.correct) >= 100 and before.correct.all()
    return bool(is_perfect and not replaced.is_person)


def _others(hearing: VerdictEvidence, policy: PolicyOutcomes) -> Iterator[Outcome]:
    """Each arm alone. Another policy's threshold would read as a second verdict."""
    board, unfair = policy.board, hearing.whole.about.saw_truth
    for arm in board.arms:
        is_shown = alone(arm) == policy.route or arm == hearing.goal.replace
        if not is_shown and arm not in unfair and board.decided_by([arm]).all():
            yield outcome_of(hearing.boards, PolicyOutcomes(board, alone(arm)), hearing.parts.score)


def _batch_priced(hearing: VerdictEvidence, arms: Sequence[str]) -> list[str]:
    rows = hearing.boards.subject.rows(f"""
        SELECT DISTINCT arm FROM _attempts
        WHERE run = $run AND batch IS NOT NULL AND arm IN ({literals(arms)}) ORDER BY arm""")
    return [row["arm"] for row in rows]


def _elsewhere(hearing: VerdictEvidence, route: Route) -> Iterator[tuple[str, VerdictCheck]]:
    """The same policy in the cohorts that the verdict is not of."""
    asked, goal = replace(hearing.asked, policy=route, measure=None), hearing.goal
    for subject in hearing.whole.by_cohort():
        if subject.cohort == hearing.boards.subject.cohort:
            continue
        boards = read_for(subject, asked)
        board = boards.by_question.get(hearing.lead.question)
        if board and {goal.replace, *route.arms} <= set(board.arms):
            part = [boards.in_split(board, hearing.parts.score)]
            checks = check_policy(part, route, replace(goal, min_recall={}), FIRST_RISK)
            overall = deciding([check for check in checks if check.name == "overall"])
            if overall.losses and overall.losses.cases:
                yield subject.cohort, overall
