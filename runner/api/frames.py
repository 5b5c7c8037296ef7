"""Cases that are in memory: dicts, or a pandas or Polars frame. Neither library is required."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from specs.errors import UserError
from specs.options import PathName
from specs.tables.cells import fold
from specs.tables.tabular import InMemory

_NOT_ROWS = "cases must be a file, a list of dicts or a data frame"


class Frame(Protocol):
    @property
    def columns(self) -> Any: ...


Cases: TypeAlias = PathName | Iterable[Mapping[Any, object]] | Frame


def index_ids(cases: Any) -> list[object] | None:
    """The ids that a pandas frame's index gives, so that results can be joined back to it."""
    if not _is_pandas(cases):
        return None
    index = cases.index
    if {"id", "case_id"} & {fold(str(name)) for name in (*cases.columns, *index.names)}:
        return None
    if not index.is_unique or list(index) == list(range(len(index))):
        return None
    if index.nlevels > 1:
        return ["/".join(map(str, parts)) for parts in index]
    return None if index.hasnans else list(index)


def in_memory(name: str, cases: Any, ids: list[object] | None = None) -> InMemory:
    """A copy of the rows that the readers of tables take. Messages call it `name`."""
    lines = []
    for number, row in enumerate(_rows_of(cases)):
        if not isinstance(row, Mapping):
            raise UserError(_NOT_ROWS)
        record = {str(key): row[key] for key in row}
        if ids:
            record["id"] = ids[number]
        lines.append(json.dumps(record, default=_plain))
    return InMemory(Path(name), lines)


def with_columns(cases: Any, columns: Mapping[str, type], cells: Sequence[Sequence[Any]]) -> Any:
    """A copy of the same kind, with these columns on its right."""
    if not hasattr(cases, "columns"):
        return [
            {**row, **dict(zip(columns, own, strict=True))}
            for row, own in zip(cases, cells, strict=True)
        ]
    values = {name: [own[place] for own in cells] for place, name in enumerate(columns)}
    if _is_pandas(cases):
        return cases.assign(**values).astype(
            {n: float for n, kind in columns.items() if kind is float}
        )
    import polars

    return cases.with_columns(
        polars.Series(name, values[name], polars.Float64 if kind is float else polars.String)
        for name, kind in columns.items()
    )


def _is_pandas(cases: object) -> bool:
    return hasattr(cases, "notna") and hasattr(cases, "columns")


def _rows_of(cases: Any) -> Iterable[object]:
    rows: Iterable[object] = cases
    if _is_pandas(cases):
        named_index = [name for name in cases.index.names if name and name not in cases.columns]
        frame = cases.reset_index(named_index) if named_index else cases
        if frame.columns.has_duplicates:
            twice = frame.columns[frame.columns.duplicated()][0]
            raise UserError(f"the data frame has several columns called {twice!r}: keep one")
        # One missing value turns a column of whole numbers into 1.0, 2.0 and so on.
        frame = frame.convert_dtypes().astype(object)
        rows = frame.where(frame.notna(), None).to_dict("records")
    elif hasattr(cases, "lazy"):  # Polars
        rows = cases.lazy().collect().iter_rows(named=True)
    elif not isinstance(cases, Iterable):
        raise UserError(_NOT_ROWS)
    return rows


def _plain(value: Any) -> object:
    if isinstance(value, date):
        return value.isoformat()
    return value.tolist() if hasattr(value, "tolist") else str(value)
