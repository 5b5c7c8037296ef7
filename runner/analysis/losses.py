"""Where a policy does worse than the arm that it would replace."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from policy.verdict.board import PolicyOutcomes
from policy.verdict.losses import Bools
from runner.analysis.board import Boards

MOST_SHOWN = 5


@dataclass(frozen=True, slots=True, kw_only=True)
class Loss:
    of: Literal["label", "slice"]
    name: str
    cases: int
    policy_accuracy: float
    replaced_accuracy: float


@dataclass(frozen=True, slots=True, kw_only=True)
class UnseenError:
    """One kind of wrong answer that would stand with no person seeing it."""

    label: str
    answer: str
    cases: int
    examples: list[str]
    """The ids of a few."""


def losses(boards: Boards, policy: PolicyOutcomes, before: PolicyOutcomes) -> Iterator[Loss]:
    """The labels and the slices that lose the most cases."""
    board = policy.board
    lost = board.weight * (before.correct - policy.correct)

    def loss(of: Literal["label", "slice"], name: str, rows: Bools) -> Loss:
        weights = board.weight[rows]
        return Loss(
            of=of,
            name=name,
            cases=round(weights.sum()),
            policy_accuracy=float(np.average(policy.correct[rows], weights=weights)),
            replaced_accuracy=float(np.average(before.correct[rows], weights=weights)),
        )

    by_label = np.bincount(board.label, lost).round(9)
    for code in np.argsort(-by_label, kind="stable")[:MOST_SHOWN]:
        if by_label[code] > 0:
            yield loss("label", board.names[code], board.label == code)
    slices = {name: np.isin(board.case, cases) for name, cases in boards.slices().items()}
    by_slice = {name: round(lost[rows].sum(), 9) for name, rows in slices.items()}
    for name in sorted(by_slice, key=lambda each: (-by_slice[each], each))[:MOST_SHOWN]:
        if by_slice[name] > 0:
            yield loss("slice", name, slices[name])


def unseen_errors(boards: Boards, policy: PolicyOutcomes) -> list[UnseenError]:
    board, rows = policy.board, policy.unseen > 0
    cases: defaultdict[tuple[int, int], set[int]] = defaultdict(set)
    for label, answer, case in np.array([board.label, policy.answer, board.case]).T[rows].tolist():
        cases[label, answer].add(case)
    return [
        UnseenError(
            label=board.names[label],
            answer=board.names[answer],
            cases=len(cases[label, answer]),
            examples=boards.case_ids[sorted(cases[label, answer])[:3]].tolist(),
        )
        for label, answer in sorted(cases, key=lambda k: (-len(cases[k]), k))[:MOST_SHOWN]
    ]
