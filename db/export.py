"""Copies of runs that stand alone: writing them, and bringing them into a store, whole."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from db import changes, schema
from db.catalog import FILE_OPTIONS, FOR_OLDER_CLIENTS
from db.connection import Connection, connect
from db.database import Database, add_comments
from db.errors import StoreError
from db.housekeeping import claiming, stage_rows
from db.store import Store

_COLUMNS = """
    SELECT table_name[2:], list(column_name) FROM duckdb_columns()
    WHERE table_oid IN (SELECT table_oid FROM duckdb_tables())
    AND database_name = 'exported' AND schema_name = current_schema()
    AND starts_with(table_name, '_')
    GROUP BY table_name HAVING bool_or(column_name = 'run')"""

# A models file can name a command, which is not run on an imported run's word.
_MARKED = """if((settings ->> 'models_file') IS NULL, settings,
    json_merge_patch(settings, '{"is_models_file_imported": true}'))"""


def write_duckdb(database: Database, runs: Sequence[str], target: Path) -> None:
    """The runs' records as tables, under every view and macro."""
    attach = f"ATTACH {schema.literal(target)} AS exported ({FILE_OPTIONS})"
    database.execute(f"{attach}; CREATE SCHEMA exported.{schema.INTERNAL}")
    for table in schema.tables():
        names = ", ".join(map(schema.identifier, schema.columns(table)))
        database.execute(
            f"CREATE TABLE exported.{schema.INTERNAL}._{table} AS "
            f"SELECT {names} FROM _{table} WHERE list_contains($runs::VARCHAR[], run)",
            runs=list(runs),
        )
    database.execute("DETACH exported")
    with connect() as connection:
        connection.execute(f"{attach}; USE exported; {FOR_OLDER_CLIENTS}")
        for definition in schema.in_order(schema.definitions()):
            if definition.kind != "TABLE":
                connection.execute(definition.portable_sql)
        add_comments(connection)


def view_rows(view: str, runs: Sequence[str]) -> str:
    """A query for the view's rows of these runs, each saying whether it is simulated."""
    wanted = ", ".join(map(schema.literal, runs)) or "NULL"
    return f"""SELECT * FROM (SELECT COLUMNS(lambda name: name <> 'simulated') FROM {view})
        JOIN (SELECT run, simulated FROM runs) USING (run) WHERE run IN ({wanted})"""


def write_parquet(database: Database, query: str, target: Path) -> None:
    database.execute(
        f"COPY ({query}) TO {schema.literal(target)} (FORMAT parquet, COMPRESSION zstd)"
    )


@dataclass(frozen=True, slots=True)
class Export:
    """An exported file, open. Only its tables are read, never its views or macros."""

    path: Path
    connection: Connection
    columns: dict[str, list[str]]

    def runs(self) -> list[str]:
        query = "SELECT run FROM _runs GROUP BY run ORDER BY min(recorded_at)"
        return [run for (run,) in self.connection.execute(query).fetchall()]

    def copy_into(self, store: Store, names: Mapping[str, str]) -> None:
        """`names` gives each run's name in the store. All of them arrive, or none does."""
        self._check_nothing_is_left_behind()
        try:
            with ExitStack() as stack:
                for name in names.values():
                    stack.enter_context(claiming(store, name))
                staged = stack.enter_context(changes.adding(store.data_folder))
                for run, name in names.items():
                    for table in self.columns.keys() & schema.tables():
                        stage_rows(self.connection, staged, name, table, self._rows(table, run))
        except OSError as error:
            raise StoreError(f"cannot import {self.path}: {error}") from error

    def _rows(self, table: str, run: str) -> str:
        """A column that an earlier version lacked is left out, and so reads as NULL."""
        values = ", ".join(
            f"{schema.identifier(name)}::{kind} AS {schema.identifier(name)}"
            for name, kind in schema.columns(table).items()
            if name in self.columns[table]
        )
        rows = f"SELECT {values} FROM _{table} WHERE run = {schema.literal(run)}"
        return (
            f"SELECT * REPLACE ({_MARKED} AS settings) FROM ({rows})" if table == "runs" else rows
        )

    def _check_nothing_is_left_behind(self) -> None:
        for table, columns in self.columns.items():
            known = schema.columns(table) if table in schema.tables() else {}
            for column in set(columns) - set(known):
                values = f"""SELECT count({schema.identifier(column)})
                    FROM {schema.identifier(f"_{table}")}"""
                if self.connection.execute(values).fetchall() != [(0,)]:
                    raise StoreError(
                        f"{self.path} has {table}.{column}, from a later version: "
                        "upgrade decision-runner"
                    )


@contextmanager
def open_export(path: Path) -> Iterator[Export]:
    import duckdb

    how = "make one with `runner export FILE.duckdb --run NAME`"
    if not path.is_file():
        raise StoreError(f"there is no file {path}: {how}")
    with connect() as connection:
        try:
            attach = f"ATTACH {schema.literal(path.resolve())} AS exported (TYPE duckdb, READ_ONLY)"
            connection.execute(attach)
            # An earlier version's export has its tables in `main`.
            schemas = "SELECT schema_name FROM duckdb_schemas() WHERE database_name = 'exported'"
            is_current = (schema.INTERNAL,) in connection.execute(schemas).fetchall()
            connection.execute(f"USE exported.{schema.INTERNAL if is_current else 'main'}")
            columns = dict(connection.execute(_COLUMNS).fetchall())
            if "runs" not in columns:
                raise StoreError(f"{path} holds no exported run: {how}")
            yield Export(path, connection, columns)
        except duckdb.Error as error:
            reason = str(error).splitlines()[0]
            raise StoreError(f"{path} is not a whole export ({reason}): {how}") from error
