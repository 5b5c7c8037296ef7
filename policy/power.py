"""The exact power of the tests that the views report, and the sample size that reaches a power.

All three designs are one binomial test, on the trials that count: the decided games, every case,
or the cases that only one of two arms gets right. Only a result in the true direction is a
detection. Exact power is a saw-tooth in n, since a count cannot pass a cutoff by a fraction.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, islice
from operator import mul
from statistics import NormalDist
from typing import NamedTuple, Self

from policy.binomial import SPREAD, at_least, exactly, likely_counts
from specs.errors import UserError

MAX_N = 1_000_000
_NEARLY_ONE = 1 - 1e-15


class TrialsNeeded(NamedTuple):
    first: int
    """The least n with enough power. A larger one may have too little."""
    safe: int
    """The least n from which every n has enough power."""


@dataclass(frozen=True, slots=True)
class TrialDesign:
    """A share `counted` of trials count, and a share `rate` of those are successes."""

    rate: float
    null: float
    counted: float = 1.0
    alpha: float = 0.05
    """Two-sided: half of it lies in each tail."""

    @classmethod
    def match(cls, win_rate: float, draws: float = 0.0, alpha: float = 0.05) -> Self:
        """`win_rate` is of the decided games."""
        if win_rate == 0.5:
            raise UserError("a win rate of 50% is no difference to detect: try --win-rate 0.6")
        return cls(max(win_rate, 1 - win_rate), 0.5, 1 - draws, alpha)

    @classmethod
    def against_target(cls, accuracy: float, target: float, alpha: float = 0.05) -> Self:
        """A detection is an exact interval that lies wholly on one side of the target."""
        if accuracy == target:
            raise UserError("--accuracy equals --target, which is no difference to detect")
        if accuracy < target:
            accuracy, target = 1 - accuracy, 1 - target
        return cls(accuracy, target, 1.0, alpha)

    @classmethod
    def paired(cls, a: float, b: float, discordant: float, alpha: float = 0.05) -> Self:
        """McNemar's exact test. `discordant` is the share of cases that just one arm gets right."""
        gap, most = abs(a - b), min(a + b, 2 - a - b)
        if not gap:
            raise UserError("--accuracy equals --versus, which is no difference to detect")
        if not gap - 1e-9 <= discordant <= most + 1e-9:
            raise UserError(
                f"with accuracies of {a:g} and {b:g}, --discordant must be from {gap:g} to {most:g}"
            )
        discordant = max(discordant, gap)
        return cls((1 + gap / discordant) / 2, 0.5, discordant, alpha)

    def power(self, n: int) -> float:
        """The chance that n trials show the difference."""
        least, weights = likely_counts(n, self.counted)
        return _mean(weights, list(islice(self._powers(least), len(weights))))

    def needed(self, power: float) -> TrialsNeeded:
        """Raises `UserError` past `MAX_N`."""
        too_many = UserError(f"that needs an n of over {MAX_N:,}: plan for a larger difference")
        if self._roughly_needed(power) > 1.1 * MAX_N:
            raise too_many
        # Go well past the last tooth that could dip under the power that is wanted.
        walk, powers = self._powers(0), [0.0]
        next(walk)
        while powers[-1] < (1 + power) / 2:
            powers.append(next(walk))
        powers += islice(walk, 100 + 3 * SPREAD * math.isqrt(len(powers)))

        def reaches(by_count: Sequence[float]) -> Callable[[int], bool]:
            def test(n: int) -> bool:
                least, weights = likely_counts(n, self.counted)
                window = list(by_count[least : least + len(weights)])
                window += [by_count[-1]] * (len(weights) - len(window))
                return _mean(weights, window) >= power

            return test

        # The saw-tooth lies between two rising curves, which bisection can search.
        sizes = range(2 * MAX_N)
        low = bisect_left(sizes, True, key=reaches(list(accumulate(powers, max))))
        high = bisect_left(sizes, True, key=reaches(list(accumulate(powers[::-1], min))[::-1]))
        enough = reaches(powers)
        first = next((n for n in range(low, high) if enough(n)), high)
        safe = next((n + 1 for n in range(high - 1, first, -1) if not enough(n)), first)
        if safe > MAX_N:
            raise too_many
        return TrialsNeeded(first, safe)

    def detectable(self, n: int, power: float) -> float | None:
        """The least rate, in steps of 0.001, that n trials detect. None if not even 1 is."""
        steps = range(math.floor(self.null * 1000) + 1, 1001)
        index = bisect_left(
            steps, True, key=lambda step: replace(self, rate=step / 1000).power(n) >= power
        )
        return steps[index] / 1000 if index < len(steps) else None

    def _roughly_needed(self, power: float) -> float:
        z = NormalDist().inv_cdf
        spread = z(1 - self.alpha / 2) * math.sqrt(self.null * (1 - self.null))
        spread += max(0, z(power)) * math.sqrt(self.rate * (1 - self.rate))
        root = spread / max(self.rate - self.null, 1e-30)
        return root * root / self.counted

    def _powers(self, n: int) -> Iterator[float]:
        """The power with n counted trials, then n + 1 and so on, at a constant cost a step."""
        null, rate, tail = self.null, min(self.rate, _NEARLY_ONE), self.alpha / 2
        cutoff = bisect_left(range(n + 2), True, key=lambda k: at_least(k, n, null) <= tail)
        size, power = at_least(cutoff, n, null), at_least(cutoff, n, rate)
        # The chances of falling one short of the cutoff.
        short_null, short_true = exactly(cutoff - 1, n, null), exactly(cutoff - 1, n, rate)
        while True:
            yield power
            n += 1
            size += null * short_null
            power += rate * short_true
            if size > tail:
                short_null *= null * n / cutoff
                short_true *= rate * n / cutoff
                size -= short_null
                power -= short_true
                cutoff += 1
            else:
                short_null *= (1 - null) * n / (n - cutoff + 1)
                short_true *= (1 - rate) * n / (n - cutoff + 1)


def independent_discordance(a: float, b: float) -> float:
    """The share of cases that just one arm gets right, if their errors are unrelated."""
    return a * (1 - b) + b * (1 - a)


def _mean(weights: Sequence[float], powers: Sequence[float]) -> float:
    return min(1.0, max(0.0, sum(map(mul, weights, powers)) / sum(weights)))
