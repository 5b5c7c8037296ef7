"""Naming and finding runs: all of `runs` that a command needs in order to read a store."""

import re
import secrets
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, NamedTuple, Self

import msgspec

from db.database import Database
from db.store import Store
from specs.errors import UserError, unknown
from specs.safeguards import note_input

LATEST = "latest"
MAX_NAME_CHARS = 100


class UsedUpBudget(NamedTuple):
    """Why a budget stopped a run. Every release's store has that only as this sentence."""

    cap_usd: float
    spent_usd: float
    next_usd: float

    def __str__(self) -> str:
        return (
            f"the budget of ${self.cap_usd:g} is used up: ${self.spent_usd:.6g} is spent, and "
            f"the next call could cost ${self.next_usd:.3g}; raise it with --budget"
        )

    @classmethod
    def in_reason(cls, reason: str | None) -> Self | None:
        """None if the run stopped for anything else."""
        found = re.match(r"the budget of \$(\S+) .*\$(\S+) .*\$(\S+);", reason or "")
        return cls(*map(float, found.groups())) if found else None


class StoredWork(msgspec.Struct, omit_defaults=True):
    kind: str
    spec: dict[str, Any]
    """What the kind's `load` takes."""
    by_person: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class RunFacts:
    """A row of the view `runs`."""

    run: str
    kind: str
    status: str
    reason: str | None
    simulated: bool
    started_at: datetime
    time_scale: float | None
    done: int
    total: int
    command: str
    runner_version: str
    # The rest are JSON, which `RunRecord.stored` reads.
    settings: str | None
    works: str
    identity: str
    models: str
    addresses: str | None

    @property
    def stored_works(self) -> list[StoredWork]:
        return msgspec.json.decode(self.works or "[]", type=list[StoredWork])


def stored_runs(database: Database) -> dict[str, RunFacts]:
    """The runs by name, the newest first. A service's log is whole at any time, and so done."""
    columns = ", ".join(each.name for each in fields(RunFacts))
    rows = database.rows(
        f"""SELECT {columns} FROM (
            SELECT * REPLACE (if(kind = 'log', 'done', status) AS status) FROM runs
        ) ORDER BY started_at DESC"""
    )
    return {row["run"]: RunFacts(**row) for row in rows}


def run_name(name: str | None, kind: str) -> str:
    """The name as given, once checked, or a new one."""
    if name is None:
        return f"{kind}-{datetime.now().astimezone():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
    if name == LATEST:
        raise UserError(f"{LATEST!r} stands for the newest run: choose another --run")
    if not name.strip() or not name.isprintable() or len(name) > MAX_NAME_CHARS or name[0] == "-":
        raise UserError(
            f"--run needs a name of 1 to {MAX_NAME_CHARS} printable characters, not starting with -"
        )
    return name


def find_run(database: Database, name: str | None) -> RunFacts:
    """None or "latest" is the newest run."""
    runs = stored_runs(database)
    if not runs:
        raise UserError("the store has no runs: make one first, or give --store")
    if name is None or name == LATEST:
        return next(iter(runs.values()))
    if name not in runs:
        raise unknown("run", name, runs)
    return runs[name]


def note_store(store: Store) -> None:
    """Its own parts are inputs. Its folder is not, since people keep reports there."""
    for part in store.parts:
        note_input(part)
