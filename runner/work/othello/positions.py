"""Othello positions as the cases of a study, with players as its arms."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

from games import solver
from games.gtp import GtpPlayer
from games.players import check_thresholds, identity_of, make_player, models_of, most_at_once
from games.positions import Problem, best_moves, named
from games.rules import NAMES, SQUARES
from games.settings import PositionsSpec
from games.turn import Forfeit, Pick, Player, Turn
from runner.arms.decided import GatedDecision, joined
from runner.bundled import PLAYERS
from runner.providers.catalog import Catalog
from runner.runs.lane import Lane, Session, UnfinishedUnits
from runner.runs.run import Run, Work
from runner.work.cases.lane import CaseLanes, unfinished
from runner.work.cases.recheck import MeasuredRun, recheck_arm
from runner.work.cases.rows import (
    ArmEntry,
    CaseRow,
    DecisionRow,
    LabelEntry,
    QuestionEntry,
    StratumEntry,
    StudyRow,
    unit_of,
)
from runner.work.othello.position_sources import read_source, select
from runner.work.othello.recheck import is_users_code
from runner.work.othello.solving import Solved, ThreadedSolverPool, solve
from specs.answers import Usage
from specs.cases.case_file import ALL, Stratum
from specs.decision import Decision
from specs.errors import CallFailed, UserError
from specs.files.tomlfile import convert
from specs.model import Model

QUESTION = "move"


@dataclass(frozen=True, slots=True)
class PositionItem:
    study: str
    problem: Problem
    place: int
    repeat: int
    revision: int

    @property
    def unit(self) -> str:
        """The same for every player, so that the router shares its calls with its two halves."""
        return unit_of(self.study, self.problem.id, self.repeat)


@dataclass(frozen=True, slots=True)
class ChooseMove:
    player: Player
    seed: int

    async def __call__(self, session: Session, item: PositionItem) -> str | None:
        return (await self.decide(session, item)).error

    async def decide(self, session: Session, item: PositionItem) -> DecisionRow:
        problem = item.problem
        ctx = session.context(item.unit, self.player.name)
        turn = Turn.of(problem.position, f"{self.seed}/{problem.id}#{item.repeat}", problem.history)
        decision, reason, error, own_ms = None, None, None, 0.0
        try:
            async with self.player.seat(ctx) as choose:
                pick = await choose(turn)
            decision, own_ms = _decision(pick, problem), pick.own_ms
        except Forfeit as forfeit:
            reason, error = "invalid_reply", str(forfeit)
        except CallFailed as failure:
            reason, error = str(failure.reason), failure.message
        gated = GatedDecision(question=QUESTION, kind="choice", decision=decision, reason=reason)
        row = DecisionRow.of(
            item.study,
            self.player.name,
            problem.id,
            [gated],
            repeat=item.repeat,
            revision=item.revision,
            position=item.place,
        )
        row.charge(ctx.usage + Usage(service_ms=own_ms, total_ms=own_ms))
        row.evidence[0].options = [NAMES[square] for square in turn.squares]
        row.model = joined([each.model for each in ctx.asked] or self.player.models[:1])
        row.served_model = joined(each.served_model for each in ctx.asked)
        row.error = error
        session.append("decisions", row)
        return row


def _decision(pick: Pick, problem: Problem) -> Decision:
    decision = Decision(NAMES[pick.square], pick.probability, pick.confidence)
    decision.details = {"decided_by": pick.decided_by}
    if pick.details is not None:
        decision.details["player"] = pick.details
    if pick.answer and pick.answer.probabilities:
        chances = pick.answer.probabilities
        decision.probabilities = {move.lower(): chance for move, chance in chances.items()}
    if pick.gate:
        decision.measures = {"gate_confidence": pick.gate.confidence}
        decision.details |= {"handed_off": pick.handed_off, "gate_move": pick.gate.choice.lower()}
    if problem.is_scored:
        score, best = problem.scores[pick.square], max(problem.scores.values())
        decision.details |= {"score": score, "best_score": best, "discs_lost": best - score}
    return decision


def load(spec: dict[str, Any], folder: Path, catalog: Catalog) -> list[Work]:
    asked = convert(spec, PositionsSpec, "positions")
    asked.settle(folder)
    players = [make_player(name, catalog, asked, PLAYERS) for name in dict.fromkeys(asked.arms)]
    problems, notes = select(read_source(asked), asked)
    return [PositionsWork(asked, players, problems, notes)]


@dataclass
class PositionsWork(Work):
    kind = "positions"

    asked: PositionsSpec
    players: list[Player]
    problems: list[Problem]
    notes: list[str]

    def __post_init__(self) -> None:
        self.name = self.asked.name
        self.models = models_of(self.players)

    def spec(self) -> PositionsSpec:
        return self.asked

    def identity(self) -> dict[str, str]:
        own = {"positions": self._positions_hash(), "seed": str(self.asked.seed)}
        return own | identity_of(self.players)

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

    def replay(self, run: Run) -> list[UnfinishedUnits]:
        return [unfinished(run, self.name, player.name, models=None) for player in self.players]

    def _lane(self, player: Player, cases: CaseLanes[Problem]) -> Lane:
        lane = cases.lane(
            cases.progress(player.name, self.asked.repeat),
            ChooseMove(player, self.asked.seed),
            partial(PositionItem, self.name),
            models=player.models,
            shares_calls=len(self.players) > 1,
        )
        lane.workers = most_at_once([player])
        return lane

    def _solve(self) -> None:
        """Before any call, so that the search cannot slow the calls that are being timed."""
        unsolved = {each.position: each for each in self.problems if _needs_solving(each)}

        def keep(solved: Solved) -> None:
            for position, scores in solved:
                unsolved[position].scores = scores | unsolved[position].scores

        if unsolved:
            solve(unsolved, len(unsolved), ThreadedSolverPool(), keep)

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
        if deep := sum(1 for each in self.problems if not (each.is_scored or _needs_solving(each))):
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
