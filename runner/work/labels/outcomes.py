"""What only people know after a run: how reviews ended, how long they took, and the bill."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeAlias

from db.database import IN_STUDY, Database
from runner.work.labels.matching import CaseMatcher
from runner.work.labels.questions import StoredStudy
from specs.decision import cell_text
from specs.errors import UserError, unknown
from specs.tables.tabular import decimal_mark, fold, parse_number, read_rows

Entry: TypeAlias = dict[str, Any]


def dispositions(
    database: Database, study: StoredStudy, path: Path, *, encoding: str | None, sheet: str | None
) -> list[Entry]:
    """The file's rows, checked. One that names no arm applies to every arm."""
    needed = ["case_id", "id", "disposition", "minutes"]
    rows = read_rows(path, needed=needed, encoding=encoding, sheet=sheet)
    columns = {name: rows.find(name) for name in ("arm", "question", "minutes")}
    disposition = rows.column("disposition")
    arms_of = defaultdict(set)
    decided = f"SELECT DISTINCT case_id, arm FROM decisions WHERE {IN_STUDY}"
    for case_id, arm in database.stream(decided, run=study.run, study=study.name):
        arms_of[case_id].add(arm)
    minutes = columns["minutes"]
    mark = decimal_mark(cell_text(row.values[minutes]) for row in rows) if minutes else None
    answer_columns = [disposition, *filter(None, columns.values())]
    matcher = CaseMatcher(database, study, rows, id_column=None, answer_columns=answer_columns)
    now, found = datetime.now(UTC), {}
    for row, case_ids in matcher:
        cells = {name: cell_text(column and row.values[column]) for name, column in columns.items()}
        try:
            if not case_ids or not all(case_id in arms_of for case_id in case_ids):
                raise UserError(
                    f"the run decided no case {(case_ids or matcher.unknown)[-1][:60]!r}"
                )
            question = _question(study, cells["question"])
            entry = {
                "study": study.name,
                "question": question,
                "disposition": study.label_in(question, row.values[disposition]),
                "minutes": _amount(cells["minutes"], mark) if cells["minutes"] else None,
                "recorded_at": now,
            }
            for case_id in case_ids:
                arms = sorted(arms_of[case_id])
                for arm in [_named("arm", cells["arm"], arms)] if cells["arm"] else arms:
                    if (arm, case_id, question) in found:
                        raise UserError(f"case {case_id!r} is listed twice: keep one row")
                    found[arm, case_id, question] = entry | {"case_id": case_id, "arm": arm}
        except UserError as error:
            raise UserError(f"{path} row {row.number}: {error}") from None
    return list(found.values())


def actuals(
    database: Database, study: StoredStudy, *, minutes: Sequence[str], bills: Sequence[str]
) -> list[Entry]:
    """From `ARM=N`, or plain `N` where there is one arm."""
    scored = f"SELECT arm FROM study_arms WHERE {IN_STUDY} AND NOT judge"
    arms = [arm for (arm,) in database.stream(scored, run=study.run, study=study.name)]
    entries = []
    for column, typed in (("reviewer_minutes", minutes), ("bill_usd", bills)):
        for each in typed:
            name, _, amount = each.rpartition("=")
            if not name and len(arms) > 1:
                raise UserError(f"say which arm {each} belongs to, as in {min(arms)}={each}")
            arm = _named("arm", name or arms[0], arms)
            entry = {"study": study.name, "arm": arm, "recorded_at": datetime.now(UTC)}
            entries.append(entry | {column: _amount(amount)})
    return entries


def _question(study: StoredStudy, typed: str) -> str:
    questions = list(study.questions)
    if not typed and len(questions) > 1:
        raise UserError("the study has several questions: add a `question` column")
    return _named("question", typed or questions[0], questions)


def _named(what: str, text: str, names: Sequence[str]) -> str:
    matches = [name for name in names if name == text] or [
        name for name in names if fold(name) == fold(text)
    ]
    if not matches:
        raise unknown(what, text, names)
    return matches[0]


def _amount(text: str, mark: str | None = None) -> float:
    try:
        amount = parse_number(text, decimal=mark)
    except ValueError as error:
        raise UserError(str(error)) from None
    if amount < 0:
        raise UserError(f"{text!r} is negative: minutes and bills cannot be")
    return amount
