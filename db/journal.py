"""Appends a run's records to its own files, each before the run acts on it.

Any number of processes may each have a journal of one run. None of them loads DuckDB.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeAlias

import msgspec
import orjson

from db import manifest
from db.files import flush, lock
from db.segments import MAX_RECORD_BYTES, Segment

SEGMENT_BYTES = 16 * 2**20
_GROWTH_BETWEEN_NOTES = 8

Row: TypeAlias = msgspec.Struct | dict[str, Any]
"""Some of a table's columns, without `run`. Those left out are NULL."""


class JournalFull(BaseException):
    """A record could not be written. No `except Exception` in an arm may hide that."""


# orjson knows a few types that msgspec does not, such as its own fragments of ready JSON.
_STRUCTS = msgspec.json.Encoder(enc_hook=lambda value: msgspec.Raw(orjson.dumps(value)))


class RowEncoder:
    """Turns a run's rows into journal lines."""

    def __init__(self, run: str) -> None:
        self._run = run
        self._opening = b'{"run":' + orjson.dumps(run) + b","

    def encode(self, row: Row) -> bytes:
        if type(row) is dict:
            line = orjson.dumps(row | {"run": self._run}, option=orjson.OPT_APPEND_NEWLINE)
        else:
            line = b"%b%b\n" % (self._opening, _STRUCTS.encode(row)[1:])
        if len(line) > MAX_RECORD_BYTES:
            raise ValueError(f"a record of {len(line):,} bytes is over the store's limit of 32 MiB")
        return line


class Journal:
    """Writes are unbuffered, so a record survives the death of the process."""

    def __init__(self, data_folder: Path, run: str) -> None:
        self.run = run
        self._data_folder = data_folder
        self.encode = RowEncoder(run).encode
        self._segments: dict[str, _OpenSegment] = {}
        self.closed_segments = 0
        self._secrets: frozenset[bytes] = frozenset()

    def hide(self, secrets: Iterable[str]) -> None:
        """Keep these out of every record from now on."""
        self._secrets |= {orjson.dumps(secret)[1:-1] for secret in secrets}

    def scrub(self, text: bytes | bytearray) -> bytes | bytearray:
        for secret in self._secrets:
            if secret in text:
                text = text.replace(secret, b"[key]")
        return text

    def is_deleted(self) -> bool:
        """Whether someone has removed the store, or a file that is being written."""
        segments = list(self._segments.values())
        return not all(each.files.journal.exists() for each in segments)

    def append(self, table: str, row: Row) -> None:
        self.write(table, self.encode(row))

    def write(self, table: str, lines: bytes | bytearray) -> None:
        """Append records that are already encoded."""
        lines = self.scrub(lines)
        try:
            segment = self._segments.get(table) or self._open(table)
            written, size = os.write(segment.descriptor, lines), len(lines)
            while written < size:
                written += os.write(segment.descriptor, lines[written:])
        except OSError as error:
            # The segment may end in half a line, so nothing more may follow it.
            self._close(table)
            raise JournalFull(f"cannot write to the store: {error.strerror}") from error
        segment.size += written
        if segment.size >= SEGMENT_BYTES:
            self._close(table)
        elif segment.size > segment.noted_size * _GROWTH_BETWEEN_NOTES:
            self._note_size(segment)

    def sync(self) -> None:
        """Push the records to the disk, against a power cut. Safe from another thread."""
        for segment in list(self._segments.values()):
            with suppress(OSError):
                flush(segment.descriptor)

    def close(self) -> None:
        self.sync()
        for table in list(self._segments):
            self._close(table)

    def _open(self, table: str) -> "_OpenSegment":
        files = Segment.new(self._data_folder, table, self.run)
        files.journal.parent.mkdir(exist_ok=True)
        descriptor = os.open(files.journal, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
        # The lock tells compaction that the segment is still being written.
        lock(descriptor)
        segment = self._segments[table] = _OpenSegment(files, descriptor)
        return segment

    def _note_size(self, segment: "_OpenSegment") -> None:
        """So that a journal that is later cut short, or goes missing, is noticed."""
        segment.noted_size = segment.size
        entry = manifest.ManifestEntry(
            segment=segment.files.name, run=self.run, journal_bytes=segment.size
        )
        with suppress(OSError):
            manifest.append(segment.files, entry)

    def _close(self, table: str) -> None:
        if segment := self._segments.pop(table, None):
            if segment.size > segment.noted_size:
                self._note_size(segment)
            os.close(segment.descriptor)
            self.closed_segments += 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()


@dataclass(slots=True)
class _OpenSegment:
    files: Segment
    descriptor: int
    size: int = 0
    noted_size: int = 0
