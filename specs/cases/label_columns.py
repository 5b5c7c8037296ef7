"""The columns that hold a study's labels. A multi's may be spread over several."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from specs.cases.spellings import written_labels
from specs.decision import cell_text
from specs.errors import UserError
from specs.files.study import StudyFile
from specs.lists import listed
from specs.tables.cells import yes_or_no
from specs.tables.tabular import Row, Rows


class LabelColumn(NamedTuple):
    question: str
    label_set: str
    column: str
    """The column's name in the rows as they are read."""
    read_from: Sequence[str]
    """The file's own columns that it is made of."""


def label_columns(study: StudyFile, rows: Rows, *, for_training: bool) -> list[LabelColumn]:
    """A training file needs only some of them."""
    named = [
        (name, label_set, columns)
        for name, question in study.questions.items()
        for label_set, columns in question.label_columns.items()
    ]
    if for_training:
        named = (
            [each for each in named if rows.has(each[2][0])] or named or _training_only(study, rows)
        )
    found = []
    for question, label_set, names in named:
        own = columns_named(rows, names, takes_several=study.questions[question].kind == "multi")
        found.append(LabelColumn(question, label_set, as_one_column(rows, own), own))
    return found


def columns_named(rows: Rows, names: Sequence[str], *, takes_several: bool) -> list[str]:
    """With every repeat of a heading, for a question that `takes_several` labels."""
    repeats = {name: rows.repeats_of(name) for name in names}
    columns = [
        column
        for name, found in repeats.items()
        for column in (found if len(found) > 1 else [rows.column(name)])
    ]
    if len(columns) > 1 and not takes_several:
        raise UserError(
            f"{rows.path} has labels in several columns ({', '.join(columns)}). Where a case has "
            'several labels at once, add --multi (kind = "multi" in a study). Otherwise keep one'
        )
    return columns


def as_one_column(rows: Rows, columns: Sequence[str]) -> str:
    """Each of several columns says whether the label in its heading applies, or names a label."""
    if len(columns) == 1:
        return columns[0]
    cells = (cell_text(row.values[column]) for row in rows for column in columns)
    are_ticks = any(yes_or_no(cell) is not None for cell in cells)
    is_one_heading = set(rows.repeats_of(columns[0])).issuperset(columns)
    if are_ticks and not is_one_heading:
        return rows.derive(" + ".join(columns), partial(_ticked, str(rows.path), columns))
    return rows.derive(" + ".join(columns), partial(_gathered, columns))


def _training_only(study: StudyFile, rows: Rows) -> list[tuple[str, str, list[str]]]:
    """Where the cases have no label column, the training file's is named, or is the question's."""
    first = next(iter(study.questions))
    if study.cases.train_label:
        return [(first, "gold", listed(study.cases.train_label))]
    if not (named := [(name, "gold", [name]) for name in study.questions if rows.has(name)]):
        raise UserError(f"--train needs --label, the column of the right answers in {rows.path}")
    return named


def _ticked(path: str, columns: Sequence[str], row: Row) -> list[str] | None:
    cells = {column: text for column in columns if (text := cell_text(row.values[column]))}
    for column, text in cells.items():
        if yes_or_no(text) is None:
            raise UserError(
                f"{path} row {row.number} has {text[:40]!r} in {column}, where other cells say "
                "whether a label applies: write 1 or 0"
            )
    return [column for column, text in cells.items() if yes_or_no(text)] if cells else None


def _gathered(columns: Sequence[str], row: Row) -> list[str] | None:
    return [label for column in columns for label in written_labels(row.values[column])] or None
