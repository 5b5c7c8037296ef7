"""Files of games or openings: a table with a `moves` column, or one transcript a line."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from games.rules import IllegalMove, parse_moves
from specs.errors import UserError
from specs.tables.cells import fold
from specs.tables.tabular import Rows, read_rows
from specs.tables.text_file import TextFile

_COLUMNS = {
    "moves": ("moves", "transcript", "opening"),
    "id": ("id", "game_id", "game"),
    "black": ("black_player", "black_name", "black"),
    "white": ("white_player", "white_name", "white"),
}
_MAX_TITLE_LINES = 20
_STARTS_WITH_A_MOVE = re.compile(r"[\W\d]*[a-h][1-8]", re.IGNORECASE)
_TABLE_OR_JSON = re.compile(
    rf"^[\[{{]|(^|[,;|\t])\W*({'|'.join(_COLUMNS['moves'])})\W*($|[,;|\t])", re.IGNORECASE
)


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
    if start := _start_of_plain_list(path, encoding):
        yield from (game for game in _plain_list(path, encoding) if game.row >= start)
        return
    rows = read_rows(path, needed=[*chain(*_COLUMNS.values())], encoding=encoding, sheet=sheet)
    columns = {
        field: found for field, names in _COLUMNS.items() if (found := _first_of(rows, names))
    }
    if "moves" not in columns:
        rows.column("moves")
    if first := next(iter(rows), None):
        black, white = (_text(first.values.get(columns.get(s, ""))) for s in ("black", "white"))
        if _are_scores(black, white):
            del columns["black"], columns["white"]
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


def _are_scores(black: str, white: str) -> bool:
    return black.isdecimal() and white.isdecimal() and float(black) + float(white) == 64


def _plain_list(path: Path, encoding: str | None) -> Iterator[WrittenGame]:
    for number, line in enumerate(TextFile.open(path, encoding).lines(), 1):
        if moves := line.partition("#")[0].strip().strip('",;'):
            yield WrittenGame(number, moves)


def _start_of_plain_list(path: Path, encoding: str | None) -> int | None:
    """The first row under any title. None if the file is not one transcript a line."""
    # Whatever is wrong with a file that is not such a list, the table reader explains.
    with suppress(UserError, OSError):
        start = None
        for line in islice(_plain_list(path, encoding), _MAX_TITLE_LINES) if path.is_file() else ():
            if _TABLE_OR_JSON.search(line.moves):
                break
            if start is None and _STARTS_WITH_A_MOVE.match(line.moves):
                start = line.row
            with suppress(IllegalMove):
                if parse_moves(line.moves):
                    return start or line.row
    return None
