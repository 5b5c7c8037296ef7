from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from runner.cli.options import Count, resume_options
from specs.errors import UserError

if TYPE_CHECKING:
    from runner.cli.launch import Launch


@click.command("resume")
@click.argument("name", metavar="RUN")
@click.option("--games", metavar="N", type=Count(1), help="Extend every match to this many games.")
@resume_options
def command(name: str, games: int | None, launch: "Launch") -> int:
    """Go on with RUN (or `latest`), sending only what is left.

    It keeps the run's settings, except those given here.

    \b
    Example:
      runner resume night --budget 20
    """
    from runner.cli.output import reading
    from runner.runs.records import RunRecord, find_run
    from runner.work.jobs import load_works

    with reading(launch.store_path) as database:
        row = find_run(database, name)
    record = RunRecord.stored(row)
    if any(work.get("by_person") for work in record.works):
        raise UserError(f"run {row['run']!r} is a person's: go on with `runner label --run`")
    launch.run = row["run"]
    launch.fallback = msgspec.to_builtins(record.settings)
    specs = [(work["kind"], work["spec"]) for work in record.works]
    works = load_works(specs, Path.cwd(), launch.catalog, launch.store_path, games=games)
    return launch(works, kind=record.kind)
