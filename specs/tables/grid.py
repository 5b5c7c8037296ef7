"""Finding the header in a grid of cells, for the formats that have no names of their own."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from specs.errors import UserError, rows_named
from specs.tables.base import OriginalTable, Row, count_needed, refuse_width, warn_once

SAMPLE_ROWS = 100
"""The header is among this many rows from the top, not counting empty ones."""

Record = tuple[int, list[str]]


@dataclass(frozen=True)
class Header:
    number: int
    cells: list[str]
    matches: int
    """How many of the needed names it holds."""

    @property
    def names(self) -> dict[int, str]:
        """Each named column's name, by position. The second `x` is called `x (2)`."""
        seen: Counter[str] = Counter()
        names = {}
        for position, cell in enumerate(self.cells):
            if name := " ".join(cell.split()):
                seen[name] += 1
                names[position] = name if seen[name] == 1 else f"{name} ({seen[name]})"
        return names

    def rows(self, path: Path, records: Iterable[Record], *, may_shift: bool) -> Iterator[Row]:
        """The rows below. Where cells `may_shift`, one beyond the header is an error."""
        names = self.names
        columns, positions = list(names.values()), list(names)
        width = positions[-1] + 1
        has_gaps = len(positions) < width
        unnamed = []
        for number, cells in records:
            if number <= self.number or cells == self.cells:  # joined files repeat their header
                continue
            if (length := len(cells)) < width:
                cells = cells + [""] * (width - length)
            elif length > width and may_shift and not is_blank(cells[width:]):
                if _extent(cells) > len(self.cells):
                    raise UserError(
                        f"{path} row {number} has {_extent(cells)} cells but the header has "
                        f"{len(self.cells)}: put quotes around text that holds the separator"
                    )
                unnamed.append(number)
            if has_gaps:
                cells = [cells[position] for position in positions]
            if cells[0].strip() or not is_blank(cells[: len(columns)]):
                yield Row(number, dict(zip(columns, cells, strict=False)))
        if unnamed:
            warn_once(
                f"{path} has text under no heading in {rows_named(unnamed)}, which is not read. "
                "If a separator has cut a cell there, put the cell in quotes."
            )

    def original(self, records: Iterable[tuple[int, list[Any]]], width: int) -> OriginalTable:
        """The first `width` columns, named or not, of the rows that hold anything."""

        def rows() -> Iterator[tuple[int, list[Any]]]:
            for number, cells in records:
                is_filled = any(cell is not None and str(cell).strip() for cell in cells)
                if number > self.number and is_filled and cells != self.cells:
                    yield number, (cells + [None] * width)[:width]

        names = self.names
        return OriginalTable(
            headings=(self.cells + [""] * width)[:width],
            names=[names.get(position, f"(column {position + 1})") for position in range(width)],
            rows=rows(),
        )


def is_blank(cells: Sequence[str]) -> bool:
    return not any(map(str.strip, cells))


def find_header(path: Path, sample: Sequence[Record], needed: Sequence[str]) -> Header:
    """The row that holds the needed names, or else the first that is as wide as the table."""
    extents = Counter(_extent(cells) for _, cells in sample)
    usual = max(extents, key=lambda extent: (extents[extent], extent))
    filled = [sum(1 for cell in cells if cell.strip()) for _, cells in sample]
    wide = (
        index
        for index, (_, cells) in enumerate(sample)
        if _extent(cells) >= usual and filled[index] >= min(2, max(filled), usual)
    )
    index = next(wide, 0)
    matches = [count_needed(cells, needed) for _, cells in sample]
    likeliest = matches.index(max(matches))
    # One matching cell further down may be a value that happens to spell a column's name.
    if matches[likeliest] > matches[index] and (
        likeliest < index or matches[likeliest] >= min(2, len(needed))
    ):
        index = likeliest
    refuse_width(path, filled[index])
    return Header(*sample[index], matches[index])


def _extent(cells: Sequence[str]) -> int:
    extent = len(cells)
    while extent and not cells[extent - 1].strip():
        extent -= 1
    return extent
