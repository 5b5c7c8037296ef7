"""The compiled endgame search. Import it through `games.solver`, since numba is an extra.

Boards are 64-bit words, a1 lowest and h8 highest. Every search has a null window: it answers
whether the mover can score more than `alpha`, with a bound that is as tight as it happened to
prove. numba turns a sum of signed and unsigned words into a float, hence the `Bits` constants.
A recursive call must pass no literal: numba would cache it under a name that it cannot load.
"""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba.extending import intrinsic

Bits: TypeAlias = Any
Array: TypeAlias = Any
_Function = TypeVar("_Function", bound=Callable[..., Any])

ZERO, ONE, TOP = np.uint64(0), np.uint64(1), np.uint64(1 << 63)
INNER_FILES = np.uint64(0x7E7E7E7E7E7E7E7E)
END_RANKS = np.uint64(0xFF000000000000FF)
BORDER = ~INNER_FILES | END_RANKS
CORNERS = np.uint64(0x8100000000000081)
X_SQUARES = np.uint64(0x0042000000004200)
QUADRANTS = np.array([0x0F0F0F0F << shift for shift in (0, 4, 32, 36)], dtype=np.uint64)

SHALLOW_EMPTIES = 5
"""Up to here, sorting the moves and remembering positions cost more than they save."""
BEYOND = 65
NO_MOVE = 64


def _ray(square: int, down: int, across: int) -> int:
    steps = ((square // 8 + down * n, square % 8 + across * n) for n in range(1, 8))
    return sum(1 << (8 * row + file) for row, file in steps if 0 <= row < 8 and 0 <= file < 8)


_RISING = ((0, 1), (1, 0), (1, 1), (1, -1))
_DIRECTIONS = (*_RISING, *((-down, -across) for down, across in _RISING))
RAYS = np.array([[_ray(at, *way) for way in _DIRECTIONS] for at in range(64)], dtype=np.uint64)


def _compiled(signature: str) -> Callable[[_Function], _Function]:
    def compile_now(function: _Function) -> _Function:
        try:
            # numba caches beside this file, or in the user's cache if the install is read-only.
            return cast(_Function, numba.njit(signature, nogil=True, cache=True)(function))
        except (RuntimeError, OSError):  # Neither can be written.
            return cast(_Function, numba.njit(signature, nogil=True)(function))

    return compile_now


def _instruction(emit: Callable[[Any, Any, Any], Any]) -> Callable[[Bits], int]:
    """One processor instruction, from a board to a number."""

    def typed(typing_context: Any, bits: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return emit(builder, arguments[0], context.get_constant(numba.boolean, False))

        return numba.int64(numba.uint64), generate

    return cast(Callable[[Bits], int], intrinsic(typed))


_count = _instruction(lambda builder, bits, _: builder.ctpop(bits))
_lowest_square = _instruction(lambda builder, bits, no: builder.cttz(bits, no))
_leading_zeros = _instruction(lambda builder, bits, no: builder.ctlz(bits, no))


@_compiled("u8(u8, u8, u8)")
def _reach(mover: Bits, between: Bits, step: Bits) -> Bits:
    """The squares just past a run of `between` that starts next to the mover, either way."""
    up, down = between & (mover << step), between & (mover >> step)
    for _ in range(5):
        up |= between & (up << step)
        down |= between & (down >> step)
    return (up << step) | (down >> step)


@_compiled("u8(u8, u8)")
def _legal(mover: Bits, opponent: Bits) -> Bits:
    inner = opponent & INNER_FILES
    return ~(mover | opponent) & (
        _reach(mover, inner, 1)
        | _reach(mover, inner, 7)
        | _reach(mover, opponent, 8)
        | _reach(mover, inner, 9)
    )


@_compiled("u8(u8, u8, i8)")
def _flips(mover: Bits, opponent: Bits, square: int) -> Bits:
    flipped = ZERO
    for direction in range(4):
        # A carry runs up the opponent's discs, and lands on the square that must be the mover's.
        ray = RAYS[square, direction]
        end = ((opponent | ~ray) + ONE) & ray & mover
        flipped |= (end - np.uint64(end != ZERO)) & ray
        ray = RAYS[square, direction + 4]
        end = (TOP >> np.uint64(_leading_zeros((ray & ~opponent) | ONE))) & ray & mover
        flipped |= (ZERO - (end << ONE)) & ray
    return flipped


@_compiled("i8(u8, u8)")
def _final_score(mover: Bits, opponent: Bits) -> int:
    own, other = _count(mover), _count(opponent)
    return 0 if own == other else 64 - 2 * other if own > other else 2 * own - 64


@_compiled("i8(u8, u8)")
def _last_square(mover: Bits, opponent: Bits) -> int:
    square = _lowest_square(~(mover | opponent))
    lead = 2 * _count(mover) - 63
    flipped = _flips(mover, opponent, square)
    if flipped:
        return lead + 2 * _count(flipped) + 1
    flipped = _flips(opponent, mover, square)
    if flipped:
        return lead - 2 * _count(flipped) - 1
    return lead + 1 if lead > 0 else lead - 1


@_compiled("u8(u8)")
def _in_odd_quadrants(empty: Bits) -> Bits:
    """Whoever moves first in a region with an odd number of squares tends to move last there."""
    odd = ZERO
    for index in range(4):
        if _count(empty & QUADRANTS[index]) & 1:
            odd |= QUADRANTS[index]
    return empty & odd


@_compiled("u8(u8, u8, u8)")
def _on_full_lines(empty: Bits, step: Bits, inside: Bits) -> Bits:
    """The squares whose line along `step` has no empty square, or that end such a line."""
    for _ in range(6):
        empty |= ((empty << step) | (empty >> step)) & inside
    return ~(empty & inside)


@_compiled("i8(u8, u8)")
def _stable_count(discs: Bits, other: Bits) -> int:
    """A lower bound on how many of `discs` can never be flipped."""
    empty = ~(discs | other)
    across = _on_full_lines(empty, 1, INNER_FILES)
    down = _on_full_lines(empty, 8, ~END_RANKS)
    rising = _on_full_lines(empty, 7, ~BORDER)
    falling = _on_full_lines(empty, 9, ~BORDER)
    stable = ZERO
    while True:
        grown = (
            discs
            & (across | (stable << 1) | (stable >> 1))
            & (down | (stable << 8) | (stable >> 8))
            & (rising | (stable << 7) | (stable >> 7))
            & (falling | (stable << 9) | (stable >> 9))
        )
        if grown == stable:
            return _count(stable)
        stable = grown


@_compiled("i8(u8, u8, i8)")
def _shallow(mover: Bits, opponent: Bits, alpha: int) -> int:
    empty = ~(mover | opponent)
    odd = _in_odd_quadrants(empty)
    best = -BEYOND
    for group in range(2):
        squares = empty ^ odd if group else odd
        while squares:
            square = _lowest_square(squares)
            squares &= squares - ONE
            flipped = _flips(mover, opponent, square)
            if not flipped:
                continue
            own, other = mover | flipped | (ONE << square), opponent ^ flipped
            if _count(empty) == 2:
                score = -_last_square(other, own)
            else:
                score = -_shallow(other, own, -alpha - 1)
            if score > alpha:
                return score
            best = max(best, score)
    if best > -BEYOND:
        return best
    if not _legal(opponent, mover):
        return _final_score(mover, opponent)
    return -_shallow(opponent, mover, -alpha - 1)


@_compiled("i8(u8, u8, u8, u8)")
def _promise(own: Bits, other: Bits, placed: Bits, odd: Bits) -> int:
    """How early to try the move that led here. Few replies make a small tree, and a good move."""
    replies = _legal(other, own)
    inner = own & INNER_FILES
    sideways = (inner << 1) | (inner >> 1) | (inner << 7) | (inner >> 7)
    frontier = ~(own | other) & (sideways | (inner << 9) | (inner >> 9) | (own << 8) | (own >> 8))
    return (
        1000
        - 16 * (_count(replies) + _count(replies & CORNERS))
        - 3 * _count(frontier)
        + 16 * _count(placed & CORNERS)
        - 8 * _count(placed & X_SQUARES)
        + 6 * _count(placed & odd)
    )


@_compiled("i8(u8, u8, i8, u8[:, ::1], i8[:, ::1], u1[::1])")
def _search(
    mover: Bits, opponent: Bits, alpha: int, table: Array, queue: Array, stop: Array
) -> int:
    """`table` rows hold a position, and its bounds and best move in one word."""
    empty = ~(mover | opponent)
    empties = _count(empty)
    if empties <= SHALLOW_EMPTIES:
        return _shallow(mover, opponent, alpha)
    if stop[0]:
        return 0
    if alpha >= 2 * empties and 64 - 2 * _count(opponent) <= alpha:
        ceiling = 64 - 2 * _stable_count(opponent, mover)
        if ceiling <= alpha:
            return ceiling
    moves = _legal(mover, opponent)
    if not moves:
        if not _legal(opponent, mover):
            return _final_score(mover, opponent)
        return -_search(opponent, mover, -alpha - 1, table, queue, stop)

    # Of each pair of rows, the first keeps the larger tree and the second the newer one.
    mixed = mover * np.uint64(0x9E3779B97F4A7C15) + opponent * np.uint64(0xC2B2AE3D27D4EB4F)
    row = np.int64((mixed ^ (mixed >> 29)) * np.uint64(0xBF58476D1CE4E5B9) >> 40) & (len(table) - 2)
    if table[row, 0] != mover or table[row, 1] != opponent:
        in_second = table[row + 1, 0] == mover and table[row + 1, 1] == opponent
        if in_second or empties < _count(~(table[row, 0] | table[row, 1])) < 64:
            row += 1
    lower, upper, best_move = -64, 64, NO_MOVE
    if table[row, 0] == mover and table[row, 1] == opponent:
        known: Bits = np.int64(table[row, 2])
        lower, upper, best_move = (known & 255) - 64, (known >> 8 & 255) - 64, known >> 16
    if lower > alpha:
        return lower
    if upper <= alpha:
        return upper

    odd = _in_odd_quadrants(empty)
    count = _count(moves)
    for index in range(count):
        square = _lowest_square(moves)
        moves &= moves - ONE
        flipped, placed = _flips(mover, opponent, square), ONE << square
        promise = _promise(mover | flipped | placed, opponent ^ flipped, placed, odd)
        queue[empties, index] = (2000 if square == best_move else promise) << 6 | square

    best = -BEYOND
    for left in range(count, 0, -1):
        top = 0
        for index in range(1, left):
            if queue[empties, index] > queue[empties, top]:
                top = index
        square = queue[empties, top] & 63
        queue[empties, top] = queue[empties, left - 1]
        flipped = _flips(mover, opponent, square)
        own, other = mover | flipped | (ONE << square), opponent ^ flipped
        if empties == SHALLOW_EMPTIES + 1:
            score = -_shallow(other, own, -alpha - 1)
        else:
            score = -_search(other, own, -alpha - 1, table, queue, stop)
        best = max(best, score)
        if score > alpha:
            best_move = square
            break

    lower, upper = (best, upper) if best > alpha else (lower, best)
    table[row, 0], table[row, 1] = mover, opponent
    table[row, 2] = (lower + 64) | (upper + 64) << 8 | best_move << 16
    return best


@_compiled("void(u8, u8, u8[:, ::1], i8[:, ::1], u1[::1], i8[::1])")
def score_moves(
    mover: Bits, opponent: Bits, table: Array, queue: Array, stop: Array, scores: Array
) -> None:
    """Write each legal move's exact score at its square. They mean nothing once `stop` is set."""
    moves = _legal(mover, opponent)
    guess = 0
    while moves:
        square = _lowest_square(moves)
        moves &= moves - ONE
        flipped = _flips(mover, opponent, square)
        own, other = mover | flipped | (ONE << square), opponent ^ flipped
        # Close in from the last move's score, in growing strides. Every score is even.
        lower, upper, stride = -64, 64, 0
        while lower < upper and not stop[0]:
            target = min(max(guess, lower + 2), upper)
            bound = -_search(other, own, -target, table, queue, stop)
            if bound >= target:
                lower = bound
                guess = min(lower + 2 + stride, (lower + upper) // 4 * 2 + 2)
            else:
                upper = bound
                guess = max(upper - stride, (lower + upper) // 4 * 2 + 2)
            stride += 2
        scores[square] = guess = lower
