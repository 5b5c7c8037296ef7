import os
import shutil
import subprocess
import sys
import threading

import duckdb
import pytest

from db import catalog, schema
from db.compaction import compact
from db.errors import StoreError
from db.store import Store
from tests.support import ROOT

COUNT = "SELECT count(*), count(DISTINCT unit) FROM attempts"


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("template") / "it's a [store] *")
    write(store, range(100))
    store.tidy()
    return store


@pytest.fixture
def store(template, tmp_path):
    """A copy, and so a store that has moved."""
    return Store(shutil.copytree(template.folder, tmp_path / template.folder.name))


def write(store, numbers):
    with store.journal("r") as journal:
        for number in numbers:
            journal.append("attempts", {"unit": str(number), "outcome": "ok"})


def client(store, *, read_only=True):
    return duckdb.connect(store.folder / catalog.CATALOG, read_only=read_only)


def counts(store):
    with store.database() as database, client(store) as other:
        return database.execute(COUNT).fetchall() + other.execute(COUNT).fetchall()


def test_a_moved_store_works_again_and_keeps_the_users_tables(store, template):
    with client(store, read_only=False) as own:
        own.execute("CREATE TABLE notes AS SELECT 'mine' AS note")
    write(store, range(100, 150))
    store.tidy()
    assert counts(store) == [(150, 150)] * 2
    with client(store) as own:
        assert own.execute("FROM notes").fetchall() == [("mine",)]


def test_a_users_table_with_the_name_of_a_view_is_kept(store):
    with client(store, read_only=False) as own:
        own.execute("DROP VIEW latency; CREATE TABLE latency AS SELECT 7 AS mine")
    store.tidy()
    assert catalog.is_current(store.folder)
    with client(store) as own:
        assert own.execute("FROM latency").fetchall() == [(7,)]


@pytest.mark.parametrize("read_only", [True, False])
def test_a_locked_catalog_is_left_for_later(store, read_only):
    hold = f"import duckdb, sys; c = duckdb.connect(sys.argv[1], {read_only}); print(); input()"
    with subprocess.Popen(
        [sys.executable, "-u", "-c", hold, store.folder / catalog.CATALOG],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as notebook:
        notebook.stdout.readline()
        store.tidy()
        assert not catalog.is_current(store.folder)
        with store.database() as database:
            assert database.execute(COUNT).fetchall() == [(100, 100)]
        notebook.communicate(b"\n")


def test_a_catalog_that_this_process_holds_is_left_for_later(store):
    with client(store, read_only=False):
        store.tidy()
        assert not catalog.is_current(store.folder)


def test_each_row_shows_once_at_every_stage_of_compaction(template):
    write(template, range(100, 200))
    stages = [counts(template)]
    compact(template.data_folder)
    stages.append(counts(template))
    for parquet in template.data_folder.glob("attempts/*.parquet"):
        os.utime(parquet, (0, parquet.stat().st_mtime - 10))
    stages.append(counts(template))
    compact(template.data_folder, empty_after_s=0)
    stages.append(counts(template))
    assert stages == [[(200, 200)] * 2] * 4
    assert not any(path.stat().st_size for path in template.data_folder.glob("*/*.ndjson"))


def test_a_slow_reader_keeps_the_journals_that_it_listed(tmp_path):
    store = Store(tmp_path)
    write(store, range(3000))
    [journal] = store.data_folder.glob("attempts/*.ndjson")
    with store.database() as database:
        rows = database.stream("SELECT unit FROM attempts")
        next(rows)
        compact(store.data_folder, empty_after_s=0)
        assert journal.stat().st_size
        assert sum(1 for _ in rows) == 2999
    compact(store.data_folder, empty_after_s=0)
    assert not journal.stat().st_size


def test_a_database_for_one_run_has_all_of_it_and_no_other(tmp_path):
    store = Store(tmp_path)
    write(store, range(5))
    compact(store.data_folder, empty_after_s=0)
    write(store, range(5, 8))
    with store.journal("other") as journal:
        journal.append("attempts", {"unit": "x"})
    with store.database("r") as database:
        assert database.execute(COUNT).fetchall() == [(8, 8)]


def test_no_row_doubles_or_goes_missing_while_segments_are_folded(tmp_path, monkeypatch):
    monkeypatch.setattr("db.journal.SEGMENT_BYTES", 2000)
    store = Store(tmp_path)
    written = [0]

    def job():
        with store.journal("r") as journal:
            for number in range(1200):
                journal.append("attempts", {"unit": str(number)})
                written[0] = number + 1
                if number % 100 == 0:
                    compact(store.data_folder, empty_after_s=0)

    writer = threading.Thread(target=job)
    writer.start()
    with store.database() as database:
        while writer.is_alive():
            at_least = written[0]
            [(rows, distinct)] = database.execute(COUNT).fetchall()
            assert rows == distinct >= at_least
    writer.join()


def test_a_torn_last_line_and_an_abandoned_draft_lose_nothing_else(tmp_path):
    store = Store(tmp_path)
    write(store, range(3))
    [journal] = store.data_folder.glob("attempts/*.ndjson")
    journal.write_bytes(journal.read_bytes() + b'{"unit": "3", "run": "r')
    journal.with_suffix(".draft").write_bytes(b"PAR1")
    with store.database() as database:
        assert database.execute(COUNT).fetchall() == [(3, 3)]
        compact(store.data_folder, empty_after_s=0)
        assert database.execute(COUNT).fetchall() == [(3, 3)]
    assert journal.stat().st_size == 0


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "format-version").write_text("2\n")
    with pytest.raises(StoreError, match="upgrade"):
        Store(tmp_path)


def test_every_view_and_column_is_documented_in_the_catalog(template):
    with client(template) as other:
        missing = other.execute(
            """SELECT table_name || '.' || column_name FROM duckdb_columns()
            WHERE NOT internal AND table_name NOT LIKE '\\_%' ESCAPE '\\' AND comment IS NULL
            UNION ALL SELECT view_name FROM duckdb_views()
            WHERE NOT internal AND view_name NOT LIKE '\\_%' ESCAPE '\\'
            AND coalesce(comment, '') = ''"""
        ).fetchall()
    assert missing == []


@pytest.mark.parametrize("view", schema.public_views())
def test_every_view_stands_on_its_own_and_has_a_run_column(tmp_path, view):
    with Store(tmp_path).database() as database:
        assert database.rows(f"SELECT run FROM {view}") == []


def test_every_statement_in_the_sql_files_is_loaded():
    statements = sum(
        len(duckdb.extract_statements(path.read_text())) for path in ROOT.glob("db/sql/*/*.sql")
    )
    assert statements == len(schema.definitions())


def open_to_others(folder):
    """The files that another account could reach."""
    if not folder.stat().st_mode & 0o077:
        return []
    inside = (open_to_others(each) if each.is_dir() else [each.name] for each in folder.iterdir())
    return [name for names in inside for name in names]


@pytest.mark.parametrize("beside", [None, "", "notes.txt", "data/notes.txt"])
def test_a_new_store_is_its_owners_alone_and_out_of_git(tmp_path, beside):
    folder = tmp_path / "results"
    if beside is not None:
        folder.mkdir(mode=0o755)
    if beside:
        (folder / beside).parent.mkdir(mode=0o755, exist_ok=True)
        (folder / beside).write_text("mine")
    write(store := Store(folder), range(3))
    store.private_file("r").parent.mkdir(exist_ok=True)
    store.private_file("r").write_text("free text")
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    untracked = subprocess.check_output(
        ["git", "-C", tmp_path, "ls-files", "-o", "-v", "--exclude-standard"]
    )
    assert b".ndjson" not in untracked
    assert (b"notes.txt" in untracked) == bool(beside)
    journals = [path.name for path in (folder / "data/attempts").glob("*.ndjson")]
    assert journals
    assert not set(journals) & set(open_to_others(folder))
    assert ("notes.txt" in open_to_others(folder)) == bool(beside)


def test_an_existing_stores_permissions_are_left(store):
    store.folder.chmod(0o755)
    write(Store(store.folder), [0])
    assert store.folder.stat().st_mode & 0o777 == 0o755
