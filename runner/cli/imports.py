"""`runner import`, and its four commands."""

from typing import Any

import click

import runner
from runner.cli.flags import command, flag_for, format_option, store_option
from runner.cli.output import present, say
from specs.options import Flag, Option

_HELP = """Bring in answers, labels, games or runs that were recorded elsewhere.

\b
Examples:
  runner import results answers.csv --column answer=predicted
  runner import games games.csv
"""
_RUN = Flag("The run whose cases they are.", "NAME", default="the newest")


def import_command() -> click.Group:
    kinds = {"games": _games(), "labels": _labels(), "results": _results(), "run": _run()}
    return click.Group("import", kinds, help=_HELP)


@command(lambda: runner.import_games)
@click.argument("file")
@format_option
def _games(output_format: str, **keywords: Any) -> None:
    """Import Othello games that were played elsewhere.

    FILE is a table with a `moves` column (f5d6c3..., passes unwritten) and, if you have them,
    `id`, `black` and `white`. It may also be plain text with one game a line. Every game is
    replayed: one that stops early is unfinished, and an illegal move stops the import.

    \b
    Example:
      runner import games games.csv --run club
    """
    imported = runner.import_games(**keywords)
    for row, fault in imported.skipped.items():
        say(f"skipped row {row}: {fault}")
    present(imported, output_format)


@command(lambda: runner.Result.add_labels, first=("run",))
@click.argument("labels", metavar="FILE")
@flag_for(Option("run", str, None, _RUN))
@store_option
def _labels(run: str | None, store_path: str | None, **keywords: Any) -> None:
    """Add right answers to a run's cases, by id. Accuracy and a verdict then need no call.

    \b
    Example:
      runner import labels outcomes.csv --run live
    """
    present(runner.open_run(run, store=store_path).add_labels(**keywords), "table")


@command(lambda: runner.import_results)
@click.argument("files", nargs=-1, required=True)
@format_option
def _results(output_format: str, **keywords: Any) -> None:
    """Import answers that another tool recorded, so that every analysis works with no key.

    Each row needs case_id, answer and label. It may have text, arm, confidence, probability,
    probabilities, split, cohort, slice, group, repeat, question, label_set, latency_ms or
    latency_s, and cost_usd or a model with input_tokens and output_tokens. An empty answer is an
    error, and stays in the denominator. All the files go into one run.

    \b
    Example:
      runner import results jev.jsonl gpt.jsonl --column answer=predicted --run claims
    """
    present(runner.import_results(**keywords), output_format)


@command(lambda: runner.import_runs)
@click.argument("file")
def _run(**keywords: Any) -> None:
    """Bring in the runs of a FILE that `runner export` wrote, whole.

    \b
    Example:
      runner export base.duckdb --run base
      runner import run base.duckdb --store other
    """
    say(f"Imported {', '.join(runner.import_runs(**keywords))}.")
