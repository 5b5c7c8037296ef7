"""A second, slow Othello on a dict of squares, to check the bitboards against."""

import random

from games.rules import START

DIRECTIONS = [(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1) if down or right]
CORNERS = {(0, 0), (0, 7), (7, 0), (7, 7)}


def grid(position):
    return {(r, c): cell for r, row in enumerate(position.rows()) for c, cell in enumerate(row)}


def opponent(colour):
    return "W" if colour == "B" else "B"


def flipped(board, colour, square):
    discs = []
    for down, right in DIRECTIONS:
        line, at = [], (square[0] + down, square[1] + right)
        while board.get(at) == opponent(colour):
            line.append(at)
            at = (at[0] + down, at[1] + right)
        if board.get(at) == colour:
            discs += line
    return discs


def legal(board, colour):
    return [at for at, cell in board.items() if cell == "." and flipped(board, colour, at)]


def after(board, colour, square):
    return board | dict.fromkeys([square, *flipped(board, colour, square)], colour)


def checks(board, colour):
    moves = legal(board, colour)
    most = max(len(flipped(board, colour, move)) for move in moves)
    replies_now = len(legal(board, opponent(colour)))
    found = {}
    for move in moves:
        turned, then = flipped(board, colour, move), after(board, colour, move)
        replies = legal(then, opponent(colour))
        to_empty_corners = [
            sorted((abs(move[0] - r), abs(move[1] - c))) for r, c in CORNERS if board[r, c] == "."
        ]
        found[f"{'ABCDEFGH'[move[1]]}{move[0] + 1}"] = {
            "corner": move in CORNERS,
            "gives_corner": bool(CORNERS & set(replies)),
            "x_square": [1, 1] in to_empty_corners,
            "c_square": [0, 1] in to_empty_corners,
            "more_opponent_moves": len(replies) > replies_now,
            "quiet": all(then.get((r + d, c + e)) != "." for r, c in turned for d, e in DIRECTIONS),
            "most_flips": len(turned) == most,
        }
    return found


def random_game(seed):
    """The squares of a whole game."""
    rng, position, squares = random.Random(seed), START, []
    while position.legal:
        squares.append(rng.choice(position.moves()))
        position = position.play(squares[-1])
    return squares
