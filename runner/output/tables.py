"""Rows for people and for programs: a table, CSV, JSON or Markdown."""

import csv
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from itertools import chain, islice
from typing import Any, TextIO, TypeAlias

import orjson

from specs.text import mend_surrogates

FORMATS = ("table", "csv", "json", "markdown")
FOR_PEOPLE = ("table", "markdown")
UNKNOWN = "-"

Row: TypeAlias = dict[str, Any]

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$]|(?<!\w)_|_(?!\w)")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


@dataclass(frozen=True, slots=True)
class RoundedCell:
    """A cell with a value for programs and a rounded form for people."""

    value: Any
    text: str


@dataclass(frozen=True, slots=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Iterable[Sequence[Any]]
    records: Sequence[Row] | None = None
    """The rows behind the table, under their view's column names, for JSON and CSV."""

    @classmethod
    def of(
        cls,
        title: str,
        rows: Sequence[Row],
        records: Sequence[Row] | None = None,
    ) -> "Table":
        columns = list(rows[0]) if rows else []
        return cls(title, columns, [list(row.values()) for row in rows], records)


def table(
    title: str,
    rows: Sequence[Row],
    *,
    spared: Collection[str] = (),
    records: Sequence[Row] | None = None,
) -> Table | None:
    """None if there are no rows.

    People are spared the columns named in `spared`, and those that no row fills. Programs get
    `records`, or else every column.
    """
    if not rows:
        return None
    shown = [
        name for name in rows[0] if name not in spared and any(_is_known(row[name]) for row in rows)
    ]
    return Table(title, shown, [[row[name] for name in shown] for row in rows], records or rows)


def _is_known(cell: object) -> bool:
    return (cell.value if isinstance(cell, RoundedCell) else cell) is not None


def write_tables(tables: Sequence[Table], output_format: str, out: TextIO) -> None:
    """In JSON, several tables make one array, whose objects name their `table`."""
    if output_format == "json":
        _write_json(tables, out)
        return
    for index, table in enumerate(tables):
        out.write("\n" if index else "")
        if output_format == "csv":
            _write_csv(table, out)
        else:
            _write_text(table, out, markdown=output_format == "markdown")


def spreadsheet_text(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    looks_like_formula = text.startswith(("\t", "\r")) or text.lstrip().startswith(tuple("=+-@"))
    return f"'{text}" if looks_like_formula and not _NUMBER.fullmatch(text) else text


def markdown_text(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", printable(text))


def printable(text: str) -> str:
    """One line, with nothing that a terminal would obey."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def _write_json(tables: Sequence[Table], out: TextIO) -> None:
    separator = "["
    for table in tables:
        named = {"table": table.title} if len(tables) > 1 else {}
        for row in table.rows:
            record = named | dict(zip(_distinct(table.columns), map(_value, row), strict=True))
            out.write(f"{separator}{_json(record)}")
            separator = ",\n "
    out.write("[]\n" if separator == "[" else "]\n")


def _distinct(columns: Sequence[str]) -> list[str]:
    """`SELECT *` over a join repeats names, and an object would keep only the last."""
    names: list[str] = []
    for name in columns:
        while name in names:
            name += "_"
        names.append(name)
    return names


def _write_csv(table: Table, out: TextIO) -> None:
    writer = csv.writer(out, lineterminator="\n")
    for row in chain([table.columns], table.rows):
        writer.writerow(map(_csv_cell, row))


def _csv_cell(cell: Any) -> Any:
    value = _value(cell)
    if isinstance(value, str | bytes):
        return spreadsheet_text(_plain(value))
    return _json(value) if isinstance(value, bool | list | tuple | dict) else value


_MAX_TEXT_ROWS = 10_000


def _write_text(table: Table, out: TextIO, *, markdown: bool) -> None:
    clean = markdown_text if markdown else printable
    if table.title:
        out.write(f"**{clean(table.title)}**\n\n" if markdown else f"{clean(table.title)}\n")
    remaining = iter(table.rows)
    rows = list(islice(remaining, None if markdown else _MAX_TEXT_ROWS))
    text = _laid_out(table.columns, rows, "pipe" if markdown else "simple", clean)
    out.write(f"{text or '(no rows)'}\n")
    if next(remaining, None) is not None:
        out.write(f"(the first {_MAX_TEXT_ROWS:,} rows: --format csv prints them all)\n")


def html_table(table: Table) -> str:
    """A plain, escaped table without its title, as a notebook shows one."""
    return str(_laid_out(table.columns, list(table.rows), "html", printable))


def _laid_out(
    columns: Sequence[str], rows: Sequence[Sequence[Any]], style: str, clean: Callable[[str], str]
) -> str:
    from tabulate import tabulate

    alignment = [
        "right" if all(is_figure(row[index]) for row in rows) else "left"
        for index in range(len(columns))
    ]
    return tabulate(
        [[clean(cell_text(cell)) for cell in row] for row in rows],
        [clean(name) for name in columns],
        tablefmt=style,
        colalign=alignment if rows else None,
        disable_numparse=True,
    )


def is_figure(cell: Any) -> bool:
    return cell is None or isinstance(cell, RoundedCell | int | float | Decimal)


def _value(cell: Any) -> Any:
    return cell.value if isinstance(cell, RoundedCell) else cell


def cell_text(cell: Any) -> str:
    match cell:
        case None:
            return UNKNOWN
        case RoundedCell():
            return cell.text
        case float():
            return f"{cell:.6g}" if abs(cell) < 1e5 else f"{cell:.1f}"
        case datetime():
            return f"{cell:%Y-%m-%d %H:%M:%S}"
        case bool() | list() | tuple() | dict():
            return _json(cell)
    return str(_plain(cell) if isinstance(cell, bytes) else cell)


def _json(value: Any) -> str:
    try:
        return orjson.dumps(value, default=_plain, option=orjson.OPT_NON_STR_KEYS).decode()
    except orjson.JSONEncodeError:
        # DuckDB's integers can pass the 64 bits that orjson writes.
        return orjson.dumps(_with_exact_integers(value)).decode()


def _with_exact_integers(value: Any) -> Any:
    match value:
        case dict():
            return {str(key): _with_exact_integers(each) for key, each in value.items()}
        case list() | tuple():
            return [_with_exact_integers(each) for each in value]
        case int() if not isinstance(value, bool):
            return orjson.Fragment(str(value))
        case str():
            return mend_surrogates(value)
    return value if isinstance(value, float | bool | None) else _plain(value)


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode("ascii", errors="backslashreplace")
    return float(value) if isinstance(value, Decimal) else str(value)
