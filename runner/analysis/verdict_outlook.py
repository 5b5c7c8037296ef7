"""What a verdict's policy would cost at work, and what more labels would likely prove."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from policy.live_audit import DEFAULT_SHARE as AUDITED_SHARE
from policy.sizing import cases_to_clear
from policy.verdict.board import CostPerCase, distinct
from policy.verdict.checks import (
    Contest,
)
from policy.verdict.search import Trial
from runner.analysis.verdict_goal import (
    VerdictEvidence,
)

_MOST_GROWTH = 5
"""A cheaper policy that needs more than this many times the cases is not worth a mention."""
_LEAST_GAIN = 0.02
"""Nor is one that takes less than this much more of the cases."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ProvablePolicy:
    """A cheaper policy, which more labelled cases would likely prove."""

    policy: str
    more_cases: int
    load: CostPerCase


def audited(hearing: VerdictEvidence, trial: Trial) -> CostPerCase:
    """A policy that promises agreement sends some of what it settles to the replaced arm."""
    load, before = trial.load, trial.ladder.before
    is_audited = hearing.goal.agreement is not None and before.to_people < 1
    if not is_audited or load.cost_usd is None or before.cost_usd is None:
        return load
    settled = 1 - load.stage_shares[-1] if len(load.stage_shares) > 1 else 0
    return replace(load, cost_usd=load.cost_usd + AUDITED_SHARE * settled * before.cost_usd)


def prospect(
    hearing: VerdictEvidence, best: Trial, further: Sequence[Trial], labelled: int, risk: float
) -> ProvablePolicy | None:
    if not labelled or hearing.lead.sampling != "fair":
        return None
    likely = [
        (trial, growth)
        for trial in further
        if trial.load.stage_shares[0] >= best.load.stage_shares[0] + _LEAST_GAIN
        and (growth := trial.growth(risk)) is not None
        and growth <= _MOST_GROWTH
    ]
    if not likely:
        return None
    trial, growth = likely[-1]
    return ProvablePolicy(
        policy=str(trial.route),
        more_cases=more_cases(labelled, growth) or 0,
        load=audited(hearing, trial),
    )


def disagreements(hearing: VerdictEvidence) -> int:
    """The different texts on which any two arms differ, as `runner label` picks them."""
    board = next(iter(hearing.boards.by_question.values()))
    machines = [name for name, arm in board.arms.items() if not arm.is_person]
    return distinct(board.unit[board.disputed(machines)])


def to_label(hearing: VerdictEvidence, best: Trial, disputed: int) -> int:
    contest = Contest(hearing.lead, best.ladder.routes[-1], hearing.goal)
    differs = float(contest.differs[contest.decided].mean())
    needed = cases_to_clear(
        room=hearing.goal.margin or 0, variance=differs, power=0.9, risk=best.risk
    )
    cases = distinct(hearing.lead.unit[contest.decided])
    return math.ceil(disputed * min(1, (needed or cases) / cases))


def more_cases(cases: int, growth: float | None) -> int | None:
    return None if growth is None else math.ceil(cases * max(0.1, growth - 1))
