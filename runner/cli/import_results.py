"""`runner import results`."""

from collections.abc import Sequence
from pathlib import Path

import click

from db.store import Store
from runner.cli.options import format_option, store_option
from runner.cli.output import reading, show
from runner.report.summary import operations
from runner.report.summary.study import summarise_run
from runner.runs.records import imported_run
from runner.work.imported.columns import FIELDS, ResultsFile
from runner.work.imported.pricing import Pricing
from runner.work.imported.recording import Recording
from runner.work.imported.results import gather
from specs.errors import UserError, unknown
from specs.files.catalog import load_catalog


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
    probabilities, split, cohort, slice, repeat, question, label_set, latency_ms or latency_s,
    and cost_usd or a model with input_tokens and output_tokens. An empty answer is an error,
    and stays in the denominator. All the files go into one run.

    \b
    Example:
      runner import results jev.jsonl gpt.jsonl --column answer=predicted --run claims
    """
    renamed = _renamed(columns)
    opened = [ResultsFile(path, renamed, encoding, sheet) for path in files]
    for field, name in renamed.items():
        if name and not any(field in file.renamed for file in opened):
            opened[0].rows.column(name)  # raises, and lists the columns
    chosen = {arm or None: name for arm, _, name in (each.rpartition("=") for each in models)}
    pricing = Pricing(load_catalog(models_file), chosen)
    results = gather(opened, _default_arms(opened, arms))
    recording = Recording(results, pricing, review)
    with imported_run(Store(store_path), run, total=len(results.replies)) as journal:
        recording.write(journal)
    with reading(store_path) as database:
        parts = [summarise_run(database, journal.run), operations.summarise(database, journal.run)]
    notes = [note for part in parts for note in part.notes]
    if unused := dict.fromkeys(column for file in opened for column in file.unused_columns):
        notes.append(f"Columns left out (--column maps them): {', '.join(list(unused)[:20])}.")
    notes.append(f"Imported {results.rows:,} rows as run {journal.run}.")
    show([table for part in parts for table in part.tables], output_format, notes)
    return 0


def _renamed(columns: Sequence[str]) -> dict[str, str]:
    renamed = {}
    for pair in columns:
        field, equals, name = (part.strip() for part in pair.partition("="))
        if not equals:
            raise UserError(f"--column {pair}: write FIELD=NAME, such as answer=predicted")
        key = field.lower()
        key = next((known for known, others in FIELDS.items() if key in others), key)
        if key not in FIELDS:
            if name.lower() in FIELDS:
                raise UserError(f"--column {pair} is the wrong way round: write {name}={field}")
            raise unknown("--column field", field, FIELDS)
        renamed[key] = name
    return renamed


def _default_arms(files: Sequence[ResultsFile], arms: Sequence[str]) -> list[str | None]:
    if not all(map(str.strip, arms)):
        raise UserError("--arm needs a name")
    if not arms:
        return [None if "arm" in file.places else file.path.stem for file in files]
    if len(arms) not in (1, len(files)):
        raise UserError(f"give --arm once, or once for each of the {len(files)} files")
    if all("arm" in file.places for file in files):
        raise UserError("the rows name their own arms: drop --arm, or add --column arm=")
    return [arms[index % len(arms)].strip() for index in range(len(files))]
