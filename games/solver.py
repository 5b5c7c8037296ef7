"""Exact endgame scores. A score is the mover's final lead under perfect play by both sides."""

from types import ModuleType

from games.rules import Position
from specs.errors import UserError
from specs.extras import require

DEFAULT_EMPTIES = 12
MAX_EMPTIES = 22
"""Each further empty square takes nearly three times as long; these take tens of seconds."""

_LARGEST_TABLE_BITS = 20


class Abandoned(Exception):
    """A search was told to stop."""


class Stop:
    """Ends other threads' searches, which Ctrl-C cannot reach."""

    def __init__(self) -> None:
        self.flag = bytearray(1)

    def set(self) -> None:
        self.flag[0] = 1


def check_empties(empties: int) -> None:
    if not 1 <= empties <= MAX_EMPTIES:
        raise UserError(
            f"--empties must be from 1 to {MAX_EMPTIES}, not {empties}: "
            "each further empty square takes nearly three times as long to solve"
        )


def check_installed() -> None:
    require("numba", "solver")


def load() -> ModuleType:
    """The compiled search. The first use after installation takes some seconds."""
    kernel: ModuleType = require("games.solver_kernel", "solver")
    return kernel


def move_scores(position: Position, stop: Stop | None = None) -> dict[int, int]:
    """Every legal move's exact score, by square. It releases the GIL, so threads run it at once."""
    if position.empties > MAX_EMPTIES:
        raise ValueError(f"{position.empties} empty squares are over the limit of {MAX_EMPTIES}")
    kernel = load()
    import numpy as np

    stop = stop or Stop()
    table = np.zeros((2 ** min(position.empties + 1, _LARGEST_TABLE_BITS), 3), np.uint64)
    queue = np.empty((position.empties + 1, 64), np.int64)
    scores = np.zeros(64, np.int64)
    flag = np.frombuffer(stop.flag, np.uint8)
    kernel.score_moves(position.own, position.other, table, queue, flag, scores)
    if stop.flag[0]:
        raise Abandoned
    return {square: int(scores[square]) for square in position.moves()}
