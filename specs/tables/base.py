"""What the readers of all formats share: the limits, and the two forms of a table's rows."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import msgspec

from specs.errors import UserError
from specs.tables.cells import fold

MB = 2**20
MAX_STREAMED_BYTES = 4096 * MB
MAX_LOADED_BYTES = 256 * MB
"""For the formats that are read whole: one JSON document, or an unpacked workbook."""
MAX_ROW_CHARACTERS = 16 * MB
MAX_COLUMNS = 2000
MAX_DEPTH = 64

ABSENT = msgspec.UNSET
"""The cell of a JSON object that lacks the key."""


class SpeltNumber(str):
    """A number's own spelling, since an id such as 1.10 or 1e5 does not survive a float."""


@dataclass(slots=True)
class Row:
    number: int
    """As the user sees it: a spreadsheet's row, a JSON Lines file's line, an array's item."""
    values: dict[str, Any]
    """Every column's text as typed. Nested values stay structures, and a null is None."""


@dataclass(frozen=True, slots=True)
class SheetPlace:
    """Where a table lies in a workbook."""

    path: Path
    sheet: str
    header_row: int


@dataclass(frozen=True, slots=True, kw_only=True)
class OriginalTable:
    """A user's table with every cell as they saved it, for writing it out again.

    Unlike the rows that are read as cases, it keeps types, and columns that have no name.
    """

    headings: Sequence[str]
    """As typed, so they may be empty or repeat."""
    names: Sequence[str]
    """A distinct name for each column, for the formats that need one."""
    rows: Iterable[tuple[int, Sequence[Any]]]
    """Each row's number and cells. They can be read once."""
    separator: str | None = None
    """Set for CSV and TSV, where a spreadsheet already runs a cell that looks like a formula."""
    decimal_mark: str = "."
    is_quoted: bool = True
    is_from_spreadsheet: bool = False
    """Whether its owner is likely to open CSV in Excel, which needs a byte-order mark for UTF-8."""
    parquet_file: Path | None = None
    workbook: SheetPlace | None = None


class TableReader(Protocol):
    columns: list[str]

    def __iter__(self) -> Iterator[Row]: ...

    def original(self) -> OriginalTable: ...


def column_key(name: str) -> str:
    """The form in which `Case ID`, `case-id` and `case_id` are one column."""
    return "".join(fold(name).replace("_", " ").replace("-", " ").split()) or name


def count_needed(names: Sequence[str], needed: Sequence[str]) -> int:
    keys = {column_key(name) for name in names if len(name) < 200}
    return len(keys & {column_key(name) for name in needed})


def refuse_size(path: Path, size: int, limit: int, what: str, fix: str) -> None:
    if size > limit:
        raise UserError(
            f"{path} holds {math.ceil(size / MB):,} MB, over the limit of {limit // MB:,} MB "
            f"for {what}: {fix}"
        )


def refuse_width(path: Path, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise UserError(f"{path} has over {MAX_COLUMNS:,} columns: keep only those you need")


@cache
def warn_once(message: str) -> None:
    """A file is read several times in one command."""
    logging.getLogger("runner").warning("%s", message)
