"""A writer for each format of table."""

import csv
import errno
import glob
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import msgspec

from specs.errors import UserError
from specs.tables.base import ABSENT, MAX_ROW_CHARACTERS, OriginalTable, SpeltNumber, warn_once
from specs.tables.parquet import connect, metadata_of

MAX_WORKBOOK_ROWS = 1_048_575
MAX_WORKBOOK_CHARACTERS = 32_767

_FORMULA = re.compile(r"\s*[=+\-@]")
_NUMBER = re.compile(r"[+-](\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?")
_WORKBOOK_DIGITS = 15
_METADATA_OF_THE_SCHEMA = ("ARROW:schema", "geo")
"""These describe the columns as they were stored, so a copy would be untrue."""
_DATE_FORMATS = {
    datetime: "yyyy-mm-dd hh:mm:ss",
    date: "yyyy-mm-dd",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}
_SQL_TYPES: dict[frozenset[type], str] = {
    frozenset({bool}): "BOOLEAN",
    frozenset({int}): "BIGINT",
    frozenset({float}): "DOUBLE",
    frozenset({int, float}): "DOUBLE",
    frozenset({date}): "DATE",
    frozenset({datetime}): "TIMESTAMP",
    frozenset({date, datetime}): "TIMESTAMP",
    frozenset({time}): "TIME",
    frozenset({dict}): "JSON",
    frozenset({list}): "JSON",
    frozenset({dict, list}): "JSON",
}


def _as_json(value: Any) -> Any:
    return msgspec.Raw(str(value)) if isinstance(value, SpeltNumber) else str(value)


_encode = msgspec.json.Encoder(enc_hook=_as_json, decimal_format="number").encode


class WidenedRow(NamedTuple):
    number: int
    own: Sequence[Any]
    added: Sequence[Any] | None
    """None leaves the row out."""


@dataclass(frozen=True, slots=True)
class WidenedTable:
    """A user's table, and the columns that go on its right."""

    original: OriginalTable
    columns: Mapping[str, type]
    rows: Iterable[WidenedRow]
    keeps_every_row: bool = True

    @property
    def kept(self) -> Iterator[tuple[Sequence[Any], Sequence[Any]]]:
        return ((own, added) for _, own, added in self.rows if added is not None)


def refuse_beyond_workbook(place: int, cells: Sequence[Any], where: str) -> None:
    fix = "write CSV, JSON Lines or Parquet"
    if place > MAX_WORKBOOK_ROWS:
        raise UserError(f"a workbook holds {MAX_WORKBOOK_ROWS:,} rows at most: {fix}")
    if any(len(_text(cell)) > MAX_WORKBOOK_CHARACTERS for cell in cells):
        raise UserError(
            f"{where} has a cell of over {MAX_WORKBOOK_CHARACTERS:,} characters, which a workbook "
            f"cannot hold: {fix}"
        )


def _text(cell: Any) -> str:
    if isinstance(cell, str):
        return str(cell)
    if cell is None or cell is ABSENT:
        return ""
    return _encode(cell).decode() if isinstance(cell, bool | dict | list) else str(cell)


def _inert(cell: Any) -> str:
    """The cell's text, with the apostrophe that keeps a spreadsheet from running it."""
    text = _text(cell)
    if isinstance(cell, str) and _FORMULA.match(text) and not _NUMBER.fullmatch(text):
        return f"'{text}"
    return text


def _write_delimited(path: Path, table: WidenedTable, *, tabs: bool) -> None:
    original = table.original
    separator = "," if original.separator in (None, "\t") else str(original.separator)
    dialect: dict[str, Any] = {"delimiter": "\t" if tabs else separator}
    is_bare = tabs and not original.is_quoted
    if is_bare:
        dialect |= {"quoting": csv.QUOTE_NONE, "quotechar": None}
    encoding = "utf-8-sig" if original.is_from_spreadsheet else "utf-8"
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.writer(file, **dialect)

        def write(own: Sequence[Any], added: Iterable[Any]) -> None:
            texts = [
                str(cell).replace(".", original.decimal_mark)
                if type(cell) is float
                else _inert(cell)
                for cell in added
            ]
            if is_bare:
                texts = [re.sub(r"[\t\r\n]", " ", text) for text in texts]
            writer.writerow([*(own if original.separator else map(_inert, own)), *texts])

        write(original.headings, table.columns)
        for own, added in table.kept:
            write(own, added)


def _objects(table: WidenedTable) -> Iterator[bytes]:
    names = [*table.original.names, *table.columns]
    for own, added in table.kept:
        cells = zip(names, (*own, *added), strict=True)
        yield _encode({name: cell for name, cell in cells if cell is not ABSENT})


def _write_lines(path: Path, table: WidenedTable) -> None:
    with path.open("wb") as file:
        file.writelines(line + b"\n" for line in _objects(table))


def _write_array(path: Path, table: WidenedTable) -> None:
    with path.open("wb") as file:
        file.write(b"[")
        for place, line in enumerate(_objects(table)):
            file.write((b",\n" if place else b"\n") + line)
        file.write(b"\n]\n")


def _write_workbook(path: Path, table: WidenedTable) -> None:
    from specs.tables.workbook_copy import can_copy, copy_with_columns

    place = table.original.workbook
    if place and table.keeps_every_row and can_copy(place.path):
        added = {row.number: row.added or () for row in table.rows}
        for number, cells in added.items():
            refuse_beyond_workbook(0, cells, f"row {number}")
        copy_with_columns(place, path, list(table.columns), added)
        return
    if place:
        why = "it is no plain xlsx file" if table.keeps_every_row else "only some rows are written"
        warn_once(
            f"The new workbook has the values of {place.path}, without its formats, formulas, "
            f"links, titles and other sheets, since {why}."
        )
    _write_new_workbook(path, table)


def _write_new_workbook(path: Path, table: WidenedTable) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    with TemporaryDirectory(prefix="runner-table-") as scratch:
        book = Workbook(path, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True})
        page = book.add_worksheet()
        formats = {kind: book.add_format({"num_format": f}) for kind, f in _DATE_FORMATS.items()}
        try:
            page.freeze_panes(1, 0)
            for column, heading in enumerate([*table.original.headings, *table.columns]):
                _write_cell(page, 0, column, heading, formats)
            for row, (own, added) in enumerate(table.kept, 1):
                refuse_beyond_workbook(row, cells := (*own, *added), f"row {row + 1}")
                for column, cell in enumerate(cells):
                    _write_cell(page, row, column, cell, formats)
        finally:
            try:
                book.close()
            except FileCreateError as error:
                raise error.args[0] from None


def _write_cell(page: Any, row: int, column: int, cell: Any, formats: Mapping[type, Any]) -> None:
    if isinstance(cell, bool):
        page.write_boolean(row, column, cell)
    elif type(cell) in formats and getattr(cell, "year", 1900) >= 1900:
        page.write_datetime(row, column, cell, formats[type(cell)])
    elif _is_workbook_number(cell):
        page.write_number(row, column, float(cell))
    elif text := _text(cell):
        if text.startswith("<r>") and text.endswith("</r>"):
            # The library would take it for its own markup, unless it comes in pieces.
            page.write_rich_string(row, column, text[0], text[1], text[2:])
        else:
            page.write_string(row, column, text)


def _is_workbook_number(cell: Any) -> bool:
    """A long id would lose its last digits as a number."""
    if isinstance(cell, int | Decimal):
        return len(Decimal(cell).as_tuple().digits) <= _WORKBOOK_DIGITS
    return isinstance(cell, float | SpeltNumber) and math.isfinite(float(cell))


def _write_parquet(path: Path, table: WidenedTable) -> None:
    """The cells pass through a file of texts, but a Parquet file's own columns go straight over."""
    import duckdb

    source = table.original.parquet_file
    own_names = [] if source else table.original.names
    kinds: list[set[type]] = [set() for _ in own_names]
    with TemporaryDirectory(prefix="runner-table-") as scratch:
        staged = Path(scratch, "cells.jsonl")
        with staged.open("wb") as file:
            for _, own, added in table.rows:
                if added is None and not source:
                    continue
                for found, cell in zip(kinds, own, strict=False):
                    found.add(_kind(cell))
                cells = added if source else (*own, *(added or ()))
                texts = cells and [None if _is_null(cell) else _text(cell) for cell in cells]
                file.write(_encode({"cells": texts}) + b"\n")
        kinds += [{kind} for kind in table.columns.values()]
        columns = ", ".join(
            f"staged.cells[{place}]::{_sql_type(found)} AS {_quoted(name)}"
            for place, (name, found) in enumerate(
                zip([*own_names, *table.columns], kinds, strict=True), 1
            )
        )
        rows = f"""read_json($staged, format = 'newline_delimited',
            columns = {{cells: 'VARCHAR[]'}}, maximum_object_size = {MAX_ROW_CHARACTERS}) staged"""
        parameters = {"staged": glob.escape(str(staged)), "target": str(path)}
        if source:
            columns = f"own.*, {columns}"
            rows = f"read_parquet($own, hive_partitioning = false) own POSITIONAL JOIN {rows}"
            parameters["own"] = glob.escape(str(source.resolve()))
        try:
            with connect(temp_directory=scratch) as db:
                options = "FORMAT parquet, COMPRESSION zstd, USE_TMP_FILE false"
                if source and (metadata := _lasting_metadata(db, source)):
                    options += f", KV_METADATA {metadata}"
                db.execute(
                    f"""COPY (SELECT {columns} FROM {rows} WHERE staged.cells IS NOT NULL)
                    TO $target ({options})""",
                    parameters,
                )
        except duckdb.Error as error:
            raise OSError(errno.EIO, str(error).splitlines()[0]) from None


def _lasting_metadata(connection: Any, source: Path) -> str | None:
    """A Parquet file's own metadata, as a struct in SQL."""
    pairs = [
        f"{_quoted(key)}: from_hex('{value.hex()}')"
        for key, value in metadata_of(connection, source).items()
        if key and key not in _METADATA_OF_THE_SCHEMA
    ]
    return "{" + ", ".join(pairs) + "}" if pairs else None


def _is_null(cell: Any) -> bool:
    return cell is None or cell is ABSENT


def _kind(cell: Any) -> type:
    if _is_null(cell):
        return type(None)
    if isinstance(cell, int) and not -(2**63) <= cell < 2**63:
        return str
    return float if isinstance(cell, SpeltNumber) else type(cell)


def _sql_type(kinds: set[type]) -> str:
    return _SQL_TYPES.get(frozenset(kinds - {type(None)}), "VARCHAR")


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


WRITERS: dict[str, Callable[[Path, WidenedTable], None]] = {
    ".csv": partial(_write_delimited, tabs=False),
    ".tsv": partial(_write_delimited, tabs=True),
    ".jsonl": _write_lines,
    ".ndjson": _write_lines,
    ".json": _write_array,
    ".parquet": _write_parquet,
    ".xlsx": _write_workbook,
}
