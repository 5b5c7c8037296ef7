"""A study's cases, checked in one quick pass that keeps only counts and hashes."""

import hashlib
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from specs.cases.case_file import CaseFile, Record, Stratum
from specs.cases.label_columns import LabelColumn
from specs.cases.label_tally import MAX_LABEL_SPELLINGS, LabelTally, settled_questions
from specs.decision import state_text
from specs.errors import UserError, rows_named, shortened
from specs.files.study import ArmSpec, StudyFile
from specs.lists import listed
from specs.tables.cells import fold
from specs.tables.tabular import NO_ROWS, GivenRows, table_named

MAX_CASES = 10_000_000
MAX_STRATA = 20_000
_ROWS_SEARCHED_FOR_COPIES = 200_000
_ROWS_HASHED_TOGETHER = 256
_KEPT_BYTES = 48 * 2**20
"""A file of up to this size stays in memory, so that it is read once for all arms."""
_RECORD_BYTES = 600
"""About what a record takes in memory beside its text."""


class Label(NamedTuple):
    question: str
    label_set: str
    label: str
    also: tuple[str, ...]


class CaseSet:
    def __init__(
        self,
        study: StudyFile,
        folder: Path,
        in_memory: GivenRows = NO_ROWS,
        *,
        is_in_use: bool = False,
    ) -> None:
        """`is_in_use` by a run or a lock, whose hashes settle a doubt about how labels are read."""
        self._study, self._is_in_use = study, is_in_use
        self.file = CaseFile(table_named(study.cases.file, folder, in_memory), study)
        self.training_file = None
        if study.cases.train:
            training = table_named(study.cases.train, folder, in_memory)
            self.training_file = CaseFile(training, study, for_training=True)
        self.strata: Counter[Stratum] = Counter()
        self.hashes: dict[str, str] = {}
        self.copies = 0
        """Cases that have no group, and whose text is that of an earlier one."""
        self.groups_hash: str | None = None
        self._kept: list[Record] | None = None
        self._columns = self.file.label_columns
        self._labels: dict[Any, list[Label]] = {}
        self._refuse_leaks()
        tallies = [self._scan()]
        if self.training_file:
            tallies.append(self._scan_training(self.training_file))
        self.questions = settled_questions(study, tallies)
        self.blank_sets = tallies[0].blank_sets

    def __iter__(self) -> Iterator[Record]:
        return iter(self.file if self._kept is None else self._kept)

    def labels(self, record: Record) -> list[Label]:
        """The record's labels as they are stored. Records that agree share the list."""
        key = orjson.dumps([record.cells[each.column] for each in self._columns])
        if (labels := self._labels.get(key)) is None:
            labels = self._read_labels(record, self._columns)
            if len(self._labels) < MAX_LABEL_SPELLINGS:
                self._labels[key] = labels
        return labels

    def training(self) -> Iterator[tuple[CaseFile, Record, list[Label]]]:
        """The training file's cases, else the train split's."""
        if file := self.training_file:
            columns = file.label_columns
            return ((file, record, self._read_labels(record, columns)) for record in file)
        return (
            (self.file, record, self.labels(record))
            for record in self
            if record.stratum.split == "train" and not record.stratum.disputed
        )

    def _read_labels(self, record: Record, columns: Sequence[LabelColumn]) -> list[Label]:
        labels = []
        for name, label_set, column, _ in columns:
            if right := self.questions[name].labels_in(record.cells[column]):
                labels.append(Label(name, label_set, right[0], tuple(right[1:])))
        return labels

    def _state_names(self) -> Iterator[tuple[str, str]]:
        """Each column that an arm sees, with the key that names it."""
        tables = {"cases": self._study.cases} | {
            f"arms.{name}": arm for name, arm in self._study.arms.items()
        }
        for where, table in tables.items():
            for name in (*listed(table.state), *listed(table.images)):
                yield where, name

    def _refuse_leaks(self) -> None:
        spec = self._study.cases
        answers = {column for each in self._columns for column in each.read_from}
        answers |= {self.file.column(name) for name in (*listed(spec.subtype), *listed(spec.facts))}
        for _, name in self._state_names():
            if any(self.file.holds(self.file.column(name), each) for each in answers):
                raise UserError(
                    f"the column {name!r} holds the right answers, so it cannot also be "
                    "the text or state that the arms see"
                )

    def _scan(self) -> LabelTally:
        file, spec = self.file, self._study.cases
        seen_names = sorted({name for _, name in self._state_names()}, key=fold)
        images = [spec.images, *(arm.images for arm in self._study.arms.values())]
        image_columns = sorted({file.column(name) for names in images for name in listed(names)})
        truths = [each.column for each in self._columns] + [
            file.column(name) for names in (spec.subtype, spec.facts) for name in listed(names)
        ]
        if not seen_names:
            raise UserError("cases.state names no column: list those that the arms see")
        for name in listed(spec.keep):
            file.column(name)
        state_of = itemgetter(*map(file.column, seen_names))
        truth_of = itemgetter(*truths) if truths else lambda _: None
        states, labels, layout, groups = (hashlib.sha256() for _ in range(4))
        texts: set[int] = set()
        tally = LabelTally(self._study, file, is_in_use=self._is_in_use)
        unfilled = set(map(file.column, seen_names))
        id_hashes: set[int] = set()
        repeated: set[int] = set()
        group_splits: dict[int, str] = {}
        stratum_keys: dict[Stratum, bytes] = {}
        kept: list[Record] | None = [] if file.rows.size <= _KEPT_BYTES else None
        truths_read, layout_read, size = bytearray(), bytearray(), 0
        for count, record in enumerate(file, 1):
            cells, stratum = record.cells, record.stratum
            state = orjson.dumps(state_of(cells))
            states.update(state)
            truths_read += orjson.dumps(truth_of(cells))
            if stratum not in stratum_keys:
                stratum_keys[stratum] = orjson.dumps(tuple(stratum))
                if len(stratum_keys) > MAX_STRATA:
                    raise UserError(
                        f"{file.path} has over {MAX_STRATA:,} combinations of split, cohort and "
                        "slices: use columns with fewer values"
                    )
            layout_read += record.id.encode() + b"\0" + stratum_keys[stratum]
            if count % _ROWS_HASHED_TOGETHER == 0:
                _drain(truths_read, labels)
                _drain(layout_read, layout)
            self.strata[stratum] += 1
            tally.add(record)
            if unfilled:
                unfilled = {column for column in unfilled if not _is_filled(cells[column])}
            if file.id_column:
                id_hash = hash(record.id)
                (repeated if id_hash in id_hashes else id_hashes).add(id_hash)
            group = file.group_of(record) if file.group_column else None
            if not group and count <= _ROWS_SEARCHED_FOR_COPIES:
                if (text := hash(state)) in texts:
                    self.copies += 1
                texts.add(text)
            if group:
                groups.update(orjson.dumps([record.id, group]))
                first = group_splits.setdefault(hash(group), stratum.split)
                if first != stratum.split:
                    raise UserError(
                        f"{file.path} row {record.row}: {spec.group} {group!r} is in both the "
                        f"{first} and the {stratum.split} split: keep each group in one"
                    )
            if image_columns:
                for image in file.images(record, image_columns):
                    states.update(image.data)
            if spec.facts:
                file.facts(record)
            if kept is not None:
                kept.append(record)
                # A small Parquet file or workbook can hold a great deal.
                if (size := size + len(state) + _RECORD_BYTES) > _KEPT_BYTES:
                    kept = None
            elif count > MAX_CASES:
                raise UserError(f"{file.path} has over {MAX_CASES:,} cases: split it")
        if not self.strata:
            raise UserError(f"{file.path} has no cases under its header")
        _drain(truths_read, labels)
        _drain(layout_read, layout)
        self._kept = kept
        self.groups_hash = groups.hexdigest()[:16]
        self._refuse_empty_states(unfilled)
        self._refuse_repeated_ids(repeated)
        self.hashes = {
            "states": states.hexdigest()[:16],
            "labels": labels.hexdigest()[:16],
            "case ids and splits": layout.hexdigest()[:16],
        }
        return tally

    def _scan_training(self, file: CaseFile) -> LabelTally:
        tally = LabelTally(self._study, file, is_in_use=self._is_in_use)
        for _, name in self._state_names():
            file.find(name)  # a nested column must be known before the rows are read
        state_of = file.getter(self._study.cases.state)
        columns = [each.column for each in file.label_columns]
        digest = hashlib.sha256()
        for record in file:
            tally.add(record)
            digest.update(orjson.dumps([state_of(record.cells), *map(record.cells.get, columns)]))
        self.hashes["training cases"] = digest.hexdigest()[:16]
        return tally

    def _refuse_repeated_ids(self, suspects: set[int]) -> None:
        if not suspects:
            return
        rows: dict[str, list[int]] = {}
        for record in self:
            if hash(record.id) in suspects:
                rows.setdefault(record.id, []).append(record.row)
        problems = [
            f"{case_id[:60]!r} in {rows_named(numbers)}"
            for case_id, numbers in rows.items()
            if len(numbers) > 1
        ]
        if problems:
            raise UserError(
                f"{self.file.path} has duplicate ids: {shortened(problems, joiner='; ')}. "
                f"Give each case its own {self.file.id_column}, or name another column as the id"
            )

    def _refuse_empty_states(self, unfilled: set[str]) -> None:
        cases = self._study.cases
        for arm in (ArmSpec(), *self._study.arms.values()):
            state = cases.state if arm.state is None else arm.state
            images = cases.images if arm.images is None else arm.images
            seen = [self.file.column(name) for name in (*listed(state), *listed(images))]
            if seen and unfilled.issuperset(seen):
                raise UserError(
                    f"{self.file.path} has nothing in {', '.join(map(repr, seen))}, in any row: "
                    "name the column that holds the text"
                )
        for column in sorted(unfilled):
            logging.getLogger("runner").warning(
                "%s has nothing in %r, in any row.", self.file.path, column
            )


def _drain(read: bytearray, digest: "hashlib._Hash") -> None:
    digest.update(read)
    read.clear()


def _is_filled(cell: Any) -> bool:
    return bool(state_text(cell).strip())


def copies_warning(copies: int) -> str:
    have = "1 case has" if copies == 1 else f"{copies:,} cases have"
    return (
        f"{have} the very text of an earlier one, and no group. A verdict counts copies as "
        "one, but other intervals may be too narrow: remove them, or name a group column."
    )
