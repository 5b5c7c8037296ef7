"""Whole runs are deleted, renamed and imported, whatever tables the schema has."""

import os
import shutil
import threading

import duckdb
import pytest

from db import changes, export, housekeeping, schema
from db.compaction import compact
from db.errors import StoreError
from db.export import open_export
from db.segments import run_key
from db.store import Store
from tests.support import unpack

A = "it's a"


class Killed(BaseException):
    pass


def fill(store, run):
    """A row in every table but `losses`, so that a table added later is tested too."""
    with store.journal(run) as journal:
        for table in set(schema.tables()) - {"losses"}:
            texts = [name for name, kind in schema.columns(table).items() if kind == "VARCHAR"]
            row = dict.fromkeys(set(texts) - {"run"}, f"text of {run}")
            journal.append(table, row | {"recorded_at": "2026-01-01 00:00:00"})


def contents(store, run):
    with store.database(run) as database:
        return {
            table: database.rows(f"SELECT * EXCLUDE (run) FROM _{table} ORDER BY ALL")
            for table in schema.tables()
        }


def import_into(store, path, names):
    with open_export(path) as exported:
        exported.copy_into(store, names)


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("template") / "store")
    fill(store, A)
    compact(store.data_folder)
    fill(store, "b")
    private = store.private_file(A)
    private.parent.mkdir()
    private.write_text("text of it's a")
    return store


@pytest.fixture
def store(template, tmp_path):
    return Store(shutil.copytree(template.folder, tmp_path / "store"))


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """A store of the first release, and an export of all its runs."""
    folder = tmp_path_factory.mktemp("released")
    unpack("store-v1", folder)
    store = Store(folder / "results")
    with store.database() as database:
        export.write_duckdb(database, store.run_names(), folder / "all.duckdb")
    return store, folder / "all.duckdb"


def test_a_deleted_run_leaves_no_file_and_no_text(store):
    before = contents(store, "b")
    assert store.run_names() == ["b", A]
    later_table = store.data_folder / "from_a_later_version"
    later_table.mkdir()
    (later_table / f"{store.private_file(A).stem}-1-abcdef.ndjson").write_text("text of it's a")
    (store.data_folder / ".0123456789ab.draft").write_text(f"an index that a kill left: {A}")
    housekeeping.delete(store, A)
    left = [path for path in store.folder.rglob("*") if path.is_file() and path.stat().st_size]
    assert [path for path in left if run_key(A) in str(path)] == []
    assert [path for path in left if A.encode() in path.read_bytes()] == []
    assert store.run_names() == ["b"]
    assert contents(store, "b") == before


def test_a_renamed_run_has_all_its_rows_and_its_private_file(store):
    before = contents(store, A)
    housekeeping.rename(store, A, "it's c")
    assert contents(store, "it's c") == before
    assert store.run_names() == ["b", "it's c"]
    assert not store.has_run(A)
    assert store.private_file("it's c").read_text() == "text of it's a"


def test_a_name_that_is_taken_is_refused(store):
    with pytest.raises(StoreError, match="already a run 'b'"):
        housekeeping.rename(store, A, "b")


def test_a_run_that_anyone_is_writing_is_neither_deleted_nor_renamed(store):
    with store.journal("b") as journal:
        journal.append("attempts", {"unit": "from a service"})
        with pytest.raises(StoreError, match="is writing"):
            housekeeping.delete(store, "b")
    with store.lock("b"), pytest.raises(StoreError, match="is writing"):
        housekeeping.rename(store, "b", "c")
    assert len(contents(store, "b")["attempts"]) == 2


def test_a_delete_waits_for_a_slow_reader(store):
    with store.database() as database:
        rows = database.stream("SELECT run FROM _attempts ORDER BY run")
        first = next(rows)
        deleting = threading.Thread(target=housekeeping.delete, args=(store, "b"))
        deleting.start()
        deleting.join(0.1)
        assert deleting.is_alive()
        assert [first, *rows] == [("b",), (A,)]
        deleting.join()
        assert database.rows("SELECT run FROM _attempts") == [{"run": A}]


@pytest.mark.parametrize(
    ("call", "nth"), [("rename", 1), ("replace", 1), ("replace", 9), ("unlink", 0)]
)
def test_a_rename_that_is_killed_leaves_one_whole_run(store, monkeypatch, call, nth):
    before = contents(store, "b")
    real, calls = getattr(os, call), []

    def die_at_the_nth(path, *rest, **options):
        calls.append(path)
        if len(calls) == nth or (nth == 0 and run_key("b") in str(path) and "runs" in str(path)):
            raise Killed
        return real(path, *rest, **options)

    with monkeypatch.context() as patch:
        patch.setattr(os, call, die_at_the_nth)
        patch.setattr(changes.shutil, "rmtree", lambda *arguments, **options: None)
        with pytest.raises(Killed):
            housekeeping.rename(store, "b", "c")
    reopened = Store(store.folder)
    survivor = "b" if call == "rename" else "c"
    assert reopened.run_names() == [survivor, A]
    assert contents(reopened, survivor) == before
    assert [path for path in store.data_folder.glob("*.*") if path.name != "index.json"] == []


def test_the_list_of_runs_follows_every_change(store):
    assert [each.note for each in store.summaries()] == ["text of b", "text of it's a"]
    with store.journal("b") as journal:
        for spent in (1, 3):
            journal.append("attempts", {"model": "m", "cost_usd": 1 if spent == 1 else 2})
            assert store.summaries()[0].cost_usd == spent
    housekeeping.set_note(store, "b", None)
    (store.data_folder / "index.json").write_bytes(bytes(9))
    assert [each.note for each in store.summaries()] == [None, "text of it's a"]


def test_an_imported_run_is_the_exported_one_in_every_table(released, tmp_path):
    source, path = released
    store = Store(tmp_path)
    import_into(store, path, {"match": "match", "study": "base"})
    assert store.run_names() == ["match", "base"]
    assert contents(store, "match") == contents(source, "match")
    assert contents(store, "base") == contents(source, "study")


def test_an_import_with_one_taken_name_brings_in_nothing(released, store):
    with pytest.raises(StoreError, match="already a run 'b'"):
        import_into(store, released[1], {"match": "match", "study": "b"})
    assert store.run_names() == ["b", A]


def test_an_earlier_versions_export_imports_and_a_later_ones_is_refused(released, tmp_path):
    path = shutil.copyfile(released[1], tmp_path / "other.duckdb")
    store = Store(tmp_path / "store")
    with duckdb.connect(path) as client:
        client.execute(
            f"USE {schema.INTERNAL}; DROP TABLE _notes; ALTER TABLE _runs DROP addresses"
        )
        for table in set(schema.tables()) - {"notes"}:
            client.execute(f"CREATE TABLE main._{table} AS FROM _{table}")
        client.execute(f"USE main; DROP SCHEMA {schema.INTERNAL} CASCADE")
    import_into(store, path, {"study": "earlier"})
    assert contents(store, "earlier")["cases"] == contents(released[0], "study")["cases"]
    with duckdb.connect(path) as client:
        client.execute("ALTER TABLE _cases ADD novelty INTEGER DEFAULT 1")
    with pytest.raises(StoreError, match=r"cases\.novelty, from a later version"):
        import_into(store, path, {"study": "later"})


@pytest.mark.parametrize("kind", ["text", "empty", "cut", "other database", "absent"])
def test_a_file_that_is_no_export_is_refused(released, tmp_path, kind):
    path = tmp_path / "base.duckdb"
    if kind == "other database":
        duckdb.connect(path).execute("CREATE TABLE mine (run VARCHAR)").close()
    elif kind != "absent":
        whole = released[1].read_bytes()
        path.write_bytes({"text": b"a,b\n1,2\n", "empty": b"", "cut": whole[:300_000]}[kind])
    store = Store(tmp_path / "store")
    with pytest.raises(StoreError, match="runner export"):
        import_into(store, path, {"study": "study"})
    assert store.run_names() == []
