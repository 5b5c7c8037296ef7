"""What a study shows, in words that claim no more than the numbers do."""

from collections.abc import Sequence

from runner import figures
from runner.report.document import Finding, counted, listed
from runner.report.match_findings import ALPHA
from runner.report.source import Row, interval, p_phrase
from runner.report.study import Study

_VERDICT = "Verdict for "


def findings(study: Study, comparisons: Sequence[Row], verdict: Sequence[str]) -> list[Finding]:
    found = [_finding(study, question, comparisons) for question in study.questions]
    if not found:
        name = study.results.study
        decided = any(row["decided"] for row in study.arms.rows)
        found = [
            Finding(f"Nothing in {name} is scored.", "No decided case has a label.")
            if decided
            else Finding(f"No case of {name} has been decided.")
        ]
    if verdicts := [line for line in verdict if line.startswith(_VERDICT)]:
        provisos = [line for line in verdict if not line.startswith(_VERDICT)]
        found.append(Finding(" ".join(verdicts), " ".join(provisos)))
    return found


def _finding(study: Study, question: str, comparisons: Sequence[Row]) -> Finding:
    def concerned(rows: Sequence[Row]) -> list[Row]:
        return [row for row in rows if study.in_focus(row) and row["question"] == question]

    scope = [
        *([f"in {study.results.study}"] if study.results.named else []),
        *([f"for {question}"] if len(study.results.plan["questions"]) > 1 else []),
        *study.qualifiers,
    ]
    where = f" {', '.join(scope)}" if scope else ""
    ranked = sorted(
        (row for row in concerned(study.accuracy.rows) if row["n"] and not row["saw_truth"]),
        key=lambda row: (-row["accuracy"], -row["cases"], row["arm"]),
    )
    if not ranked:
        return Finding(f"Every arm that is scored{where} saw the truth, so its score is a what-if.")
    best, *others = ranked
    if not others:
        claim = f"{best['arm']} {_score(study, best)}{where}."
        return Finding(claim, f"{_sureness(best)} {_speed_and_cost(study, ranked)}".strip())
    leads = _leads(best["arm"], concerned(comparisons))
    beaten = [row["arm"] for row in others if row["arm"] in leads]
    level = [row["arm"] for row in others if row["arm"] not in leads]
    if level:
        claim = f"This run cannot tell {best['arm']} from {listed(level, 'or')}{where}."
    else:
        claim = f"{best['arm']} was right more often than {listed(beaten)}{where}."
    scores = [
        f"{row['arm']} {_score(study, row)} (95% interval {interval(row).text})"
        for row in ranked[:2]
    ]
    evidence = [f"{'; '.join(scores)}."]
    if beaten:
        weakest = p_phrase(max(leads[arm] for arm in beaten))
        test = f"corrected {weakest}" if len(others) > 1 else weakest
        evidence.append(
            f"The lead of {best['arm']} over {listed(beaten)} is more than chance explains "
            f"({test}{' at most' * (len(beaten) > 1 and '=' in test)})."
        )
    evidence.append(_speed_and_cost(study, ranked[:2]))
    return Finding(claim, " ".join(evidence).strip())


def _leads(best: str, comparisons: Sequence[Row]) -> dict[str, float]:
    """The arms that `best` beats on the cases that they share, with the corrected p-value."""
    leads = {}
    for row in comparisons:
        for own, other in ("ab", "ba"):
            ahead = row[f"arm_{own}"] == best and row[f"only_{own}"] > row[f"only_{other}"]
            if ahead and row["p_holm"] < ALPHA:
                leads[row[f"arm_{other}"]] = row["p_holm"]
    return leads


def _score(study: Study, row: Row) -> str:
    rate = figures.percent(row["accuracy"]).text
    if study.of_positions:
        return f"chose a perfect move in {rate} of {counted(row['cases'], 'position')}"
    return f"was right on {rate} of {counted(row['cases'], 'case')}"


def _sureness(row: Row) -> str:
    return f"The 95% interval is {interval(row).text}. No other arm was scored to compare it with."


def _speed_and_cost(study: Study, arms: Sequence[Row]) -> str:
    totals = {row["arm"]: row for row in study.arms.rows}
    parts = []
    for row in filter(None, (totals.get(arm["arm"]) for arm in arms)):
        cost = row["cost_per_1000_usd"]
        price = "an unknown cost" if cost is None else f"{figures.dollars(cost).text} per 1,000"
        if row["p50_ms"] is not None:
            median = figures.milliseconds(row["p50_ms"]).text
            parts.append(f"{row['arm']} took a median {median} a decision at {price}")
        elif cost is not None:
            parts.append(f"{row['arm']} cost {price}")
    return f"{'; '.join(parts)}." if parts else ""


def warnings(study: Study, *, simulated: bool) -> list[str]:
    arms, strata = study.arms.rows, study.results.plan["strata"] or ()
    said = []
    if behind := listed(
        f"{row['arm']} has made {row['decided']:,} of {row['planned']:,}"
        for row in arms
        if row["decided"] < (row["planned"] or 0)
    ):
        said.append(f"Decisions are missing, so arms may be scored on different cases: {behind}.")
    if failed := listed(
        f"{row['failed']:,} of {row['decided']:,} by {row['arm']}" for row in arms if row["failed"]
    ):
        said.append(f"Decisions that failed count as wrong: {failed}.")
    if truthful := listed(sorted(study.results.saw_truth)):
        said.append(
            f"Saw the truth: {truthful}. Such a score is a what-if that shows what fixing a step "
            "would gain, and the finding leaves it out."
        )
    if simulated and (people := listed(row["arm"] for row in arms if row["by_person"])):
        said.append(f"The decisions of {people} are a real person's. The other arms are simulated.")
    if disputed := sum(each["cases"] for each in strata if each["disputed"]):
        said.append(f"No score counts the {counted(disputed, 'case')} whose label is disputed.")
    cohorts = sorted({each["cohort"] for each in strata if each["split"] == study.split})
    if len(cohorts) > 1:
        said.append(
            f"The finding pools the cohorts {listed(cohorts)}. Accuracy by cohort has them apart."
        )
    if study.of_positions and study.source.rows("""
        SELECT 1 FROM cases WHERE run = $run AND study = $study
        HAVING count(case_group) > count(DISTINCT case_group)"""):
        said.append("Some positions come from the same game, so the intervals may be too narrow.")
    if tuned := listed(
        row["arm"]
        for row in study.source.rows("""
            SELECT DISTINCT arm FROM chosen_thresholds
            WHERE run = $run AND study = $study AND same_cases AND threshold IS NOT NULL
            ORDER BY arm""")
    ):
        said.append(
            f"A threshold for {tuned} was chosen afterwards, on the cases that it is scored on. "
            "Expect it to do worse on new cases."
        )
    return said
