"""Folds closed journal segments into Parquet. Any process may do it, and be killed at any point."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from db import files, losses, manifest
from db.folding import Converter, fold
from db.inspection import Inspection
from db.segments import EMPTY_AFTER_S, PARQUET, Segment, all_segments


def compact(
    data_folder: Path,
    *,
    empty_after_s: float = EMPTY_AFTER_S,
    should_stop: Callable[[], bool] = lambda: False,
    convert: Converter | None = None,
) -> None:
    """A segment that cannot be folded now, on a full disk say, stays readable as it is."""
    with Inspection(data_folder, thorough=True) as inspection:
        for segment in all_segments(data_folder):
            if should_stop():
                break
            if segment.journal_bytes():
                with suppress(OSError):
                    _advance(inspection, segment, empty_after_s, convert)
    for damage in inspection.found:
        # A loss is on record, for whoever reads that run.
        if damage.lost is None:
            losses.warn(damage)


def _advance(
    inspection: Inspection, segment: Segment, empty_after_s: float, convert: Converter | None
) -> None:
    if segment.stat(PARQUET) and not _is_older(segment, empty_after_s):
        return
    if files.is_held(segment.journal):
        return
    with files.shared(segment.data_folder):
        if not segment.journal_bytes():
            return  # Another process has emptied it, or deleted its run.
        with manifest.locked(segment):
            if not segment.stat(PARQUET) and not manifest.entry_of(segment).fold:
                fold(inspection.connection, segment, convert)
                if empty_after_s:
                    return
            # The journal is the only other copy, so it stays until the fold has been read back.
            repairs = len(inspection.found)
            inspection.examine(segment, may_write=True)
            if len(inspection.found) > repairs:
                return
    _empty(segment)


def _is_older(segment: Segment, age_s: float) -> bool:
    parquet = segment.stat(PARQUET)
    return parquet is not None and time.time() - parquet.st_mtime >= age_s


def _empty(segment: Segment) -> None:
    # Not while anyone reads, since a slow reader may open a journal long after listing it.
    with files.exclusive(segment.data_folder):
        if segment.stat(PARQUET):
            # A new file, not a truncation: another client that has the old one open reads on.
            files.write_whole(segment.journal, b"")
