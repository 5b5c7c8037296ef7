"""A study's case file: its columns, and each row as a record."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from specs.cases.label_columns import label_columns
from specs.decision import cell_text
from specs.errors import UserError
from specs.files.study import StudyFile
from specs.lists import listed
from specs.options import Names
from specs.questions import Image, Json, image_format
from specs.tables.cells import fold, parse_bool
from specs.tables.label_studio import is_annotation_export, one_row_a_task
from specs.tables.tabular import InMemory, Row, read_rows

GOLD = "gold"
"""The label set of a study that has only one."""
SETTLED = "settled"
"""The label set in which a third pass has settled two people's differences."""
NEARLY_ALL = 0.99
"""Labels on this share of the cases are a fair sample, however they were picked. The view
`_added_labels` holds outcomes to the same share."""

ALL = "all"
"""The split or cohort of cases that name none."""
MAX_IMAGE_BYTES = 20 * 2**20
_ROWS_READ_AHEAD = 32

_SPLIT_NAMES = {
    "training": "train",
    **dict.fromkeys(("development", "validation", "valid", "val"), "dev"),
    "testing": "test",
}


class BadId(UserError):
    """A row's id is missing, or is another row's too."""


class Stratum(NamedTuple):
    """The cases that the sheet counts together."""

    split: str = ALL
    cohort: str = ALL
    slices: tuple[str, ...] = ()
    disputed: bool = False


@dataclass(slots=True)
class Record:
    """One case, with every cell of its row. No arm is given one."""

    row: int
    id: str
    stratum: Stratum
    cells: dict[str, Any]


def split_name(text: str) -> str:
    return _SPLIT_NAMES.get(fold(text), fold(text))


class CaseFile:
    """Iterating reads the file again, so that no size of file has to fit in memory."""

    def __init__(
        self, table: Path | InMemory, study: StudyFile, *, for_training: bool = False
    ) -> None:
        self.path = table.path if isinstance(table, InMemory) else table
        self.for_training = for_training
        self._study = study
        spec = study.cases
        labels = [
            name
            for question in study.questions.values()
            for names in question.label_columns.values()
            for name in names
        ]
        self._stamps: dict[Path, tuple[int, ...] | None] = {}
        self._refuse_change(self.path)
        self.rows = read_rows(
            table,
            needed=[*listed(spec.state), *labels, *listed(spec.id)],
            encoding=spec.encoding,
            sheet=None if for_training else spec.sheet,
        )
        self.column = self.rows.column
        self.find = self.rows.find
        self.describe_columns = self.rows.describe_columns
        self.holds = self.rows.holds
        self.label_columns = label_columns(study, self.rows, for_training=for_training)
        self._has_strata = False
        self.id_column: str | None = None
        self._describing: list[str] = []
        self._strata: dict[bytes, Stratum] = {}
        self.group_column = self.find(spec.group) if spec.group else None
        if for_training:
            return
        self.id_column = (
            self.column(spec.id) if spec.id else self.find("id") or self.find("case_id")
        )
        self.group_column = self.column(spec.group) if spec.group else None
        self._describing = [
            self.column(name)
            for names in (spec.split, spec.cohort, spec.slices, spec.disputed)
            for name in listed(names)
        ]
        self._has_strata = bool(self._describing or study.splits)

    def __iter__(self) -> Iterator[Record]:
        id_column, uniform = self.id_column, Stratum()
        for number, row in enumerate(self._unchanged_rows(), 1):
            case_id = str(number) if id_column is None else row.values[id_column]
            if not isinstance(case_id, str) or not case_id.strip():
                raise BadId(f"{self.path} row {row.number} has no {id_column}: give it one")
            record = Record(row.number, case_id, uniform, row.values)
            if self._has_strata:
                record.stratum = self._stratum(record)
            yield record

    def getter(self, names: Names) -> Callable[[dict[str, Any]], Json]:
        """A function from a record's cells to one column's value, or a mapping of several."""
        if isinstance(names, str):
            return itemgetter(self.column(names))
        pairs = [(name, self.column(name)) for name in names]
        return lambda cells: {name: cells[column] for name, column in pairs}

    def group_of(self, record: Record) -> str | None:
        return cell_text(record.cells[self.group_column]) or None if self.group_column else None

    def images(self, record: Record, columns: Sequence[str]) -> list[Image]:
        cells = (record.cells[column] for column in columns)
        names = (name for cell in cells for name in (cell if isinstance(cell, list) else [cell]))
        return [self._image(record, cell_text(name)) for name in names if cell_text(name)]

    def facts(self, record: Record) -> Json:
        names = self._study.cases.facts
        if not isinstance(names, str):
            cells = self.getter(names)(record.cells)
            return (
                {name: cell for name, cell in cells.items() if cell_text(cell)} if names else None
            )
        facts = record.cells[self.column(names)] or None
        if isinstance(facts, str):
            try:
                facts = orjson.loads(facts)
            except orjson.JSONDecodeError:
                facts = ""
        if not isinstance(facts, dict | None):
            raise UserError(f"{self.path} row {record.row}: {names} must be a JSON object")
        return facts

    def _unchanged_rows(self) -> Iterator[Row]:
        """The file is checked after each read, so no row of an edited file gets out.

        The last read too: a file that was cut short would pass for a finished run.
        """
        rows = iter(self.rows)
        labels = [each.column for each in self.label_columns]
        if labels and self.id_column == "id" and is_annotation_export(self.rows.columns):
            rows = one_row_a_task(self.path, rows, labels)
        while True:
            try:
                batch = list(islice(rows, _ROWS_READ_AHEAD))
            finally:
                self._refuse_change(self.path)
            if not batch:
                return
            yield from batch

    def _refuse_change(self, path: Path) -> None:
        try:
            status = path.stat()
            stamp = status.st_size, status.st_mtime_ns, status.st_ctime_ns
        except OSError:
            stamp = None
        if self._stamps.setdefault(path, stamp) != stamp:
            raise UserError(f"{path} changed during the run: restore it, then resume")

    def _image(self, record: Record, name: str) -> Image:
        where = f"{self.path} row {record.row}"
        try:
            with (self.path.parent / name).open("rb") as file:
                data = file.read(MAX_IMAGE_BYTES + 1)
            self._refuse_change(self.path.parent / name)
        except (OSError, ValueError):
            raise UserError(f"{where}: cannot read the image {name[:200]!r}") from None
        if len(data) > MAX_IMAGE_BYTES:
            raise UserError(f"{where}: {name} is over {MAX_IMAGE_BYTES >> 20} MB: shrink it")
        if found := image_format(data):
            return Image(data, found, self._study.cases.scale_images)
        raise UserError(f"{where}: {name} is not a PNG, JPEG or WebP image")

    def _stratum(self, record: Record) -> Stratum:
        drawn = self._draw_split(record) if self._study.splits else None
        key = orjson.dumps([drawn, *map(record.cells.get, self._describing)])
        if (stratum := self._strata.get(key)) is None:
            stratum = self._strata[key] = self._describe(record, drawn)
        return stratum

    def _draw_split(self, record: Record) -> str:
        """A split drawn by a hash of the group, so that adding cases moves none of the others."""
        key = f"{self._study.seed}/{self.group_of(record) or record.id}"
        draw = int.from_bytes(hashlib.blake2b(key.encode(), digest_size=6).digest()) / 2**48
        shares = sorted((split_name(name), share) for name, share in self._study.splits.items())
        for name, share in shares:
            if (draw := draw - share) < 0:
                return name
        return shares[-1][0]

    def _describe(self, record: Record, drawn: str | None) -> Stratum:
        spec = self._study.cases

        def required(name: str | None) -> str:
            text = fold(cell_text(record.cells[self.column(name)])) if name else ALL
            if not text:
                raise UserError(f"{self.path} row {record.row} has no {name}: fill it in")
            return text

        slices: list[str] = []
        for name in listed(spec.slices):
            cell = record.cells[self.column(name)]
            prefix = "" if isinstance(spec.slices, str) else f"{name}="
            values = cell if isinstance(cell, list) else cell_text(cell).split(";")
            slices += [prefix + fold(cell_text(value)) for value in values if cell_text(value)]
        disputed = cell_text(record.cells[self.column(spec.disputed)]) if spec.disputed else ""
        try:
            is_disputed = bool(disputed) and parse_bool(disputed)
        except ValueError as error:
            raise UserError(f"{self.path} row {record.row}: {spec.disputed}: {error}") from None
        split = drawn or split_name(required(spec.split))
        return Stratum(split, required(spec.cohort), tuple(sorted(set(slices))), is_disputed)
