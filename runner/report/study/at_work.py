"""A policy at work: what it answered, how far it agrees with the old path, and how that moves."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace

from db.database import IN_STUDY
from policy.drift import quantile
from runner.analysis import drift
from runner.analysis.profile import APPLIED, WHOLE, profiles
from runner.analysis.subject import Subject
from runner.output import figures
from runner.output.charts import Axis, Lines, Series, Unit
from runner.output.document import Exhibit, Finding, Section, counted
from runner.output.tables import Table
from runner.report.commands.drift import section as drift_section
from runner.report.commands.profile import per_1000, tables
from runner.report.source import Cell, StoreQueries, interval, percent, share
from runner.report.study.reading import ReportedStudy
from specs.errors import UserError
from specs.files.policy_folder import Counts, QuestionCounts

MOST_DIFFERENCES = 20
_MOST_LINES = 6


def add(study: ReportedStudy, section: Section) -> None:
    if not study.plan["purpose"] or not any(row["decided"] for row in study.arms.rows):
        return
    subject = study.subject
    if (found := profiles(subject, APPLIED, by_rows=True).get(WHOLE)) is None:
        return
    expected = drift.expected_of(subject)
    columns = {"rows": found} | ({"expected": expected} if expected else {})
    sql = study.source.text(APPLIED)
    section.add(*(Exhibit(t.title, sql=sql, table=t) for t in tables(columns, spend=False)))
    [spent] = study.rows(f"""
        SELECT count(*) AS texts, sum("rows") AS "rows", known_sum(cost_usd) AS usd
        FROM (SELECT DISTINCT case_id, "rows", cost_usd FROM applied WHERE {IN_STUDY})""")
    cost = {
        "rows": spent["rows"],
        "different texts": spent["texts"],
        "cost": figures.dollars(spent["usd"]),
    }
    if expected and (usual := per_1000(expected)) is not None:
        cost["expected"] = figures.dollars(usual * spent["texts"] / 1000)
    section.add(Exhibit("Cost of these answers", sql=sql, table=Table.of("", [cost])))
    if any(arm.kind == "current" for arm in subject.arms.values()):
        agreement(study.source, section)
    if not study.brief:
        _drift(study, subject, section)
        _over_time(study, subject, section)


def agreement(source: StoreQueries, section: Section) -> None:
    found = source.query(f"FROM shadow_agreement WHERE {IN_STUDY} ORDER BY question")
    for row in found.rows:
        on = f" on {row['question']}" if len(found.rows) > 1 else ""
        section.findings.append(
            Finding(
                f"The policy agrees with the old path{on} in "
                f"{figures.percent(row['agreement'], 1).text} of {counted(row['cases'], 'case')}.",
                f"The 95% interval is {interval(row).text}. That is not accuracy: where they "
                "differ, either may be right.",
            )
        )
    columns: dict[str, Cell] = {
        "question": "question",
        "agreed": share("agreed", "cases"),
        "95% interval": interval,
    }
    section.add(found.exhibit("Agreement with the old path", columns, records=found.rows))
    differing = source.query(f"""
        SELECT *, left(state ->> '$', 80) AS text
        FROM shadowed JOIN cases USING (run, study, case_id)
        WHERE {IN_STUDY} AND NOT agrees ORDER BY probability DESC NULLS LAST, case_id
        LIMIT {MOST_DIFFERENCES}""")
    columns = {
        "case": "case_id",
        **differing.varying("question"),
        "old path": "current",
        "policy": "answer",
    }
    columns |= {"probability": percent("probability"), "text": "text"}
    note = "The surest first. The view `shadowed` has them all."
    section.add(differing.exhibit("Where they differ", columns, note=note))


def _drift(study: ReportedStudy, subject: Subject, section: Section) -> None:
    try:
        found = drift_section(drift.watch(subject), "table")
    except UserError as error:
        section.note(f"Drift was not tested: {error}.")
        return
    command = study.source.command("drift", study.run)
    section.extend(replace(found, exhibits=[replace(each, sql=command) for each in found.exhibits]))


def _over_time(study: ReportedStudy, subject: Subject, section: Section) -> None:
    period, periods = "day", profiles(subject, APPLIED, period="day")
    if len(periods) < 2:
        period, periods = "hour", profiles(subject, APPLIED, period="hour")
    if len(periods) < 2:
        return
    command = study.source.command("drift", study.run, "--by", period)
    question = next(iter(subject.questions))
    seen = {
        name: each.questions[question]
        for name, each in periods.items()
        if question in each.questions
    }
    last = list(seen.values())[-1]

    def shares(count: Callable[[QuestionCounts], int]) -> list[float | None]:
        return [count(each) / each.cases for each in seen.values()]

    def of_each(counts: Callable[[QuestionCounts], Counts]) -> dict[str, list[float | None]]:
        names = [name for name, _ in Counter(counts(last)).most_common(_MOST_LINES)]
        return {n: [counts(each).get(n, 0) / each.cases for each in seen.values()] for n in names}

    def middle(counts: Mapping[str, int], at: float) -> float | None:
        return quantile(dict(counts), at) if counts else None

    charts: list[tuple[str, Unit, Mapping[str, list[float | None]]]] = [
        (
            "Review and errors",
            "rate",
            {"sent to review": shares(lambda s: s.review), "no answer": shares(lambda s: s.errors)},
        ),
        ("Each stage's share", "rate", of_each(lambda s: s.stages)),
        ("The commonest answers", "rate", of_each(lambda s: s.answers)),
        (
            "Probability",
            "rate",
            {
                name: [middle(s.sureness, at) for s in seen.values()]
                for name, at in (("median", 0.5), ("lowest tenth", 0.1))
            },
        ),
        ("Time", "ms", {"median": [middle(periods[name].time_ms, 0.5) for name in seen]}),
        ("Cost of 1,000", "usd", {"cost": [per_1000(periods[name]) for name in seen]}),
    ]
    across = Axis(f"{period.capitalize()}s with traffic, from {next(iter(seen))}")
    for title, unit, lines in charts:
        points = {
            name: [(x, y) for x, y in enumerate(ys) if y is not None] for name, ys in lines.items()
        }
        if series := [Series(name, own) for name, own in points.items() if own]:
            rows = [
                {period: when} | {name: _shown(unit, ys[x]) for name, ys in lines.items()}
                for x, when in enumerate(seen)
            ]
            chart = Lines(series, across, Axis(title, unit))
            section.add(
                Exhibit(f"{title}, by {period}", sql=command, table=Table.of("", rows), chart=chart)
            )


def _shown(unit: Unit, value: float | None) -> object:
    if unit == "rate":
        return figures.percent(value, 1)
    return figures.milliseconds(value) if unit == "ms" else figures.dollars(value)
