"""Queries over a store, from an in-memory DuckDB that needs no one's lock."""

import re
import tempfile
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from secrets import token_hex
from typing import TYPE_CHECKING, Any, Self

from db import schema
from db.segments import Listing, journals_locked

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# Text, quoted names and comments are matched too, so that a `$name` inside one is passed over.
_PARAMETER = re.compile(r"""'[^']*'|"[^"]*"|--.*|\$(\w+)""")
_ASKS_ABOUT_THE_CATALOG = re.compile(
    r"\b(show|duckdb_\w+|information_schema|pg_\w+|sqlite_\w+)\b", re.IGNORECASE
)


def connect(*, threads: int | None = None) -> "DuckDBPyConnection":
    import duckdb

    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "enable_external_file_cache": False,
            "temp_directory": str(Path(tempfile.gettempdir()) / f"runner-spill-{token_hex(8)}"),
            **({"threads": threads} if threads else {}),
        }
    )
    # In a notebook without ipywidgets the bar is off already, and setting it is an error.
    if connection.execute("SELECT current_setting('enable_progress_bar')").fetchall() == [(True,)]:
        connection.execute("SET enable_progress_bar = false")
    return connection


class Database:
    """Every query sees the store as it is then. Views are built when a query first names them."""

    def __init__(self, data_folder: Path, runs: Collection[str] = ()) -> None:
        self._data_folder = data_folder
        self._runs = runs
        self._connection = connect()
        self._connection.execute("SET parquet_metadata_cache = true")
        self._listings: dict[str, Listing] = {}
        self._defined: set[str] = set()
        self._documented = False

    def execute(self, sql: str, /, **parameters: Any) -> "DuckDBPyConnection":
        """Run SQL with `$name` parameters. Fetch its result before the next query."""
        if _ASKS_ABOUT_THE_CATALOG.search(sql):
            self._document()
        tables = self._define(schema.needed_by(sql))
        named = set(_PARAMETER.findall(sql))
        used = {name: value for name, value in parameters.items() if name in named}
        result = self._connection.execute(sql, used)
        if any(self._listings[table].outlived() for table in tables):
            return self.execute(sql, **parameters)
        return result

    def rows(self, sql: str, /, **parameters: Any) -> list[dict[str, Any]]:
        result = self.execute(sql, **parameters)
        names = [column[0] for column in result.description]
        return [dict(zip(names, row, strict=True)) for row in result.fetchall()]

    def value(self, sql: str, /, **parameters: Any) -> Any:
        """The first column of the first row, or None."""
        rows = self.execute(sql, **parameters).fetchall()
        return rows[0][0] if rows else None

    def stream(self, sql: str, /, **parameters: Any) -> Iterator[tuple[Any, ...]]:
        """Rows a few at a time. Finish with them before the next query."""
        with self.steady():
            result = self.execute(sql, **parameters)
            while batch := result.fetchmany(1024):
                yield from batch

    def steady(self) -> AbstractContextManager[None]:
        """Keep compaction from emptying any journal, for a result that is fetched slowly."""
        return journals_locked(self._data_folder)

    @contextmanager
    def widened(self) -> Iterator[None]:
        """See every run of the store for a while, which is slow in a large one."""
        runs, self._runs = self._runs, ()
        try:
            yield
        finally:
            self._runs = runs

    def _define(self, definitions: list[schema.Definition]) -> list[str]:
        tables = []
        for definition in definitions:
            if definition.kind == "TABLE":
                tables.append(definition.name[1:])
                self._list_files(tables[-1])
            elif definition.name not in self._defined:
                self._connection.execute(definition.unbound_sql)
                self._defined.add(definition.name)
        return tables

    def _list_files(self, table: str) -> None:
        listing = Listing.of(self._data_folder / table, self._runs)
        if listing != self._listings.get(table):
            self._connection.execute(
                f"CREATE OR REPLACE VIEW _{table} WITH (DEFER_BINDING) AS {listing.select(table)}"
            )
            self._listings[table] = listing

    def _document(self) -> None:
        if not self._documented:
            self._define(schema.in_order(schema.definitions()))
            add_comments(self._connection)
            self._documented = True

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()


def add_comments(connection: "DuckDBPyConnection") -> None:
    """Put the documentation of each public view into the catalog."""
    described = connection.execute(
        "SELECT table_name, list(column_name) FROM duckdb_columns() "
        "WHERE database_name = current_database() AND schema_name = 'main' GROUP BY ALL"
    ).fetchall()
    statements = []
    for name, columns in described:
        view = schema.definitions().get(name)
        if view and view.kind == "VIEW" and not name.startswith("_"):
            statements.append(f"COMMENT ON VIEW {name} IS {schema.literal(view.description)}")
            statements += [
                f"COMMENT ON COLUMN {name}.{schema.identifier(column)} IS {schema.literal(note)}"
                for column in columns
                if (note := view.column_note(column))
            ]
    connection.execute(";".join(statements))
