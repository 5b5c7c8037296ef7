"""Queries whose text is shown to the reader, and the exhibits made of their rows."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from inspect import cleandoc
from typing import Any, Self, TypeAlias

from db.database import Database
from db.schema import literal
from runner.output import figures
from runner.output.tables import Shown, Table
from runner.report.charts import MOST_INTERVALS, MOST_SERIES, Chart, Intervals, Lines
from runner.report.document import Exhibit

MOST_ROWS = 200
_MOST_FETCHED = 20_000

Row: TypeAlias = dict[str, Any]
Cell: TypeAlias = str | Callable[[Row], Any]
Columns: TypeAlias = Mapping[str, Cell]

# Strings, quoted names and comments are matched so that a `$name` in them is left alone.
_PARAMETER = re.compile(r"""'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/|\$(\w+)""", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Found:
    sql: str
    rows: list[Row]

    def exhibit(
        self,
        title: str,
        columns: Columns | None = None,
        *,
        chart: Chart | None = None,
        note: str = "",
        chart_note: str = "",
        folded: bool = False,
    ) -> Exhibit | None:
        """None if there is nothing to show. A column that no row fills is left out."""
        table = _table(self.rows[:MOST_ROWS], columns) if columns and self.rows else None
        cut = f"These are the first {MOST_ROWS} rows. The SQL gives them all."
        if isinstance(chart, Intervals) and len(chart.rows) > MOST_INTERVALS:
            chart_note += f" The chart has the first {MOST_INTERVALS} rows."
            chart = replace(chart, rows=chart.rows[:MOST_INTERVALS])
        if isinstance(chart, Lines) and len(chart.series) > MOST_SERIES:
            chart_note += f" The chart has the first {MOST_SERIES} of {len(chart.series)}."
            chart = replace(chart, series=chart.series[:MOST_SERIES])
        if chart and not (chart.series if isinstance(chart, Lines) else chart.rows):
            chart = None
        if not table and not chart:
            return None
        cut *= len(self.rows) > MOST_ROWS
        chart_note = chart_note.strip() if chart else ""
        return Exhibit(title, self.sql, table, chart, note, chart_note, folded, cut=cut)

    def varying(self, *names: str) -> dict[str, Cell]:
        """Those of some columns that tell rows apart."""
        return {
            name.replace("_", " "): name
            for name in names
            if len({row[name] for row in self.rows}) > 1
        }

    def grouped(self, key: Callable[[Row], str] | str) -> dict[str, list[Row]]:
        groups: dict[str, list[Row]] = {}
        for row in self.rows:
            groups.setdefault(_value(row, key), []).append(row)
        return groups


@dataclass(frozen=True, slots=True)
class Source:
    """A store, with values for the `$names` in queries."""

    database: Database
    values: Mapping[str, Any] = field(default_factory=dict)

    def given(self, **values: Any) -> Self:
        return replace(self, values={**self.values, **values})

    def text(self, sql: str) -> str:
        """The query with its values written in, so that it runs as it stands."""

        def fill(found: re.Match[str]) -> str:
            name = (found[1] or "").lower()
            return _literal(self.values[name]) if name in self.values else found[0]

        return _PARAMETER.sub(fill, cleandoc(sql))

    def query(self, sql: str) -> Found:
        sql = self.text(sql)
        result = self.database.execute(sql)
        names = [column[0] for column in result.description or ()]
        rows = result.fetchmany(_MOST_FETCHED)
        return Found(sql, [dict(zip(names, row, strict=True)) for row in rows])

    def rows(self, sql: str) -> list[Row]:
        return self.query(sql).rows


def percent(column: str, decimals: int = 0) -> Cell:
    return lambda row: figures.percent(row[column], decimals)


def share(count: str, n: str = "n") -> Cell:
    return lambda row: figures.share(row[count], row[n])


def time(column: str) -> Cell:
    return lambda row: figures.milliseconds(row[column])


def dollars(column: str) -> Cell:
    return lambda row: figures.dollars(row[column])


def p_value(column: str) -> Cell:
    return lambda row: figures.p_value(row[column])


def number(column: str, decimals: int = 2) -> Cell:
    return lambda row: None if row[column] is None else _rounded(row[column], decimals)


def interval(row: Row) -> Shown:
    return figures.interval(row["ci_low"], row["ci_high"], decimals_for(row))


def decimals_for(row: Row) -> int:
    """Whole percentages would hide a narrow interval."""
    return int(row["ci_low"] is not None and row["ci_high"] - row["ci_low"] < 0.03)


def p_phrase(p: float) -> str:
    text = figures.p_value(p).text
    return f"p < {text[1:]}" if text.startswith("<") else f"p = {text}"


def price_phrase(usd: float | None, per: str) -> str:
    if usd is None:
        return "an unknown cost"
    return f"{figures.dollars(usd).text} {per}" if usd else "no cost"


def joined(row: Row, columns: Iterable[Cell]) -> str:
    return ", ".join(str(_value(row, cell)) for cell in columns)


def _rounded(value: float, decimals: int) -> Shown:
    return Shown(value, f"{value:z,.{decimals}f}")


def _table(rows: Sequence[Row], columns: Columns) -> Table:
    cells = {name: [_value(row, cell) for row in rows] for name, cell in columns.items()}
    filled = {name: cells[name] for name in cells if not all(map(_is_unknown, cells[name]))}
    return Table("", list(filled), list(zip(*filled.values(), strict=True)))


def _value(row: Row, cell: Cell) -> Any:
    return row[cell] if isinstance(cell, str) else cell(row)


def _is_unknown(cell: Any) -> bool:
    return (cell.value if isinstance(cell, Shown) else cell) is None


def _literal(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    return repr(value) if isinstance(value, int | float) else literal(value)
