import pytest

from runner import CallFailed, Choice, Decision, within_deadline
from tests.scripted import ScriptedContext, choice

pytestmark = pytest.mark.anyio


async def choose(ctx):
    questions = {"play": Choice("Which playbook?", ["raid", "hold"])}
    return (await ctx.ask("jev", state="", questions=questions))["play"]


def raiding(total_ms):
    return ScriptedContext(lambda *_: choice("raid", 0.9), total_ms)


async def test_an_answer_on_the_deadline_stands_with_its_probability():
    ctx = raiding(250)
    decision = await within_deadline(ctx, choose(ctx), deadline_ms=250, default="hold")
    assert (decision.answer, decision.probability, decision.flags) == ("raid", 0.9, ())


async def test_a_late_answer_gives_the_default_by_recorded_time_although_it_came_at_once():
    ctx = raiding(251)
    decision = await within_deadline(ctx, choose(ctx), deadline_ms=250, default="hold")
    assert decision == Decision(
        "hold", flags=("fallback_late",), details={"elapsed_ms": 251, "rejected": "raid"}
    )


async def test_only_the_calls_under_the_deadline_count_and_they_add_up():
    async def twice(ctx):
        await choose(ctx)
        return await choose(ctx)

    ctx = raiding(200)
    first = await within_deadline(ctx, twice(ctx), deadline_ms=250, default="hold")
    second = await within_deadline(ctx, choose(ctx), deadline_ms=250, default="hold")
    assert (first.answer, second.answer) == ("hold", "raid")
    assert len(ctx.requests) == 3


@pytest.mark.parametrize(
    ("total_ms", "legal_plays", "flags"),
    [
        (100, ["raid"], ()),
        (100, ["hold"], ("fallback_illegal",)),
        (200, ["raid"], ("fallback_stale",)),
        (200, ["hold"], ("fallback_illegal",)),
        (300, ["hold"], ("fallback_late",)),
    ],
)
async def test_a_fallback_has_one_cause(total_ms, legal_plays, flags):
    ctx = raiding(total_ms)
    decision = await within_deadline(
        ctx,
        choose(ctx),
        deadline_ms=250,
        default="hold",
        legal=lambda play: play in legal_plays,
        stale=lambda play, elapsed_ms: play == "raid" and elapsed_ms > 150,
    )
    assert (decision.answer, decision.flags) == ("hold" if flags else "raid", flags)


async def test_a_failed_call_gives_the_default():
    def fail(*_):
        raise CallFailed("timeout", "no reply")

    ctx = ScriptedContext(fail, 40)
    decision = await within_deadline(ctx, choose(ctx), deadline_ms=250, default="hold")
    assert decision == Decision(
        "hold", flags=("fallback_failed",), details={"elapsed_ms": 40, "error": "timeout"}
    )


async def test_a_fault_in_the_arm_is_not_hidden_behind_the_default():
    async def faulty():
        raise KeyError("play")

    with pytest.raises(KeyError):
        await within_deadline(raiding(0), faulty(), deadline_ms=250, default="hold")


async def test_a_version_mismatch_is_not_hidden_behind_the_default():
    async def mismatched():
        raise CallFailed("version_mismatch", "another version answered")

    with pytest.raises(CallFailed):
        await within_deadline(raiding(0), mismatched(), deadline_ms=250, default="hold")
