"""Which labels to score on, and whether their cases were picked so as to give a fair score."""

from collections.abc import Sequence
from dataclasses import dataclass

import orjson

from policy.binomial import fisher
from policy.verdict.board import NOTHING, UNREACHED, AnswerBoard, Sampling, distinct
from policy.verdict.losses import Bools
from runner.analysis.subject import Subject, literals, require
from runner.output.tables import Row
from specs.cases.case_file import GOLD, NEARLY_ALL, SETTLED

_FAIR_PICKS = ("random", "all")
_PICKS_BY_NAME = {
    "corrected": "suspect",
    "disagreement": "disagreement",
    "doubtful": "doubtful",
    "outcomes": "outcome",
}
"""For labels that came back in a file which had lost its column `picked`."""
_UNLIKELY = 0.001


@dataclass(frozen=True, slots=True, kw_only=True)
class LabelSetUsed:
    name: str
    picks: frozenset[str]
    """Why its cases were picked. The empty text stands for no known reason."""
    is_one_of_several: bool
    """Whether it was taken, unasked, from among several."""
    is_a_judges: bool
    written_by: Sequence[str]
    """The arms whose own model gave the labels."""


def label_sets_used(subject: Subject, wanted: str | None) -> dict[str, LabelSetUsed]:
    """For each question that has labels: the set that is wanted, or else the most trustworthy."""
    rows = subject.rows(f"""
        SELECT question, label_set, bool_or(judge) AS judge,
            list(DISTINCT coalesce(picked, '')) AS picks,
            bool_or(picked NOT IN ({literals(_FAIR_PICKS)}, 'disagreement')) IS TRUE AS is_unfair
        FROM labels
        WHERE run = $run AND study = $study AND question IN ({literals(subject.questions)})
        GROUP BY question, label_set
        ORDER BY is_unfair, label_set <> '{GOLD}', label_set <> '{SETTLED}', count(*) DESC,
            label_set""")
    require("label set", [wanted], [row["label_set"] for row in rows])
    used = {}
    for question in subject.questions:
        own = [row for row in rows if row["question"] == question]
        if row := next((each for each in own if wanted in (None, each["label_set"])), None):
            used[question] = LabelSetUsed(
                name=row["label_set"],
                picks=frozenset(row["picks"]),
                is_one_of_several=len(own) > 1 and not wanted,
                is_a_judges=row["judge"],
                written_by=_arms_like(subject, row["label_set"]) if row["judge"] else (),
            )
    return used


def _arms_like(subject: Subject, judge: str) -> list[str]:
    """The scored arms that ask a model which this judge asks, or that are its very function."""

    def sources(model: str | None, spec: Row) -> set[str]:
        models = (subject.version(name) or name for name in (model or "").split("+"))
        return set(filter(None, [*models, spec.get("function")]))

    [row] = subject.rows(
        "SELECT model, spec FROM study_arms WHERE run = $run AND study = $study AND arm = $judge",
        judge=judge,
    )
    judges = sources(row["model"], orjson.loads(row["spec"] or "{}") or {})
    return [name for name, arm in subject.arms.items() if judges & sources(arm.model, arm.spec)]


def sampling_of(board: AnswerBoard, label_set: LabelSetUsed | None) -> Sampling:
    labelled, reached = board.label >= 0, board.label != UNREACHED
    if label_set is None or not labelled.any():
        return "none"
    picks = {each or _PICKS_BY_NAME.get(label_set.name, "") for each in label_set.picks}
    if "suspect" in picks:
        return "corrected"
    if labelled[reached].mean() >= NEARLY_ALL:
        return "fair"
    disputed = board.disputed([name for name, arm in board.arms.items() if not arm.is_person])
    if "disagreement" in picks and picks <= {*_FAIR_PICKS, "disagreement"}:
        return "disagreements"
    if picks <= {*_FAIR_PICKS, ""} and ("" not in picks or _seems_fair(board, disputed)):
        return "fair"
    return "disagreements" if disputed.any() and labelled[disputed].all() else "selective"


def _seems_fair(board: AnswerBoard, disputed: Bools) -> bool:
    """Labels that nothing vouches for are unfair if arms disagree more, or less, where they are."""
    counts = []
    for rows in (board.label >= 0, board.label == NOTHING):
        counts += [distinct(board.unit[each]) for each in (rows & disputed, rows)]
    return fisher(*counts) > _UNLIKELY
