import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from db import schema
from runner.cli.options import format_option, store_option
from runner.cli.output import reading, show
from runner.output.tables import Table
from specs.errors import UserError, unknown


# A query may begin with a `--` comment.
@click.command("sql", context_settings={"ignore_unknown_options": True})
@click.argument("query")
@store_option
@format_option
def command(query: str, store_path: Path | None, output_format: str) -> int:
    """Run a DuckDB QUERY over the store's views. `-` reads it from standard input.

    \b
    Examples:
      runner sql "FROM win_rates"
      runner sql "SHOW TABLES"
      runner sql "SELECT run, model, p95_ms FROM latency" --format csv
    """
    import duckdb

    query = sys.stdin.read() if query == "-" else query
    with reading(store_path) as database:
        simulated = database.value("SELECT list(run ORDER BY run) FROM runs WHERE simulated") or []
        try:
            if not duckdb.extract_statements(query):
                raise UserError('the query is empty: try runner sql "SHOW TABLES"')
            result = database.execute(query)
            columns = [column[0] for column in result.description or ()]
            seen: set[str] = set()
            rows = _rows(result, columns, seen)
            show([Table("", columns, rows)], output_format)
        except duckdb.Error as error:
            raise _explained(error) from error
    if "run" in columns:
        simulated = [run for run in simulated if run in seen]
    if simulated and schema.reads_a_table(query):
        names = ", ".join(simulated[:5]) + ", ..." * (len(simulated) > 5)
        click.echo(f"Note: the results of these runs are simulated: {names}", err=True)
    return 0


def _rows(result: Any, columns: list[str], runs_seen: set[str]) -> Iterator[tuple[Any, ...]]:
    while batch := result.fetchmany(1024):
        if "run" in columns:
            runs_seen.update(str(row[columns.index("run")]) for row in batch)
        yield from batch


def _explained(error: Exception) -> UserError:
    message = str(error).split("\n\nLINE")[0]
    # DuckDB's own suggestion knows only the views that have been built so far.
    if message.startswith("Catalog Error: Table with name "):
        return unknown("view", message.split()[5].strip('"'), schema.public_views())
    return UserError(message)
