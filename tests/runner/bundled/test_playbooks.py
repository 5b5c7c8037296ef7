import json
from dataclasses import replace

import pytest

from games.code_players import RulePlayer, by_checklist
from games.play import GameRow, play_game
from games.players import make_player
from games.settings import PlayerSettings
from runner import Answer, CallFailed, Case, Choice, Score
from runner.bundled import PLAYERS
from runner.providers.catalog import load_catalog
from scripts import make_playbook_data as data
from specs.answers import Usage
from tests.scripted import FAST, ScriptedContext, choice, printed_tables, study_function

pytestmark = pytest.mark.anyio

POINTS = [json.loads(line) for line in (data.FOLDER / "points.jsonl").read_text().splitlines()]
KNOWN = {each.name for each in data.KNOWN}


class Timed(ScriptedContext):
    """Each call takes `service_ms`, after a long wait in a queue."""

    def __init__(self, script, service_ms=0):
        super().__init__(script, total_ms=60_000)
        self.service_ms = service_ms

    async def ask(self, model, **request):
        self.usage += Usage(service_ms=self.service_ms)
        return await super().ask(model, **request)


def preferring(wanted):
    def script(name, request):
        options = request.questions[name].options
        return choice(wanted if wanted in options else next(iter(options)))

    return script


async def play(name, script=None, service_ms=0):
    player = make_player(name, load_catalog(), PlayerSettings(), PLAYERS)
    ctx = Timed(script, service_ms)
    seats = {"a": (player, ctx), "b": (RulePlayer("checklist", by_checklist), Timed(None))}
    game = GameRow(match="a:b", game=1, black_side="a", black="a", white="b")
    await play_game(game, seats, "0/1")
    assert (game.ending, game.error) == ("finished", None)
    return list(game.details_by_move.values()), ctx.requests


async def test_a_quick_choice_is_played_at_once_and_asked_for_every_fourth_turn():
    turns, requests = await play("playbook-model", preferring("squeeze"), service_ms=999)
    assert [each["playing"] for each in turns[:8]] == ["squeeze"] * 8
    assert ["offered" in each for each in turns[:5]] == [True, False, False, False, True]
    assert {each.model for each in requests} == {"jev"}


async def test_the_default_holds_until_the_answer_arrives():
    turns, _ = await play("playbook-llm", preferring("squeeze"), service_ms=2500)
    assert [each["playing"] for each in turns[:8]] == ["steady", "steady", "squeeze", "squeeze"] * 2


async def test_a_late_choice_is_rejected():
    turns, _ = await play("playbook-llm", preferring("squeeze"), service_ms=4001)
    assert {each["playing"] for each in turns} == {"steady"}
    assert {each["fallback"] for each in turns[::4]} == {"late"}


async def test_a_choice_that_is_no_longer_valid_when_it_arrives_is_stale():
    turns, _ = await play("playbook-model", preferring("hold the middle"), service_ms=3500)
    [stale] = [at for at, each in enumerate(turns[:16]) if each.get("fallback") == "stale"]
    assert (turns[stale - 3]["chosen"], turns[stale]["playing"]) == ("hold the middle", "steady")


async def test_an_invalid_or_failed_choice_leaves_the_default():
    def fail(name, request):
        raise CallFailed("timeout", "no answer")

    for script, cause in ((lambda *_: choice("resign"), "illegal"), (fail, "failed")):
        turns, _ = await play("playbook-model", script)
        assert (turns[0]["fallback"], {each["playing"] for each in turns}) == (cause, {"steady"})


async def test_what_each_player_is_offered():
    known, _ = await play("playbook-scorer-known")
    assert {name for each in known for name in each.get("offered", ())} <= KNOWN
    ruled, _ = await play("playbook-rules")
    assert {name for each in ruled for name in each.get("offered", ())} > KNOWN
    assert {each["playing"] for each in ruled} <= KNOWN
    _, requests = await play("playbook-features@clef", preferring(None))
    assert {each.model for each in requests} == {"clef"}
    assert "squeeze" not in repr(requests)


@pytest.mark.parametrize(
    ("changes", "refused"),
    [({}, None), ({"least": 61}, "can never hold"), ({"plan": None}, "a description is text")],
)
async def test_a_playbook_written_in_play_is_validated_and_stays_text(changes, refused):
    form = {"plan": "__import__('sys').exit()", "abandon": "Never.", "least": 0, "most": 60}

    def script(name, request):
        question = request.questions[name]
        if isinstance(question, Score):
            return Answer("score", 0)
        if isinstance(question, Choice):
            return preferring("written in play")(name, request)
        return Answer("field", (form | changes)[name])

    turns, requests = await play("playbook-author", script)
    assert len([each for each in requests if each.step.startswith("write")]) == 1
    assert ("written in play" in [each["playing"] for each in turns]) is (refused is None)
    assert all(refused in each["refused"] for each in turns if "refused" in each)


@pytest.mark.parametrize("changes", [{"weights": {"os.system": 1}}, {"weights": {"edge": 1e9}}])
def test_a_playbook_weighs_only_traits_that_code_knows(changes):
    with pytest.raises(ValueError, match="weight"):
        replace(data.DEFAULT, **changes)


async def test_a_replayed_choice_is_stale_if_the_recorded_game_had_moved_on():
    point = next(p for p in POINTS if set(p["valid_by_turn"][0]) - set(p["valid_by_turn"][2]))
    lapsing = min(set(point["valid_by_turn"][0]) - set(point["valid_by_turn"][2]))
    replay = study_function("playbook-points", "contest.py:replay")
    case = Case("1", point, model="m")
    quick = await replay(Timed(preferring(lapsing), 10), case, "by_description")
    slow = await replay(Timed(preferring(lapsing), 2500), case, "by_description")
    assert (quick.answer, slow.answer, slow.flags) == (lapsing, "steady", ("fallback_stale",))


def test_the_scorer_is_trained_on_known_playbooks_and_the_points_can_be_made_again():
    assert {playbook.name for _, playbook, _ in data.self_play(6)} == KNOWN
    assert data.train(6).keys() == data.choosers.WEIGHTS.keys()
    latest = min(POINTS, key=lambda point: point["facts"]["empties"])
    assert latest in data.cases_of(int(latest["game"]))


def test_the_job_runs_reports_and_goes_on(cli):
    job = ("batch", "othello-playbooks", "--run", "contest", *FAST)
    cli(*job, "--games", 2)
    rows = printed_tables(cli(*job, "--games", 4))
    [repeated] = cli.rows("""SELECT count(*) - count(DISTINCT (unit, arm, request_hash, occurrence))
        AS n FROM attempts WHERE outcome = 'ok'""")
    assert repeated["n"] == 0
    played = {row["player"]: row for row in rows("Selectors in play")}
    assert played.keys() == PLAYERS.keys()
    assert played["playbook-rules"]["games"] == played["playbook-rules-known"]["games"]
    assert played["playbook-model"]["new"] > played["playbook-model-known"]["new"] == 0
    chosen = dict(
        map(dict.values, cli.rows("SELECT case_id, answer FROM decisions WHERE arm = 'rules'"))
    )
    lost = [max(p["margins"].values()) - p["margins"][chosen[p["id"]]] for p in POINTS[::2]]
    [ruled] = [
        row
        for row in rows("Selectors at")
        if (row["offered"], row["selector"]) == ("known", "rules")
    ]
    assert ruled["discs_lost"] == pytest.approx(sum(lost) / len(lost), abs=0.006)
    answers = rows("Do the descriptions")
    assert (len(answers), {row["answer"] for row in answers}) == (7, {"simulated: no evidence"})
    cli("report", "contest", "--output", "contest.md")
    assert "Do the descriptions carry" in (cli.folder / "contest.md").read_text()
