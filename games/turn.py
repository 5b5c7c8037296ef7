"""What a player is shown on its turn, and what it gives back."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from hashlib import blake2b
from typing import Any, Self, TypeAlias

from games.checks import BY_NAME, check_moves
from games.rules import NAMES, SQUARES, Position, Stage
from specs.answers import Answer
from specs.context import Context

TRIES = 4
"""An illegal answer is asked for again up to three more times."""

_OPTION_NAMES = tuple(name.upper() for name in NAMES)


def seeded_number(key: str) -> int:
    """256 bits that depend on `key` alone, in every process and version of Python."""
    return int.from_bytes(blake2b(key.encode(), digest_size=32).digest())


@dataclass(slots=True)
class Turn:
    """A position with a move to make."""

    position: Position
    squares: list[int]
    """The legal moves, in their seeded order."""
    legal_moves: list[str]
    """The same moves by name, such as D3."""
    seed: int
    """For a player's own randomness. It depends on the match's seed, the game and the move."""
    history: Sequence[int] | None = None
    """The squares played so far, if they are known."""
    memory: dict[str, Any] = field(default_factory=dict)
    """What a user's player keeps from one of its turns to the next, within one game."""
    _check_bits: list[int] | None = None

    @classmethod
    def of(cls, position: Position, key: str, history: Sequence[int] | None = None) -> Self:
        """The order of the moves depends only on `key` and the move number."""
        number = seeded_number(f"{key}/{position.move_number}")
        squares = position.moves()
        for last in range(len(squares) - 1, 0, -1):
            number, chosen = divmod(number, last + 1)
            squares[last], squares[chosen] = squares[chosen], squares[last]
        names = [_OPTION_NAMES[square] for square in squares]
        return cls(position, squares, legal_moves=names, seed=number, history=history)

    @property
    def board(self) -> list[str]:
        """Eight rows from the top, of B, W and full stops."""
        return self.position.rows()

    @property
    def current_player(self) -> str:
        return self.position.side

    @property
    def move_number(self) -> int:
        return self.position.move_number

    @property
    def stage(self) -> Stage:
        return self.position.stage

    @property
    def state(self) -> dict[str, Any]:
        """What the built-in methods send to a model."""
        return {
            "board": self.board,
            "current_player": self.current_player,
            "legal_moves": list(self.legal_moves),
            "move_number": self.move_number,
        }

    @property
    def check_bits(self) -> list[int]:
        if self._check_bits is None:
            self._check_bits = check_moves(self.position, self.squares)
        return self._check_bits

    @property
    def checks(self) -> dict[str, dict[str, bool]]:
        """The seven checks of each legal move, by the rules."""
        pairs = zip(self.legal_moves, self.check_bits, strict=True)
        return {move: dict(BY_NAME[bits]) for move, bits in pairs}

    def after(self, move: str) -> Self:
        """The turn that follows a legal move. At the end of the game it has no legal move."""
        position = self.position.play(SQUARES[move])
        squares = position.moves()
        return type(self)(position, squares, [_OPTION_NAMES[each] for each in squares], self.seed)

    def step(self, name: str) -> str:
        """A call's step carries the move number, which joins the call to its move."""
        return f"{name}/{self.move_number}"


@dataclass(slots=True)
class Pick:
    """A legal move, and how it was reached."""

    square: int
    decided_by: str
    """The model that chose it, or else the player."""
    answer: Answer | None = None
    checks: list[int] | None = None
    """The checks that the choice was made from, in the order of the turn's moves."""
    gate: Answer | None = None
    """The router's first answer, whose confidence settled who would choose."""
    handed_off: bool | None = None
    own_ms: float = 0.0
    """Time spent other than on calls to models."""
    details: Any = None
    """What a user's player said of the move, as JSON."""

    @property
    def probability(self) -> float | None:
        return self.answer.probability if self.answer else None

    @property
    def confidence(self) -> float | None:
        return self.answer.confidence if self.answer else None


class Forfeit(Exception):
    """The player resigned, or gave no legal move in `TRIES` tries."""

    @classmethod
    def after_tries(cls, last: object) -> Self:
        return cls(f"no legal move in {TRIES} tries: {last}"[:500])


Choose: TypeAlias = Callable[[Turn], Awaitable[Pick]]


class Player:
    """A way to choose moves. It is picklable, and keeps nothing between games."""

    asks_any_model = False
    """Whether it may ask models that are not in `models`."""
    first_move: int | None = None
    """A square that is set for it as Black's first move."""
    max_games: int | None = None
    """A cap on its games in flight."""

    def __init__(self, name: str, models: tuple[str, ...] = ()) -> None:
        self.name = name
        self.label = name
        """The name, with any settings that make this a different player in ratings."""
        self.models = models

    def identity(self) -> dict[str, str]:
        """What a resume may not change."""
        return {}

    @asynccontextmanager
    async def seat(self, ctx: Context) -> AsyncIterator[Choose]:
        """Sit down for one game. Choosing raises `Forfeit` or `CallFailed` if it gives no move."""
        yield partial(self.choose, ctx)

    async def choose(self, ctx: Context, turn: Turn) -> Pick:
        raise NotImplementedError
