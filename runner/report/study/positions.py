"""The tables of a study of Othello positions."""

from db.database import IN_STUDY
from runner.output.document import Exhibit, Section
from runner.report.source import (
    Cell,
    QueryRows,
    dollars,
    interval,
    number,
    p_value,
    percent,
    share,
)
from runner.report.study import accuracy
from runner.report.study.reading import ReportedStudy


def add(study: ReportedStudy, section: Section) -> None:
    players = study.source.query(f"""
        SELECT q.*, ci_low, ci_high FROM position_quality q
        LEFT JOIN accuracy USING (run, study, arm, split)
        WHERE {IN_STUDY} ORDER BY split, mean_loss, arm""")
    pairs = study.source.query(f"""
        SELECT a.*, only_a, only_b, p_value FROM position_agreement a
        LEFT JOIN comparisons USING (run, study, arm_a, arm_b, split)
        WHERE {IN_STUDY} ORDER BY split, arm_a, arm_b""")
    scored = players.where(lambda row: row["scored"])
    quality: _Columns = [
        ("player", "arm", "arm"),
        ("n", "n", "scored"),
        ("perfect", "perfect_rate", percent("perfect_rate")),
        ("95% interval", "interval", interval),
        ("perfect by chance", "chance_rate", percent("chance_rate")),
        ("discs lost", "mean_loss", number("mean_loss")),
        ("lost by chance", "chance_loss", number("chance_loss")),
        ("winning", "winning", "winning"),
        ("thrown away", "thrown_wins", "thrown_wins"),
    ]
    charges: _Columns = [
        ("player", "arm", "arm"),
        ("n", "n", "n"),
        ("errors", "errors", "errors"),
        ("handed off", "handed_off", "handed_off"),
        ("median time", "p50_ms", study.time("p50_ms")),
        ("p95 time", "p95_ms", study.time("p95_ms")),
        ("per 1,000", "cost_per_1000_usd", dollars("cost_per_1000_usd")),
    ]
    agreement: _Columns = [
        ("a", "arm_a", "arm_a"),
        ("b", "arm_b", "arm_b"),
        ("same move", "agreement", share("same")),
        ("only a perfect", "only_a_perfect", "only_a"),
        ("only b perfect", "only_b_perfect", "only_b"),
        ("p", "p_value", p_value("p_value")),
    ]
    if not study.brief:
        drawn = accuracy.chart(study, study.accuracy, "cohort")
        section.add(
            study.accuracy.exhibit("Perfect moves", chart=drawn, note="With 95% intervals.")
        )
    section.add(
        _exhibit("Move quality", scored, quality),
        _exhibit("Time and cost", players, charges),
        _exhibit("Agreement", pairs, agreement),
    )
    if scored.rows:
        section.note(
            "Any best move is perfect, and loss is in discs a move; an error counts as the worst "
            "legal move. The chance columns are a random choice in the same positions."
        )


_Columns = list[tuple[str, str, Cell]]
"""Each column's heading for people, its name for programs, and its cell."""


def _exhibit(title: str, found: QueryRows, columns: _Columns) -> Exhibit | None:
    if any(row["split"] != "all" for row in found.rows):
        columns = [("split", "split", "split"), *columns]
    records = found.records({name: cell for _, name, cell in columns})
    return found.exhibit(title, {heading: cell for heading, _, cell in columns}, records=records)
