"""What a study shows, in words that claim no more than the numbers do."""

from collections.abc import Sequence

from runner.output import figures
from runner.output.summary import Summary
from runner.output.tables import Table
from runner.report.document import Finding, counted, listed
from runner.report.match_findings import ALPHA
from runner.report.source import Row, decimals_for, interval, p_phrase, price_phrase
from runner.report.study import Study


def findings(study: Study, comparisons: Sequence[Row], verdict: Summary) -> list[Finding]:
    found = [_finding(study, question, comparisons) for question in study.questions]
    if not found:
        name = study.results.study
        decided = any(row["decided"] for row in study.arms.rows)
        found = [
            Finding(f"Nothing in {name} is scored.", "No decided case has a label.")
            if decided
            else Finding(f"No case of {name} has been decided.")
        ]
    return found + [_verdict(study, table, verdict.notes) for table in verdict.tables]


def _verdict(study: Study, limits: Table, notes: Sequence[str]) -> Finding:
    checks = [dict(zip(limits.columns, row, strict=True)) for row in limits.rows]
    failing = {check["arm"] for check in checks if check["result"] != "pass"}
    passing = sorted({check["arm"] for check in checks} - failing)
    where = f" in {study.results.study}" if study.results.named else ""
    notes = sorted(notes, key=lambda note: not note.startswith("Verdict"))
    missing = {check["arm"] for check in checks if check["result"] == "miss"}
    if passing or missing == failing:
        claim = f"{listed(passing) or 'No arm'} met every limit{where}."
    else:
        claim = f"This run cannot tell whether any arm meets every limit{where}."
    return Finding(claim, " ".join(notes))


def _finding(study: Study, question: str, comparisons: Sequence[Row]) -> Finding:
    where = f" on {question}" * (len(study.results.plan["questions"]) > 1)
    where += f" in {study.results.study}" * study.results.named
    scope = f"Scored {', '.join(study.qualifiers)}." if study.qualifiers else ""
    ranked = study.ranked(question)
    if not ranked:
        return Finding(f"Every arm that is scored{where} saw the truth, so its score is a what-if.")
    best, *others = (row["arm"] for row in ranked)
    if not others:
        claim = f"{best} {_score(study, ranked[0])}{where}."
        evidence = [f"The 95% interval is {interval(ranked[0]).text}."]
    else:
        pairs = study.about(question, comparisons)
        leads = _leads(best, pairs)
        # An arm that attempted other cases can score highest, yet lose on those that are shared.
        ahead = [arm for arm in others if best in _leads(arm, pairs)]
        level = [arm for arm in others if arm not in leads]
        if not level:
            claim = f"{best} was right more often than {listed(others, most=4)}{where}."
        elif len(others) == 1:
            claim = f"This run cannot tell whether {best} or {level[0]} is more accurate{where}."
        else:
            claim = f"This run cannot tell which arm is the most accurate{where}."
        scores = "; ".join(
            f"{row['arm']} {_score(study, row)} (95% interval {interval(row).text})"
            for row in ranked[:2]
        )
        is_corrected = len(study.about(question, study.accuracy.rows)) > 2
        rest = [arm for arm in others if arm not in ahead]
        evidence = [f"{scores}.", _sureness(best, rest, leads, is_corrected)]
        if ahead:
            evidence.append(f"On the cases that they share, {listed(ahead)} beat {best}.")
    evidence += [_speed_and_cost(study, ranked[:2]), scope]
    return Finding(claim, " ".join(filter(None, evidence)))


def _sureness(best: str, others: Sequence[str], leads: dict[str, float], is_corrected: bool) -> str:
    beaten = [arm for arm in others if arm in leads]
    level = [arm for arm in others if arm not in leads]
    said = []
    if beaten:
        test = p_phrase(max(leads[arm] for arm in beaten))
        if len(beaten) > 1:
            test = test.replace("=", "≤")
        test = f"corrected {test}" if is_corrected else test
        said.append(
            f"The lead of {best} over {listed(beaten)} is unlikely to be chance (paired, {test})."
        )
    if level:
        why = ", given how many pairs are compared" * is_corrected
        said.append(f"Any gap between {best} and {listed(level, 'or')} could be chance{why}.")
    return " ".join(said)


def _leads(best: str, comparisons: Sequence[Row]) -> dict[str, float]:
    """The arms that `best` beats on the cases that they share, with the corrected p-value."""
    leads = {}
    for row in comparisons:
        if row["p_holm"] is not None and row["p_holm"] < ALPHA:
            winner, loser = ("arm_a", "arm_b") if row["difference"] > 0 else ("arm_b", "arm_a")
            if row[winner] == best:
                leads[row[loser]] = row["p_holm"]
    return leads


def _score(study: Study, row: Row) -> str:
    rate = figures.percent(row["accuracy"], decimals_for(row)).text
    if study.of_positions:
        return f"chose a perfect move in {rate} of {counted(row['cases'], 'position')}"
    return f"was right on {rate} of {counted(row['cases'], 'case')}"


def _speed_and_cost(study: Study, arms: Sequence[Row]) -> str:
    totals = {row["arm"]: row for row in study.arms.rows}
    parts = []
    for row in filter(None, (totals.get(arm["arm"]) for arm in arms)):
        cost = row["cost_per_1000_usd"]
        price = price_phrase(cost, "per 1,000")
        if row["p50_ms"] is not None:
            median = figures.milliseconds(row["p50_ms"]).text
            parts.append(f"{row['arm']} took a median {median} a decision at {price}")
        elif cost is not None:
            parts.append(f"{row['arm']} ran at {price}")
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
        said.append(f"Cases whose label is disputed are not scored: {disputed:,}.")
    if unlabelled := study.source.rows("""
        SELECT count(*) AS n FROM cases ANTI JOIN labels USING (run, study, case_id)
        WHERE run = $run AND study = $study AND NOT disputed""")[0]["n"]:
        said.append(f"Cases with no label are not scored: {unlabelled:,}.")
    cohorts = sorted({each["cohort"] for each in strata if each["split"] == study.split})
    if len(cohorts) > 1:
        said.append(
            f"The finding pools the cohorts {listed(cohorts)}. Accuracy by cohort has them apart."
        )
    if study.focused().rows("""
        SELECT 1 FROM cases WHERE run = $run AND study = $study AND split = $split AND NOT disputed
        HAVING count(case_group) > count(DISTINCT case_group)"""):
        alike = "positions come from one game" if study.of_positions else "cases share a group"
        said.append(f"Some {alike}, so intervals may be too narrow and p-values too small.")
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
