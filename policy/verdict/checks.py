"""The named checks of one policy on one question. A verdict is yes only when all have passed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from policy.routes import Route
from policy.verdict.board import NOTHING, UNREACHED, AnswerBoard, PolicyOutcomes, alone
from policy.verdict.losses import Bools, Floats, Ints, Losses, dot
from policy.verdict.risk import RISK

MARGIN = 0.02
LABEL_GAP = 0.10
"""How much more often than with the replaced arm a label may be wrong and unseen."""
LABEL_SHARE = 0.20
"""The share of a label's cases that may be wrong and unseen, under a bound or an agreement."""

Answer: TypeAlias = Literal["yes", "no", "undecided"]
Status: TypeAlias = Literal["passed", "failed", "open"]
PromiseName: TypeAlias = Literal["margin", "max_error", "agreement"]
CheckName: TypeAlias = Literal[
    "fair_labels",
    "overall",
    "min_recall",
    "each_label",
    "worth_having",
    "still_true",
    "limit",
    "complete",
]


@dataclass(frozen=True, slots=True, kw_only=True)
class Goal:
    """What a yes is to promise."""

    replace: str
    margin: float | None = None
    max_error: float | None = None
    agreement: float | None = None
    min_recall: Mapping[str, float] = field(default_factory=dict)
    """The floors by label. Each is of the first question that has that label."""

    @property
    def needs_labels(self) -> bool:
        return self.margin is not None or self.max_error is not None


@dataclass(frozen=True, slots=True, kw_only=True)
class LimitMeasured:
    """What one of a study's limits found."""

    measure: str
    value: float | None
    is_floor: bool
    is_finished: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class VerdictCheck:
    name: CheckName
    status: Status
    question: str
    promise: PromiseName | None = None
    label: str | None = None
    bound: float | None = None
    losses: Losses | None = field(default=None, repr=False)
    """What was held against the bound."""
    missed: float | None = None
    """The cases that the policy got wrong, or that are missing."""
    missed_before: float | None = None
    """The cases that the replaced arm got wrong, or failed on."""
    reason: str | None = None
    limit: LimitMeasured | None = None


def answer_of(checks: Sequence[VerdictCheck]) -> Answer:
    statuses = {check.status for check in checks}
    if "failed" in statuses:
        return "no"
    return "undecided" if "open" in statuses else "yes"


def deciding(checks: Sequence[VerdictCheck]) -> VerdictCheck:
    """The first that failed, or else the first that is open, or else the first promise."""
    unmet = [c for status in ("failed", "open") for c in checks if c.status == status]
    return unmet[0] if unmet else next(check for check in checks if check.name == "overall")


def check_policy(
    boards: Sequence[AnswerBoard], route: Route, goal: Goal, risk: float
) -> list[VerdictCheck]:
    """Every check of every question. `risk` is this policy's share of the chance of a false yes."""
    checks, floors = [], dict(goal.min_recall)
    for board in boards:
        own = {label: floors.pop(label) for label in list(floors) if label in board.names}
        checks += Contest(board, route, replace(goal, min_recall=own)).checks(risk)
    return sorted(checks, key=lambda check: check.name != "fair_labels")


@dataclass(frozen=True, kw_only=True, eq=False)
class _Promise:
    """The rows' part in one promise."""

    name: PromiseName
    bound: float
    counted: Bools
    lost: Floats
    at_stake: Bools
    """The counted rows that the bound is a share of."""
    label: Ints
    missed: Floats
    """What counts against a row's label."""
    missed_before: Floats
    is_estimate: bool
    """False where an unlabelled case counts against the policy, which can then never fail."""

    @property
    def is_paired(self) -> bool:
        return self.name == "margin"


@dataclass(frozen=True, eq=False)
class Contest:
    """A policy beside the arm that it would replace."""

    board: AnswerBoard
    route: Route
    goal: Goal

    def checks(self, risk: float) -> list[VerdictCheck]:
        promises = list(self._promises())
        overall = [self._overall(each, risk) for each in promises]
        recalls = [self._recall(label, risk) for label in self.goal.min_recall]
        by_label = [self._each_label(each) for each in promises]
        is_proven = answer_of([*overall, *recalls, *by_label]) == "yes"
        return [
            self._fair_labels(is_proven=is_proven),
            *overall,
            *recalls,
            *by_label,
            self._worth_having(promises[0]),
            self._still_true(promises),
            self._complete(promises, risk),
        ]

    @cached_property
    def policy(self) -> PolicyOutcomes:
        return PolicyOutcomes(self.board, self.route)

    @cached_property
    def before(self) -> PolicyOutcomes:
        return PolicyOutcomes(self.board, alone(self.goal.replace))

    @cached_property
    def arms(self) -> list[str]:
        return list(dict.fromkeys([*self.route.arms, self.goal.replace]))

    @cached_property
    def decided(self) -> Bools:
        return self.board.decided_by(self.arms)

    @cached_property
    def labelled(self) -> Bools:
        return self.board.label >= 0

    @cached_property
    def counted(self) -> Bools:
        """The rows that stand for all cases, where labels are needed."""
        if self.board.sampling in ("fair", "corrected"):
            return self.decided & self.labelled
        disputed = self.decided & self.board.disputed(self.arms)
        if self.board.sampling == "disagreements" and disputed.any():
            # With the same share of the agreements, which need no label, they are a fair sample.
            sampled = disputed & self.labelled
            share = dot(self.board.weight, sampled) / dot(self.board.weight, disputed)
            return sampled | (self.decided & ~disputed & self.board.drawn(share))
        return self.decided

    @cached_property
    def correct_before(self) -> Floats:
        """An assumed person is as wrong on the cases handed to them in one role as in the other."""
        if self.before.to_assumed_person.all() and self.policy.assumed_errors_left < 0:
            return np.where(self.policy.to_assumed_person, self.policy.correct, 1)
        return self.before.correct

    @cached_property
    def differs(self) -> Bools:
        is_replaced = [stage.arms[0] == self.goal.replace for stage in self.route.stages]
        is_other = (self.policy.answer != self.before.answer) | self.policy.unresolved
        differs: Bools = is_other & ~np.array(is_replaced)[self.policy.stage]
        return differs

    @cached_property
    def failed_before(self) -> Bools:
        """The replaced arm gave no answer, and the policy did without it."""
        has_answer = (self.policy.answer != NOTHING) | self.policy.to_assumed_person
        is_blank = (self.before.answer == NOTHING) & ~self.before.to_assumed_person
        failed: Bools = self.decided & is_blank & has_answer
        return failed

    def _promises(self) -> Iterator[_Promise]:
        board, goal, policy, labelled = self.board, self.goal, self.policy, self.labelled
        label = np.where(labelled, board.label, self.before.answer)
        none_before = np.zeros(len(label))
        is_fair = board.sampling == "fair"
        if goal.margin is not None:
            missed, missed_before = policy.unseen, self.before.unseen
            if board.arms[goal.replace].is_person:
                missed = np.where(policy.unresolved, 0, 1 - policy.correct)
                missed_before = 1 - self.correct_before
            # Where the replaced arm failed there is nothing to compare, but for `_complete`.
            missed_before = np.where(self.failed_before, missed, missed_before)
            # Without a label, all that is known is that equal answers are equally right.
            unlike = self.differs & ~self.failed_before
            yield _Promise(
                name="margin",
                bound=goal.margin,
                counted=self.counted,
                lost=np.where(labelled, self.correct_before - policy.correct, unlike),
                at_stake=self.counted,
                label=label,
                missed=np.where(labelled, missed, unlike & policy.unattended),
                missed_before=np.where(labelled, missed_before, 0),
                is_estimate=is_fair or board.sampling == "disagreements",
            )
        if goal.max_error is not None:
            unseen = np.where(labelled, policy.unseen, policy.unattended)
            yield _Promise(
                name="max_error",
                bound=goal.max_error,
                counted=self.counted,
                lost=unseen,
                at_stake=self.counted & policy.unattended,
                label=label,
                missed=unseen,
                missed_before=none_before,
                is_estimate=is_fair,
            )
        if goal.agreement is not None:
            answered = self.decided & (self.before.answer != NOTHING)
            yield _Promise(
                name="agreement",
                bound=round(1 - goal.agreement, 12),
                counted=answered,
                lost=self.differs.astype(float),
                at_stake=answered,
                label=self.before.answer,
                missed=(self.differs & policy.unattended).astype(float),
                missed_before=none_before,
                is_estimate=True,
            )

    def _check(self, name: CheckName, status: Status) -> VerdictCheck:
        return VerdictCheck(name=name, status=status, question=self.board.question)

    def _overall(self, promise: _Promise, risk: float) -> VerdictCheck:
        losses = self.board.losses(promise.lost, promise.at_stake, can_gain=promise.is_paired)
        status = _status(losses, promise.bound, risk, can_fail=promise.is_estimate)
        check = self._check("overall", status)
        return replace(check, promise=promise.name, bound=promise.bound, losses=losses)

    def _recall(self, label: str, risk: float, missing: Bools | None = None) -> VerdictCheck:
        """A case that is sent to review counts as caught."""
        board, code = self.board, self.board.names.index(label)
        may_hide_one = ~self.labelled & self.policy.unattended & (self.policy.answer != code)
        rows = self.counted & ((board.label == code) | may_hide_one)
        lost = np.where(self.labelled, self.policy.unseen, 1)
        if missing is not None:
            rows |= missing & ((board.label == code) | ~self.labelled)
            lost = np.where(missing, 1, lost)
        losses, bound = board.losses(lost, rows), round(1 - self.goal.min_recall[label], 12)
        status = _status(losses, bound, risk, can_fail=board.sampling == "fair")
        check = self._check("min_recall", status)
        return replace(check, label=label, bound=bound, losses=losses, missed=losses.total)

    def _each_label(self, promise: _Promise) -> VerdictCheck:
        """It names the worst label, whether or not that is shown to be harmed."""
        board, bound = self.board, LABEL_GAP if promise.is_paired else LABEL_SHARE
        check = replace(self._check("each_label", "passed"), promise=promise.name, bound=bound)
        floored = [board.names.index(label) for label in self.goal.min_recall]
        rows = promise.counted & (promise.label != NOTHING) & ~np.isin(promise.label, floored)
        if not rows.any():
            return check
        code = np.where(promise.label == UNREACHED, len(board.names), promise.label)
        cases, missed, before = (
            np.bincount(code[rows], (board.weight * each)[rows])
            for each in (1, promise.missed, promise.missed_before)
        )
        lost = promise.missed - promise.missed_before

        def losses_of(one: int) -> Losses:
            return board.losses(lost, rows & (code == one), can_gain=promise.is_paired)

        risk = RISK / np.count_nonzero(cases)
        # Even losing every case shows nothing of a label that has fewer than this.
        fewest = np.log(risk) / np.log(bound)
        suspects = np.flatnonzero((missed - before > bound * cases) & (cases >= fewest - 1e-9))
        harmed = [each for each in suspects.tolist() if losses_of(each).p_beyond(bound) <= risk]
        # A few added cases keep a label that has one or two from always seeming the worst.
        worst = max(
            harmed or np.flatnonzero(cases).tolist(), key=((missed - before) / (cases + 5)).item
        )
        if harmed:
            check = replace(check, status="failed" if promise.is_estimate else "open")
        return replace(
            check,
            label=board.names[worst] if worst < len(board.names) else None,
            losses=losses_of(worst),
            missed=round(float(missed[worst]), 6),
            missed_before=round(float(before[worst]), 6) if promise.is_paired else None,
        )

    def _worth_having(self, promise: _Promise) -> VerdictCheck:
        board, check = self.board, self._check("worth_having", "passed")
        rows = promise.counted & (promise.label != NOTHING)
        if not rows.any():
            return check
        commonest = int(np.bincount(promise.label[rows], board.weight[rows]).argmax())
        guessing = (promise.label != commonest).astype(float)
        missed_before = promise.missed_before
        if promise.name == "max_error":
            missed_before = np.where(self.labelled, 1 - self.before.correct, 0)
        if board.losses(missed_before - guessing, rows, can_gain=True).p_within(0) > RISK:
            return check
        losses = board.losses(promise.missed - guessing, rows, can_gain=True)
        if losses.total >= 0:
            check = replace(check, status="failed" if promise.is_estimate else "open")
        missed = round(float((board.weight * promise.missed)[rows].sum()), 6)
        return replace(check, label=board.names[commonest], losses=losses, missed=missed)

    def _still_true(self, promises: Sequence[_Promise]) -> VerdictCheck:
        board, check = self.board, self._check("still_true", "passed")
        if label := self._label_of_older_versions():
            return replace(check, status="open", label=label)
        for each in promises if board.newest.any() else ():
            losses = board.losses(each.lost, each.at_stake & board.newest, can_gain=each.is_paired)
            check = replace(check, promise=each.name, bound=each.bound, losses=losses)
            if losses.p_beyond(each.bound) <= RISK / 2:
                return replace(check, status="failed" if each.is_estimate else "open")
        return check

    def _label_of_older_versions(self) -> str | None:
        """A label that is common, though the latest version never met it."""
        board = self.board
        older = [board.arms[arm].decided & board.arms[arm].left_out for arm in self.arms]
        dropped = np.logical_or.reduce(older) & self.labelled
        if not dropped.any():
            return None
        then, now = (
            np.bincount(board.label[rows], minlength=len(board.names))
            for rows in (dropped, self.decided & self.labelled)
        )
        expected = np.where(now == 0, then * now.sum() / then.sum(), 0)
        return board.names[int(expected.argmax())] if expected.max() >= 5 else None

    def _complete(self, promises: Sequence[_Promise], risk: float) -> VerdictCheck:
        board, failed = self.board, self.failed_before
        lacked = board.lacked_by(self.arms)
        # Where labels are a fair sample, a case that has none is not a missing answer.
        is_sampled = board.sampling in ("fair", "corrected")
        sampled = lacked & (board.label != NOTHING) if is_sampled else lacked
        missing = lacked if self.goal.agreement is not None else sampled
        check = replace(
            self._check("complete", "passed"),
            missed=round(dot(board.weight, missing), 6),
            missed_before=round(dot(board.weight, failed), 6),
        )
        if not missing.any() and not failed.any():
            return check
        at_worst = [self._recall(label, risk, sampled) for label in self.goal.min_recall]
        for each in promises:
            against = lacked | failed if each.name == "agreement" else sampled
            lost = each.lost
            if each.is_paired:
                lost = np.where(failed, 1 - self.policy.correct, lost)
            worst = replace(
                each,
                counted=each.counted | against,
                at_stake=each.at_stake | against,
                lost=np.where(against, 1, lost),
                label=np.where(board.label == UNREACHED, UNREACHED, each.label),
                missed=np.where(against, 1, each.missed),
                missed_before=np.where(against | failed, 0, each.missed_before),
            )
            at_worst += [self._overall(worst, risk), self._each_label(worst)]
        return check if answer_of(at_worst) == "yes" else replace(check, status="open")

    def _fair_labels(self, *, is_proven: bool) -> VerdictCheck:
        """`is_proven` says that the promises hold with every unlabelled case counted against."""
        board, goal = self.board, self.goal
        check = replace(self._check("fair_labels", "passed"), reason=board.sampling)
        is_of_rates = goal.max_error is not None or bool(goal.min_recall)
        if not (goal.needs_labels or is_of_rates):
            return check
        # The replaced arm may be the reference, which makes a margin a test of agreement.
        scored = [arm for arm in self.route.arms if is_of_rates or arm != goal.replace]
        if own := [arm for arm in scored if board.arms[arm].wrote_labels]:
            return replace(check, status="open", reason="own_answers", label=own[0])
        if board.sampling == "fair" or (board.sampling == "disagreements" and not is_of_rates):
            return check
        is_enough = is_proven and board.sampling != "corrected"
        return check if is_enough else replace(check, status="open")


def _status(losses: Losses, bound: float, risk: float, *, can_fail: bool) -> Status:
    if losses.p_within(bound) <= risk:
        return "passed"
    return "failed" if can_fail and losses.p_beyond(bound) <= risk else "open"
