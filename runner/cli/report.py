"""`runner report`."""

import sys
from pathlib import Path

import click

from runner.api.reports import ReportFormat
from runner.api.stores import open_store
from runner.cli.options import store_option


@click.command("report")
@click.argument("runs", nargs=-1, metavar="[RUN]...")
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="The file to write, or - for standard output.  [default: report-RUN.html, or standard "
    "output for Markdown]",
)
@click.option(
    "--format",
    "report_format",
    type=click.Choice(["html", "markdown"], case_sensitive=False),
    help="What to write.  [default: markdown if the file ends in .md, else html]",
)
@click.option("--everything", is_flag=True, help="Include every case and game, however large.")
@store_option
def command(
    runs: tuple[str, ...],
    output: Path | None,
    report_format: ReportFormat | None,
    everything: bool,
    store_path: Path | None,
) -> int:
    """Write a report of each RUN, or of the newest: the finding, then its charts and tables.

    The HTML is one file that opens with no network. It holds the text of cases, requests and
    replies, unless the study is sensitive. Markdown has only the words and tables.

    \b
    Examples:
      runner report
      runner report night-1 night-2 --output nights.html
      runner report night-1 --format markdown
    """
    report = open_store(store_path).report(
        output, runs=runs, format=report_format, everything=everything
    )
    if report.path:
        click.echo(report)
    else:
        sys.stdout.buffer.write(report.text.encode())
    return 0
