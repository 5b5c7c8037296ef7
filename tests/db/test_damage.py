"""Damage never spreads, and is never silent."""

import os
import random
import shutil
import warnings

import duckdb
import pytest

from db import catalog, housekeeping
from db.compaction import compact
from db.errors import StoreDamaged, StoreError
from db.store import Store

ROWS = 50


def write(store, run):
    with store.journal(run) as journal:
        journal.append("runs", {"status": "done", "recorded_at": "2026-01-01 00:00:00"})
        for number in range(ROWS):
            journal.append("attempts", {"unit": f"{run} {number}", "cost_usd": 1, "model": "m"})


def file_of(store, run, suffix):
    key = store.private_file(run).stem
    [path] = store.data_folder.glob(f"attempts/{key}-*{suffix}")
    return path


def count(store, *runs):
    with store.database(*runs) as database:
        return database.value("SELECT count(DISTINCT unit) FROM attempts")


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def zero(path, start=40, length=200):
    content = path.read_bytes()
    path.write_bytes(content[:start] + bytes(length) + content[start + length :])


def remove(path):
    path.unlink()


def copy_at(stages, stage, tmp_path):
    return Store(shutil.copytree(stages / stage, tmp_path / "store"))


@pytest.fixture(scope="module")
def stages(tmp_path_factory):
    """Runs `hurt` and `other`: as written, folded, emptied, and with no manifests."""
    folder = tmp_path_factory.mktemp("stages")
    store = Store(folder / "written")
    write(store, "hurt")
    write(store, "other")
    compact(shutil.copytree(folder / "written", folder / "folded") / "data")
    compact(shutil.copytree(folder / "folded", folder / "emptied") / "data", empty_after_s=0)
    shutil.copytree(folder / "emptied", folder / "released")
    shutil.rmtree(folder / "released/data/manifests")
    for journal in folder.glob("released/data/*/*.ndjson"):
        os.utime(journal, (0, journal.stat().st_mtime + 61))
    return folder


@pytest.fixture
def unwritable(monkeypatch):
    """Permissions would not stop root."""

    def refuse(*arguments, **options):
        raise PermissionError(13, "Read-only file system")

    monkeypatch.setattr("db.manifest.locked", refuse)


@pytest.mark.parametrize("harm", [truncate, zero, remove])
def test_a_fold_is_rebuilt_from_its_journal(stages, tmp_path, harm):
    store = copy_at(stages, "folded", tmp_path)
    harm(file_of(store, "hurt", ".parquet"))
    with pytest.warns(StoreDamaged, match="all that it held is recovered"):
        assert count(store) == 2 * ROWS
    compact(store.data_folder, empty_after_s=0)
    assert count(store) == 2 * ROWS
    assert housekeeping.check(store).damage == []


@pytest.mark.parametrize("has_manifest", [True, False])
def test_a_journal_outlives_a_fold_that_does_not_read_back(stages, tmp_path, has_manifest):
    store = copy_at(stages, "folded", tmp_path)
    if not has_manifest:
        shutil.rmtree(store.data_folder / "manifests")
    zero(file_of(store, "hurt", ".parquet"), start=4)
    with pytest.warns(StoreDamaged, match="recovered"):
        compact(store.data_folder, empty_after_s=0)
    assert file_of(store, "hurt", ".ndjson").stat().st_size
    assert count(store, "hurt") == ROWS


@pytest.mark.parametrize("stage", ["emptied", "released"])
@pytest.mark.parametrize("harm", [truncate, zero, remove])
def test_a_lost_fold_is_told_each_time_and_spares_other_runs(stages, tmp_path, stage, harm):
    store = copy_at(stages, stage, tmp_path)
    harm(file_of(store, "hurt", ".parquet"))
    assert count(store, "other") == ROWS
    rows = "some" if stage == "released" else ROWS
    for _ in range(2):
        with pytest.warns(StoreDamaged, match=f"'hurt' is damaged.* {rows} rows of attempts"):
            assert count(store) == ROWS
    with pytest.warns(StoreDamaged, match="'hurt'"):
        assert [each.run for each in store.summaries() if each.lost] == ["hurt"]
    assert len(list(store.folder.glob("damaged/*/*"))) == (0 if harm is remove else 1)


@pytest.mark.parametrize("harm", [truncate, zero, remove])
def test_a_harmed_journal_is_told_before_and_after_its_fold(stages, tmp_path, harm):
    store = copy_at(stages, "written", tmp_path)
    harm(file_of(store, "hurt", ".ndjson"))
    counts = []
    for _ in range(2):
        with pytest.warns(StoreDamaged, match="'hurt' is damaged.*attempts"):
            counts.append(count(store, "hurt"))
        compact(store.data_folder, empty_after_s=0)
    assert counts[0] == counts[1] < ROWS
    if harm is zero:
        assert counts[0] >= ROWS - 5
    assert [damage.run for damage in housekeeping.check(store).damage] == ["hurt"]


def test_a_missing_table_and_a_run_with_no_files_left_are_noticed(stages, tmp_path):
    store = copy_at(stages, "emptied", tmp_path)
    shutil.rmtree(store.data_folder / "attempts")
    shutil.rmtree(store.data_folder / "runs")
    with pytest.warns(StoreDamaged):
        assert [(each.run, each.lost.count("missing")) for each in store.summaries()] == [
            ("hurt", 2),
            ("other", 2),
        ]


def test_a_file_put_back_from_a_backup_ends_the_warning(stages, tmp_path):
    store = copy_at(stages, "emptied", tmp_path)
    path = file_of(store, "hurt", ".parquet")
    backup = path.replace(tmp_path / "backup")
    with pytest.warns(StoreDamaged):
        assert count(store, "hurt") == 0
    shutil.copyfile(backup, path)
    assert count(store, "hurt") == ROWS


@pytest.mark.parametrize(("stage", "left"), [("folded", ROWS), ("emptied", 0)])
def test_damage_is_worked_round_where_nothing_can_be_written(
    stages, tmp_path, unwritable, stage, left
):
    store = copy_at(stages, stage, tmp_path)
    truncate(file_of(store, "hurt", ".parquet"))
    with pytest.warns(StoreDamaged):
        assert count(store) == ROWS + left
    assert not (store.folder / "damaged").exists()


def test_other_programs_files_are_passed_over_by_every_client(stages, tmp_path):
    store = copy_at(stages, "emptied", tmp_path)
    parquet = file_of(store, "hurt", ".parquet")
    parquet.with_name(f"._{parquet.name}").write_bytes(b"\0\5\26\7")
    parquet.with_name(f"._{parquet.stem}.ndjson").write_bytes(b"\0\5\26\7")
    shutil.copy2(parquet, parquet.with_name(f"{parquet.stem} 2.parquet"))
    shutil.copy2(
        next(stages.glob("written/data/attempts/*.ndjson")), parquet.with_name("a copy.ndjson")
    )
    store.tidy()
    query = "SELECT count(*) FROM attempts"
    with store.database() as ours, duckdb.connect(store.folder / catalog.CATALOG) as theirs:
        assert ours.value(query) == theirs.execute(query).fetchone()[0] == 2 * ROWS


@pytest.mark.parametrize("seed", range(12))
def test_check_finds_any_changed_byte_even_if_the_files_time_is_kept(stages, tmp_path, seed):
    store = copy_at(stages, "emptied", tmp_path)
    path = file_of(store, "hurt", ".parquet")
    was, content = path.stat(), bytearray(path.read_bytes())
    content[random.Random(seed).randrange(len(content))] ^= 1 << seed % 8
    path.write_bytes(content)
    os.utime(path, ns=(was.st_atime_ns, was.st_mtime_ns))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("db.catalog.update", lambda folder: True)
        [damage] = housekeeping.check(store).damage
    assert (damage.run, damage.lost) == ("hurt", f"{ROWS} rows of attempts (a damaged file)")


@pytest.mark.parametrize("seed", range(8))
def test_rows_never_leave_a_journal_in_silence(stages, tmp_path, seed):
    store = copy_at(stages, "written", tmp_path)
    path, chance = file_of(store, "hurt", ".ndjson"), random.Random(seed)
    content = bytearray(path.read_bytes())
    start = chance.randrange(len(content) - 90)
    content[start : start + 90] = chance.randbytes(90)
    path.write_bytes(content)
    compact(store.data_folder)
    with warnings.catch_warnings(record=True, action="always") as said:
        assert ROWS - 4 <= count(store, "hurt") < ROWS
    assert "'hurt' is damaged" in str(said[0].message)


def test_check_replaces_a_damaged_catalog_and_keeps_the_old_one(stages, tmp_path):
    store = copy_at(stages, "emptied", tmp_path)
    store.tidy()
    assert housekeeping.check(store).catalog_moved_to is None
    for harm in (zero, truncate):
        harm(store.folder / catalog.CATALOG)
        assert housekeeping.check(store).catalog_moved_to.exists()
    with duckdb.connect(store.folder / catalog.CATALOG) as client:
        assert client.execute("SELECT count(*) FROM attempts").fetchall() == [(2 * ROWS,)]


def test_a_damaged_format_file_names_its_cure(stages, tmp_path):
    store = copy_at(stages, "emptied", tmp_path)
    (store.folder / "format-version").write_bytes(bytes(2))
    with pytest.raises(StoreError, match="damaged: delete it"):
        Store(store.folder)
    (store.folder / "format-version").unlink()
    assert count(Store(store.folder, create=False)) == 2 * ROWS


@pytest.mark.parametrize("name", ["what?", "back\\slash"])
def test_a_path_that_duckdb_cannot_use_is_refused_before_anything_is_made(tmp_path, name):
    with pytest.raises(StoreError, match="another folder"):
        Store(tmp_path / name)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["what?", "back\\slash"])
def test_a_store_that_is_already_at_such_a_path_still_opens(stages, tmp_path, name):
    store = Store(shutil.copytree(stages / "written", tmp_path / name))
    store.tidy()
    assert count(store) == 2 * ROWS
