"""The store's own test, for counts that an analysis holds in memory."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import orjson

from db.database import Database
from runner.analysis.subject import typed

SIGNIFICANCE = 0.05


class Unit(NamedTuple):
    """An independent unit: a group, or a case that has none."""

    amount: float
    """Summed over its cases: one arm's share of right repeats, less another's."""
    size: float


Sample: TypeAlias = Counter[Unit]


@dataclass(frozen=True, slots=True, kw_only=True)
class PairedDifference:
    difference: float
    ci_low: float
    ci_high: float
    p_value: float


def paired_tests(database: Database, samples: Sequence[Sample]) -> list[PairedDifference | None]:
    """The macro `paired_test` on each sample. None for an empty one."""
    listed = [
        [{"gain": unit.amount, "size": unit.size, "times": times} for unit, times in each.items()]
        for each in samples
    ]
    rows = database.rows(
        """SELECT _paired_test(units) AS test
        FROM unnest(from_json(
            $samples, '[[{"gain": "DOUBLE", "size": "DOUBLE", "times": "DOUBLE"}]]'
        )) WITH ORDINALITY AS given(units, place)
        ORDER BY place""",
        samples=orjson.dumps(listed).decode(),
    )
    return [row["test"] and typed(PairedDifference, row["test"]) for row in rows]


def holm(p_values: Sequence[float]) -> list[float]:
    """Each p-value, corrected for there being this many."""
    corrected, highest = list(p_values), 0.0
    for rank, place in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, min(1.0, p_values[place] * (len(p_values) - rank)))
        corrected[place] = highest
    return corrected
