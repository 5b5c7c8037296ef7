"""Each arm's commonest mistakes, with a few of their cases to reword by."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from runner.analysis.subject import Subject, typed
from runner.output.tables import Row

EXAMPLES = 3
EXCERPT_CHARS = 140
# Whoever rewords from a case has seen it, so the test split is the last resort.
_SPLITS = ("dev", "all", "train")


@dataclass(frozen=True, slots=True)
class Excerpt:
    case_id: str
    text: str | None
    """None in a sensitive study, and for a text that is too long to be stored with its case."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Confusion:
    study: str
    question: str
    label_set: str
    split: str
    arm: str
    label: str
    answer: str
    n: int
    examples: list[Excerpt]


def commonest_confusions(
    subject: Subject,
    source: str,
    most: int,
    counts: Callable[[Row], bool] = lambda row: True,
) -> list[Confusion]:
    """Up to `most` for each arm, question and label set, in one split.

    `source` has the study's rows of `_graded`, and `counts` may pass over a label and answer.
    """
    splits = subject.rows(
        f"SELECT DISTINCT split FROM _cases WHERE {subject.in_cohorts} AND len(labels) > 0"
    ) or subject.rows(f"SELECT DISTINCT split FROM _cases WHERE {subject.in_cohorts}")
    split = min(
        (row["split"] for row in splits),
        key=lambda name: (name == "test", (*_SPLITS, name).index(name), name),
    )
    rows = subject.rows(
        f"""SELECT study, question, label_set, split, arm, label, answer, count(*) AS n,
            min(case_id, {EXAMPLES} * 10) AS case_ids
        FROM ({source}) WHERE split = $split AND NOT correct AND answer IS NOT NULL GROUP BY ALL
        ORDER BY question, label_set, arm, n DESC, label, answer""",
        split=split,
    )
    kept, taken = [], Counter[tuple[str, ...]]()
    for row in filter(counts, rows):
        taken[key := (row["question"], row["label_set"], row["arm"])] += 1
        if taken[key] <= most:
            # A repeated case is there once for each repeat.
            kept.append(row | {"case_ids": list(dict.fromkeys(row["case_ids"]))[:EXAMPLES]})
    texts = _excerpts(subject, [case_id for row in kept for case_id in row["case_ids"]])
    return [
        typed(Confusion, row, examples=[Excerpt(each, texts.get(each)) for each in row["case_ids"]])
        for row in kept
    ]


def excerpt(state: str) -> str:
    """The first words of a stored state."""
    words = " ".join(_words(orjson.loads(state)).split())
    return words if len(words) <= EXCERPT_CHARS else f"{words[: EXCERPT_CHARS - 3]}..."


def _words(state: Any) -> str:
    if isinstance(state, dict | list):
        return " ".join(map(_words, state.values() if isinstance(state, dict) else state))
    return "" if state is None else str(state)


def _excerpts(subject: Subject, case_ids: Sequence[str]) -> dict[str, str]:
    rows = subject.rows(
        """SELECT case_id, state FROM _cases WHERE run = $run AND study = $study
            AND state IS NOT NULL AND case_id IN (SELECT unnest($case_ids::VARCHAR[]))""",
        case_ids=list(case_ids),
    )
    return {row["case_id"]: excerpt(row["state"]) for row in rows}
