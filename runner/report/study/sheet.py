"""The result sheet: what the gate sent on and held back, from the view `sheet`."""

from collections.abc import Iterator
from dataclasses import replace

from db.database import IN_STUDY
from runner.output.document import Exhibit, Section
from runner.report.source import Cell, Columns, QueryRows, dollars, share, time
from runner.report.study.reading import STRATA, ReportedStudy
from specs.errors import shortened

SHEET_STRATA = (*STRATA, "cohort", "slice")
_MISSES = {
    "out-of-scope miss": share("out_of_scope_missed", "out_of_scope"),
    "high-impact miss": share("high_impact_missed", "high_impact"),
}
_IN_FULL: dict[str, Columns] = {
    "Cases and outcomes": {
        "n": "n",
        "disputed": "disputed",
        "unlabelled": "unlabelled",
        "not attempted": "not_attempted",
        "correct": share("correct"),
        "auto": share("auto"),
        "review": share("review"),
    },
    "Wrong routes": {
        "false auto / auto": share("false_auto", "auto"),
        "false auto / n": share("false_auto"),
        **_MISSES,
        "ambiguous miss": share("ambiguous_missed", "ambiguous"),
        "confident and wrong": share("high_confidence_errors", "valid"),
        "of those, auto": "high_confidence_errors_auto",
    },
    "Latency and availability": {
        "timed": "timed",
        "p50": time("p50_ms"),
        "p95": time("p95_ms"),
        "timeouts": "timeouts",
        "errors": "errors",
        "invalid": "invalid_replies",
        "mismatches": "version_mismatches",
        "retries": "retries",
        "delay to review": time("review_delay_ms"),
    },
    "Charge and human outcomes": {
        "input tokens": "input_tokens",
        "output tokens": "output_tokens",
        "missing usage": "missing_usage",
        "estimate": dollars("cost_usd"),
        "reviewer minutes": "reviewer_minutes",
        "pending": "pending",
        "ended wrong": share("resolution_errors"),
    },
}


def rows(study: ReportedStudy, *, slices: bool) -> QueryRows:
    return study.view("sheet", *SHEET_STRATA).where(lambda row: slices or row["slice"] is None)


def gate(study: ReportedStudy, section: Section) -> None:
    if not study.plan["gated"]:
        return
    found = rows(study, slices=False).where(lambda row: row["n"])
    columns: dict[str, Cell] = {
        **study.labels(found, *SHEET_STRATA),
        "n": "n",
        "auto": share("auto"),
        "review": "review",
        "false auto": share("false_auto", "auto"),
    }
    for name, cell in _MISSES.items():
        if any(cell(row).value is not None for row in found.rows):
            columns[name] = cell
    note = "Auto is an answer that no person would check, and a false auto is a wrong one."
    section.add(found.exhibit("Auto or review", columns, note=note))
    section.note(*gate_notes(study))


def gate_notes(study: ReportedStudy) -> Iterator[str]:
    for row in study.rows(f"""
        SELECT DISTINCT arm, measure FROM (
            SELECT arm, unnest(answers).reason AS reason, unnest(evidence).measure AS measure
            FROM _standing_decisions WHERE {IN_STUDY} AND NOT judge
        ) WHERE reason = 'no_measure' ORDER BY ALL"""):
        yield (
            f"{row['arm']} gave no {row['measure']}, so its threshold sent those cases to review. "
            "--threshold ARM=VALUE sets one arm's alone."
        )
    if uncounted := study.rows(f"""
        SELECT coalesce(subtype, 'none') AS subtype, count(DISTINCT case_id) AS cases
        FROM (SELECT run, study, case_id, subtype, unnest(labels, max_depth := 2) FROM _cases
            WHERE {IN_STUDY} AND NOT disputed
                AND coalesce(subtype, '') NOT IN ('out_of_scope', 'high_impact', 'ambiguous'))
        JOIN study_questions USING (run, study, question)
        WHERE list_contains(review, label) GROUP BY ALL ORDER BY cases DESC, subtype"""):
        named = shortened([f"{row['subtype']} ({row['cases']:,})" for row in uncounted])
        yield (
            f"No miss rate counts the review cases of these subtypes: {named}. "
            "Use out_of_scope, high_impact or ambiguous."
        )


def details(study: ReportedStudy, section: Section) -> None:
    if study.plan["gated"]:
        for each in filter(None, in_full(study, slices=True)):
            section.add(replace(each, title=f"Result sheet: {each.title.lower()}", folded=True))


def in_full(study: ReportedStudy, *, slices: bool) -> Iterator[Exhibit | None]:
    found = rows(study, slices=slices)
    labels = study.labels(found, *SHEET_STRATA)
    if "slice" in labels:
        labels["slice"] = lambda row: row["slice"] or "(all)"
    for title, columns in _IN_FULL.items():
        yield found.exhibit(title, {**labels, **columns})
    actuals = {row["arm"]: row for row in found.rows}
    charges = study.view("_arm_charges").where(lambda row: row["arm"] in actuals)
    yield charges.having(actuals[row["arm"]] | row for row in charges.rows).exhibit(
        "Each arm in all",
        {
            "arm": "arm",
            "route": "route",
            "price as of": "price_date",
            "estimate": dollars("cost_usd"),
            "missing usage": "missing_usage",
            "actual bill": dollars("arm_bill_usd"),
            "reviewer minutes": "arm_reviewer_minutes",
        },
    )
