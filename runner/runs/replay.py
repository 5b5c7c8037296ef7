"""Outcomes that `ask` returns without sending: this run's earlier ones, and another run's.

They are kept in temporary SQLite databases, which spill to disk, so that memory does not grow
with the run.
"""

import pickle
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from runner.engine.calls import Outcome
from runner.engine.rows import Attempt
from specs.model import Model


def scratch(schema: str) -> sqlite3.Connection:
    connection = sqlite3.connect("", check_same_thread=False)
    connection.executescript(f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; {schema}")
    return connection


class Replay:
    """This run's outcomes, by unit and call, and the asks that already have a `calls` row."""

    def __init__(self) -> None:
        self._index = scratch("CREATE TABLE kept (unit, key, value, PRIMARY KEY (unit, key))")
        self.is_empty = True

    def outcome(self, unit: str, key: str) -> Outcome | None:
        found = self._find(unit, key)
        return pickle.loads(found[0]) if found else None

    def keep(self, unit: str, key: str, outcome: Outcome) -> None:
        self.add(unit, [(key, pickle.dumps(outcome))])

    def is_logged(self, unit: str, arm: str, key: str) -> bool:
        return self._find(unit, f"{key}\n{arm}") is not None

    def mark_logged(self, unit: str, arm: str, key: str) -> None:
        self.add(unit, [(f"{key}\n{arm}", b"")])

    def add(self, unit: str, entries: Iterable[tuple[str, bytes]]) -> None:
        self.is_empty = False
        rows = ((unit, key, value) for key, value in entries)
        self._index.executemany("INSERT OR REPLACE INTO kept VALUES (?, ?, ?)", rows)

    def entries(self, unit: str) -> list[tuple[str, bytes]]:
        """A unit's entries, in the form that `add` takes."""
        return self._index.execute("SELECT key, value FROM kept WHERE unit = ?", (unit,)).fetchall()

    def _find(self, unit: str, key: str) -> Any:
        query = "SELECT value FROM kept WHERE unit = ? AND key = ?"
        return self._index.execute(query, (unit, key)).fetchone()

    def close(self) -> None:
        self._index.close()


class Reusable:
    """An earlier run's successful attempts. Each is given out once, so repeats stay distinct."""

    def __init__(self) -> None:
        self._index = scratch(
            "CREATE TABLE kept (request, unit, row); CREATE INDEX lookup ON kept (request, unit)"
        )

    def add(self, request: str, attempt: Attempt) -> None:
        row = (request, attempt.unit, pickle.dumps(attempt))
        self._index.execute("INSERT INTO kept VALUES (?, ?, ?)", row)

    def take(self, request: str, unit: str) -> Attempt | None:
        """The same unit's answer if there is one, so that a rerun gives the same results."""
        query = "SELECT rowid, row FROM kept WHERE request = ?"
        found = self._index.execute(f"{query} AND unit = ?", (request, unit)).fetchone()
        found = found or self._index.execute(query, (request,)).fetchone()
        if not found:
            return None
        self._index.execute("DELETE FROM kept WHERE rowid = ?", found[:1])
        attempt: Attempt = pickle.loads(found[1])
        return attempt

    def close(self) -> None:
        self._index.close()


def request_identity(model: Model, request_hash: str, part: int) -> str:
    """The same for the same request to the same place, under whatever name."""
    return f"{request_hash} {part} {model.provider} {model.id} {model.base_url}"


@dataclass(slots=True, kw_only=True)
class Memory:
    """What a run knows before it sends a call."""

    replay: Replay = field(default_factory=Replay)
    reusable: Reusable | None = None
    shares_calls: bool = False
    """Whether each new outcome joins `replay`, for another arm."""
    spent_usd: float = 0.0
    worst_input_ratios: dict[str, float] = field(default_factory=dict)
    simulated: bool | None = None
    """Whether the answers that the run already has are simulated. None if it has none."""

    def close(self) -> None:
        self.replay.close()
        if self.reusable:
            self.reusable.close()
