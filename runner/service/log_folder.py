"""What the processes that write one log agree on: whose log it is, and which ids it has.

It is kept in small files beside the store's tables. Where one is missing or damaged, as after a
rename, it is worked out again from the log itself.
"""

import re
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from db import files
from db.database import Database
from db.store import Store
from runner.engine.budget import Purse
from runner.service.audit import LiveAudit
from runner.service.limits import DAY_S, DailySpend
from runner.service.process import UNFORKED
from runner.service.shared_file import SharedFile
from specs.errors import UserError

_MADE_UP_ID = re.compile(r"[0-9a-f]{12}-\d+")
_WAIT_FOR_OTHERS_S = 120


@dataclass(frozen=True, slots=True, kw_only=True)
class LogOwner:
    """The first policy to write a log. Its later versions go by the same name and key."""

    study: str
    questions: list[str]
    simulated: bool
    key_beside: str | None
    """The file that the key of a sensitive policy's hashes lies beside."""

    def keyed_file(self) -> Path | None:
        """`key_beside`, while its key is still there."""
        path = Path(self.key_beside) if self.key_beside else None
        return path if path and path.with_suffix(".key").exists() else None


class LogFolder:
    def __init__(self, store: Store, run: str, newcomer: LogOwner) -> None:
        self._store, self._run = store, run
        self.stem = store.claims_file(run)
        self.budget_file = self.stem.with_suffix(".budget")
        self._owner_file = self.stem.with_suffix(".owner")
        self.stem.parent.mkdir(exist_ok=True)
        with UNFORKED, files.exclusive(self.stem.parent, wait_s=_WAIT_FOR_OTHERS_S):
            budget, owner = (
                SharedFile(self.budget_file, DailySpend()),
                SharedFile(self._owner_file, newcomer),
            )
            is_whole = (
                self._has_ids(thorough=False) and budget.is_readable() and owner.is_readable()
            )
            first = self._recovered() if store.has_run(run) and not is_whole else newcomer
            self.owner = SharedFile(self._owner_file, first).read()
            self._check(newcomer)
            budget.read()
            self._ids = self._open_ids()

    def _check(self, newcomer: LogOwner) -> None:
        owner = self.owner
        if set(owner.questions) != set(newcomer.questions) or owner.simulated != newcomer.simulated:
            raise UserError(
                f"run {self._run!r} is the log of {owner.study}, with "
                f"{'simulated' if owner.simulated else 'real'} answers to "
                f"{', '.join(owner.questions)}: give another run="
            )

    def claim(self, case_ids: list[str]) -> list[str]:
        """Views need ids to be distinct, so one that comes again becomes `id~2`."""
        with self._transaction(self._ids):
            return [self._claimed(each) for each in case_ids]

    def distrust(self) -> None:
        """The next process to start then checks the files against the log."""
        with suppress(OSError):
            self._owner_file.unlink()

    def close(self) -> None:
        with UNFORKED:
            self._ids.close()

    def _claimed(self, case_id: str) -> str:
        name = case_id
        while (times := self._count(name)) > 1:
            name = f"{case_id}~{times if name == case_id else self._count(case_id)}"
        return name

    def _count(self, case_id: str) -> int:
        claim = "INSERT INTO ids VALUES (?, 1) ON CONFLICT DO UPDATE SET times = times + 1"
        return int(self._ids.execute(f"{claim} RETURNING times", [case_id]).fetchall()[0][0])

    @contextmanager
    def _transaction(self, ids: sqlite3.Connection) -> Iterator[None]:
        with UNFORKED, ids:
            ids.execute("BEGIN IMMEDIATE")
            yield

    def _open_ids(self) -> sqlite3.Connection:
        ids = sqlite3.connect(self.stem, timeout=30, isolation_level=None, check_same_thread=False)
        try:
            ids.executescript(
                """PRAGMA synchronous = OFF;
                CREATE TABLE IF NOT EXISTS ids (id TEXT PRIMARY KEY, times) WITHOUT ROWID"""
            )
        except sqlite3.Error:
            ids.close()
            raise
        return ids

    def _has_ids(self, *, thorough: bool) -> bool:
        """A file that cannot be read is removed."""
        if not self.stem.exists():
            return False
        try:
            with closing(self._open_ids()) as ids:
                ids.execute(f"SELECT {'sum(times)' if thorough else 'min(id)'} FROM ids").fetchall()
        except sqlite3.OperationalError:
            raise  # It is busy, or the disk is full.
        except sqlite3.DatabaseError:
            self.stem.unlink()
            return False
        return True

    def _recovered(self) -> LogOwner:
        with self._store.database(self._run) as database:
            plans = database.rows(
                """SELECT study, questions, study_file, simulated FROM _studies JOIN (
                    -- A base URL that leads to a simulator marks the run only once it answers.
                    SELECT run, bool_and(simulated) AS simulated FROM _runs WHERE kind = 'log'
                    GROUP BY run
                ) USING (run) WHERE run = $run ORDER BY recorded_at LIMIT 1""",
                run=self._run,
            )
            if not plans:
                raise UserError(f"run {self._run!r} is not a service's log: give another run=")
            logged = database.stream("SELECT case_id FROM _cases WHERE run = $run", run=self._run)
            self._restore_ids(row[0] for row in logged)
            self._restore_spend(database)
            self._restore_fallbacks(database)
        [plan] = plans
        return LogOwner(
            study=plan["study"],
            questions=[each["question"] for each in plan["questions"]],
            simulated=plan["simulated"],
            key_beside=plan["study_file"],
        )

    def _restore_ids(self, logged: Iterable[str]) -> None:
        self._has_ids(thorough=True)
        own = ([each] for each in logged if not _MADE_UP_ID.fullmatch(each))
        with closing(self._open_ids()) as ids, self._transaction(ids):
            ids.executemany("INSERT OR IGNORE INTO ids VALUES (?, 1)", own)

    def _restore_spend(self, database: Database) -> None:
        today = int(time.time() // DAY_S)
        spent_usd = database.value(
            """SELECT coalesce(sum(charged_usd), 0) FROM _attempts
            WHERE run = $run AND epoch(started_at) >= $midnight""",
            run=self._run,
            midnight=today * DAY_S,
        )
        # A file that can be read has the better figure, and keeps it.
        SharedFile(self.budget_file, DailySpend(today, Purse(spent_usd))).read()

    def _restore_fallbacks(self, database: Database) -> None:
        fallen = "FROM policy_versions WHERE run = $run AND fell_back_at IS NOT NULL"
        for row in database.rows(fallen, run=self._run):
            LiveAudit(
                self.stem, row["policy_version"], agreement=row["agreement"], questions=1
            ).fall_back()
