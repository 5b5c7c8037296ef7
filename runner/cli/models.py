"""`runner models`."""

from pathlib import Path

import click

from runner.api.models import list_models
from runner.cli.options import format_option
from runner.cli.output import present


@click.command()
@click.argument("names", nargs=-1)
@click.option(
    "--models-file",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Your own models and changes to the bundled ones. [default: ./models.toml, if present]",
)
@click.option("--check", is_flag=True, help="Make one tiny real call to each of NAMES.")
@format_option
def command(
    names: tuple[str, ...], check: bool, models_file: Path | None, output_format: str
) -> int:
    """List models with their prices and limits, and whether each one's key is set.

    NAMES narrows the list, and may name any model that a run can. Only --check sends anything,
    and it exits with 1 on a failure or a mismatch. No key is printed.

    \b
    Examples:
      runner models
      runner models --check jev
      runner models jev-1.13.0 openai/llama3 --format json
    """
    found = list_models(names, check=check, models_file=models_file)
    present(found, output_format)
    return 0 if found.passed else 1
