"""Which of a run's cases each row of a file is about. Where it has the text, that must agree."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import orjson

from db.database import IN_STUDY, Database
from runner.work.cases.rows import state_hash
from runner.work.labels.questions import StoredStudy
from specs.cases.values import structure_in
from specs.decision import answer_text, state_text
from specs.errors import UserError, rows_named, shortened
from specs.questions import Json
from specs.tables.cells import fold
from specs.tables.nested import inner_names
from specs.tables.tabular import Row, Rows

ID_COLUMNS = ("case_id", "data.case_id", "data.id", "id")
"""Label Studio keeps what was imported under `data`, and its own number as `id`."""


class _StoredText(NamedTuple):
    state: Json
    """None where it is long or sensitive."""
    hash: str | None


class CaseMatcher:
    def __init__(
        self,
        database: Database,
        study: StoredStudy,
        rows: Rows,
        *,
        id_column: str | None,
        answer_columns: Collection[str],
    ) -> None:
        self._database, self._study, self._rows = database, study, rows
        usual = filter(None, map(rows.find, ID_COLUMNS))
        named = rows.column(id_column) if id_column else next(usual, None)
        self._text_columns = self._find_texts(answer_columns)
        self._id_column = None if named in self._text_columns else named
        if not (self._id_column or self._text_columns):
            raise UserError(
                f"{rows.path} has neither the cases' ids nor their text: "
                f"{rows.describe_columns()}. Name the column of ids `case_id`"
            )
        self.unknown: list[str] = []
        """The ids, or the texts, of the rows that are about no case of the run."""

    def __iter__(self) -> Iterator[tuple[Row, Sequence[str]]]:
        """Each row with its cases: none, one, or every copy of its text."""
        return self._by_id(self._id_column) if self._id_column else self._by_text()

    def _by_id(self, column: str) -> Iterator[tuple[Row, Sequence[str]]]:
        known = {case_id for (case_id,) in self._cases("case_id")}
        misplaced = []
        for row in self._rows:
            written = answer_text(row.values[column] or "")
            case_id = written if written in known else written.strip()
            if case_id not in known:
                self.unknown.append(case_id)
                yield row, ()
            elif self._text_columns and not self._agrees(row, self._texts[case_id]):
                misplaced.append(row.number)
            else:
                yield row, (case_id,)
        if misplaced:
            text = next(iter(self._text_columns))
            raise UserError(
                f"{self._rows.path} {rows_named(misplaced)}: the {text} is not that of the case "
                f"with this {column} in run {self._study.run!r}. If a tool has numbered the rows "
                f"itself, remove the column {column}, and they are matched by their text. If the "
                f"text was edited, remove the column {text}"
            )

    def _by_text(self) -> Iterator[tuple[Row, Sequence[str]]]:
        cases: dict[str | None, list[str]] = {}
        for case_id, stored in self._texts.items():
            key = stored.hash if stored.state is None else _comparable(self._part_of(stored.state))
            cases.setdefault(key, []).append(case_id)
        for row in self._rows:
            text = _comparable(self._typed(row))
            found = (cases.get(text) or cases.get(self._hash_of(row)) or ()) if text else ()
            if not found:
                self.unknown.append(text[:40])
            elif not self._are_copies(found):
                raise UserError(
                    f"{self._rows.path} row {row.number} fits the cases {shortened(found)}, which "
                    "may differ in what it leaves out: name its case in a column `case_id`"
                )
            yield row, found

    def _are_copies(self, case_ids: Sequence[str]) -> bool:
        """Whether they are alike in the columns that the file lacks, too."""
        if self._study.wording.has_images:
            return len(case_ids) == 1
        return len({_comparable(self._texts[case_id].state) for case_id in case_ids}) == 1

    def _agrees(self, row: Row, stored: _StoredText) -> bool:
        if not (text := _comparable(self._typed(row))):
            return True
        if stored.state is None:
            found = self._hash_of(row)
            if found == stored.hash or stored.hash is None:
                return True
            # A hash of redacted text, or of more columns, can only show that it is another case's.
            wording = self._study.wording
            is_whole = list(self._text_columns.values()) == wording.text_columns
            return (bool(wording.redaction_marks) or not is_whole) and found not in self._hashes
        kept = _comparable(self._part_of(stored.state))
        return text == kept or _is_redaction_of(kept, text, self._study.wording.redaction_marks)

    def _typed(self, row: Row) -> list[Any]:
        return [row.values[column] for column in self._text_columns]

    def _part_of(self, state: Json) -> Json:
        """As much of a case as the file's columns hold."""
        names = self._text_columns.values()
        if isinstance(state, dict) and all(name in state for name in names):
            return [state[name] for name in names]
        return state

    def _hash_of(self, row: Row) -> str:
        cells = {name: row.values[column] for column, name in self._text_columns.items()}
        state = cells if self._study.wording.is_keyed else next(iter(cells.values()))
        return state_hash(orjson.dumps(state), self._study.hash_key)

    def _find_texts(self, answer_columns: Collection[str]) -> dict[str, str]:
        """The file's columns of text, each with the run's name for it."""
        rows = self._rows
        for names in (self._study.wording.text_columns, ["text"]):
            found = {column: name for name in names if (column := rows.find(name))}
            if found and found.keys().isdisjoint(answer_columns):
                return found
        inside = (name for row in islice(rows, 1) for name in inner_names(row))
        imported = [name for name in inside if name.startswith("data.") and rows.find(name)]
        others = [
            each
            for each in (*imported, *rows.columns)
            if each not in (*answer_columns, *ID_COLUMNS)
        ]
        return {column: column for column in self._holding_texts(others)[:1]} if others else {}

    def _holding_texts(self, columns: Sequence[str]) -> list[str]:
        """The columns, of whatever name, in which many rows have some case's text, each its own."""
        known = {_comparable(each.state) for each in self._texts.values()} - {""}
        found: dict[str, set[str]] = {column: set() for column in columns}
        count = 0
        for row in self._rows if known else ():
            count += 1
            for column, texts in found.items():
                texts.update(known.intersection([_comparable(row.values[column])]))
        return [column for column, texts in found.items() if len(texts) > count / 4]

    @cached_property
    def _texts(self) -> dict[str, _StoredText]:
        return {
            case_id: _StoredText(orjson.loads(state or "null"), digest)
            for case_id, state, digest in self._cases("case_id, state, state_hash")
        }

    @cached_property
    def _hashes(self) -> set[str | None]:
        return {each.hash for each in self._texts.values()}

    def _cases(self, columns: str) -> Iterator[tuple[Any, ...]]:
        query = f"SELECT {columns} FROM _cases WHERE {IN_STUDY}"
        return self._database.stream(query, run=self._study.run, study=self._study.name)


def _comparable(state: Json) -> str:
    """Without what a spreadsheet changes: spaces, a leading apostrophe, JSON made into text."""
    cells = state if isinstance(state, list) else [state]
    values = [(isinstance(cell, str) and structure_in(cell)) or cell for cell in cells]
    return fold(state_text(values)).lstrip("'")


def _is_redaction_of(kept: str, text: str, marks: Sequence[str]) -> bool:
    """Whether `text` has all that lies between the marks in `kept`, in that order."""
    if not marks:
        return False
    folded = [fold(mark) for mark in marks]
    if "" in folded:  # What was taken out left no trace.
        remaining = iter(text)
        return all(character in remaining for character in kept)
    first, *pieces = re.split("|".join(map(re.escape, folded)), kept)
    if not (pieces and text.startswith(first) and text.endswith(pieces[-1])):
        return False
    place = len(first)
    for piece in pieces:
        if (found := text.find(piece, place)) < 0:
            return False
        place = found + len(piece)
    return True
