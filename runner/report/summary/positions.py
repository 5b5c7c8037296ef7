"""What is printed when a study of positions ends."""

from collections.abc import Callable

from db.database import Database
from runner.output import figures
from runner.output.summary import Summary
from runner.output.tables import Table
from runner.work.case_rows import ALL, Row
from runner.work.othello.grading import discs

_LEGEND = (
    "Any best move is perfect, and loss is in discs a move; an error counts as the worst legal "
    "move. The chance columns are a random choice in the same positions."
)
_SAME_GAME = (
    "Some positions come from the same game. The intervals and p-values take them as independent, "
    "so they may be too sure."
)


def summarise(database: Database, run: str) -> Summary:
    summary = Summary()
    for plan in database.rows(
        "SELECT study, notes FROM _study_plans WHERE run = $run AND arms[1].kind = 'player' "
        "ORDER BY study",
        run=run,
    ):
        _add_study(summary, database, run, plan["study"])
        summary.notes += plan["notes"] or []
    summary.notes = list(dict.fromkeys(summary.notes))
    return summary


def _add_study(summary: Summary, database: Database, run: str, study: str) -> None:
    def rows(sql: str, order: str) -> list[Row]:
        where = "WHERE run = $run AND study = $study"
        return database.rows(f"{sql} {where} ORDER BY {order}", run=run, study=study)

    players = rows(
        "SELECT q.*, ci_low, ci_high FROM position_quality q "
        "LEFT JOIN accuracy USING (run, study, arm, split)",
        "split, mean_loss, arm",
    )
    pairs = rows(
        "SELECT a.*, only_a, only_b, p_value FROM position_agreement a "
        "LEFT JOIN comparisons USING (run, study, arm_a, arm_b, split)",
        "split, arm_a, arm_b",
    )
    has_splits = any(row["split"] != ALL for row in players)

    def add(title: str, source: list[Row], shown: Callable[[Row], Row]) -> None:
        if source:
            table = [({"split": row["split"]} if has_splits else {}) | shown(row) for row in source]
            summary.tables.append(Table.of(f"{study}: {title}", table))

    scored = [row for row in players if row["scored"]]
    add("move quality", scored, _quality)
    add("time and cost", players, _time_and_cost)
    add("agreement", pairs, _agreement)
    if scored:
        summary.notes.append(_LEGEND)
        if database.value(
            "SELECT count(case_group) > count(DISTINCT case_group) FROM cases "
            "WHERE run = $run AND study = $study",
            run=run,
            study=study,
        ):
            summary.notes.append(_SAME_GAME)
    summary.notes += [
        f"{row['arm']} gave no move {row['n']:,} times, such as: {row['error']}"
        for row in database.rows(
            "SELECT arm, count(*) AS n, mode(error) AS error FROM _standing_decisions "
            "WHERE run = $run AND study = $study AND error IS NOT NULL GROUP BY arm ORDER BY arm",
            run=run,
            study=study,
        )
    ]


def _quality(row: Row) -> Row:
    return {
        "arm": row["arm"],
        "n": row["scored"],
        "perfect_rate": figures.percent(row["perfect_rate"]),
        "interval": figures.interval(row["ci_low"], row["ci_high"]),
        "chance_rate": figures.percent(row["chance_rate"]),
        "mean_loss": discs(row["mean_loss"]),
        "chance_loss": discs(row["chance_loss"]),
        "winning": row["winning"],
        "thrown_wins": row["thrown_wins"],
    }


def _time_and_cost(row: Row) -> Row:
    return {
        "arm": row["arm"],
        "n": row["n"],
        "errors": row["errors"],
        "handed_off": row["handed_off"],
        "p50_ms": figures.milliseconds(row["p50_ms"]),
        "p95_ms": figures.milliseconds(row["p95_ms"]),
        "cost_per_1000_usd": figures.dollars(row["cost_per_1000_usd"]),
    }


def _agreement(row: Row) -> Row:
    return {
        "arm_a": row["arm_a"],
        "arm_b": row["arm_b"],
        "agreement": figures.share(row["same"], row["n"]),
        "only_a_perfect": row["only_a"],
        "only_b_perfect": row["only_b"],
        "p_value": figures.p_value(row["p_value"]),
    }
