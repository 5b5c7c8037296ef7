"""Naming the rows of a file that have a problem, in a message of bounded length."""

from collections.abc import Iterable, Sequence
from itertools import islice

SHOWN = 5


def rows_named(numbers: Sequence[int]) -> str:
    shown = ", ".join(map(str, numbers[:SHOWN]))
    more = f" and {len(numbers) - SHOWN:,} more" if numbers[SHOWN:] else ""
    return f"row{'s' if len(numbers) > 1 else ''} {shown}{more}"


def some(problems: Iterable[str], count: int) -> str:
    more = f"; and {count - SHOWN:,} more" if count > SHOWN else ""
    return "; ".join(islice(problems, SHOWN)) + more
