"""Files of games or openings: a table with a `moves` column, or one transcript a line."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from games.rules import IllegalMove, parse_moves
from specs.errors import UserError
from specs.formats.base import TextFile
from specs.tabular import Rows, fold, read_rows

_COLUMNS = {
    "moves": ("moves", "transcript", "opening"),
    "id": ("id", "game_id", "game"),
    "black": ("black_player", "black_name", "black"),
    "white": ("white_player", "white_name", "white"),
}


@dataclass(frozen=True, slots=True)
class WrittenGame:
    """One row, as text. What the file does not give is empty."""

    row: int
    moves: str
    id: str = ""
    black: str = ""
    white: str = ""


def read_games(
    path: Path, *, encoding: str | None = None, sheet: str | None = None
) -> Iterator[WrittenGame]:
    if _is_plain_list(path, encoding):
        yield from _plain_list(path, encoding)
        return
    rows = read_rows(path, needed=[*chain(*_COLUMNS.values())], encoding=encoding, sheet=sheet)
    columns = {
        field: found for field, names in _COLUMNS.items() if (found := _first_of(rows, names))
    }
    if "moves" not in columns:
        rows.column("moves")
    spellings: dict[str, str] = {}
    for row in rows:
        cells = {field: _text(row.values[column]) for field, column in columns.items()}
        for side in ("black", "white"):
            if name := cells.get(side):
                cells[side] = spellings.setdefault(fold(name), name)
        yield WrittenGame(row.number, **cells)


def _first_of(rows: Rows, names: tuple[str, ...]) -> str | None:
    return next(filter(None, map(rows.find, names)), None)


def _text(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(str, value))
    return "" if value is None else " ".join(str(value).split())


def _plain_list(path: Path, encoding: str | None) -> Iterator[WrittenGame]:
    for number, line in enumerate(TextFile.open(path, encoding).lines(), 1):
        if moves := line.partition("#")[0].strip():
            yield WrittenGame(number, moves)


def _is_plain_list(path: Path, encoding: str | None) -> bool:
    # Whatever is wrong with a file that is not such a list, the table reader explains.
    with suppress(UserError, IllegalMove, OSError):
        first = next(_plain_list(path, encoding), None) if path.is_file() else None
        return first is not None and bool(parse_moves(first.moves))
    return False
