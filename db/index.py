"""A summary of each run, kept so that listing a thousand runs opens none of their files.

It is only a cache. An entry holds while the run's files keep their sizes and times.
"""

import hashlib
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import msgspec

from db import files, manifest, schema
from db.database import Database
from db.segments import JOURNAL, PARQUET, all_segments, run_key

_FILE = "index.json"
_SUMMARIES = """
    SELECT run, kind, status, simulated, started_at, done, total, cost_usd, reason, note, lost,
        pending
    FROM (
        SELECT run, kind, if(kind = 'log', 'done', status) AS status, simulated, started_at, done,
            total, reason, note
        FROM runs
    ) FULL JOIN _run_losses USING (run) LEFT JOIN (
        SELECT run, sum(requests)::BIGINT AS pending FROM batches
        WHERE state IN ('submitting', 'waiting') GROUP BY run) USING (run)
    LEFT JOIN (SELECT run, sum(cost_usd) AS cost_usd FROM costs GROUP BY run) USING (run)"""


@dataclass(frozen=True, kw_only=True)
class RunSummary:
    """The columns of `runs` with these names. A run that lost its own record has few of them."""

    run: str
    kind: str | None
    status: str | None
    simulated: bool | None
    started_at: datetime | None
    done: int | None
    total: int | None
    cost_usd: float | None
    reason: str | None
    pending: int | None
    """The requests in batches that are still out."""
    note: str | None
    lost: str | None
    """What damage to its files has cost it."""


class _CachedSummary(msgspec.Struct, frozen=True):
    files: str
    summary: RunSummary | None


class _Index(msgspec.Struct):
    query: str
    runs: dict[str, _CachedSummary]


def summaries(data_folder: Path) -> list[RunSummary]:
    """Oldest first."""
    index = _read(data_folder)
    now = _fingerprints(data_folder)
    kept = {key: cached for key, cached in index.runs.items() if cached.files == now.get(key)}
    if stale := now.keys() - kept.keys():
        with Database(data_folder, stale) as database:
            fresh = {run_key(row["run"]): RunSummary(**row) for row in database.rows(_SUMMARIES)}
        kept |= {key: _CachedSummary(now[key], fresh.get(key)) for key in stale}
    if kept != index.runs:
        # The lock and the test keep a deleted run's name and note from coming back.
        with suppress(OSError), files.shared(data_folder):
            left = manifest.keys(data_folder)
            _write(data_folder, _Index(index.query, {key: kept[key] for key in kept.keys() & left}))
    found = (cached.summary for cached in kept.values() if cached.summary)
    return sorted(found, key=lambda each: (each.started_at is not None, each.started_at, each.run))


def forget(data_folder: Path, key: str) -> None:
    index = _read(data_folder)
    index.runs.pop(key, None)
    # A draft that a kill left behind names the run too.
    for path in [*data_folder.glob(f"{_FILE}*"), *data_folder.glob(".*.draft")]:
        path.unlink(missing_ok=True)
    with suppress(OSError):
        _write(data_folder, index)


def _fingerprints(data_folder: Path) -> dict[str, str]:
    states: dict[str, list[str]] = defaultdict(list)
    for segment in all_segments(data_folder):
        # Emptying a folded segment's journal changes no row.
        found = segment.stat(PARQUET) or segment.stat(JOURNAL)
        states[segment.key].append(
            f"{segment.name} {found and found.st_size} {found and found.st_mtime_ns}"
        )
    keys = states.keys() | manifest.keys(data_folder)
    return {key: _digest("\n".join(states[key])) for key in keys}


def _read(data_folder: Path) -> _Index:
    query = _digest(_SUMMARIES + "".join(each.sql for each in schema.needed_by(_SUMMARIES)))
    with suppress(OSError, ValueError):
        index = msgspec.json.decode((data_folder / _FILE).read_bytes(), type=_Index)
        if index.query == query:
            return index
    return _Index(query, {})


def _write(data_folder: Path, index: _Index) -> None:
    files.write_whole(data_folder / _FILE, msgspec.json.encode(index))


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()
