"""Finds damaged and missing files, and rebuilds what a journal still holds."""

import os
from collections.abc import Collection
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from db import files, losses, manifest
from db.connection import Connection, connect
from db.folding import JournalContents, fold, rows_in_journal, rows_read_back
from db.losses import Damage
from db.manifest import Fold, ManifestEntry
from db.schema import tables
from db.segments import EMPTY_AFTER_S, JOURNAL, PARQUET, Segment, all_segments

_PARQUET_MARK = b"PAR1"
_WAIT_FOR_A_FOLD_S = 2


class Inspection:
    """A quick one trusts a Parquet file whose size and time are as recorded.

    A thorough one reads every byte. Where nothing can be written, both only report.
    """

    def __init__(self, data_folder: Path, *, thorough: bool = False) -> None:
        self._data_folder = data_folder
        self._thorough = thorough
        self._stack = ExitStack()
        self.found: list[Damage] = []
        self.unreadable: set[Segment] = set()
        """Segments whose damaged Parquet file is still in place."""

    @cached_property
    def connection(self) -> Connection:
        connection = self._stack.enter_context(connect(threads=1))
        # Segments are small and alike, and a quarter of a fold's time would go on fresh memory.
        connection.execute("RESET allocator_bulk_deallocation_flush_threshold")
        return connection

    def of_runs(self, keys: Collection[str] | None) -> None:
        """Inspect the runs with these keys, or with None every run."""
        # The lock keeps a run from being deleted or renamed meanwhile.
        with files.shared(self._data_folder):
            entries: dict[Segment, ManifestEntry] = {}
            for key in manifest.keys(self._data_folder) if keys is None else keys:
                entries |= manifest.read(self._data_folder, key)
            known = set(tables())
            for segment in dict.fromkeys([*all_segments(self._data_folder, keys), *entries]):
                if segment.table in known and not self._looks_sound(segment, entries.get(segment)):
                    self._examine(segment)

    def _looks_sound(self, segment: Segment, entry: ManifestEntry | None) -> bool:
        if self._thorough:
            return False
        if parquet := segment.stat(PARQUET):
            if not entry or not entry.fold or entry.lost:
                return False
            was = entry.fold
            return (parquet.st_size, parquet.st_mtime_ns) == (was.size, was.modified_ns)
        if not segment.journal_bytes() or (entry and entry.fold):
            return False
        entry = entry or ManifestEntry(segment=segment.name)
        return JournalContents.in_journal(segment).loss(segment, entry, None) is None

    def _examine(self, segment: Segment) -> None:
        with suppress(OSError), manifest.locked(segment, wait_s=_WAIT_FOR_A_FOLD_S):
            self.examine(segment, may_write=True)
            return
        self.examine(segment, may_write=False)

    def examine(self, segment: Segment, *, may_write: bool) -> None:
        """To write, the caller holds the run's manifest."""
        entry = manifest.entry_of(segment)
        has_journal = segment.journal_bytes() > 0
        has_parquet = segment.stat(PARQUET) is not None
        if has_parquet and (sound := self._sound_fold(segment, entry)):
            if may_write:
                _accept(segment, entry, sound)
        elif has_journal:
            self._fall_back_on_journal(segment, entry, has_parquet, may_write)
        elif has_parquet or _had_rows(segment, entry):
            self._give_up(segment, entry, has_parquet, may_write)

    def _sound_fold(self, segment: Segment, entry: ManifestEntry) -> Fold | None:
        try:
            found = Fold.of(segment.parquet, entry.fold.rows if entry.fold else None)
        except PermissionError:
            raise
        except OSError:
            return None
        if entry.fold and (found.size, found.checksum) != (entry.fold.size, entry.fold.checksum):
            return None
        if not self._thorough:
            return found if entry.fold or _is_framed(segment.parquet) else None
        rows = rows_read_back(self.connection, segment.parquet)
        if found.rows is None and segment.journal_bytes():
            found = replace(found, rows=rows_in_journal(self.connection, segment))
        if rows is None or rows < (found.rows or 0):
            return None
        return replace(found, rows=rows)

    def _fall_back_on_journal(
        self, segment: Segment, entry: ManifestEntry, has_parquet: bool, may_write: bool
    ) -> None:
        rows = rows_in_journal(self.connection, segment) if self._thorough else None
        is_live = files.is_held(segment.journal)
        written = JournalContents.in_journal(segment)
        # A live journal has grown since its rows were counted.
        lost = written.loss(segment, entry, None if is_live else rows)
        was_folded = has_parquet or entry.fold is not None
        if not lost and not was_folded:
            return
        if may_write and not is_live:
            if has_parquet:
                segment.parquet.replace(losses.aside(segment, PARQUET))
            lost = fold(self.connection, segment)
        elif has_parquet:
            self.unreadable.add(segment)
        self.found.append(losses.damage_to(segment, lost))

    def _give_up(
        self, segment: Segment, entry: ManifestEntry, has_parquet: bool, may_write: bool
    ) -> None:
        if entry.lost and not has_parquet:
            return
        count = f"{entry.fold.rows:,}" if entry.fold and entry.fold.rows is not None else "some"
        cause = "damaged" if has_parquet else "missing"
        lost = f"{count} rows of {segment.table} (a {cause} file)"
        damage = losses.damage_to(segment, lost)
        if may_write:
            losses.record(segment, lost)
            if has_parquet:
                segment.parquet.replace(losses.aside(segment, PARQUET))
            manifest.append(segment, replace(entry, lost=True))
        elif has_parquet:
            self.unreadable.add(segment)
        self.found.append(damage)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self._stack.close()


def _accept(segment: Segment, entry: ManifestEntry, sound: Fold) -> None:
    """The file may be new to the manifest, copied with another time, or back from a backup."""
    if entry.lost:
        losses.record(segment, None)
    if entry.lost or sound != entry.fold:
        manifest.append(segment, replace(entry, fold=sound, lost=False))


def _had_rows(segment: Segment, entry: ManifestEntry) -> bool:
    if entry.journal_bytes or entry.fold:
        return True
    # With no entry to go by: an empty journal was either never written to, or emptied later.
    journal = segment.stat(JOURNAL)
    return journal is not None and journal.st_mtime - segment.opened_at_s >= EMPTY_AFTER_S


def _is_framed(parquet: Path) -> bool:
    """Whether it begins and ends as every Parquet file does."""
    with parquet.open("rb") as file:
        if file.read(len(_PARQUET_MARK)) != _PARQUET_MARK:
            return False
        file.seek(-len(_PARQUET_MARK), os.SEEK_END)
        return file.read() == _PARQUET_MARK
