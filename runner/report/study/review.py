"""The rows that a policy at work sent to review: how many are decided, and how many wait."""

from db.database import IN_STUDY
from runner.output.document import Finding, Section, counted
from runner.report.source import Cell
from runner.report.study.reading import ReportedStudy

MOST_LISTED = 200

_QUEUE = f"""
    SELECT case_id, question, position, decided_at, reason, answer, final, state,
        coalesce(copies, 0) + 1 AS "rows"
    FROM (FROM _applied WHERE {IN_STUDY} AND outcome = 'review')
    JOIN _cases USING (run, study, case_id)
    LEFT JOIN (
        SELECT case_id, question, arg_max(label, recorded_at) AS final FROM _added_labels
        WHERE {IN_STUDY} AND picked = 'review' GROUP BY ALL
    ) USING (case_id, question)"""


def add(study: ReportedStudy, section: Section) -> None:
    if not study.plan["purpose"]:
        return
    [counts] = study.rows(f"""
        SELECT sum("rows") AS sent, coalesce(sum("rows") FILTER (waits), 0) AS waiting FROM (
            SELECT case_id, "rows", bool_or(final IS NULL) AS waits FROM ({_QUEUE})
            GROUP BY ALL)""")
    sent, waiting = counts["sent"], counts["waiting"]
    if not sent:
        return
    tally = (
        f"{counted(sent, 'row')} went to review: {sent - waiting:,} decided, {waiting:,} waiting."
    )
    if waiting:
        section.next_steps.append(f"Decide the rows that wait for review: {_command(study)}")
    if study.brief:
        section.note(tally)
        return
    section.findings.append(Finding(tally, "The policy left these rows to a person."))
    found = study.source.query(f"""
        SELECT * EXCLUDE (state), left(state ->> '$', 120) AS text FROM ({_QUEUE})
        ORDER BY final IS NOT NULL, position, decided_at LIMIT {MOST_LISTED}""")
    columns: dict[str, Cell] = {"case": "case_id", **found.varying("question"), "text": "text"}
    columns |= {"rows": "rows", "why": "reason", "the policy's guess": "answer"}
    columns["a person's answer"] = lambda row: row["final"] or "(waits)"
    note = "Those that wait come first."
    if len(found.rows) == MOST_LISTED:
        note += f" These are the first {MOST_LISTED}, and the view `applied` has them all."
    section.add(found.exhibit("Sent to review", columns, note=note, folded=len(found.rows) > 30))


def _command(study: ReportedStudy) -> str:
    which = [study.name] if study.named else []
    output = [] if study.plan["purpose"] == "log" else ["--output", "final.csv"]
    flags = ["--run", study.run, "--by", "review", *output]
    return study.source.command("label", *which, *flags)
