"""The files that labelling writes: the picked cases, or a table with its labels."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from shutil import copy2
from typing import Any, NamedTuple, TypeAlias

from db.database import IN_STUDY, Database
from db.files import write_whole
from db.store import Store
from runner.label.sources import CaseSource
from runner.output.saving import free_names, write_beside, write_table
from runner.work.labels.questions import StoredStudy
from specs.cases.case_file import GOLD, SETTLED
from specs.cases.case_labels import ScoredQuestion
from specs.decision import state_text

Labels: TypeAlias = dict[str, dict[str, str]]
"""By case, and then by question."""

_WAIT_FOR_A_COLLEAGUE_S = 120.0
_MAIN_SETS = (SETTLED, "corrected", GOLD)
"""Of several sets in one table, the first of these gets the plain name `label`."""


class NewColumns(NamedTuple):
    names: Sequence[str]
    cases: Collection[str]
    """The cases that have something to say in these columns."""
    cells_of: Callable[[str], Sequence[str | None]]


class OutputFile:
    """A file that a person may type into, and a colleague write to. Neither's work is lost."""

    def __init__(self, store: Store, run: str, path: Path) -> None:
        self.path, self._store = path, store
        self._key = f"output {path.resolve()}"
        self._record = store.drafts_file(run, self._key)
        """The hash of what was last written, and then a line for each label set in it."""
        self.set_aside: Path | None = None

    @contextmanager
    def replacing(self, label_set: str) -> Iterator[list[str]]:
        """Gives every label set that has been written to this file."""
        with self._store.lock(self._key, wait_s=_WAIT_FOR_A_COLLEAGUE_S):
            recorded = self._record.read_text("utf-8") if self._record.exists() else ""
            last_hash, *label_sets = recorded.split("\n")
            if self.path.is_file() and _hash(self.path) != last_hash:
                names = (self.path.with_stem(f"{self.path.stem}.kept-{n}") for n in count(1))
                self.set_aside = next(each for each in names if not each.exists())
                copy2(self.path, self.set_aside)
            label_sets = list(dict.fromkeys([*label_sets, label_set]))
            yield label_sets
            self._record.parent.mkdir(mode=0o700, exist_ok=True)
            write_whole(self._record, "\n".join([_hash(self.path), *label_sets]).encode())


def labels_of(database: Database, study: StoredStudy, label_set: str) -> Labels:
    """A set's labels, in the order in which they were given."""
    labels: Labels = {}
    for case_id, question, label in database.stream(
        f"""SELECT case_id, question, label FROM _added_labels
        WHERE {IN_STUDY} AND label_set = $label_set ORDER BY recorded_at""",
        run=study.run,
        study=study.name,
        label_set=label_set,
    ):
        labels.setdefault(case_id, {})[question] = label
    return labels


def label_columns(questions: Sequence[ScoredQuestion], sets: Mapping[str, Labels]) -> NewColumns:
    """A column for each question, and for each person where several share a file."""
    main = next(iter(sets)) if len(sets) == 1 else next(filter(sets.__contains__, _MAIN_SETS), None)
    headings = [each.id for each in questions] if len(questions) > 1 else ["label"]
    names = [each if name == main else f"{each}_{name}" for name in sets for each in headings]

    def cells_of(case_id: str) -> list[str | None]:
        return [
            _as_written(question, labels.get(case_id, {}).get(question.id))
            for labels in sets.values()
            for question in questions
        ]

    cases = dict.fromkeys(case_id for labels in sets.values() for case_id in labels)
    return NewColumns(names, cases, cells_of)


def final_columns(
    database: Database, study: StoredStudy, questions: Sequence[ScoredQuestion], label_set: str
) -> NewColumns:
    """Each decision's last word: the policy's, or a person's. Among people, `label_set` wins."""
    final: dict[tuple[str, str], tuple[str | None, ...]] = {}
    shared: dict[tuple[str | None, ...], tuple[str | None, ...]] = {}
    for case_id, question, *words in database.stream(
        f"""SELECT case_id, question, coalesce(label, if(outcome = 'review', NULL, answer)),
            CASE WHEN label IS NOT NULL THEN 'reviewed' WHEN outcome = 'review' THEN 'waiting'
                ELSE outcome END,
            CASE WHEN label IS NOT NULL THEN if(label_set = 'review', 'person', label_set)
                WHEN outcome <> 'review' THEN decided_by END
        FROM (FROM _applied WHERE {IN_STUDY}) LEFT JOIN (
            FROM _added_labels WHERE {IN_STUDY} AND picked = 'review'
            QUALIFY 1 = row_number() OVER (
                PARTITION BY case_id, question ORDER BY label_set <> $own, recorded_at DESC)
        ) USING (case_id, question)""",
        run=study.run,
        study=study.name,
        own=label_set,
    ):
        final[case_id, question] = shared.setdefault(tuple(words), tuple(words))

    def cells_of(case_id: str) -> list[str | None]:
        cells = []
        for question in questions:
            answer, outcome, decided_by = final.get((case_id, question.id), (None, "waiting", None))
            cells += [answer, outcome, decided_by]
        return cells

    prefixes = [f"{each.id}_" for each in questions] if len(questions) > 1 else [""]
    names = [prefix + name for prefix in prefixes for name in ("answer", "outcome", "decided_by")]
    return NewColumns(names, dict.fromkeys(case_id for case_id, _ in final), cells_of)


def write_own_table(path: Path, source: CaseSource, columns: NewColumns) -> None:
    assert source.table
    names = dict.fromkeys(free_names(source.table.columns, columns.names), str)
    added = (
        (number, columns.cells_of(case_id))
        for number, case_id in source.case_of_each_row(columns.cases)
    )
    write_beside(path, source.table, names, added, otherwise=[None] * len(names))


def write_cases(
    path: Path, source: CaseSource, picked: Mapping[str, str | None], columns: NewColumns
) -> None:
    """Each case with why it was picked. `runner import labels` reads the file back."""

    def row_of(case_id: str, why: str | None) -> list[Any]:
        text = state_text(source.show(case_id)[0]) if source.has(case_id) else None
        return [case_id, text, why, *columns.cells_of(case_id)]

    names = dict.fromkeys(["case_id", "text", "picked", *columns.names], str)
    write_table(path, names, (row_of(case_id, why) for case_id, why in picked.items()))


def _as_written(question: ScoredQuestion, label: str | None) -> str | None:
    """A level is written by its name, as a case file has it."""
    if not (question.spec.levels and label and label in (question.options or ())):
        return label
    level = question.spec.levels[int(label)]
    return level if isinstance(level, str) else label


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
