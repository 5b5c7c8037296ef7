"""What went wrong in a study, and what its scores leave out or overstate."""

from runner.report.document import Section, listed, sentences
from runner.report.study.reading import IN_STUDY, Study

MOST_FAILURES_TOLD = 5
_MOST_ERROR_CHARS = 200


def went_wrong(study: Study, section: Section) -> None:
    failing = [row for row in study.arms.rows if row["failed"]]
    for row in failing[:MOST_FAILURES_TOLD]:
        section.problems.append(
            sentences(
                f"{row['arm']} failed on {row['failed']:,} of {row['decided']:,} decisions, "
                + ("which gave no label." if row["judge"] else "which count as wrong."),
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
    ):
        section.problems.append(
            f"Decisions are missing, so arms may be scored on different cases: {behind}."
        )


def left_out(study: Study, section: Section) -> None:
    if truthful := listed(sorted(study.saw_truth)):
        section.warnings.append(
            f"Saw the truth: {truthful}. Such a score shows what fixing a step would gain, not "
            "what a model can do, and no comparison counts it."
        )
    people = [row["arm"] for row in study.arms.rows if row["by_person"]]
    if people and study.source.rows("FROM _runs WHERE run = $run AND simulated LIMIT 1"):
        section.warnings += [
            f"{arm} is a real person, and the other arms are simulated." for arm in people
        ]
    if disputed := sum(each["cases"] for each in study.plan["strata"] or () if each["disputed"]):
        section.note(f"Disputed cases, which are counted apart: {disputed:,}.")
    [unlabelled] = study.source.rows(f"""
        SELECT count(*) AS n FROM (FROM _cases WHERE {IN_STUDY} AND labels = [] AND NOT disputed)
        ANTI JOIN (FROM _standing_decisions WHERE {IN_STUDY} AND judge) USING (case_id)""")
    if unlabelled["n"]:
        section.note(f"Cases with no label, which are not scored: {unlabelled['n']:,}.")


def too_sure(study: Study, section: Section) -> None:
    strata = study.plan["strata"] or ()
    cohorts = sorted({each["cohort"] for each in strata if each["split"] == study.focus.split})
    if len(cohorts) > 1:
        section.warnings.append(
            f"The finding pools the cohorts {listed(cohorts)}. Accuracy has them apart."
        )
    if study.focused().rows(f"""
        SELECT 1 FROM cases WHERE {IN_STUDY} AND split = $split AND NOT disputed
        HAVING count(case_group) > count(DISTINCT case_group)"""):
        alike = "positions come from the same game" if study.of_positions else "cases share a group"
        section.warnings.append(
            f"Some {alike}, so intervals may be too narrow and p-values too small."
        )
    if tuned := listed(
        row["arm"]
        for row in study.source.rows(f"""
            SELECT DISTINCT arm FROM chosen_thresholds
            WHERE {IN_STUDY} AND same_cases AND threshold IS NOT NULL ORDER BY arm""")
    ):
        section.warnings.append(
            f"A threshold for {tuned} was chosen afterwards, on the cases that it is scored on. "
            "Expect it to do worse on new cases."
        )
