"""`runner init`."""

from pathlib import Path

import click

from runner.api.studies import init_study
from runner.cli.output import command_line


@click.command()
@click.argument("name", type=click.Path(path_type=Path))
@click.option("--from", "source", metavar="STUDY", help="Copy this bundled study.")
def command(name: Path, source: str | None) -> int:
    """Write a study in the new folder NAME, ready to run and to edit.

    \b
    Examples:
      runner init support
      runner init my-returns --from returns
    """
    folder = init_study(name, source=source)
    click.echo(f"Wrote {folder}: {', '.join(sorted(path.name for path in folder.iterdir()))}")
    click.echo(f"Try it with no key: {command_line('eval', str(folder), '--simulate')}")
    return 0
