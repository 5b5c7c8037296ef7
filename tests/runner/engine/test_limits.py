import asyncio
import random
import time
from bisect import bisect_left
from heapq import heappop, heappush
from types import SimpleNamespace

import pytest

from runner.engine.limits import HEADROOM, TokenBucket, _bucket
from runner.engine.slots import Slots
from runner.simulator.limits import Meter
from tests.mock import answer, refuse
from tests.runner.engine.conftest import QUESTIONS


def test_there_is_no_opening_burst_and_retries_are_paced_too(rig):
    rig.mock.respond = lambda request: answer(request) if request.number % 4 else refuse(529)
    rig.run(24, rpm=600)
    sent = [at for (at,) in rig.rows("SELECT epoch(started_at) FROM attempts ORDER BY 1")]
    assert len(sent) == len(rig.mock.requests) > 24
    assert max(bisect_left(sent, at + 0.95) - index for index, at in enumerate(sent)) <= 10


@pytest.mark.parametrize("scale", [1, 60, 1000])
@pytest.mark.parametrize("rpm", [0.5, 1, 30, 600, 4800, 1e6])
def test_a_minute_of_refill_and_a_burst_stay_within_the_limit_and_near_it(rpm, scale):
    capacity, per_second = _bucket(rpm * HEADROOM, scale, smallest=1)
    a_minute = per_second * 60 / scale
    assert a_minute + capacity - 1 < rpm
    assert a_minute >= 0.97 * rpm


@pytest.mark.parametrize("scale", [1, 15])
def test_output_uses_its_whole_limit_and_the_server_refuses_nothing(monkeypatch, scale):
    """An hour of calls that wait, on a clock of the test's own, with a stall now and then."""
    clock, chance, limit = SimpleNamespace(now=0.0), random.Random(0), 400_000
    monkeypatch.setattr("runner.engine.limits.time", SimpleNamespace(monotonic=lambda: clock.now))
    ours, server = TokenBucket.for_output(limit, scale), Meter(0, 0, limit, time_scale=scale, now=0)
    estimate, used, replies = 1600, 0, []
    while clock.now < 3600 / scale:
        clock.now += (0.5 if chance.random() < 0.002 else 0.03) / scale
        while replies and replies[0][0] <= clock.now:
            ours.take(heappop(replies)[1] - estimate)
        while ours.is_free():
            ours.take(estimate)
            tokens = round(chance.lognormvariate(7.25, 0.5))
            assert server.admit(0, tokens, clock.now) is None
            heappush(replies, (clock.now + tokens / 200 / scale, tokens))
            used += tokens
    assert used / (60 * limit) == pytest.approx(1, abs=0.002)


def test_tokens_are_paced_by_what_replies_report(rig):
    rig.mock.respond = lambda request: answer(request, tokens=5000)
    rig.run(12, rpm=1e6, tpm=3_000_000, concurrency=1)
    requests = rig.mock.requests
    assert requests[-1].arrived - requests[0].arrived >= 10 * 5000 / 50_000


def test_time_in_the_queue_is_neither_latency_nor_a_timeout(rig):
    rig.mock.respond = lambda request: answer(request, delay_s=0.1)

    async def ask_twenty(ctx):

        await asyncio.gather(
            *(ctx.ask("jev", state=str(n), questions=QUESTIONS) for n in range(20))
        )

    rig.run(1, {"arm": ask_twenty}, concurrency=1, timeout=1.5)
    [(n, p50_ms, timeouts)] = rig.rows("SELECT n, p50_ms, timeouts FROM latency")
    assert (n, timeouts, rig.mock.peak_in_flight) == (20, 0, 1)
    assert 100 <= p50_ms < 1000
    assert rig.rows("SELECT max(wait_ms) FROM attempts")[0][0] >= 1900


def test_concurrency_backs_off_once_per_burst_and_recovers():
    slots = Slots(100)
    sent_at = time.perf_counter()
    for _ in range(50):
        slots.overloaded(sent_at)
    assert slots.limit == pytest.approx(70)
    for _ in range(30):
        slots.overloaded(time.perf_counter())
    assert slots.limit == 1
    for _ in range(400):
        slots.succeeded()
    assert slots.limit == 100


def test_an_overloaded_server_is_given_fewer_calls_at_once(rig):
    mock = rig.mock
    mock.respond = lambda request: (
        refuse(529) if mock.in_flight > 4 else answer(request, delay_s=0.03)
    )
    rig.run(120, concurrency=40, retries=50)
    assert set(rig.results["arm"].values()) == {"a"}
    assert len(mock.requests) < 120 * 2.5


def test_a_slow_model_does_not_starve_a_fast_one(rig):

    def respond(request):
        version = request.json["model"]
        while version == "jev-1.13.0" and len(rig.results["fast"]) < 30:
            assert not rig.mock.closing.wait(0.01)
        return answer(request, version=version)

    rig.mock.respond = respond
    arms = {
        "slow": lambda ctx: ctx.ask("jev-1.13.0", state=ctx.unit, questions=QUESTIONS),
        "fast": lambda ctx: ctx.ask("jev", state=ctx.unit, questions=QUESTIONS),
    }
    rig.run(30, arms, concurrency=2, retries=0)
    assert rig.rows("SELECT outcome, count(*) FROM attempts GROUP BY ALL") == [("ok", 60)]
