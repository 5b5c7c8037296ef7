"""`runner models`: what is configured, and what could be called now."""

import os
from pathlib import Path
from typing import Any

import click

from runner.cli.options import format_option
from runner.cli.output import show
from runner.output.tables import Shown, Table
from runner.providers import open_provider
from runner.providers.endpoint import key_variable
from specs.errors import UserError
from specs.files.catalog import load_catalog
from specs.model import Model

_NOTES = (
    "Prices are US dollars per million tokens; limits are per minute, and 0 is no limit.",
    "Any jev-* id, systemone/ID, anthropic/ID and openai/ID is a name too.",
)


@click.command()
@click.argument("names", nargs=-1)
@click.option(
    "--models-file",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Your own models and changes to the bundled ones. [default: ./models.toml, if present]",
)
@format_option
def command(names: tuple[str, ...], models_file: Path | None, output_format: str) -> int:
    """List models with their prices and limits, and whether each one's key is set.

    NAMES narrows the list, and may name any model that a run can. Nothing is sent, and no key
    is printed.

    \b
    Examples:
      runner models
      runner models jev-1.13.0 openai/llama3 --format json
    """
    catalog = load_catalog(models_file)
    models = [catalog.get(name) for name in names] or catalog.listed()
    rows, problems = [], []
    for model in models:
        access, problem = _access(model)
        rows.append(_facts(model) | access)
        problems += [problem] if problem else []
    source = [f"With the changes in {catalog.user_file}."] if catalog.user_file else []
    show([Table.of("", rows)], output_format, [*_NOTES, *source, *dict.fromkeys(problems)])
    return 0


def _facts(model: Model) -> dict[str, Any]:
    price = model.price
    return {
        "model": model.name,
        "provider": model.provider,
        "id": model.id,
        "pinned": model.pinned,
        "input_usd": price and price.input,
        "output_usd": price and price.output,
        "price_date": price and price.as_of,
        "rpm": _limit(model.rpm),
        "input_tpm": _limit(model.input_tpm),
        "output_tpm": _limit(model.output_tpm),
        "concurrency": model.concurrency,
    }


def _limit(per_minute: float) -> Shown:
    value = int(per_minute) if per_minute % 1 == 0 else per_minute
    return Shown(value, f"{value:,}")


def _access(model: Model) -> tuple[dict[str, Any], str | None]:
    """The key's columns, and whatever but a missing key would keep the model from a run."""
    variable, key, problem = model.key_variable, "unknown", None
    try:
        variable = key_variable(model)
        key = "not needed" if not variable else "set" if os.environ.get(variable) else "missing"
        if key != "missing":
            open_provider(model)
    except UserError as error:
        problem = str(error)
    return {"key_variable": variable, "key": key}, problem
