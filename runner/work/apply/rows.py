"""The user's table, as its distinct texts and the rows that share each."""

import hashlib
from array import array
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

import orjson

from runner.arms.arm import AdmittedCase, Arm
from runner.arms.brief import ArmBrief
from runner.work.apply.request import ApplyRequest
from specs.cases.case_file import BadId, CaseFile, Record
from specs.cases.case_set import MAX_CASES
from specs.decision import state_text
from specs.errors import UserError
from specs.files.study import CasesSpec, StudyFile
from specs.lists import listed
from specs.options import Names
from specs.questions import Json
from specs.tables.tabular import InMemory


class Texts:
    """A few bytes a row stay in memory. The cells are read again whenever they are needed."""

    def __init__(
        self, request: ApplyRequest, table: Path | InMemory, brief: ArmBrief, arms: Sequence[Arm]
    ) -> None:
        every = [brief.state, *(arm.state for arm in arms)]
        wanted = list(dict.fromkeys(name for state in every for name in listed(state)))
        self._columns = _renamed(wanted, listed(request.text))
        images = list(dict.fromkeys(name for arm in arms for name in arm.images))
        spec = CasesSpec(
            file=request.cases,
            state=list(self._columns.values()),
            id=request.id,
            scale_images=brief.scale_images,
            encoding=request.encoding,
            sheet=request.sheet,
        )
        self.file = CaseFile(table, StudyFile(cases=spec, questions={}))
        try:
            self._read = [self.file.column(name) for name in (*spec.state, *images)]
        except UserError as error:
            raise UserError(f"{error}. If it has another name here, give --text") from None
        self.image_columns = self._read[len(spec.state) :]
        self.state_of = self._getter(brief.state)
        if not self._scan(ids_must_serve=bool(request.id)):
            self.file.id_column = None
            self._scan(ids_must_serve=False)

    def _scan(self, *, ids_must_serve: bool) -> bool:
        """False if a column that only looks like the ids has a gap or a repeat."""
        self.text_of_row = array("I")
        self.rows_of_text = array("I")
        places: dict[int, int] = {}
        ids: set[int] = set()
        digest, cells_of = hashlib.sha256(), itemgetter(*self._read)
        is_filled = bool(self.image_columns)
        try:
            for record in self.file:
                text = orjson.dumps(cells := cells_of(record.cells))
                place = places.setdefault(hash(text), len(places))
                if place == len(self.rows_of_text):
                    self.rows_of_text.append(0)
                self.rows_of_text[place] += 1
                self.text_of_row.append(place)
                digest.update(record.id.encode() + text)
                if self.image_columns:
                    for image in self.file.images(record, self.image_columns):
                        digest.update(image.data)
                is_filled = is_filled or bool(
                    state_text(list(cells) if len(self._read) > 1 else cells).strip()
                )
                if self.file.id_column:
                    ids.add(hash(record.id))
                    if len(ids) < len(self.text_of_row):
                        raise BadId(
                            f"{self.file.path} row {record.row} repeats the id {record.id[:60]!r}: "
                            "leave out --id"
                        )
                if len(self.text_of_row) > MAX_CASES:
                    raise UserError(f"{self.file.path} has over {MAX_CASES:,} rows: split it")
        except BadId:
            if ids_must_serve:
                raise
            return False
        if not is_filled:
            raise UserError(
                f"{self.file.path} has nothing in {', '.join(map(repr, self._read))}, in any row"
            )
        self.hash = digest.hexdigest()[:16]
        return True

    def __len__(self) -> int:
        return len(self.rows_of_text)

    def __iter__(self) -> Iterator[Record]:
        """The first row of each distinct text."""
        upcoming = 0
        for place, record in zip(self.text_of_row, self.file, strict=True):
            if place == upcoming:
                upcoming += 1
                yield record

    def admitter(self, arm: Arm) -> Callable[[Record], AdmittedCase]:
        state_of, images = self._getter(arm.state), [self.file.column(name) for name in arm.images]
        return lambda record: arm.admit(
            record.id,
            state_of(record.cells),
            images=self.file.images(record, images) if images else (),
            screened=self.state_of(record.cells) or "",
        )

    def _getter(self, names: Names) -> Callable[[dict[str, Any]], Json]:
        """Under the names that were measured, whatever this file calls them."""
        if isinstance(names, str):
            return self.file.getter(self._columns[names])
        pairs = [(name, self.file.column(self._columns[name])) for name in names]
        return lambda cells: {name: cells[column] for name, column in pairs}


def _renamed(wanted: Sequence[str], typed: Sequence[str]) -> dict[str, str]:
    typed = [name.strip() for name in typed]
    if typed and len(typed) != len(wanted):
        raise UserError(
            f"the policy reads {', '.join(wanted)}: give one --text for each, in that order"
        )
    return dict(zip(wanted, wanted if set(typed) == set(wanted) else typed or wanted, strict=True))
