from typing import TYPE_CHECKING

import click

from runner.cli.options import Count, run_options

if TYPE_CHECKING:
    from runner.cli.launch import Launch


@click.command("batch")
@click.argument("job")
@click.option("--games", metavar="N", type=Count(1), help="Play this many games in every match.")
@run_options
def command(job: str, games: int | None, launch: "Launch") -> int:
    """Run the matches and studies of JOB together: a TOML file, or othello-900.

    \b
    Example:
      runner batch othello-900 --run night --budget 10
    """
    from runner.work.jobs import Job

    loaded = Job.read(job)
    launch.fallback = loaded.settings
    launch.run = launch.run or loaded.run
    return launch(loaded.works(launch.catalog, launch.store_path, games=games), kind="batch")
