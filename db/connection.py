"""DuckDB, in memory, as every part of the store uses it."""

import tempfile
from pathlib import Path
from secrets import token_hex
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Connection: TypeAlias = "DuckDBPyConnection"


def connect(*, threads: int | None = None) -> Connection:
    import duckdb

    connection = duckdb.connect(
        config={
            # Else what one query has freed is still held while the next one runs.
            "allocator_flush_threshold": "8MB",
            "allocator_bulk_deallocation_flush_threshold": "8MB",
            "autoinstall_known_extensions": False,
            "enable_external_file_cache": False,
            "temp_directory": _spill_folder(),
            **({"threads": threads} if threads else {}),
        }
    )
    # In a notebook without ipywidgets the bar is off already, and setting it is an error.
    if connection.execute("SELECT current_setting('enable_progress_bar')").fetchall() == [(True,)]:
        connection.execute("SET enable_progress_bar = false")
    return connection


def _spill_folder() -> str:
    try:
        return str(Path(tempfile.gettempdir()) / f"runner-spill-{token_hex(8)}")
    except FileNotFoundError:
        return ""  # Nothing can be written, so a query has to fit in memory.
