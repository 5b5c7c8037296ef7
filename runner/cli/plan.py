"""`runner plan`."""

from typing import Any, Unpack

import click

from policy.power import MAX_N
from runner.api.planning import PlanOptions, plan
from runner.cli.options import Count, Number, format_option
from runner.cli.output import present
from runner.cli.players import player_options
from runner.runs.settings import MAX_CONCURRENCY

_SIZE = Count(1, MAX_N)


class _Share(click.ParamType[float]):
    """A fraction, or a percentage with its sign. 60 alone is refused, since 1 could be either."""

    name = "share"

    def __init__(self, low: float = 0, high: float = 1) -> None:
        self.low, self.high = low, high

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        text = str(value).strip()
        try:
            share = round(float(text[:-1]) / 100, 15) if text.endswith("%") else float(text)
        except ValueError:
            share = -1
        if not self.low <= share <= self.high:
            percentages = f"{self.low * 100:g}% to {self.high * 100:g}%"
            ends = f"from {self.low:g} to {self.high:g}, or {percentages}"
            self.fail(f"{text!r} is not a share {ends}", param, ctx)
        return share


@click.command()
@click.option(
    "--win-rate",
    type=_Share(),
    multiple=True,
    help="A player's true share of the decided games, as 0.6 or 60%. Repeat it to compare.",
)
@click.option("--draws", type=_Share(0, 0.99), help="The share of games drawn. The default is 0.")
@click.option("--games", metavar="N", type=_SIZE, help="Give the power of this many games.")
@click.option("--accuracy", type=_Share(), help="An arm's true accuracy.")
@click.option("--target", type=_Share(1e-6, 1 - 1e-6), help="The accuracy that it must clear.")
@click.option("--versus", type=_Share(), help="A second arm's true accuracy on the same cases.")
@click.option(
    "--discordant",
    type=_Share(),
    help="The share of cases that just one of the two arms gets right. "
    "The default takes their errors as unrelated.",
)
@click.option("--cases", metavar="N", type=_SIZE, help="Give the power of this many cases.")
@click.option(
    "--power",
    type=_Share(0.1, 0.999),
    default=0.8,
    show_default=True,
    help="The chance of detection to plan for.",
)
@click.option(
    "--alpha",
    type=_Share(1e-6, 0.5),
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
      runner plan --accuracy 0.95 --target 0.9
      runner plan --accuracy 0.9 --versus 0.8 --study tickets --arms jev,haiku
    """
    present(plan(**options), output_format)
    return 0
