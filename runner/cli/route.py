"""`runner route`: what a combination of measured arms would have done."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

import click

from runner.api.result import open_run
from runner.api.routing import RouteOptions
from runner.cli import analysis as shared
from runner.cli.output import present


@click.command()
@click.argument("run", required=False)
@click.option(
    "--policy",
    "policies",
    metavar="TEXT",
    multiple=True,
    help="'A if confidence >= 0.8 else B', 'A and B agree else C', or a longer chain of those.",
)
@click.option("--snippet", is_flag=True, help="Print each policy as an arm for a study file.")
@shared.arms_option
@shared.measure_option
@shared.people_options
@shared.split_options
@shared.label_set_option
@shared.scope_options
def command(
    run: str | None,
    policies: Sequence[str],
    store_path: Path | None,
    output_format: str,
    **options: Unpack[RouteOptions],
) -> int:
    """See what routing cases between the arms of RUN would have done.

    It makes no calls. With no --policy, it tries many and prints those that nothing beats on both
    accuracy and cost. RUN defaults to the newest.

    \b
    Examples:
      runner route pilot
      runner route pilot --policy 'jev if confidence >= 0.8 else haiku'
      runner route pilot --policy 'jev and haiku agree else person' \\
          --hourly-rate 1500 --currency JPY --per-usd 150
    """
    found = open_run(run, store=store_path).route(policies, **options)
    if found.snippet:
        click.echo(found.snippet, nl=False)
    else:
        present(found, output_format)
    return 0
