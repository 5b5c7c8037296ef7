"""The players that need no key. Ratings are anchored on them, so their play must not change."""

from collections.abc import Callable
from time import perf_counter, thread_time

from anyio import CapacityLimiter, to_thread
from anyio.lowlevel import RunVar, checkpoint

from games import search
from games.checks import BY_NAME
from games.rules import Position, flips
from games.turn import Pick, Player, Turn
from specs.context import Context

_WEIGHTS = {
    "corner": 10,
    "gives_corner": -8,
    "x_square": -5,
    "c_square": -2,
    "more_opponent_moves": -2,
    "quiet": 2,
    "most_flips": -1,
}
_ENDGAME_WEIGHTS = _WEIGHTS | {"most_flips": 1}
_VALUES, _ENDGAME_VALUES = (
    [sum(weights[name] for name, holds in checks.items() if holds) for checks in BY_NAME]
    for weights in (_WEIGHTS, _ENDGAME_WEIGHTS)
)


def at_random(turn: Turn) -> int:
    return turn.squares[turn.seed % len(turn.squares)]


def most_flips(turn: Turn) -> int:
    own, other, _, _ = turn.position
    return max(turn.squares, key=lambda square: flips(own, other, square).bit_count())


def by_checklist(turn: Turn) -> int:
    values = _ENDGAME_VALUES if turn.stage == "endgame" else _VALUES
    worth = [values[bits] for bits in turn.check_bits]
    return turn.squares[worth.index(max(worth))]


class RulePlayer(Player):
    """A rule quick enough for the event loop. Ties go to the move listed first."""

    def __init__(self, name: str, rule: Callable[[Turn], int]) -> None:
        super().__init__(name)
        self._rule = rule

    async def choose(self, ctx: Context, turn: Turn) -> Pick:
        # Two such players would otherwise hold up other matches' calls for a whole game.
        await checkpoint()
        started = perf_counter()
        square = self._rule(turn)
        return Pick(square, self.name, own_ms=(perf_counter() - started) * 1000)


_search_slot: RunVar[CapacityLimiter] = RunVar("search_slot")


class SearchPlayer(Player):
    async def choose(self, ctx: Context, turn: Turn) -> Pick:
        # A second thread would add no speed, and would take the interpreter lock from the loop.
        if _search_slot.get(None) is None:
            _search_slot.set(CapacityLimiter(1))
        return await to_thread.run_sync(self._search, turn.position, limiter=_search_slot.get())

    def _search(self, position: Position) -> Pick:
        started = thread_time()
        square = search.best_move(position)
        return Pick(square, self.name, own_ms=(thread_time() - started) * 1000)
