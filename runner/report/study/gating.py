"""What each threshold would do for a study. Only the verdict picks one."""

from collections.abc import Sequence
from dataclasses import asdict, replace

from db.database import IN_STUDY
from runner.analysis.coverage import BINS, curves
from runner.output.charts import MOST_SERIES, Axis, Lines, Series
from runner.output.document import Exhibit, Section
from runner.output.tables import Row
from runner.report.source import Cell, QueryRows, interval, number, share
from runner.report.study.reading import ReportedStudy

THRESHOLDS = [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99]
_MOST_SERIES_WITH_INTERVALS = 2


def add(study: ReportedStudy, section: Section) -> None:
    """The curves of the study's first question, by each arm's own measure."""
    if not study.focus.questions:
        return
    focus, question = study.focus, study.focus.questions[0]
    arms = [row["arm"] for row in study.ranked(question)][:MOST_SERIES]
    if not arms:
        return
    whole = study.subject
    subject = replace(
        whole.of_cohort(focus.cohort),
        arms={name: arm for name, arm in whole.arms.items() if name in arms},
        questions={question: whole.questions[question]},
    )
    recorded = study.source.query(
        f"FROM chosen_thresholds WHERE {IN_STUDY} ORDER BY arm, threshold_key, recorded_at"
    )
    coverage, reliability = curves(subject, focus.label_set, THRESHOLDS)
    which = ["--study", study.name, "--question", question, "--label-set", focus.label_set]
    which += ["--cohort", focus.cohort] if study.accuracy.varying("cohort") else []
    command = study.source.command("calibrate", study.run, *which)
    about = f": {question}" if len(study.plan["questions"]) > 1 else ""

    def in_focus(rows: Sequence[Row], flags: str) -> QueryRows:
        kept = [row for row in rows if row["split"] == focus.split]
        return study.in_order(QueryRows(f"{command} {flags}", kept))

    at = " ".join(f"--at {each}" for each in THRESHOLDS)
    section.add(
        _coverage(in_focus([asdict(row) for row in coverage], at), about),
        _reliability(in_focus([asdict(row) for row in reliability], f"--bins {BINS}"), about),
        _chosen(recorded),
    )


def _gated(row: Row) -> str:
    return f"{row['arm']} ({row['measure']})"


def _coverage(found: QueryRows, about: str) -> Exhibit | None:
    lines = found.where(lambda row: row["accepted"]).grouped(_gated)
    spans = len(lines) <= _MOST_SERIES_WITH_INTERVALS
    series = [
        Series(
            name,
            [(row["coverage"], 1 - row["accuracy"]) for row in rows],
            [(1 - row["ci_high"], 1 - row["ci_low"]) for row in rows if spans],
        )
        for name, rows in lines.items()
    ]
    columns: dict[str, Cell] = {
        "arm": _gated,
        "threshold": "threshold",
        "accepted": share("accepted"),
        "right among them": share("correct", "accepted"),
        "95% interval": interval,
    }
    axes = Axis("Cases accepted", "rate", whole=True), Axis("Wrong of those", "rate")
    chart = Lines(series, *axes)
    return found.exhibit(
        f"Coverage against error{about}",
        columns,
        chart=chart,
        note="A threshold picked from these figures is likely to do worse on new cases.",
        chart_note="Each point is a threshold, and those on the left rest on few cases.",
    )


def _reliability(found: QueryRows, about: str) -> Exhibit | None:
    lines = found.grouped(_gated)
    spans = len(lines) <= _MOST_SERIES_WITH_INTERVALS
    series = [
        Series(
            name,
            [(row["mean"], row["accuracy"]) for row in rows],
            [(row["ci_low"], row["ci_high"]) for row in rows if spans],
        )
        for name, rows in lines.items()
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


def _chosen(found: QueryRows) -> Exhibit | None:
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
