"""How often each arm was right, by each measure, at what price, and how the arms compare."""

from runner.output import figures
from runner.output.charts import Axis, Intervals, PointEstimate
from runner.output.document import Section
from runner.output.tables import RoundedCell, Row
from runner.report.source import (
    Cell,
    QueryRows,
    decimals_for,
    dollars,
    interval,
    joined,
    p_value,
    percent,
)
from runner.report.study.reading import STRATA, ReportedStudy

MOST_PAIRS_IN_SUMMARY = 10
MOST_ROWS_BESIDE_OWN_TABLES = 60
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


def _charges(study: ReportedStudy) -> dict[str, Cell]:
    return {"median time": study.time("p50_ms"), "per 1,000": dollars("cost_per_1000_usd")}


def overall(study: ReportedStudy, section: Section) -> None:
    found = study.accuracy
    if not found.rows and (study.plan["purpose"] or not study.arms.rows):
        return
    if not found.rows:
        section.note("No decided case has a label, so nothing is scored: see the view `decisions`.")
    if study.brief and len(found.rows) > MOST_ROWS_BESIDE_OWN_TABLES and study.plan["sql_tables"]:
        section.note(f"The view `accuracy` has {len(found.rows)} rows, with their intervals.")
        return
    totals = {row["arm"]: row for row in study.arms.rows}
    found = found.having(
        row | {key: totals[row["arm"]][key] for key in ("p50_ms", "cost_per_1000_usd")}
        for row in found.rows
    )
    strata = found.varying(*STRATA, "cohort")
    splits = {row["split"] for row in found.rows} - {"all"}
    where = f" on the {splits.pop()} split" if splits and "split" not in strata else ""
    columns = {**strata, "arm": study.arm, **_scores(found)}
    section.add(
        found.exhibit(
            f"Accuracy{where}",
            columns | _charges(study) if study.brief and not strata else columns,
            chart=None if study.brief else chart(study, found, "cohort"),
            note="With 95% intervals. An error counts as wrong.",
            records=found.rows,
        )
    )
    if strata or not study.brief:
        _time_and_cost(study, section)
    if any(row["cases"] != row["n"] for row in found.rows):
        section.note("Intervals and tests count cases, not repeats.")
    if any(row["units"] < row["cases"] for row in found.rows):
        section.note("Intervals and tests allow for the cases of a group being alike.")
    if not study.brief and not all(map(study.focus.holds, found.rows)):
        section.note(
            f"The finding and the charts are of {study.focus_in_words}. Tables have the rest."
        )


def _time_and_cost(study: ReportedStudy, section: Section) -> None:
    scored = {row["arm"] for row in study.accuracy.rows}
    arms = study.arms.where(lambda row: row["arm"] in scored or not study.brief)
    columns = {
        "arm": lambda row: f"{row['arm']} (judge)" if row["judge"] else study.arm(row),
        **_charges(study),
        "p95 time": study.time("p95_ms"),
    }
    note = "An arm is charged for all of its calls, shared ones too. Times leave out failures."
    section.add(arms.exhibit("Time and cost of a decision", columns, note=note))


def by_slice(study: ReportedStudy, section: Section) -> None:
    if not any(each["slices"] for each in study.plan["strata"] or ()):
        return
    found = study.view("accuracy_by_slice", *STRATA, "cohort", "slice")
    columns = {**found.varying(*STRATA, "cohort"), "slice": "slice", "arm": study.arm}
    drawn = chart(study, found, "cohort", "slice")
    section.add(
        found.exhibit(
            "Accuracy by slice",
            columns | _scores(found),
            chart=drawn,
            note="A case counts in each of its slices.",
            # With many slices the chart would be longer than the rest of the report.
            folded=len(drawn.rows) > 16,
        )
    )


def _scores(found: QueryRows) -> dict[str, Cell]:
    decimals = 1 if any(row["cases"] >= 1000 for row in found.rows) else 0

    def ends(row: Row) -> RoundedCell:
        return figures.interval(row["ci_low"], row["ci_high"], decimals)

    is_repeated = any(row["cases"] != row["n"] for row in found.rows)
    counts = ("cases", "n", "correct") if is_repeated else ("n", "correct")
    return {
        **{name: name for name in counts},
        "errors": lambda row: row.get("errors"),
        "accuracy": percent("accuracy", 1),
        "95% interval": ends,
    }


def chart(study: ReportedStudy, found: QueryRows, *parts: str) -> Intervals:
    """The rows in focus, under a heading for each question and each value of `parts`."""
    drawn = found.where(study.focus.holds_in_any_cohort)
    groups = drawn.varying("question", *parts).values()
    rows = [
        PointEstimate(
            label=study.arm(row),
            value=row["accuracy"],
            low=row["ci_low"],
            high=row["ci_high"],
            text=f"{figures.percent(row['accuracy'], decimals_for(row)).text} "
            f"({interval(row).text}) of {row['cases']:,}",
            hollow=row["arm"] in study.saw_truth,
            group=joined(row, groups),
        )
        for row in drawn.rows
    ]
    label = "Positions with a perfect move" if study.of_positions else "Cases answered rightly"
    return Intervals(rows, Axis(label, "rate", whole=True))


def comparisons(study: ReportedStudy, section: Section) -> None:
    if len([row for row in study.arms.rows if not row["judge"]]) < 2 or not study.accuracy.rows:
        return
    found = study.comparisons
    if study.brief and len(found.rows) > MOST_PAIRS_IN_SUMMARY:
        section.note(f"The view `comparisons` has {len(found.rows)} paired tests of the arms.")
        return
    columns: dict[str, Cell] = {
        **found.varying(*STRATA, "cohort"),
        "a": "arm_a",
        "b": "arm_b",
        "cases": "cases",
        "a less b": lambda row: figures.points(row["difference"]),
        "95% interval": lambda row: figures.points_interval(row["ci_low"], row["ci_high"]),
        **found.filled("unmatched"),
        "p": p_value("p_value"),
    }
    if any(row["p_holm"] != row["p_value"] for row in found.rows):
        columns["p, corrected"] = p_value("p_holm")
    section.add(
        found.exhibit(
            "Paired comparisons",
            columns,
            note="On the cases that both arms attempted. Holm's method corrects p for the number "
            "of pairs.",
            folded=len(found.rows) > 6,
            records=found.rows,
        )
    )


def other_measures(study: ReportedStudy, section: Section) -> None:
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


def _with_interval(row: Row) -> RoundedCell:
    value, low, high = row["value"], row["ci_low"], row["ci_high"]
    if low is None:
        return figures.percent(value, 1)
    return RoundedCell(value, f"{value:z.2f} ({low:z.2f} to {high:z.2f})")
