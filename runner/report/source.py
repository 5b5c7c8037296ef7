"""Queries whose text is shown to the reader, and the exhibits made of their rows."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from inspect import cleandoc
from pathlib import Path
from typing import Any, Self, TypeAlias

from db.database import Database
from db.schema import literal
from runner.output import figures
from runner.output.charts import Chart
from runner.output.commands import command_line
from runner.output.document import Exhibit
from runner.output.tables import RoundedCell, Row, table

Cell: TypeAlias = str | Callable[[Row], Any]
"""A row's column, or a function of the row."""
Columns: TypeAlias = Mapping[str, Cell]

# Strings, quoted names and comments are matched so that a `$name` in them is left alone.
_PARAMETER = re.compile(r"""'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/|\$(\w+)""", re.DOTALL)


@dataclass(frozen=True, slots=True)
class QueryRows:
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
        records: Sequence[Row] | None = None,
    ) -> Exhibit | None:
        """None if there is nothing to show."""
        shown = table("", self.records(columns), records=records) if columns else None
        if chart and chart.is_empty:
            chart = None
        if not shown and not chart:
            return None
        return Exhibit(
            title,
            sql=self.sql,
            table=shown,
            chart=chart,
            note=note,
            chart_note=chart_note if chart else "",
            folded=folded,
            quotes=[row["case_id"] for row in self.rows if shown and _has_case_text(row)],
        )

    def records(self, columns: Columns) -> list[Row]:
        return [{name: _value(row, cell) for name, cell in columns.items()} for row in self.rows]

    def having(self, rows: Iterable[Row]) -> "QueryRows":
        """Some of the rows, or the same ones in another order or form."""
        return QueryRows(self.sql, list(rows))

    def where(self, keep: Callable[[Row], Any]) -> "QueryRows":
        return self.having(filter(keep, self.rows))

    def filled(self, *names: str) -> dict[str, Cell]:
        """Which of these counts are ever above zero, as columns."""
        return {name: name for name in names if any(row[name] for row in self.rows)}

    def varying(self, *names: str) -> dict[str, Cell]:
        """Which of these columns tell rows apart."""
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
class StoreQueries:
    """A store, with values for the `$names` in queries."""

    database: Database
    values: Mapping[str, Any] = field(default_factory=dict)
    found: dict[str, QueryRows] = field(default_factory=dict)
    """A query is run once, so exhibits that share one agree even while a run is live."""

    @property
    def store(self) -> Path:
        return self.database.data_folder.parent

    def command(self, *arguments: str) -> str:
        """A command line that reads this store."""
        return command_line(*arguments, store=self.store)

    def given(self, **values: Any) -> Self:
        return replace(self, values={**self.values, **values})

    def text(self, sql: str) -> str:
        """The query with its values written in, so that it runs as it stands."""

        def fill(found: re.Match[str]) -> str:
            name = (found[1] or "").lower()
            return _literal(self.values[name]) if name in self.values else found[0]

        return _PARAMETER.sub(fill, cleandoc(sql))

    def query(self, sql: str) -> QueryRows:
        sql = self.text(sql)
        if sql not in self.found:
            self.found[sql] = QueryRows(sql, self.database.rows(sql))
        return self.found[sql]

    def rows(self, sql: str) -> list[Row]:
        return self.query(sql).rows

    def time(self, milliseconds: float | None) -> RoundedCell:
        """A time of the run's calls. That of a hurried simulator says so itself."""
        shown = figures.milliseconds(milliseconds)
        hurried = self.rows("""SELECT time_scale FROM _runs SEMI JOIN _attempts USING (run)
            WHERE run = $run AND time_scale <> 1 LIMIT 1""")
        if shown.value is None or not hurried:
            return shown
        return RoundedCell(shown.value, f"{shown.text} at {hurried[0]['time_scale']:g}x speed")


def percent(column: str, decimals: int = 0) -> Cell:
    return lambda row: figures.percent(row[column], decimals)


def share(count: str, n: str = "n") -> Callable[[Row], RoundedCell]:
    return lambda row: figures.share(row[count], row[n])


def time(column: str) -> Cell:
    return lambda row: figures.milliseconds(row[column])


def dollars(column: str) -> Cell:
    return lambda row: figures.dollars(row[column])


def p_value(column: str) -> Cell:
    return lambda row: figures.p_value(row[column])


def number(column: str, decimals: int = 2) -> Cell:
    return lambda row: None if row[column] is None else figures.rounded(row[column], decimals)


def interval(row: Row) -> RoundedCell:
    return figures.interval(row["ci_low"], row["ci_high"], decimals_for(row))


def decimals_for(row: Row) -> int:
    """Whole percentages would hide a narrow interval."""
    is_narrow = row["ci_low"] is not None and row["ci_high"] - row["ci_low"] < 0.03
    return 1 if is_narrow else 0


def p_phrase(p: float) -> str:
    text = figures.p_value(p).text
    return f"p < {text[1:]}" if text.startswith("<") else f"p = {text}"


def price_phrase(usd: float | None, per: str) -> str:
    if usd is None:
        return "an unknown cost"
    return f"{figures.dollars(usd).text} {per}" if usd else "no cost"


def joined(row: Row, columns: Iterable[Cell]) -> str:
    return ", ".join(str(_value(row, cell)) for cell in columns)


def _has_case_text(row: Row) -> bool:
    return "case_id" in row and bool(row.get("text") or row.get("state"))


def _value(row: Row, cell: Cell) -> Any:
    return row[cell] if isinstance(cell, str) else cell(row)


def _literal(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    return repr(value) if isinstance(value, int | float) else literal(value)
