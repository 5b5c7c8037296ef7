"""The seven yes/no facts about each legal move, computed from the rules.

A move's checks are the bits of one integer, in the order of `CHECKS`.
"""

from collections.abc import Sequence
from functools import cache

from games.rules import CORNERS, FULL, INNER_FILES, SQUARES, Position, flips, reach

CHECKS = (
    "corner",
    "gives_corner",
    "x_square",
    "c_square",
    "more_opponent_moves",
    "quiet",
    "most_flips",
)
CORNER, GIVES_CORNER, X_SQUARE, C_SQUARE, MORE_OPPONENT_MOVES, QUIET, MOST_FLIPS = (
    1 << index for index in range(len(CHECKS))
)
BY_NAME = tuple(
    {name: bool(bits >> index & 1) for index, name in enumerate(CHECKS)}
    for bits in range(1 << len(CHECKS))
)
"""Each set of checks as a mapping. They are shared, so never change one."""

_NOT_FILE_A = 0xFEFEFEFEFEFEFEFE
_NOT_FILE_H = 0x7F7F7F7F7F7F7F7F
# A board, and enough spare bits that no shift reaches the next one.
_LANE_BITS = 80


def _places() -> list[tuple[int, int]]:
    """For each square, the check that its place earns while the given corner is empty."""
    places = [(0, 0)] * 64
    for corner, x_square, *c_squares in map(
        str.split, ("a1 b2 a2 b1", "h1 g2 g1 h2", "a8 b7 a7 b8", "h8 g7 h7 g8")
    ):
        bit = 1 << SQUARES[corner]
        places[SQUARES[corner]] = (CORNER, bit)
        places[SQUARES[x_square]] = (X_SQUARE, bit)
        for name in c_squares:
            places[SQUARES[name]] = (C_SQUARE, bit)
    return places


_PLACES = _places()


@cache
def _in_lanes(mask: int, lanes: int) -> int:
    return sum(mask << _LANE_BITS * lane for lane in range(lanes))


def _neighbours(mask: int) -> int:
    sideways = (mask << 1 & _NOT_FILE_A) | (mask >> 1 & _NOT_FILE_H)
    row = mask | sideways
    return sideways | row << 8 | row >> 8


def check_moves(position: Position, squares: Sequence[int]) -> list[int]:
    """The checks of each of `squares`, which must be all of the legal moves, in any order."""
    own, other, _, _ = position
    empty = FULL ^ own ^ other
    flipped_by = [flips(own, other, square) for square in squares]

    # Every resulting board goes side by side in one integer, with the present board last, so
    # that a single move generation finds all of the opponent's replies.
    movers, opponents = own, other
    for square, flipped in zip(reversed(squares), reversed(flipped_by), strict=True):
        movers = movers << _LANE_BITS | (own | flipped | 1 << square)
        opponents = opponents << _LANE_BITS | (other ^ flipped)
    lanes = len(squares) + 1
    all_replies = reach(opponents, movers, _in_lanes(INNER_FILES, lanes))
    all_replies &= _in_lanes(FULL, lanes) ^ movers ^ opponents
    replies_now = (all_replies >> _LANE_BITS * len(squares)).bit_count()

    most = max(map(int.bit_count, flipped_by), default=0)
    results = []
    for square, flipped in zip(squares, flipped_by, strict=True):
        replies = all_replies & FULL
        all_replies >>= _LANE_BITS
        place, corner = _PLACES[square]
        checks = place if corner & empty else 0
        if replies & CORNERS:
            checks |= GIVES_CORNER
        if replies.bit_count() > replies_now:
            checks |= MORE_OPPONENT_MOVES
        if not _neighbours(flipped) & (empty ^ 1 << square):
            checks |= QUIET
        if flipped.bit_count() == most:
            checks |= MOST_FLIPS
        results.append(checks)
    return results
