"""`export`: results in a form that needs neither the store nor this program."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, TypeAlias

from db import export, schema
from db.catalog import CATALOG
from db.database import Database
from db.files import drafting
from runner.api.stored import StoredRun, reading
from runner.output.tables import Table, write_tables
from runner.runs.names import find_run
from specs.errors import UserError, unknown
from specs.lists import listed
from specs.options import Flag, Names, Options, PathName, takes_options
from specs.safeguards import refuse_to_write_over_input

ExportFormat: TypeAlias = Literal["duckdb", "parquet", "csv", "transcripts"]

SUFFIXES = {"duckdb": ".duckdb", "parquet": ".parquet", "csv": ".csv", "transcripts": ".txt"}
_FORMATS = {suffix: name for name, suffix in SUFFIXES.items()} | {".db": "duckdb"}


@dataclass(frozen=True, kw_only=True)
class Exported:
    path: Path
    """The file, or the folder of files."""
    files: list[Path]
    simulated: bool
    """Whether any of the runs is."""


class ExportOptions(Options, frozen=True, kw_only=True):
    format: Annotated[
        ExportFormat | None, Flag("What to write.", default="by TARGET's ending, else duckdb")
    ] = None
    views: Annotated[Names, Flag("Only this view. Repeatable.", "NAME", spelt="--view")] = []
    force: Annotated[bool, Flag("Replace files that exist.")] = False


@takes_options
def export_run(
    run: StoredRun, target: PathName | None = None, *, options: ExportOptions
) -> Exported:
    """Write this run to a file or a folder. The format follows the ending, else is DuckDB."""
    return export_runs(run.store, [run.run], target, options)


def export_runs(
    store: Path, runs: Sequence[str], target: PathName | None, options: ExportOptions
) -> Exported:
    import duckdb

    wanted = options.format or _FORMATS.get(Path(target or "").suffix.lower(), "duckdb")
    views = listed(options.views)
    by_view, suffix = wanted in ("parquet", "csv"), SUFFIXES[wanted]
    target = Path(target or ("export" if by_view else f"export{suffix}"))
    for view in views:
        if view not in schema.public_views():
            raise unknown("view", view, schema.public_views())
    if views and not by_view:
        raise UserError("--view is for Parquet and CSV: add --format parquet or --format csv")
    with reading(store) as database:
        names = [find_run(database, run).run for run in runs]
        names = names or [run for (run,) in database.stream("SELECT run FROM runs ORDER BY run")]
        files = _files(database, target, suffix, views, names) if by_view else {target: ""}
        for path in files:
            _check_free(path, options.force)
        try:
            for path, query in files.items():
                _write(database, wanted, query, names, path)
        except (OSError, duckdb.IOException) as error:
            raise UserError(f"cannot write {target}: {error}") from error
        query = "SELECT bool_or(simulated) FROM runs WHERE list_contains($runs::VARCHAR[], run)"
        simulated = bool(database.value(query, runs=names))
    return Exported(path=target, files=list(files), simulated=simulated)


def _files(
    database: Database, target: Path, suffix: str, views: Sequence[str], runs: list[str]
) -> dict[Path, str]:
    queries = {view: export.view_rows(view, runs) for view in views or schema.public_views()}
    if target.suffix.lower() == suffix:
        if len(views) != 1:
            raise UserError(
                f"one {suffix} file holds one view: name it with --view, or give a folder and "
                f"--format {suffix[1:]}"
            )
        return {target: queries[views[0]]}
    return {
        target / f"{view}{suffix}": query
        for view, query in queries.items()
        if views or database.value(f"SELECT true FROM ({query}) LIMIT 1")
    }


def _check_free(path: Path, force: bool) -> None:
    if path.name == CATALOG and (path.parent / "format-version").exists():
        raise UserError(f"{path} is a store's own catalog: choose another name")
    refuse_to_write_over_input(path)
    if path.exists() and not force:
        raise UserError(f"{path} exists: choose another name, or add --force")


def _write(database: Database, export_format: str, query: str, runs: list[str], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with drafting(path, private=True) as draft:
        if export_format == "duckdb":
            export.write_duckdb(database, runs, draft)
        elif export_format == "parquet":
            export.write_parquet(database, query, draft)
        else:
            with draft.open("w", encoding="utf-8", newline="") as out:
                if export_format == "csv":
                    columns = [row[0] for row in database.stream(f"DESCRIBE {query}")]
                    write_tables([Table("", columns, database.stream(query))], "csv", out)
                else:
                    from runner.work.othello.transcripts import write_transcripts

                    for run in runs:
                        write_transcripts(database, run, out)
