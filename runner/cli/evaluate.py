"""`runner eval`: a study, the quick form, or Othello positions."""

from typing import Unpack

import click

from runner.api.evaluation import EvalOptions, evaluate
from runner.cli.ending import finish
from runner.cli.options import Count, junit_option, run_options, thresholds_typed
from runner.cli.positions import position_options
from specs.files.study import MAX_REPEAT, comma_separated


@click.command()
@click.argument("study", required=False)
@click.option("--cases", metavar="FILE", help="The cases: CSV, TSV, JSON, JSONL, Parquet or xlsx.")
@click.option("--text", metavar="COL", multiple=True, help="The column that arms see. Repeats.")
@click.option("--label", metavar="COL", help="The column of right answers.")
@click.option("--id", metavar="COL", help="The column of ids.  [default: id, else a number]")
@click.option(
    "--group", metavar="COL", help="Related cases share a value here, and count together."
)
@click.option("--arms", metavar="A,B", multiple=True, help="Arms, models or baselines to run.")
@click.option(
    "--options", "typed_options", metavar="A,B", help="The options.  [default: the labels found]"
)
@click.option("--multi", is_flag=True, help="A case may have several labels, as in a;b.")
@click.option("--instructions", metavar="TEXT", help="The question to ask.")
@click.option("--review", metavar="LABEL", multiple=True, help="The out-of-scope label.")
@click.option("--train", metavar="FILE", help="Training cases, for keywords and classifier.")
@click.option("--repeat", metavar="N", type=Count(1, MAX_REPEAT), help="Decide each case N times.")
@click.option("--split", metavar="A,B", multiple=True, help="The splits to run, or all.")
@click.option(
    "--threshold",
    "typed_thresholds",
    metavar="[KEY=]VALUE",
    multiple=True,
    help="Answers under it go to review. KEY is an arm, a question or a named threshold. Repeats.",
)
@click.option("--measure", metavar="NAME", help="What thresholds gate, such as probability.")
@click.option(
    "--swap",
    metavar="ARM:STEP=truth",
    multiple=True,
    help="Run ARM also with a step swapped for the truth, or for FILE.py:FUNCTION. Repeats.",
)
@click.option("--shuffle-options", is_flag=True, help="Shuffle options, to measure order bias.")
@click.option("--seed", metavar="N", type=int, help="Seeds splits and shuffles.  [default: 0]")
@click.option("--encoding", metavar="NAME", help="The case file's encoding, if not detected.")
@click.option("--sheet", metavar="NAME", help="The workbook's sheet, if not detected.")
@junit_option
@position_options
@run_options
def command(
    study: str | None,
    typed_options: str | None,
    typed_thresholds: tuple[str, ...],
    dry_run: bool,
    output_format: str,
    **options: Unpack[EvalOptions],
) -> int:
    """Test models on labelled cases.

    STUDY is a study file, its folder, or the name of a bundled study. With none, --cases, --text
    and --label make a study of one question. The exit status is 1 if a declared limit is missed.

    \b
    Examples:
      runner eval --cases tickets.csv --text body --label team --arms jev,haiku,keywords
      runner eval tickets --simulate
      runner eval --positions my-match --arms python-atomic,haiku,search
    """
    if typed_options is not None:
        options["options"] = comma_separated(typed_options)
    options["threshold"], options["thresholds"] = thresholds_typed(typed_thresholds)
    return finish(evaluate(study, dry_run=dry_run, **options), output_format)
