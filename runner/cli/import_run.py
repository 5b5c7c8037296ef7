"""`runner import run`."""

from pathlib import Path

import click

from runner.api.housekeeping import import_runs
from runner.cli.options import store_option
from runner.cli.output import say


@click.command("run")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--run", "runs", multiple=True, metavar="NAME", help="Only this run. Repeatable.")
@click.option("--name", metavar="NAME", help="What to call it in this store.")
@store_option
def command(file: Path, runs: tuple[str, ...], name: str | None, store_path: Path | None) -> int:
    """Bring in the runs of a FILE that `runner export` wrote, whole.

    \b
    Example:
      runner export base.duckdb --run base
      runner import run base.duckdb --store other
    """
    say(f"Imported {', '.join(import_runs(file, runs=runs, name=name, store=store_path))}.")
    return 0
