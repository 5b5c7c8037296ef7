"""Parquet, read through DuckDB."""

import glob
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from specs.errors import UserError
from specs.tables.base import MAX_STREAMED_BYTES, OriginalTable, Row, refuse_size, refuse_width
from specs.tables.records import nested_value, too_deep

MAX_ROWS = 50_000_000

_SCAN = "read_parquet($file, hive_partitioning = false)"
_NATIVE = re.compile(r"BOOLEAN|U?[A-Z]*INT|U?INTEGER|DOUBLE|DECIMAL.*|DATE|TIME|TIMESTAMP")


class Parquet:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.parameters = {"file": glob.escape(str(path.resolve()))}
        with self._connect() as connection:
            described = connection.execute(f"DESCRIBE FROM {_SCAN}", self.parameters).fetchall()
            size, rows = connection.execute(
                "SELECT sum(total_uncompressed_size),"
                " sum(row_group_num_rows) FILTER (column_id = 0) FROM parquet_metadata($file)",
                self.parameters,
            ).fetchone()
            metadata = metadata_of(connection, path)
        refuse_width(path, len(described))
        refuse_size(path, size or 0, MAX_STREAMED_BYTES, "unpacked Parquet", "split it")
        if (rows or 0) > MAX_ROWS:
            raise UserError(f"{path} has {rows:,} rows, over the limit of {MAX_ROWS:,}: split it")
        self.columns: list[str] = [column[0] for column in described]
        self.types: list[str] = [column[1] for column in described]
        self._class_names = {
            column: names
            for column, names in _class_names(metadata.get("huggingface", b"{}")).items()
            if column in self.columns and "INT" in self.types[self.columns.index(column)]
        }

    def __iter__(self) -> Iterator[Row]:
        for number, cells in self._read(_as_text):
            values = dict(zip(self.columns, cells, strict=True))
            for column in self._class_names:
                values[column] = self._named(column, values[column], number)
            if any(cell not in (None, "") for cell in cells):
                yield Row(number, values)

    def _named(self, column: str, cell: Any, number: int) -> Any:
        """Hugging Face stores a class as its number, and -1 where a row has none."""
        if isinstance(cell, list):
            return [self._named(column, each, number) for each in cell]
        if cell is None or int(cell) == -1:
            return None
        names = self._class_names[column]
        if not 0 <= int(cell) < len(names):
            raise UserError(
                f"{self.path} row {number} has {cell} in {column}, and its metadata names only "
                f"{len(names)} classes: correct the row"
            )
        return names[int(cell)]

    def original(self) -> OriginalTable:
        rows = self._read(_as_value)
        return OriginalTable(
            headings=self.columns, names=self.columns, rows=rows, parquet_file=self.path
        )

    def _read(self, expression: Callable[[str, str], str]) -> Iterator[tuple[int, list[Any]]]:
        """`expression` gives the SQL that reads a column of a type."""
        values = ", ".join(expression(f"#{n}", kind) for n, kind in enumerate(self.types, 1))
        nested = [place for place, kind in enumerate(self.types) if _is_nested(kind)]
        with self._connect() as connection:
            connection.execute(f"SELECT {values} FROM {_SCAN}", self.parameters)
            rows = chain.from_iterable(iter(lambda: connection.fetchmany(256), []))
            for number, cells in enumerate(map(list, rows), 1):
                try:
                    for place in nested:
                        cells[place] = nested_value(cells[place] or "null")
                except RecursionError:
                    raise too_deep(self.path, number) from None
                yield number, cells

    @contextmanager
    def _connect(self) -> Iterator[Any]:
        import duckdb

        try:
            with connect() as connection:
                yield connection
        except duckdb.Error as error:
            cause = str(error).splitlines()[0]
            raise UserError(f"{self.path} is not readable Parquet: {cause}") from None


def connect(**config: Any) -> Any:
    """A DuckDB in memory, which fetches no extension and draws no progress bar."""
    import duckdb

    config |= {"threads": 1, "autoinstall_known_extensions": False}
    connection = duckdb.connect(config=config)
    # In a notebook without ipywidgets the bar is off, and setting it is an error.
    if connection.execute("SELECT current_setting('enable_progress_bar')").fetchone() == (True,):
        connection.execute("SET enable_progress_bar = false")
    return connection


def metadata_of(connection: Any, path: Path) -> dict[str, bytes]:
    pairs = connection.execute(
        "SELECT key, value FROM parquet_kv_metadata($file)",
        {"file": glob.escape(str(path.resolve()))},
    ).fetchall()
    return {key.decode(errors="replace"): value or b"" for key, value in pairs}


def _class_names(huggingface: bytes) -> dict[str, list[str]]:
    """For each column that holds a `ClassLabel`, or a list of them."""
    try:
        features = dict(json.loads(huggingface)["info"]["features"])
    except (ValueError, KeyError, TypeError):
        return {}
    found = {}
    for column, feature in features.items():
        match feature:
            case {"names": [*names]} | {"feature": {"names": [*names]}} | [{"names": [*names]}]:
                found[column] = [str(name) for name in names]
    return found


def _is_nested(kind: str) -> bool:
    return kind.endswith("]") or kind.startswith(("STRUCT", "MAP", "JSON"))


def _as_value(column: str, kind: str) -> str:
    """As Python has it, where every format that is written has a like type. Else as text."""
    if kind == "FLOAT":
        return f"{column}::VARCHAR::DOUBLE"
    if kind.startswith("TIMESTAMP_"):
        return f"{column}::TIMESTAMP"
    return column if _NATIVE.fullmatch(kind) and not _is_nested(kind) else _as_text(column, kind)


def _as_text(column: str, kind: str) -> str:
    if _is_nested(kind):
        return f"to_json({column})::VARCHAR"
    if kind in ("FLOAT", "DOUBLE"):
        # pandas turns a column of whole numbers with a gap into floats, and the gap into NaN.
        return rf"regexp_replace(nullif({column}, 'NaN'::{kind})::VARCHAR, '\.0$', '')"
    return f"{column}::VARCHAR"
