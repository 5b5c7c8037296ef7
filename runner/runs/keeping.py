"""Keeps a live run's records: its journal, its private file, and the upkeep of both."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

import orjson

from db import catalog
from db.compaction import compact
from db.folding import Converter
from db.journal import JournalFull, Row
from db.store import Store
from runner.engine.calls import Attempt
from runner.runs.halt import ModelBreakers
from specs.answers import Answer
from specs.text import mend_surrogates

SYNC_EVERY_S = 1.0
TIDY_EVERY_SYNCS = 30
UPKEEP_NICENESS = 8
_REBUILT_BY_REPLAY = ("cases", "calls", "decisions")
"""In the order in which they must reach the disk."""
_MOST_HELD_BYTES = 2**18


def give_way_to_the_loop() -> None:
    """On a shared core, the loop that times the calls comes first. Linux sets it per thread."""
    if sys.platform == "linux":
        os.nice(UPKEEP_NICENESS)


class RecordKeeper:
    def __init__(self, store: Store, run: str) -> None:
        self.store = store
        self.journal = store.journal(run)
        self.attempts = self.unpriced = 0
        self._held = {table: bytearray() for table in _REBUILT_BY_REPLAY}
        self.models = ModelBreakers()
        self._full: JournalFull | None = None
        self._private_file = store.private_file(run)
        self._convert: Converter | None = None
        self._folding = threading.Lock()
        self._ending = threading.Event()
        self._upkeep = threading.Thread(target=self._keep_up, name="store upkeep")

    def append(self, table: str, row: Row) -> None:
        """What was paid for is written at once. What a resume can rebuild waits for `flush`."""
        line = self.journal.encode(row)
        if table in self._held:
            self._held[table] += line
            # An arm that asked no model may have paid for its answer some other way.
            is_own_work = table == "decisions" and not getattr(row, "calls", 0)
            if is_own_work or len(self._held[table]) > _MOST_HELD_BYTES:
                self.flush()
            return
        if type(row) is Attempt:
            self.attempts += 1
            if row.outcome == "ok" and row.final:
                self.models.answered(row.model)
            elif row.is_failed_call:
                self.models.failed(row.model, row.error)
            if row.cost_usd is None and row.is_unpriced:
                self.unpriced += 1
        elif table not in ("reservations", "runs"):
            self.flush()
        self.journal.write(table, line)

    def flush(self) -> None:
        """After one failure nothing held is written, since a decision may have lost its case."""
        for table, lines in self._held.items():
            if lines and not self._full:
                try:
                    self.journal.write(table, lines)
                except JournalFull as error:
                    self._full = error
            lines.clear()
        if self._full:
            raise self._full

    def scrub(self, text: str) -> str:
        return self.journal.scrub(mend_surrogates(text).encode()).decode()

    def write(self, table: str, lines: bytearray) -> None:
        """Append records that another process has encoded."""
        self.flush()
        self.journal.write(table, lines)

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
        # The first requests go out before DuckDB is loaded.
        self._ending.wait(0.3)
        if not catalog.is_current(self.store.folder):
            with suppress(OSError):
                catalog.update(self.store.folder)
        # Not before now: the imports above hold the interpreter, and the loop would wait too.
        give_way_to_the_loop()
        syncs = folded = 0
        while not self._ending.wait(SYNC_EVERY_S):
            self.journal.sync()
            syncs += 1
            if folded != self.journal.closed_segments or syncs % TIDY_EVERY_SYNCS == 0:
                folded = self.journal.closed_segments
                self._fold()

    def _fold(self) -> None:
        with self._folding, suppress(OSError):
            compact(self.store.data_folder, should_stop=self._ending.is_set, convert=self._convert)

    @contextmanager
    def folding_by(self, convert: Converter) -> Iterator[None]:
        """Have segments converted elsewhere, for as long as that is possible."""
        self._convert = convert
        try:
            yield
        finally:
            with self._folding:
                self._convert = None

    def fold_all(self) -> None:
        """The open segments too. Nothing may be appended meanwhile."""
        if not self.journal.is_deleted():
            self.journal.close()
            self._fold()

    def __enter__(self) -> Self:
        self._upkeep.start()
        return self

    def __exit__(self, *details: object) -> None:
        self._ending.set()
        self._upkeep.join()
        with suppress(JournalFull):
            self.flush()
        self.journal.close()
