"""A test that may be read after any number of games: a mixture of bets against a win rate.

A gambler stakes a fixed fraction of their wealth on each game, or pair of games, at odds that are
fair if the true rate is `rate`. By Ville's inequality, their wealth then ever reaches 40 times its
start with a chance of at most 1 in 40, whenever one chooses to stop. So does the average wealth
of several gamblers. With one such average for each side, the error rate is at most 5%.

`db/sql/macros/games.sql` has the same arithmetic, for the views.
"""

from collections import Counter
from collections.abc import Sequence
from math import exp, log
from typing import Literal, TypeAlias

MatchOutcome: TypeAlias = Literal["a", "b", "equal"]
Units: TypeAlias = Counter[tuple[int, int]]

DEFAULT_MARGIN = 0.1
FIRST_ROUND = 8
STAKES = (0.025, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_ENOUGH = log(40)


def round_end(played: int) -> int:
    """Where the round that follows `played` games ends.

    A match is tested only between rounds, so no game in flight is wasted, and where it stops does
    not depend on which games were quick. A round is 8 games, or an eighth of those before it.
    """
    end = 0
    while end <= played:
        end += max(FIRST_ROUND, end // 16 * 2)
    return end


class SequentialTest:
    def __init__(self, margin: float, games_per_unit: int = 1) -> None:
        self._margin = margin
        self._size = games_per_unit
        self._all: Units = Counter()
        self._distinct: Units = Counter()

    def add(self, winners: Sequence[str], *, is_copy: bool = False) -> None:
        """Count one game, or one pair, by each game's winner: a, b or draw."""
        unit = winners.count("a"), winners.count("b")
        self._all[unit] += 1
        if not is_copy:
            self._distinct[unit] += 1

    def decision(self) -> MatchOutcome | None:
        if self._beats("a", 0.5):
            return "a"
        if self._beats("b", 0.5):
            return "b"
        floor = 0.5 - self._margin
        return "equal" if self._beats("a", floor) and self._beats("b", floor) else None

    def _beats(self, side: str, rate: float) -> bool:
        """Whether the games show that `side` wins more than `rate` of the decided ones.

        Copies are no evidence, yet dropping them can hide losses, so it must hold either way.
        """
        return all(
            self._log_wealth(units, side, rate) >= _ENOUGH for units in (self._distinct, self._all)
        )

    def _log_wealth(self, units: Units, side: str, rate: float) -> float:
        gains = [
            (((a if side == "a" else b) / rate - a - b) / self._size, count)
            for (a, b), count in units.items()
        ]
        logs = [sum(count * log(1 + stake * gain) for gain, count in gains) for stake in STAKES]
        top = max(logs)
        return top + log(sum(exp(each - top) for each in logs) / len(logs))
