"""`runner import games`."""

from pathlib import Path

import click

from db.store import Store
from games.game_files import read_games
from runner.cli.options import format_option, store_option
from runner.cli.output import reading, show
from runner.output.tables import printable
from runner.report.summary.matches import summarise
from runner.runs.records import imported_run
from runner.work.othello.transcripts import faults, record_games
from specs.errors import UserError

_MAX_ROWS_NAMED = 5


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
    rows, illegal = 0, {}
    for row, fault in faults(read_games(file, encoding=encoding, sheet=sheet)):
        rows += 1
        if fault:
            illegal[row] = f"row {row}: {fault}"
    if illegal and (not skip_illegal or len(illegal) == rows):
        named = "; ".join(list(illegal.values())[:_MAX_ROWS_NAMED])
        more = len(illegal) - _MAX_ROWS_NAMED
        rest = f"; and {more:,} more rows" if more > 0 else ""
        skip = ", or add --skip-illegal" if len(illegal) < rows else ""
        raise UserError(f"{file} {named}{rest}. Nothing was imported: mend the file{skip}")
    if not rows:
        raise UserError(f"{file} has no games: write one a row, such as f5d6c3")

    total = rows - len(illegal)
    with imported_run(Store(store_path), run, total=total) as journal:
        games = read_games(file, encoding=encoding, sheet=sheet)
        record_games((game for game in games if game.row not in illegal), journal)
    for fault in illegal.values():
        click.echo(printable(f"skipped {fault}"), err=True)
    with reading(store_path) as database:
        summary = summarise(database, journal.run)
    imported = f"Imported {total:,} of {rows:,} games as run {journal.run}."
    show(summary.tables, output_format, notes=[*summary.notes, imported])
    return 0
