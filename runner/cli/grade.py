"""`runner grade`."""

from pathlib import Path

import click

from games import solver
from runner.api.result import open_run
from runner.cli.options import format_option, store_option
from runner.cli.output import present, say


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
    result = open_run(run, store=store_path)
    try:
        grades = result.grade(
            empties=empties, threads=threads, workers=workers, scheduler=scheduler
        )
    except KeyboardInterrupt:
        say("interrupted: what is solved is kept, and the same command goes on")
        return 130
    say(f"run {grades.run}: solved {grades.solved:,} new positions")
    present(grades, output_format)
    return 0
