"""What only people know after a run: how reviews ended, how long they took, and the bill."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, TypeAlias

from db.database import IN_STUDY, Database
from runner.work.labels.matching import CaseMatcher
from runner.work.labels.questions import StoredStudy
from specs.decision import cell_text
from specs.errors import UserError, unknown
from specs.lists import listed
from specs.options import Encoding, Flag, Options, Sheet
from specs.tables.cells import decimal_mark, fold, parse_number
from specs.tables.tabular import read_rows

Entry: TypeAlias = dict[str, Any]
Amounts: TypeAlias = str | float | dict[str, float] | list[str]
"""One arm's amount, amounts by arm, or texts such as "jev=0.42"."""


class Outcomes(Options, frozen=True, kw_only=True):
    dispositions: Annotated[
        str | None,
        Flag(
            "Add what people decided: case_id, disposition, and optionally minutes, arm, question.",
            "FILE",
        ),
    ] = None
    encoding: Encoding = None
    sheet: Sheet = None
    minutes: Annotated[Amounts | None, Flag("Add an arm's reviewer minutes.", "[ARM=]N")] = None
    bill: Annotated[Amounts | None, Flag("Add an arm's actual bill.", "[ARM=]USD")] = None

    @property
    def amounts(self) -> list[tuple[str, str, str | float]]:
        """Each with its column of `actuals`, and its arm, which may be empty."""
        return [
            (column, arm, amount)
            for column, given in (("reviewer_minutes", self.minutes), ("bill_usd", self.bill))
            for arm, amount in _by_arm(given)
        ]


def outcome_rows(database: Database, study: StoredStudy, given: Outcomes) -> dict[str, list[Entry]]:
    """The rows to store, by table, so that all are checked before any is stored."""
    return {
        "dispositions": _dispositions(database, study, given),
        "actuals": _actuals(database, study, given),
    }


def _dispositions(database: Database, study: StoredStudy, given: Outcomes) -> list[Entry]:
    """The file's rows, checked. One that names no arm applies to every arm."""
    if not (path := given.dispositions):
        return []
    needed = ["case_id", "id", "disposition", "minutes"]
    rows = read_rows(Path(path), needed=needed, encoding=given.encoding, sheet=given.sheet)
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
            raise UserError(f"{rows.path} row {row.number}: {error}") from None
    return list(found.values())


def _actuals(database: Database, study: StoredStudy, given: Outcomes) -> list[Entry]:
    scored = f"SELECT arm FROM study_arms WHERE {IN_STUDY} AND NOT judge"
    arms = [arm for (arm,) in database.stream(scored, run=study.run, study=study.name)]
    entries = []
    for column, name, amount in given.amounts:
        if not name and len(arms) > 1:
            raise UserError(f"say which arm {amount} belongs to, as in {min(arms)}={amount}")
        arm = _named("arm", name or arms[0], arms)
        entry = {"study": study.name, "arm": arm, "recorded_at": datetime.now(UTC)}
        entries.append(entry | {column: _amount(amount)})
    return entries


def _by_arm(amounts: Amounts | None) -> list[tuple[str, str | float]]:
    if isinstance(amounts, dict):
        return list(amounts.items())
    if isinstance(amounts, int | float):
        return [("", amounts)]
    parts = (each.rpartition("=") for each in listed(amounts))
    return [(arm, amount) for arm, _, amount in parts]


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


def _amount(given: str | float, mark: str | None = None) -> float:
    try:
        amount = parse_number(given, decimal=mark) if isinstance(given, str) else given
    except ValueError as error:
        raise UserError(str(error)) from None
    if amount < 0:
        raise UserError(f"{given!r} is negative: minutes and bills cannot be")
    return amount
