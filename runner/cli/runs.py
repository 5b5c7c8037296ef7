"""`runner runs`."""

from pathlib import Path

import click

from runner.api.stores import open_store
from runner.cli.options import format_option, store_option
from runner.cli.output import show
from runner.output import figures
from runner.output.tables import Table


@click.command("runs")
@store_option
@format_option
def command(store_path: Path | None, output_format: str) -> int:
    """List the store's runs, with their progress and spend. Times are UTC.

    \b
    Example:
      runner runs --format json
    """
    runs = open_store(store_path).runs()
    rows = [vars(run) | {"cost_usd": figures.dollars(run.cost_usd)} for run in runs]
    show([Table.of("", rows)], output_format)
    return 0
