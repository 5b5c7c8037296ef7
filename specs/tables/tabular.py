"""Reading a user's table, in whichever format they saved it."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from types import MappingProxyType
from typing import Any, TypeAlias

from specs.errors import UserError, shortened
from specs.safeguards import note_input
from specs.tables.base import (
    MAX_LOADED_BYTES,
    MAX_STREAMED_BYTES,
    Row,
    TableReader,
    column_key,
    refuse_size,
)
from specs.tables.delimited import DelimitedText
from specs.tables.nested import NestedColumn, inner_names, place_key, readings
from specs.tables.parquet import Parquet
from specs.tables.records import InMemory, JsonRows
from specs.tables.text_file import TextFile
from specs.tables.texts import FASTTEXT_PREFIX, ClassFolders, FastTextLines
from specs.tables.workbook import Workbook

__all__ = ["InMemory", "Row", "Rows", "read_rows"]

GivenRows: TypeAlias = Mapping[str, InMemory]
NO_ROWS: GivenRows = MappingProxyType({})
MEMORY_NAMES = {"cases": "`cases`", "train": "`train`"}
"""What a request has in place of a file's name, where the rows were given from Python."""

_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*("|$)')
_REPEAT = re.compile(r" \(\d+\)$")
_UNREAD_FORMATS = {
    b"\x1f\x8b": "is compressed: unpack it first",
    b"\xd0\xcf\x11\xe0": "is an old or password-protected workbook: save it as plain xlsx or CSV",
    b"%PDF": "is a PDF: export the table as CSV or xlsx",
}


@dataclass(frozen=True)
class Rows:
    """A table's rows. Each iteration starts again from the top, and skips empty rows."""

    path: Path
    source: TableReader
    needed: Sequence[str] = ()
    _nested: dict[str, NestedColumn | None] = field(default_factory=dict)

    @property
    def columns(self) -> list[str]:
        return self.source.columns

    @property
    def size(self) -> int:
        """The file's bytes. Rows that are in memory already have none."""
        return self.path.stat().st_size if self.path.exists() else 0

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

    def has(self, name: str) -> bool:
        """Whether one column or more has this name."""
        return bool(self.repeats_of(name) or self.find(name))

    def repeats_of(self, name: str) -> list[str]:
        """Every column that has this heading, as Jira has one `Labels` for each label."""
        key = column_key(name)
        return [each for each in self.columns if column_key(_REPEAT.sub("", each)) == key]

    def derive(self, name: str, read: Callable[[Row], Any]) -> str:
        """Give the rows that are read from now on a column that is made from their others."""
        self._nested[name] = NestedColumn((name,), read)
        return name

    def holds(self, outer: str, inner: str) -> bool:
        """Whether one column is the other, or has it nested inside."""
        places = {each.name: each.place for each in self._nested.values() if each}
        around, within = (place_key(places.get(name, [name])) for name in (outer, inner))
        return outer == inner or (inner in places and within[: len(around)] == around)

    def _occurs(self, nested: NestedColumn) -> bool:
        return any(nested.read(row) is not None for row in self.source)

    def _find_outer(self, name: str) -> str | None:
        found = [column for column in self.columns if column == name] or [
            column for column in self.columns if column_key(column) == column_key(name)
        ]
        if len(found) > 1 or (found and f"{found[0]} (2)" in self.columns):
            raise UserError(
                f"{self.path} has several columns called {name!r}: rename all but one, unless they "
                "are the labels of a question that takes several"
            )
        return found[0] if found else None

    def column(self, name: str) -> str:
        """As `find`, for a column that must be there."""
        if (column := self.find(name)) is None:
            raise UserError(f"{self.path} has no column {name!r}: {self.describe_columns()}")
        return column

    def describe_columns(self) -> str:
        """What to tell someone who named a column that is not there."""
        text = f"its columns are {shortened([repr(column[:40]) for column in self.columns], 30)}"
        if isinstance(self.source, DelimitedText | Workbook):
            if not any(map(self.find, self.needed)):
                return f"{text}. If that is a row of data, add a header row that names the columns"
        elif inner := [name for row in islice(self.source, 1) for name in inner_names(row)]:
            return f"{text}, and inside them {shortened([repr(name[:80]) for name in inner], 12)}"
        return text

    def __iter__(self) -> Iterator[Row]:
        nested = [each for each in self._nested.values() if each]
        return self._with_nested(nested) if nested else iter(self.source)

    def _with_nested(self, nested: Sequence[NestedColumn]) -> Iterator[Row]:
        for row in self.source:
            row.values.update({each.name: each.read(row) for each in nested})
            yield row


def whole_name(name: str, folder: Path) -> str:
    """A table's name, in the form that finds it from any folder."""
    if name in MEMORY_NAMES.values():
        return name
    return str((folder / Path(name).expanduser()).resolve())


def table_named(name: str, folder: Path, in_memory: GivenRows) -> Path | InMemory:
    """What a request's `cases` or `train` stands for."""
    if name in in_memory:
        return in_memory[name]
    if name in MEMORY_NAMES.values():
        raise UserError(
            f"{name} were rows that were given from Python, and no file holds them: make that call "
            "again, with the same run="
        )
    return folder / name


def read_rows(
    table: Path | InMemory,
    *,
    needed: Sequence[str] = (),
    encoding: str | None = None,
    sheet: str | None = None,
) -> Rows:
    """Open a CSV, TSV, JSON, JSON Lines, Parquet, xlsx or fastText file. Its content decides which.

    `needed` names likely columns, to find the header under a title or the sheet among others.
    """
    if isinstance(table, InMemory):
        return Rows(table.path, JsonRows(table, needed), needed)
    note_input(path := table)
    try:
        if path.is_dir():
            return Rows(path, ClassFolders(path, encoding), needed)
        if path.exists() and not path.is_file():
            raise UserError(f"{path} is a pipe or a device: name a saved file")
        refuse_size(path, path.stat().st_size, MAX_STREAMED_BYTES, "a table", "split it")
        return Rows(path, _open(path, needed, encoding, sheet), needed)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None


def _open(
    path: Path, needed: Sequence[str], encoding: str | None, sheet: str | None
) -> TableReader:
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
        return JsonRows(file, needed)
    first = next((line for line in file.lines(MAX_LOADED_BYTES, strict=False) if line.strip()), "")
    if first.strip() == "[" or _JSON_START.match(first):
        return JsonRows(file, needed)
    if first.startswith(FASTTEXT_PREFIX):
        return FastTextLines(file)
    return DelimitedText(file, needed)
