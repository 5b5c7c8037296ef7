"""Which column of a results file holds what, and reading one row by them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any

import orjson

from specs.decision import cell_text
from specs.errors import UserError
from specs.lists import comma_separated
from specs.tables.cells import decimal_mark, fold, parse_bool, parse_number
from specs.tables.tabular import InMemory, read_rows

FIELDS: dict[str, tuple[str, ...]] = {
    "case_id": ("id",),
    "text": ("body",),
    "arm": (),
    "answer": (),
    "label": (),
    "repeat": (),
    "question": (),
    "kind": (),
    "label_set": (),
    "split": (),
    "cohort": (),
    "group": ("case_group",),
    "slice": ("slices",),
    "subtype": (),
    "disputed": (),
    "confidence": (),
    "probability": (),
    "probabilities": (),
    "p_yes": (),
    "latency_ms": ("latency (ms)", "time_ms"),
    "latency_s": ("latency (s)", "latency_seconds", "seconds"),
    "latency": (),
    "cost_usd": ("cost (usd)", "cost ($)"),
    "model": (),
    "served_model": (),
    "input_tokens": ("prompt_tokens", "usage.input_tokens", "usage.prompt_tokens"),
    "output_tokens": ("completion_tokens", "usage.output_tokens", "usage.completion_tokens"),
    "error": (),
    "simulated": (),
    "decided_at": ("timestamp",),
}
"""What can be imported, with the other names under which each is found."""

_FRACTIONAL = ("confidence", "probability", "p_yes", "latency_ms", "latency_s", "cost_usd")
_NO_NUMBER = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none")
_MILLISECONDS_IN = {"ms": 1, "s": 1000}
_MAX_FIGURE = 1e12


class ResultsFile:
    def __init__(
        self,
        table: Path | InMemory,
        renamed: Mapping[str, str],
        encoding: str | None,
        sheet: str | None,
    ) -> None:
        """`renamed` gives a field's column where it is not the usual one, or "" to ignore it."""
        self.path = path = table if isinstance(table, Path) else table.path
        needed = ["case_id", "answer", "label", "id", "arm", *filter(None, renamed.values())]
        self.rows = read_rows(table, needed=needed, encoding=encoding, sheet=sheet)
        self.places: dict[str, str] = {}
        for field, name in renamed.items():
            if name and (place := self.rows.find(name)):
                self.places[field] = place
        self.text_places: dict[str, str] = {}
        """The file's text columns, by the name that a policy reads."""
        if (typed := renamed.get("text")) and "text" not in self.places and "," in typed:
            self.text_places = {name: self.rows.column(name) for name in comma_separated(typed)}
        self.renamed = {*self.places, *(["text"] if self.text_places else [])}
        for field, others in FIELDS.items():
            if field not in self.renamed and renamed.get(field) != "":
                usual = filter(None, map(self.rows.find, (field, *others)))
                if place := next((p for p in usual if p not in self.places.values()), None):
                    self.places[field] = place
        if place := self.places.pop("text", None):
            self.text_places = {renamed.get("text") or place: place}
        # One arm's log needs no ids, since no other rows are to be matched with its own.
        self.numbers_rows = bool(self.text_places) and not {"case_id", "arm"} & self.places.keys()
        for field in ("answer",) if self.numbers_rows else ("case_id", "answer"):
            if field in self.places:
                continue
            # With no ids, it is the text that would have been needed.
            if named := renamed.get(field) or (field == "case_id" and renamed.get("text")):
                self.rows.column(named)
            raise UserError(
                f"{path} has no column {field!r}: name one with --column {field}=NAME; "
                f"{self.rows.describe_columns()}"
            )
        self.decimal = decimal_mark(
            str(cells.values[field])
            for cells in islice(self, 1000)
            for field in _FRACTIONAL
            if cells.values.get(field)
        )

    @property
    def unused_columns(self) -> list[str]:
        used = [*self.places.values(), *self.text_places.values()]
        return [
            column
            for column in self.rows.columns
            if not any(self.rows.holds(column, place) for place in used)
        ]

    def __iter__(self) -> Iterator["ResultsRow"]:
        for count, row in enumerate(self.rows, 1):
            values = {field: row.values[place] for field, place in self.places.items()}
            if self.numbers_rows:
                values["case_id"] = count
            if self.text_places:
                values["text"] = {name: row.values[at] for name, at in self.text_places.items()}
            yield ResultsRow(self, row.number, values)


@dataclass(slots=True)
class ResultsRow:
    """One row by field. An empty cell is None, and a bad one a ValueError that names it."""

    file: ResultsFile
    number: int
    values: dict[str, Any]

    def text(self, field: str) -> str | None:
        return cell_text(self.values.get(field)) or None

    def texts(self, field: str) -> list[str]:
        """A list's items, or the one value."""
        value = self.values.get(field)
        return list(filter(None, map(cell_text, value if isinstance(value, list) else [value])))

    def flag(self, field: str) -> bool | None:
        text = self.text(field)
        try:
            return None if text is None else parse_bool(text)
        except ValueError as error:
            raise ValueError(f"{field} {error}") from None

    def amount(self, field: str) -> float | None:
        return _number(field, self.text(field), self.file.decimal)

    def share(self, field: str) -> float | None:
        return _share(field, self.text(field))

    def count(self, field: str) -> int | None:
        text = self.text(field)
        if text is None or (text.isascii() and text.isdigit() and len(text) < 12):
            return None if text is None else int(text)
        # In a whole number, the mark in 1,234 or 1.234 can only be grouping thousands.
        number = _number(field, text, "." if "," in text else ",")
        if number is not None and not number.is_integer():
            raise ValueError(f"{field} {text!r} is not a whole number")
        return None if number is None else int(number)

    def moment(self) -> datetime | None:
        """The time in UTC. Only `drift --by` needs it, so a spelling other than ISO's passes."""
        try:
            moment = datetime.fromisoformat(self.text("decided_at") or "")
        except ValueError:
            return None
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)

    def latency_ms(self) -> float | None:
        for field, units in (("latency_ms", "ms"), ("latency_s", "s"), ("latency", None)):
            if (text := self.text(field)) is None or fold(text) in _NO_NUMBER:
                continue
            written = next((unit for unit in _MILLISECONDS_IN if fold(text).endswith(unit)), "")
            if not (unit := written or units):
                raise ValueError(
                    "latency has no unit: add --column latency_ms=latency, or latency_s=latency"
                )
            number = _number(field, fold(text).removesuffix(written), self.file.decimal)
            return None if number is None else round(number * _MILLISECONDS_IN[unit], 9)
        return None

    def distribution(self) -> dict[str, float] | None:
        value = self.values.get("probabilities")
        if isinstance(value, str):
            if fold(value) in _NO_NUMBER:
                return None
            try:
                value = orjson.loads(value)
            except orjson.JSONDecodeError:
                value = []
        if value is None:
            return None
        if not isinstance(value, dict):
            raise ValueError('probabilities is not a JSON object such as {"a": 0.9, "b": 0.1}')
        shares = {
            option: p if type(p) is float and 0 <= p <= 1 else _share("probabilities", str(p))
            for option, p in value.items()
        }
        return {option: p for option, p in shares.items() if p is not None}


def _number(field: str, text: str | None, decimal: str | None) -> float | None:
    if text is None or fold(text) in _NO_NUMBER:
        return None
    try:
        number = parse_number(text, decimal=decimal)
    except ValueError as error:
        raise ValueError(f"{field} {error}") from None
    if not 0 <= number < _MAX_FIGURE:
        raise ValueError(f"{field} {text!r} is {'negative' if number < 0 else 'too large'}")
    return number


def _share(field: str, text: str | None) -> float | None:
    number = _number(field, text, "," if text and "," in text else ".")
    if number is not None and number > 1 + 1e-6:  # a float32 sum can pass 1 by a hair
        raise ValueError(f"{field} {text!r} is over 1: write a share such as 0.93, or 93%")
    return None if number is None else min(number, 1.0)
