"""The store: a folder of journals, Parquet files and a catalog of views."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from db import catalog
from db.compaction import compact
from db.database import Database
from db.journal import Journal
from db.segments import run_key

FORMAT_VERSION = 1


class StoreError(Exception):
    """The store cannot be used as asked. The message is one line for the user."""


class Store:
    def __init__(self, folder: Path | str | None = None, *, create: bool = True) -> None:
        """Open `folder`, else `RUNNER_STORE`, else `results`."""
        self.folder = Path(folder or os.environ.get("RUNNER_STORE") or "results")
        self.folder = self.folder.expanduser().resolve()
        self.data_folder = self.folder / "data"
        try:
            self._check_format(create)
        except OSError as error:
            raise self._unusable(error) from error

    def _unusable(self, error: OSError) -> StoreError:
        return StoreError(
            f"cannot use {self.folder} as a store ({error.strerror}): "
            "choose a writable folder with --store"
        )

    def _check_format(self, create: bool) -> None:
        marker = self.folder / "format-version"
        if not marker.exists():
            if not create:
                raise StoreError(
                    f"there is no store at {self.folder}: make a run first, or give --store"
                )
            self.data_folder.mkdir(parents=True, exist_ok=True)
            draft = marker.with_suffix(f".{os.getpid()}")
            try:
                draft.write_text(f"{FORMAT_VERSION}\n")
                draft.replace(marker)
            finally:
                draft.unlink(missing_ok=True)
        version = marker.read_text(errors="replace").strip()
        if version != str(FORMAT_VERSION):
            raise StoreError(
                f"the store at {self.folder} has format {version[:20]!r}, and this version reads "
                f"up to {FORMAT_VERSION}: upgrade decision-runner"
            )

    def database(self, *runs: str) -> Database:
        """Given runs, no other's files are opened, which is quick in a large store."""
        return Database(self.data_folder, runs)

    def journal(self, run: str) -> Journal:
        return Journal(self.data_folder, run)

    def has_run(self, run: str) -> bool:
        """Whether anything may be stored under this name. It needs no DuckDB, so it is quick."""
        return any((self.data_folder / "runs").glob(f"{run_key(run)}-*"))

    def private_file(self, run: str) -> Path:
        """Where a sensitive run keeps the free text that a resume needs."""
        return self.folder / "private" / f"{run_key(run)}.ndjson"

    @contextmanager
    def lock(self, run: str) -> Iterator[None]:
        """Hold the right to work on a run. The system frees it when the process ends."""
        path = self._lock_file(run)
        try:
            path.parent.mkdir(exist_ok=True)
            held = path.open("a")
        except OSError as error:
            raise self._unusable(error) from error
        with held:
            # `is_live` takes the lock for an instant, which is no reason to refuse.
            for _ in range(5):
                if _try_lock(held.fileno(), fcntl.LOCK_EX):
                    break
                time.sleep(0.02)
            else:
                raise StoreError(
                    f"run {run!r} is live in another process: let it end, or choose another --run"
                )
            yield

    def is_live(self, run: str) -> bool:
        path = self._lock_file(run)
        if not path.exists():
            return False
        with path.open() as held:
            return not _try_lock(held.fileno(), fcntl.LOCK_SH)

    def tidy(self) -> None:
        """Fold what can be folded, and repair the catalog if it is missing, outdated or moved."""
        if not catalog.is_current(self.folder):
            catalog.update(self.folder)
        compact(self.data_folder)

    def _lock_file(self, run: str) -> Path:
        return self.folder / "locks" / run_key(run)


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
