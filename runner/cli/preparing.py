"""The commands that come before a run, and need no store."""

from typing import Any

import click

import runner
from runner.cli.flags import command, format_option
from runner.cli.output import present, say
from runner.output.commands import command_line


@command(lambda: runner.init_study)
@click.argument("name")
def init_command(**keywords: Any) -> None:
    """Write a study in the new folder NAME, ready to run and to edit.

    \b
    Examples:
      runner init support
      runner init my-returns --from returns
    """
    folder = runner.init_study(**keywords)
    click.echo(f"Wrote {folder}: {', '.join(sorted(path.name for path in folder.iterdir()))}")
    click.echo(f"Try it with no key: {command_line('eval', str(folder), '--simulate')}")


@command(lambda: runner.freeze)
@click.argument("study")
def freeze_command(**keywords: Any) -> int:
    """Lock a study's cases, labels, questions, code, thresholds, versions and limits.

    The lock is a file beside the study. The test split then runs only while they match it.

    \b
    Example:
      runner freeze support/study.toml
    """
    state = runner.freeze(**keywords)
    if state.written:
        click.echo(
            f"Froze {state.study} in {state.lock}: {state.test_cases:,} test cases, "
            f"{state.limits} limit(s)."
        )
        for model in state.unpinned:
            say(f"warning: {model} is not pinned, so its version can still move")
    elif state.frozen:
        click.echo(f"{state.study} is unchanged since its freeze on {state.earlier_at:%Y-%m-%d}.")
    elif state.changes:
        click.echo(f"{state.study} differs from its lock in: {', '.join(state.changes)}.")
    else:
        click.echo(f"{state.study} is not frozen.")
    if state.upgrades:
        say(f"warning: since the freeze, {', '.join(state.upgrades)}")
    if state.uncovered:
        say(f"warning: this lock is too old to cover: {', '.join(state.uncovered)}. Add --again")
    if state.frozen:
        say(
            "Not locked: files that an arm reads as it runs, modules that it loads by a computed "
            "name, and installed packages, whose versions are only recorded."
        )
    return 0 if state.frozen else 1


@command(lambda: runner.plan)
@format_option
def plan_command(output_format: str, **keywords: Any) -> None:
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
    present(runner.plan(**keywords), output_format)


@command(lambda: runner.list_models)
@click.argument("names", nargs=-1)
@format_option
def models_command(output_format: str, **keywords: Any) -> int:
    """List models with their prices and limits, and whether each one's key is set.

    NAMES narrows the list, and may name any model that a run can. Only --check sends anything,
    and it exits with 1 on a failure or a mismatch. No key is printed.

    \b
    Examples:
      runner models
      runner models --check jev
      runner models jev-1.13.0 openai/llama3 --format json
    """
    found = runner.list_models(**keywords)
    present(found, output_format)
    return 0 if found.passed else 1
