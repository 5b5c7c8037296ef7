"""`runner import games`."""

from pathlib import Path

import click

from runner.api.importing import import_games
from runner.cli.options import format_option, store_option
from runner.cli.output import present, say


@click.command("games")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--run", metavar="NAME", help="The new run's name. Otherwise one is generated.")
@click.option("--skip-illegal", is_flag=True, help="Import the legal games, and list the others.")
@click.option("--encoding", metavar="NAME", help="The file's encoding, if it is not detected.")
@click.option("--sheet", metavar="NAME", help="The sheet of a workbook.")
@store_option
@format_option
def command(
    file: Path,
    run: str | None,
    skip_illegal: bool,
    encoding: str | None,
    sheet: str | None,
    store_path: Path | None,
    output_format: str,
) -> int:
    """Import Othello games that were played elsewhere.

    FILE is a table with a `moves` column (f5d6c3..., passes unwritten) and, if you have them,
    `id`, `black` and `white`. It may also be plain text with one game a line. Every game is
    replayed: one that stops early is unfinished, and an illegal move stops the import.

    \b
    Example:
      runner import games games.csv --run club
    """
    imported = import_games(
        file, run=run, skip_illegal=skip_illegal, encoding=encoding, sheet=sheet, store=store_path
    )
    for row, fault in imported.skipped.items():
        say(f"skipped row {row}: {fault}")
    present(imported, output_format)
    return 0
