"""Folds closed journal segments into Parquet. Any process may do it, and be killed at any point."""

import fcntl
import os
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from db.database import connect
from db.schema import literal, tables
from db.segments import EMPTY_AFTER_S, JOURNAL, PARQUET, escape_glob, journals_locked, read_journal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def compact(
    data_folder: Path,
    *,
    empty_after_s: float = EMPTY_AFTER_S,
    should_stop: Callable[[], bool] = lambda: False,
) -> None:
    """A segment that cannot be folded now, on a full disk say, stays readable as it is."""
    with ExitStack() as stack:
        connection = cache(lambda: stack.enter_context(connect(threads=1)))
        for table in tables():
            for journal in sorted((data_folder / table).glob(f"*{JOURNAL}")):
                if should_stop():
                    return
                if journal.stat().st_size:
                    with suppress(OSError):
                        _advance(connection, table, journal, empty_after_s)


def _advance(
    connection: Callable[[], "DuckDBPyConnection"], table: str, journal: Path, empty_after_s: float
) -> None:
    parquet = journal.with_suffix(PARQUET)
    draft = journal.with_suffix(".draft")
    with journal.open("rb") as held:
        # Raises if a writer or another compaction holds the segment.
        fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
        try:
            if not parquet.exists():
                _write_parquet(connection(), table, journal, draft)
                draft.touch()
                draft.replace(parquet)
                _sync(journal.parent)
            if time.time() - parquet.stat().st_mtime >= empty_after_s:
                # A new file, not a truncation: a query that has the old one open reads on.
                with journals_locked(journal.parent.parent, to_empty=True):
                    draft.write_bytes(b"")
                    draft.replace(journal)
        finally:
            draft.unlink(missing_ok=True)


def _write_parquet(
    connection: "DuckDBPyConnection", table: str, journal: Path, target: Path
) -> None:
    import duckdb

    rows = read_journal(table, literal(escape_glob(journal)))
    try:
        connection.execute(
            f"COPY ({rows}) TO {literal(target)} "
            "(FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, USE_TMP_FILE false)"
        )
    except duckdb.IOException as error:
        raise OSError(str(error)) from error
    _sync(target)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
