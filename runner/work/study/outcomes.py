"""What only people know after a run: how reviews ended, how long they took, and the bill."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from db.database import IN_STUDY
from runner.arms.privacy import hash_key, hidden
from specs.decision import answer_text
from specs.errors import UserError, unknown
from specs.tables.tabular import decimal_mark, fold, parse_bool, parse_number, read_rows

Row: TypeAlias = dict[str, Any]


class Results(Protocol):
    """One study of a stored run."""

    @property
    def name(self) -> str: ...

    @property
    def plan(self) -> Row:
        """Its row of `_study_plans`."""

    def rows(self, sql: str) -> list[Row]:
        """The query may use `$run` and `$study`."""


def dispositions(results: Results, path: Path) -> list[Row]:
    """The file's rows, checked. One that names no arm applies to every arm."""
    rows = read_rows(path, needed=["case_id", "id", "disposition", "minutes"])
    id_column = rows.find("case_id") or rows.find("id") or rows.column("case_id")
    columns = {name: rows.find(name) for name in ("arm", "question", "minutes")}
    columns["disposition"] = rows.column("disposition")
    questions = {each["question"]: each for each in results.plan["questions"]}
    arms_of = defaultdict(set)
    for each in results.rows(f"SELECT DISTINCT case_id, arm FROM decisions WHERE {IN_STUDY}"):
        arms_of[each["case_id"]].add(each["arm"])
    minutes_column = columns["minutes"]
    mark = (
        decimal_mark(_text(row.values[minutes_column]) for row in rows) if minutes_column else None
    )
    key = b""
    if results.plan["sensitive"] and any(each["options"] is None for each in questions.values()):
        key = hash_key(Path(results.plan["study_file"]), create=False)
    now, found = datetime.now(UTC), {}
    for row in rows:
        cells = {name: _text(column and row.values[column]) for name, column in columns.items()}
        case_id = answer_text(row.values[id_column])
        case_id = case_id if case_id in arms_of else case_id.strip()
        try:
            if case_id not in arms_of:
                raise UserError(f"the run decided no case {case_id[:60]!r}")
            if not cells["question"] and len(questions) > 1:
                raise UserError("the study has several questions: add a `question` column")
            question = _named("question", cells["question"] or next(iter(questions)), [*questions])
            arms = sorted(arms_of[case_id])
            entry = {
                "study": results.name,
                "case_id": case_id,
                "question": question,
                "disposition": _label(questions[question], cells["disposition"], key),
                "minutes": _amount(cells["minutes"], mark) if cells["minutes"] else None,
                "recorded_at": now,
            }
            for arm in [_named("arm", cells["arm"], arms)] if cells["arm"] else arms:
                if (arm, case_id, question) in found:
                    raise UserError(f"case {case_id!r} is listed twice: keep one row")
                found[arm, case_id, question] = entry | {"arm": arm}
        except UserError as error:
            raise UserError(f"{path} row {row.number}: {error}") from None
    return list(found.values())


def actuals(results: Results, *, minutes: Sequence[str], bills: Sequence[str]) -> list[Row]:
    """From `ARM=N`, or plain `N` where there is one arm."""
    arms = [row["arm"] for row in results.rows(f"FROM study_arms WHERE {IN_STUDY} AND NOT judge")]
    rows = []
    for column, typed in (("reviewer_minutes", minutes), ("bill_usd", bills)):
        for each in typed:
            name, _, amount = each.rpartition("=")
            if not name and len(arms) > 1:
                raise UserError(f"say which arm {each} belongs to, as in {min(arms)}={each}")
            arm = _named("arm", name or arms[0], arms)
            row = {"study": results.name, "arm": arm, "recorded_at": datetime.now(UTC)}
            rows.append(row | {column: _amount(amount)})
    return rows


def _label(question: Row, text: str, key: bytes) -> str | None:
    if not text:
        return None
    if question["options"] is None:
        return hidden(text, key) if key else text
    if question["kind"] == "noul":
        try:
            return answer_text(parse_bool(text))
        except ValueError as error:
            raise UserError(str(error)) from None
    return _named("label", text, question["options"])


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


def _text(cell: Any) -> str:
    return "" if cell is None else answer_text(cell).strip()
