import os
import random
import shutil
import subprocess
import sys
import threading
from functools import cache

import pytest

from games import solver
from games.positions import read_obf
from games.rules import START, Position, final_margin, flips, legal_mask, squares_of
from tests.support import ROOT, shared_data


@cache
def minimax(own, other):
    """Every line to its end, with no pruning."""
    if scores := minimax_scores(own, other):
        return max(scores.values())
    return -minimax(other, own) if legal_mask(other, own) else final_margin(own, other)


def minimax_scores(own, other):
    flipped = {square: flips(own, other, square) for square in squares_of(legal_mask(own, other))}
    return {at: -minimax(other ^ discs, own | discs | 1 << at) for at, discs in flipped.items()}


def late_position(rng, empties):
    position = START
    while position.empties > empties:
        position = position.play(rng.choice(position.moves())) if position.legal else START
    return position


def scattered_position(rng, empties):
    """Lopsided boards bring passes, wipe-outs and stable discs, which random play seldom does."""
    share = rng.choice([0.05, 0.2, 0.5, 0.8, 0.95])
    cells = ["B" if rng.random() < share else "W" for _ in range(64)]
    for square in rng.sample(range(64), empties):
        cells[square] = "."
    return Position.parse(cells, rng.choice("BW"))


@pytest.mark.parametrize("make", [late_position, scattered_position])
@pytest.mark.parametrize(("empties", "count"), [(1, 40), (2, 40), (4, 40), (7, 25), (8, 4)])
def test_every_score_is_that_of_a_plain_minimax(make, empties, count):
    rng = random.Random(empties)
    for position in (make(rng, empties) for _ in range(count)):
        assert solver.move_scores(position) == minimax_scores(position.own, position.other)


@pytest.mark.parametrize("make", [late_position, scattered_position])
def test_a_deep_score_is_the_best_of_the_scores_that_follow(make):
    rng = random.Random(1)
    for position in (make(rng, 13) for _ in range(15)):
        for square, score in solver.move_scores(position).items():
            after = position.play(square)
            ending = final_margin(after.own, after.other)
            value = max(solver.move_scores(after).values(), default=ending)
            assert score == (value if after.side == position.side else -value)


def test_every_move_of_ffo_1_to_19_has_its_published_score():
    problems = read_obf(shared_data("othello-endgames", "fforum-1-19.obf"))
    assert len(problems) == 19
    for problem in problems:
        assert solver.move_scores(problem.position) == problem.scores


def test_a_search_in_another_thread_can_be_stopped():
    stop = solver.Stop()
    position = late_position(random.Random(1), solver.MAX_EMPTIES)
    solver.load()
    threading.Timer(0.02, stop.set).start()
    with pytest.raises(solver.Abandoned):
        solver.move_scores(position, stop)


def test_a_position_past_the_limit_is_refused():
    with pytest.raises(ValueError, match="over the limit"):
        solver.move_scores(START)


def test_an_install_that_cannot_be_written_caches_in_the_users_folder(tmp_path):
    shutil.copytree(ROOT / "games", tmp_path / "games", ignore=shutil.ignore_patterns("__py*"))
    # A file in the folder's place also stops root, whom permissions do not.
    (tmp_path / "games" / "__pycache__").touch()
    script = (
        "from games import rules, solver\n"
        "print(solver.move_scores(rules.Position.parse('.WB' + 'B' * 61, 'B')),"
        " len(solver.load().score_moves.stats.cache_hits))"
    )
    environment = {"PATH": os.defpath, "HOME": str(tmp_path), "PYTHONPATH": f"{tmp_path}:{ROOT}"}
    outputs = [
        subprocess.check_output([sys.executable, "-Pc", script], env=environment, text=True)
        for _ in range(2)
    ]
    assert outputs == ["{0: 64} 0\n", "{0: 64} 1\n"]
