"""Reading a user's table, in whichever format they saved it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from specs.errors import UserError
from specs.tables.base import (
    MAX_LOADED_BYTES,
    MAX_STREAMED_BYTES,
    Row,
    Source,
    TextFile,
    column_key,
    refuse_size,
)
from specs.tables.cells import decimal_mark, fold, parse_bool, parse_date, parse_number
from specs.tables.delimited import Delimited
from specs.tables.nested import Nested, inner_names, readings
from specs.tables.parquet import Parquet
from specs.tables.records import Records
from specs.tables.workbook import Workbook

__all__ = [
    "Row",
    "Rows",
    "decimal_mark",
    "fold",
    "parse_bool",
    "parse_date",
    "parse_number",
    "read_rows",
]

_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*("|$)')
_UNREAD_FORMATS = {
    b"\x1f\x8b": "is compressed: unpack it first",
    b"\xd0\xcf\x11\xe0": "is an old or password-protected workbook: save it as plain xlsx or CSV",
    b"%PDF": "is a PDF: export the table as CSV or xlsx",
}


@dataclass(frozen=True)
class Rows:
    """A table's rows. Each iteration starts again from the top, and skips empty rows."""

    path: Path
    source: Source
    needed: Sequence[str] = ()
    _nested: dict[str, Nested | None] = field(default_factory=dict)

    @property
    def columns(self) -> list[str]:
        return self.source.columns

    def find(self, name: str) -> str | None:
        """The column that `name` means, whatever its letter case, spaces and underscores.

        Dots lead into a nested value. Rows that are read from then on have it as a column.
        """
        if column := self._find_outer(name):
            return column
        if name not in self._nested:
            possible = readings(self.path, name, self.columns, self._find_outer)
            self._nested[name] = next(filter(self._occurs, possible), None)
        nested = self._nested[name]
        return nested.name if nested else None

    def holds(self, outer: str, inner: str) -> bool:
        """Whether one column is the other, or has it nested inside."""
        places = {each.name: each.place for each in self._nested.values() if each}
        around, within = ([*map(column_key, places.get(name, [name]))] for name in (outer, inner))
        return outer == inner or (inner in places and within[: len(around)] == around)

    def _occurs(self, nested: Nested) -> bool:
        return any(nested.read(row) is not None for row in self.source)

    def _find_outer(self, name: str) -> str | None:
        found = [column for column in self.columns if column == name] or [
            column for column in self.columns if column_key(column) == column_key(name)
        ]
        if len(found) > 1 or (found and f"{found[0]} (2)" in self.columns):
            raise UserError(f"{self.path} has several columns called {name!r}: rename all but one")
        return found[0] if found else None

    def column(self, name: str) -> str:
        """As `find`, for a column that must be there."""
        if (column := self.find(name)) is None:
            raise UserError(f"{self.path} has no column {name!r}: {self.describe_columns()}")
        return column

    def describe_columns(self) -> str:
        """What to tell someone who named a column that is not there."""
        text = f"its columns are {', '.join(repr(column[:40]) for column in self.columns[:30])}"
        if isinstance(self.source, Delimited | Workbook):
            if not any(map(self.find, self.needed)):
                return f"{text}. If that is a row of data, add a header row that names the columns"
        elif inner := [name for row in islice(self.source, 1) for name in inner_names(row)]:
            return f"{text}, and inside them {', '.join(repr(name[:80]) for name in inner)}"
        return text

    def __iter__(self) -> Iterator[Row]:
        nested = [each for each in self._nested.values() if each]
        return self._with_nested(nested) if nested else iter(self.source)

    def _with_nested(self, nested: Sequence[Nested]) -> Iterator[Row]:
        for row in self.source:
            row.values.update({each.name: each.read(row) for each in nested})
            yield row


def read_rows(
    path: Path,
    *,
    needed: Sequence[str] = (),
    encoding: str | None = None,
    sheet: str | None = None,
) -> Rows:
    """Open a CSV, TSV, JSON, JSON Lines, Parquet or xlsx file. Its content decides which.

    `needed` names likely columns, to find the header under a title or the sheet among others.
    """
    try:
        if path.exists() and not path.is_file():
            what = "a folder" if path.is_dir() else "a pipe or a device"
            raise UserError(f"{path} is {what}: name a saved file")
        refuse_size(path, path.stat().st_size, MAX_STREAMED_BYTES, "a table", "split it")
        return Rows(path, _open(path, needed, encoding, sheet), needed)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None


def _open(path: Path, needed: Sequence[str], encoding: str | None, sheet: str | None) -> Source:
    with path.open("rb") as stream:
        start = stream.read(4)
    if start == b"PAR1":
        return Parquet(path)
    if start in (b"PK\x03\x04", b"PK\x05\x06"):
        return Workbook(path, needed, sheet)
    for signature, problem in _UNREAD_FORMATS.items():
        if start.startswith(signature):
            raise UserError(f"{path} {problem}")
    file = TextFile.open(path, encoding)
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        return Records(file, needed)
    first = next((line for line in file.lines(MAX_LOADED_BYTES) if line.strip()), "")
    if first.strip() == "[" or _JSON_START.match(first):
        return Records(file, needed)
    return Delimited(file, needed)
