"""The summary of each kind of work."""

from db.database import Database
from runner.output.summary import Summary
from runner.report.summary import matches, positions, study


def summarise(kind: str, database: Database, run: str) -> Summary:
    """The results of all of the run's work of this kind."""
    if kind == "match":
        return matches.summarise(database, run)
    if kind == "positions":
        return positions.summarise(database, run)
    return study.summarise_run(database, run)
