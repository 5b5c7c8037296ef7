"""Columns inside other columns: dotted names, and the names in a Label Studio export."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from specs.errors import UserError
from specs.tables.base import Row, column_key
from specs.tables.records import as_cell, nested_value

_LABEL_STUDIO_COLUMNS = {"data", "annotations"}
_LABEL_STUDIO_VALUES = ("choices", "rating", "number", "text", "datetime")


@dataclass(frozen=True, slots=True)
class Nested:
    """A column that is read out of another."""

    place: tuple[str, ...]
    """The outer column, and the keys that lead into it."""
    read: Callable[[Row], Any]

    @property
    def name(self) -> str:
        return ".".join(self.place)


def readings(
    path: Path, name: str, columns: Sequence[str], find: Callable[[str], str | None]
) -> Iterable[Nested]:
    """Each thing that `name` may mean in a table that has no such column."""
    parts = name.split(".")
    for cut in range(len(parts) - 1, 0, -1):  # the outer column's own name may have dots
        if column := find(".".join(parts[:cut])):
            place = (column, *parts[cut:])
            yield Nested(place, partial(_at, place))
    if set(columns) >= _LABEL_STUDIO_COLUMNS:
        yield Nested(("annotations", name), partial(_annotated, path, name))
        yield Nested(("data", *parts), partial(_at, ("data", *parts)))


def inner_names(row: Row, most: int = 12) -> list[str]:
    """Names for the values nested in a row, to suggest to someone who has not found theirs."""
    if row.values.keys() >= _LABEL_STUDIO_COLUMNS:
        results = [each for kept in _annotations(row) for each in _results(kept)]
        controls = [str(each["from_name"]) for each in results if "from_name" in each]
        return [*_leaves("data", row.values["data"]), *controls][:most]
    nested = {name: cell for name, cell in row.values.items() if isinstance(cell, dict | list)}
    leaves = [leaf for name, cell in nested.items() for leaf in _leaves(name, cell)]
    return [leaf for leaf in leaves if leaf not in row.values][:most]


def _leaves(name: str, value: Any) -> list[str]:
    if isinstance(value, dict):
        return [leaf for key, inner in value.items() for leaf in _leaves(f"{name}.{key}", inner)]
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return _leaves(f"{name}.0", value[0])
    return [name]


def _at(place: tuple[str, ...], row: Row) -> Any:
    value = row.values[place[0]]
    for key in place[1:]:
        value = _inside(_unpacked(value), key)
    return as_cell(value)


def _unpacked(value: Any) -> Any:
    """A spreadsheet holds a structure as JSON text."""
    if not isinstance(value, str):
        return value
    try:
        return nested_value(value)
    except (ValueError, RecursionError):
        return None


def _inside(value: Any, key: str) -> Any:
    if isinstance(value, list):
        is_index = key.isdecimal() and len(key) < 10 and int(key) < len(value)
        return value[int(key)] if is_index else None
    if not isinstance(value, dict):
        return None
    if key in value:
        return value[key]
    wanted = column_key(key)
    return next((inner for name, inner in value.items() if column_key(name) == wanted), None)


def _annotations(row: Row) -> list[dict[str, Any]]:
    """Those that were not skipped, or only those marked as the truth if there are any."""
    found = _unpacked(row.values["annotations"])
    listed = found if isinstance(found, list) else []
    kept = [each for each in listed if isinstance(each, dict) and not each.get("was_cancelled")]
    return [each for each in kept if each.get("ground_truth")] or kept


def _results(annotation: dict[str, Any]) -> list[dict[str, Any]]:
    results = annotation.get("result")
    return [each for each in results if isinstance(each, dict)] if isinstance(results, list) else []


def _annotated(path: Path, control: str, row: Row) -> Any:
    """What people entered in one control of Label Studio's form."""
    entered = [
        _entered(result.get("value"))
        for annotation in _annotations(row)
        for result in _results(annotation)
        if column_key(str(result.get("from_name"))) == column_key(control)
    ]
    if any(each != entered[0] for each in entered):
        raise UserError(
            f"{path} row {row.number} has annotations that differ on {control}: mark one as the "
            "ground truth, or take the first with annotations.0.result.0.value.choices"
        )
    return entered[0] if entered else None


def _entered(value: Any) -> Any:
    if isinstance(value, dict):
        value = next((value[key] for key in _LABEL_STUDIO_VALUES if key in value), value)
    if isinstance(value, list):
        value = value[0] if len(value) == 1 else sorted(value, key=str)
    return as_cell(value)
