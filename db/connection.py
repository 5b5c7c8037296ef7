"""DuckDB, in memory, as every part of the store uses it."""

from secrets import token_hex
from typing import TYPE_CHECKING, TypeAlias

from db import files

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Connection: TypeAlias = "DuckDBPyConnection"


def connect(*, threads: int | None = None) -> Connection:
    import duckdb

    # What a large query sets aside holds case text. With nowhere private, it has to fit in memory.
    private = files.temporary_folder()
    connection = duckdb.connect(
        config={
            # Else what one query has freed is still held while the next one runs.
            "allocator_flush_threshold": "8MB",
            "allocator_bulk_deallocation_flush_threshold": "8MB",
            "autoinstall_known_extensions": False,
            "enable_external_file_cache": False,
            "temp_directory": str(private / f"spill-{token_hex(8)}") if private else "",
            **({"threads": threads} if threads else {}),
        }
    )
    # In a notebook without ipywidgets the bar is off already, and setting it is an error.
    if connection.execute("SELECT current_setting('enable_progress_bar')").fetchall() == [(True,)]:
        connection.execute("SET enable_progress_bar = false")
    return connection
