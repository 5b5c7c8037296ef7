"""The measures that users of classifiers expect, from the view `classifier_scores`."""

from runner.output import figures
from runner.output.document import Section
from runner.output.tables import Row, Shown
from runner.report.source import Cell, QueryRows
from runner.report.study.reading import STRATA, ReportedStudy

_OF_AN_ARM = {
    "micro_f1": "micro F1",
    "macro_f1": "macro F1",
    "balanced_accuracy": "balanced accuracy",
    "auc": "AUC",
    "pr_auc": "PR-AUC",
    "mean_absolute_error": "mean error, in levels",
    "weighted_kappa": "weighted kappa",
    "commonest_label_accuracy": "always the commonest label",
}
_OF_A_LABEL = {"precision": "precision", "recall": "recall", "f1": "F1"}
_KEYS = (*STRATA, "cohort", "arm")


def add(study: ReportedStudy, section: Section) -> None:
    """The terminal has them only for a question with several labels a case."""
    kinds = {each["kind"] for each in study.plan["questions"]}
    if study.brief and "multi" not in kinds:
        return
    found = study.view("classifier_scores", *STRATA, "cohort")
    closed = {each["question"] for each in study.plan["questions"] if each["options"]}
    found = found.where(lambda row: row["question"] in closed)
    arms = _wide(found.where(lambda row: row["measure"] in _OF_AN_ARM), _KEYS)
    columns = study.labels(arms, *STRATA, "cohort") | _cells(_OF_AN_ARM)
    note = "With 95% intervals. An error is a wrong answer."
    records = found.where(lambda row: row["measure"] in _OF_AN_ARM).rows
    section.add(
        arms.exhibit(
            "Other measures", columns, note=note, folded=len(arms.rows) > 12, records=records
        )
    )
    if study.brief:
        return
    in_focus = found.where(lambda row: row["measure"] in _OF_A_LABEL and study.focus.holds(row))
    labels = _wide(in_focus, (*_KEYS, "label"))
    columns = study.labels(labels, "question") | {"label": "label"} | _cells(_OF_A_LABEL)
    section.add(
        labels.exhibit("Precision, recall and F1 of each label", columns, note=note, folded=True)
    )


def _wide(found: QueryRows, keys: tuple[str, ...]) -> QueryRows:
    rows: dict[tuple[str, ...], Row] = {}
    for row in found.rows:
        own = rows.setdefault(tuple(row[key] for key in keys), {key: row[key] for key in keys})
        own[row["measure"]] = row
    return found.having(rows.values())


def _cells(measures: dict[str, str]) -> dict[str, Cell]:
    def cell(measure: str) -> Cell:
        return lambda row: _with_interval(row[measure]) if measure in row else None

    return {heading: cell(measure) for measure, heading in measures.items()}


def _with_interval(row: Row) -> Shown:
    value, low, high = row["value"], row["ci_low"], row["ci_high"]
    if low is None:
        return figures.percent(value, 1)
    return Shown(value, f"{value:z.2f} ({low:z.2f} to {high:z.2f})")
