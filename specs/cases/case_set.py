"""A study's cases, checked in one quick pass that keeps only counts and hashes."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from specs.cases.case_file import CaseFile, Record, Stratum
from specs.cases.case_labels import ScoredQuestion, options_found
from specs.decision import answer_text
from specs.errors import UserError, unknown
from specs.files.study import StudyFile, listed
from specs.tables.tabular import fold

MAX_CASES = 10_000_000
MAX_LABEL_SPELLINGS = 5_000
MAX_STRATA = 20_000
_KEPT_BYTES = 4 * 2**20
"""Up to this much of a file stays in memory, so that small studies read it once."""
_PROBLEMS_SHOWN = 5


class Label(NamedTuple):
    question: str
    label_set: str
    label: str
    also: tuple[str, ...]


class _LabelColumn(NamedTuple):
    question: str
    label_set: str
    column: str


class CaseSet:
    def __init__(self, study: StudyFile, folder: Path) -> None:
        self._study = study
        self.file = CaseFile(folder / study.cases.file, study)
        self.training_file = None
        if study.cases.train:
            self.training_file = CaseFile(folder / study.cases.train, study, for_training=True)
        self.strata: Counter[Stratum] = Counter()
        self.hashes: dict[str, str] = {}
        self._kept: list[Record] | None = None
        self._columns = _label_columns(study, self.file)
        self._labels: dict[Any, list[Label]] = {}
        self._refuse_leaks()
        spellings = self._scan()
        trained = self._scan_training()
        self.questions = {
            name: ScoredQuestion.of(name, spec, options_found(spellings[name] + trained[name]))
            for name, spec in study.questions.items()
        }
        self._check_labels(self.file, spellings)
        if self.training_file:
            self._check_labels(self.training_file, trained)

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
            columns = _label_columns(self._study, file)
            return ((file, record, self._read_labels(record, columns)) for record in file)
        return (
            (self.file, record, self.labels(record))
            for record in self
            if record.stratum.split == "train" and not record.stratum.disputed
        )

    def _read_labels(self, record: Record, columns: Sequence[_LabelColumn]) -> list[Label]:
        labels = []
        for name, label_set, column in columns:
            question = self.questions[name]
            written = _written_labels(record.cells[column], question.kind)
            if right := [label for each in written if (label := question.match(each)) is not None]:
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
        answers = {each.column for each in self._columns}
        answers |= {self.file.column(name) for name in (*listed(spec.subtype), *listed(spec.facts))}
        for _, name in self._state_names():
            if self.file.column(name) in answers:
                raise UserError(
                    f"the column {name!r} holds the right answers, so it cannot also be "
                    "the text or state that the arms see"
                )

    def _scan(self) -> dict[str, Counter[str]]:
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
        states, labels, layout = (hashlib.sha256() for _ in range(3))
        tally = _LabelTally(self._study, file)
        id_hashes: set[int] = set()
        repeated: set[int] = set()
        group_splits: dict[int, str] = {}
        stratum_keys: dict[Stratum, bytes] = {}
        kept: list[Record] | None = [] if file.path.stat().st_size <= _KEPT_BYTES else None
        size = 0
        for count, record in enumerate(file, 1):
            cells, stratum = record.cells, record.stratum
            state = orjson.dumps(state_of(cells))
            states.update(state)
            labels.update(orjson.dumps(truth_of(cells)))
            if stratum not in stratum_keys:
                stratum_keys[stratum] = orjson.dumps(tuple(stratum))
                if len(stratum_keys) > MAX_STRATA:
                    raise UserError(
                        f"{file.path} has over {MAX_STRATA:,} combinations of split, cohort and "
                        "slices: use columns with fewer values"
                    )
            layout.update(record.id.encode() + b"\0" + stratum_keys[stratum])
            self.strata[stratum] += 1
            tally.add(cells)
            if file.id_column:
                id_hash = hash(record.id)
                (repeated if id_hash in id_hashes else id_hashes).add(id_hash)
            if file.group_column and (group := file.group_of(record)):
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
                if (size := size + len(state) + 50) > 2 * _KEPT_BYTES:
                    kept = None
            elif count > MAX_CASES:
                raise UserError(f"{file.path} has over {MAX_CASES:,} cases: split it")
        if not self.strata:
            raise UserError(f"{file.path} has no cases under its header")
        self._kept = kept
        self._refuse_repeated_ids(repeated)
        self.hashes = {
            "states": states.hexdigest()[:16],
            "labels": labels.hexdigest()[:16],
            "case ids and splits": layout.hexdigest()[:16],
        }
        return tally.spellings

    def _scan_training(self) -> dict[str, Counter[str]]:
        if (file := self.training_file) is None:
            return {name: Counter() for name in self._study.questions}
        tally = _LabelTally(self._study, file)
        state_of = file.getter(self._study.cases.state)
        columns = [each.column for each in _label_columns(self._study, file)]
        digest = hashlib.sha256()
        for record in file:
            tally.add(record.cells)
            digest.update(orjson.dumps([state_of(record.cells), *map(record.cells.get, columns)]))
        self.hashes["training cases"] = digest.hexdigest()[:16]
        return tally.spellings

    def _refuse_repeated_ids(self, suspects: set[int]) -> None:
        if not suspects:
            return
        rows: dict[str, list[int]] = {}
        shown = set(islice(suspects, 1000))
        for record in self:
            if hash(record.id) in shown:
                rows.setdefault(record.id, []).append(record.row)
        problems = [
            f"{case_id[:60]!r} in {_rows(numbers)}"
            for case_id, numbers in rows.items()
            if len(numbers) > 1
        ]
        if problems:
            raise UserError(
                f"{self.file.path} has duplicate ids: {_some(problems, len(suspects))}. "
                f"Give each case its own {self.file.id_column}, or name another column as the id"
            )

    def _check_labels(self, file: CaseFile, spellings: dict[str, Counter[str]]) -> None:
        for name, question in self.questions.items():
            strays = {text for text in spellings[name] if question.match(text) is None}
            if not strays:
                continue
            rows: dict[str, list[int]] = {}
            columns = [each for each in _label_columns(self._study, file) if each.question == name]
            for record in file:
                for each in columns:
                    for text in _written_labels(record.cells[each.column], question.kind):
                        if text in strays:
                            rows.setdefault(text, []).append(record.row)
            problems = [f"{text[:60]!r} in {_rows(numbers)}" for text, numbers in rows.items()]
            hint = str(unknown("label", "", question.choices())).partition(": ")[2]
            raise UserError(
                f"{file.path} has unknown labels for {name}: {_some(problems, len(problems))}. "
                f"Correct them or add options; {hint}"
            )


class _LabelTally:
    """Counts each spelling of the labels of the questions that have options."""

    def __init__(self, study: StudyFile, file: CaseFile) -> None:
        self._path = file.path
        self.spellings: dict[str, Counter[str]] = {name: Counter() for name in study.questions}
        self._counted = [
            (each.column, self.spellings[each.question])
            for each in _label_columns(study, file)
            if (spec := study.questions[each.question]).kind != "field"
            and (spec.kind == "noul" or not spec.open)
        ]

    def add(self, cells: dict[str, Any]) -> None:
        for column, counts in self._counted:
            cell = cells[column]
            if type(cell) is str and cell in counts:
                counts[cell] += 1
                continue
            counts.update(_written_labels(cell, "choice"))
            if len(counts) > MAX_LABEL_SPELLINGS:
                raise UserError(
                    f"{self._path} has over {MAX_LABEL_SPELLINGS:,} different values in "
                    f"{column!r}: is it the label column?"
                )


def _label_columns(study: StudyFile, file: CaseFile) -> list[_LabelColumn]:
    return [
        _LabelColumn(name, label_set, file.column(column))
        for name, question in study.questions.items()
        for label_set, column in question.label_columns.items()
    ]


def _written_labels(cell: Any, kind: str) -> list[str]:
    values = cell if isinstance(cell, list) and kind != "field" else [cell]
    return [text for value in values if value is not None and fold(text := answer_text(value))]


def _rows(numbers: Sequence[int]) -> str:
    shown = ", ".join(map(str, numbers[:_PROBLEMS_SHOWN]))
    more = f" and {len(numbers) - _PROBLEMS_SHOWN:,} more" if numbers[_PROBLEMS_SHOWN:] else ""
    return f"row{'s' if len(numbers) > 1 else ''} {shown}{more}"


def _some(problems: Iterable[str], count: int) -> str:
    more = f"; and {count - _PROBLEMS_SHOWN:,} more" if count > _PROBLEMS_SHOWN else ""
    return "; ".join(islice(problems, _PROBLEMS_SHOWN)) + more
