"""Keeps a live run's records: its journal, its private file, and the upkeep of both."""

import os
import sys
import threading
from typing import Self

import orjson

from db import catalog
from db.compaction import compact
from db.journal import JournalFull, Row
from db.store import Store
from specs.answers import Answer

SYNC_EVERY_S = 1.0
TIDY_EVERY_SYNCS = 30
UPKEEP_NICENESS = 8


class Keeper:
    def __init__(self, store: Store, run: str) -> None:
        self.store = store
        self.journal = store.journal(run)
        self.attempts = 0
        self._private_file = store.private_file(run)
        self._ending = threading.Event()
        self._upkeep = threading.Thread(target=self._keep_up, name="store upkeep")

    def append(self, table: str, row: Row) -> None:
        if table == "attempts":
            self.attempts += 1
        self.journal.append(table, row)

    def write(self, table: str, lines: list[bytes]) -> None:
        """Append records that another process has encoded."""
        if table == "attempts":
            self.attempts += len(lines)
        self.journal.write(table, b"".join(lines))

    def keep_private(self, unit: str, key: str, answers: dict[str, Answer] | None) -> None:
        def owner_only(path: str, flags: int) -> int:
            return os.open(path, flags, 0o600)

        try:
            self._private_file.parent.mkdir(mode=0o700, exist_ok=True)
            with open(self._private_file, "ab", opener=owner_only) as file:
                # Beginning with a newline keeps this record apart from one that a kill tore.
                file.write(b"\n" + orjson.dumps([unit, key, answers]))
        except OSError as error:
            raise JournalFull(f"cannot write to the store: {error.strerror}") from error

    def forget_private(self) -> None:
        self._private_file.unlink(missing_ok=True)

    def _keep_up(self) -> None:
        if sys.platform == "linux":
            # On a shared core, the loop that times the calls comes first. Linux sets it per thread.
            os.nice(UPKEEP_NICENESS)
        # The first requests go out before DuckDB is loaded.
        self._ending.wait(0.3)
        if not catalog.is_current(self.store.folder):
            catalog.update(self.store.folder)
        syncs = folded = 0
        while not self._ending.wait(SYNC_EVERY_S):
            self.journal.sync()
            syncs += 1
            if folded != self.journal.closed_segments or syncs % TIDY_EVERY_SYNCS == 0:
                folded = self.journal.closed_segments
                compact(self.store.data_folder, should_stop=self._ending.is_set)

    def __enter__(self) -> Self:
        self._upkeep.start()
        return self

    def __exit__(self, *details: object) -> None:
        self._ending.set()
        self._upkeep.join()
        self.journal.close()
