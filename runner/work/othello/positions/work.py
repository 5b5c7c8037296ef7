"""A study of positions, as a run sees it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

from db.store import Store
from games import solver
from games.gtp import GtpPlayer
from games.players import check_thresholds, make_player
from games.positions import Problem, best_moves, named, read_problems
from games.rules import SQUARES
from games.turn import Player
from runner.providers.catalog import Catalog
from runner.runs.lane import Lane, Unfinished
from runner.runs.names import find_run
from runner.runs.run import Run, Work
from runner.work.cases.lane import CaseLanes, unfinished
from runner.work.cases.recheck import MeasuredRun, recheck_arm
from runner.work.cases.rows import (
    ArmEntry,
    CaseRow,
    LabelEntry,
    QuestionEntry,
    StratumEntry,
    StudyRow,
)
from runner.work.othello.player_settings import PositionsSpec
from runner.work.othello.positions.sources import recorded_problems, select
from runner.work.othello.positions.task import QUESTION, ChooseMove, PositionItem
from runner.work.othello.recheck import is_users_code
from runner.work.othello.solving import Solved, Threads, solve
from specs.cases.case_file import ALL, Stratum
from specs.errors import UserError
from specs.files.tomlfile import convert
from specs.model import Model
from specs.tables.tabular import fold


def load(spec: dict[str, Any], folder: Path, catalog: Catalog) -> list[Work]:
    asked = convert(spec, PositionsSpec, "positions")
    options = asked.settle(folder)
    folder = options.folder
    players = [make_player(name, catalog, options) for name in dict.fromkeys(asked.arms)]
    selection = select(
        _read(asked, folder),
        empties=asked.empties,
        splits=list(map(fold, asked.split)),
        sample=asked.sample,
        seed=asked.seed,
    )
    return [PositionsWork(asked, players, selection.problems, selection.notes)]


def _read(asked: PositionsSpec, folder: Path) -> list[Problem]:
    """A run's name and store are settled in `asked`, so that a resume finds the same ones."""
    if (asked.file is None) == (asked.run is None):
        raise UserError("positions: give either `file` or `run`")
    if asked.file is not None:
        return read_problems(folder / Path(asked.file).expanduser(), asked.encoding, asked.sheet)
    store = Store(asked.store and folder / asked.store, create=False)
    asked.store, asked.empties = str(store.folder), asked.empties or solver.DEFAULT_EMPTIES
    with store.database() as database:
        asked.run = name = find_run(database, asked.run).run
        return recorded_problems(database, name, asked.empties)


@dataclass
class PositionsWork(Work):
    kind = "positions"

    asked: PositionsSpec
    players: list[Player]
    problems: list[Problem]
    notes: list[str]

    def __post_init__(self) -> None:
        self.name = self.asked.name
        self.models = tuple(dict.fromkeys(name for each in self.players for name in each.models))

    def spec(self) -> PositionsSpec:
        return self.asked

    def identity(self) -> dict[str, str]:
        return {"positions": self._positions_hash(), "seed": str(self.asked.seed)} | {
            f"{key} of {player.name}": value
            for player in self.players
            for key, value in player.identity().items()
        }

    def check(self, models: Mapping[str, Model], *, simulated: bool) -> None:
        check_thresholds(self.players, simulated=simulated)
        has_engine = any(isinstance(player, GtpPlayer) for player in self.players)
        if has_engine and any(problem.history is None for problem in self.problems):
            raise UserError(
                "gtp needs the moves that led to each position: use a recorded run, "
                "or a table with a moves column and no board"
            )
        if any(map(_needs_solving, self.problems)):
            solver.check_installed()

    async def recheck(self, run: Run) -> list[str]:
        measured, item_of = MeasuredRun.resumed(run), partial(PositionItem, self.name)
        warnings = []
        for player in filter(is_users_code, self.players):
            decide = ChooseMove(player, self.asked.seed).decide
            warnings.append(
                await recheck_arm(measured, self.name, player.name, decide, item_of, self.problems)
            )
        return list(filter(None, warnings))

    def lanes(self, run: Run) -> list[Lane]:
        run.journal.append("studies", self._study_row())
        stored = self._stored_scores(run)
        for problem in self.problems:
            problem.scores = stored.get(problem.id, problem.scores)
        if not run.dry_run:
            self._solve()
        cases = CaseLanes(
            run,
            self.name,
            count=len(self.problems),
            read=lambda: self.problems,
            row_of=lambda problem, position: self._case_row(problem),
        )
        return [self._lane(player, cases) for player in self.players]

    def replay(self, run: Run) -> list[Unfinished]:
        return [unfinished(run, self.name, player.name, models=None) for player in self.players]

    def _lane(self, player: Player, cases: CaseLanes[Problem]) -> Lane:
        return cases.lane(
            player.name,
            ChooseMove(player, self.asked.seed),
            partial(PositionItem, self.name),
            repeats=self.asked.repeat,
            models=player.models,
            workers=player.max_games or (None if player.models or player.asks_any_model else 1),
            shares_calls=len(self.players) > 1,
        )

    def _solve(self) -> None:
        """Before any call, so that the search cannot slow the calls that are being timed."""
        unsolved = {each.position: each for each in self.problems if _needs_solving(each)}

        def keep(solved: Solved) -> None:
            for position, scores in solved:
                unsolved[position].scores = scores | unsolved[position].scores

        if unsolved:
            solve(unsolved, len(unsolved), Threads(), keep)

    def _stored_scores(self, run: Run) -> dict[str, dict[int, int]]:
        if run.history is None:
            return {}
        rows = run.history.stream(
            "SELECT case_id, (extra -> 'scores')::MAP(VARCHAR, INTEGER) FROM _cases "
            "WHERE run = $run AND study = $study",
            run=run.name,
            study=self.name,
        )
        return {
            case_id: {SQUARES[move]: score for move, score in (scores or {}).items()}
            for case_id, scores in rows
        }

    def _case_row(self, problem: Problem) -> CaseRow:
        position = problem.position
        row = CaseRow.of(self.name, problem.id, [], _stratum(problem))
        row.case_group = problem.game
        row.state = {"board": position.rows(), "current_player": position.side}
        row.state_hash = _short_hash(position.text() + position.side)
        row.extra = {"empties": position.empties}
        if problem.is_scored:
            best, *others = best_moves(problem.scores)
            row.labels = [LabelEntry(question=QUESTION, label=best, also=others or None)]
            row.extra["scores"] = named(problem.scores)
        return row

    def _study_row(self) -> StudyRow:
        notes = list(self.notes)
        if deep := sum(not each.is_scored and not _needs_solving(each) for each in self.problems):
            notes.append(
                f"{deep:,} positions have over {solver.MAX_EMPTIES} empty squares and no score for "
                "every move, so they count only toward agreement, time and cost."
            )
        arms = [
            ArmEntry(
                arm=player.name,
                kind="player",
                model="+".join(player.models) or None,
                hashes={"policy": _short_hash(repr(player.identity()))},
                spec={"label": player.label},
            )
            for player in self.players
        ]
        return StudyRow(
            study=self.name,
            questions=[QuestionEntry(question=QUESTION, kind="choice")],
            arms=arms,
            strata=StratumEntry.each_of(Counter(map(_stratum, self.problems))),
            repeats=self.asked.repeat,
            cases_hash=self._positions_hash(),
            notes=notes,
        )

    def _positions_hash(self) -> str:
        """Scores are left out: they follow from the position, and `runner grade` may add them."""
        return _short_hash(repr([(each.id, each.position, each.split) for each in self.problems]))


def _needs_solving(problem: Problem) -> bool:
    return not problem.is_scored and problem.position.empties <= solver.MAX_EMPTIES


def _stratum(problem: Problem) -> Stratum:
    return Stratum(split=problem.split or ALL)


def _short_hash(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:16]
