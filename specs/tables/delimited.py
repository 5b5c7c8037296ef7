"""CSV and TSV, with whichever separator the user's spreadsheet chose."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from specs.errors import UserError
from specs.tables.base import MAX_ROW_CHARACTERS, MB, OriginalTable, Row
from specs.tables.cells import decimal_mark
from specs.tables.grid import SAMPLE_ROWS, Header, Record, find_header, is_blank
from specs.tables.quotes import RowShape
from specs.tables.text_file import BadByte, TextFile

_SEPARATORS = ",;\t|"
_DECLARATION = re.compile(r'"?sep=(.)"?[,;\s]*', re.IGNORECASE)
_DECIMAL = re.compile(r"[+-]?\d+([.,' ]\d{3})*[.,]\d+ ?[%€]?")


class _Division(NamedTuple):
    """The top of a file, as one separator divides it."""

    fit: tuple[int, float, int]
    """The needed names that it finds, the share of rows as wide as the header, and that width."""
    separator: str
    header: Header


class DelimitedText:
    def __init__(self, file: TextFile, needed: Sequence[str]) -> None:
        self.file = file
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
        top = _top_lines(file)
        separators = _SEPARATORS
        if top and (declared := _DECLARATION.fullmatch(top[0])) and declared[1] != '"':
            separators, top[0] = declared[1], "\n"
        readings = [
            reading for separator in separators if (reading := self._try(top, separator, needed))
        ]
        if not readings:
            raise UserError(f"{file.path} is empty: it needs a header and rows")
        _, separator, self.header = max(readings, key=lambda reading: reading.fit)
        later = self.header.cells[1:]
        spaced = bool(later) and all(cell.startswith(" ") for cell in later)
        self.dialect: dict[str, Any] = {"delimiter": separator, "skipinitialspace": spaced}
        if spaced:
            self.header = (self._try(top, separator, needed, spaced=True) or readings[0]).header
        below = csv.reader(top, **self.dialect)
        rows = [
            cells for number, cells in _sample(enumerate(below, 1)) if number > self.header.number
        ]
        self._shape = RowShape.of(separator, len(self.header.cells), rows)
        numbers = (cell for cells in rows for cell in cells if _DECIMAL.fullmatch(cell.strip()))
        # Between commas, a quoted 3,4 is as likely to be a list.
        self._decimal_mark = "." if separator == "," else decimal_mark(numbers) or "."
        if separator == "\t" and not self._is_quoted():
            # Most programs write TSV with no quoting at all, so a quote is then just text.
            self.dialect["quoting"] = csv.QUOTE_NONE
        self.columns = list(self.header.names.values())

    def __iter__(self) -> Iterator[Row]:
        return self.header.rows(self.file.path, self._records(), may_shift=True)

    def original(self) -> OriginalTable:
        return replace(
            self.header.original(self._records(newline=""), len(self.header.cells)),
            decimal_mark=self._decimal_mark,
            separator=self.dialect["delimiter"],
            is_quoted="quoting" not in self.dialect,
            is_from_spreadsheet=self.file.encoding.lower() not in ("utf-8", "utf8", "ascii"),
        )

    def _try(
        self, lines: list[str], separator: str, needed: Sequence[str], *, spaced: bool = False
    ) -> _Division | None:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=spaced)
        if not (sample := _sample(enumerate(reader, 1))):
            return None
        if all(is_blank([cell.strip(_SEPARATORS) for cell in cells]) for _, cells in sample):
            return None
        header = find_header(self.file.path, sample, needed)
        width = len(header.names)
        regular = [cells for _, cells in sample if len(cells) == len(header.cells)]
        share = len(regular) / len(sample) if width > 1 or header.matches else 0
        return _Division((header.matches, share, width), separator, header)

    def _is_quoted(self) -> bool:
        """Whether quotes pair up, and never around cells that are whole rows without them."""
        reader = csv.reader(self.file.lines(strict=False), strict=True, **self.dialect)
        width, line = len(self.header.cells), 0
        try:
            for cells in reader:
                is_odd = reader.line_num > line + 1 or len(cells) < width
                if is_odd and self._shape.is_whole_rows(cells):
                    return False
                line = reader.line_num
        except csv.Error:
            return False
        return True

    def _records(self, newline: str | None = None) -> Iterator[Record]:
        lines = self.file.lines(newline=newline)
        # A title may use quotes as it likes; below the header, a stray quote would swallow rows.
        deque(islice(csv.reader(lines, **self.dialect), self.header.number), maxlen=0)
        number, separator = self.header.number, self.dialect["delimiter"]
        is_spaced = self.dialect["skipinitialspace"]
        put_back: list[str] = []
        again = iter(lambda: put_back.pop() if put_back else next(lines), None)
        reader = csv.reader(again, strict=True, **self.dialect)
        try:
            for line in lines:
                if '"' in line or is_spaced:
                    put_back.append(line)
                    before, cells = reader.line_num, next(reader)
                    if (joined := reader.line_num - before) > 1:
                        self._refuse_joined_rows(number + 1, cells, joined)
                else:
                    cells = line.rstrip("\r\n").split(separator)  # Far quicker on a long line.
                number += 1
                yield number, cells
        except BadByte:
            raise self.file.bad_byte(f"row {number + 1}") from None
        except csv.Error as error:
            where = f"{self.file.path} row {number + 1}"
            if "field limit" in str(error):
                raise UserError(
                    f"{where} has a cell of over {MAX_ROW_CHARACTERS // MB} MB: "
                    "shorten it, or close its quote"
                ) from None
            raise UserError(
                f"{where} has a quote that is not closed where its cell ends: "
                'close it, and write a quote inside quotes as ""'
            ) from None

    def _refuse_joined_rows(self, number: int, cells: list[str], lines: int) -> None:
        if self._shape.is_joined_rows(cells):
            raise UserError(
                f"{self.file.path} row {number} has a quote that joins {lines:,} lines, which look "
                'like rows of their own: put such a cell in quotes, and write its own as "". '
                "If they really are one cell, save the file as xlsx or JSON Lines"
            )


def _top_lines(file: TextFile) -> list[str]:
    lines, size, filled = [], 0, 0
    for line in file.lines(strict=False):
        lines.append(line)
        size += len(line)
        if line.strip(_SEPARATORS + " \n"):
            filled += 1
        if filled >= 10 * SAMPLE_ROWS or size > MB:
            break
    return lines


def _sample(records: Iterable[Record]) -> list[Record]:
    sample: list[Record] = []
    with suppress(csv.Error):  # reported by row when the file is read
        sample.extend(islice((r for r in records if not is_blank(r[1])), SAMPLE_ROWS))
    return sample
