import tempfile
from pathlib import Path

import click

from db import export, schema
from db.catalog import CATALOG
from db.database import Database
from runner.cli.options import store_option
from runner.cli.output import reading
from runner.output.tables import Table, write_tables
from specs.errors import UserError, unknown

_SUFFIXES = {"duckdb": ".duckdb", "parquet": ".parquet", "csv": ".csv", "transcripts": ".txt"}
_FORMATS = {suffix: name for name, suffix in _SUFFIXES.items()} | {".db": "duckdb"}


@click.command("export")
@click.argument("target", required=False, type=click.Path(path_type=Path))
@click.option(
    "--format",
    "export_format",
    type=click.Choice(list(_SUFFIXES), case_sensitive=False),
    help="What to write.  [default: by TARGET's ending, else duckdb]",
)
@click.option("--run", "runs", multiple=True, metavar="NAME", help="Only this run. Repeatable.")
@click.option("--view", "views", multiple=True, metavar="NAME", help="Only this view. Repeatable.")
@click.option("--force", is_flag=True, help="Replace files that exist.")
@store_option
def command(
    target: Path | None,
    export_format: str | None,
    runs: tuple[str, ...],
    views: tuple[str, ...],
    force: bool,
    store_path: Path | None,
) -> int:
    """Write results to TARGET, in a form that needs neither the store nor this program.

    DuckDB is one file with every view and macro. Parquet and CSV are a folder with a file for each
    view that has rows, or one file for one --view. Transcripts are Othello games, one to a line.

    \b
    Examples:
      runner export night.duckdb --run night
      runner export tables --format csv
      runner export games.parquet --view games
    """
    import duckdb

    from runner.runs.records import find_run

    export_format = export_format or _FORMATS.get(target.suffix.lower() if target else "", "duckdb")
    by_view = export_format in ("parquet", "csv")
    suffix = _SUFFIXES[export_format]
    target = target or Path("export" if by_view else f"export{suffix}")
    for view in views:
        if view not in schema.public_views():
            raise unknown("view", view, schema.public_views())
    if views and not by_view:
        raise UserError("--view is for Parquet and CSV: add --format parquet or --format csv")
    with reading(store_path) as database:
        names = [find_run(database, run)["run"] for run in runs]
        names = names or [run for (run,) in database.stream("SELECT run FROM runs ORDER BY run")]
        files = _files(database, target, suffix, views, names) if by_view else {target: ""}
        for path in files:
            _check_free(path, force)
        try:
            for path, query in files.items():
                _write(database, export_format, query, names, path)
        except (OSError, duckdb.IOException) as error:
            raise UserError(f"cannot write {target}: {error}") from error
        query = "SELECT bool_or(simulated) FROM runs WHERE list_contains($runs::VARCHAR[], run)"
        simulated = database.value(query, runs=names)
    click.echo(f"Wrote {target}" + ", with simulated results" * bool(simulated), err=True)
    return 0


def _files(
    database: Database, target: Path, suffix: str, views: tuple[str, ...], runs: list[str]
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
    if path.exists() and not force:
        raise UserError(f"{path} exists: choose another name, or add --force")


def _write(database: Database, export_format: str, query: str, runs: list[str], path: Path) -> None:
    """The file appears whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".export-") as folder:
        draft = Path(folder) / "draft"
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
        draft.replace(path)
