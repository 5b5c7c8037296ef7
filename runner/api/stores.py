"""`open_store`: the commands that read several runs at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from db import schema
from runner.api.exports import Exported, ExportFormat, export_runs
from runner.api.options import Names, PathName, listed
from runner.api.reports import Report, ReportFormat, report
from runner.api.stored import Queries, reading, store_at, true_status
from specs.errors import UserError, unknown

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_RUNS = """
    SELECT run, kind, status, simulated, started_at, done, total, cost_usd, reason FROM runs
    LEFT JOIN (SELECT run, sum(cost_usd) AS cost_usd FROM costs GROUP BY run) USING (run)
    ORDER BY started_at"""


@dataclass(frozen=True, kw_only=True)
class ListedRun:
    run: str
    kind: str
    status: str
    simulated: bool
    started_at: datetime
    done: int
    total: int
    cost_usd: float | None
    reason: str | None


class Stream:
    """A query's rows, fetched a few at a time."""

    def __init__(self, result: "DuckDBPyConnection", simulated: list[str]) -> None:
        self.columns = [column[0] for column in result.description or ()]
        self._result = result
        self._simulated = simulated
        self._runs_seen: set[str] = set()

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        while batch := self._result.fetchmany(1024):
            if "run" in self.columns:
                self._runs_seen.update(str(row[self.columns.index("run")]) for row in batch)
            yield from batch

    @property
    def simulated_runs(self) -> list[str]:
        """Those that the rows fetched so far may come from."""
        if "run" not in self.columns:
            return self._simulated
        return [run for run in self._simulated if run in self._runs_seen]


@dataclass(frozen=True)
class OpenStore(Queries):
    """A folder of runs. It holds nothing open, so runs may be live in it."""

    store: Path

    def runs(self) -> list[ListedRun]:
        """Every run, oldest first, with its progress and spend."""
        with reading(self.store) as database:
            rows = database.rows(_RUNS)
        store = store_at(self.store)
        for row in rows:
            row["status"] = true_status(store, row["run"], row["status"])
        return [ListedRun(**row) for row in rows]

    @contextmanager
    def stream(self, query: str) -> Iterator[Stream]:
        """For a result too large for memory. A bad query raises `UserError`."""
        import duckdb

        with reading(self.store) as database:
            simulated = database.value("SELECT list(run ORDER BY run) FROM runs WHERE simulated")
            try:
                if not duckdb.extract_statements(query):
                    raise UserError('the query is empty: try runner sql "SHOW TABLES"')
                if not schema.reads_a_table(query):
                    simulated = []
                yield Stream(database.execute(query), simulated or [])
            except duckdb.Error as error:
                raise _explained(error) from error

    def report(
        self,
        output: PathName | None = None,
        *,
        runs: Names = (),
        format: ReportFormat | None = None,  # noqa: A002
        everything: bool = False,
    ) -> Report:
        """One report of several runs, or of the newest."""
        return report(self.store, listed(runs), output, format, everything=everything)

    def export(
        self,
        target: PathName | None = None,
        *,
        runs: Names = (),
        format: ExportFormat | None = None,  # noqa: A002
        views: Names = (),
        force: bool = False,
    ) -> Exported:
        """Write some runs, or all of them, to a file or a folder."""
        return export_runs(
            self.store, listed(runs), target, wanted=format, views=listed(views), force=force
        )

    def _parameters(self) -> dict[str, object]:
        return {}


def open_store(store: PathName | None = None) -> OpenStore:
    """The store in this folder, else in RUNNER_STORE, else in `results`."""
    return OpenStore(store_at(store).folder)


def _explained(error: Exception) -> UserError:
    message = str(error).split("\n\nLINE")[0]
    # DuckDB's own suggestion knows only the views that have been built so far.
    if message.startswith("Catalog Error: Table with name "):
        return unknown("view", message.split()[5].strip('"'), schema.public_views())
    return UserError(message)
