"""The commands that read a run, and make no calls."""

from collections.abc import Sequence
from functools import wraps
from typing import Any

import click

import runner
from runner.api.result import Result, open_run
from runner.cli.flags import Body, Declaration, FunctionOf, command, format_option, store_option
from runner.cli.output import present, say
from runner.cli.streams import stdout_diverted
from specs.errors import UserError

_NOT_DONE = {"stopped": 3, "interrupted": 130}


def command_on_a_run(method: FunctionOf, *, first: Sequence[str] = ()) -> Declaration:
    """A `command` that takes [RUN], --store and --format. Its body is given the run, opened."""

    def declare(body: Body) -> Any:
        @command(method, first=first)
        @click.argument("run", required=False)
        @store_option
        @format_option
        @wraps(body)
        def with_the_run(run: str | None, store_path: str | None, **keywords: Any) -> int | None:
            return body(open_run(run, store=store_path), **keywords)

        return with_the_run

    return declare


@command_on_a_run(
    lambda: Result.verdict,
    first=("replace", "policy", "margin", "max_error", "agreement", "min_recall", "volume"),
)
def verdict_command(run: Result, output_format: str, **keywords: Any) -> int:
    """Say whether a cheaper policy can replace an arm of RUN: yes, no or undecided.

    It tests policies from the most cautious to the cheapest, and gives the last that passes every
    check. It makes no calls. RUN defaults to the newest. The exit status is 0 only for yes.

    \b
    Examples:
      runner verdict pilot --replace haiku --volume 200000
      runner verdict pilot --replace person --person-accuracy 0.93 --hourly-rate 30
      runner verdict pilot --max-error 0.02 --min-recall fraud=0.9
      runner verdict pilot --replace haiku --agreement 0.98
    """
    found = run.verdict(**keywords)
    present(found, output_format)
    return 0 if found.passed else 1


@command_on_a_run(lambda: Result.calibrate)
def calibrate_command(run: Result, output_format: str, **keywords: Any) -> int:
    """Show what each threshold accepts in RUN, or choose thresholds by a rule.

    It makes no calls. RUN defaults to the newest. With a rule, --out writes the thresholds to a
    file, which a study's arm loads as thresholds_file. The exit status is then 1 if the rule gave
    no threshold at all.

    \b
    Examples:
      runner calibrate pilot
      runner calibrate pilot --max-error 0.05 --out thresholds.toml
      runner calibrate pilot --margin 0.05 --floor 0.8
    """
    found = run.calibrate(**keywords)
    present(found, output_format)
    return 1 if "out" in keywords and found.path is None else 0


@command_on_a_run(lambda: Result.route)
def route_command(run: Result, output_format: str, **keywords: Any) -> None:
    """See what routing cases between the arms of RUN would have done.

    It makes no calls. With no --policy, it tries many and prints those that nothing beats on both
    accuracy and cost. RUN defaults to the newest.

    \b
    Examples:
      runner route pilot
      runner route pilot --policy 'jev if confidence >= 0.8 else haiku'
      runner route pilot --policy 'jev and haiku agree else person' \\
          --hourly-rate 1500 --currency JPY --per-usd 150
    """
    found = run.route(**keywords)
    if found.snippet:
        click.echo(found.snippet, nl=False)
    else:
        present(found, output_format)


@command(lambda: Result.compare)
@click.argument("run_a")
@click.argument("run_b")
@click.argument("later", nargs=-1)
@store_option
@format_option
def compare_command(
    run_a: str,
    run_b: str,
    later: tuple[str, ...],
    store_path: str | None,
    output_format: str,
    **keywords: Any,
) -> int:
    """Compare RUN_B with RUN_A on the cases that both decided.

    It says what was held fixed and what varied, gives the paired result, and lists the cases that
    flipped. With more runs, it gives one table of rounds, each against RUN_A.

    \b
    Example:
      runner compare before after --fail-on-regression --tolerance 0.01
    """
    given = keywords.keys()
    if given & {"tolerance", "significant"} and not given & {"fail_on_regression", "junit"}:
        raise UserError("--tolerance and --significant need --fail-on-regression")
    found = open_run(run_a, store=store_path).compare(run_b, *later, **keywords)
    present(found, output_format)
    return 1 if found.gates and not found.passed else 0


@command_on_a_run(lambda: Result.errors, first=("groups", "prices", "no_answer"))
def errors_command(run: Result, output_format: str, **keywords: Any) -> None:
    """Count each direction of error in RUN, and price it.

    With two labels or two groups, it gives the price at which the best arm changes. RUN defaults
    to the newest.

    \b
    Example:
      runner errors pilot --group plan=needs_planning --group 'start=*' --price plan:start=3
    """
    present(run.errors(**keywords), output_format)


@command_on_a_run(lambda: Result.judges)
def judges_command(run: Result, output_format: str, **keywords: Any) -> None:
    """Score the arms of RUN under each label set, where the sets agree, and on each split.

    It gives the judges' agreement and Cohen's kappa, and says when a ranking flips or a gap is
    within the noise. RUN defaults to the newest.

    \b
    Example:
      runner judges pilot --question tier --label-sets opus,sonnet
    """
    present(run.judges(**keywords), output_format)


@command_on_a_run(lambda: Result.sheet)
def sheet_command(run: Result, output_format: str, **keywords: Any) -> int:
    """Print a study's result sheet and its verdict. RUN defaults to the latest.

    The exit status is 1 unless every declared limit is met. CSV and JSON give every column of
    the view `sheet`.

    \b
    Examples:
      runner sheet pilot
      runner sheet pilot --dispositions reviewed.csv --bill jev=0.42
    """
    sheet = run.sheet(**keywords)
    present(sheet, output_format)
    return 0 if sheet.passed else 1


@command_on_a_run(lambda: Result.grade)
def grade_command(run: Result, output_format: str, **keywords: Any) -> int:
    """Solve the endgames of RUN exactly, and store the discs that each move lost.

    RUN is a played or imported run, by default the newest. No model is called. The same command
    goes on after an interruption, and a larger --empties solves only what is new.

    \b
    Example:
      runner grade my-run --empties 14
    """
    try:
        grades = run.grade(**keywords)
    except KeyboardInterrupt:
        say("interrupted: what is solved is kept, and the same command goes on")
        return 130
    say(f"run {grades.run}: solved {grades.solved:,} new positions")
    present(grades, output_format)
    return 0


@command_on_a_run(lambda: Result.drift)
def drift_command(run: Result, output_format: str, **keywords: Any) -> int:
    """Say whether a policy at work still behaves as it did when it was measured.

    RUN is an applied file, a service's log or an import, and needs no labels. The exit status is 1
    for a change that is both clear and large enough to matter.

    \b
    Example:
      runner drift live --by day
    """
    found = run.drift(**keywords)
    present(found, output_format)
    return 1 if found.drifted else 0


@command_on_a_run(lambda: Result.ship)
def ship_command(run: Result, output_format: str, **keywords: Any) -> None:
    """Write a policy that RUN measured as a folder, to commit and to put to work.

    The folder has the wording, code, thresholds and model versions, with the evidence. It holds no
    key. `runner apply` and runner.load_policy run it. RUN defaults to the newest.

    \b
    Example:
      runner ship pilot --output support-policy
    """
    with stdout_diverted():
        found = run.ship(**keywords)
    present(found, output_format)


@command(lambda: runner.learn)
@click.argument("log", metavar="[RUN]", required=False)
@format_option
def learn_command(output_format: str, **keywords: Any) -> int:
    """Learn a free local model from a log of answers, test it, and on a yes ship it.

    The log is a table, or a RUN: an import, an apply or a service's log. It makes no calls. The
    exit status is 0 only for yes.

    \b
    Examples:
      runner learn --cases log.csv --text body --answer team --match haiku --output support
      runner learn live --output support-2
    """
    found = runner.learn(**keywords)
    present(found, output_format)
    return _NOT_DONE.get(found.result.status, 0 if found.passed else 1)
