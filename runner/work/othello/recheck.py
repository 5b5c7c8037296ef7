"""Has a user's player take its turns of recorded games again. Nothing is sent."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from db.database import Database
from games.rules import NAMES, SQUARES, START
from games.turn import Choose, Forfeit, Player, Turn
from games.user_player import UserPlayer
from policy.recheck import MOST_CASES, ArmConduct
from runner.bundled import PLAYERS
from runner.work.cases.recheck import MeasuredRun, SecondTry
from specs.errors import CallFailed

_AS_RECORDED = ArmConduct(answers=("as recorded",))
_FORFEIT = "forfeit"

_SAMPLE = f"""
    SELECT game, unit, black_side, ending, winner, plies FROM _current_games
    WHERE run = $run AND match = $match AND ending <> 'unfinished'
    ORDER BY hash(game) LIMIT {MOST_CASES}"""


@dataclass(frozen=True, slots=True)
class RecordedSeat:
    """One side of a match."""

    match: str
    seed: int
    side: str
    player: Player
    arm: str
    """The name that its calls are recorded under."""

    def games(self, database: Database, run: str) -> list[dict[str, Any]]:
        return database.rows(_SAMPLE, run=run, match=self.match)

    def turns(self, game: Mapping[str, Any]) -> list[tuple[Turn, str]]:
        """Each turn on which the player was asked, with its move."""
        colour = "B" if game["black_side"] == self.side else "W"
        key, position = f"{self.seed}/{game['game']}", START
        turns = []
        history: tuple[int, ...] = ()
        for ply in game["plies"]:
            if position.side == colour and ply["decided_by"] == self.player.name:
                turns.append((Turn.of(position, key, history), ply["move"]))
            square = SQUARES[ply["move"]]
            position, history = position.play(square), (*history, square)
        if game["ending"] == _FORFEIT and game["winner"] != self.side:
            turns.append((Turn.of(position, key, history), _FORFEIT))
        return turns


def is_users_code(player: Player) -> bool:
    """A bundled player reads nothing but its code, which a resume compares."""
    return isinstance(player, UserPlayer) and player.name.partition("@")[0] not in PLAYERS


async def recheck_player(measured: MeasuredRun, seat: RecordedSeat) -> str | None:
    """Raise if it now plays otherwise. Returns a warning if that cannot be told."""
    games = seat.games(measured.database, measured.run)
    if not games:
        return None
    again = SecondTry(measured, seat.arm, [game["unit"] for game in games])
    games = [game for game in games if again.has_replies(game["unit"])]

    async def play(place: int) -> tuple[ArmConduct, str | None]:
        game = games[place]
        async with seat.player.seat(again.engine.context(game["unit"], seat.arm)) as choose:
            for turn, recorded in seat.turns(game):
                at = f"at move {turn.move_number} its choice was {recorded}"
                try:
                    move = await _move(choose, turn)
                except CallFailed as failure:
                    return ArmConduct(
                        (f"{at}, and it now fails: {failure.message}",)
                    ), failure.message
                if move != recorded:
                    return ArmConduct((f"{at}, and is now {move}",)), None
        return _AS_RECORDED, None

    def describe(place: int, now: ArmConduct) -> str:
        difference = "it now sends a model another request" if now.requests else now.answers[0]
        return f"games. In game {games[place]['game']} of {seat.match}, {difference}"

    recorded = [_AS_RECORDED] * len(games)
    return await again.compare(recorded, {_AS_RECORDED.answers: 1.0}, play, describe)


async def _move(choose: Choose, turn: Turn) -> str:
    try:
        return NAMES[(await choose(turn)).square]
    except Forfeit:
        return _FORFEIT
