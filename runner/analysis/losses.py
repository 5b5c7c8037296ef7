"""Where a policy does worse than the arm that it would replace."""

from dataclasses import dataclass
from typing import Literal

from runner.analysis.board import Board
from runner.analysis.subject import typed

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


def losses(board: Board, rows_sql: str, split: str, replaced: str) -> list[Loss]:
    """The labels and the slices that lose the most cases."""
    rows = board.subject.rows(
        f"""WITH listed AS (
            SELECT *, unnest([{{'of': 'label', 'name': label}}] || list_transform(
                coalesce(slices, []), lambda _s: {{'of': 'slice', 'name': _s}}), max_depth := 2)
            FROM ({rows_sql}) WHERE split = $split
        )
        SELECT "of", name, round(fsum(weight))::BIGINT AS cases,
            weighted_avg(correct, weight) AS policy_accuracy,
            weighted_avg(correct{board.number[replaced]}, weight) AS replaced_accuracy,
            round(cases * (replaced_accuracy - policy_accuracy), 9) AS lost
        FROM listed GROUP BY "of", name HAVING lost > 0
        QUALIFY row_number() OVER (PARTITION BY "of" ORDER BY lost DESC, name) <= {MOST_SHOWN}
        ORDER BY "of", lost DESC, name""",
        split=split,
    )
    return [typed(Loss, row) for row in rows]


def unseen_errors(board: Board, rows_sql: str, split: str) -> list[UnseenError]:
    rows = board.subject.rows(
        f"""SELECT label, answer, count(DISTINCT case_id) AS cases,
            list_sort(list_distinct(list(case_id)))[:3] AS examples
        FROM ({rows_sql}) WHERE split = $split AND unseen GROUP BY label, answer
        ORDER BY cases DESC, label, answer LIMIT {MOST_SHOWN}""",
        split=split,
    )
    return [typed(UnseenError, row) for row in rows]
