"""How many cases a verdict needs, by a normal approximation to the paired test.

`scripts/bench promises` holds it to the test itself.
"""

import math
from bisect import bisect_left
from statistics import NormalDist

MOST_CASES = 10_000_000
_NORMAL = NormalDist()


def chance_of_clearing(
    n: float, *, room: float, variance: float, seen: float = math.inf, alpha: float = 0.05
) -> float:
    """The chance that the interval of a mean over n cases stays on the right side of a line.

    The true mean lies `room` from the line. Where it was estimated from `seen` cases, their luck
    counts too. The interval allows for one contrary case beyond those that it sees.
    """
    z = _NORMAL.inv_cdf(1 - alpha / 2)
    # The second is the exact bound when no case goes the other way.
    # Counts are whole, which costs another half of a case.
    needed = max(1.5 / n + z * math.sqrt((variance + 1 / n) / n), -math.log(alpha / 2) / n)
    spread = math.sqrt(variance / n + (variance + 1 / seen) / seen)
    if not spread:
        return 1.0 if room > needed else 0.0
    return _NORMAL.cdf((room - needed) / spread)


def cases_to_clear(
    *, room: float, variance: float, power: float = 0.8, alpha: float = 0.05
) -> int | None:
    """The least n with that chance. None past `MOST_CASES`."""
    sizes = range(1, MOST_CASES)
    place = bisect_left(
        sizes,
        True,
        key=lambda n: chance_of_clearing(n, room=room, variance=variance, alpha=alpha) >= power,
    )
    return sizes[place] if room > 0 and place < len(sizes) else None
