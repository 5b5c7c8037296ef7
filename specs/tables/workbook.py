"""Excel workbooks."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any

from specs.errors import UserError, unknown
from specs.tables.base import MAX_LOADED_BYTES, OriginalTable, Row, SheetPlace, refuse_size
from specs.tables.cells import fold
from specs.tables.grid import SAMPLE_ROWS, Header, Record, find_header, is_blank

MAX_SHEET_CELLS = 20_000_000

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^<>]*?\br="([A-Z]{1,3})(\d{1,9})"[^<>/]*>')


class Workbook:
    """The one sheet that holds the table."""

    def __init__(self, path: Path, needed: Sequence[str], sheet: str | None) -> None:
        self.path = path
        _refuse_large(path)
        sheets = _read_sheets(path)
        if sheet is not None:
            if not (named := [name for name in sheets if fold(name) == fold(sheet)]):
                raise UserError(f"{path}: {unknown('sheet', sheet, sheets)}")
            sheets = {named[0]: sheets[named[0]]}
        if not sheets:
            raise UserError(f"{path} is empty: it needs a header and rows")
        headers: dict[str, Header] = {
            name: find_header(path, list(islice(records, SAMPLE_ROWS)), needed)
            for name, records in sheets.items()
        }
        most = max(header.matches for header in headers.values())
        best = [name for name, header in headers.items() if header.matches == most]
        if most and len(best) > 1:
            raise UserError(
                f"{path} has the columns on several sheets ({', '.join(best)}): "
                "give --sheet, or save one as a file of its own"
            )
        self.sheet = best[0]
        self.header, self.records = headers[self.sheet], sheets[self.sheet]
        self.columns = list(self.header.names.values())

    def __iter__(self) -> Iterator[Row]:
        return self.header.rows(self.path, self.records, may_shift=False)

    def original(self) -> OriginalTable:
        """The values that the sheet shows, without its formulas and formatting."""
        from python_calamine import CalamineWorkbook

        with self.path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as workbook:
            sheet = workbook.get_sheet_by_name(self.sheet)
            top = sheet.start[0] if sheet.start else 0
            grid = sheet.to_python()
        records = enumerate(([_value(cell) for cell in cells] for cells in grid), top + 1)
        original = self.header.original(records, len(self.header.cells))
        place = SheetPlace(self.path, self.sheet, self.header.number)
        return replace(original, is_from_spreadsheet=True, workbook=place)


def _read_sheets(path: Path) -> dict[str, list[Record]]:
    """The rows of each visible sheet that has any."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    sheets = {}
    try:
        with path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as workbook:
            for about in workbook.sheets_metadata:
                if about.visible != SheetVisibleEnum.Visible:
                    continue
                sheet = workbook.get_sheet_by_name(about.name)
                top = sheet.start[0] if sheet.start else 0
                grid = ([_text(cell) for cell in cells] for cells in sheet.to_python())
                if records := [r for r in enumerate(grid, top + 1) if not is_blank(r[1])]:
                    sheets[about.name] = records
    except CalamineError as error:
        raise _unreadable(path, error) from None
    return sheets


def _value(cell: Any) -> Any:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 10**15:
        return int(cell)
    return None if cell == "" else cell


def _text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell.replace("\r\n", "\n")
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float):
        # A spreadsheet keeps 15 digits; any after those are noise from its arithmetic.
        return str(int(cell)) if cell.is_integer() and abs(cell) < 2**53 else f"{cell:.15g}"
    if isinstance(cell, datetime) and cell.time() == time():
        return str(cell.date())
    return str(cell)


def _refuse_large(path: Path) -> None:
    """Check the sizes first: the reader holds a sheet's whole rectangle, empty cells too."""
    fix = "save the sheet as CSV"
    refuse_size(path, path.stat().st_size, MAX_LOADED_BYTES, "a workbook", fix)
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            refuse_size(path, unpacked, MAX_LOADED_BYTES, "an unpacked workbook", fix)
            for member in archive.namelist():
                if member.endswith(".xml"):
                    _refuse_sprawl(path, archive.read(member))
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise _unreadable(path, error) from None


def _refuse_sprawl(path: Path, xml: bytes) -> None:
    columns, height = set(), 0
    for cell in _FILLED_CELL.finditer(xml):
        columns.add(cell[1])
        height = max(height, int(cell[2]))
    last = max(columns, key=lambda letters: (len(letters), letters), default=b"")
    width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(last)))
    if width * height > MAX_SHEET_CELLS:
        raise UserError(
            f"{path} has a sheet that reaches column {last.decode()} and row {height:,}, over the "
            f"limit of {MAX_SHEET_CELLS:,} cells: delete stray cells, or save the sheet as CSV"
        )


def _unreadable(path: Path, error: Exception) -> UserError:
    return UserError(f"{path} is not a readable workbook ({error}): save it again as xlsx or CSV")
