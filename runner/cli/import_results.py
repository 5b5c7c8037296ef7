"""`runner import results`."""

from pathlib import Path

import click

from runner.api.importing import import_results
from runner.cli.options import format_option, store_option
from runner.cli.output import present
from specs.errors import UserError


@click.command("results")
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--column",
    "columns",
    metavar="FIELD=NAME",
    multiple=True,
    help="The column that holds a field, such as answer=predicted. With no NAME, ignore the field.",
)
@click.option(
    "--arm",
    "arms",
    metavar="NAME",
    multiple=True,
    help="The arm of rows that name none: once, or once for each file.  [default: the file's name]",
)
@click.option(
    "--model",
    "models",
    metavar="[ARM=]MODEL",
    multiple=True,
    help="The model whose list price turns tokens into cost, where a row has no cost.",
)
@click.option(
    "--review", metavar="LABEL", multiple=True, help="A label that means: send it to a person."
)
@click.option("--run", metavar="NAME", help="The new run's name. Otherwise one is generated.")
@click.option(
    "--models-file",
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Models to add or override, for their prices.  [default: models.toml]",
)
@click.option("--encoding", metavar="NAME", help="The files' encoding, if it is not detected.")
@click.option("--sheet", metavar="NAME", help="The sheet of a workbook.")
@store_option
@format_option
def command(
    files: tuple[Path, ...],
    columns: tuple[str, ...],
    arms: tuple[str, ...],
    models: tuple[str, ...],
    review: tuple[str, ...],
    run: str | None,
    models_file: Path | None,
    encoding: str | None,
    sheet: str | None,
    store_path: Path | None,
    output_format: str,
) -> int:
    """Import answers that another tool recorded, so that every analysis works with no key.

    Each row needs case_id, answer and label. It may have arm, confidence, probability,
    probabilities, split, cohort, slice, group, repeat, question, label_set, latency_ms or
    latency_s, and cost_usd or a model with input_tokens and output_tokens. An empty answer is an
    error, and stays in the denominator. All the files go into one run.

    \b
    Example:
      runner import results jev.jsonl gpt.jsonl --column answer=predicted --run claims
    """
    imported = import_results(
        files,
        columns=dict(map(_field_and_column, columns)),
        arms=arms,
        models={arm: model for arm, _, model in (each.rpartition("=") for each in models)},
        review=review,
        run=run,
        models_file=models_file,
        encoding=encoding,
        sheet=sheet,
        store=store_path,
    )
    present(imported, output_format)
    return 0


def _field_and_column(typed: str) -> tuple[str, str]:
    field, equals, column = typed.partition("=")
    if not equals:
        raise UserError(f"--column {typed}: write FIELD=NAME, such as answer=predicted")
    return field.strip(), column.strip()
