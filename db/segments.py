"""A table's files: journal segments, and the Parquet files that they are folded into.

A segment `x.ndjson` is folded into `x.parquet`, and after a grace period it is replaced by an
empty file. It is never deleted, since a query may have listed it and not yet opened it.
"""

import fcntl
import hashlib
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from db.schema import columns, literal

JOURNAL = ".ndjson"
PARQUET = ".parquet"
MAX_RECORD_BYTES = 32 * 2**20

SWITCH_AFTER_S = 5
"""How old a Parquet file is before the catalog's views read it in place of its journal."""
EMPTY_AFTER_S = 60


def run_key(run: str) -> str:
    """A run's name as it is safe in a file name."""
    return hashlib.blake2b(run.encode(), digest_size=8).hexdigest()


@contextmanager
def journals_locked(data_folder: Path, *, to_empty: bool = False) -> Iterator[None]:
    """Readers share this lock, since a slow one may open a journal long after listing it.

    Taking it `to_empty` a journal raises `BlockingIOError` while anyone reads.
    """
    descriptor = os.open(data_folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if to_empty else fcntl.LOCK_SH)
        yield
    finally:
        os.close(descriptor)


@dataclass(frozen=True, slots=True)
class Listing:
    """A table's files at one moment, holding each row once."""

    parquet: tuple[str, ...]
    journals: tuple[str, ...]

    @classmethod
    def of(cls, folder: Path, runs: Collection[str] = ()) -> "Listing":
        stems = {f"{run_key(run)}-*" for run in runs} or {"*"}
        # Journals first: one that is emptied after this line has long had its Parquet file.
        journals = [
            path for stem in stems for path in folder.glob(stem + JOURNAL) if path.stat().st_size
        ]
        parquet = {path for stem in stems for path in folder.glob(stem + PARQUET)}
        unfolded = (path for path in journals if path.with_suffix(PARQUET) not in parquet)
        return cls(tuple(sorted(map(str, parquet))), tuple(sorted(map(str, unfolded))))

    def outlived(self) -> bool:
        """Whether a listed journal has since been emptied."""
        return any(os.stat(path).st_size == 0 for path in self.journals)  # noqa: PTH116

    def select(self, table: str) -> str:
        parts = [no_rows(table)]
        if self.parquet:
            parts.append(f"FROM read_parquet({_paths(self.parquet)}, {_PARQUET_OPTIONS})")
        if self.journals:
            parts.append(read_journal(table, _paths(self.journals)))
        return " UNION ALL BY NAME ".join(parts)


def select_live(table: str, folder: Path) -> str:
    """A query that finds the table's files anew each time that it runs.

    Each side lists its files at a slightly different moment. So both decide which segments are
    folded by the query's one `now()`, and by Parquet files old enough for both to have seen.
    """
    journals, parquet = (literal(f"{escape_glob(folder)}/*{end}") for end in (JOURNAL, PARQUET))
    folded = f"""
        SELECT parse_filename(filename, true) FROM read_blob({parquet})
        WHERE epoch(last_modified) < epoch(now()) - {SWITCH_AFTER_S}
        UNION ALL SELECT parse_filename(filename, true) FROM read_blob({journals}) WHERE size = 0"""
    return f"""
        SELECT * EXCLUDE (filename) {read_journal(table, journals, with_filename=True)}
        AND parse_filename(filename, true) NOT IN ({folded})
        UNION ALL BY NAME SELECT * EXCLUDE (filename)
        FROM read_parquet({parquet}, {_PARQUET_OPTIONS}, filename = true)
        WHERE parse_filename(filename, true) IN ({folded})"""


def read_journal(table: str, paths: str, *, with_filename: bool = False) -> str:
    """A torn last line reads as a row of NULLs, which the test on `run` drops."""
    types = ", ".join(f"{literal(name)}: {literal(kind)}" for name, kind in columns(table).items())
    return f"""FROM read_ndjson({paths}, columns = {{{types}}}, ignore_errors = true,
        hive_partitioning = false, maximum_object_size = {MAX_RECORD_BYTES},
        filename = {with_filename}) WHERE run IS NOT NULL"""


def no_rows(table: str) -> str:
    nulls = ", ".join(f'NULL::{kind} AS "{name}"' for name, kind in columns(table).items())
    return f"SELECT {nulls} WHERE false"


def escape_glob(path: Path | str) -> str:
    return "".join(f"[{char}]" if char in "*?[" else char for char in str(path))


_PARQUET_OPTIONS = "union_by_name = true, hive_partitioning = false"


def _paths(paths: tuple[str, ...]) -> str:
    return "[" + ", ".join(literal(escape_glob(path)) for path in paths) + "]"
