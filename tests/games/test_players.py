import json
import pickle
import shutil
import sys
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import psutil
import pytest

from db.journal import RowEncoder
from games import search
from games.checks import CHECKS
from games.play import GameRow, play_game
from games.players import make_player
from games.rules import NAMES, START, final_margin, replay
from games.settings import PlayerSettings
from games.turn import Turn
from runner.providers.catalog import load_catalog
from specs.errors import CallFailed, UserError
from specs.questions import Noul
from tests.games.plain_othello import random_game
from tests.scripted import ScriptedContext, choice, noul

pytestmark = pytest.mark.anyio

MIDGAME = list(replay(random_game(3)))[30]
RHINO = shutil.which("gtp-rhino") or shutil.which("gtp-rhino", path="/usr/games")


def player(name, **options):
    return make_player(name, load_catalog(), PlayerSettings(**options), {})


def first_option(confidence=None):
    return lambda name, request: choice(request.state["legal_moves"][0], confidence=confidence)


async def ask(name, script, **options):
    ctx = ScriptedContext(script)
    async with player(name, **options).seat(ctx) as choose:
        return await choose(Turn.of(MIDGAME, "key")), ctx.requests


async def play(a, b, script=None, key="0/1"):
    seats = {side: (one, ScriptedContext(script)) for side, one in (("a", a), ("b", b))}
    row = GameRow(match="a:b", game=1, black_side="a", black="a", white="b")
    await play_game(row, seats, key)
    return row


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("basic", "jev"),
        ("basic@jev-1.13.0", "jev-1.13.0"),
        ("strategy-loose", "jev"),
        ("strategy@clef", "clef"),
        ("haiku", "haiku"),
        ("jev-1.15.0", "jev-1.15.0"),
        ("openai/local", "openai/local"),
    ],
)
async def test_a_one_question_method_shows_the_board_and_lists_the_moves_in_order(name, model):
    pick, (request,) = await ask(name, first_option())
    assert request.model == pick.decided_by == model
    assert list(request.state) == ["board", "current_player", "legal_moves", "move_number"]
    assert list(request.questions["move"].options) == request.state["legal_moves"]
    assert NAMES[pick.square].upper() == request.state["legal_moves"][0]


async def test_for_the_same_checks_both_atomic_methods_send_the_same_final_request():
    truth = Turn.of(MIDGAME, "key").checks

    def script(name, request):
        if isinstance(request.questions[name], Noul):
            move, check = name.split("_", 1)
            assert request.questions[name].instructions["move"] == move
            return noul(0.5 if truth[move][check] else 0.49)
        return first_option()(name, request)

    _, (checks, by_model) = await ask("jev-atomic", script)
    _, (by_code,) = await ask("python-atomic", script)
    assert len(checks.questions) == len(CHECKS) * len(truth)
    assert repr(by_model) == repr(by_code)
    assert "board" not in by_code.state
    assert by_code.state["checks"] == truth


@pytest.mark.parametrize(
    ("confidence", "options", "models"),
    [
        (0.5, {}, ["jev"]),
        (0.49, {}, ["jev", "haiku"]),
        (None, {}, ["jev", "haiku"]),
        (0.49, {"router_threshold": 0.3}, ["jev"]),
        (0.1, {"router_model": "clef", "router_fallback": "jev"}, ["clef", "jev"]),
    ],
)
async def test_the_router_hands_off_below_its_threshold(confidence, options, models):
    pick, requests = await ask("router", first_option(confidence), **options)
    assert [request.model for request in requests] == models
    assert (pick.decided_by, pick.handed_off) == (models[-1], len(models) == 2)
    assert requests[-1].state["legal_moves"] == requests[0].state["legal_moves"]


async def test_a_forced_move_is_played_without_asking():
    asked = []

    def script(name, request):
        asked.append(request.state["move_number"])
        return first_option()(name, request)

    row = await play(player("basic"), player("basic"), script)
    forced = [n for n, ply in enumerate(row.plies, 1) if ply.decided_by == "forced"]
    assert forced
    assert sorted(asked + forced) == list(range(1, len(row.plies) + 1))


async def test_the_code_players_rank_as_their_ratings_say():
    for strong, weak in (("checklist", "greedy"), ("search", "random")):
        rows = [await play(player(strong), player(weak), key=str(game)) for game in range(5)]
        assert sum(row.winner == "a" for row in rows) >= 4


def test_search_is_exact_near_the_end():
    def margin(position, black):
        if not position.legal:
            return final_margin(position.black, position.white) * (1 if black else -1)
        best = max if position.black_to_move == black else min
        return best(margin(position.play(square), black) for square in position.moves())

    for seed in range(15):
        position = list(replay(random_game(seed)))[-7]
        black = position.black_to_move
        assert margin(position.play(search.best_move(position)), black) == margin(position, black)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("stratgy", {}, "did you mean 'strategy'"),
        ("jev-atomc", {}, "did you mean 'jev-atomic'"),
        ("basic@jevv", {}, "did you mean 'jev'"),
        ("random@jev", {}, "asks no model"),
        ("router@haiku", {}, "gives no confidence"),
        ("gtp", {"gtp_command": "no-such-engine"}, "cannot find the GTP engine"),
        ("gtp", {"gtp_command": "'open"}, "cannot read the GTP command"),
        ("absent.py:play", {}, "there is no file"),
    ],
)
def test_a_bad_player_is_refused_with_the_fix(name, options, message):
    with pytest.raises(UserError, match=message):
        player(name, **options)


def test_methods_differ_in_identity_and_survive_pickling():
    names = [
        "basic",
        "strategy-loose",
        "strategy",
        "jev-atomic",
        "python-atomic",
        "haiku",
        "router",
    ]
    hashes = {pickle.loads(pickle.dumps(player(name))).identity()["prompts"] for name in names}
    assert len(hashes) == len(names)


def own_player(tmp_path, body):
    (tmp_path / "mine.py").write_text(f"async def play(ctx, turn):\n    {body}\n")
    return player("mine.py:play", folder=str(tmp_path))


async def test_a_users_function_may_change_its_turn_without_changing_the_record(tmp_path):
    mine = own_player(tmp_path, "turn.legal_moves.sort(); return turn.legal_moves.pop().lower()")
    row = await play(mine, player("greedy"))
    assert row.ending == "finished"
    assert row.plies[0].move == "f5"
    assert row.plies[0].options == "".join(Turn.of(START, "0/1").legal_moves).lower()


async def test_a_users_function_may_return_a_decision_as_an_arm_does(tmp_path):
    body = (
        "from runner import Decision; move = turn.legal_moves[0].lower(); "
        "return Decision(move, confidence=0.7, probabilities={move: 0.9})"
    )
    row = await play(own_player(tmp_path, body), player("greedy"))
    first = row.plies[0]
    assert (row.ending, first.confidence, first.probabilities[0]) == ("finished", 0.7, 0.9)


async def test_a_users_numbers_may_be_numpys(tmp_path):
    body = (
        "from runner import Decision; import numpy; move = turn.legal_moves[0]; "
        "return Decision(move, numpy.float64(0.7), probabilities={move: numpy.float32(0.5)})"
    )
    row = await play(own_player(tmp_path, body), player("greedy"))
    first = json.loads(RowEncoder("r").encode(row))["plies"][0]
    assert (first["probability"], first["probabilities"][0]) == (0.7, 0.5)


@pytest.mark.parametrize(
    ("body", "ending", "error"),
    [
        ("return 'A1'", "forfeit", "no legal move in 4 tries: it returned 'A1'"),
        ("return None", "forfeit", "it returned None"),
        ("return 1 / 0", "unfinished", "mine.py line 2: ZeroDivisionError"),
        ("raise SystemExit(0)", "unfinished", "mine.py line 2: SystemExit"),
        ("raise OSError(chr(0xDCFF))", "unfinished", "OSError: \ufffd"),
        (
            "from runner import Decision; return Decision(turn.legal_moves[0], 'high')",
            "unfinished",
            "must be numbers",
        ),
    ],
)
async def test_a_users_illegal_move_forfeits_and_their_crash_does_not(
    tmp_path, body, ending, error
):
    row = await play(own_player(tmp_path, body), player("greedy"))
    assert (row.ending, row.winner) == (ending, "b" if ending == "forfeit" else None)
    assert error in row.error


def test_a_users_function_must_be_async_and_take_a_turn(tmp_path):
    (tmp_path / "mine.py").write_text("def plain(ctx, turn): ...\nasync def short(turn): ...\n")
    for name in ("plain", "short"):
        with pytest.raises(UserError, match=rf"async def {name}\(ctx, turn\)"):
            player(f"mine.py:{name}", folder=str(tmp_path))


def fake_engine(behaviour, **options):
    script = Path(__file__).with_name("fake_gtp.py")
    return player("gtp", gtp_command=f"{sys.executable} {script} {behaviour}", **options)


def engines_left():
    return [each for each in psutil.Process().children() if "gtp" in " ".join(each.cmdline())]


def has_a_pass(row):
    return any(ply.colour == then.colour for ply, then in pairwise(row.plies))


@pytest.mark.skipif(not RHINO, reason="gtp-rhino is not installed")
async def test_gtp_rhino_plays_whole_games_with_passes_and_repeats_them():
    rows = [await play(player("random"), player("gtp"), key=key) for key in "1231"]
    assert [row.winner for row in rows] == ["b"] * 4
    assert any(map(has_a_pass, rows))
    assert rows[0].moves == rows[3].moves
    assert not engines_left()


async def test_an_engine_with_black_always_opens_on_f5():
    row = await play(fake_engine("strict"), player("greedy"))
    assert (row.ending, row.opening) == ("finished", "f5")
    assert [ply.decided_by for ply in row.plies[:3]] == ["opening", "greedy", "gtp"]


async def test_an_engine_that_must_be_told_of_passes_is_told():
    rows = [await play(player("checklist"), fake_engine("strict"), key=key) for key in "123"]
    assert [row.ending for row in rows] == ["finished"] * 3
    assert any(map(has_a_pass, rows))


@pytest.mark.parametrize(
    ("behaviour", "ending", "error"),
    [
        ("illegal", "forfeit", "the engine answered 'A1'"),
        ("resign", "forfeit", "resigned"),
        ("crash", "unfinished", "ended before answering 'genmove W'"),
        ("hang", "unfinished", "raise --gtp-timeout"),
    ],
)
async def test_a_faulty_engine_ends_its_game_and_is_closed(behaviour, ending, error):
    engine = fake_engine(behaviour, gtp_timeout=0.5 if behaviour == "hang" else 60)
    row = await play(player("random"), engine)
    assert row.ending == ending
    assert error in row.error
    assert not engines_left()


async def test_an_engine_cannot_play_a_position_without_its_moves():
    async with fake_engine("strict").seat(None) as choose:
        with pytest.raises(CallFailed, match="needs the moves"):
            await choose(Turn.of(MIDGAME, "key"))


@pytest.mark.parametrize(("votes", "played"), [((0, 1, 1, 2), 1), ((0, 0, 2, 2), 2)])
async def test_the_majority_wins_and_a_tie_goes_to_the_likelier_move(votes, played):
    def script(name, request):
        moves = request.state["legal_moves"]
        vote = votes[list(request.questions).index(name)]
        return replace(choice(moves[vote]), probabilities={moves[vote]: 0.5 + vote / 10})

    pick, [request] = await ask("majority-vote", script)
    assert NAMES[pick.square].upper() == request.state["legal_moves"][played]


async def test_a_users_player_remembers_looks_ahead_and_names_its_models(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from runner import Decision\n"
        "async def play(ctx, turn, model='jev', second_model='haiku'):\n"
        "    turn.memory['turns'] = turn.memory.get('turns', 0) + 1\n"
        "    move = turn.legal_moves[0]\n"
        "    following = turn.after(move).move_number\n"
        "    return Decision(move, details=[turn.memory['turns'], model, following])\n"
    )
    mine = player("mine.py:play@clef", folder=str(tmp_path))
    assert mine.models == ("clef", "haiku")
    for _ in range(2):
        details = (await play(mine, player("random"))).details_by_move
        assert list(details.values()) == [
            [turn, "clef", int(number) + 1] for turn, number in enumerate(details, 1)
        ]
    with pytest.raises(UserError, match="unknown model 'nope'"):
        player("mine.py:play@nope", folder=str(tmp_path))
