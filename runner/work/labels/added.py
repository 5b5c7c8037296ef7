"""Reads a file of labels for the cases of a stored run, and checks all of it."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated, NamedTuple

from db.database import IN_STUDY, Database
from runner.work.cases.rows import OUTCOMES, LabelRow
from runner.work.labels.matching import CaseMatcher
from runner.work.labels.questions import StoredStudy
from specs.cases.case_file import GOLD, NEARLY_ALL
from specs.cases.label_columns import as_one_column, columns_named
from specs.cases.spellings import label_key
from specs.errors import UserError, shortened
from specs.options import Encoding, Flag, OneStudy, Options, Sheet
from specs.tables import label_studio
from specs.tables.tabular import InMemory, Rows, read_rows

_LABEL_COLUMNS = ("label", "truth", "true_label")


class LabelsFile(Options, frozen=True, kw_only=True):
    label_set: Annotated[
        str | None,
        Flag(
            "What to call them.",
            "NAME",
            default=f"{GOLD}, or {OUTCOMES} for a part of a log, an apply or an import",
        ),
    ] = None
    id: Annotated[str | None, Flag("The column of ids.", "COL", default="case_id or id")] = None
    label: Annotated[str | None, Flag("The column of right answers.", "COL", default="label")] = (
        None
    )
    question: Annotated[str | None, Flag("The question that --label answers.", "ID")] = None
    study: OneStudy = None
    encoding: Encoding = None
    sheet: Sheet = None


class _GivenLabel(NamedTuple):
    label: str
    picked: str | None


def refuse_taken(database: Database, run: str, study: str, label_set: str) -> None:
    """Labels that a run was measured with are never changed."""
    if database.value(
        """SELECT true FROM labels ANTI JOIN _given_labels USING (run, study, label_set)
        WHERE run = $run AND study = $study AND label_set = $label_set LIMIT 1""",
        run=run,
        study=study,
        label_set=label_set,
    ):
        raise UserError(
            f"run {run!r} was measured with the labels {label_set}: name a new set with --label-set"
        )


def _usual_label_set(
    database: Database, study: StoredStudy, rows: Rows, labelled: Collection[tuple[str, str]]
) -> str:
    """Labels for only some of the answers that were acted on are mostly corrections."""
    if rows.has("picked") or not (study.is_at_work or study.is_imported):
        return GOLD
    cases = database.value(
        f"SELECT count(*) FROM _cases WHERE {IN_STUDY}", run=study.run, study=study.name
    )
    fewest = min(Counter(question for _, question in labelled).values())
    # A log goes on growing.
    return GOLD if fewest >= NEARLY_ALL * cases and not study.is_log else OUTCOMES


def read_labels(
    database: Database, study: StoredStudy, table: Path | InMemory, options: LabelsFile
) -> tuple[list[LabelRow], list[str]]:
    """The rows to store, and the ids that the run does not have."""
    needed = [options.id or "id", "case_id", options.label or "label", *study.wording.text_columns]
    rows = read_rows(table, needed=needed, encoding=options.encoding, sheet=options.sheet)
    questions = [options.question] if options.question else list(study.questions)
    columns = {
        question: columns_named(rows, [name], takes_several=bool(study.questions[question].nouls))
        for question, name in _column_names(rows, questions, options.label).items()
    }
    cells = {question: as_one_column(rows, own) for question, own in columns.items()}
    picked = rows.find("picked")
    answer_columns = [column for own in columns.values() for column in own]
    matcher = CaseMatcher(
        database, study, rows, id_column=options.id, answer_columns=answer_columns
    )
    found: dict[tuple[str, str], _GivenLabel] = {}
    new_spellings: dict[str, str] = {}
    # Every row is matched first, since a wrong id explains whatever else is wrong.
    for row, case_ids in list(matcher):
        for case_id, (question, column) in product(case_ids, cells.items()):
            try:
                label = study.label_in(question, row.values[column])
            except UserError as error:
                raise UserError(f"{rows.path} row {row.number}: {error}") from None
            if label is None:
                continue
            if study.is_new(question, label):
                label = new_spellings.setdefault(label_key(label), label)
            own = _GivenLabel(label, picked and row.values[picked])
            if found.setdefault((case_id, question), own).label != label:
                raise UserError(
                    f"{rows.path} row {row.number} gives case {case_id!r} a second label: keep one"
                )
    if not found:
        raise UserError(
            f"{rows.path} has no label for any case of run {study.run!r}: check its ids, or "
            "give --id"
        )
    new = {own.label for (_, question), own in found.items() if study.is_new(question, own.label)}
    if len(new) > 1 and not study.is_imported and all(own.label in new for own in found.values()):
        raise UserError(
            f"none of the labels in {rows.path} is an option ({shortened(sorted(new))}): name the "
            "right column with --label"
        )
    label_set = options.label_set or _usual_label_set(database, study, rows, found)
    refuse_taken(database, study.run, study.name, label_set)
    usual_pick = None
    if label_set == "review":
        usual_pick = "review"  # The queue counts these, even if the file has lost its column.
    elif study.is_log and label_set == GOLD and not picked:
        usual_pick = "named"  # Else the view `_given_labels` takes them for outcomes.
    labels = [
        LabelRow(
            study=study.name,
            case_id=case_id,
            question=question,
            label_set=label_set,
            label=own.label,
            picked=own.picked or usual_pick,
        )
        for (case_id, question), own in found.items()
    ]
    return labels, matcher.unknown


def _column_names(rows: Rows, questions: Sequence[str], typed: str | None) -> dict[str, str]:
    """What each question's column is called."""
    if len(questions) == 1:
        return {questions[0]: typed or _usual_column(rows, questions[0])}
    names = {question: question for question in questions if rows.has(question)}
    if typed or not names:
        raise UserError(
            "the run has several questions: name a column after each, or give --question: "
            f"{', '.join(questions)}"
        )
    return names


def _usual_column(rows: Rows, question: str) -> str:
    """In Label Studio's export it is what people chose, and never what was imported with a task."""
    if label_studio.is_task_export(rows.columns):
        controls = label_studio.controls(rows, choices_only=True)
        if question in controls:
            return question
        if len(controls) > 1:
            raise UserError(
                f"{rows.path} has several controls ({shortened(controls)}): choose one with --label"
            )
        if controls:
            return rows.derive(
                "annotations.choices", partial(label_studio.annotated, rows.path, controls[0])
            )
    usual = (name for name in (question, *_LABEL_COLUMNS) if name != "answer")
    return next((name for name in usual if rows.has(name)), "label")
