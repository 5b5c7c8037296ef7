"""`runner batch`."""

from typing import Unpack

import click

from runner.api.running import JobOptions, batch
from runner.cli.ending import finish
from runner.cli.options import Count, run_options


@click.command("batch")
@click.argument("job")
@click.option("--games", metavar="N", type=Count(1), help="Play this many games in every match.")
@run_options
def command(job: str, dry_run: bool, output_format: str, **options: Unpack[JobOptions]) -> int:
    """Run the matches and studies of JOB together: a TOML file, or othello-900.

    \b
    Example:
      runner batch othello-900 --run night --budget 10
    """
    return finish(batch(job, dry_run=dry_run, **options), output_format)
