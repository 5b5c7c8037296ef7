"""The kinds of chart, as plain data. `drawing.py` turns them into pictures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

MOST_SERIES = 8
MOST_INTERVALS = 40

Unit: TypeAlias = Literal["rate", "ms", "usd", "number"]


@dataclass(frozen=True, slots=True)
class Axis:
    label: str
    unit: Unit = "number"
    log: bool = False
    """Whether the scale is logarithmic, where the values allow it."""
    whole: bool = False
    """For a rate: show all of 0 to 100%."""
    from_zero: bool = True


@dataclass(frozen=True, slots=True, kw_only=True)
class PointEstimate:
    label: str
    value: float
    low: float | None = None
    high: float | None = None
    text: str
    hollow: bool = False
    chance: float | None = None
    group: str = ""


@dataclass(frozen=True, slots=True)
class Intervals:
    rows: Sequence[PointEstimate]
    axis: Axis
    reference: float | None = None

    @property
    def is_empty(self) -> bool:
        return not self.rows


@dataclass(frozen=True, slots=True)
class Series:
    name: str
    points: Sequence[tuple[float, float]]
    spans: Sequence[tuple[float, float]] = ()
    """An interval of y for each point."""
    limit: float | None = None
    joined: bool = True


@dataclass(frozen=True, slots=True)
class Level:
    """A dashed line across a chart."""

    y: float
    text: str


@dataclass(frozen=True, slots=True)
class Lines:
    series: Sequence[Series]
    x: Axis
    y: Axis
    diagonal: bool = False
    level: Level | None = None

    @property
    def is_empty(self) -> bool:
        return not self.series


@dataclass(frozen=True, slots=True)
class Bars:
    """A bar for each row, divided into the same parts."""

    parts: Sequence[str]
    rows: Sequence[tuple[str, Sequence[float], str]]
    """A label, each part's share of the bar, and a text for the whole."""
    axis: Axis

    @property
    def is_empty(self) -> bool:
        return not self.rows


Chart: TypeAlias = Intervals | Lines | Bars
