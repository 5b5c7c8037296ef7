"""Field values, found by plain patterns in the sentence that best matches the field's words."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, time
from functools import cached_property
from typing import Any

import orjson

from runner.simulator.judges import plain_text, terms

DEFAULT_YEAR = 2026
"""For a date without a year, when there is no reference date. Never the clock's."""
MAX_CHARACTERS = 100_000
MAX_SENTENCES = 2000
UNIT_SECONDS = {
    "seconds": 1,
    "minutes": 60,
    "hours": 3600,
    "days": 86_400,
    "weeks": 604_800,
    "months": 2_629_800,
    "years": 31_557_600,
}
_JAPANESE_UNITS = dict(
    zip(("秒", "分", "時間", "日間", "週間", "か月", "年間"), UNIT_SECONDS, strict=True)
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"\b(?P<month>{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\b"
_DAY = r"(?<!\d)(?P<day>\d{1,2})(?!\d)(?:st|nd|rd|th)?"
_YEAR = r"(?:,? (?P<year>\d{4}))?"
_DATES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?P<year>\d{4})[-/](?P<month>\d{1,2})[-/](?P<day>\d{1,2})",
        r"(?:(?P<year>\d{4})年)?(?P<month>\d{1,2})月(?P<day>\d{1,2})日",
        f"{_DAY} {_MONTH}{_YEAR}",
        f"{_MONTH} {_DAY}{_YEAR}",
    )
]
_TIME = re.compile(r"(?<!\d)(\d{1,2}):(\d\d)(?::(\d\d))?(?: ?([ap])m\b)?", re.IGNORECASE)
_AMOUNT = r"(?<![A-Za-z\d.,:/#-])(\d{1,3}(?:,\d{3}){1,4}|\d{1,15})(\.\d{1,6})?(?![\d:/-])"
_NUMBER = re.compile(_AMOUNT)
_UNITS = "|".join([*(unit[:-1] for unit in UNIT_SECONDS), *_JAPANESE_UNITS])
_DURATION = re.compile(rf"{_AMOUNT} ?({_UNITS})", re.IGNORECASE)
_CODE = re.compile(r"\b[A-Z]{1,6}-?\d[A-Z\d-]{0,30}", re.ASCII)
_LABEL = re.compile(r"[^:：]{1,60}[:：] ?(?!\d\d\b(?!-))")
_CODE_WORDS = terms("id number code reference 番号")
_SENTENCE = re.compile(r"[^\s。！？.!?](?:[^\n。！？.!?]|[.!?](?=\S))*")
_JSON_MEMBER = re.compile(r'"[^"\n]{1,60}": ?(?:"(?:[^"\\\n]|\\.){0,2000}"|[\w.+-]+)')


@dataclass(frozen=True, slots=True)
class FoundValue:
    """A value, where it stands in the text, and how many of the field's words stand near it."""

    value: Any
    span: tuple[int, int] | None = None
    support: int = 1


@dataclass(frozen=True, slots=True)
class _Sentence:
    text: str
    start: int
    terms: set[str]


class FieldReader:
    """Reads fields out of one text."""

    def __init__(self, state: Any, reference_date: date | None) -> None:
        self._text = (state if isinstance(state, str) else _as_lines(state))[:MAX_CHARACTERS]
        self._year = reference_date.year if reference_date else DEFAULT_YEAR

    def find(self, name: str, field: Mapping[str, Any]) -> FoundValue | None:
        """The field's value, or None. A list's value is a list of `FoundValue`."""
        kind = field["type"]
        if kind == "object":
            return self._object(field)
        if kind in ("estimate", "forecast"):
            return FoundValue(_estimate(field))
        wanted = terms(f"{name} {plain_text(field.get('instructions'))}")
        if kind == "list":
            return self._list(wanted, field)
        if field.get("enum"):
            return self._option(field) or _if_required(field)
        return next(self._candidates(kind, wanted, field), None) or _if_required(field)

    def value(self, name: str, field: Mapping[str, Any]) -> Any:
        """The field's value as plain JSON."""
        found = self.find(name, field)
        if found and field["type"] == "list":
            return [item.value for item in found.value]
        return found.value if found else None

    @cached_property
    def _sentences(self) -> list[_Sentence]:
        """Sentences and lines or, in serialised JSON, members and the sentences inside them."""
        text = self._text
        regions = [(0, len(text))]
        if text.startswith(("{", "[")):
            regions = [member.span() for member in _JSON_MEMBER.finditer(text)] or regions
        return [
            _Sentence(match[0], match.start(), terms(match[0]))
            for start, end in regions
            for match in _SENTENCE.finditer(text, start, end)
        ][:MAX_SENTENCES]

    @cached_property
    def _terms(self) -> set[str]:
        return terms(self._text)

    def _candidates(
        self, kind: str, wanted: set[str], field: Mapping[str, Any]
    ) -> Iterator[FoundValue]:
        """Values of the kind, from the best matching sentence down."""
        ranked = sorted(self._sentences, key=lambda sentence: -len(wanted & sentence.terms))
        for sentence in ranked:
            support = len(wanted & sentence.terms)
            if not support:
                return
            for value, (start, end) in self._values(kind, sentence.text, wanted, field):
                if _within_bounds(value, field):
                    yield FoundValue(value, (sentence.start + start, sentence.start + end), support)

    def _values(
        self, kind: str, text: str, wanted: set[str], field: Mapping[str, Any]
    ) -> Iterator[tuple[Any, tuple[int, int]]]:
        if kind == "text":
            start, end = _text_span(text, wanted)
            if start < end:
                yield text[start:end], (start, end)
        elif kind == "boolean":
            yield not re.search(r"\b(no|not|never|false)\b|n't|ない|ません", text), (0, len(text))
        elif kind == "date":
            yield from _dates(text, self._year)
        elif kind == "time":
            yield from _times(text)
        elif kind == "datetime":
            clock = next(_times(text), ("00:00:00",))[0]
            yield from ((f"{day}T{clock}", span) for day, span in _dates(text, self._year))
        elif kind == "duration":
            for match in _DURATION.finditer(text):
                unit = _JAPANESE_UNITS.get(match[3]) or f"{match[3].casefold()}s"
                seconds = _amount(match) * UNIT_SECONDS.get(unit, 1)
                per_unit = UNIT_SECONDS.get(str(field.get("unit")), 1)
                yield _rounded(seconds / per_unit, field), match.span()
        else:
            in_dates = {at for _, span in _dates(text, self._year) for at in range(*span)}
            for match in _NUMBER.finditer(text):
                if match.start() not in in_dates:
                    yield _rounded(_amount(match), field), match.span()

    def _option(self, field: Mapping[str, Any]) -> FoundValue | None:
        """The allowed value that the text echoes most. A line `value: meaning` describes one."""
        lines = plain_text(field.get("instructions")).splitlines()
        meanings = dict(line.split(": ", 1) for line in lines if ": " in line)
        supports = [
            len(terms(f"{option} {meanings.get(option, '')}") & self._terms)
            for option in field["enum"]
        ]
        best = max(supports)
        return FoundValue(field["enum"][supports.index(best)], None, best) if best else None

    def _object(self, field: Mapping[str, Any]) -> FoundValue | None:
        values = {name: self.value(name, spec) for name, spec in field["properties"].items()}
        empty = all(value is None for value in values.values())
        return None if empty and field.get("nullable", True) else FoundValue(values)

    def _list(self, wanted: set[str], field: Mapping[str, Any]) -> FoundValue:
        items = field["items"]
        if isinstance(items, dict):
            only = self._object(items)
            return FoundValue([only] if only else [])
        found = sorted(self._candidates(items, wanted, field), key=lambda item: item.span or (0, 0))
        return FoundValue(found[: field.get("max_items")])


def _as_lines(state: Any, label: str = "") -> str:
    if isinstance(state, dict):
        return "\n".join(_as_lines(child, f"{key}: ") for key, child in state.items())
    if isinstance(state, list):
        return "\n".join(_as_lines(child, label) for child in state)
    if state is None:
        return ""
    return label + (state if isinstance(state, str) else orjson.dumps(state).decode())


def _text_span(text: str, wanted: set[str]) -> tuple[int, int]:
    """A code if the field asks for one, else what follows a label, else the whole sentence."""
    if wanted & _CODE_WORDS and (code := _CODE.search(text)):
        return code.span()
    label = _LABEL.match(text)
    rest = text[label.end() :] if label and terms(label[0]) & wanted else text
    start = len(text) - len(rest.lstrip(' "'))
    return (0, 0) if rest == "null" else (start, len(text.rstrip(' "\r')))


def _dates(text: str, year: int) -> Iterator[tuple[str, tuple[int, int]]]:
    matches = (match for pattern in _DATES for match in pattern.finditer(text))
    for match in sorted(matches, key=re.Match.start):
        name = match["month"].casefold()
        try:
            month = int(name) if name.isdigit() else _MONTHS.index(name) + 1
            day = date(int(match["year"] or year), month, int(match["day"]))
        except ValueError:
            continue
        yield day.isoformat(), match.span()


def _times(text: str) -> Iterator[tuple[str, tuple[int, int]]]:
    for match in _TIME.finditer(text):
        hour, minute, second = (int(part or 0) for part in match.groups()[:3])
        if match[4]:
            hour = hour % 12 + (12 if match[4].lower() == "p" else 0)
        if hour < 24 and minute < 60 and second < 60:
            yield time(hour, minute, second).isoformat(), match.span()


def _amount(match: re.Match[str]) -> float:
    return float(match[1].replace(",", "") + (match[2] or ""))


def _rounded(value: float, field: Mapping[str, Any]) -> float:
    value = round(float(value), 0 if field.get("integer") else field.get("decimals", 6))
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def _within_bounds(value: Any, field: Mapping[str, Any]) -> bool:
    if isinstance(value, str):
        return bool(field.get("minLength", 0) <= len(value) <= field.get("maxLength", len(value)))
    return bool(
        field.get("minimum", value) <= value <= field.get("maximum", value)
        and field.get("exclusiveMinimum", value - 1) < value
        and value < field.get("exclusiveMaximum", value + 1)
    )


def _if_required(field: Mapping[str, Any]) -> FoundValue | None:
    """A blank value for a field that may not be null."""
    if field.get("nullable", True):
        return None
    blank = {"text": "", "boolean": False, "number": field.get("minimum", 0)}
    return FoundValue(field["enum"][0] if field.get("enum") else blank.get(field["type"]), None, 0)


def quantile(field: Mapping[str, Any], share: float) -> Any:
    """A quantile of the even distribution between an estimate's `min` and `max`."""
    low, high = field["min"], field["max"]
    if isinstance(low, str):
        first, last = date.fromisoformat(low), date.fromisoformat(high)
        return (first + (last - first) * share).isoformat()
    return round(low + (high - low) * share, 6)


def _estimate(field: Mapping[str, Any]) -> Any:
    middle = quantile(field, 0.5)
    return [middle] * field.get("horizon", 1) if field["type"] == "forecast" else middle
