"""`Result.grade`: what each Othello move lost against perfect play."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

import msgspec

from games import solver
from runner.api.stored import StoredRun, store_at
from runner.output import figures
from runner.output.display import Displayable
from runner.output.document import Section
from runner.output.tables import RoundedCell, Table
from runner.runs.settings import Scheduler, Workers
from runner.work.othello import grading
from runner.work.othello.solving import DaskWorkers, ThreadedSolverPool
from specs.errors import UserError
from specs.options import Flag, takes_options

_LEGEND = (
    "n leaves out forced moves. Loss is in discs a move. The chance columns are a random choice "
    "in the same positions. A thrown win turns a winning position into a draw or a loss."
)
_PLAYERS = "FROM _player_quality($empties) WHERE run = $run ORDER BY mean_loss, player"
_BANDS = """FROM _confidence_quality($empties) WHERE run = $run
    ORDER BY player, decided_by, confidence_from"""


@dataclass(frozen=True, kw_only=True)
class PlayerQuality:
    player: str
    games: int
    forced: int
    n: int
    """Graded moves that were not forced."""
    mean_loss: float | None
    """The mean loss, in discs a move."""
    chance_loss: float | None
    perfect_rate: float | None
    chance_rate: float | None
    winning: int
    thrown_wins: int


@dataclass(frozen=True, kw_only=True)
class ConfidenceBand:
    player: str
    decided_by: str | None
    confidence_from: float
    confidence_to: float
    n: int
    mean_loss: float | None
    perfect_rate: float | None
    chance_rate: float | None


@dataclass(frozen=True, kw_only=True, repr=False)
class Grades(Displayable):
    run: str
    simulated: bool
    empties: int
    fewest_empties: int
    """The fewest empty squares at any move of the run."""
    solved: int
    """Positions that this call solved."""
    players: list[PlayerQuality]
    by_confidence: list[ConfidenceBand]

    def summary(self) -> Section:
        section = Section(simulated=self.simulated)
        if not self.players:
            nothing = f"No move was made with {self.empties} empty squares or fewer"
            section.note(f"{nothing}: the fewest is {self.fewest_empties}.")
            return section
        title = f"Moves with at most {self.empties} empty squares"
        section.add(Table.of(title, [_player_row(each) for each in self.players]))
        if self.by_confidence:
            rows = [_band_row(each) for each in self.by_confidence]
            section.add(Table.of("Accuracy against confidence", rows))
        section.note(_LEGEND)
        return section


@takes_options
def grade(
    run: StoredRun,
    *,
    empties: Annotated[
        int,
        Flag(f"Grade moves made with at most this many empty squares, up to {solver.MAX_EMPTIES}."),
    ] = solver.DEFAULT_EMPTIES,
    threads: Annotated[
        Annotated[int, msgspec.Meta(ge=1, le=1024)] | None,
        Flag("Positions to solve at once.", default="one for each core"),
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> Grades:
    """Solve the run's endgames, and store each move's loss. What is solved is never redone."""
    solver.check_empties(empties)
    [moves] = run.sql("SELECT min(empties) AS fewest FROM moves WHERE run = $run")
    if moves["fewest"] is None:
        raise UserError(f"run {run.run!r} has no Othello moves: `runner runs` lists the runs")
    pool = DaskWorkers(workers, scheduler) if workers or scheduler else ThreadedSolverPool(threads)
    solved = grading.grade(store_at(run.store), run.run, empties, pool)
    with run.reading() as database:
        players = database.rows(_PLAYERS, run=run.run, empties=empties)
        bands = database.rows(_BANDS, run=run.run, empties=empties)
    return Grades(
        run=run.run,
        simulated=run.simulated,
        empties=empties,
        fewest_empties=moves["fewest"],
        solved=solved,
        players=msgspec.convert(players, list[PlayerQuality]),
        by_confidence=msgspec.convert(bands, list[ConfidenceBand]),
    )


def _player_row(quality: PlayerQuality) -> dict[str, Any]:
    return asdict(quality) | {
        "mean_loss": figures.rounded(quality.mean_loss, 2),
        "chance_loss": figures.rounded(quality.chance_loss, 2),
        "perfect_rate": figures.percent(quality.perfect_rate),
        "chance_rate": figures.percent(quality.chance_rate),
    }


def _band_row(band: ConfidenceBand) -> dict[str, Any]:
    low, high = band.confidence_from, band.confidence_to
    return {
        "player": band.player,
        "decided_by": band.decided_by,
        "confidence": RoundedCell([low, high], f"{low:.1f}-{high:.1f}"),
        "n": band.n,
        "mean_loss": figures.rounded(band.mean_loss, 2),
        "perfect_rate": figures.percent(band.perfect_rate),
        "chance_rate": figures.percent(band.chance_rate),
    }
