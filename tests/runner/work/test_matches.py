"""Whole matches, through the engine, a real socket and the store."""

import io
import json
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from db.store import Store
from games import prompts
from games.rules import NAMES, Position, parse_moves, replay
from games.turn import Turn
from runner.output import display
from runner.providers.catalog import load_catalog
from runner.report.summary import summarise
from runner.runs.launch import start_run
from runner.runs.settings import LaunchOptions, Settings
from runner.work.othello import matches
from runner.work.othello.transcripts import write_transcripts
from specs.errors import UserError
from tests.support import Cli

QUICKLY = ("--simulate", "--time-scale", 1000, "--rpm", 0)


class FirstOption(BaseHTTPRequestHandler):
    """A System One host that picks the first option, unless its server's `fault` says otherwise."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.bodies.append(body)
        state = json.loads(body)["state"]
        fault, options = self.server.fault(state), state["legal_moves"]
        answer = {
            "type": "choice",
            "choice": "Z9" if fault == "illegal" else options[0],
            "confidence": 0.9,
            "probabilities": {option: float(option == options[0]) for option in options},
        }
        usage = {"input_tokens": 1000, "output_tokens": 1}
        reply = json.dumps({"model": "jev-1.14.0", "answers": {"move": answer}, "usage": usage})
        self.send_response(500 if fault == "error" else 200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply.encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def host(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), FirstOption) as server:
        server.bodies, server.fault = [], lambda state: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("TYPESAFE_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("TYPESAFE_API_KEY", "test-key")
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return Store(tmp_path_factory.mktemp("store"))


@pytest.fixture
def run(store, request, tmp_path):
    """Plays a match in the test's own run, and queries that run."""

    class Run:
        name = request.node.name

        def play(self, pairing, *, name=name, concurrency=4, **spec):
            works = matches.load({"pairing": pairing, **spec}, tmp_path, load_catalog())
            settings = Settings(retries=0, rpm=0, concurrency=concurrency)
            how = LaunchOptions(run=name, store=store.folder, progress=False)
            return start_run(works, settings, how, kind="games")

        def rows(self, view, columns="*", *, name=name, where="true"):
            with store.database() as database:
                sql = f"SELECT {columns} FROM {view} WHERE run = $run AND {where} ORDER BY ALL"
                return database.execute(sql, run=name).fetchall()

        def notes(self):
            return display.render(summarise(store, self.name))

    return Run()


def test_an_illegal_answer_is_asked_three_more_times_and_then_forfeits(host, run):
    host.fault = lambda state: "illegal" if state["move_number"] in (3, 4) else None
    assert run.play("basic:greedy", games=2).status == "done"
    assert sorted(Counter(host.bodies).values()) == [1, 1, 4, 4]
    assert run.rows("games", "ending, winner, black_score") == [("forfeit", "greedy", None)] * 2
    assert run.rows("win_rates", "wins, losses, forfeits") == [(0, 2, 2)]
    assert run.rows("player_stats", "player, forfeits") == [("basic", 2), ("greedy", 0)]
    assert "2 games are forfeited by basic" in run.notes()


def test_a_legal_answer_on_the_last_try_is_played_and_every_try_is_charged(host, run):
    host.fault = lambda state: "illegal" if len(host.bodies) < 4 else None
    run.play("basic:greedy", games=1)
    ((calls, cost_usd),) = run.rows("moves", "calls, cost_usd", where="move_number = 1")
    assert (calls, cost_usd) == (4, pytest.approx(4 * 0.000042))
    outcomes = run.rows("move_calls", "occurrence, outcome", where="move_number = 1")
    assert [outcome for _, outcome in outcomes] == ["invalid_reply"] * 3 + ["ok"]


def test_a_failed_call_leaves_a_game_unfinished_and_a_resume_pays_only_for_the_rest(host, run):
    run.play("basic:strategy", games=2, name="clean", concurrency=1)
    clean, host.bodies = host.bodies, []

    host.fault = lambda state: "error" if state["move_number"] == 20 else None
    assert run.play("basic:strategy", games=2).status == "stopped"
    assert run.rows("win_rates", "wins + draws + losses, unfinished") == [(0, 2)]
    assert "2 games are unfinished and left out" in run.notes()

    host.fault = lambda state: None
    assert run.play("basic:strategy", games=2).status == "done"
    assert len(host.bodies) == len(clean) + 2
    columns = "game, black, moves, black_score, round(black_cost_usd, 9)"
    assert run.rows("games", columns) == run.rows("games", columns, name="clean")
    assert run.rows("moves", "count(*)") == run.rows("moves", "count(*)", name="clean")


def test_self_play_keeps_the_sides_apart_and_shows_the_first_option_bias(host, run):
    run.play("basic:basic", games=2)
    assert run.rows("first_option", "side, rate, chance < 0.5") == [("a", 1, True), ("b", 1, True)]
    assert run.rows("calls", "DISTINCT arm") == [("basic",), ("basic#2",)]
    asked = run.rows("moves", "game, move_number, side", where="NOT forced")
    assert run.rows("move_calls", "game, move_number, side") == asked
    for side, cost_usd in run.rows("player_stats", "side, cost_per_game_usd"):
        assert cost_usd == pytest.approx(0.000042 * sum(row[2] == side for row in asked) / 2)


def test_more_games_extend_a_run_and_other_changes_are_refused(run):
    run.play("random:greedy", games=4)
    first = run.rows("games", "game, moves, ended_at")
    run.play("random:greedy", games=6)
    assert run.rows("games", "game, moves, ended_at")[:4] == first
    assert run.rows("games", "game, black")[4:] == [(5, "random"), (6, "greedy")]
    for change, message in (
        ({"games": 5}, "ask for 6 games or more"),
        ({"seed": 1}, "seed of match random:greedy changed"),
        ({"openings": "balanced"}, "openings of match"),
        ({"until_decided": True}, "stopping rule of match"),
    ):
        with pytest.raises(UserError, match=message):
            run.play("random:greedy", **change)


def test_a_changed_prompt_changes_only_the_matches_that_send_it(monkeypatch, tmp_path):
    def identities():
        pairings = ("basic:random", "strategy:random")
        return [
            matches.load({"pairing": p}, tmp_path, load_catalog())[0].identity() for p in pairings
        ]

    before = identities()
    monkeypatch.setattr(prompts, "_SEVEN_PRINCIPLES", "Win.")
    assert [was == now for was, now in zip(before, identities(), strict=True)] == [True, False]


def test_a_stored_match_loads_again_from_another_folder(tmp_path):
    (tmp_path / "lines.txt").write_text("f5d6\n")
    (tmp_path / "mine.py").write_text("async def play(ctx, turn): return turn.legal_moves[0]\n")
    spec = {"round_robin": ["mine.py:play", "router", "random"], "openings": "lines.txt"}
    works = matches.load(spec | {"router_threshold": 0.7}, tmp_path, load_catalog())
    assert [work.name for work in works] == [
        "mine.py:play:router",
        "mine.py:play:random",
        "router:random",
    ]
    for work in works:
        (again,) = matches.load(work.stored().spec, tmp_path / "elsewhere", load_catalog())
        assert (again.name, again.identity()) == (work.name, work.identity())


def test_a_users_function_asks_a_model_and_its_calls_join_its_moves(host, run, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from runner import Choice, Context, Turn\n"
        "async def play(ctx: Context, turn: Turn):\n"
        "    questions = {'move': Choice('Which?', turn.legal_moves)}\n"
        "    return (await ctx.ask('jev', state=turn.state, questions=questions))['move']\n"
    )
    run.play("mine.py:play:random", games=1)
    moves = run.rows("moves", "move_number, confidence", where="side = 'a' AND NOT forced")
    assert run.rows("move_calls", "move_number, 0.9::DOUBLE", where="step = 'ask'") == moves
    assert len(moves) == len(host.bodies) > 0


def test_repeated_games_are_warned_of_and_openings_vary_them(run):
    run.play("search:search", games=4)
    assert run.rows("win_rates", "distinct_games, p_value") == [(2, 1)]
    assert "only 2 of 4 are distinct" in run.notes()

    run.play("search:search", games=4, openings="balanced", name="varied")
    assert run.rows("win_rates", "distinct_games, paired", name="varied") == [(4, True)]
    unasked = run.rows("moves", "count(*), count(time_ms)", name="varied", where="move_number <= 8")
    assert unasked == [(32, 0)]


def test_until_decided_stops_early_and_a_resume_adds_nothing(run):
    for _ in range(2):
        assert run.play("checklist:random", games=200, until_decided=True).status == "done"
        ((played, decision),) = run.rows("win_rates", "wins + draws + losses, decision")
        assert (played <= 24, decision) == (True, "a")
        assert run.rows("runs", "done, total") == [(played, played)]
    assert "checklist is stronger" in run.notes()


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    cli = Cli(tmp_path_factory.mktemp("simulated"))
    pairings = ["jev-atomic:python-atomic", "router:haiku", "random:greedy", "random:greedy"]
    options = [word for pairing in pairings for word in ("--pairing", pairing)]
    cli.printed = cli("games", *options, "--games", 2, "--run", "all", *QUICKLY).stdout
    return cli


def test_the_command_prints_results_speed_and_cost_marked_as_simulated(simulated):
    for words in ("95% interval", "time per move", "cost per game", "x speed", "random:greedy#2"):
        assert words in simulated.printed
    assert "handed to the second model (simulated)" in simulated.printed


def test_each_recorded_move_fits_its_game_and_its_request(simulated):
    games = {(row["match"], row["game"]): row for row in simulated.rows("FROM games")}
    moves = simulated.rows(
        """SELECT m.*, c.request FROM moves m LEFT JOIN (FROM move_calls WHERE step = 'choose') c
        USING (run, match, game, move_number)"""
    )
    assert len(moves) == sum(len(game["moves"]) // 2 for game in games.values())
    for move in moves:
        game = games[move["match"], move["game"]]
        squares = parse_moves(game["moves"])[: move["move_number"]]
        before = list(replay(squares))[-2]
        assert Position.parse(move["board"], move["colour"]) == before
        assert (move["move"], move["empties"]) == (NAMES[squares[-1]], before.empties)
        assert move["player"] == game["black" if before.black_to_move else "white"]
        assert move["forced"] == (len(before.moves()) == 1) == (move["time_ms"] is None)
        turn = Turn.of(before, f"0/{move['game']}")
        assert move["options"] == [name.lower() for name in turn.legal_moves]
        if not move["forced"]:
            holding = [[name for name in each if each[name]] for each in turn.checks.values()]
            assert move["true_checks"] == holding
        if move["request"] and move["player"] != "haiku":
            assert json.loads(move["request"])["state"]["legal_moves"] == turn.legal_moves


def test_the_checks_are_graded_against_the_rules(simulated):
    moves = simulated.rows("FROM moves WHERE player = 'jev-atomic' AND NOT forced")
    answers = [
        pair
        for move in moves
        for pair in zip(move["answered_checks"], move["true_checks"], strict=True)
    ]
    graded = simulated.rows("FROM check_accuracy WHERE player = 'jev-atomic'")
    assert len(graded) == 7
    for row in graded:
        name = row["check_name"]
        right = sum((name in said) == (name in truth) for said, truth in answers)
        assert (row["n"], row["correct"]) == (len(answers), right)
    assert simulated.value("SELECT min(accuracy) FROM check_accuracy WHERE side = 'b'") == 1


def test_hand_offs_corners_and_times_add_up_from_the_moves(simulated):
    moves = simulated.rows("FROM moves WHERE player = 'router' AND NOT forced")
    assert all(move["handed_off"] == (move["gate_confidence"] < 0.5) for move in moves)
    assert {(move["decided_by"], move["calls"]) for move in moves} == {("jev", 1), ("haiku", 2)}
    by_stage = {row["stage"]: row["handed_off"] for row in simulated.rows("FROM hand_offs")}
    assert +Counter(by_stage) == Counter(move["stage"] for move in moves if move["handed_off"])

    corners = {"a1", "h1", "a8", "h8"}
    offered = [move["move"] in corners for move in moves if corners & set(move["options"])]
    (row,) = simulated.rows("FROM corners WHERE player = 'router'")
    assert (row["n"], row["taken"]) == (len(offered), sum(offered))

    (row,) = simulated.rows("FROM player_stats WHERE player = 'router'")
    assert row["mean_ms"] == pytest.approx(sum(move["time_ms"] for move in moves) / len(moves))
    spent = simulated.value("SELECT sum(cost_usd) FROM calls WHERE arm = 'router'")
    assert row["cost_per_game_usd"] == pytest.approx(spent / 2)


def test_transcripts_are_one_game_a_line(simulated):
    out = io.StringIO()
    with simulated.store.database() as database:
        write_transcripts(database, "all", out)
        write_transcripts(database, "other", out)
    assert len(out.getvalue().splitlines()) == 8
    games = simulated.rows("SELECT moves FROM games ORDER BY match, game")
    assert out.getvalue().splitlines() == [game["moves"] for game in games]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({}, "needs either pairing"),
        ({"pairing": "basic"}, "must name two players"),
        ({"pairing": "basic:haiku", "games": 0}, "games: expected"),
        ({"pairing": "basic:haiku", "gmes": 2}, "did you mean 'games'"),
        ({"pairing": "basic:haiku", "margin": 0.1}, "only with --until-decided"),
        ({"pairing": "basic:haiku", "openings": "balanced", "games": 5}, "must be even"),
        ({"round_robin": "random,random"}, "different players"),
        ({"round_robin": "random:greedy,search"}, "with commas"),
    ],
)
def test_a_bad_match_is_refused_with_the_fix(tmp_path, spec, message):
    with pytest.raises(UserError, match=message):
        matches.load(spec, tmp_path, load_catalog())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--pairing", "python-atomc:haiku"], "did you mean 'python-atomic'"),
        (["--pairing", "basic:random"], "TYPESAFE_API_KEY"),
        (["--pairing", "random:greedy", "--games", "-3"], "--games"),
    ],
)
def test_bad_input_gets_one_line_and_stores_nothing(cli, arguments, message):
    stderr = cli("games", *arguments, status=2).stderr
    assert message in stderr
    assert stderr.count("\n") == 1
    assert not (cli.folder / "results").exists()
