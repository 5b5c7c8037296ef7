"""`runner judges`: the arms under several label sets."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

import click

from runner.api.result import open_run
from runner.api.scope import Scope
from runner.cli import analysis as shared
from runner.cli.output import present


@click.command()
@click.argument("run", required=False)
@shared.arms_option
@click.option(
    "--label-sets",
    metavar="A,B",
    multiple=True,
    help="These label sets.  [default: all]",
)
@shared.seed_option
@shared.scope_options
def command(
    run: str | None,
    label_sets: Sequence[str],
    seed: int,
    store_path: Path | None,
    output_format: str,
    **scope: Unpack[Scope],
) -> int:
    """Score the arms of RUN under each label set, where the sets agree, and on each split.

    It gives the judges' agreement and Cohen's kappa, and says when a ranking flips or a gap is
    within the noise. RUN defaults to the newest.

    \b
    Example:
      runner judges pilot --question tier --label-sets opus,sonnet
    """
    found = open_run(run, store=store_path).judges(label_sets=label_sets, seed=seed, **scope)
    present(found, output_format)
    return 0
