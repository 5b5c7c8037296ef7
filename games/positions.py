"""Othello positions in files: `.obf`, or any table that `specs.tables.tabular` reads."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from games.rules import NAMES, SQUARES, Position, parse_moves, position_after
from specs.errors import UserError
from specs.tables.cells import fold
from specs.tables.tabular import read_rows
from specs.tables.text_file import TextFile

MAX_POSITIONS = 200_000

_COLUMNS = ("id", "board", "moves", "scores", "split", "game")
_SIDE_COLUMNS = ("side", "current_player", "colour", "color", "to_move")
_BOARD_AND_SIDE = re.compile(r"((?:\S\s*){64})(\S+)")
_SCORE = re.compile(r"([a-z]\w)\s*:\s*([+-]?\s*\d{1,3})(?:\.0+)?", re.IGNORECASE)
_PASSES = ("ps", "pa")


@dataclass(slots=True)
class Problem:
    """A position to decide, with whatever is known of its answer."""

    id: str
    position: Position
    scores: dict[int, int] = field(default_factory=dict)
    """Exact scores by square: of every legal move, of some, or of none."""
    split: str | None = None
    game: str | None = None
    history: bytes | None = None
    """The squares played to reach it, if they are known."""

    @property
    def is_scored(self) -> bool:
        return len(self.scores) == self.position.legal.bit_count()


def best_moves(scores: Mapping[int, int]) -> list[str]:
    best = max(scores.values())
    return [NAMES[square] for square in sorted(scores) if scores[square] == best]


def named(scores: Mapping[int, int]) -> dict[str, int]:
    """The scores by the name of the move, best first."""
    return {NAMES[at]: scores[at] for at in sorted(scores, key=lambda at: (-scores[at], at))}


def read_problems(
    path: Path, encoding: str | None = None, sheet: str | None = None
) -> list[Problem]:
    if path.suffix.lower() == ".obf":
        return read_obf(path, encoding)
    return read_table(path, encoding, sheet)


def read_obf(path: Path, encoding: str | None = None) -> list[Problem]:
    """Lines of `BOARD SIDE; MOVE:SCORE; ...`. A position's id is its place in the file, from 1."""
    try:
        file = TextFile.open(path, encoding)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    problems: list[Problem] = []
    for number, line in enumerate(file.lines(), 1):
        if record := re.split("[%#]", line)[0].strip():
            board, _, scores = record.partition(";")
            try:
                position = _position(board, None)
                problem = Problem(str(len(problems) + 1), position, _scores(scores, position))
            except ValueError as error:
                raise UserError(f"{path}, line {number}: {error}") from None
            _add(problems, problem, path)
    return problems


def read_table(path: Path, encoding: str | None = None, sheet: str | None = None) -> list[Problem]:
    """Columns `board` and `side`, or `moves`; and optionally `id`, `scores`, `split`, `game`."""
    rows = read_rows(path, needed=_COLUMNS + _SIDE_COLUMNS, encoding=encoding, sheet=sheet)
    if not (rows.find("board") or rows.find("moves")):
        raise UserError(
            f"{path} needs the columns board and side, or moves: it has {', '.join(rows.columns)}"
        )
    columns = {name: rows.find(name) for name in _COLUMNS}
    columns["side"] = next(filter(None, map(rows.find, _SIDE_COLUMNS)), None)
    problems: list[Problem] = []
    rows_by_id: dict[str, int] = {}
    for row in rows:
        cells = {name: row.values.get(column) for name, column in columns.items() if column}
        try:
            problem = _problem(cells, default_id=str(len(problems) + 1))
            if (first := rows_by_id.setdefault(problem.id, row.number)) != row.number:
                raise ValueError(f"the id {problem.id!r} is also on row {first}")
        except ValueError as error:
            raise UserError(f"{path}, row {row.number}: {error}") from None
        _add(problems, problem, path)
    return problems


def _add(problems: list[Problem], problem: Problem, path: Path) -> None:
    if len(problems) == MAX_POSITIONS:
        raise UserError(f"{path} has over {MAX_POSITIONS:,} positions: split it into parts")
    problems.append(problem)


def _problem(cells: Mapping[str, Any], default_id: str) -> Problem:
    text = {name: _text(cell) for name, cell in cells.items()}
    history = None
    if text.get("board") or not text.get("moves"):
        # A spreadsheet needs the apostrophe to keep a board that starts with - as text.
        position = _position(text.get("board", "").removeprefix("'"), text.get("side"))
    else:
        history = bytes(parse_moves(text["moves"]))
        position = position_after(history)
    return Problem(
        id=text.get("id") or default_id,
        position=position,
        scores=_scores(text.get("scores", ""), position),
        split=fold(text.get("split", "")) or None,
        game=text.get("game") or None,
        history=history,
    )


def _text(cell: Any) -> str:
    if isinstance(cell, dict):
        return ";".join(f"{key}:{value}" for key, value in cell.items())
    if isinstance(cell, list):
        return " ".join(map(str, cell))
    return "" if cell is None else str(cell).strip()


def _position(board: str, side: str | None) -> Position:
    if side:
        return Position.parse(board, side)
    if found := _BOARD_AND_SIDE.fullmatch(board.strip()):
        return Position.parse(found[1], found[2])
    raise ValueError("expected 64 squares (X black, O white, - empty) and then the side to move")


def _scores(text: str, position: Position) -> dict[int, int]:
    scores: dict[int, int] = {}
    for name, score in _entries(text):
        if name in _PASSES and not position.legal:
            continue
        if name not in SQUARES or not position.legal >> SQUARES[name] & 1:
            raise ValueError(f"{name} has a score but is not legal: check the side to move")
        if abs(score) > 64 or scores.setdefault(SQUARES[name], score) != score:
            raise ValueError(f"{name} needs one score, from -64 to 64")
    return scores


def _entries(text: str) -> Iterable[tuple[str, int]]:
    text = re.sub(r"[\"'{}]", "", text).replace("−", "-")
    if rest := _SCORE.sub("", text).strip(";, \t\r\n"):
        raise ValueError(f"scores are written as g8:+18; h1:-2, not {rest[:20]!r}")
    return [(name.lower(), int("".join(score.split()))) for name, score in _SCORE.findall(text)]
