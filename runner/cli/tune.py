"""`runner tune`."""

from pathlib import Path

import click

from runner.api.housekeeping import tune
from runner.cli.options import Count, Number, store_option
from runner.cli.output import say


@click.command()
@click.argument("run")
@click.option("--concurrency", metavar="N", type=Count(1), help="Calls in flight per model.")
@click.option(
    "--rpm", metavar="N", type=Number(0), help="Requests a minute per model. 0 is no limit."
)
@click.option("--budget", metavar="USD", type=Number(0), help="The cap on the whole run's spend.")
@click.option("--pause", is_flag=True, help="Send nothing more for now.")
@click.option("--go-on", is_flag=True, help="End a pause.")
@click.option("--stop", is_flag=True, help="End the run in good order. It can be resumed.")
@store_option
def command(
    run: str,
    *,
    concurrency: int | None,
    rpm: float | None,
    budget: float | None,
    pause: bool,
    go_on: bool,
    stop: bool,
    store_path: Path | None,
) -> int:
    """Change RUN (or `latest`) while it is live in another terminal.

    \b
    Examples:
      runner tune night --rpm 600 --budget 20
      runner tune night --pause
    """
    tune(
        run,
        store=store_path,
        concurrency=concurrency,
        rpm=rpm,
        budget=budget,
        pause=pause,
        go_on=go_on,
        stop=stop,
    )
    say(f"Run {run} has taken the change.")
    return 0
