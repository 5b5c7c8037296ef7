"""The store's own tests and intervals, for counts that an analysis holds in memory."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import orjson

from db.database import Database
from runner.analysis.subject import typed
from runner.output.tables import Row

SIGNIFICANCE = 0.05


class Unit(NamedTuple):
    """An independent unit: a group, or a case that has none."""

    amount: float
    """Summed over its cases: the share of repeats that were right, or one arm's less another's."""
    size: float


Sample: TypeAlias = Counter[Unit]


@dataclass(frozen=True, slots=True)
class Interval:
    low: float
    high: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Paired:
    difference: float
    ci_low: float
    ci_high: float
    p_value: float


def sample_of(rows: Iterable[Row], amount: str) -> Sample:
    """From rows with that column, `size` and `times`."""
    sample: Sample = Counter()
    for row in rows:
        if row["size"] and row[amount] is not None:
            sample[Unit(round(row[amount], 12), row["size"])] += row["times"]
    return sample


def cases_in(sample: Sample) -> float:
    return sum(unit.size * times for unit, times in sample.items())


def mean_of(sample: Sample) -> float | None:
    total = sum(unit.amount * times for unit, times in sample.items())
    return round(total, 9) / cases_in(sample) if sample else None


_SAMPLES = """
    SELECT unnest(samples) AS units, generate_subscripts(samples, 1) AS place FROM (
        SELECT from_json($samples, '[[{"gain": "DOUBLE", "size": "DOUBLE", "times": "DOUBLE"}]]')
            AS samples)"""


def paired_tests(
    database: Database, samples: Sequence[Sample], *, confidence: float = 0.95
) -> list[Paired | None]:
    """The macro `paired_test` on each sample. None for an empty one."""
    if not any(samples):
        return [None for _ in samples]
    rows = database.rows(
        f"SELECT _paired_test(units, conf := {confidence:f}) AS test FROM ({_SAMPLES}) "
        "ORDER BY place",
        samples=_as_json(samples),
    )
    return [row["test"] and typed(Paired, row["test"]) for row in rows]


def rate_intervals(database: Database, samples: Sequence[Sample]) -> list[Interval | None]:
    """The 95% interval of each sample's rate, as in the view `accuracy`."""
    if not any(samples):
        return [None for _ in samples]
    rows = database.rows(
        f"""WITH listed AS (SELECT place, unnest(units, max_depth := 2) FROM ({_SAMPLES})),
        spread AS (
            SELECT place, gain * times AS hits, size * times AS size, true AS lone
            FROM listed WHERE size <= 1
            UNION ALL
            SELECT place, gain, size, false FROM listed, range(times::BIGINT) WHERE size > 1
        )
        SELECT place, _bounds(_rate(hits, size, fsum(size), pooled := lone)) AS ends
        FROM spread GROUP BY place""",
        samples=_as_json(samples),
    )
    ends = {row["place"]: Interval(row["ends"]["ci_low"], row["ends"]["ci_high"]) for row in rows}
    return [ends.get(place) for place in range(1, len(samples) + 1)]


def holm(p_values: Sequence[float]) -> list[float]:
    """Each p-value, corrected for there being this many."""
    corrected, highest = list(p_values), 0.0
    for rank, place in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, min(1.0, p_values[place] * (len(p_values) - rank)))
        corrected[place] = highest
    return corrected


def _as_json(samples: Sequence[Sample]) -> str:
    listed = [
        [{"gain": unit.amount, "size": unit.size, "times": times} for unit, times in each.items()]
        for each in samples
    ]
    return orjson.dumps(listed).decode()
