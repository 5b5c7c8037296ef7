"""`runner drift`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import click

from runner.api.drifting import PERIODS
from runner.api.result import open_run
from runner.cli.options import format_option, junit_option, store_option
from runner.cli.output import present


@click.command()
@click.argument("run", required=False)
@click.option(
    "--against",
    metavar="RUN_OR_POLICY",
    help="An earlier run, or a shipped folder.  [default: the evidence of the run's own policy]",
)
@click.option(
    "--by", type=click.Choice(PERIODS, case_sensitive=False), help="Test each period apart, in UTC."
)
@click.option(
    "--arms", metavar="ARM", multiple=True, help="The arm to watch, in a run that has several."
)
@click.option("--study", metavar="NAME", help="One study of the run.")
@junit_option
@store_option
@format_option
def command(
    run: str | None,
    *,
    against: str | None,
    by: Literal["hour", "day", "week"] | None,
    arms: Sequence[str],
    study: str | None,
    junit: Path | None,
    store_path: Path | None,
    output_format: str,
) -> int:
    """Say whether a policy at work still behaves as it did when it was measured.

    RUN is an applied file, a service's log or an import, and needs no labels. The exit status is 1
    for a change that is both clear and large enough to matter.

    \b
    Example:
      runner drift live --by day
    """
    found = open_run(run, store=store_path).drift(
        against, by=by, study=study, arms=arms, junit=junit
    )
    present(found, output_format)
    return 1 if found.drifted else 0
