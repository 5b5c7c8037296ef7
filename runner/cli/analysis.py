"""The options that the commands which analyse a run share."""

from collections.abc import Callable
from typing import TypeAlias

import click

from runner.cli.options import Count, Number, Share, format_option, store_option
from specs.errors import UserError

Command: TypeAlias = Callable[..., int]
Decorator: TypeAlias = Callable[[Command], Command]


def _together(*options: Decorator) -> Decorator:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


scope_options = _together(
    click.option("--study", metavar="NAME", help="One study of the run."),
    click.option("--question", metavar="ID", help="One question."),
    click.option("--cohort", metavar="NAME", help="One cohort. Cohorts are never pooled."),
    store_option,
    format_option,
)
arms_option = click.option(
    "--arms", metavar="A,B", multiple=True, help="These arms.  [default: all]"
)
label_set_option = click.option(
    "--label-set", metavar="NAME", help="The labels to score on.  [default: gold, or the fullest]"
)
measure_option = click.option(
    "--measure", metavar="NAME", help="What thresholds compare.  [default: each arm's usual one]"
)
seed_option = click.option(
    "--seed",
    type=Count(0, 2**63 - 1),
    metavar="N",
    default=0,
    show_default=True,
    help="Seeds the halves of a run that has no splits.",
)
split_options = _together(
    click.option("--choose-on", metavar="SPLIT", help="The split to choose on.  [default: dev]"),
    click.option("--score-on", metavar="SPLIT", help="The split to score on.  [default: test]"),
    seed_option,
)
people_options = _together(
    click.option(
        "--hourly-rate",
        type=Number(0, 1e12),
        metavar="AMOUNT",
        help="What a person's hour costs, in the currency.  [default: their recorded cost]",
    ),
    click.option(
        "--person-accuracy",
        type=Share(),
        help="Assume a person who is right this often, where none was measured.  [default: 0.95]",
    ),
    click.option(
        "--person-seconds",
        type=Number(0, 1e6),
        metavar="SECONDS",
        help="What an assumed person takes over a case.  [default: 60]",
    ),
    click.option(
        "--person",
        metavar="ARM",
        multiple=True,
        help="An arm that is a person, besides those from `runner label` and one named person.",
    ),
    click.option("--currency", metavar="CODE", default="USD", help="The currency of the costs."),
    click.option(
        "--per-usd", type=Number(1e-9, 1e12), metavar="RATE", help="Units of it to one US dollar."
    ),
)


def pair(text: str, option: str, form: str) -> tuple[str, str]:
    """The two sides of NAME=VALUE."""
    name, _, value = (part.strip() for part in text.rpartition("="))
    if not name or not value:
        raise UserError(f"cannot read {option} {text}: write {form}")
    return name, value
