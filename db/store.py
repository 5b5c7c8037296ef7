"""The store: a folder of journals, Parquet files and a catalog of views."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from db import catalog, changes, files, index, losses, manifest, schema
from db.compaction import compact
from db.database import Database
from db.errors import StoreError
from db.index import RunSummary
from db.journal import Journal
from db.segments import run_key, segments_of

FORMAT_VERSION = 1


class Store:
    def __init__(self, folder: Path | str | None = None, *, create: bool = True) -> None:
        """Open `folder`, else `RUNNER_STORE`, else `results`."""
        self.folder = Path(folder or os.environ.get("RUNNER_STORE") or "results")
        self.folder = self.folder.expanduser().resolve()
        self.data_folder = self.folder / "data"
        self._marker = self.folder / "format-version"
        try:
            if self._marker.exists():
                self._check_format()
            elif not self._has_lost_its_marker():
                self._make(create)
            self._check_path(is_new=False)
            self.data_folder.mkdir(exist_ok=True)
            changes.recover(self.data_folder)
        except OSError as error:
            raise self.unusable(error) from error

    def unusable(self, error: OSError) -> StoreError:
        return StoreError(
            f"cannot use {self.folder} as a store ({error.strerror or error}): "
            "choose a writable folder with --store"
        )

    def _make(self, create: bool) -> None:
        if not create:
            raise StoreError(
                f"there is no store at {self.folder}: make a run first, or give --store"
            )
        self._check_path(is_new=True)
        # A folder that holds other things is left as it is, and the store's parts are private.
        if not files.private_folder(self.folder):
            parts = [self.private_file("").parent, self.simulated_batches("").parent]
            if not files.private_folder(self.data_folder):
                parts += [self.data_folder / table for table in schema.tables()]
            for part in parts:
                files.private_folder(part)
        self.data_folder.mkdir(exist_ok=True)
        files.write_whole(self._marker, f"{FORMAT_VERSION}\n".encode())

    def _has_lost_its_marker(self) -> bool:
        """There has been only one format, so the runs can be read without it."""
        return bool(segments_of(self.data_folder, "runs", None))

    def _check_format(self) -> None:
        version = self._marker.read_text(errors="replace").strip()
        if not version.isdecimal():
            raise StoreError(f"{self._marker} is damaged: delete it, and the store will open")
        if version != str(FORMAT_VERSION):
            raise StoreError(
                f"the store at {self.folder} has format {version[:20]!r}, and this version reads "
                f"up to {FORMAT_VERSION}: upgrade decision-runner"
            )

    def _check_path(self, *, is_new: bool) -> None:
        """A store that is already at an awkward path works without its catalog, if it can."""
        path = str(self.folder)
        is_pattern = any(char in path for char in "*?[")
        if (is_new and not catalog.is_possible(self.folder)) or ("\\" in path and is_pattern):
            raise StoreError(
                f"DuckDB cannot use a path with ? or \\ in it, as {self.folder} has: "
                "keep the store in another folder, and give --store"
            )

    def database(self, *runs: str) -> Database:
        """Given runs, no other's files are opened, which is quick in a large store."""
        return Database(self.data_folder, set(map(run_key, runs)) or None)

    def journal(self, run: str) -> Journal:
        return Journal(self.data_folder, run)

    def has_run(self, run: str) -> bool:
        """Whether anything may be stored under this name. It needs no DuckDB, so it is quick."""
        key = run_key(run)
        has_manifest = manifest.path_of(self.data_folder, key).exists()
        return has_manifest or bool(segments_of(self.data_folder, "runs", {key}))

    def run_names(self) -> list[str]:
        """Oldest first."""
        return [each.run for each in index.summaries(self.data_folder) if each.started_at]

    def summaries(self) -> list[RunSummary]:
        """Every run, oldest first. It warns of those that are damaged."""
        found = [self._with_true_status(each) for each in index.summaries(self.data_folder)]
        for summary in found:
            if summary.lost:
                losses.warn(losses.loss_in_words(summary.run, summary.lost))
        return found

    def _with_true_status(self, summary: RunSummary) -> RunSummary:
        if summary.status is None:  # The run has lost its own record.
            return summary
        return replace(summary, status=self.true_status(summary.run, summary.status))

    def true_status(self, run: str, stored: str) -> str:
        """The view can only guess from the last sign of life, whereas the lock knows."""
        if self.is_live(run) or self.is_served(run):
            return "running"
        return "interrupted" if stored == "running" else stored

    @property
    def parts(self) -> list[Path]:
        """The files and folders that are the store's own."""
        named = (catalog.CATALOG, "locks", "private")
        return [self.data_folder, self._marker, *(self.folder / name for name in named)]

    def private_file(self, run: str) -> Path:
        """Where a sensitive run keeps the free text that a resume needs."""
        return changes.private_file(self.folder, run_key(run))

    def claims_file(self, run: str) -> Path:
        """Where the processes of a service keep the ids that they have logged."""
        return changes.claims_file(self.folder, run_key(run))

    def drafts_file(self, run: str, person: str) -> Path:
        """Where a person's half-answered cases are kept."""
        return self.private_file(run).with_suffix(f".{run_key(person)}.draft")

    def simulated_batches(self, run: str) -> Path:
        """Where the simulator keeps a run's batches, since it ends with each command."""
        return changes.simulated_batches(self.folder, run_key(run))

    @contextmanager
    def lock(self, run: str, *, wait_s: float = 0.1) -> Iterator[None]:
        """Hold the right to work on a run. The system frees it when the process ends."""
        with ExitStack() as stack:
            try:
                path = files.lock_file(self._lock_file(run))
                # `is_live` takes the lock for an instant, which is no reason to refuse.
                stack.enter_context(files.exclusive(path, wait_s=wait_s))
            except BlockingIOError:
                raise StoreError(
                    f"run {run!r} is live in another process: let it end, or use another name"
                ) from None
            except OSError as error:
                raise self.unusable(error) from error
            yield

    def sharing(self, name: str) -> AbstractContextManager[None]:
        """Hold a share of a lock, so that no one can take the whole of it."""
        return files.shared(files.lock_file(self._lock_file(name)))

    def is_live(self, run: str) -> bool:
        return files.is_held(self._lock_file(run))

    def serving_file(self, run: str) -> Path:
        """Each process of a service holds a share of this file's lock while it logs."""
        return self._lock_file(run).with_suffix(".served")

    def is_served(self, run: str) -> bool:
        try:
            # Another reader may have the lock for an instant.
            with files.exclusive(self.serving_file(run), wait_s=0.05):
                return False
        except FileNotFoundError:
            return False
        except BlockingIOError:
            return True

    def tidy(self) -> None:
        """Fold what can be folded, and repair the catalog if it is missing, outdated or moved."""
        compact(self.data_folder)
        if not catalog.is_current(self.folder):
            catalog.update(self.folder)

    def _lock_file(self, run: str) -> Path:
        return self.folder / f"locks/{run_key(run)}"
