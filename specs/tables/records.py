"""JSON and JSON Lines, from a file or from rows that are in memory."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from specs.errors import UserError
from specs.tables.base import (
    ABSENT,
    MAX_DEPTH,
    MAX_LOADED_BYTES,
    OriginalTable,
    Row,
    SpeltNumber,
    column_key,
    count_needed,
    refuse_size,
    refuse_width,
)
from specs.tables.text_file import TextFile
from specs.text import mend_surrogates

_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_SPACE = re.compile(r"\s*")


# Python and pandas write NaN for a missing value.
_DECODER = json.JSONDecoder(parse_float=SpeltNumber, parse_constant=lambda _: None, strict=False)


@dataclass(frozen=True, slots=True)
class InMemory:
    """Rows that were given from Python. As JSON Lines, they hash as a file of them does."""

    path: Path
    """What messages call them."""
    json_lines: Sequence[str]

    def lines(self) -> Iterator[str]:
        return iter(self.json_lines)


class JsonRows:
    def __init__(self, file: TextFile | InMemory, needed: Sequence[str]) -> None:
        self.file = file
        self.loaded = None
        if isinstance(file, TextFile) and not _is_json_lines(file):
            self.loaded = self._load(file, needed)
        self.columns: list[str] = []
        self.column_of: dict[str, str] = {}
        for _, record in self._records():  # any row may bring a new key
            if not record.keys() <= self.column_of.keys():
                self._add_columns(record)
        if not self.columns:
            raise UserError(f"{file.path} is empty: it needs one JSON object for each row")

    def __iter__(self) -> Iterator[Row]:
        empty, column_of = dict.fromkeys(self.columns), self.column_of
        for number, record in self._records():
            values = empty.copy()
            for key, value in record.items():
                try:
                    values[column_of[key]] = value if type(value) is str else as_cell(value)
                except RecursionError:
                    raise too_deep(self.file.path, number) from None
                except KeyError:
                    raise UserError(f"{self.file.path} changed while it was being read") from None
            if any(values.values()):
                yield Row(number, values)

    def original(self) -> OriginalTable:
        def rows() -> Iterator[tuple[int, list[Any]]]:
            for number, record in self._records():
                cells = {self.column_of.get(key): value for key, value in record.items()}
                yield number, [cells.get(column, ABSENT) for column in self.columns]

        return OriginalTable(headings=self.columns, names=self.columns, rows=rows())

    def _add_columns(self, record: dict[str, Any]) -> None:
        """A key that only respells an earlier one, such as `Label` for `label`, is that column."""
        refuse_width(self.file.path, len(self.column_of.keys() | record.keys()))
        taken = {self.column_of[key] for key in record if key in self.column_of}
        free = {column_key(column): column for column in self.columns if column not in taken}
        for key in record:
            if key not in self.column_of:
                column = free.pop(column_key(key), None)
                if column is None:
                    column = key if key.strip() in (*self.columns, *record) else key.strip()
                    self.columns.append(column)
                self.column_of[key] = column

    def _records(self) -> Iterator[tuple[int, dict[str, Any]]]:
        for number, record in self._lines() if self.loaded is None else enumerate(self.loaded, 1):
            if not isinstance(record, dict):
                raise UserError(
                    f"{self.file.path} row {number} is not a JSON object: "
                    'write each row like {"text": "...", "label": "..."}'
                )
            yield number, record

    def _lines(self) -> Iterator[tuple[int, Any]]:
        for number, line in enumerate(self.file.lines(), 1):
            if line := line.strip():
                value, end = self._decode(line, 0, number)
                if line[end:] not in ("", ","):
                    raise UserError(
                        f"{self.file.path} line {number} goes on after its JSON value: "
                        "put one object on each line"
                    )
                yield number, value

    def _load(self, file: TextFile, needed: Sequence[str]) -> list[Any]:
        path = file.path
        refuse_size(path, path.stat().st_size, MAX_LOADED_BYTES, "JSON", "save it as JSON Lines")
        text = "".join(file.lines(MAX_LOADED_BYTES)).rstrip()
        values, end = [], 0
        while end < len(text):
            space = _SPACE.match(text, end)
            value, end = self._decode(text, space.end() if space else end, 1)
            values.append(value)
        if len(values) != 1:
            return values
        return values[0] if isinstance(values[0], list) else self._unwrap(values[0], needed)

    def _unwrap(self, document: Any, needed: Sequence[str]) -> list[Any]:
        """The rows of a document such as {"cases": [...]}, or of one that is a single row."""
        if not isinstance(document, dict):
            return [document]
        needed = [*needed, *(name.partition(".")[0] for name in needed)]
        arrays = {
            key: count_needed(list(value[0]), needed)
            for key, value in document.items()
            if value and isinstance(value, list) and isinstance(value[0], dict)
        }
        if not arrays or count_needed(list(document), needed) > max(arrays.values()):
            if len(document) > 1 and all(isinstance(v, list | dict) for v in document.values()):
                raise UserError(
                    f"{self.file.path} is not an array of rows: save one object for each row "
                    '(in pandas, orient="records")'
                )
            return [document]
        best = [key for key, matches in arrays.items() if matches == max(arrays.values())]
        if len(best) > 1:
            raise UserError(
                f"{self.file.path} holds several arrays of rows ({', '.join(best)}): keep one"
            )
        return list(document[best[0]])

    def _decode(self, text: str, start: int, first_line: int) -> tuple[Any, int]:
        path = self.file.path
        try:
            value, end = _DECODER.raw_decode(text, start)
            if _ESCAPED_SURROGATE.search(text, start, end):
                value = mend_surrogates(value)
        except json.JSONDecodeError as error:
            raise UserError(
                f"{path} line {first_line + error.lineno - 1} is not valid JSON: "
                f"{error.msg.removesuffix(' at')} at column {error.colno}"
            ) from None
        except ValueError:
            raise UserError(f"{path} has a number of thousands of digits: quote it") from None
        except RecursionError:
            raise too_deep(path, first_line) from None
        return value, end


def _is_json_lines(file: TextFile) -> bool:
    lines = (line for line in file.lines(MAX_LOADED_BYTES) if line.strip())
    first = next(lines, "").strip()
    if not (first.startswith("{") and first.endswith("}")):
        return False
    return file.path.suffix.lower() in (".jsonl", ".ndjson") or any(islice(lines, 1))


def as_cell(value: Any) -> Any:
    """A number or a boolean as text, like any cell of a spreadsheet. Structures stay."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float | str) else _structure(value, 1)


def _structure(value: Any, depth: int) -> Any:
    if not isinstance(value, dict | list):
        return float(value) if isinstance(value, SpeltNumber) else value
    if depth > MAX_DEPTH:
        raise RecursionError
    if isinstance(value, list):
        return [_structure(item, depth + 1) for item in value]
    return {key: _structure(item, depth + 1) for key, item in value.items()}


def nested_value(text: str) -> Any:
    """The structure that some JSON text holds. RecursionError if it is nested too deeply."""
    return _structure(_DECODER.decode(text), 1)


def unpacked(value: Any) -> Any:
    """A spreadsheet holds a structure as JSON text. Other text holds none."""
    if not isinstance(value, str):
        return value
    try:
        return nested_value(value)
    except (ValueError, RecursionError):
        return None


def too_deep(path: Path, number: int) -> UserError:
    return UserError(f"{path} row {number} is nested over {MAX_DEPTH} levels deep: flatten it")
