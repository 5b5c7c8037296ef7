"""`runner games`."""

from typing import Unpack

import click

from games.sequential import DEFAULT_MARGIN
from runner.api.running import PlayOptions, play
from runner.cli.ending import finish
from runner.cli.options import Count, Number, run_options
from runner.cli.players import player_options
from runner.work.othello import matches


@click.command()
@click.option(
    "--pairing", "pairings", multiple=True, metavar="A:B", help="Two players. It may be repeated."
)
@click.option("--round-robin", metavar="A,B,C", help="Play a match between every two of these.")
@click.option(
    "--games",
    type=Count(1, matches.MAX_GAMES),
    metavar="N",
    help="Games in each match (default 100). Raise it with the same --run to extend a run.",
)
@click.option(
    "--seed",
    type=Count(0, matches.MAX_SEED),
    metavar="N",
    help="Seeds the order of the legal moves, the openings and the code players (default 0).",
)
@click.option(
    "--openings",
    metavar="SOURCE",
    help="Play each opening with both colours: balanced, random:PLIES, or a file of transcripts.",
)
@click.option(
    "--until-decided",
    is_flag=True,
    help="Stop once a sequential test names a winner or finds the players equal. "
    "--games is then the most that are played.",
)
@click.option(
    "--margin",
    type=Number(0, 0.5, min_open=True, max_open=True),
    metavar="FRACTION",
    help="With --until-decided, players are equal if the win rate is shown to be this near to 0.5 "
    f"(default {DEFAULT_MARGIN}).",
)
@player_options
@run_options
def command(
    pairings: tuple[str, ...], dry_run: bool, output_format: str, **options: Unpack[PlayOptions]
) -> int:
    """Play Othello matches between models or code players.

    \b
    Players:
      basic, strategy-loose, strategy, jev-atomic, python-atomic, router
                       methods, on jev unless written as METHOD@MODEL
      haiku, or any other model's name
                       that model, shown the board and given no strategy
      random, greedy, checklist, search, gtp
                       code players, which need no key
      FILE.py:FUNCTION your own async function

    \b
    Examples:
      runner games --pairing python-atomic:haiku --games 100 --simulate
      runner games --pairing basic:basic@jev-1.13.0 --until-decided --games 400
      runner games --round-robin random,greedy,search --openings balanced
    """
    return finish(play(pairings, dry_run=dry_run, **options), output_format)
