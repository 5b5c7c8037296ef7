"""`open_store` and `import_runs`: looking after a store, and reading several runs at once."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from db import housekeeping, schema
from db.database import Database
from db.export import open_export
from db.index import RunSummary
from db.segments import run_key, segments_of
from runner.api.exports import Exported, ExportOptions, export_runs
from runner.api.reports import Report, ReportOptions, report
from runner.api.stored import Queries, reading, run_named, store_at
from runner.output.display import Displayable
from runner.output.document import Section
from runner.runs.names import run_name
from specs.errors import UserError, unknown
from specs.lists import listed
from specs.options import Flag, PathName, SomeRuns, StoreFolder, takes_options

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_TEXT = re.compile(r"'(?:[^']|'')*'")
_RUN_NAMED = re.compile(r"\b(?:where|and)\s+run\s*=\s*'((?:[^']|'')*)'", re.IGNORECASE)
_MAY_WIDEN = re.compile(
    r"\b(or|not|union|join|filter|case)\b|\bfrom\b(.*\bfrom\b|\s+\w+(\s+\w+){0,2}\s*,)", re.I | re.S
)


@dataclass(frozen=True, kw_only=True, repr=False)
class StoreCheck(Displayable):
    runs: int
    repaired: list[str]
    lost: list[str]

    @property
    def passed(self) -> bool:
        return not self.lost

    def summary(self) -> Section:
        ending = "Nothing is lost." if self.passed else "Damaged files are kept in `damaged`."
        read = f"Read every record of {self.runs:,} run{'' if self.runs == 1 else 's'}. {ending}"
        return Section(notes=[*self.repaired, *self.lost, read])


class RowStream:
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
        """The simulated runs that the rows fetched so far may come from."""
        if "run" not in self.columns:
            return self._simulated
        return [run for run in self._simulated if run in self._runs_seen]


@dataclass(frozen=True)
class OpenStore(Queries):
    """A folder of runs. It holds nothing open, so runs may be live in it."""

    store: Path

    def runs(self) -> list[RunSummary]:
        """Every run, oldest first, with its progress and spend."""
        (store := store_at(self.store)).tidy()
        return store.summaries()

    def check(self) -> StoreCheck:
        """Read every record, repair what can be repaired, and say what is lost."""
        found = housekeeping.check(store_at(self.store))
        repaired = [f"{each}." for each in found.damage if each.lost is None]
        if found.catalog_moved_to:
            repaired.append(
                f"The catalog was rebuilt. The damaged one is {found.catalog_moved_to}."
            )
        lost = [f"{each}." for each in found.damage if each.lost]
        return StoreCheck(runs=found.runs, repaired=repaired, lost=lost)

    def dependents(self, run: str, *, renaming: bool = False) -> list[str]:
        """What deleting or renaming a run would break, in words."""
        run = run_named(store_at(self.store), run)
        with reading(self.store) as database:
            reusing = database.rows(
                """SELECT run, status FROM runs WHERE run <> $run AND (settings ->> 'reuse') = $run
                ORDER BY run""",
                run=run,
            )
            positions = database.rows(
                """SELECT run FROM runs WHERE run <> $run AND list_contains(
                    json_extract_string(works, '$[*].spec.positions'), $run) ORDER BY run""",
                run=run,
            )
            pending = database.value(
                """SELECT sum(requests) FROM batches
                WHERE run = $run AND state IN ('submitting', 'waiting')""",
                run=run,
            )
        said = [
            f"Run {row['run']} reused its answers, and keeps its copies. To go on with it, "
            "`runner resume` needs --reuse."
            for row in reusing
        ]
        said += [
            f"Run {row['run']} took its positions, and cannot be resumed." for row in positions
        ]
        if pending and not renaming:
            said.append(f"Its batches of {pending:,} requests will be paid for and lost.")
        return said

    def delete(self, run: str) -> None:
        """Remove a run and all of its text, for good."""
        housekeeping.delete(store := store_at(self.store), run_named(store, run))

    @takes_options
    def edit(
        self,
        run: str,
        *,
        rename: Annotated[str | None, Flag("Give RUN this name.", "NAME")] = None,
        note: Annotated[str | None, Flag("Say something of RUN. An empty note removes it.")] = None,
    ) -> None:
        """Give a run a new name or a note. An empty note removes it."""
        run = run_named(store := store_at(self.store), run)
        if rename is not None:
            housekeeping.rename(store, run, run := run_name(rename, ""))
        if note is not None:
            housekeeping.set_note(store, run, note or None)

    @contextmanager
    def stream(self, query: str) -> Iterator[RowStream]:
        """Fetch a result that is too large for memory. A bad query raises `UserError`."""
        import duckdb

        with reading(self.store) as database:
            simulated = database.value(
                "SELECT list(DISTINCT run ORDER BY run) FROM _runs WHERE simulated"
            )
            try:
                if not database.statements_in(query):
                    raise UserError('the query is empty: try runner sql "SHOW TABLES"')
                simulated = _may_be_in(query, database, simulated or [])
                yield RowStream(database.execute(query), simulated or [])
            except duckdb.Error as error:
                raise _explained(error) from error

    @takes_options
    def report(
        self,
        output: Annotated[
            PathName | None,
            Flag(
                "The file to write, or - for standard output.",
                "FILE",
                spelt="--output -o",
                default="report-RUN.html, or standard output for Markdown",
            ),
        ] = None,
        *,
        runs: Iterable[str] = (),
        options: ReportOptions,
    ) -> Report:
        """One report of several runs, or of the newest."""
        return report(self.store, listed(runs), output, options)

    @takes_options
    def export(
        self, target: PathName | None = None, *, runs: SomeRuns = None, options: ExportOptions
    ) -> Exported:
        """Write some runs, or all of them, to a file or a folder."""
        return export_runs(self.store, listed(runs), target, options)


def open_store(store: PathName | None = None) -> OpenStore:
    """The store in this folder, else in RUNNER_STORE, else in `results`."""
    return OpenStore(store_at(store).folder)


@takes_options
def import_runs(
    file: PathName,
    *,
    runs: SomeRuns = None,
    name: Annotated[str | None, Flag("What to call it in this store.", "NAME")] = None,
    store: StoreFolder = None,
) -> list[str]:
    """Bring in the runs of a DuckDB export, whole. Returns their names in this store."""
    with open_export(Path(file)) as export:
        held = export.runs()
        for run in (chosen := listed(runs) or held):
            if run not in held:
                raise unknown("run", run, held)
        if name is not None and len(chosen) != 1:
            raise UserError(f"--name is for one run: choose it with --run, from {', '.join(held)}")
        names = {run: run_name(run if name is None else name, "import") for run in chosen}
        export.copy_into(opened := store_at(store, create=True), names)
        opened.tidy()
    return list(names.values())


def _may_be_in(query: str, database: Database, simulated: list[str]) -> list[str]:
    """The simulated runs with rows in what the query reads, unless it rules them out by name."""
    if not simulated or not (tables := schema.tables_read_by(query)):
        return []
    named = {name.replace("''", "'") for name in _RUN_NAMED.findall(query)}
    if named and not _MAY_WIDEN.search(_TEXT.sub("''", query)):
        simulated = [run for run in simulated if run in named]
    keys = {each.key for table in tables for each in segments_of(database.data_folder, table, None)}
    return [run for run in simulated if run_key(run) in keys]


def _explained(error: Exception) -> UserError:
    message = str(error).split("\n\nLINE")[0]
    # DuckDB's own suggestion knows only the views that have been built so far.
    if message.startswith("Catalog Error: Table with name "):
        return unknown("view", message.split()[5].strip('"'), schema.public_views())
    return UserError(message)
