"""`results.duckdb`: the views and macros, for any DuckDB client.

It is updated in place and never replaced, since users keep tables of their own in it.
"""

import hashlib
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from db import files, schema, segments
from db.connection import Connection, connect
from db.database import add_comments

CATALOG = "results.duckdb"
# DuckDB 2 would otherwise write a file that 1.x clients cannot open.
FILE_OPTIONS = "STORAGE_VERSION 'v1.0.0'"
_DATA_FOLDER = f"{schema.INTERNAL}._data_folder()"
"""The macro that holds the store's path, which is all that differs between two new catalogs."""

# A locked file, or one from a later DuckDB, raises the same class of error.
_SAYS_DAMAGED = re.compile("Corrupt database|not a valid DuckDB|Could not read enough bytes")

# DuckDB 2 stores these as calls, whereas 1.x knows them only as syntax.
FOR_OLDER_CLIENTS = """
    CREATE OR REPLACE MACRO "if"(test, yes, no) AS CASE WHEN test THEN yes ELSE no END"""


def is_possible(folder: Path) -> bool:
    """In the path of a database, DuckDB reads `?` as the start of options and `\\` as `/`."""
    return not any(char in str(folder) for char in "?\\")


def is_current(folder: Path) -> bool:
    with suppress(OSError, UnicodeError):
        return (folder / CATALOG).exists() and _stamp_file(folder).read_text() == _stamp(folder)
    return False


def update(folder: Path) -> bool:
    """Bring the catalog up to date. False if it is locked or cannot be written."""
    import duckdb

    if not is_possible(folder):
        return False
    try:
        with _stamp_file(folder).open("a") as stamp_file:
            if not files.lock(stamp_file.fileno(), wait=False):
                return False
            if not is_current(folder):
                _write(folder)
                stamp_file.truncate(0)
                stamp_file.write(_stamp(folder))
    except (OSError, UnicodeError, duckdb.Error):
        return False
    return True


def set_aside_if_damaged(folder: Path) -> Path | None:
    """Returns where the file went. One that another client holds cannot be read, and stays."""
    import duckdb

    catalog = folder / CATALOG
    if not catalog.exists() or not is_possible(folder):
        return None
    try:
        with connect(threads=1) as connection:
            connection.execute(f"ATTACH {schema.literal(catalog)} AS store (READ_ONLY)")
            connection.execute("FROM duckdb_views() WHERE database_name = 'store'").fetchall()
    except duckdb.Error as error:
        if _SAYS_DAMAGED.search(str(error)):
            files.private_folder(folder / "damaged")
            return catalog.replace(folder / "damaged" / f"{time.time_ns():x}-{CATALOG}")
    return None


def _write(folder: Path) -> None:
    target, data_folder = folder / CATALOG, folder / "data"
    with connect(threads=1) as connection:
        for table in schema.tables():
            _add_placeholders(connection, table, data_folder / table)
        if target.exists():
            with _changing(connection, target):
                _define(connection, data_folder)
            return
        # A new catalog appears whole, so that no client ever finds it locked or half made.
        with files.replacing(target, data_folder / "catalog.draft") as draft:
            _start_draft(connection, draft)
            with _changing(connection, draft):
                _point_at(connection, data_folder)


def _start_draft(connection: Connection, draft: Path) -> None:
    """Defining every view takes most of a second, so the result is cached beside the bytecode."""
    import duckdb

    for leftover in draft.parent.glob(f"{draft.name}*"):
        leftover.unlink()
    cached = Path(__file__).parent / "__pycache__" / f"{duckdb.__version__}-{_stamp(Path())}.duckdb"
    if cached.exists():
        shutil.copyfile(cached, draft)
        return
    with _changing(connection, draft):
        _define(connection, draft.parent)
        _point_at(connection, Path())  # The copy names no store.
    with suppress(OSError):
        files.write_whole(cached, draft.read_bytes())


@contextmanager
def _changing(connection: Connection, target: Path) -> Iterator[None]:
    """One transaction on a catalog."""
    import duckdb

    options = "" if target.exists() else f"({FILE_OPTIONS})"
    try:
        connection.execute(f"ATTACH {schema.literal(target)} AS store {options}; USE store")
    except duckdb.Error as error:
        # The kind of error depends on whether this process or another one holds the file.
        raise OSError(str(error)) from error
    connection.begin()
    yield
    connection.execute("COMMIT; USE memory; DETACH store")


def _point_at(connection: Connection, data_folder: Path) -> None:
    connection.execute(
        f"CREATE OR REPLACE MACRO {_DATA_FOLDER} AS {segments.one_path(data_folder)}"
    )


def _define(connection: Connection, data_folder: Path) -> None:
    users_tables = connection.execute(
        "SELECT lower(table_name) FROM duckdb_tables() WHERE schema_name = 'main'"
    ).fetchall()
    taken = {name for (name,) in users_tables if not name.startswith("_")}
    connection.execute(f"{FOR_OLDER_CLIENTS}; CREATE SCHEMA IF NOT EXISTS {schema.INTERNAL}")
    _drop_internal_views_from_main(connection)
    # The views are defined over empty stand-ins for the tables, which bind twice as fast.
    for table in schema.tables():
        empty = segments.no_rows(table)
        connection.execute(f"CREATE OR REPLACE VIEW {schema.INTERNAL}._{table} AS {empty}")
    for definition in schema.in_order(schema.definitions()):
        # A user's table keeps its name, at the cost of our view and of those built on it.
        needed = {each.name for each in schema.in_order([definition.name])}
        if definition.kind != "TABLE" and needed.isdisjoint(taken):
            connection.execute(definition.portable_sql.replace("CREATE", "CREATE OR REPLACE", 1))
    add_comments(connection)
    _point_at(connection, data_folder)
    for table in schema.tables():
        rows = segments.select_live(table, _DATA_FOLDER)
        connection.execute(f"CREATE OR REPLACE VIEW {schema.INTERNAL}._{table} AS {rows}")


def _drop_internal_views_from_main(connection: Connection) -> None:
    """Earlier versions kept them there."""
    views = connection.execute(
        """SELECT view_name FROM duckdb_views()
        WHERE database_name = 'store' AND schema_name = 'main' """
    ).fetchall()
    for (name,) in views:
        if name in schema.definitions() and schema.definitions()[name].is_internal:
            connection.execute(f"DROP VIEW main.{name}")


def _add_placeholders(connection: Connection, table: str, folder: Path) -> None:
    """A pattern that matches no file is an error in DuckDB."""
    folder.mkdir(exist_ok=True)
    (folder / f"{segments.PLACEHOLDER}{segments.JOURNAL}").touch()
    parquet = folder / f"{segments.PLACEHOLDER}{segments.PARQUET}"
    if not parquet.exists():
        with files.replacing(parquet, parquet.with_suffix(".draft")) as draft:
            rows = segments.no_rows(table)
            connection.execute(f"COPY ({rows}) TO {schema.literal(draft)} (FORMAT parquet)")


def _stamp_file(folder: Path) -> Path:
    return folder / "data" / "catalog.stamp"


def _stamp(folder: Path) -> str:
    """Changes when the SQL does, or when the store moves, since the catalog holds its path."""
    texts = [each.comment + each.sql for each in schema.definitions().values()]
    texts.append(schema.GLOSSARY.read_text(encoding="utf-8"))
    texts += [segments.select_live("runs", _DATA_FOLDER), FOR_OLDER_CLIENTS, str(folder)]
    return hashlib.sha256("".join(texts).encode()).hexdigest()
