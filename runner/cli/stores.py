"""The commands that look after a store, or read several of its runs."""

import sys
from typing import Any

import click

import runner
from runner.api.stored import run_named, store_at
from runner.api.stores import OpenStore, open_store
from runner.cli.flags import command, format_option, store_option
from runner.cli.output import present, say
from runner.output import figures
from runner.output.display import write
from runner.output.document import Section
from runner.output.tables import FOR_PEOPLE, Table
from specs.errors import UserError, shortened


@command(lambda: OpenStore.edit)
@click.argument("run", required=False)
@store_option
@format_option
def runs_command(
    run: str | None, store_path: str | None, output_format: str, **keywords: Any
) -> None:
    """List the store's runs, or just RUN, with progress and spend. Times are UTC.

    \b
    Examples:
      runner runs
      runner runs latest --rename pilot --note "before the new wording"
    """
    store, rename = open_store(store_path), keywords.get("rename")
    if run:
        run = run_named(store_at(store_path), run)
        if rename is not None:
            say(*store.dependents(run, renaming=True), f"Renaming {run} to {rename}.")
        store.edit(run, **keywords)
    elif keywords:
        raise UserError("name the run, as in runner runs latest --note TEXT")
    runs = [each for each in store.runs() if not run or each.run == (rename or run)]
    rows = [vars(each) | {"cost_usd": figures.dollars(each.cost_usd)} for each in runs]
    if output_format in FOR_PEOPLE:
        unused = [
            name for name in ("pending", "note", "lost") if not any(row[name] for row in rows)
        ]
        rows = [{name: row[name] for name in row if name not in unused} for row in rows]
    write(Section.of(Table.of("", rows)), output_format)


@command(lambda: runner.tune)
@click.argument("run")
def tune_command(run: str, **keywords: Any) -> None:
    """Change RUN (or `latest`) while it is live in another terminal.

    \b
    Examples:
      runner tune night --rpm 600 --budget 20
      runner tune night --pause
    """
    runner.tune(run, **keywords)
    say(f"Run {run} has taken the change.")


@command()
@click.argument("run")
@click.option("--yes", "-y", "is_confirmed", is_flag=True, help="Do not ask first.")
@store_option
def delete_command(run: str, is_confirmed: bool, store_path: str | None) -> None:
    """Remove RUN from the store, with all of its text and its paid answers, for good.

    \b
    Example:
      runner delete pilot
    """
    store, run = open_store(store_path), run_named(store_at(store_path), run)
    for line in store.dependents(run):
        say(line)
    if not is_confirmed:
        if not sys.stdin.isatty():
            raise UserError(f"there is no terminal to ask in: add --yes to delete run {run!r}")
        click.confirm(f"Delete run {run!r} for good?", abort=True, err=True)
    store.delete(run)
    say(f"Deleted run {run}.")


@command()
@store_option
def check_command(store_path: str | None) -> int:
    """Read every record of a store, and repair what can be repaired.

    The exit status is 1 if anything is lost.

    \b
    Example:
      runner check --store results
    """
    found = open_store(store_path).check()
    present(found, "table")
    return 0 if found.passed else 1


# A query may begin with a `--` comment.
@command(context_settings={"ignore_unknown_options": True})
@click.argument("query")
@store_option
@format_option
def sql_command(query: str, store_path: str | None, output_format: str) -> None:
    """Run a DuckDB QUERY over the store's views. `-` reads it from standard input.

    \b
    Examples:
      runner sql "FROM win_rates"
      runner sql "SHOW TABLES"
      runner sql "SELECT run, model, p95_ms FROM latency" --format csv
    """
    with open_store(store_path).stream(sys.stdin.read() if query == "-" else query) as rows:
        write(Section.of(Table("", rows.columns, rows)), output_format)
    if simulated := rows.simulated_runs:
        say(f"Note: the results of these runs are simulated: {shortened(simulated)}")


@command(lambda: OpenStore.report)
@click.argument("runs", nargs=-1, metavar="[RUN]...")
@store_option
def report_command(store_path: str | None, **keywords: Any) -> None:
    """Write a report of each RUN, or of the newest: the finding, then its charts and tables.

    The HTML is one file that opens with no network. It holds the text of cases, requests and
    replies, unless the study is sensitive. Markdown has only the words and tables.

    \b
    Examples:
      runner report
      runner report night-1 night-2 --output nights.html
      runner report night-1 --format markdown
    """
    report = open_store(store_path).report(**keywords)
    if report.path:
        click.echo(report)
    else:
        sys.stdout.buffer.write(report.text.encode())


@command(lambda: OpenStore.export)
@click.argument("target", required=False)
@store_option
def export_command(store_path: str | None, **keywords: Any) -> None:
    """Write results to TARGET, in a form that needs neither the store nor this program.

    DuckDB is one file with every view and macro. Parquet and CSV are a folder with a file for each
    view that has rows, or one file for one --view. Transcripts are Othello games, one to a line.

    \b
    Examples:
      runner export night.duckdb --run night
      runner export tables --format csv
      runner export games.parquet --view games
    """
    exported = open_store(store_path).export(**keywords)
    mark = ", with simulated results" if exported.simulated else ""
    say(f"Wrote {exported.path}{mark}")
