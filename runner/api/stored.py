"""Reading a store, and one run in it."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from db.database import Database
from db.store import Store
from runner.runs.names import LATEST, RunFacts, find_run, note_store
from specs.errors import UserError, unknown
from specs.options import PathName

if TYPE_CHECKING:
    import pandas  # type: ignore[import-untyped]
    import polars


def store_at(folder: PathName | None, *, create: bool = False) -> Store:
    store = Store(os.fspath(folder or ""), create=create)
    note_store(store)
    return store


@contextmanager
def reading(folder: PathName | None, *runs: str) -> Iterator[Database]:
    """Given runs, no other's files are opened."""
    store = store_at(folder)
    store.tidy()
    with store.database(*runs) as database, database.steady():
        yield database


def run_named(store: Store, name: str | None) -> str:
    """None or "latest" is the newest run. Any other name is found without listing the rest."""
    if name and name != LATEST and store.has_run(name):
        return name
    known = store.run_names()
    if not known:
        raise UserError("the store has no runs: make one first, or give --store")
    if name not in (None, LATEST):
        raise unknown("run", str(name), reversed(known))
    return known[-1]


def run_facts(store: Store, name: str | None) -> RunFacts:
    with reading(store.folder, name := run_named(store, name)) as database:
        return find_run(database, name)


class Queries:
    """SQL over the store's views, with `$name` parameters. A bad query raises DuckDB's error."""

    store: Path

    def _parameters(self) -> dict[str, object]:
        """The parameters that every query may use."""
        return {}

    def sql(self, query: str, /, **parameters: object) -> list[dict[str, Any]]:
        """The rows, as dicts."""
        with store_at(self.store).database() as database:
            return database.rows(query, **self._parameters() | parameters)

    def df(self, query: str, /, **parameters: object) -> "pandas.DataFrame":
        """The rows, as a pandas frame."""
        with _installed("pandas", "df"):
            import pandas  # noqa: F401
        with store_at(self.store).database() as database, database.steady():
            return database.execute(query, **self._parameters() | parameters).df()

    def pl(self, query: str, /, **parameters: object) -> "polars.DataFrame":
        """The rows, as a Polars frame."""
        with _installed("polars", "pl"):
            import polars
        with store_at(self.store).database() as database, database.steady():
            # DuckDB's own `pl()` needs PyArrow, but Polars can read a table without it.
            kept = f"CREATE TEMP TABLE frame AS FROM (\n{query.strip().rstrip(';')}\n)"
            connection = database.execute(kept, **self._parameters() | parameters)
            frame = polars.DataFrame(connection.table("frame"))
        # DuckDB's sums are 128-bit integers, which arrive as decimals.
        return frame.cast({polars.Decimal(38, 0): polars.Int128})


@dataclass(frozen=True, repr=False)
class StoredRun(Queries):
    """What every function of one run takes first. `Result` has those functions as methods."""

    run: str
    status: str
    """done, stopped, interrupted or running."""
    reason: str | None
    simulated: bool
    store: Path
    _works: Sequence[object] = field(default=(), compare=False)
    """As this process ran them, since cases that were in memory cannot be read again."""

    def reading(self) -> AbstractContextManager[Database]:
        return reading(self.store, self.run)

    def _parameters(self) -> dict[str, object]:
        return {"run": self.run}


def record(run: StoredRun, rows: Mapping[str, Iterable[Any]]) -> None:
    """Add rows, by table, to a run that may be live."""
    with store_at(run.store).journal(run.run) as journal:
        for table, own in rows.items():
            for row in own:
                journal.append(table, row)


def run_beside(run: StoredRun, other: StoredRun | str) -> str:
    """The name of a second run of the same store. Another store may have that name too."""
    if isinstance(other, StoredRun) and other.store != run.store:
        raise UserError("the runs are in different stores: `runner import run` brings one over")
    return run_named(store_at(run.store), other if isinstance(other, str) else other.run)


@contextmanager
def _installed(library: str, method: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError:
        raise UserError(f"{method}() needs {library}: pip install {library}") from None
