"""The commands that make a run, what they print at its end, and their exit status."""

import errno
import sys
from collections.abc import Callable
from typing import Any

import click

import runner
from runner.analysis.finishing import resume_flags
from runner.api.launch import Estimate
from runner.api.result import Result
from runner.cli.flags import command, format_option
from runner.cli.output import present, say
from runner.cli.streams import abandon_stdout, stdout_diverted
from runner.output.commands import command_line
from runner.runs.launch import STORE_GONE
from runner.runs.names import UsedUpBudget
from specs.errors import UserError


@command(
    lambda: runner.evaluate, first=("cases", "text", "label", "arms", "options", "instructions")
)
@click.argument("study", required=False)
@format_option
def eval_command(output_format: str, **keywords: Any) -> int:
    """Test models on labelled cases.

    STUDY is a study file, its folder, or the name of a bundled study. With none, --cases, --text
    and --label make a study of one question. The exit status is 1 if a declared limit is missed.

    \b
    Examples:
      runner eval --cases tickets.csv --text body --label team --arms jev,haiku,keywords
      runner eval tickets --simulate
      runner eval --positions my-match --arms python-atomic,haiku,search
    """
    return _carry_out(lambda: runner.evaluate(**keywords), output_format)


@command(lambda: runner.play, first=("pairing", "round_robin", "games"))
@format_option
def games_command(output_format: str, **keywords: Any) -> int:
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
    return _carry_out(lambda: runner.play(**keywords), output_format)


@command(lambda: runner.batch)
@click.argument("job")
@format_option
def batch_command(output_format: str, **keywords: Any) -> int:
    """Run the matches and studies of JOB together: a TOML file, or othello-900.

    \b
    Example:
      runner batch othello-900 --run night --budget 10
    """
    return _carry_out(lambda: runner.batch(**keywords), output_format)


@command(lambda: runner.resume)
@click.argument("run")
@format_option
def resume_command(output_format: str, **keywords: Any) -> int:
    """Go on with RUN (or `latest`), sending only what is left.

    It keeps the run's settings, except those given here.

    \b
    Example:
      runner resume night --budget 20
    """
    return _carry_out(lambda: runner.resume(**keywords), output_format)


@command(lambda: runner.apply)
@click.argument("policy", required=False)
@format_option
def apply_command(output_format: str, **keywords: Any) -> int:
    """Decide rows that have no labels, and write your table with the answers beside it.

    POLICY is a folder from `runner ship`, or a study. With none, give --text, --options and --arms.
    Rows with the same text are paid for once.

    \b
    Examples:
      runner apply support-policy --cases new.csv --output decided.csv
      runner apply --cases new.csv --text body --options billing,technical \\
          --arms jev --match haiku --agreement 0.95 --output decided.csv
    """
    if not keywords.keys() & {"output", "review_output", "dry_run"}:
        raise UserError("name the file to write, as in --output decided.csv")
    return _carry_out(lambda: runner.apply(**keywords), output_format)


def _carry_out(start: Callable[[], Result | Estimate], output_format: str) -> int:
    with stdout_diverted():
        result = start()
    if isinstance(result, Estimate):
        present(result, output_format)
        return 0
    if result.reason == STORE_GONE:
        say(f"Run {result.run} stopped: {result.reason}")
        return 3
    if result.status == "interrupted":
        _say_how_it_ended(result)
        return 130
    try:
        _print_results(result, output_format)
    finally:
        _say_how_it_ended(result)
    if result.status == "stopped":
        return 3
    return 0 if result.passed else 1


def _print_results(result: Result, output_format: str) -> None:
    try:
        present(result, output_format)
        sys.stdout.flush()
    except OSError as error:
        # With no one left to read the results, the exit status is still the run's.
        if error.errno not in (errno.EPIPE, errno.EIO):
            raise
        abandon_stdout()


def _say_how_it_ended(result: Result) -> None:
    if result.status == "done":
        report = command_line("report", result.run, store=result.store)
        say(f"Run {result.run} is done. See more: {report}")
    else:
        how = "stopped" if result.status == "stopped" else "was interrupted"
        resume = command_line("resume", result.run, *_flags_to_finish(result), store=result.store)
        say(f"Run {result.run} {how}: {result.reason}", f"Go on with: {resume}")


def _flags_to_finish(result: Result) -> list[str]:
    if not UsedUpBudget.in_reason(result.reason):
        return []
    with result.reading() as database:
        return resume_flags(database, result.run)
