"""Othello matches as work for a run."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import msgspec

from db.schema import literal
from games.gtp import GtpPlayer
from games.openings import Openings, load_openings
from games.play import OTHER_SIDE, GameRow, play_game
from games.players import (
    check_thresholds,
    identity_of,
    make_player,
    models_of,
    most_at_once,
    split_players,
)
from games.schedule import Game, GameResult, UntilDecided, schedule
from games.sequential import DEFAULT_MARGIN
from games.settings import PlayerSettings
from games.turn import Player
from runner.bundled import PLAYERS
from runner.providers.catalog import Catalog
from runner.runs.lane import Lane, Session, UnfinishedUnits
from runner.runs.run import Run, Work
from runner.work.cases.recheck import MeasuredRun
from runner.work.othello.recheck import RecordedSeat, is_users_code, recheck_player
from specs.errors import UserError
from specs.files.tomlfile import convert
from specs.lists import cut_at_commas, listed
from specs.model import Model
from specs.options import Flag, Seed

MAX_GAMES = 10_000_000
MAX_PLAYERS = 40

Games: TypeAlias = Annotated[int, msgspec.Meta(ge=1, le=MAX_GAMES)]


class MatchSpec(PlayerSettings, kw_only=True):
    """A job file's `[[match]]` table. The keys are the options of `runner games`."""

    pairing: str | None = None
    round_robin: Annotated[
        list[str] | str | None, Flag("Play a match between every two of these.", "A,B,C")
    ] = None
    name: Annotated[str, msgspec.Meta(min_length=1, max_length=200)] | None = None
    games: Annotated[
        Games, Flag("Games in each match. Raise it with the same --run to extend a run.")
    ] = 100
    seed: Annotated[
        Seed, Flag("Seeds the order of the legal moves, the openings and the code players.")
    ] = 0
    openings: Annotated[
        str | None,
        Flag(
            "Play each opening with both colours: balanced, random:PLIES, or a file of "
            "transcripts.",
            "SOURCE",
        ),
    ] = None
    until_decided: Annotated[
        bool,
        Flag(
            "Stop once a sequential test names a winner or finds the players equal. --games is "
            "then the most that are played."
        ),
    ] = False
    margin: Annotated[
        Annotated[float, msgspec.Meta(gt=0, lt=0.5)] | None,
        Flag(
            "With --until-decided, players are equal if the win rate is shown to be this near "
            "to 0.5.",
            default=str(DEFAULT_MARGIN),
        ),
    ] = None


@dataclass(frozen=True, slots=True)
class PlayGame:
    """A match's task."""

    players: Mapping[str, Player]
    seed: int

    @property
    def arms(self) -> dict[str, str]:
        """By side, the name that a player's calls are recorded under."""
        a, b = self.players["a"].name, self.players["b"].name
        return {"a": a, "b": f"{b}#2" if a == b else b}

    async def __call__(self, session: Session, item: Game) -> GameResult:
        arms = self.arms
        seats = {
            side: (player, session.context(item.unit, arms[side]))
            for side, player in self.players.items()
        }
        black, white = item.black_side, OTHER_SIDE[item.black_side]
        row = GameRow(
            match=item.match,
            game=item.number,
            revision=item.revision,
            unit=item.unit,
            black_side=black,
            black=self.players[black].name,
            white=self.players[white].name,
            black_arm=arms[black],
            white_arm=arms[white],
        )
        await play_game(row, seats, f"{self.seed}/{item.number}", item.opening)
        session.append("games", row)
        return GameResult(row.winner, row.moves)


@dataclass
class Match(Work):
    kind = "match"

    name: str
    settings: MatchSpec
    a: Player
    b: Player
    openings: Openings | None

    def __post_init__(self) -> None:
        self.models = models_of((self.a, self.b))

    @property
    def margin(self) -> float | None:
        return (self.settings.margin or DEFAULT_MARGIN) if self.settings.until_decided else None

    def spec(self) -> MatchSpec:
        spec = msgspec.structs.replace(
            self.settings, name=self.name, pairing=f"{self.a.name}:{self.b.name}", round_robin=None
        )
        for player in (self.a, self.b):
            if isinstance(player, GtpPlayer):
                spec.gtp_command = shlex.join(player.command)
        return spec

    def identity(self) -> dict[str, str]:
        identity = {
            "players": f"{self.a.name}:{self.b.name}",
            "seed": str(self.settings.seed),
            "openings": self.openings.identity() if self.openings else "none",
            "stopping rule": f"until decided, margin {self.margin}" if self.margin else "fixed",
        }
        return identity | identity_of((self.a, self.b))

    def check(self, models: Mapping[str, Model], *, simulated: bool) -> None:
        check_thresholds((self.a, self.b), simulated=simulated)

    @property
    def _task(self) -> PlayGame:
        return PlayGame({"a": self.a, "b": self.b}, self.settings.seed)

    async def recheck(self, run: Run) -> list[str]:
        task, warnings = self._task, []
        for side, player in task.players.items():
            if is_users_code(player):
                seat = RecordedSeat(self.name, task.seed, side, player, task.arms[side])
                warnings.append(await recheck_player(MeasuredRun.resumed(run), seat))
        return list(filter(None, warnings))

    def lanes(self, run: Run) -> list[Lane]:
        ended, revisions = self._history(run)
        self._record(run)
        planned = (
            replace(game, revision=revisions[game.number]) if game.number in revisions else game
            for game in schedule(self.name, self.settings.games, self.openings)
        )
        lane = Lane(
            name=self.name,
            task=self._task,
            items=(game for game in planned if game.number not in ended),
            total=self.settings.games,
            done=len(ended),
            models=self.models,
            workers=most_at_once((self.a, self.b)),
            on_result=lambda game, result: result.winner is not None,
        )
        # A dry run prices the most that the match could take.
        if self.margin and not run.dry_run:
            rounds = UntilDecided(self.margin, paired=bool(self.openings), results=ended)
            lane.items, lane.on_result = rounds.games(planned), rounds.record
        return [lane]

    def replay(self, run: Run) -> list[UnfinishedUnits]:
        finished = f"""SELECT unit FROM _games
            WHERE run = $run AND match = {literal(self.name)} AND ending <> 'unfinished'"""
        return [UnfinishedUnits(prefix=f"{self.name}/", finished=finished, failures_stand=False)]

    def _history(self, run: Run) -> tuple[dict[int, GameResult], dict[int, int]]:
        """The games that have a result, and the next revision of those left unfinished."""
        ended: dict[int, GameResult] = {}
        revisions: dict[int, int] = {}
        if run.history is not None:
            for game, revision, winner, moves in run.history.stream(
                "SELECT game, revision, winner, if($sequential, moves, '') FROM _current_games "
                "WHERE run = $run AND match = $match",
                run=run.name,
                match=self.name,
                sequential=self.settings.until_decided,
            ):
                if winner is None:
                    revisions[game] = revision + 1
                else:
                    ended[game] = GameResult(winner, moves)
        if (last := max([0, *ended, *revisions])) > self.settings.games:
            raise UserError(
                f"run {run.name!r} has already played game {last} of {self.name}: "
                f"ask for {last} games or more, or choose another --run"
            )
        return ended, revisions

    def _record(self, run: Run) -> None:
        run.journal.append(
            "matches",
            {
                "match": self.name,
                "recorded_at": datetime.now(UTC),
                "player_a": self.a.name,
                "player_b": self.b.name,
                "label_a": self.a.label,
                "label_b": self.b.label,
                "games": self.settings.games,
                "seed": self.settings.seed,
                "openings": self.openings.name if self.openings else None,
                "margin": self.margin,
            },
        )


def load(spec: dict[str, Any], folder: Path, catalog: Catalog) -> list[Work]:
    settings = convert(spec, MatchSpec, "match")
    _check_settings(settings)
    settings.settle(folder)
    players = [make_player(name, catalog, settings, PLAYERS) for name in _player_names(settings)]
    openings = None
    if settings.openings is not None:
        openings = load_openings(settings.openings, settings.seed, settings.base_folder)
    return [
        Match(settings.name or f"{a.name}:{b.name}", settings, a, b, openings)
        for a, b in combinations(players, 2)
    ]


def with_distinct_names(works: Sequence[Work]) -> list[Work]:
    """A pairing's second match is named `a:b#2`. Other kinds of work are left as they are."""
    times: Counter[str] = Counter()
    renamed: list[Work] = []
    for work in works:
        times[work.name] += 1
        if isinstance(work, Match) and times[work.name] > 1:
            work = replace(work, name=f"{work.name}#{times[work.name]}")
        renamed.append(work)
    return renamed


def _check_settings(settings: MatchSpec) -> None:
    if (settings.pairing is None) == (settings.round_robin is None):
        raise UserError('a match needs either pairing = "a:b" or round_robin = ["a", "b", "c"]')
    if settings.name and settings.round_robin is not None:
        raise UserError("a round robin's matches are named for their players: remove its name")
    if settings.margin is not None and not settings.until_decided:
        raise UserError("a margin applies only with --until-decided: add that, or remove it")
    if settings.openings is not None and settings.games % 2:
        raise UserError(
            "each opening is played with both colours, so the number of games must be even: "
            f"ask for {settings.games + 1}"
        )


def _player_names(settings: MatchSpec) -> list[str]:
    if settings.pairing is not None:
        names = split_players(settings.pairing, ":")
        if len(names) != 2 or not all(names):
            raise UserError(
                f"the pairing {settings.pairing!r} must name two players, as in basic:haiku or "
                "mine.py:play:haiku "
                "(a model id with a colon needs a name in models.toml)"
            )
        return names
    names = [name for typed in listed(settings.round_robin) for name in cut_at_commas(typed)]
    if len(set(names)) < len(names) or not 2 <= len(names) <= MAX_PLAYERS:
        raise UserError(
            f"a round robin needs from 2 to {MAX_PLAYERS} different players, "
            "as in random,greedy,search"
        )
    if colon := next((name for name in names if len(split_players(name, ":")) > 1), None):
        raise UserError(
            f"{colon!r} is not a player: separate a round robin's players with commas, "
            "and give a model id with a colon a name in models.toml"
        )
    return names
