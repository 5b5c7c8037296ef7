"""`runner init`: write a small working study, or copy a bundled one."""

import os
import shlex
import shutil
from pathlib import Path

import click

from runner.bundled import STARTER, bundled
from specs.errors import UserError, unknown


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
    if source is not None and source not in bundled():
        raise unknown("bundled study", source, bundled())
    original = bundled()[source].parent if source else STARTER
    # A copy is made to be edited, so it starts unfrozen.
    left_out = shutil.ignore_patterns("__pycache__", "*.lock")
    try:
        if name.exists() and (not name.is_dir() or any(name.iterdir())):
            raise UserError(f"{name} already exists: choose another name")
        shutil.copytree(
            original, name, ignore=left_out, copy_function=shutil.copyfile, dirs_exist_ok=True
        )
    except OSError as error:
        raise UserError(f"cannot write {name}: {error.strerror or error}") from None
    files = sorted(path.name for path in name.iterdir())
    program = os.environ.get("RUNNER_COMMAND", "runner")
    click.echo(f"Wrote {name}: {', '.join(files)}")
    click.echo(f"Try it with no key: {shlex.join([program, 'eval', str(name), '--simulate'])}")
    return 0
