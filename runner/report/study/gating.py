"""What a confidence threshold would do for a study: coverage, reliability and routing."""

import shlex

from runner.output import figures
from runner.output.tables import Row
from runner.report.charts import MOST_SERIES, Axis, Lines, Series, Unit
from runner.report.document import Exhibit, Section
from runner.report.source import Cell, Found, dollars, interval, number, percent, share, time
from runner.report.study.reading import Study

THRESHOLDS = [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99]
_MOST_SERIES_WITH_INTERVALS = 2
_FOCUS = "study = $study AND question = $question AND label_set = $label_set AND split = $split"
_COST_AXES: dict[str, tuple[str, Unit]] = {
    "cost_per_100_usd": ("Cost per 100 cases", "usd"),
    "time_ms": ("Mean time per case", "ms"),
    "arms_asked": ("Arms asked per case", "number"),
}


def add(study: Study, section: Section) -> None:
    """For the study's first question."""
    if not study.focus.questions:
        return
    question = study.focus.questions[0]
    about = f": {question}" if len(study.plan["questions"]) > 1 else ""
    source = study.focused().given(question=question)
    bins = source.query(f"""
        FROM reliability WHERE run = $run AND measure IN ('confidence', 'probability')
            AND {_FOCUS}
        QUALIFY measure = min(measure) OVER (PARTITION BY arm) ORDER BY arm, low""")
    bins = study.in_order(bins.where(lambda row: row["arm"] not in study.saw_truth))
    curves = [
        source.given(arm=rows[0]["arm"], measure=rows[0]["measure"], at=THRESHOLDS).text(
            "FROM coverage_curve($run, $arm, $measure, $at)"
        )
        for rows in list(bins.grouped("arm").values())[:MOST_SERIES]
    ]
    if curves:
        every = "\n    UNION ALL ".join(curves)
        where = source.text(f"WHERE {_FOCUS} ORDER BY arm, threshold")
        covered = source.query(f"SELECT *, 1 - accuracy AS error FROM (\n    {every}\n) {where}")
        section.add(_coverage(study.in_order(covered), about), _reliability(bins, about))
    section.add(*_frontier(study, question, about), _chosen(study))


def _gated(row: Row) -> str:
    return f"{row['arm']} ({row['measure']})"


def _coverage(found: Found, about: str) -> Exhibit | None:
    curves = found.where(lambda row: row["accepted"]).grouped(_gated)
    spans = len(curves) <= _MOST_SERIES_WITH_INTERVALS
    series = [
        Series(
            name,
            [(row["coverage"], row["error"]) for row in rows],
            [(1 - row["ci_high"], 1 - row["ci_low"]) for row in rows if spans],
        )
        for name, rows in curves.items()
    ]
    columns: dict[str, Cell] = {
        "arm": _gated,
        "threshold": "threshold",
        "accepted": share("accepted"),
        "right among them": share("correct", "accepted"),
        "95% interval": interval,
    }
    chart = Lines(
        series, Axis("Cases accepted", "rate", whole=True), Axis("Wrong of those", "rate")
    )
    return found.exhibit(
        f"Coverage against error{about}",
        columns,
        chart=chart,
        note="A threshold picked from these figures is likely to do worse on new cases.",
        chart_note="Each point is a threshold, and those on the left rest on few cases.",
    )


def _reliability(found: Found, about: str) -> Exhibit | None:
    curves = found.grouped(_gated)
    spans = len(curves) <= _MOST_SERIES_WITH_INTERVALS
    series = [
        Series(
            name,
            [(row["mean"], row["accuracy"]) for row in rows],
            [(row["ci_low"], row["ci_high"]) for row in rows if spans],
        )
        for name, rows in curves.items()
    ]
    columns: dict[str, Cell] = {
        "arm": _gated,
        "band": lambda row: f"{row['low']:.1f}-{row['high']:.1f}",
        "mean": number("mean"),
        "right": share("correct"),
        "95% interval": interval,
    }
    axes = Axis("How sure the arm was", "rate", whole=True), Axis("Right", "rate", whole=True)
    note = "Under the diagonal is overconfident. A point may rest on few answers: see the table."
    chart = Lines(series, *axes, diagonal=True)
    return found.exhibit(f"Reliability{about}", columns, chart=chart, chart_note=note)


def _frontier(study: Study, question: str, about: str) -> list[Exhibit | None]:
    from runner.analysis.frontier import frontier_rows

    rows = frontier_rows(
        study.source.database, study.run, study.name, question, study.focus.label_set
    )
    if not rows:
        return []
    for row in rows:
        bounds = study.source.given(k=row["accuracy"] * row["cases"], n=row["cases"])
        row |= bounds.rows("SELECT cp_lower($k, $n) AS ci_low, cp_upper($k, $n) AS ci_high")[0]
    which = ["--study", study.name, "--question", question, "--label-set", study.focus.label_set]
    command = shlex.join(["runner", "route", study.run, *which])
    axis = rows[0]["axis"]
    series = [
        Series(row["policy"], [(row[axis], row["accuracy"])], [(row["ci_low"], row["ci_high"])])
        for row in rows
    ]
    if len(series) > MOST_SERIES:
        series = [Series("policies, as in the table", [each.points[0] for each in series])]
    chart = Lines(series, Axis(*_COST_AXES[axis], log=True), Axis("Right", "rate"))
    columns: dict[str, Cell] = {
        "policy": "policy",
        "right": share("correct"),
        "95% interval": interval,
        "when chosen": percent("chosen_accuracy"),
        "misses no person saw": "unseen_misses",
        "handed on": share("handed_on"),
        "cost per 100": dollars("cost_per_100_usd"),
        "time per case": time("time_ms"),
        "person's time per 100": lambda row: figures.duration(
            60 * row["person_minutes_per_100"] if row["person_minutes_per_100"] else None
        ),
    }
    found, title = Found(command, rows), f"Routing frontier{about}"
    note = (
        "The ways to combine the arms that, on the cases that chose them, no other beat on both "
        f"accuracy and {_COST_AXES[axis][0].lower()}. {rows[0]['how']}"
    )
    return [
        found.exhibit(title, chart=chart, note=rows[0]["how"]) if len(rows) > 1 else None,
        found.exhibit(f"Routing policies{about}", columns, note=note),
    ]


def _chosen(study: Study) -> Exhibit | None:
    found = study.source.query(
        "FROM chosen_thresholds WHERE run = $run AND study = $study ORDER BY arm, threshold_key"
    )
    columns: dict[str, Cell] = {
        "arm": "arm",
        "for": "threshold_key",
        "measure": "measure",
        "threshold": "threshold",
        "rule": "rule",
        "chosen on": "chosen_on",
        "scored on": lambda row: "the same cases" if row["same_cases"] else row["scored_on"],
        "reason": "reason",
    }
    return found.exhibit("Thresholds chosen from this run", columns)
