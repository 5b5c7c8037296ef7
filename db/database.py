"""Queries over a store, from an in-memory DuckDB that needs no one's lock."""

import re
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Self

from db import files, losses, schema
from db.connection import Connection, connect
from db.inspection import Inspection
from db.segments import Listing, Segment, run_key, segments_of

IN_STUDY = "run = $run AND study = $study"
"""The condition for one study's rows."""

# Text, quoted names and comments are matched too, so that a `$name` inside one is passed over.
_PARAMETER = re.compile(r"""'[^']*'|"[^"]*"|--.*|\$(\w+)""")
_ASKS_ABOUT_THE_CATALOG = re.compile(
    r"\b(show|duckdb_\w+|information_schema|pg_\w+|sqlite_\w+)\b", re.IGNORECASE
)
_LISTS_TABLES = re.compile(r"\s*(show\s+tables|pragma\s+show_tables)\b", re.IGNORECASE)


class Database:
    """Every query sees the store as it is then. Views are built when a query first names them.

    It sees the runs with the given `keys`, or with None every run, and warns of their damage.
    """

    def __init__(self, data_folder: Path, keys: Collection[str] | None = None) -> None:
        self.data_folder = data_folder
        self._keys = keys
        self._connection = connect()
        self._connection.execute(
            f"SET parquet_metadata_cache = true; CREATE SCHEMA {schema.INTERNAL}"
        )
        self._search_path = "main"
        self._listings: dict[str, Listing] = {}
        self._unreadable: set[Segment] = set()
        self._defined: set[str] = set()
        self._substitutes: dict[str, str] = {}
        self._documented = False
        self._inspect()

    def execute(self, sql: str, /, **parameters: Any) -> Connection:
        """Run SQL with `$name` parameters. Fetch its result before the next query."""
        try:
            return self._execute(sql, parameters)
        except Exception as error:
            if not _may_be_damage(error) or not self._files_have_changed(sql):
                raise
        return self._execute(sql, parameters)

    def statements_in(self, sql: str) -> list[Any]:
        """Parsed, and not run. `duckdb.extract_statements` would open a second database."""
        return self._connection.extract_statements(sql)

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

    def may_have_rows(self, table: str) -> bool:
        """It runs no query, and so can spare one whose views take long to bind."""
        return bool(segments_of(self.data_folder, table, self._keys))

    def steady(self) -> AbstractContextManager[None]:
        """Keep every file from being emptied or deleted, for a result that is fetched slowly."""
        return files.shared(self.data_folder)

    @contextmanager
    def holding(self, view: str, rows: str = "", /, **parameters: Any) -> Iterator[None]:
        """Work an internal view out once, for the many queries that are built on it.

        With the query `rows`, they are built on those in place of the view's own.
        """
        self.execute(f"CREATE TEMP TABLE {view} AS {rows or f'FROM {view}'}", **parameters)
        try:
            yield
        finally:
            self._connection.execute(f"DROP TABLE temp.{view}")

    def include(self, run: str) -> None:
        """See this run too, from now on."""
        if self._keys is not None and run_key(run) not in self._keys:
            self._keys = {*self._keys, run_key(run)}
            self._inspect()

    @contextmanager
    def widened(self) -> Iterator[None]:
        """See every run of the store for a while, which is slow in a large one."""
        keys, self._keys = self._keys, None
        try:
            if keys is not None:
                self._inspect()
            yield
        finally:
            self._keys = keys

    @contextmanager
    def substituted(self, **tables: str) -> Iterator[None]:
        """For a while, every view reads these temporary tables in place of the store's own."""
        self._substitutes = tables
        try:
            for table, substitute in tables.items():
                self._list_files(table)
                self._connection.execute(
                    f"CREATE OR REPLACE VIEW {schema.INTERNAL}._{table} AS FROM {substitute}"
                )
            yield
        finally:
            self._substitutes = {}
            for table in tables:
                self._listings.pop(table, None)
                self._list_files(table)

    def _execute(self, sql: str, parameters: dict[str, Any]) -> Connection:
        self._search(f"main,{schema.INTERNAL}")
        if _ASKS_ABOUT_THE_CATALOG.search(sql):
            self._document()
        if _LISTS_TABLES.match(sql):
            self._search("main")
        named = set(_PARAMETER.findall(sql))
        used = {name: value for name, value in parameters.items() if name in named}
        while True:
            tables = self._define(schema.needed_by(sql))
            result = self._connection.execute(sql, used)
            if not any(self._listings[table].outlived() for table in tables):
                return result

    def _search(self, schemas: str) -> None:
        if schemas != self._search_path:
            self._connection.execute(f"SET search_path = '{schemas}'")
            self._search_path = schemas

    def _inspect(self, *, thorough: bool = False) -> bool:
        """Whether it found damage that was not yet on record."""
        with Inspection(self.data_folder, thorough=thorough) as inspection:
            inspection.of_runs(self._keys)
        self._unreadable |= inspection.unreadable
        recorded: dict[str | None, str] = {}
        if self.may_have_rows("losses"):
            recorded = dict(self._execute("SELECT run, lost FROM _run_losses", {}).fetchall())
        for run, lost in recorded.items():
            losses.warn(losses.loss_in_words(run, lost))
        for damage in inspection.found:
            if damage.lost is None or damage.lost not in recorded.get(damage.run, ""):
                losses.warn(damage)
        return bool(inspection.found)

    def _files_have_changed(self, sql: str) -> bool:
        """After a failed query: a file may have rotted, or its run have been deleted."""
        tables = schema.tables_read_by(sql)
        if any(self._listing(table) != self._listings.get(table) for table in tables):
            self._inspect()
            return True
        return bool(tables) and self._inspect(thorough=True)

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

    def _listing(self, table: str) -> Listing:
        segments = segments_of(self.data_folder, table, self._keys)
        return Listing.of(segments, unreadable=self._unreadable)

    def _list_files(self, table: str) -> None:
        listing = self._listing(table)
        if table in self._substitutes:
            self._listings[table] = listing
        elif listing != self._listings.get(table):
            self._connection.execute(
                f"CREATE OR REPLACE VIEW {schema.INTERNAL}._{table} WITH (DEFER_BINDING) AS "
                f"{listing.select(table)}"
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


def _may_be_damage(error: Exception) -> bool:
    """Decoding a damaged file can fail in almost any way, but never in these."""
    import duckdb

    mistakes = (duckdb.ParserException, duckdb.CatalogException, duckdb.BinderException)
    is_duckdbs = isinstance(error, duckdb.Error | UnicodeDecodeError)
    return is_duckdbs and not isinstance(error, (*mistakes, duckdb.ConversionException))


def add_comments(connection: Connection) -> None:
    """Put the documentation of each public view into the catalog."""
    described = connection.execute(
        "SELECT table_name, list(column_name) FROM duckdb_columns() "
        "WHERE database_name = current_database() AND schema_name = 'main' GROUP BY ALL"
    ).fetchall()
    statements = []
    for name, columns in described:
        view = schema.definitions().get(name)
        if view and view.kind == "VIEW" and not view.is_internal:
            statements.append(f"COMMENT ON VIEW {name} IS {schema.literal(view.description)}")
            statements += [
                f"COMMENT ON COLUMN {name}.{schema.identifier(column)} IS {schema.literal(note)}"
                for column in columns
                if (note := view.column_note(column))
            ]
    connection.execute(";".join(statements))
