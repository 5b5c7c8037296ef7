"""What a policy at work leaves beside its decisions: versions, audits, outcomes and review."""

from db.database import IN_STUDY
from runner.output.document import Finding, Section, counted, listed
from runner.report.source import Cell, percent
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
    _new_labels(study, section)
    if study.plan["purpose"] == "log":
        _versions(study, section)
    if study.source.database.may_have_rows("labels"):
        _outcomes(study, section)


def _versions(study: ReportedStudy, section: Section) -> None:
    found = study.source.query(f"FROM policy_versions WHERE {IN_STUDY} ORDER BY loaded_at")
    # Drift tells of the version that is at work.
    for row in found.rows[:-1]:
        if row["fell_back_at"]:
            section.note(
                f"The live audit stopped version {row['policy_version']} at "
                f"{row['fell_back_at']:%Y-%m-%d %H:%M} UTC. If it is loaded again, its last stage "
                "decides everything."
            )
    columns: dict[str, Cell] = {"version": "policy_version", "policy": "policy", "cases": "decided"}
    is_audited = any(row["audited"] for row in found.rows)
    if is_audited:
        columns |= {"promised agreement": percent("agreement")}
        columns |= {"audited": "audited", "disagreed": "disagreed"}
    if is_audited or len(found.rows) > 1:
        section.add(found.exhibit("Versions", columns, note="The last is the one loaded last."))


def _outcomes(study: ReportedStudy, section: Section) -> None:
    for row in study.rows(f"""
        SELECT question, count(*) AS cases,
            count(*) FILTER (answer IS DISTINCT FROM label) AS misses
        FROM _added_labels LEFT JOIN _applied USING (run, study, case_id, question)
        WHERE {IN_STUDY} AND picked = 'outcome' GROUP BY question ORDER BY question"""):
        on = f" on {row['question']}" if len(study.plan["questions"]) > 1 else ""
        missed = ""
        if study.plan["purpose"]:
            missed = f", and the policy had missed {row['misses']:,} of them"
        command = study.source.command("label", "--run", study.run, "--by", "random")
        section.note(
            f"Outcomes{on} came back for {counted(row['cases'], 'case')}{missed}. Mistakes come "
            f"back more often, so that is no accuracy. Label a fair sample: {command}"
        )


def _new_labels(study: ReportedStudy, section: Section) -> None:
    if found := study.rows(f"""
        SELECT min(new) AS label, count(DISTINCT case_id) AS cases FROM (
            SELECT case_id, options, unnest(CASE WHEN kind = 'multi'
                THEN TRY_CAST(TRY_CAST(label AS JSON) AS VARCHAR[]) ELSE [label] END) AS new
            FROM _added_labels JOIN study_questions USING (run, study, question) WHERE {IN_STUDY}
        ) WHERE NOT list_contains(options, new) GROUP BY lower(new) ORDER BY cases DESC, label"""):
        names = listed(f"{row['label'][:60]!r} ({row['cases']:,})" for row in found)
        section.warnings.append(f"Some labels are no option, so each case is a miss: {names}.")


def review_queue(study: ReportedStudy, section: Section) -> None:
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
        section.next_steps.append(f"Decide the rows that wait for review: {_review_command(study)}")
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


def _review_command(study: ReportedStudy) -> str:
    which = [study.name] if study.named else []
    output = [] if study.plan["purpose"] == "log" else ["--output", "final.csv"]
    flags = ["--run", study.run, "--by", "review", *output]
    return study.source.command("label", *which, *flags)
