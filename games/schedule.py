"""Which games a match plays, and in what order."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import repeat

from games.openings import Line
from games.sequential import MatchOutcome, SequentialTest, round_end

_EARLY_FORFEIT_MOVES = 8


@dataclass(frozen=True, slots=True)
class Game:
    match: str
    number: int
    opening: Line = ()
    revision: int = 0
    """How many times it has already been left unfinished."""

    @property
    def unit(self) -> str:
        return f"{self.match}/{self.number}"

    @property
    def black_side(self) -> str:
        return "a" if self.number % 2 else "b"


def schedule(match: str, games: int, openings: Iterable[Line] | None) -> Iterator[Game]:
    lines = repeat(()) if openings is None else iter(openings)
    opening: Line = ()
    for number in range(1, games + 1):
        if number % 2:
            opening = next(lines)
        yield Game(match, number, opening)


@dataclass(frozen=True, slots=True)
class GameResult:
    winner: str | None
    """a, b or draw, or None if the game is unfinished."""
    moves: str

    def key(self, number: int) -> str:
        """Equal for copies. An early forfeit is none: so few moves often coincide by chance."""
        return str(number) if len(self.moves) <= 2 * _EARLY_FORFEIT_MOVES else self.moves


class UntilDecided:
    """Hands out a match's games a round at a time, and stops once the test is settled."""

    def __init__(self, margin: float, *, paired: bool, results: dict[int, GameResult]) -> None:
        self.decision: MatchOutcome | None = None
        self._size = 2 if paired else 1
        self._test = SequentialTest(margin, self._size)
        self._results = results
        self._seen: set[tuple[object, ...]] = set()
        self._in_flight = 0
        self._tested = 0

    def record(self, game: Game, result: GameResult) -> bool:
        """Note that a game has ended. False if it is unfinished."""
        self._in_flight -= 1
        if result.winner is not None:
            self._results[game.number] = result
        return result.winner is not None

    def games(self, planned: Iterable[Game]) -> Iterator[Game | None]:
        """The games still to play. None means that one in flight has to end first."""
        end = round_end(0)
        for game in planned:
            if game.number > end:
                while self._in_flight:
                    yield None
                if not self._test_up_to(end) or self.decision:
                    return
                end = round_end(end)
            if game.number not in self._results:
                self._in_flight += 1
                yield game

    def _test_up_to(self, end: int) -> bool:
        """False if the round is all copies, or has an unfinished game, which is not skipped."""
        if any(number not in self._results for number in range(self._tested + 1, end + 1)):
            return False
        seen_before = len(self._seen)
        for first in range(self._tested + 1, end + 1, self._size):
            results = [self._results.pop(first + offset) for offset in range(self._size)]
            content = (first % 2, *(result.key(first) for result in results))
            winners = [str(result.winner) for result in results]
            self._test.add(winners, is_copy=content in self._seen)
            self._seen.add(content)
        self._tested = end
        self.decision = self._test.decision()
        return len(self._seen) > seen_before
