"""Opening the store for a command, and printing its results."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from db.database import Database
from db.store import Store
from runner.output.summary import SIMULATED
from runner.output.tables import Table, markdown_text, printable, write_tables


@contextmanager
def reading(store_path: Path | None) -> Iterator[Database]:
    store = Store(store_path, create=False)
    store.tidy()
    with store.database() as database, database.steady():
        yield database


def show(
    tables: Sequence[Table],
    output_format: str,
    notes: Sequence[str] = (),
    simulated: bool = False,
) -> None:
    """In formats for programs, notes go to stderr, and every simulated row says that it is."""
    for_people = output_format in ("table", "markdown")
    if not for_people:
        tables = [Table.of(each.title, each.records) if each.records else each for each in tables]
    if simulated:
        tables = [_marked(table, for_people) for table in tables]
        notes = [*notes, SIMULATED]
    write_tables(tables, output_format, sys.stdout)
    if not for_people:
        sys.stderr.writelines(f"{printable(note)}\n" for note in notes)
    elif output_format == "markdown":
        sys.stdout.writelines(f"\n{markdown_text(note)}\n" for note in notes)
    elif notes:
        sys.stdout.write("\n" * bool(tables) + "".join(f"{printable(note)}\n" for note in notes))


def _marked(table: Table, for_people: bool) -> Table:
    if for_people:
        return Table(f"{table.title} (simulated)".strip(), table.columns, table.rows)
    if "simulated" in table.columns:
        return table
    return Table(table.title, [*table.columns, "simulated"], ([*row, True] for row in table.rows))
