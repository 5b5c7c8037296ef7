import json
import random
import signal
from statistics import mean

import pytest

from games import solver
from games.positions import best_moves, named
from games.rules import SQUARES, START
from tests.inline import InlineCli
from tests.support import shared_data, wait_until

QUICK = ("--simulate", "--time-scale", 1000, "--rpm", 0)
ANSWERS = (
    "SELECT arm, case_id, repeat, answer, correct FROM decisions WHERE run = $run ORDER BY ALL"
)


def position_with_a_choice(seed, empties=8):
    rng, position = random.Random(seed), START
    while position.empties > empties or len(position.moves()) < 2:
        position = position.play(rng.choice(position.moves())) if position.legal else START
    return position


def obf_line(position, scores=None):
    listed = "".join(f" {move}:{score:+d};" for move, score in named(scores or {}).items())
    return f"{position.text()} {position.side};{listed}\n".replace(".", "-")


POSITIONS = [position_with_a_choice(seed) for seed in range(60)]


def write_positions(cli, lines=None):
    (cli.folder / "late.obf").write_text("".join(lines or map(obf_line, POSITIONS)))


@pytest.fixture
def cli(tmp_path):
    return InlineCli(tmp_path)


@pytest.fixture(scope="module")
def asked(tmp_path_factory):
    cli = InlineCli(tmp_path_factory.mktemp("positions"))
    forced = POSITIONS[0]
    while len(forced.moves()) > 1:
        forced = forced.play(forced.moves()[0])
    write_positions(cli, map(obf_line, [*POSITIONS, POSITIONS[0], forced]))
    arms = "python-atomic,haiku,router,greedy"
    cli.printed = cli("eval", "late.obf", "--arms", arms, "--run", "late", *QUICK).stdout
    return cli


def test_any_best_move_is_correct_and_the_rest_lose_discs(asked):
    rows = asked.rows("FROM position_moves")
    assert len(rows) == 4 * len(POSITIONS)
    right_but_not_first = 0
    for row in rows:
        scores = solver.move_scores(POSITIONS[int(row["case_id"]) - 1])
        assert row["discs_lost"] == max(scores.values()) - scores[SQUARES[row["move"]]]
        assert row["correct"] == (row["discs_lost"] == 0)
        right_but_not_first += row["move"] in best_moves(scores)[1:]
    assert right_but_not_first


def test_the_summaries_count_the_moves(asked):
    moves = {
        arm: asked.rows("FROM position_moves WHERE arm = $arm ORDER BY case_id", arm=arm)
        for arm in ("greedy", "haiku")
    }
    (quality,) = asked.rows("FROM position_quality JOIN accuracy USING (arm) WHERE arm = 'haiku'")
    assert quality["mean_loss"] == pytest.approx(mean(m["discs_lost"] for m in moves["haiku"]))
    assert quality["perfect_rate"] == pytest.approx(quality["accuracy"])
    assert quality["cost_per_1000_usd"] > 0
    (pair,) = asked.rows("FROM position_agreement WHERE arm_a = 'greedy' AND arm_b = 'haiku'")
    assert pair["same"] == sum(a["move"] == b["move"] for a, b in zip(*moves.values(), strict=True))


def test_the_output_says_what_was_left_out_and_that_it_is_simulated(asked):
    assert "1 repeating an earlier one, 1 with no choice of move" in asked.printed
    assert "move quality (simulated)" in asked.printed


def test_the_router_is_its_two_halves_at_its_threshold_and_shares_their_calls(asked):
    rows = asked.rows(
        """SELECT r.answer, first.confidence >= 0.5 AS sure,
            if(sure, first.answer, second.answer) AS expected
        FROM decisions r JOIN decisions first USING (case_id) JOIN decisions second USING (case_id)
        WHERE r.arm = 'router' AND first.arm = 'python-atomic' AND second.arm = 'haiku'"""
    )
    assert {row["sure"] for row in rows} == {True, False}
    assert all(row["answer"] == row["expected"] for row in rows)
    assert asked.value("SELECT count(*) FROM attempts") == 2 * len(POSITIONS)


def test_route_predicts_the_live_router_from_its_two_halves(asked):
    policy = "python-atomic if confidence >= 0.5 else haiku"
    rows = json.loads(asked("route", "late", "--policy", policy, "--format", "json").stdout)
    (routed,) = (row for row in rows if row["policy"] == policy)
    (live,) = asked.rows("FROM position_quality WHERE arm = 'router'")
    assert routed["correct"] == live["perfect"]
    assert routed["handed_on"] == pytest.approx(live["handed_off"] / live["n"])


def test_scores_come_from_the_file_where_it_has_them(cli):
    given, partial, deep = POSITIONS[0], POSITIONS[1], position_with_a_choice(0, empties=40)
    made_up = dict.fromkeys(given.moves(), 64)
    one_score = dict([max(solver.move_scores(partial).items())])
    write_positions(cli, [obf_line(given, made_up), obf_line(partial, one_score), obf_line(deep)])
    printed = cli("eval", "--positions", "late.obf", "--arms", "greedy,search").stdout
    rows = cli.rows("FROM position_moves WHERE arm = 'greedy' ORDER BY case_id")
    assert [row["scores"] for row in rows] == [
        named(made_up),
        named(solver.move_scores(partial)),
        None,
    ]
    assert rows[2]["correct"] is None
    assert "only toward agreement" in printed
    assert cli.value("SELECT n FROM position_agreement") == 3


def test_the_deep_ffo_problems_need_no_solver(cli):
    problems = shared_data("othello-endgames", "fforum-40-59.obf")
    cli("eval", "--cases", problems, "--arms", "checklist")
    assert cli.value("SELECT scored FROM position_quality") == 20


def test_a_recorded_run_gives_a_seeded_sample_with_each_games_moves(cli):
    (cli.folder / "own.py").write_text(
        "from games.rules import position_after\n"
        "async def play(ctx, turn):\n"
        "    assert position_after(turn.history) == turn.position\n"
        "    return turn.legal_moves[0]\n"
    )
    cli("games", "--pairing", "greedy:random", "--games", 10, "--run", "played")
    cli("grade", "--empties", 6)
    options = ("--empties", 8, "--sample", 30, "--repeat", 2, "--arms", "own.py:play,search")
    cli("eval", "--positions", "played", *options, "--run", "again")
    rows = cli.rows(
        """SELECT p.empties, forced, error, discs_lost FROM position_moves p
        JOIN moves ON case_id = concat_ws('/', match, game, move_number)"""
    )
    assert len(rows) == 30 * 2 * 2
    assert all(row["empties"] <= 8 and not row["forced"] and not row["error"] for row in rows)
    assert all(row["discs_lost"] is not None for row in rows)


def test_no_move_counts_as_the_worst_one_until_it_is_asked_again(cli):
    (cli.folder / "own.py").write_text(
        "from pathlib import Path\n"
        "async def play(ctx, turn):\n"
        "    return turn.legal_moves[0] if Path('mended').exists() else 'Z9'\n"
    )
    write_positions(cli, map(obf_line, POSITIONS[:5]))
    command = ("eval", "late.obf", "--arms", "own.py:play", "--run", "own")
    assert "no legal move in 4 tries" in cli(*command, status=1).stdout
    scores = [solver.move_scores(position).values() for position in POSITIONS[:5]]
    (row,) = cli.rows("FROM position_quality")
    assert (row["errors"], row["perfect_rate"]) == (5, 0)
    assert row["mean_loss"] == pytest.approx(mean(max(each) - min(each) for each in scores))
    (cli.folder / "mended").touch()
    cli("resume", "own", "--retry-errors")
    assert cli.rows("SELECT n, errors FROM position_quality") == [{"n": 5, "errors": 0}]


def test_a_killed_run_goes_on_without_paying_twice(cli, asked):
    write_positions(cli)
    command = ("eval", "late.obf", "--arms", "python-atomic,haiku,router,greedy", "--run", "late")
    slowly = ("--simulate", "--time-scale", 1000, "--rpm", 1)
    attempts = cli.folder / "results" / "data" / "attempts"
    with cli.start(*command, *slowly) as process:
        wait_until(lambda: sum(f.read_bytes().count(b"\n") for f in attempts.glob("*.ndjson")) > 8)
        process.send_signal(signal.SIGKILL)
        process.communicate()
    assert cli.value("SELECT count(*) FROM decisions") < 4 * len(POSITIONS)
    cli("resume", "late", "--rpm", 0)
    assert cli.rows(ANSWERS, run="late") == asked.rows(ANSWERS, run="late")
    assert cli.value("SELECT count(*) FROM attempts") == 2 * len(POSITIONS)

    write_positions(cli, map(obf_line, POSITIONS[1:]))
    assert "positions" in cli("resume", "late", status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("late.obf", "--arms"),
        ("late.obf --arms gredy", "did you mean 'greedy'"),
        ("late.obf --arms greedy --empties 1", "no position to ask about"),
        ("late.obf --arms greedy --text body", "--text"),
        ("--positions absent.obf --arms greedy", "no file or run"),
        ("--positions lat --arms greedy", "did you mean 'late'"),
        ("--positions late --arms greedy", "has no Othello position"),
        ("tickets --empties 5", "--positions"),
    ],
)
def test_bad_input_gets_one_line(asked, arguments, message):
    (line,) = asked("eval", *arguments.split(), status=2).stderr.splitlines()
    assert message in line
