"""`runner resume`."""

from typing import Unpack

import click

from runner.api.running import GoOnOptions, resume
from runner.cli.ending import finish
from runner.cli.options import Count, resume_options


@click.command("resume")
@click.argument("run")
@click.option("--games", metavar="N", type=Count(1), help="Extend every match to this many games.")
@resume_options
def command(run: str, dry_run: bool, output_format: str, **options: Unpack[GoOnOptions]) -> int:
    """Go on with RUN (or `latest`), sending only what is left.

    It keeps the run's settings, except those given here.

    \b
    Example:
      runner resume night --budget 20
    """
    return finish(resume(run, dry_run=dry_run, **options), output_format)
