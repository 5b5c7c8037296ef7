"""Grading a run's endgames: solve each position once, and let the views score the moves."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from db.database import Database
from db.store import Store, StoreError
from games.positions import named
from games.rules import Position
from runner.output import figures
from runner.output.tables import Shown, Table
from runner.work.othello.solving import Pool, Solved, solve

_UNSOLVED = """
    FROM (SELECT run, match, game, move_number, board, colour FROM moves
        WHERE run = $run AND empties <= $empties)
    ANTI JOIN _solutions USING (run, board, colour)"""


def grade(store: Store, run: str, empties: int, pool: Pool) -> int:
    """Solve what is not yet solved, and return how many positions that was."""
    with _turn_to_grade(store, run), store.database() as database, store.journal(run) as journal:
        asked = {"run": run, "empties": empties}
        total: int = database.value(f"SELECT count(DISTINCT (board, colour)) {_UNSOLVED}", **asked)
        if not total:
            return 0

        def keep(solved: Solved) -> None:
            for position, scores in solved:
                row = {"board": position.text(), "colour": position.side, "scores": named(scores)}
                journal.append("solutions", row)

        # Game by game, so that a grading cut short is not just its quickest positions.
        rows = database.stream(
            f"SELECT board, colour {_UNSOLVED} GROUP BY ALL "
            "ORDER BY min((game, match, move_number))",
            **asked,
        )
        solve((Position.parse(*row) for row in rows), total, pool, keep)
        return total


@contextmanager
def _turn_to_grade(store: Store, run: str) -> Iterator[None]:
    """One grader a run at a time. The lock is not the run's own, so a live run can be graded."""
    with ExitStack() as held:
        waited = False
        while True:
            try:
                held.enter_context(store.lock(f"\0grade {run}"))
                break
            except StoreError:
                if not waited:
                    print("waiting for another process that is grading this run", file=sys.stderr)
                waited = True
                time.sleep(0.2)
        yield


def quality_tables(database: Database, run: str, empties: int) -> list[Table]:
    """By player, and by confidence where the players gave one. Empty if nothing is graded."""
    asked = {"run": run, "empties": empties}
    players = database.rows(
        "FROM _player_quality($empties) WHERE run = $run ORDER BY mean_loss, player", **asked
    )
    bands = database.rows(
        "FROM _confidence_quality($empties) WHERE run = $run "
        "ORDER BY player, decided_by, confidence_from",
        **asked,
    )
    by_player = [
        {
            "player": row["player"],
            "games": row["games"],
            "forced": row["forced"],
            "n": row["n"],
            "mean_loss": discs(row["mean_loss"]),
            "chance_loss": discs(row["chance_loss"]),
            "perfect_rate": figures.percent(row["perfect_rate"]),
            "chance_rate": figures.percent(row["chance_rate"]),
            "winning": row["winning"],
            "thrown_wins": row["thrown_wins"],
        }
        for row in players
    ]
    by_confidence = [
        {
            "player": row["player"],
            "decided_by": row["decided_by"],
            "confidence": Shown(
                [row["confidence_from"], row["confidence_to"]],
                f"{row['confidence_from']:.1f}-{row['confidence_to']:.1f}",
            ),
            "n": row["n"],
            "mean_loss": discs(row["mean_loss"]),
            "perfect_rate": figures.percent(row["perfect_rate"]),
            "chance_rate": figures.percent(row["chance_rate"]),
        }
        for row in bands
    ]
    tables = [
        Table.of(f"Moves with at most {empties} empty squares", by_player),
        Table.of("Accuracy against confidence", by_confidence),
    ]
    return [table for table in tables if table.rows]


def discs(mean: float | None) -> Shown:
    return Shown(mean, "-" if mean is None else f"{mean:.2f}")
