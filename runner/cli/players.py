"""The options that set up the router and the GTP player, in every command that takes players."""

from collections.abc import Callable

import click

from games.defaults import (
    DEFAULT_FALLBACK,
    DEFAULT_GTP_COMMAND,
    DEFAULT_GTP_TIMEOUT_S,
    DEFAULT_MODEL,
    DEFAULT_THRESHOLD,
)
from runner.cli.options import Number

_OPTIONS = (
    click.option(
        "--router-model",
        metavar="MODEL",
        help=f"The router's first model (default {DEFAULT_MODEL}).",
    ),
    click.option(
        "--router-fallback",
        metavar="MODEL",
        help=f"The model that the router hands unsure moves to (default {DEFAULT_FALLBACK}).",
    ),
    click.option(
        "--router-threshold",
        type=Number(0, 1),
        metavar="CONFIDENCE",
        help="The least confidence that keeps the first model's move "
        f"(default {DEFAULT_THRESHOLD}).",
    ),
    click.option(
        "--router-thresholds-file",
        metavar="FILE",
        help="Take the router's threshold from a file that `runner calibrate` wrote.",
    ),
    click.option(
        "--gtp-command",
        metavar="COMMAND",
        help=f"The engine that plays as gtp, with its arguments (default '{DEFAULT_GTP_COMMAND}').",
    ),
    click.option(
        "--gtp-timeout",
        type=Number(0, 86_400, min_open=True),
        metavar="SECONDS",
        help=f"The longest wait for one answer of the engine (default {DEFAULT_GTP_TIMEOUT_S:g}).",
    ),
)


def player_options(command: Callable[..., int]) -> Callable[..., int]:
    """Each passes None when it is not given."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
