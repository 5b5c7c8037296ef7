"""A user's table with every cell as they saved it, for writing it out again."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

ABSENT = msgspec.UNSET
"""The cell of a JSON object that lacks the key."""


class Fraction(str):
    """A number's own spelling, since an id such as 1.10 or 1e5 does not survive a float."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Original:
    """Unlike the rows that are read as cases, it keeps types, and columns that have no name."""

    headings: Sequence[str]
    """As typed, so they may be empty or repeat."""
    names: Sequence[str]
    """A distinct name for each column, for the formats that need one."""
    rows: Iterable[tuple[int, Sequence[Any]]]
    """Each row's number and cells. They can be read once."""
    separator: str | None = None
    """Set for CSV and TSV, where a spreadsheet already runs a cell that looks like a formula."""
    is_quoted: bool = True
    is_from_spreadsheet: bool = False
    """Whether its owner is likely to open CSV in Excel, which needs a byte-order mark for UTF-8."""
    parquet_file: Path | None = None
