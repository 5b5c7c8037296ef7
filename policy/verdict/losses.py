"""The one test behind every promise: is the mean loss within a bound?

It is the paired test of db/sql/macros/paired.sql, with one side. Each independent unit is given a
random exponential weight, one contrary clump of cases is added, and p is the chance that the
weighted mean is on the wrong side. For a plain count, that is the exact binomial test.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from policy.binomial import at_most
from policy.sizing import cases_to_clear

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]

_FEWEST_TO_TRUST_A_LEAD = 20
"""With fewer units, the cases still needed are sized for a lead no larger than the bound."""
_STEP, _MOST_STEPS = 1.02, 1023


@dataclass(frozen=True, eq=False)
class Losses:
    """What each independent unit lost, of its `size` in cases. Like units may share an entry."""

    lost: Floats
    size: Floats
    times: Floats
    can_gain: bool
    """Whether a loss can be negative, as when two arms are compared."""

    @classmethod
    def of(cls, lost: Floats, size: Floats, unit: Ints | None, *, can_gain: bool = False) -> Self:
        """From rows. `lost` is a share of the row's `size`. With no `unit`, each row is one."""
        lost = lost * size
        if unit is not None:
            lost, size = (np.bincount(unit, each).astype(float).round(9) for each in (lost, size))
        is_plain = (lost == 0) & (size == 1)
        others = np.flatnonzero(~is_plain & (size > 0))
        return cls(
            lost=np.append(lost[others], 0),
            size=np.append(size[others], 1),
            times=np.append(np.ones(len(others)), np.count_nonzero(is_plain)),
            can_gain=can_gain,
        )

    @cached_property
    def cases(self) -> float:
        return round(dot(self.times, self.size), 6)

    @cached_property
    def total(self) -> float:
        return round(dot(self.times, self.lost), 6)

    @property
    def units(self) -> int:
        return round(float(self.times.sum()))

    @property
    def mean(self) -> float | None:
        return self.total / self.cases if self.cases else None

    def p_within(self, bound: float) -> float:
        """The p-value for the mean loss being under the bound."""
        if self._is_a_count:
            return at_most(self._units_lost, self.units, bound)
        room = bound * self.size - self.lost
        return _chance_not_positive(room, self.times, contrary=(1 - bound) * self._clump)

    def p_beyond(self, bound: float) -> float:
        """The p-value for its being over the bound."""
        if self._is_a_count:
            return at_most(self.units - self._units_lost, self.units, 1 - bound)
        excess = self.lost - bound * self.size
        contrary = (bound - self._least) * self._clump
        return _chance_not_positive(excess, self.times, contrary=contrary)

    def interval(self, risk: float) -> tuple[float, float]:
        """The bounds that the two tests just show. Each end is wrong with at most this chance."""
        if (mean := self.mean) is None:
            return self._least, 1.0
        return (
            _nearest(lambda bound: self.p_beyond(bound) <= risk, start=mean, end=self._least),
            _nearest(lambda bound: self.p_within(bound) <= risk, start=mean, end=1),
        )

    def growth(self, bound: float, risk: float) -> float | None:
        """How many times as many cases would likely put a mean like this clear of the bound."""
        if (mean := self.mean) is None:
            return None
        room = abs(mean - bound)
        if self.units < _FEWEST_TO_TRUST_A_LEAD:
            room = min(room, bound)
        squares = dot(self.times, (self.lost - mean * self.size) ** 2)
        needed = cases_to_clear(room=room, variance=squares * self.units / self.cases**2, risk=risk)
        if needed is None:
            return None
        # That is an approximation, which falls a little short at a small risk.
        least = needed / self.units
        if mean >= bound:
            return least
        steps = bisect_left(
            range(_MOST_STEPS),
            True,
            key=lambda step: self.multiplied(least * _STEP**step).p_within(bound) <= risk,
        )
        return least * _STEP**steps

    def multiplied(self, times: float) -> Self:
        """That many times as many cases, just like these."""
        return replace(self, times=self.times * times)

    @property
    def _least(self) -> float:
        return -1.0 if self.can_gain else 0.0

    @cached_property
    def _is_a_count(self) -> bool:
        """Whether the units are of one size, and each is lost whole or not at all."""
        lost, size = self.lost[self.times > 0], self.size[self.times > 0]
        return not self.can_gain and bool(
            ((size == size[:1]) & ((lost == 0) | (lost == size))).all()
        )

    @property
    def _units_lost(self) -> int:
        return round(dot(self.times, self.lost != 0))

    @cached_property
    def _clump(self) -> float:
        """How many cases go wrong together: a whole group, until scattered losses say otherwise."""
        if not self.cases:
            return 1.0
        group = dot(self.times, self.size**2) / self.cases
        together, misses = dot(self.times, self.lost**2), dot(self.times, abs(self.lost))
        return max(1.0, min(group, (together + group**2) / (misses + group)))


def _chance_not_positive(amounts: Floats, times: Floats, *, contrary: float) -> float:
    """The chance that the amounts, less `contrary`, have no positive sum under exponential weights.

    Paulson's approximation is good far into the tail, and Pearson's where one large loss skews
    the sum, so the more cautious one stands.
    """
    up, up_2, up_3 = _power_sums(np.maximum(amounts, 0), times)
    down, down_2, down_3 = _power_sums(np.maximum(-amounts, 0), times)
    down, down_2, down_3 = down + contrary, down_2 + contrary**2, down_3 + contrary**3
    if up <= down:
        return 1.0
    u, v = up_2 / (9 * up**2), down_2 / (9 * down**2)
    spread = math.sqrt(u * math.cbrt(up) ** 2 + v * math.cbrt(down) ** 2)
    z = ((1 - u) * math.cbrt(up) - (1 - v) * math.cbrt(down)) / spread
    skew = (down_3 - up_3) / (up_2 + down_2) ** 1.5
    if skew > 1e-6:
        plain = (up - down) / math.sqrt(up_2 + down_2)
        z = min(z, skew / 3 + 3 / skew * (math.cbrt(1 + skew * plain) - 1))
    return math.erfc(z / math.sqrt(2)) / 2


def _power_sums(amounts: Floats, times: Floats) -> tuple[float, float, float]:
    """Of the amounts, their squares and their cubes. NumPy is slow to raise to a power."""
    squares = amounts * amounts
    return dot(times, amounts), dot(times, squares), dot(times, squares * amounts)


def _nearest(is_shown: Callable[[float], bool], *, start: float, end: float) -> float:
    """The point nearest `start`, on the way to `end`, at which something is shown."""
    while abs(end - start) > 1e-9:
        middle = (start + end) / 2
        start, end = (start, middle) if is_shown(middle) else (middle, end)
    return float(end)


def dot(weights: Floats | Bools, values: Floats | Bools) -> float:
    """As `@`, without waking the matrix library's threads, which then spin for a long while."""
    return float(np.einsum("i,i", weights, values))
