"""Where a study's positions come from, and which of them are asked."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from db.database import Database
from db.store import Store
from games.positions import MAX_POSITIONS, Problem, read_problems
from games.rules import SQUARES, Position, parse_moves
from games.settings import PositionsSpec
from games.solver import DEFAULT_EMPTIES
from games.turn import seeded_number
from runner.runs.names import find_run
from specs.cases.case_file import ALL
from specs.errors import UserError, unknown
from specs.tables.cells import fold

_RECORDED = """
    SELECT match, game, move_number, board, colour, g.moves, scores
    FROM (
        SELECT run, board, colour,
            unnest(min({'game': game, 'match': match, 'move_number': move_number}))
        FROM moves WHERE run = $run AND empties <= $empties AND NOT forced
        GROUP BY run, board, colour
    )
    JOIN games g USING (run, match, game) LEFT JOIN _solutions USING (run, board, colour)
    ORDER BY match, game, move_number"""


def read_source(asked: PositionsSpec) -> list[Problem]:
    """A run's name and store are settled in `asked`, so that a resume finds the same ones."""
    if (asked.file is None) == (asked.run is None):
        raise UserError("positions: give either `file` or `run`")
    folder = asked.base_folder
    if asked.file is not None:
        return read_problems(folder / Path(asked.file).expanduser(), asked.encoding, asked.sheet)
    store = Store(asked.store and folder / asked.store, create=False)
    asked.store, asked.empties = str(store.folder), asked.empties or DEFAULT_EMPTIES
    with store.database() as database:
        asked.run = name = find_run(database, asked.run).run
        return _recorded_problems(database, name, asked.empties)


def _recorded_problems(database: Database, run: str, empties: int) -> list[Problem]:
    """The distinct positions of a run that offer a choice, with any scores from `runner grade`."""
    problems: list[Problem] = []
    for match, game, number, board, colour, moves, scores in database.stream(
        _RECORDED, run=run, empties=empties
    ):
        if len(problems) == MAX_POSITIONS:
            raise UserError(f"run {run!r} has over {MAX_POSITIONS:,} positions: lower --empties")
        problem = Problem(
            f"{match}/{game}/{number}",
            Position.parse(board, colour),
            {SQUARES[move]: score for move, score in (scores or {}).items()},
            game=f"{match}/{game}",
            history=bytes(parse_moves(moves[: 2 * (number - 1)])),
        )
        problems.append(problem)
    if not problems:
        raise UserError(
            f"run {run!r} has no Othello position with a choice of moves "
            f"and at most {empties} empty squares: name another run, or raise --empties"
        )
    return problems


def select(problems: Sequence[Problem], asked: PositionsSpec) -> tuple[list[Problem], list[str]]:
    """The positions to ask about, and notes on what was left out.

    A forced move would flatter every player, and a copy is no further evidence.
    """
    empties, sample, seed = asked.empties, asked.sample, asked.seed
    splits = list(map(fold, asked.split))
    known_splits = dict.fromkeys(problem.split or ALL for problem in problems)
    if ALL in splits:
        splits = []
    for split in splits:
        if split not in known_splits:
            raise unknown("split", split, known_splits)
    kept: dict[Position, Problem] = {}
    left_out: Counter[str] = Counter()
    for problem in problems:
        if splits and (problem.split or ALL) not in splits:
            continue
        if empties is not None and problem.position.empties > empties:
            left_out[f"with over {empties} empty squares"] += 1
        elif problem.position.legal.bit_count() < 2:
            left_out["with no choice of move"] += 1
        elif kept.setdefault(problem.position, problem) is not problem:
            left_out["repeating an earlier one"] += 1
    causes = ", ".join(f"{count:,} {cause}" for cause, count in left_out.items())
    if not kept:
        raise UserError(f"there is no position to ask about: found {causes or 'none'}")
    notes = [f"Positions left out: {causes}."] if causes else []
    chosen = list(kept.values())
    if sample is not None and sample < len(chosen):
        drawn = sorted(chosen, key=lambda problem: seeded_number(f"{seed}/{problem.id}"))[:sample]
        ids = {problem.id for problem in drawn}
        chosen = [problem for problem in chosen if problem.id in ids]
        notes.append(f"A sample of {sample:,} from {len(kept):,} positions, with seed {seed}.")
    return chosen, notes
