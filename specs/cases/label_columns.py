"""A case file's label columns: the options that they give, and the cells that stop a run."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from specs.cases.case_file import CaseFile, Record
from specs.cases.case_labels import ScoredQuestion, labels_written
from specs.cases.multi import members_written
from specs.cases.problems import rows_named, some
from specs.cases.spellings import doubts, options_found
from specs.cases.values import checked_value_text, structure_in
from specs.errors import UserError, unknown
from specs.files.study import QuestionSpec, StudyFile
from specs.tables.cells import Ambiguous

MAX_LABEL_SPELLINGS = 5_000

_SEVERAL = (
    'Where a case has several labels at once, add --multi (kind = "multi" in a study). Where any '
    'one of several is right, write a list: ["a", "b"]'
)


class LabelColumn(NamedTuple):
    question: str
    label_set: str
    column: str


def label_columns(study: StudyFile, file: CaseFile) -> list[LabelColumn]:
    """A training file needs only some of them."""
    named = [
        LabelColumn(name, label_set, column)
        for name, question in study.questions.items()
        for label_set, column in question.label_columns.items()
    ]
    if file.for_training:
        named = [each for each in named if file.find(each.column)] or named
    return [each._replace(column=file.column(each.column)) for each in named]


class LabelTally:
    """Counts each spelling of the labels of the questions that have options."""

    def __init__(self, study: StudyFile, file: CaseFile) -> None:
        self.file = file
        self.spellings: dict[str, Counter[str]] = {name: Counter() for name in study.questions}
        self.fewest: dict[str, int] = {}
        """For each question, the fewest labels that any labelled cell has."""
        self.blank_sets: Counter[str] = Counter()
        """The empty cells of each label column of a multi question."""
        self._study = study
        self._columns = label_columns(study, file)
        self._counted = [each for each in self._columns if _has_options(self._spec(each))]
        self._typed = [each for each in self._columns if self._spec(each).type]

    def add(self, record: Record) -> None:
        for each in self._counted:
            cell, counts = record.cells[each.column], self.spellings[each.question]
            if type(cell) is str and cell in counts and self.fewest[each.question] == 1:
                counts[cell] += 1
            elif labels := labels_written(cell, self._spec(each)):
                counts.update(labels)
                found = len(set(labels))
                self.fewest[each.question] = min(found, self.fewest.get(each.question, found))
                if len(counts) > MAX_LABEL_SPELLINGS:
                    raise UserError(
                        f"{self.file.path} has over {MAX_LABEL_SPELLINGS:,} different values in "
                        f"{each.column!r}: is it the label column?"
                    )
            elif self._spec(each).kind == "multi" and members_written(cell, ()) is None:
                self.blank_sets[each.column] += 1
        for each in self._typed:
            try:
                checked_value_text(record.cells[each.column], self._spec(each).type)
            except Ambiguous as error:
                where = f"{self.file.path} row {record.row}"
                raise UserError(f"{where}: {each.column} {error}") from None

    def rows_with(self, question: str, spellings: Collection[str]) -> dict[str, list[int]]:
        rows: dict[str, list[int]] = {}
        columns = [each for each in self._columns if each.question == question]
        for record in self.file:
            for each in columns:
                for text in labels_written(record.cells[each.column], self._spec(each)):
                    if text in spellings:
                        rows.setdefault(text, []).append(record.row)
        return rows

    def _spec(self, column: LabelColumn) -> QuestionSpec:
        return self._study.questions[column.question]


def settled_questions(study: StudyFile, tallies: Sequence[LabelTally]) -> dict[str, ScoredQuestion]:
    """Each question with its options, once every label is known to mean one of them."""
    questions = {}
    for name, spec in study.questions.items():
        spellings = sum((tally.spellings[name] for tally in tallies), Counter[str]())
        if spec.kind in ("choice", "multi") and not spec.options:
            _refuse_doubts(name, spec.kind, spellings, tallies)
        question = questions[name] = ScoredQuestion.of(name, spec, options_found(spellings))
        for tally in tallies:
            _refuse_strays(question, tally)
        if spec.kind == "multi" and not spec.options and question.options == ("0", "1"):
            raise UserError(
                f"{tallies[0].file.path} has only 0 and 1 as labels for {name}. If the lists are "
                "vectors, write the names of the labels that apply instead"
            )
        lists_all = question.options and tallies[0].fewest.get(name, 0) >= len(question.options)
        if lists_all and spec.kind != "multi":
            raise UserError(
                f"{tallies[0].file.path} lists every option of {name} for every case, so no "
                "answer could be wrong. If the lists are vectors of 0 and 1, write names instead"
            )
    return questions


def _has_options(spec: QuestionSpec) -> bool:
    return spec.kind != "field" and (spec.kind == "noul" or not spec.open)


def _refuse_doubts(
    name: str, kind: str, spellings: Counter[str], tallies: Sequence[LabelTally]
) -> None:
    why = dict(doubts(spellings))
    several = "" if kind == "multi" else f" {_SEVERAL}"
    for tally in tallies:
        if structure := next(filter(structure_in, tally.spellings[name]), None):
            raise UserError(
                f"{tally.file.path} {rows_named(tally.rows_with(name, [structure])[structure])}: "
                f"{structure[:40]!r} is a structure, not a label. Name the key inside it, with "
                f"dots: {tally.file.describe_columns()}"
            )
        if why.keys() & tally.spellings[name].keys():
            rows = tally.rows_with(name, why)
            problems = [f"{text[:60]!r} in {rows_named(rows[text])} {why[text]}" for text in rows]
            raise UserError(
                f"{tally.file.path} has labels for {name} that are unclear: "
                f"{some(problems, len(problems))}. Correct them, or list the options if each is "
                f"a label of its own (--options, or `options` in a study).{several}"
            )


def _refuse_strays(question: ScoredQuestion, tally: LabelTally) -> None:
    strays = {text for text in tally.spellings[question.id] if question.option(text) is None}
    if strays:
        rows = tally.rows_with(question.id, strays)
        problems = [f"{text[:60]!r} in {rows_named(numbers)}" for text, numbers in rows.items()]
        hint = str(unknown("label", "", question.choices())).partition(": ")[2]
        raise UserError(
            f"{tally.file.path} has unknown labels for {question.id}: "
            f"{some(problems, len(problems))}. Correct them or add options; {hint}"
        )
