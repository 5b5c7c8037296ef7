"""Playing one game, and the row that records it."""

from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec

from games.rules import CORNERS, NAMES, START, Position, Stage, transcript
from games.turn import Choose, Forfeit, Player, Turn
from specs.context import Context
from specs.errors import CallFailed

OTHER_SIDE = {"a": "b", "b": "a"}


class Ply(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """One move, as an entry of `plies`. Its lists are in the order of `options`."""

    decided_by: str
    move: str = ""
    colour: str = ""
    board: str = ""
    choices: int = 0
    corner_available: bool | None = None
    options: str | None = None
    probabilities: list[float | None] | None = None
    probability: float | None = None
    confidence: float | None = None
    true_checks: list[int] | None = None
    answered_checks: list[int] | None = None
    handed_off: bool | None = None
    gate_move: str | None = None
    gate_confidence: float | None = None
    calls: int | None = None
    time_ms: float | None = None
    cost_usd: float | None = None


class StageTally(msgspec.Struct):
    """The moves that one side chose in one stage."""

    side: str
    stage: Stage
    handed_off: bool | None
    n: int = 0
    time_ms: float = 0


class GameRow(msgspec.Struct, kw_only=True):
    """A row of `_games`. The sides are `a` and `b`, as in the pairing."""

    match: str
    game: int
    revision: int = 0
    game_id: str | None = None
    unit: str | None = None
    black_side: str
    black: str
    white: str
    black_arm: str | None = None
    white_arm: str | None = None
    opening: str | None = None
    moves: str = ""
    ending: Literal["finished", "forfeit", "unfinished"] = "unfinished"
    winner: str | None = None
    error: str | None = None
    black_score: int | None = None
    white_score: int | None = None
    black_discs: int | None = None
    white_discs: int | None = None
    cost_a_usd: float | None = None
    cost_b_usd: float | None = None
    ended_at: datetime | None = None
    tallies: list[StageTally] = []
    plies: list[Ply] = []
    details_by_move: dict[str, Any] | None = None


class GameRecord:
    """A game so far, which fills in its row."""

    def __init__(self, row: GameRow) -> None:
        self.row = row
        self.position: Position = START
        self.squares: list[int] = []
        self._tallies: dict[tuple[str, Stage, bool | None], StageTally] = {}

    @property
    def side_to_move(self) -> str:
        black = self.row.black_side
        return black if self.position.black_to_move else OTHER_SIDE[black]

    def play(self, square: int, ply: Ply) -> None:
        """Make a legal move, and add it and its board to `ply`."""
        before = self.position
        ply.move, ply.colour, ply.board = NAMES[square], before.side, before.text()
        ply.choices = before.legal.bit_count()
        ply.corner_available = bool(before.legal & CORNERS)
        if ply.time_ms is not None:
            key = self.side_to_move, before.stage, ply.handed_off
            tally = self._tallies.setdefault(key, StageTally(*key))
            tally.n += 1
            tally.time_ms += ply.time_ms
        self.position = before.play(square)
        self.squares.append(square)
        self.row.plies.append(ply)

    def end(self, *, forfeited: bool = False) -> None:
        """It is the side to move that forfeits."""
        position, row = self.position, self.row
        row.moves, row.tallies = transcript(self.squares), list(self._tallies.values())
        row.black_discs, row.white_discs = position.black.bit_count(), position.white.bit_count()
        if forfeited:
            row.ending, row.winner = "forfeit", OTHER_SIDE[self.side_to_move]
        elif not position.legal:
            row.black_score, row.white_score = black, white = position.scores()
            leader = row.black_side if black > white else OTHER_SIDE[row.black_side]
            row.ending, row.winner = "finished", "draw" if black == white else leader


async def play_game(
    row: GameRow, seats: Mapping[str, tuple[Player, Context]], key: str, opening: Sequence[int] = ()
) -> None:
    """Play into `row`, to the end, a forfeit or a failed call. `key` seeds the options' order."""
    game, forfeited = GameRecord(row), False
    if not opening and (first_move := seats[row.black_side][0].first_move) is not None:
        opening = [first_move]
    for square in opening:
        game.play(square, Ply(decided_by="opening"))
    try:
        async with AsyncExitStack() as stack:
            choosers = {
                side: (await stack.enter_async_context(player.seat(ctx)), ctx)
                for side, (player, ctx) in seats.items()
            }
            while legal := game.position.legal:
                if legal & (legal - 1):
                    await _take_turn(game, *choosers[game.side_to_move], key)
                else:
                    square = legal.bit_length() - 1
                    game.play(square, Ply(decided_by="forced", options=NAMES[square]))
    except Forfeit as forfeit:
        row.error, forfeited = str(forfeit), True
    except CallFailed as failure:
        row.error = failure.message
    game.end(forfeited=forfeited)
    row.opening, row.ended_at = transcript(opening) or None, datetime.now(UTC)
    row.cost_a_usd, row.cost_b_usd = (seats[side][1].usage.cost_usd for side in "ab")


async def _take_turn(game: GameRecord, choose: Choose, ctx: Context, key: str) -> None:
    turn = Turn.of(game.position, key, tuple(game.squares))
    usage = ctx.usage
    calls, service_ms, cost_usd = usage.calls, usage.service_ms, usage.cost_usd
    pick = await choose(turn)
    usage = ctx.usage
    ply = Ply(
        decided_by=pick.decided_by,
        options="".join(turn.legal_moves).lower(),
        probability=pick.probability,
        confidence=pick.confidence,
        true_checks=turn.check_bits,
        answered_checks=pick.checks,
        handed_off=pick.handed_off,
        calls=usage.calls - calls,
        time_ms=round(usage.service_ms - service_ms + pick.own_ms, 4),
    )
    if usage.cost_usd is not None and cost_usd is not None:
        ply.cost_usd = round(usage.cost_usd - cost_usd, 12)
    if pick.answer and pick.answer.probabilities:
        ply.probabilities = list(map(pick.answer.probabilities.get, turn.legal_moves))
    if pick.gate:
        ply.gate_move, ply.gate_confidence = pick.gate.choice.lower(), pick.gate.confidence
    if pick.details is not None:
        earlier = game.row.details_by_move or {}
        game.row.details_by_move = earlier | {str(turn.move_number): pick.details}
    game.play(pick.square, ply)
