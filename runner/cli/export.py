"""`runner export`."""

from pathlib import Path

import click

from runner.api.exports import SUFFIXES, ExportFormat
from runner.api.stores import open_store
from runner.cli.options import store_option
from runner.cli.output import say


@click.command("export")
@click.argument("target", required=False, type=click.Path(path_type=Path))
@click.option(
    "--format",
    "export_format",
    type=click.Choice(list(SUFFIXES), case_sensitive=False),
    help="What to write.  [default: by TARGET's ending, else duckdb]",
)
@click.option("--run", "runs", multiple=True, metavar="NAME", help="Only this run. Repeatable.")
@click.option("--view", "views", multiple=True, metavar="NAME", help="Only this view. Repeatable.")
@click.option("--force", is_flag=True, help="Replace files that exist.")
@store_option
def command(
    target: Path | None,
    export_format: ExportFormat | None,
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
    store = open_store(store_path)
    exported = store.export(target, runs=runs, format=export_format, views=views, force=force)
    mark = ", with simulated results" if exported.simulated else ""
    say(f"Wrote {exported.path}{mark}")
    return 0
