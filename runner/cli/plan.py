"""`runner plan`."""

from typing import Unpack

import click

from policy.power import MAX_N
from runner.api.planning import PlanOptions, plan
from runner.cli.options import Count, Number, Share, format_option
from runner.cli.output import present
from runner.cli.players import player_options
from runner.runs.settings import MAX_CONCURRENCY

_SIZE = Count(1, MAX_N)


@click.command()
@click.option(
    "--win-rate",
    type=Share(),
    multiple=True,
    help="A player's true share of the decided games, as 0.6 or 60%. Repeat it to compare.",
)
@click.option("--draws", type=Share(0, 0.99), help="The share of games drawn. The default is 0.")
@click.option("--games", metavar="N", type=_SIZE, help="Give the power of this many games.")
@click.option("--accuracy", type=Share(), help="An arm's true accuracy.")
@click.option("--target", type=Share(1e-6, 1 - 1e-6), help="The accuracy that it must clear.")
@click.option("--versus", type=Share(), help="A second arm's true accuracy on the same cases.")
@click.option(
    "--discordant",
    type=Share(),
    help="The share of cases that just one of the two arms gets right. "
    "The default takes their errors as unrelated.",
)
@click.option(
    "--margin",
    type=Share(1e-6, 0.5),
    help="Size a study for `runner verdict` at this margin. --versus is then the arm to replace.",
)
@click.option("--cases", metavar="N", type=_SIZE, help="Give the power of this many cases.")
@click.option(
    "--power",
    type=Share(0.1, 0.999),
    default=0.8,
    show_default=True,
    help="The chance of detection to plan for.",
)
@click.option(
    "--alpha",
    type=Share(1e-6, 0.5),
    default=0.05,
    show_default=True,
    help="The two-sided significance level.",
)
@click.option("--pairing", metavar="A:B", help="Estimate the cost and time for these players.")
@click.option("--study", help="Estimate the cost and time for this study file or bundled study.")
@click.option("--arms", metavar="A,B", help="The study's arms to count.")
@player_options
@click.option(
    "--concurrency", metavar="N", type=Count(1, MAX_CONCURRENCY), help="Calls in flight per model."
)
@click.option(
    "--rpm",
    metavar="N",
    type=Number(0),
    help="Requests a minute per model. 0 lifts token limits too.",
)
@click.option("--tpm", metavar="N", type=Number(0), help="Input tokens a minute per model.")
@click.option(
    "--models-file",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True),
    help="Models to add to the bundled ones. The default is ./models.toml.",
)
@format_option
def command(output_format: str, **options: Unpack[PlanOptions]) -> int:
    """Find the games or cases needed to detect a difference, or the power of a given number.

    Power is exact. With --pairing or --study, it also estimates cost and time. Nothing is sent,
    and no key is needed.

    \b
    Examples:
      runner plan --win-rate 0.6 --draws 0.03 --pairing python-atomic:haiku
      runner plan --win-rate 0.6 --games 100
      runner plan --margin 0.02
      runner plan --accuracy 0.95 --target 0.9
      runner plan --accuracy 0.9 --versus 0.8 --study tickets --arms jev,haiku
    """
    present(plan(**options), output_format)
    return 0
