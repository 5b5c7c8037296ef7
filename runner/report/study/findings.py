"""What a study shows, in words that claim no more than the numbers do."""

from collections.abc import Sequence

from runner.analysis.statistics import SIGNIFICANCE
from runner.output import figures
from runner.output.document import Finding, Section, counted, listed
from runner.output.tables import Row
from runner.report.source import decimals_for, interval, p_phrase, price_phrase
from runner.report.study.reading import ReportedStudy, stratum_of


def add(study: ReportedStudy, section: Section) -> None:
    section.findings += [_finding(study, question) for question in study.focus.questions]
    if study.focus.questions:
        return
    if study.plan["purpose"]:
        decided = max(row["decided"] for row in study.arms.rows)
        finding = Finding(
            f"{study.name} decided {counted(decided, 'case')}.", "None has a fair label yet."
        )
    elif any(row["decided"] for row in study.arms.rows):
        finding = Finding(f"Nothing in {study.name} is scored.", "No decided case has a label.")
    else:
        finding = Finding(f"No case of {study.name} has been decided.")
    section.findings.append(finding)


def _finding(study: ReportedStudy, question: str) -> Finding:
    where = f" on {question}" if len(study.plan["questions"]) > 1 else ""
    where += study.where
    scope = f"Scored {', '.join(study.qualifiers)}." if study.qualifiers else ""
    ranked = study.ranked(question)
    if not ranked:
        return Finding(f"Every arm that is scored{where} saw the truth, so its score is a what-if.")
    best, *others = (row["arm"] for row in ranked)
    if not others:
        claim = f"{best} {_score(study, ranked[0])}{where}{_unless_guessing(study, ranked[0])}."
        evidence = [f"The 95% interval is {interval(ranked[0]).text}."]
    else:
        pairs = study.about(question, study.comparisons.rows)
        leads = _leads(best, pairs)
        # An arm that attempted other cases can score highest, yet lose on those that are shared.
        ahead = [arm for arm in others if best in _leads(arm, pairs)]
        level = [arm for arm in others if arm not in leads]
        failing = [row for row in ranked[1:] if _failures_explain(best, row, pairs)]
        if not level:
            claim = f"{best} was right more often than {listed(others, most=4)}{where}"
            if failing:
                claim += (
                    f", but the failures of {listed(row['arm'] for row in failing)} could explain "
                    "it"
                )
            claim += f"{_unless_guessing(study, ranked[0])}."
        elif len({row["cases"] for row in ranked}) > 1 and not leads:
            claim = f"The arms decided different cases, too few of them shared to rank them{where}."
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
        evidence += [
            f"{row['arm']} failed on {row['errors']:,} of {row['n']:,}, and was right on "
            f"{row['correct']:,} of the {row['n'] - row['errors']:,} that it answered."
            for row in failing
            if row["arm"] in leads
        ]
        if ahead:
            evidence.append(f"On the cases that they share, {listed(ahead)} beat {best}.")
    if (usual := study.commonest.get(stratum_of(ranked[0]))) and not study.of_positions:
        share = figures.percent(usual["share"]).text
        evidence.append(f"Always giving the commonest label scores {share}.")
    evidence += [_speed_and_cost(study, ranked[:2]), scope]
    return Finding(claim, " ".join(filter(None, evidence)))


def _failures_explain(best: str, other: Row, comparisons: Sequence[Row]) -> bool:
    """Whether the lead could be chance, had the other arm been right wherever it failed."""
    for row in comparisons if other["errors"] else ():
        if {row["arm_a"], row["arm_b"]} == {best, other["arm"]} and row["ci_low"] is not None:
            least = row["ci_low"] if row["arm_a"] == best else -row["ci_high"]
            return bool(other["errors"] / other["n"] >= least)
    return False


def _unless_guessing(study: ReportedStudy, row: Row) -> str:
    usual = study.commonest.get(stratum_of(row))
    if study.of_positions or not usual or row["accuracy"] > usual["share"] + 1e-9:
        return ""
    return ", which is no better than always giving the commonest label"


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
        why = ", given how many pairs are compared" if is_corrected else ""
        said.append(f"Any gap between {best} and {listed(level, 'or')} could be chance{why}.")
    return " ".join(said)


def _leads(best: str, comparisons: Sequence[Row]) -> dict[str, float]:
    """The arms that `best` beats on the cases that they share, with the corrected p-value."""
    leads = {}
    for row in comparisons:
        if row["p_holm"] is not None and row["p_holm"] < SIGNIFICANCE:
            winner, loser = ("arm_a", "arm_b") if row["difference"] > 0 else ("arm_b", "arm_a")
            if row[winner] == best:
                leads[row[loser]] = row["p_holm"]
    return leads


def _score(study: ReportedStudy, row: Row) -> str:
    rate = figures.percent(row["accuracy"], decimals_for(row)).text
    if study.of_positions:
        return f"chose a perfect move in {rate} of {counted(row['cases'], 'position')}"
    return f"was right on {rate} of {counted(row['cases'], 'case')}"


def _speed_and_cost(study: ReportedStudy, arms: Sequence[Row]) -> str:
    totals = {row["arm"]: row for row in study.arms.rows}
    parts = []
    for row in filter(None, (totals.get(arm["arm"]) for arm in arms)):
        cost = row["cost_per_1000_usd"]
        price = price_phrase(cost, "per 1,000")
        if row["p50_ms"] is not None:
            median = study.time("p50_ms")(row).text
            parts.append(f"{row['arm']} took a median {median} a decision at {price}")
        elif cost is not None:
            parts.append(f"{row['arm']} ran at {price}")
    return f"{'; '.join(parts)}." if parts else ""
