"""Columns inside other columns: dotted names, and the names in a Label Studio export."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from specs.tables import label_studio
from specs.tables.base import Row, column_key
from specs.tables.records import as_cell, unpacked

_INDEX = re.compile(r"-?\d{1,9}")


@dataclass(frozen=True, slots=True)
class NestedColumn:
    """A column that is read out of another."""

    place: tuple[str, ...]
    """The outer column, and the keys that lead into it."""
    read: Callable[[Row], Any]

    @property
    def name(self) -> str:
        return ".".join(self.place)


def place_key(place: Sequence[str]) -> list[str]:
    """As `column_key` for each step, but the last item, -1, is not the item 1."""
    return [step if _INDEX.fullmatch(step) else column_key(step) for step in place]


def readings(
    path: Path, name: str, columns: Sequence[str], find: Callable[[str], str | None]
) -> Iterable[NestedColumn]:
    """Each thing that `name` may mean in a table that has no such column."""
    parts = name.split(".")
    for cut in range(len(parts) - 1, 0, -1):  # the outer column's own name may have dots
        if column := find(".".join(parts[:cut])):
            place = (column, *parts[cut:])
            yield NestedColumn(place, partial(_at, place))
    if label_studio.is_task_export(columns):
        yield NestedColumn(("annotations", name), partial(label_studio.annotated, path, name))
        yield NestedColumn(("data", *parts), partial(_at, ("data", *parts)))


def inner_names(row: Row) -> list[str]:
    """Names for the values nested in a row, to suggest to someone who has not found theirs."""
    if label_studio.is_task_export(row.values):
        return [*_leaves("data", row.values["data"]), *label_studio.controls([row])]
    nested = {name: cell for name, cell in row.values.items() if isinstance(cell, dict | list)}
    leaves = [leaf for name, cell in nested.items() for leaf in _leaves(name, cell)]
    return [leaf for leaf in leaves if leaf not in row.values]


def _leaves(name: str, value: Any) -> list[str]:
    if isinstance(value, dict):
        return [leaf for key, inner in value.items() for leaf in _leaves(f"{name}.{key}", inner)]
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return _leaves(f"{name}.0", value[0])
    return [name]


def _at(place: tuple[str, ...], row: Row) -> Any:
    value = row.values[place[0]]
    for key in place[1:]:
        value = _inside(unpacked(value), key)
    return as_cell(value)


def _inside(value: Any, key: str) -> Any:
    if isinstance(value, list):
        is_index = _INDEX.fullmatch(key) and -len(value) <= int(key) < len(value)
        return value[int(key)] if is_index else None
    if not isinstance(value, dict):
        return None
    if key in value:
        return value[key]
    wanted = column_key(key)
    return next((inner for name, inner in value.items() if column_key(name) == wanted), None)
