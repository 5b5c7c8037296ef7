"""The price of one kind of error at which the best arm changes, and how sure that price is."""

from collections import Counter
from collections.abc import Mapping
from fractions import Fraction

from db.database import Database
from runner.analysis.statistics import SIGNIFICANCE, Sample, Unit, paired_tests

_PRICES = (0.0, *(10 ** (step / 40) for step in range(-80, 121)))


def best_arms(
    rates: Mapping[str, tuple[Fraction, Fraction]],
) -> list[tuple[list[str], Fraction, Fraction | None]]:
    """The cheapest arms over each range of the price of the second error, in first errors."""
    ranges: list[tuple[list[str], Fraction, Fraction | None]] = []
    best: tuple[Fraction, Fraction] | None = min(rates.values())
    start = Fraction(0)
    while best:
        crossings = [
            ((first - best[0]) / (best[1] - second), second, first)
            for first, second in rates.values()
            if second < best[1]
        ]
        end, second, first = min(crossings, default=(None, None, None))
        ranges.append(([arm for arm, each in rates.items() if each == best], start, end))
        best = None if first is None or second is None else (first, second)
        start = end or start
    return ranges


def price_interval(
    database: Database, gaps: Mapping[tuple[float, float, float], int]
) -> tuple[float, float | None]:
    """The prices at which the paired test cannot tell two arms' costs apart. None is no upper end.

    `gaps` counts units by one arm's first errors less the other's, the same of their second
    errors, and their size.
    """
    samples = []
    for price in _PRICES:
        sample: Sample = Counter()
        for (first, second, size), times in gaps.items():
            sample[Unit((first + price * second) / max(1, price), size)] += times
        samples.append(sample)
    tests = paired_tests(database, samples)
    kept = [place for place, test in enumerate(tests) if test and test.p_value >= SIGNIFICANCE]
    if not kept:
        # So many cases that the interval lies between two steps of the grid.
        gaps_at = [abs(test.difference) if test else 0 for test in tests]
        kept = [gaps_at.index(min(gaps_at))]
    high = _PRICES[kept[-1] + 1] if kept[-1] + 1 < len(_PRICES) else None
    return _PRICES[max(0, kept[0] - 1)], high
