"""The section on one study of labelled cases or Othello positions."""

from collections import Counter
from dataclasses import replace

from runner.analysis.study_results import Results
from runner.output import figures
from runner.output.tables import Table
from runner.report import gating, study_details, study_findings
from runner.report.charts import Axis, Estimate, Intervals
from runner.report.document import Exhibit, Section
from runner.report.source import (
    Cell,
    Found,
    Row,
    Source,
    decimals_for,
    dollars,
    interval,
    joined,
    p_value,
    percent,
    time,
)
from runner.report.study import STRATA, Study
from runner.report.summary import sheet

MOST_MATRIX_LABELS = 12
MOST_MATRICES = 12
MOST_CONFUSIONS = 12
_ERROR = "(error)"


def section(source: Source, results: Results, *, simulated: bool) -> Section:
    study = Study.read(source, results)
    compared = source.query("FROM comparisons WHERE run = $run AND study = $study ORDER BY ALL")
    compared = Found(
        compared.sql,
        [row for row in compared.rows if not {row["arm_a"], row["arm_b"]} & results.saw_truth],
    )
    verdict = sheet.verdict(results, every_limit=True)
    found = Section(
        results.plan["title"] or f"Study {results.study}",
        notes=list(results.plan["notes"] or ()),
        findings=study_findings.findings(study, compared.rows, verdict),
        warnings=study_findings.warnings(study, simulated=simulated),
    )
    if not verdict.tables:
        found.notes += verdict.notes
    if study.is_partial:
        found.notes.append(
            f"The finding and the charts are of {study.focus_in_words}. Tables have the rest."
        )
    found.add(*_accuracy(study), _arms(study))
    if study.of_positions:
        found.add(*study_details.positions(study))
    limits = source.text("FROM verdicts WHERE run = $run AND study = $study")
    found.add(*(_borrowed(study, table, limits) for table in verdict.tables))
    found.add(*study_details.own_tables(study, found.warnings), _comparisons(compared))
    if not study.of_positions:
        found.add(*_confusion(study))
    analyses = filter(None, [*gating.exhibits(study), *study_details.steps(study)])
    # Charts go side by side, so they are kept together.
    found.add(*sorted(analyses, key=lambda each: not each.chart), *study_details.checks(study))
    if results.plan["gated"]:
        found.add(*_sheet(study))
    if results.named:
        found.warnings = [f"In {results.study}: {warning}" for warning in found.warnings]
    return found


def _accuracy(study: Study) -> list[Exhibit | None]:
    def exhibit(found: Found, title: str, *parts: str) -> Exhibit | None:
        found = study.in_arm_order(found, *STRATA, *parts)
        drawn = Found(found.sql, [row for row in found.rows if study.in_focus(row) and row["n"]])
        groups = drawn.varying("question", *parts).values()
        rows = [
            Estimate(
                study.name(row),
                row["accuracy"],
                row["ci_low"],
                row["ci_high"],
                f"{figures.percent(row['accuracy'], decimals_for(row)).text} "
                f"({interval(row).text}) of {row['cases']:,}",
                hollow=row["arm"] in study.results.saw_truth,
                group=joined(row, groups),
            )
            for row in drawn.rows
        ]
        repeated = any(row["cases"] != row["n"] for row in found.rows)
        columns: dict[str, Cell] = {
            **found.varying(*STRATA),
            **{part: part for part in parts},
            "arm": study.name,
            **({"cases": "cases"} if repeated else {}),
            "n": "n",
            "correct": "correct",
            "errors": lambda row: row.get("errors"),
            "accuracy": percent("accuracy", 1),
            "95% interval": interval,
        }
        label = "Positions with a perfect move" if study.of_positions else "Cases answered rightly"
        note = "With exact 95% intervals. An error counts as wrong."
        note += " Intervals count cases, not repeats." * repeated
        chart = Intervals(rows, Axis(label, "rate", whole=True))
        # With many slices the chart would be longer than the rest of the report.
        folded = "slice" in parts and len(rows) > 16
        return found.exhibit(title, columns, chart=chart, note=note, folded=folded)

    within = "WHERE run = $run AND study = $study"
    cohorts = study.source.query(f"FROM accuracy_by_cohort {within}")
    slices = study.source.query(f"FROM accuracy_by_slice {within}")
    has_cohorts = bool(cohorts.varying("cohort"))
    return [
        exhibit(study.accuracy, "Accuracy"),
        exhibit(cohorts, "Accuracy by cohort", "cohort") if has_cohorts else None,
        exhibit(slices, "Accuracy by slice", *["cohort"] * has_cohorts, "slice"),
    ]


def _arms(study: Study) -> Exhibit | None:
    columns: dict[str, Cell] = {
        "arm": lambda row: study.name(row) + " (judge)" * row["judge"],
        "decisions": "decided",
        "failed": "failed",
        "median time": time("p50_ms"),
        "p95": time("p95_ms"),
        "cost per 1,000": dollars("cost_per_1000_usd"),
    }
    note = "An arm is charged for all of its calls, shared ones too. Times leave out failures."
    return study.arms.exhibit("Time and cost of a decision", columns, note=note)


def _comparisons(found: Found) -> Exhibit | None:
    columns: dict[str, Cell] = {
        **found.varying(*STRATA),
        "a": "arm_a",
        "b": "arm_b",
        "both right": "both_right",
        "only a": "only_a",
        "only b": "only_b",
        "neither": "neither",
        "p-value": p_value("p_value"),
        "corrected": p_value("p_holm"),
    }
    note = (
        "McNemar's exact test on the cases that both arms attempted, with Holm's correction for "
        "the number of pairs."
    )
    return found.exhibit("Paired comparisons", columns, note=note, folded=len(found.rows) > 6)


def _confusion(study: Study) -> list[Exhibit | None]:
    """A matrix for each arm, or the commonest confusions where matrices would be too large."""
    found = study.focused().query("""
        FROM confusion WHERE run = $run AND study = $study AND label_set = $label_set
            AND split = $split ORDER BY n DESC, question, arm, label, answer""")
    matrices: list[Exhibit | None] = []
    unshown = []
    leaders = [study.name(row) for name in study.questions[:1] for row in study.ranked(name)[:2]]
    for question in study.results.plan["questions"]:
        rows = [row for row in found.rows if row["question"] == question["question"]]
        used = {row[key] for row in rows for key in ("label", "answer")} - {None}
        labels = [name for name in question["options"] or () if name in used]
        labels += sorted(used - set(labels))
        arms = study.in_arm_order(Found(found.sql, rows)).grouped(study.name)
        too_large = len(labels) > MOST_MATRIX_LABELS or len(matrices) + len(arms) > MOST_MATRICES
        if too_large or question["question"] not in study.questions:
            unshown += [row for row in rows if row["answer"] != row["label"]]
            continue
        about = f", {question['question']}" if found.varying("question") else ""
        for arm, cells in arms.items():
            folded = question["question"] != study.questions[0] or arm not in leaders
            title = f"Confusion: {arm}{about}"
            matrices.append(_matrix(title, found.sql, labels, cells, folded=folded))
    rest = Found(found.sql, sorted(unshown, key=lambda row: -row["n"])[:MOST_CONFUSIONS])
    columns: dict[str, Cell] = {
        **found.varying("question"),
        "arm": study.name,
        "label": "label",
        "answer": lambda row: row["answer"] or _ERROR,
        "decisions": "n",
    }
    return [*matrices, rest.exhibit("Commonest confusions", columns, folded=bool(matrices))]


def _matrix(title: str, sql: str, labels: list[str], rows: list[Row], *, folded: bool) -> Exhibit:
    counts = Counter({(row["label"], row["answer"]): row["n"] for row in rows})
    answers = [*labels, *[None] * any(row["answer"] is None for row in rows)]
    cells = {label: [counts[label, answer] for answer in answers] for label in labels}
    cells = {label: line for label, line in cells.items() if any(line)}
    return Exhibit(
        title,
        sql,
        Table(
            "",
            ["label", *(_ERROR if answer is None else answer for answer in answers)],
            [[label, *line] for label, line in cells.items()],
        ),
        note="A row for each label, and a column for each answer.",
        folded=folded,
        shades=[[0, *(count / sum(line) for count in line)] for line in cells.values()],
    )


def _sheet(study: Study) -> list[Exhibit | None]:
    rows = sheet.rows(study.results, slices=True)
    if not rows:
        return []
    sql = study.source.text("FROM sheet WHERE run = $run AND study = $study")
    whole = sheet.gate_table(study.results, [row for row in rows if row["slice"] is None])
    details = [
        replace(table, title=f"Result sheet: {table.title.split(': ')[-1].lower()}")
        for table in sheet.full_tables(study.results, rows)
        if "actual bill" not in table.columns  # it has columns from outside the view
    ]
    billed = {
        row["arm"]: row
        for row in rows
        if row["arm_bill_usd"] is not None or row["arm_reviewer_minutes"] is not None
    }
    actuals: dict[str, Cell] = {
        "arm": study.name,
        "actual bill": dollars("arm_bill_usd"),
        "reviewer minutes": "arm_reviewer_minutes",
    }
    return [
        _borrowed(study, whole, sql),
        *(_borrowed(study, table, sql, folded=True) for table in details),
        Found(sql, list(billed.values())).exhibit("Result sheet: actuals", actuals, folded=True),
    ]


def _borrowed(study: Study, table: Table, sql: str, *, folded: bool = False) -> Exhibit | None:
    """A table as `runner sheet` prints it."""
    rows = [dict(zip(table.columns, row, strict=True)) for row in table.rows]
    title = table.title.removeprefix(f"{study.results.study}: ")
    return Found(sql, rows).exhibit(title, {name: name for name in table.columns}, folded=folded)
