import asyncio

import pytest

from runner import Choice, Field, UserError
from tests.mock import Response, answer, refuse
from tests.runner.engine.conftest import QUESTIONS, ask_once


def changing(request):
    return answer(request, pick=request.number, delay_s=0.01 * (request.number % 3))


def stored_bytes(rig):
    with rig.store.database() as database:
        return repr([database.rows(f"FROM _{table}") for table in ("runs", "attempts", "calls")])


def test_asking_again_is_a_new_call_and_a_resume_sends_none(rig):
    async def five_at_once(ctx):
        return await asyncio.gather(*(ask_once(ctx) for _ in range(5))), ctx.usage.cost_usd

    rig.mock.respond = changing
    rig.run(4, {"arm": five_at_once})
    first = rig.results
    assert len(rig.mock.requests) == 20
    rig.run(4, {"arm": five_at_once})
    assert len(rig.mock.requests) == 20
    assert rig.results == first
    assert rig.rows("SELECT count(*) FROM calls") == [(20,)]


def test_replayed_usage_is_what_the_live_call_took(rig):
    async def timed(ctx):
        await ask_once(ctx)
        return ctx.usage

    rig.mock.respond = lambda r: refuse(529) if r.number == 1 else answer(r, delay_s=0.05)
    rig.run(1, {"arm": timed})
    live = rig.results["arm"]["u0"]
    rig.run(1, {"arm": timed})
    assert rig.results["arm"]["u0"] == live
    assert (live.retries, live.total_ms > live.service_ms >= 50) == (1, True)


def test_each_order_of_options_reaches_the_wire_as_its_own_call(rig):
    async def both_orders(ctx):
        orders = (["a", "b"], ["b", "a"])
        asked = [await ctx.ask("jev", state="s", questions={"q": Choice("?", o)}) for o in orders]
        return [each["q"].choice for each in asked]

    rig.run(1, {"arm": both_orders})
    assert rig.results["arm"]["u0"] == ["a", "b"]
    assert rig.rows("SELECT count(DISTINCT request_hash), max(occurrence) FROM calls") == [(2, 0)]


def test_arms_share_a_step_and_each_is_charged_for_it(rig):
    rig.mock.respond = changing
    rig.run(20, {"one": ask_once, "two": ask_once})
    assert len(rig.mock.requests) == 20
    assert rig.results["one"] == rig.results["two"]
    [(spend,)] = rig.rows("SELECT cost_usd FROM costs")
    charged = rig.rows("SELECT sum(cost_usd) FROM calls GROUP BY arm")
    assert charged == [(pytest.approx(spend),)] * 2
    assert rig.rows("SELECT count(*) FROM calls WHERE source = 'shared'") == [(20,)]


def test_failures_stand_until_they_are_retried_and_their_attempts_are_kept(rig):
    rig.mock.respond = lambda r: refuse(422) if r.json["state"] == "u1" else answer(r)
    rig.run(3)
    rig.mock.respond = answer
    rig.run(3)
    assert (rig.results["arm"]["u1"], len(rig.mock.requests)) == ("error", 3)
    rig.run(3, retry_errors=True)
    assert (rig.results["arm"]["u1"], len(rig.mock.requests)) == ("a", 4)
    outcomes = rig.rows("SELECT outcome FROM attempts WHERE unit = 'u1' ORDER BY started_at")
    assert outcomes == [("fail",), ("ok",)]


def test_reused_answers_are_marked_free_and_as_slow_as_they_were(rig):
    rig.mock.respond = lambda request: answer(request, pick=request.number, delay_s=0.2)
    rig.run(6, run="first")
    first = rig.results["arm"]
    rig.run(6, run="second", reuse="first")
    assert (rig.results["arm"], len(rig.mock.requests)) == (first, 6)
    second = "WHERE run = 'second'"
    assert rig.rows(f"SELECT bool_and(reused), min(service_ms) >= 200 FROM calls {second}") == [
        (True, True)
    ]
    assert rig.rows(f"SELECT cost_usd, reused FROM costs {second}") == [(0, 6)]
    assert rig.rows("SELECT run, n FROM latency") == [("first", 6)]


def test_one_recorded_answer_never_stands_in_for_several_repeats(rig):
    arms = {"arm": lambda ctx: ctx.ask("jev", state="the same", questions=QUESTIONS)}
    rig.run(2, arms, run="first")
    rig.run(3, arms, run="second", reuse="first")
    rig.run(5, arms, run="second", reuse="first")
    assert len(rig.mock.requests) == 5


def test_simulated_answers_are_not_reused_by_a_real_run(rig):
    rig.run(1, run="first", simulate=True)
    with pytest.raises(UserError, match="simulated"):
        rig.run(1, run="second", reuse="first")


def test_a_resume_under_another_model_id_is_refused(rig, tmp_path):
    rig.run(1)
    (tmp_path / "models.toml").write_text('[jev]\nid = "jev-1.13.0"\n')
    with pytest.raises(UserError, match=r"id of jev changed from jev-1\.14\.0 to jev-1\.13\.0"):
        rig.run(2)


def test_a_key_that_a_server_echoes_is_not_stored(rig):
    rig.mock.respond = lambda request: Response({"detail": str(request.headers)}, 401)
    ended = rig.run(1)
    assert "[key]" in stored_bytes(rig)
    assert "secret-test-key" not in stored_bytes(rig) + ended.reason


def test_a_sensitive_run_keeps_free_text_only_until_it_completes(rig):
    async def extract(ctx):
        state = "Order number: A-7731. Thank you."
        read = await ctx.ask(
            "clairic", state=state, questions={"id": Field("text", "Order number")}
        )
        values.append(read["id"].value)
        if len(values) == 1:
            await ctx.ask("no-such-model", state="", questions=QUESTIONS)

    values = []
    options = {"models": ("clairic",), "sensitive": True, "simulate": True}
    assert rig.run(1, {"arm": extract}, **options).status == "stopped"
    assert "7731" in rig.store.private_file("r").read_text()
    assert rig.store.private_file("r").stat().st_mode & 0o077 == 0
    assert rig.run(1, {"arm": extract}, **options).status == "done"
    assert values[0] == values[1]
    assert rig.rows("SELECT count(*) FROM attempts") == [(1,)]
    assert not rig.store.private_file("r").exists()
    assert "A-7731" not in stored_bytes(rig)
