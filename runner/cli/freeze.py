"""`runner freeze`."""

from pathlib import Path

import click

from runner.api.studies import freeze
from runner.cli.output import say


@click.command()
@click.argument("study")
@click.option("--check", is_flag=True, help="Write nothing. Exit 1 unless frozen and unchanged.")
@click.option("--again", is_flag=True, help="Replace a lock that the study no longer matches.")
@click.option(
    "--models-file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Models to add or override.  [default: models.toml]",
)
def command(study: str, check: bool, again: bool, models_file: Path | None) -> int:
    """Lock a study's cases, labels, questions, code, thresholds, versions and limits.

    The lock is a file beside the study. The test split then runs only while they match it.

    \b
    Example:
      runner freeze support/study.toml
    """
    state = freeze(study, check=check, again=again, models_file=models_file)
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
