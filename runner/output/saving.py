"""Writing a table, in the format that its file's name asks for, whole or not at all."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TypeAlias

from db.files import drafting
from specs.errors import UserError
from specs.safeguards import refuse_to_write_over_input, writing_output
from specs.tables.base import OriginalTable, column_key
from specs.tables.tabular import Rows
from specs.tables.writers import WRITERS, WidenedRow, WidenedTable, refuse_beyond_workbook

Added: TypeAlias = Iterable[tuple[int, Sequence[Any]]]
"""For each of some rows, in the file's order: its `Row.number`, and its new cells."""

_NO_TABLE = OriginalTable(headings=(), names=(), rows=())


def check_output(path: Path, source: Rows | None = None) -> None:
    """Refuse what could not be written, before anything is spent on filling it."""
    if path.suffix.lower() not in WRITERS:
        raise UserError(
            f"{path} names no format that can be written: end it with {', '.join(WRITERS)}"
        )
    if path.exists() and not path.is_file():
        raise UserError(f"{path} is not a file: name a file to write")
    refuse_to_write_over_input(path)
    with writing_output(path), TemporaryFile(dir=path.resolve().parent):
        pass
    if source and path.suffix.lower() == ".xlsx":
        for place, (number, cells) in enumerate(source.source.original().rows, 1):
            refuse_beyond_workbook(place, cells, f"{source.path} row {number}")


def free_names(taken: Iterable[str], wanted: Sequence[str]) -> list[str]:
    """The wanted names, with `answer` as `answer_2` if a column has it in any spelling."""
    keys = set(map(column_key, taken))
    names = []
    for name in wanted:
        spellings = (f"{name}_{number}" if number > 1 else name for number in count(1))
        names.append(next(each for each in spellings if column_key(each) not in keys))
        keys.add(column_key(names[-1]))
    return names


def write_table(path: Path, columns: Mapping[str, type], rows: Iterable[Sequence[Any]]) -> None:
    """A new table. `columns` gives each one's type: str, float, int or bool."""
    _write(path, WidenedTable(_NO_TABLE, columns, (WidenedRow(0, (), cells) for cells in rows)))


def write_beside(
    path: Path,
    source: Rows,
    columns: Mapping[str, type],
    added: Added,
    *,
    otherwise: Sequence[Any] | None = None,
) -> None:
    """The user's own table, with further columns on its right, whose names must be free.

    A row that `added` passes over gets the cells `otherwise`, or without those is left out.
    """
    original = source.source.original()
    rows = _joined(original, added, otherwise)
    _write(path, WidenedTable(original, columns, rows, keeps_every_row=otherwise is not None))


def _joined(
    original: OriginalTable, added: Added, otherwise: Sequence[Any] | None
) -> Iterator[WidenedRow]:
    waiting = iter(added)
    upcoming = next(waiting, None)
    for number, cells in original.rows:
        if upcoming and upcoming[0] == number:
            yield WidenedRow(number, cells, upcoming[1])
            upcoming = next(waiting, None)
        else:
            yield WidenedRow(number, cells, otherwise)
    if upcoming:
        raise UserError(f"row {upcoming[0]} is gone from the file that was read: restore it")


def _write(path: Path, table: WidenedTable) -> None:
    check_output(path)
    with writing_output(path), drafting(path) as draft:
        WRITERS[path.suffix.lower()](draft, table)
