"""What each of a run's segments should be, so that a changed or missing file is noticed.

Any process may append to a run's manifest, and a segment's last entry stands. A file with no
entry, as in a store that an earlier release wrote, is taken as it is first found.
"""

import zlib
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Self

import msgspec

from db import files
from db.segments import KEY_CHARS, Segment, names_in

FOLDER = "manifests"
_SUFFIX = ".jsonl"


class Fold(msgspec.Struct, frozen=True, kw_only=True):
    """A Parquet file as it was written."""

    size: int
    checksum: int
    modified_ns: int
    rows: int | None

    @classmethod
    def of(cls, path: Path, rows: int | None) -> Self:
        checksum = 0
        for block in files.blocks(path):
            checksum = zlib.crc32(block, checksum)
        stat = path.stat()
        return cls(size=stat.st_size, checksum=checksum, modified_ns=stat.st_mtime_ns, rows=rows)


class ManifestEntry(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    segment: str
    run: str | None = None
    journal_bytes: int = 0
    """The least that the journal holds until it is emptied."""
    fold: Fold | None = None
    lost: bool = False
    """Its loss is on record."""


def path_of(data_folder: Path, key: str) -> Path:
    return data_folder / FOLDER / f"{key}{_SUFFIX}"


def keys(data_folder: Path) -> set[str]:
    """The keys of the runs that have a manifest."""
    names = names_in(data_folder / FOLDER)
    return {name[:KEY_CHARS] for name in names if name[KEY_CHARS:] == _SUFFIX}


def read(data_folder: Path, key: str) -> dict[Segment, ManifestEntry]:
    entries = {}
    with suppress(FileNotFoundError):
        for line in path_of(data_folder, key).read_bytes().split(b"\n")[1:]:
            with suppress(ValueError):  # The line is torn, or itself damaged.
                entry = msgspec.json.decode(line, type=ManifestEntry)
                table, stem = entry.segment.split("/")
                if stem.startswith(key):
                    entries[Segment(data_folder, table, stem)] = entry
    return entries


def entry_of(segment: Segment) -> ManifestEntry:
    return read(segment.data_folder, segment.key).get(segment) or ManifestEntry(
        segment=segment.name
    )


def append(segment: Segment, entry: ManifestEntry) -> None:
    path = path_of(segment.data_folder, segment.key)
    path.parent.mkdir(exist_ok=True)
    with path.open("ab", buffering=0) as file:
        # Beginning with a newline keeps this entry apart from one that a full disk tore.
        file.write(b"\n" + msgspec.json.encode(entry))


def locked(segment: Segment, *, wait_s: float = 0) -> AbstractContextManager[None]:
    """The right to fold or repair the run's segments. Raises `OSError` if it cannot be had."""
    path = path_of(segment.data_folder, segment.key)
    return files.exclusive(files.lock_file(path), wait_s=wait_s)
