"""`runner import`."""

import click

from runner.cli import import_games, import_labels, import_results, import_run


@click.group("import")
def group() -> None:
    """Bring in answers, labels, games or runs that were recorded elsewhere.

    \b
    Examples:
      runner import results answers.csv --column answer=predicted
      runner import games games.csv
    """


group.add_command(import_games.command, "games")
group.add_command(import_labels.command, "labels")
group.add_command(import_results.command, "results")
group.add_command(import_run.command, "run")
command: click.Command = group
