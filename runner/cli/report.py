import re
import sys
import tempfile
from pathlib import Path

import click

from runner.cli.options import store_option
from runner.cli.output import reading
from specs.errors import UserError

_MARKDOWN_SUFFIXES = (".md", ".markdown")
_SUFFIXES = (".html", ".htm", ".txt", "", *_MARKDOWN_SUFFIXES)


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
@store_option
def command(
    runs: tuple[str, ...], output: Path | None, report_format: str | None, store_path: Path | None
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
    from runner.report.build import build
    from runner.runs.records import find_run

    suffix = output.suffix.lower() if output else ""
    if suffix not in _SUFFIXES:
        raise UserError(f"a report is HTML or Markdown: end {output} in .html or .md")
    is_page = report_format == "html" if report_format else suffix not in _MARKDOWN_SUFFIXES
    with reading(store_path) as database:
        found = {row["run"]: row for row in (find_run(database, name) for name in runs or [None])}
        report = build(database, list(found.values()), browsers=is_page)
    if is_page:
        from runner.report.html import render
    else:
        from runner.report.markdown import render
    text = render(report).encode(errors="replace")
    output = output or Path(_file_name(list(found)) if is_page else "-")
    if str(output) == "-":
        sys.stdout.buffer.write(text)
        return 0
    _write(output, text)
    mark = ", simulated" if report.notice else ""
    click.echo(f"Wrote {output} ({len(text) / 1e6:.2f} MB{mark})")
    return 0


def _file_name(runs: list[str]) -> str:
    name = re.sub(r"[^\w.-]+", "-", runs[0])[:60]
    return f"report-{name}{f'-and-{len(runs) - 1}-more' * (len(runs) > 1)}.html"


def _write(path: Path, text: bytes) -> None:
    """The file appears whole or not at all, since a live run's report is often rewritten."""
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(text)
            return
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".report-") as folder:
            draft = Path(folder) / "draft"
            draft.write_bytes(text)
            draft.replace(path)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}. Give another --output") from error
