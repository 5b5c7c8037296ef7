"""Alpha-beta search. A position always gives the same move."""

import time

from games.rules import CORNERS, FULL, Position, final_margin, flips, legal_mask, squares_of

DEPTH = 3
EXACT_EMPTIES = 7
"""With this many empty squares or fewer, the search goes to the end of the game."""

_WON = 10_000
_UNBOUNDED = 1_000_000
_CORNER_WEIGHT, _X_SQUARE_WEIGHT, _C_SQUARE_WEIGHT, _MOBILITY_WEIGHT = 30, -12, -5, 3
_X_SQUARES = 0x0042000000004200
_C_SQUARES = 0x4281000000008142
_CORNER_BLOCKS = ((1, 0x0303), (1 << 7, 0xC0C0), (1 << 56, 0x0303 << 48), (1 << 63, 0xC0C0 << 48))
_LIKELIEST_FIRST = (
    CORNERS,
    FULL ^ CORNERS ^ _X_SQUARES ^ _C_SQUARES,
    _C_SQUARES,
    _X_SQUARES,
)


def best_move(position: Position) -> int:
    own, other, _, legal = position
    depth = position.empties if position.empties <= EXACT_EMPTIES else DEPTH
    best, best_value = -1, -_UNBOUNDED
    for square in _ordered(legal):
        # Frees the interpreter lock, which the event loop would otherwise wait up to 5 ms for.
        time.sleep(0)
        flipped = flips(own, other, square)
        after = other ^ flipped, own | flipped | 1 << square
        value = -evaluate(*after, depth - 1, -_UNBOUNDED, -best_value)
        if value > best_value:
            best, best_value = square, value
    return best


def evaluate(
    own: int, other: int, depth: int, alpha: int = -_UNBOUNDED, beta: int = _UNBOUNDED
) -> int:
    """The position's worth to `own`, who is to move. An extra legal move is worth 3."""
    legal = legal_mask(own, other)
    if not legal:
        if not legal_mask(other, own):
            return _WON * final_margin(own, other)
        return -evaluate(other, own, depth, -beta, -alpha)
    if depth == 0:
        return _estimate(own, other, legal)
    for square in _ordered(legal):
        flipped = flips(own, other, square)
        value = -evaluate(other ^ flipped, own | flipped | 1 << square, depth - 1, -beta, -alpha)
        if value >= beta:
            return value
        alpha = max(alpha, value)
    return alpha


def _ordered(legal: int) -> list[int]:
    return [square for group in _LIKELIEST_FIRST for square in squares_of(legal & group)]


def _estimate(own: int, other: int, legal: int) -> int:
    taken = own | other
    exposed = sum(block for corner, block in _CORNER_BLOCKS if not corner & taken)
    value = _MOBILITY_WEIGHT * (legal.bit_count() - legal_mask(other, own).bit_count())
    for weight, squares in (
        (_CORNER_WEIGHT, CORNERS),
        (_X_SQUARE_WEIGHT, _X_SQUARES & exposed),
        (_C_SQUARE_WEIGHT, _C_SQUARES & exposed),
    ):
        value += weight * ((own & squares).bit_count() - (other & squares).bit_count())
    return value
