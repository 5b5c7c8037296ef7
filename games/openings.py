"""Where games start from. Each opening is played twice, once with each side as Black."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import count, cycle
from pathlib import Path
from typing import TypeAlias

from games.game_files import read_games
from games.rules import START, IllegalMove, Position, parse_moves, position_after, transcript
from games.turn import seeded_number
from specs.errors import UserError

Line: TypeAlias = tuple[int, ...]

BALANCED_FILE = Path(__file__).with_name("balanced_openings.txt")
DEFAULT_RANDOM_PLIES = 6
MAX_RANDOM_PLIES = 40
MAX_FILE_LINES = 100_000

_TRIES_FOR_A_NEW_LINE = 50


@dataclass(frozen=True, slots=True)
class Openings:
    name: str
    """`random:N`, `balanced`, or a file's full path."""
    seed: int
    lines: Sequence[Line] = ()
    random_plies: int = 0

    def __iter__(self) -> Iterator[Line]:
        """Lines without end: a set that runs out begins again."""
        return cycle(self.lines) if self.lines else _random_lines(self.random_plies, self.seed)

    def identity(self) -> str:
        if not self.lines:
            return self.name
        digest = sha256(" ".join(map(transcript, self.lines)).encode()).hexdigest()
        return f"{len(self.lines)} lines, {digest[:16]}"


def load_openings(source: str, seed: int, folder: Path) -> Openings:
    kind, colon, plies = source.strip().lower().partition(":")
    if kind.isdecimal() and not colon:
        kind, colon, plies = "random", ":", kind
    if kind == "random":
        plies = plies if colon else str(DEFAULT_RANDOM_PLIES)
        if not (plies.isdecimal() and len(plies) < 5 and 1 <= int(plies) <= MAX_RANDOM_PLIES):
            raise UserError(
                f"openings {source!r}: give from 1 to {MAX_RANDOM_PLIES} plies, as in random:6"
            )
        return Openings(f"random:{int(plies)}", seed, random_plies=int(plies))
    if kind == "balanced" and not colon:
        texts = BALANCED_FILE.read_text(encoding="ascii").split()
        texts.sort(key=lambda text: seeded_number(f"{seed}/{text}"))
        return Openings("balanced", seed, [tuple(parse_moves(text)) for text in texts])
    path = (folder / Path(source).expanduser()).resolve()
    if not path.exists():
        raise UserError(f"there is no openings file {path}: give a file, balanced or random:6")
    return Openings(str(path), seed, _read_lines(path))


def random_line(plies: int, key: str) -> tuple[Line, Position]:
    """Seeded random moves, and where they lead. Rarely, the game ends first."""
    position = START
    line: list[int] = []
    while len(line) < plies and (squares := position.moves()):
        line.append(squares[seeded_number(f"{key}/{len(line)}") % len(squares)])
        position = position.play(line[-1])
    return tuple(line), position


def _random_lines(plies: int, seed: int) -> Iterator[Line]:
    seen: set[Position] = set()
    repeats = 0
    for attempt in count():
        line, position = random_line(plies, f"{seed}/opening/{attempt}")
        repeats += 1
        if repeats > _TRIES_FOR_A_NEW_LINE:
            seen.clear()
        if position.legal and position not in seen:
            seen.add(position)
            repeats = 0
            yield line


def _read_lines(path: Path) -> list[Line]:
    lines: list[Line] = []
    for written in read_games(path):
        try:
            line = tuple(parse_moves(written.moves))
            if not position_after(line).legal:
                raise IllegalMove("the game is already over: shorten the opening")
        except IllegalMove as error:
            raise UserError(f"{path} row {written.row}: {error}") from None
        if line:
            lines.append(line)
        if len(lines) > MAX_FILE_LINES:
            raise UserError(f"{path} has over {MAX_FILE_LINES:,} openings: use fewer")
    if not lines:
        raise UserError(f"{path} has no openings: write one a line, such as f5d6c3")
    return lines
