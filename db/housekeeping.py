"""Checks a store, and deletes, renames and annotates its runs, whatever tables there are."""

import errno
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from secrets import token_hex

from db import catalog, changes, files, losses, manifest, schema
from db.connection import Connection, connect
from db.database import Database
from db.errors import StoreDamaged, StoreError
from db.folding import write_parquet
from db.inspection import Inspection
from db.losses import Damage
from db.manifest import Fold, ManifestEntry
from db.segments import JOURNAL, Listing, Segment, all_segments, run_key, segments_of
from db.store import Store

_LOOKS = """
    WITH opened AS (
        SELECT run, study, 'test' AS split, count(*) AS openings FROM _studies
        WHERE lock_hash IS NOT NULL GROUP BY ALL
    ), judged AS (
        SELECT run, study, tested_split AS split,
            list(struct_pack(question, verdict, attempt, recorded_at)) AS verdicts
        FROM _policy_verdicts WHERE verdict IN ('yes', 'no', 'undecided') GROUP BY ALL
    ), seen AS (
        SELECT run, study, split, list(DISTINCT state_hash) AS state_hashes
        FROM _cases LEFT JOIN judged USING (run, study, split)
        WHERE state_hash IS NOT NULL
            AND (verdicts IS NOT NULL OR split = 'test' AND len(labels) > 0)
        GROUP BY ALL
    )
    SELECT run, md5(study) AS study_hash, simulated, started_at, split,
        coalesce(openings, 0) AS openings, verdicts, state_hashes
    FROM seen FULL JOIN opened USING (run, study, split) LEFT JOIN judged USING (run, study, split)
    JOIN runs USING (run)"""


@dataclass(frozen=True, slots=True, kw_only=True)
class CheckedSegments:
    runs: int
    segments: int
    damage: list[Damage]
    """What was rebuilt now, and all that has ever been lost."""
    catalog_moved_to: Path | None


def check(store: Store) -> CheckedSegments:
    """Read every byte of every run, and repair what can be repaired."""
    with warnings.catch_warnings(action="ignore", category=StoreDamaged):
        with Inspection(store.data_folder, thorough=True) as inspection:
            inspection.of_runs(None)
        with store.database() as database:
            recorded = database.rows("SELECT run, segment, loss FROM _standing_losses")
        runs = store.summaries()
    damage = [Damage(run=row["run"], segment=row["segment"], lost=row["loss"]) for row in recorded]
    moved_to = catalog.set_aside_if_damaged(store.folder)
    catalog.update(store.folder)
    return CheckedSegments(
        runs=len(runs),
        segments=len(all_segments(store.data_folder)),
        damage=list(dict.fromkeys([*damage, *inspection.found])),
        catalog_moved_to=moved_to,
    )


def set_note(store: Store, run: str, note: str | None) -> None:
    with store.journal(run) as journal:
        journal.append("notes", {"recorded_at": datetime.now(UTC), "note": note})


def delete(store: Store, run: str) -> None:
    """Its looks at a test split and its tries at a verdict stay, with no text and no name."""
    key = run_key(run)
    with _at_rest(store, run), _quietly(store, run) as database:
        if not database.value(f"CREATE TEMP TABLE looks AS {_LOOKS}"):
            changes.remove(store.data_folder, key)
            return
        try:
            _keep_looks(store, database, replacing=key)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            changes.remove(store.data_folder, key)
            _keep_looks(store, database)


def _quietly(store: Store, run: str) -> Database:
    with warnings.catch_warnings(action="ignore", category=StoreDamaged):
        return store.database(run)


def _keep_looks(store: Store, database: Database, replacing: str | None = None) -> None:
    import duckdb

    with changes.adding(store.data_folder, replacing=replacing) as staged:
        connection, name = database.execute("FROM looks"), f"deleted {token_hex(8)}"
        try:
            stage_rows(connection, staged, name, "deleted_looks", "FROM looks")
        except duckdb.IOException as error:
            raise OSError(errno.ENOSPC, str(error)) from error


def rename(store: Store, run: str, name: str) -> None:
    """Every row holds its run's name, so the run is written anew."""
    key = run_key(run)
    with _at_rest(store, run), claiming(store, name), connect() as connection:
        known = {*schema.tables(), manifest.FOLDER}
        if any(path.parent.name not in known for path in changes.files_of(store.data_folder, key)):
            raise StoreError(f"a later version wrote part of run {run!r}: upgrade decision-runner")
        with Inspection(store.data_folder, thorough=True) as inspection:
            inspection.of_runs({key})
        with changes.adding(store.data_folder, replacing=key) as staged:
            with files.shared(store.data_folder):
                copied = all_segments(store.data_folder, {key})
                for table in schema.tables():
                    listing = Listing.of(segments_of(store.data_folder, table, {key}))
                    stage_rows(connection, staged, name, table, listing.select(table))
            _stage_side_files(store.folder, staged, key, run_key(name))
            if all_segments(store.data_folder, {key}) != copied:
                raise _being_written(run)


@contextmanager
def claiming(store: Store, name: str) -> Iterator[None]:
    """Hold a name that no run has."""
    with store.lock(name):
        if store.has_run(name):
            raise StoreError(f"there is already a run {name!r}: choose another name, or delete it")
        yield


def stage_rows(connection: Connection, staged: Path, run: str, table: str, query: str) -> None:
    """Write a query's rows as one folded segment of `run`, in the folder of a change."""
    segment = Segment.new(staged / "data", table, run)
    segment.parquet.parent.mkdir(exist_ok=True)
    named = f"SELECT * REPLACE ({schema.literal(run)} AS run) FROM ({query})"
    if rows := write_parquet(connection, named, segment.parquet):
        # An empty journal tells the catalog's views to read the Parquet file at once.
        segment.journal.touch()
        fold = Fold.of(segment.parquet, rows)
        manifest.append(segment, ManifestEntry(segment=segment.name, run=run, fold=fold))
    else:
        segment.parquet.unlink()


def _stage_side_files(store_folder: Path, staged: Path, key: str, new_key: str) -> None:
    if (private := changes.private_file(store_folder, key)).exists():
        copy = changes.private_file(staged, new_key)
        copy.parent.mkdir(mode=0o700)
        shutil.copy(private, copy)
    if (batches := changes.simulated_batches(store_folder, key)).exists():
        shutil.copytree(batches, changes.simulated_batches(staged, new_key))
    if (damaged := losses.damaged_folder(store_folder, key)).exists():
        shutil.copytree(damaged, losses.damaged_folder(staged, new_key))


@contextmanager
def _at_rest(store: Store, run: str) -> Iterator[None]:
    """A service, or `runner grade`, appends to a run without holding the run's own lock."""
    paths = changes.files_of(store.data_folder, run_key(run))
    if store.is_live(run) or any(files.is_held(each) for each in paths if each.suffix == JOURNAL):
        raise _being_written(run)
    try:
        with store.lock(run):
            yield
    except OSError as error:
        raise store.unusable(error) from error


def _being_written(run: str) -> StoreError:
    return StoreError(f"another process is writing to run {run!r}: stop it first")
