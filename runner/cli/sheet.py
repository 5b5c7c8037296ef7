"""`runner sheet`."""

from dataclasses import replace
from pathlib import Path

import click

from runner.api.result import open_run
from runner.cli.options import format_option, store_option
from runner.cli.output import present
from runner.output.tables import Table
from runner.report.document import Exhibit
from runner.report.text import write


@click.command()
@click.argument("run", required=False)
@click.option("--study", metavar="NAME", help="One study of a run that has several.")
@click.option("--slices/--no-slices", default=True, help="Show a row for each slice.")
@click.option(
    "--dispositions",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Add what people decided: case_id, disposition, and optionally minutes, arm, question.",
)
@click.option("--minutes", metavar="[ARM=]N", multiple=True, help="Add an arm's reviewer minutes.")
@click.option("--bill", metavar="[ARM=]USD", multiple=True, help="Add an arm's actual bill.")
@store_option
@format_option
def command(
    run: str | None,
    study: str | None,
    slices: bool,
    dispositions: Path | None,
    minutes: tuple[str, ...],
    bill: tuple[str, ...],
    store_path: Path | None,
    output_format: str,
) -> int:
    """Print a study's result sheet and its verdict. RUN defaults to the latest.

    The exit status is 1 unless every declared limit is met. CSV and JSON give every column of
    the view `sheet`.

    \b
    Examples:
      runner sheet pilot
      runner sheet pilot --dispositions reviewed.csv --bill jev=0.42
    """
    sheet = open_run(run, store=store_path).sheet(
        study=study, slices=slices, dispositions=dispositions, minutes=minutes, bill=bill
    )
    if output_format in ("csv", "json"):
        whole = Exhibit("Sheet", table=Table.of("Sheet", sheet.rows))
        write(replace(sheet.summary(), exhibits=[whole]), output_format)
    else:
        present(sheet, output_format)
    return 0 if sheet.passed else 1
