"""What went wrong in a study, and what its scores leave out or overstate."""

from db.database import IN_STUDY
from runner.output import figures
from runner.output.document import Section, listed, sentences
from runner.output.tables import Row
from runner.report.study.reading import ReportedStudy, stratum_of

MOST_FAILURES_TOLD = 5
_MOST_ERROR_CHARS = 200


def went_wrong(study: ReportedStudy, section: Section) -> None:
    failing = [row for row in study.arms.rows if row["failed"]]
    section.missed_check |= any(row["failed"] == row["decided"] for row in failing)
    for row in failing[:MOST_FAILURES_TOLD]:
        fate = "go to review" if study.plan["purpose"] else "count as wrong"
        section.problems.append(
            sentences(
                f"{row['arm']} failed on {row['failed']:,} of {row['decided']:,} decisions, which",
                "gave no label." if row["judge"] else f"{fate}.",
                f"For example: {row['example_error'][:_MOST_ERROR_CHARS].rstrip('.')}.",
                "Tracebacks are in the view `decisions`." if row["raised"] else None,
            )
        )
    if others := listed(
        f"{row['arm']} on {row['failed']:,} of {row['decided']:,}"
        for row in failing[MOST_FAILURES_TOLD:]
    ):
        section.problems.append(f"Other arms failed too: {others}.")
    if behind := listed(
        f"{row['arm']} has not attempted {row['planned'] - row['decided']:,} of {row['planned']:,}"
        for row in study.arms.rows
        if row["decided"] < (row["planned"] or 0)
        and not study.plan["purpose"]
        and not row["by_person"]
    ):
        section.problems.append(
            f"Decisions are missing, so arms may be scored on different cases: {behind}."
        )


def left_out(study: ReportedStudy, section: Section) -> None:
    if truthful := listed(sorted(study.saw_truth)):
        section.warnings.append(
            f"Saw the truth: {truthful}. Such a score shows what fixing a step would gain, not "
            "what a model can do, and no comparison counts it."
        )
    people = [row["arm"] for row in study.arms.rows if row["by_person"]]
    if people and study.rows("FROM _runs WHERE run = $run AND simulated LIMIT 1"):
        section.warnings += [
            f"{arm} is a real person, and the other arms are simulated." for arm in people
        ]
    section.warnings += study.unfair_sets.values()
    if disputed := sum(each["cases"] for each in study.plan["strata"] or () if each["disputed"]):
        section.note(f"Disputed cases, which are counted apart: {disputed:,}.")
    [cases] = study.rows(f"""
        SELECT count(*) FILTER (labels = []) AS blank,
            count(*) FILTER (list_bool_or(list_transform(labels, lambda l: len(l.also) > 0)))
                AS with_several
        FROM _cases WHERE {IN_STUDY}""")
    if several := cases["with_several"]:
        section.note(
            f"Cases with a list of labels, of which any one is right: {several:,}. If all of "
            "a list apply at once, add --multi."
        )
    if cases["blank"]:
        _unscored(study, section)


def _unscored(study: ReportedStudy, section: Section) -> None:
    [unlabelled] = study.rows(f"""
        SELECT count(*) FILTER (quoted IS NOT TRUE) AS n, count(*) FILTER (quoted) AS quoted,
            min(case_id, 3) FILTER (quoted) AS quoted_ids
        FROM (FROM _cases WHERE {IN_STUDY} AND labels = [] AND NOT disputed)
        ANTI JOIN _added_labels USING (run, study, case_id)
        ANTI JOIN (FROM _standing_decisions WHERE {IN_STUDY} AND judge) USING (case_id)""")
    if unlabelled["quoted"]:
        section.warnings.append(
            "Cases whose text is in the study's wording, which like training cases are not "
            f"scored: {unlabelled['quoted']:,} (such as {listed(unlabelled['quoted_ids'])})."
        )
    if unlabelled["n"] and (study.accuracy.rows or not study.plan["purpose"]):
        section.note(f"Cases with no label, which are not scored: {unlabelled['n']:,}.")


def no_better_than_guessing(study: ReportedStudy, section: Section) -> None:
    """In the split, cohort and labels of the finding, for every question."""
    focus = study.focus
    weak: dict[str, tuple[Row, list[str]]] = {}
    for row in study.accuracy.rows:
        usual = study.commonest.get(stratum_of(row))
        if stratum_of(row)[1:] != (focus.label_set, focus.split, focus.cohort) or not usual:
            continue
        if (
            usual["labels"] > 1
            and row["errors"] < row["n"]
            and row["accuracy"] <= usual["share"] + 1e-9
        ):
            weak.setdefault(row["question"], (usual, []))[1].append(row["arm"])
    for question, (usual, arms) in list(weak.items())[:MOST_FAILURES_TOLD]:
        on = f" on {question}" if len(study.plan["questions"]) > 1 else ""
        section.warnings.append(
            f"{listed(arms)} did no better{on} than always answering {usual['label'][:60]!r}, "
            f"which scores {figures.percent(usual['share']).text}."
        )
    if others := listed(list(weak)[MOST_FAILURES_TOLD:]):
        section.warnings.append(f"Some arms do no better than that on {others} too.")


def too_sure(study: ReportedStudy, section: Section) -> None:
    if tuned := listed(
        row["arm"]
        for row in study.rows(f"""
            SELECT DISTINCT arm FROM chosen_thresholds
            WHERE {IN_STUDY} AND same_cases AND threshold IS NOT NULL ORDER BY arm""")
    ):
        section.warnings.append(
            f"A threshold for {tuned} was chosen afterwards, on the cases that it is scored on. "
            "Expect it to do worse on new cases."
        )
