from pathlib import Path

import click

from db.store import Store
from runner.cli.options import format_option, store_option
from runner.cli.output import reading, show
from runner.output import figures
from runner.output.tables import Table

_RUNS = """
    SELECT run, kind, status, simulated, started_at, done, total, cost_usd, reason FROM runs
    LEFT JOIN (SELECT run, sum(cost_usd) AS cost_usd FROM costs GROUP BY run) USING (run)
    ORDER BY started_at"""


@click.command("runs")
@store_option
@format_option
def command(store_path: Path | None, output_format: str) -> int:
    """List the store's runs, with their progress and spend. Times are UTC.

    \b
    Example:
      runner runs --format json
    """
    store = Store(store_path, create=False)
    with reading(store_path) as database:
        rows = database.rows(_RUNS)
    for row in rows:
        row["cost_usd"] = figures.dollars(row["cost_usd"])
        # The view can only guess from the last sign of life, whereas the lock knows.
        if store.is_live(row["run"]):
            row["status"] = "running"
        elif row["status"] == "running":
            row["status"] = "interrupted"
    show([Table.of("", rows)], output_format)
    return 0
