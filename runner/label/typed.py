"""The value of a field, as a person types it and as it is shown back to them."""

import re
from datetime import date
from typing import Any

import orjson

from specs.cases.values import NUMBER_TYPES, structure_in, typed_text, value_text
from specs.decision import answer_text
from specs.files.study import QuestionSpec
from specs.tables.cells import parse_bool, parse_number

_SECONDS = {
    **dict.fromkeys(("s", "sec", "second"), 1),
    **dict.fromkeys(("m", "min", "minute"), 60),
    **dict.fromkeys(("h", "hr", "hour"), 3600),
    **dict.fromkeys(("d", "day"), 86_400),
    **dict.fromkeys(("w", "week"), 604_800),
    "month": 2_629_800,
    "year": 31_557_600,
}
_SPAN = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([a-z]+)[\s,]*(?:and\b)?")
_EXAMPLES = {
    "date": "2026-03-14",
    "time": "14:30",
    "datetime": "2026-03-14 14:30",
    "list": "bolts, nuts",
}


def wanted(spec: QuestionSpec) -> str:
    """What to type, in a few words."""
    options, kind = spec.field_options, spec.type or "answer"
    if kind == "duration":
        return f"duration, as in 2 hours (a bare number is in {_unit(spec)})"
    unit = f" in {options['unit']}" if options.get("unit") else ""
    return f"{kind}{unit}" + (f", as in {_EXAMPLES[kind]}" if kind in _EXAMPLES else "")


def read_value(spec: QuestionSpec, text: str) -> Any:
    """ValueError for text that does not spell its type, which could never be scored right."""
    if spec.type == "list":
        return [_read_item(spec, item) for item in _items(text)]
    if not text:
        return None
    if spec.type == "duration" and re.search(r"[a-z]", text.lower()):
        return round(_seconds(text) / _seconds(f"1 {_unit(spec)}"), 9)
    return _read(spec.type, text)


def in_words(spec: QuestionSpec, value: Any) -> str:
    if value is None or value == []:
        return "nothing"
    if spec.type == "list":
        items = (_spelt_out(spec.field_options.get("items"), item) for item in value)
        return " ".join(f"[{item}]" for item in items)
    unit = _unit(spec) if spec.type == "duration" else spec.field_options.get("unit")
    return " ".join(filter(None, [_spelt_out(spec.type, value), unit]))


def as_typed(value: Any) -> str:
    """Text that reads as a stored value again."""
    if not isinstance(value, list):
        return "" if value is None else answer_text(value)
    items = [answer_text(item) for item in value]
    is_plain = not any(re.search(r"[,;\n]", item) for item in items)
    return ", ".join(items) if is_plain else orjson.dumps(value).decode()


def day_in_words(day: date) -> str:
    return f"{day:%A} {day.day} {day:%B %Y}"


def _items(text: str) -> list[Any]:
    """Semicolons let an item hold a comma."""
    if isinstance(written := structure_in(text), list):
        return written
    pieces = re.split(r"[;\n]" if ";" in text else r"[,\n]", text)
    return [piece.strip() for piece in pieces if piece.strip()]


def _read_item(spec: QuestionSpec, item: Any) -> Any:
    return _read(spec.field_options.get("items") or "text", item) if isinstance(item, str) else item


def _read(kind: str | None, text: str) -> Any:
    if kind in NUMBER_TYPES:
        return parse_number(text.strip("£€¥ "))
    if kind == "boolean":
        return parse_bool(text)
    if kind in ("date", "time", "datetime"):
        return typed_text(text, kind)
    return value_text(text, kind)


def _spelt_out(kind: str | None, value: Any) -> str:
    if kind in ("date", "datetime") and isinstance(value, str):
        day, _, time = value.partition("T")
        return f"{day_in_words(date.fromisoformat(day))} {time}".strip()
    return answer_text(value)


def _unit(spec: QuestionSpec) -> str:
    return str(spec.field_options.get("unit") or "seconds")


def _seconds(text: str) -> float:
    text, total = text.lower(), 0.0
    spans = _SPAN.findall(text)
    for amount, unit in spans:
        length = _SECONDS.get(unit) or (len(unit) > 2 and _SECONDS.get(unit.removesuffix("s")))
        if not length:
            spans = []
            break
        total += float(amount) * length
    if not spans or _SPAN.sub("", text):
        raise ValueError(f"{text!r} is not a duration, such as 2 hours or 1 h 30 min")
    return total
