"""Writes one segment's Parquet file, and reads it back."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self, TypeAlias

from msgspec.structs import replace

from db import files, losses, manifest
from db.connection import Connection, connect
from db.manifest import Fold, ManifestEntry
from db.schema import literal
from db.segments import JOURNAL, Segment, one_path, read_journal, read_parquet

Converter: TypeAlias = Callable[[Segment], tuple[bytes, int] | None]
"""Gives what `as_parquet` does for a segment's journal, at another's cost. It may decline."""


@dataclass(frozen=True, slots=True)
class JournalContents:
    """What a journal's bytes say that it holds."""

    size: int
    lines: int
    has_zeros: bool
    """JSON has no zero byte, whereas a block that a disk has lost reads as nothing else."""

    @classmethod
    def in_journal(cls, segment: Segment) -> Self:
        size, lines, has_zeros = 0, 0, False
        for block in files.blocks(segment.journal):
            size += len(block)
            lines += block.count(b"\n")
            has_zeros = has_zeros or b"\0" in block
        return cls(size, lines, has_zeros)

    def loss(self, segment: Segment, entry: ManifestEntry, readable_rows: int | None) -> str | None:
        """A last line that a kill tore is no loss: nothing had acted on it."""
        if self.size < entry.journal_bytes:
            return f"the last {entry.journal_bytes - self.size:,} bytes of {segment.table}"
        if readable_rows is not None and readable_rows < self.lines:
            return f"{self.lines - readable_rows:,} or more rows of {segment.table} (unreadable)"
        if self.has_zeros:
            return f"1 or more rows of {segment.table} (unreadable)"
        return None


def fold(connection: Connection, segment: Segment, convert: Converter | None = None) -> str | None:
    """Returns what the journal had lost, if anything. The caller holds the run's manifest."""
    entry = manifest.entry_of(segment)
    with files.replacing(segment.parquet, segment.journal.with_suffix(".draft")) as draft:
        written = JournalContents.in_journal(segment)
        parquet, rows = (convert and convert(segment)) or (None, 0)
        # Only this process may find that rows are lost.
        if parquet and rows == written.lines:
            draft.write_bytes(parquet)
            files.sync(draft)
        else:
            journalled = read_journal(segment.table, one_path(segment.journal))
            rows = write_parquet(connection, journalled, draft)
        if lost := written.loss(segment, entry, rows):
            shutil.copyfile(segment.journal, losses.aside(segment, JOURNAL))
            losses.record(segment, lost)
        elif entry.lost:
            losses.record(segment, None)
        draft.touch()  # The catalog's views count from this moment.
        folded = Fold.of(draft, rows)
        # Until the file is in place, no entry may describe it, nor the one that it replaces.
        if entry.fold:
            manifest.append(segment, replace(entry, fold=None))
    files.sync(segment.parquet.parent)
    manifest.append(segment, replace(entry, fold=folded, lost=False))
    return lost


def as_parquet(table: str, journal: bytes) -> tuple[bytes, int]:
    """The folded file and the number of its rows, for a process that has no store."""
    with TemporaryDirectory(prefix="runner-fold-") as folder, connect(threads=1) as connection:
        source, target = Path(folder, "journal"), Path(folder, "folded")
        source.write_bytes(journal)
        rows = write_parquet(connection, read_journal(table, one_path(source)), target)
        return target.read_bytes(), rows


def write_parquet(connection: Connection, query: str, target: Path) -> int:
    """Returns the number of rows, once they are on the disk."""
    import duckdb

    try:
        [(rows,)] = connection.execute(
            f"COPY ({query}) TO {literal(target)} "
            "(FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, USE_TMP_FILE false)"
        ).fetchall()
    except duckdb.IOException as error:
        raise OSError(str(error)) from error
    files.sync(target)
    return int(rows)


def rows_read_back(connection: Connection, parquet: Path) -> int | None:
    """Decodes every value of the file. None if that fails."""
    import duckdb

    query = f"SELECT count(*), max(hash(*COLUMNS(*))) {read_parquet(one_path(parquet))}"
    try:
        return int(connection.execute(query).fetchall()[0][0])
    except (duckdb.OutOfMemoryException, duckdb.InterruptException):
        raise  # These say nothing about the file.
    except (duckdb.Error, UnicodeError):
        return None


def rows_in_journal(connection: Connection, segment: Segment) -> int:
    journalled = read_journal(segment.table, one_path(segment.journal))
    return int(connection.execute(f"SELECT count(*) {journalled}").fetchall()[0][0])
