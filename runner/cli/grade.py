"""`runner grade`."""

from pathlib import Path

import click

from db.store import Store
from games import solver
from runner.cli.options import format_option, store_option
from runner.cli.output import reading, show
from runner.runs.records import find_run
from runner.work.othello.grading import grade, quality_tables
from runner.work.othello.solving import Pool, Threads
from specs.errors import UserError

_LEGEND = (
    "n leaves out forced moves. Loss is in discs a move. The chance columns are a random choice "
    "in the same positions. A thrown win turns a winning position into a draw or a loss."
)


@click.command()
@click.argument("run", required=False)
@click.option(
    "--empties",
    type=int,
    default=solver.DEFAULT_EMPTIES,
    show_default=True,
    help=f"Grade moves made with at most this many empty squares, up to {solver.MAX_EMPTIES}.",
)
@click.option(
    "--threads",
    type=click.IntRange(1, 1024),
    help="Positions to solve at once. The default is one for each core.",
)
@click.option("--workers", type=click.IntRange(1, 1024), help="Solve in this many local processes.")
@click.option("--scheduler", metavar="ADDRESS", help="Solve on a Dask cluster.")
@store_option
@format_option
def command(
    run: str | None,
    empties: int,
    threads: int | None,
    workers: int | None,
    scheduler: str | None,
    store_path: Path | None,
    output_format: str,
) -> int:
    """Solve the endgames of RUN exactly, and store the discs that each move lost.

    RUN is a played or imported run, by default the newest. No model is called. The same command
    goes on after an interruption, and a larger --empties solves only what is new.

    \b
    Example:
      runner grade my-run --empties 14
    """
    solver.check_empties(empties)
    with reading(store_path) as database:
        found = find_run(database, run)
        name = found["run"]
        fewest = database.value("SELECT min(empties) FROM moves WHERE run = $run", run=name)
    if fewest is None:
        raise UserError(f"run {name!r} has no Othello moves: `runner runs` lists the runs")
    pool: Pool = Threads(threads)
    if workers or scheduler:
        from runner.work.othello.remote_solving import Workers

        pool = Workers(workers, scheduler)
    try:
        solved = grade(Store(store_path, create=False), name, empties, pool)
    except KeyboardInterrupt:
        click.echo("interrupted: what is solved is kept, and the same command goes on", err=True)
        return 130
    click.echo(f"run {name}: solved {solved:,} new positions", err=True)
    with reading(store_path) as database:
        tables = quality_tables(database, name, empties)
    nothing = f"No move was made with {empties} empty squares or fewer: the fewest is {fewest}."
    show(tables, output_format, [_LEGEND if tables else nothing], simulated=found["simulated"])
    return 0
