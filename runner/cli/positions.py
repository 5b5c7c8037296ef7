"""The options of `runner eval` that put Othello positions to players."""

from collections.abc import Callable

import click

from runner.cli.options import Count
from runner.cli.players import player_options

_OPTIONS = (
    click.option(
        "--positions",
        metavar="SOURCE",
        help="Othello positions as the cases, and players as the arms: an .obf file, a table or "
        "a recorded run.",
    ),
    click.option(
        "--empties",
        metavar="N",
        type=Count(1, 60),
        help="Keep positions with at most N empty squares.  [default: 12 for a run, else all]",
    ),
    click.option("--sample", metavar="N", type=Count(1), help="Keep N positions, drawn by --seed."),
    player_options,
)


def position_options(command: Callable[..., int]) -> Callable[..., int]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
