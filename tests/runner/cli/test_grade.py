import json
import pickle
import random
import signal
from collections import Counter
from statistics import mean

import pytest

from db.errors import StoreError
from db.store import Store
from games import solver
from games.rules import NAMES, START, final_margin, parse_moves, replay, transcript
from runner.work.othello.grading import grade
from runner.work.othello.solving import ThreadedSolverPool, batches, solve_batch
from tests.inline import InlineCli
from tests.support import wait_until

REPEATED_ROWS = "SELECT count(*) - count(DISTINCT (run, board, colour)) FROM _solutions"


def random_game(seed):
    rng, position, squares = random.Random(seed), START, []
    while position.legal:
        squares.append(rng.choice(position.moves()))
        position = position.play(squares[-1])
    return transcript(squares)


def import_games(cli, games):
    lines = ["black,white,moves", *(f"ann,bob,{moves}" for moves in games)]
    (cli.folder / "games.csv").write_text("\n".join(lines))
    cli("import", "games", "games.csv", "--run", "club")


def solved_so_far(cli):
    return sum(
        path.read_bytes().count(b"\n") for path in cli.store.data_folder.glob("solutions/*.ndjson")
    )


@pytest.fixture
def cli(tmp_path):
    return InlineCli(tmp_path)


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    """Twelve imported games, a copy of the first, and one that stops early."""
    cli = InlineCli(tmp_path_factory.mktemp("graded"))
    cli.games = [*map(random_game, range(12)), random_game(0), random_game(99)[:104]]
    import_games(cli, cli.games)
    cli.printed = json.loads(cli("grade", "club", "--empties", "10", "--format", "json").stdout)
    return cli


def expected_moves(games, empties):
    for game, moves in enumerate(games, 1):
        squares = parse_moves(moves)
        for position, square in zip(replay(squares), squares, strict=False):
            if position.empties <= empties:
                scores = solver.move_scores(position)
                yield game, position, square, scores, max(scores.values())


def test_each_late_move_has_the_discs_that_it_lost(graded):
    stored = graded.rows(
        "SELECT game, move_number, player, move, empties, discs_lost FROM move_quality ORDER BY ALL"
    )
    assert [tuple(row.values()) for row in stored] == [
        (
            game,
            position.move_number,
            "ann" if position.black_to_move else "bob",
            NAMES[square],
            position.empties,
            best - scores[square],
        )
        for game, position, square, scores, best in expected_moves(graded.games, 10)
    ]


def test_the_losses_add_up_to_the_result_of_the_game(graded):
    rows = graded.rows(
        """SELECT game, arg_min(if(colour = 'B', 1, -1) * best_score, move_number)
            - sum(if(colour = 'B', 1, -1) * discs_lost) AS margin
        FROM move_quality WHERE game <= 12 GROUP BY game ORDER BY game"""
    )
    endings = [list(replay(parse_moves(moves)))[-1] for moves in graded.games[:12]]
    assert [row["margin"] for row in rows] == [final_margin(e.black, e.white) for e in endings]


def test_forced_moves_do_not_flatter_a_player(graded):
    moves = [each for each in expected_moves(graded.games, 10) if each[1].black_to_move]
    free = [
        (scores[square], best, scores) for _, _, square, scores, best in moves if len(scores) > 1
    ]
    (ann,) = (row for row in graded.printed if row["player"] == "ann")
    assert 0 < ann["forced"] == len(moves) - len(free)
    assert ann["n"] == len(free)
    assert ann["mean_loss"] == pytest.approx(mean(best - score for score, best, _ in free))
    assert ann["perfect_rate"] == pytest.approx(mean(score == best for score, best, _ in free))
    assert ann["winning"] == sum(best > 0 for _, best, _ in free)
    assert 0 < ann["thrown_wins"] == sum(best > 0 >= score for score, best, _ in free)
    chances = [Counter(scores.values())[best] / len(scores) for _, best, scores in free]
    assert ann["chance_rate"] == pytest.approx(mean(chances))


def test_fewer_empties_solve_nothing_and_narrow_the_summary(graded):
    result = graded("grade", "--empties", "4", "--format", "json")
    assert "solved 0 new positions" in result.stderr
    shown = sum(row["n"] + row["forced"] for row in json.loads(result.stdout))
    assert shown == len(list(expected_moves(graded.games, 4)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["club", "--empties", "23"], "from 1 to 22"),
        (["club", "--empties", "0"], "from 1 to 22"),
        (["clubs"], "did you mean 'club'"),
    ],
)
def test_bad_input_gets_one_line(graded, arguments, message):
    (line,) = graded("grade", *arguments, status=2).stderr.splitlines()
    assert message in line


def test_grading_goes_on_after_ctrl_c_and_a_kill_and_two_graders_share_the_rest(cli):
    import_games(cli, map(random_game, range(25)))
    for ending, status in ((signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)):
        before = solved_so_far(cli)
        with cli.start("grade", "--empties", "17") as process:
            wait_until(lambda before=before: solved_so_far(cli) > before)
            process.send_signal(ending)
            assert "Traceback" not in process.communicate(timeout=60)[1]
        assert process.returncode == status
    assert cli.value("SELECT count(*) FROM move_quality") > 0

    with cli.start("grade", "--empties", "13") as one, cli.start("grade", "--empties", "14") as two:
        one.communicate(timeout=120), two.communicate(timeout=120)
    assert (one.returncode, two.returncode) == (0, 0)
    assert cli.value(REPEATED_ROWS) == 0
    late = "SELECT count(*) FROM {} WHERE empties <= 14"
    assert cli.value(late.format("move_quality")) == cli.value(late.format("moves"))


def test_a_lock_that_cannot_be_made_is_an_error_and_no_wait(tmp_path):
    store = Store(tmp_path / "results")
    store._lock_file("\0grade club").mkdir(parents=True)
    with pytest.raises(StoreError, match="Is a directory"):
        grade(store, "club", 10, ThreadedSolverPool())


def test_a_simulated_run_is_marked_and_shows_accuracy_against_confidence(cli):
    cli(
        "games",
        "--pairing",
        "basic:random",
        "--games",
        6,
        "--simulate",
        "--time-scale",
        1000,
        "--rpm",
        0,
    )
    assert "Accuracy against confidence (simulated)" in cli("grade", "--empties", "8").stdout
    moves = cli.rows("FROM move_quality WHERE player = 'basic' AND NOT forced")
    bands = cli.rows("FROM confidence_quality")
    assert sum(band["n"] for band in bands) == len(moves) > 0
    for band in bands:
        low, high = band["confidence_from"], band["confidence_to"]
        inside = [move for move in moves if low <= min(move["confidence"], 0.99) < high]
        assert band["perfect"] == sum(move["discs_lost"] == 0 for move in inside)

    more = cli("grade", "--empties", "9", "--threads", "1").stderr
    assert f"solved {cli.value('SELECT count(*) FROM moves WHERE empties = 9')} new" in more


def test_the_unit_of_work_survives_pickling_and_the_pool_loses_none():
    positions = [
        each for seed in range(30) for each in list(replay(parse_moves(random_game(seed))))[49:-1]
    ]
    work = list(batches(positions))
    assert len(work) > 1
    function, batch = pickle.loads(pickle.dumps((solve_batch, work[0])))
    assert function(batch) == solve_batch(work[0])
    results = [each for solved in ThreadedSolverPool(3)(work) for each in solved]
    assert len(results) == len(positions)
    assert dict(results) == dict(solve_batch(positions))
