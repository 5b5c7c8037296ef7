"""Which policy a verdict is of, and which try it is at its promise on the same cases."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from policy.routes import Route
from policy.verdict.board import (
    AnswerBoard,
    alone,
)
from policy.verdict.checks import (
    Contest,
    Goal,
)
from policy.verdict.search import PolicySearch, Trial, search, share_of_risk, try_policy
from runner.analysis.board import with_measures
from runner.analysis.looks import EarlierVerdict
from runner.analysis.policy_limits import limit_checks
from runner.analysis.routing import combinable
from runner.analysis.verdict_goal import (
    VerdictEvidence,
)
from specs.errors import UserError

_MOST_HELD_TO_LIMITS = 24


def given_policy(hearing: VerdictEvidence) -> Route | None:
    if hearing.asked.policy is None:
        return None
    route = with_measures(hearing.asked.policy, hearing.lead, hearing.asked.measure)
    if route == alone(hearing.goal.replace):
        raise UserError(f"{route} is the arm to replace: name another with --replace")
    if not Contest(hearing.lead, route, hearing.goal).decided.any():
        if older := hearing.boards.older:
            raise UserError(
                f"only the latest version of {older[0].arm} is tested, and it has decided no "
                f"case that {hearing.goal.replace} decided too"
            )
        raise UserError(
            f"no case of the {hearing.parts.score} split was decided by every arm of the policy"
        )
    return route


def share_for_naming(hearing: VerdictEvidence, given: Route | None, arms: Sequence[str]) -> float:
    """To name arms after seeing their scores is a choice too, unless other cases made it."""
    if not hearing.parts.same_cases or not (given or hearing.asked.arms):
        return 1
    plain = [arm for arm in combinable(hearing.whole, hearing.lead) if arm != hearing.goal.replace]
    plain = [arm for arm in plain if not hearing.lead.arms[arm].is_person]
    named = given.arms[:1] if given else arms
    return share_of_risk(hearing.tested_on, named, plain, hearing.goal, hearing.review)


def searched(
    hearing: VerdictEvidence, given: Route | None, arms: Sequence[str], risk: float
) -> PolicySearch:
    goal, parts = hearing.goal, hearing.parts
    if given:
        return try_policy(hearing.tested_on, given, goal, hearing.review, risk)
    dev = [] if parts.same_cases else hearing.boards.of_split(parts.choose)
    # A group is never on both sides.
    dev = [board.where(~np.isin(board.unit, hearing.lead.unit)) for board in dev]
    whole = [name for name, arm in hearing.whole.arms.items() if arm.is_a_policy]
    if found := search(hearing.tested_on, arms, goal, hearing.review, risk, dev=dev, whole=whole):
        return found
    if not any(hearing.lead.decided_by([arm, goal.replace]).any() for arm in arms):
        raise UserError(
            f"no case of the {parts.score} split was decided by both {goal.replace} and another arm"
        )
    if hearing.lead.arms[goal.replace].is_person and not hearing.review.hourly_usd:
        raise UserError("every answer fails or is held for review, so nothing spares a person")
    raise UserError(
        f"nothing in this run costs less than {goal.replace}, counting the review that it "
        "leaves to people: name a dearer arm with --replace, or a policy to test with --policy"
    )


def within_limits(hearing: VerdictEvidence, found: PolicySearch, *, is_given: bool) -> Trial:
    """The best of the policies that passed which also meets the study's limits, if any does."""
    if not hearing.whole.plan["limits"] or not (is_given or found.best.answer == "yes"):
        return found.best

    def checked(trials: Sequence[Trial]) -> list[Trial]:
        routes, split = [each.route for each in trials], hearing.parts.score
        checks = limit_checks(hearing.whole, hearing.boards, routes, hearing.goal.replace, split)
        return [replace(t, checks=[*t.checks, *c]) for t, c in zip(trials, checks, strict=True)]

    [best] = checked([found.best])
    if best.answer == "yes" or not (rest := found.passed[1:]):
        return best
    spread = np.unique(np.linspace(0, len(rest) - 1, _MOST_HELD_TO_LIMITS).round().astype(int))
    return next((t for t in checked([rest[n] for n in spread]) if t.answer == "yes"), best)


def attempt_of(
    boards: Sequence[AnswerBoard], goal: Goal, tried: Route | Sequence[str | None]
) -> str:
    """A hash each of the kind of promise, the data, and the policy or the arms that are tried."""
    data = hashlib.sha256()
    for board in boards:
        data.update(board.label.tobytes() + board.unit.tobytes())
        for arm in (each for each in board.arms.values() if each.assumed_accuracy is None):
            data.update(arm.answer.tobytes())
    promised = [each is None for each in (goal.margin, goal.max_error, goal.agreement)]
    kind, candidates = (
        hashlib.sha256(str(each).encode()) for each in ([goal.replace, promised], tried)
    )
    return "/".join(each.hexdigest()[:12] for each in (kind, data, candidates))


def try_number(
    attempt: str, earlier: Sequence[EarlierVerdict], run: str, given: Route | None
) -> int:
    """Its place among the different tries at one kind of promise on these cases.

    A yes counts only in its own run, and only if it left something to try for. Asking for the
    policy of a yes is the same try.
    """
    kind, data, _ = attempt.split("/")
    tries: dict[str, int] = {}
    for each in earlier:
        if not each.attempt or not each.attempt.startswith(kind):
            continue
        is_same = each.attempt == attempt or (
            each.attempt.startswith(f"{kind}/{data}")
            and (each.verdict, each.policy) == ("yes", str(given))
        )
        if is_same:
            return tries.get(each.attempt, len(tries) + 1)
        took_every_case = each.verdict == "yes" and " else " not in each.policy
        if (each.run == run and not took_every_case) or each.verdict != "yes":
            tries.setdefault(each.attempt, len(tries) + 1)
    return len(tries) + 1
