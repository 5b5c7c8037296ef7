"""Grading a run's endgames: solve each position once, and let the views score the moves."""

import math
import sys
from contextlib import AbstractContextManager

from db.store import Store
from games.positions import named
from games.rules import Position
from runner.work.othello.solving import Solved, SolverPool, solve

_UNSOLVED = """
    FROM (SELECT run, match, game, move_number, board, colour FROM moves
        WHERE run = $run AND empties <= $empties)
    ANTI JOIN _solutions USING (run, board, colour)"""


def grade(store: Store, run: str, empties: int, pool: SolverPool) -> int:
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


def _turn_to_grade(store: Store, run: str) -> AbstractContextManager[None]:
    """One grader a run at a time. The lock is not the run's own, so a live run can be graded."""
    name = f"\0grade {run}"
    if store.is_live(name):
        print("waiting for another process that is grading this run", file=sys.stderr)
    return store.lock(name, wait_s=math.inf)
