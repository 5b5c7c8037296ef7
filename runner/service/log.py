"""Writes a service's decisions to a store, from a thread, so that no disk can hold one up."""

import os
import secrets
import sqlite3
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from queue import Empty, SimpleQueue
from typing import Any, TypeAlias

from db import files
from db.journal import Journal, JournalFull, Row
from db.store import Store
from runner.engine.shared import Listener
from runner.providers.secrets import keys_at_hand
from runner.runs.names import run_name
from runner.runs.records import RunRecord
from runner.service.log_folder import LogFolder, LogOwner
from runner.work.cases.rows import CaseRow, StudyRow, unit_of
from specs.errors import UserError
from specs.model import Model

MOST_WAITING = 20_000
_MOST_AT_ONCE = 500
_SYNC_EVERY_S = 1.0
_PULSE_EVERY_S = 10.0

Records: TypeAlias = list[tuple[str, Any]]
"""Rows, each with the name of its table."""


@dataclass(slots=True)
class LogEntry:
    records: Records
    case: CaseRow | None = None
    """The case that they are about. They take its id, as that is finally logged."""
    claims_id: bool = False


class DecisionLog(Listener):
    """A decision's rows are gathered under its unit, and then written together."""

    def __init__(self, store: str | None, run: str, owner: LogOwner) -> None:
        self.run = run_name(run, "log")
        self.dropped = 0
        self._record = RunRecord("log", simulated=owner.simulated)
        self._is_record_stale = True
        self._pulse_due_at = 0.0
        self._plans: list[StudyRow] = []
        self._gathered: dict[str, LogEntry] = {}
        self._queue: SimpleQueue[LogEntry | None] = SimpleQueue()
        try:
            self._store = Store(store)
            self.folder = LogFolder(self._store, self.run, owner)
            serving = self._store.serving_file(self.run)
            serving.parent.mkdir(exist_ok=True)
            self._serving = os.open(serving, os.O_RDONLY | os.O_CREAT, 0o666)
        except (OSError, sqlite3.Error) as error:
            raise UserError(f"cannot log to {store or 'the store'}: {error}") from None
        files.lock(self._serving, is_shared=True)
        self._thread = threading.Thread(target=self._write_all, name="policy log", daemon=True)
        self._thread.start()

    def begin(self, unit: str) -> LogEntry:
        entry = self._gathered[unit] = LogEntry([])
        return entry

    def end(self, unit: str) -> None:
        self.put(self._gathered.pop(unit))

    def put(self, entry: LogEntry) -> None:
        if self._queue.qsize() < MOST_WAITING and self.is_writing():
            self._queue.put(entry)
        else:
            self.dropped += 1

    def put_plan(self, plan: StudyRow) -> None:
        """No decision can be read without its plan, so this one is tried until it is written."""
        self._plans.append(plan)
        self.put(LogEntry([]))

    def append(self, table: str, row: Row) -> None:
        if (entry := self._gathered.get(getattr(row, "unit", ""))) is None:
            self.put(LogEntry([(table, row)]))
        else:
            entry.records.append((table, row))

    def opened(self, model: Model) -> None:
        if self._record.models.get(model.name) != model:
            self._record.models = self._record.models | {model.name: model}
            self._is_record_stale = True

    def saw_simulator(self) -> None:
        self._record.simulated = self._is_record_stale = True

    def finish(self) -> None:
        self._queue.put(None)

    def is_writing(self) -> bool:
        return self._thread.is_alive()

    def close(self) -> None:
        self.finish()
        self._thread.join()

    def _write_all(self) -> None:
        told, synced_at, is_finished = 0, time.monotonic(), False
        try:
            with self._store.journal(self.run) as journal:
                while not is_finished:
                    entries, is_finished = self._next_entries()
                    with suppress(JournalFull):
                        self._write_plans(journal)
                        self._write_pulse(journal, is_last=is_finished)
                    self._claim_ids([each.case for each in entries if each.case and each.claims_id])
                    for entry in entries:
                        self._write(journal, entry)
                    if is_finished or time.monotonic() - synced_at >= _SYNC_EVERY_S:
                        with suppress(JournalFull):
                            if (dropped := self.dropped) > told:
                                journal.append("dropped", {"records": dropped - told})
                                told = dropped
                        journal.sync()
                        synced_at = time.monotonic()
        finally:
            self.folder.close()
            # A forked child has the descriptor too, so closing would not do.
            files.unlock(self._serving)
            os.close(self._serving)

    def _next_entries(self) -> tuple[list[LogEntry], bool]:
        """The entries that are waiting, and whether they are the last."""
        entries: list[LogEntry] = []
        with suppress(Empty):
            while len(entries) < _MOST_AT_ONCE:
                if (entry := self._queue.get(not entries, _SYNC_EVERY_S)) is None:
                    return entries, True
                entries.append(entry)
        return entries, False

    def _write_plans(self, journal: Journal) -> None:
        is_stale, self._is_record_stale = self._is_record_stale, False
        if is_stale:
            journal.hide(keys_at_hand(self._record.models.values()))
        try:
            while self._plans:
                journal.append("studies", self._plans[0])
                del self._plans[0]
            if is_stale:
                self._record.write(journal, "done", 0, 0)
        except JournalFull:
            self._is_record_stale |= is_stale
            raise

    def _write_pulse(self, journal: Journal, *, is_last: bool) -> None:
        """The view `runs` cannot see a lock. The last pulse has no count of cases in flight."""
        if is_last or time.monotonic() >= self._pulse_due_at:
            self._pulse_due_at = time.monotonic() + _PULSE_EVERY_S
            in_flight = None if is_last else len(self._gathered)
            pulse = {"recorded_at": datetime.now(UTC), "done": 0, "in_flight": in_flight}
            journal.append("samples", pulse)

    def _claim_ids(self, cases: list[CaseRow]) -> None:
        if not cases:
            return
        try:
            names = self.folder.claim([case.case_id for case in cases])
        except sqlite3.Error:
            # Better a paid decision under an odd id than none.
            names = [f"{case.case_id}~{secrets.token_hex(4)}" for case in cases]
            self.folder.distrust()
        for case, name in zip(cases, names, strict=True):
            case.case_id = name

    def _write(self, journal: Journal, entry: LogEntry) -> None:
        case = entry.case
        try:
            for table, row in entry.records:
                if case and table in ("decisions", "audits"):
                    row.case_id = case.case_id
                elif case and table in ("attempts", "calls"):
                    row.unit = unit_of(case.study, case.case_id, 1)
                journal.append(table, row)
        except (JournalFull, ValueError, TypeError):
            self.dropped += 1
