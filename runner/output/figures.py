"""Numbers as people read them. Rounding never turns a near miss into 0% or 100%."""

import math
from dataclasses import dataclass

from runner.output.tables import UNKNOWN, RoundedCell


def percent(rate: float | None, decimals: int = 0) -> RoundedCell:
    return RoundedCell(rate, UNKNOWN if rate is None else f"{_percent(rate, decimals)}%")


def interval(low: float | None, high: float | None, decimals: int = 0) -> RoundedCell:
    if low is None or high is None:
        return RoundedCell(None, UNKNOWN)
    # A small rate is held against a target such as 5%, which a whole number could hide.
    if high < 0.1 or 0 < low < 0.005:
        decimals = max(1, decimals)
    return RoundedCell([low, high], f"{_percent(low, decimals)}-{_percent(high, decimals)}%")


def points(difference: float | None) -> RoundedCell:
    """A difference of two rates."""
    return RoundedCell(difference, UNKNOWN if difference is None else f"{_points(difference)} pts")


def points_interval(low: float | None, high: float | None) -> RoundedCell:
    if low is None or high is None:
        return RoundedCell(None, UNKNOWN)
    return RoundedCell([low, high], f"{_points(low)} to {_points(high)}")


def between(low: float | None, high: float | None) -> RoundedCell:
    if low is None or high is None:
        return RoundedCell(None, UNKNOWN)
    return RoundedCell([low, high], f"{low:.2f} to {high:.2f}")


def share(count: float | None, n: int | None) -> RoundedCell:
    """A rate with its denominator: 3/40 (8%)."""
    if count is None or not n:
        return RoundedCell(None, UNKNOWN)
    return RoundedCell(count / n, f"{count:.10g}/{n} ({percent(count / n).text})")


def rounded(value: float | None, decimals: int = 3) -> RoundedCell:
    return RoundedCell(value, UNKNOWN if value is None else f"{value:z,.{decimals}f}")


def p_value(p: float | None) -> RoundedCell:
    if p is None:
        return RoundedCell(None, UNKNOWN)
    return RoundedCell(p, "<0.001" if p < 0.001 else f"{p:.3f}" if p < 0.1 else f"{p:.2f}")


def milliseconds(ms: float | None) -> RoundedCell:
    if ms is None:
        return RoundedCell(None, UNKNOWN)
    return RoundedCell(ms, f"{_significant(ms)} ms" if ms < 999.5 else duration(ms / 1000).text)


def duration(seconds: float | None) -> RoundedCell:
    if seconds is None:
        return RoundedCell(None, UNKNOWN)
    if seconds < 120:
        return RoundedCell(seconds, f"{_significant(seconds)} s")
    return RoundedCell(
        seconds, f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
    )


def dollars(usd: float | None) -> RoundedCell:
    if usd is None:
        return RoundedCell(None, UNKNOWN)
    return RoundedCell(usd, f"${usd:,.2f}" if usd >= 1 else f"${_significant(usd)}")


def of_measure(measure: str, value: float | None) -> RoundedCell:
    """A value of any measure that a study can limit."""
    if measure in ("mean_absolute_error", "weighted_kappa"):
        return RoundedCell(value, UNKNOWN if value is None else f"{value:.3g}")
    if measure == "p95_ms":
        return milliseconds(value)
    return dollars(value) if measure == "cost_per_1000_usd" else percent(value, 1)


@dataclass(frozen=True, slots=True)
class Money:
    currency: str = "USD"
    per_usd: float = 1.0

    def of(self, usd: float | None) -> RoundedCell:
        """The amount with no sign, for a column that is headed by the currency."""
        amount = dollars(None if usd is None else usd * self.per_usd)
        return RoundedCell(amount.value, amount.text.replace("$", ""))

    def phrase(self, usd: float) -> str:
        amount = self.of(usd).text
        return f"${amount}" if self.currency == "USD" else f"{amount} {self.currency}"


def _percent(rate: float, decimals: int) -> str:
    text = f"{rate * 100:.{decimals}f}"
    if 0 < rate < 1 and float(text) in (0, 100) and decimals < 6:
        return _percent(rate, decimals + 1)
    return text


def _points(difference: float) -> str:
    if abs(difference) < 1e-12:
        return "0"
    return f"{difference * 100:+.{2 if abs(difference) < 0.001 else 1}f}"


def _significant(number: float) -> str:
    if number == 0:
        return "0"
    return f"{number:.{min(9, max(0, 2 - math.floor(math.log10(abs(number)))))}f}"
