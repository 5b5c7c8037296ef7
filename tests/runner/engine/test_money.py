"""A run's cap and its forecast of a call's cost, with no server."""

import asyncio
import math

import pytest

from db.store import Store
from runner.engine.budget import Budget, Hold, Purse, UsageForecast
from runner.runs.halt import Halt, Stopped
from runner.runs.keeping import RecordKeeper
from runner.runs.ledger import Ledger
from specs.model import Model, Price

pytestmark = pytest.mark.anyio


@pytest.fixture
def keeper(tmp_path):
    keeper = RecordKeeper(Store(tmp_path / "results"), "r")
    with keeper.journal:
        yield keeper


def model(**more):
    return Model(name="m", provider="openai", id="m", **{"price": Price(1e6, 2e6), **more})


def test_a_purse_counts_what_is_spent_and_what_is_held():
    purse = Purse(spent_usd=1)
    assert [purse.take(usd, 10) for usd in (2, 3, 4.5, 4)] == [True, True, False, True]
    purse.settle(Hold("m", 3), 0.5)
    purse.settle(None, 0.25)
    assert purse == Purse(spent_usd=1.75, held_usd=6, holds=2)
    assert purse.room_usd(10) == 2.25
    for usd in (2, 4, 4):
        purse.settle(Hold("m", usd), 0)
    assert purse == Purse(spent_usd=1.75), "a hold that it never took gives nothing back"


async def test_calls_wait_their_turn_for_money_in_flight_and_then_the_run_stops(keeper):
    ledger = Ledger(1.0, 0.25, halt := Halt(), keeper)
    flying = await ledger.hold("m", 0.5)
    waiting = asyncio.create_task(ledger.hold("m", 0.5))
    later = asyncio.create_task(ledger.hold("m", 0.125))
    await asyncio.sleep(0)
    assert (waiting.done(), ledger.room_usd, later.done()) == (False, 0.25, False)
    ledger.settle(flying, 0.125, sent=True)
    assert (await waiting, await later, halt.status) == (Hold("m", 0.5), Hold("m", 0.125), None)
    ledger.settle(waiting.result(), 0.5, sent=True)
    ledger.settle(later.result(), 0.0625, sent=True)
    with pytest.raises(Stopped):
        await ledger.hold("m", 0.125)
    assert halt.reason.startswith("the budget of $1 is used up: $0.9375 is spent, and the next")


def test_leases_are_granted_in_order_as_far_as_they_fit_and_settled_together(keeper):
    ledger = Ledger(1.0, 0, halt := Halt(), keeper)
    assert ledger.take_many([0.25, 0.25]) == 2
    assert (ledger.take_many([0.25, 0.5, 0.125]), ledger.room_usd) == (1, 0.25)
    ledger.settle(Hold("m", 0.5, attempts=2), 0.375, sent=True)
    assert (ledger.take_many([0.5]), ledger.room_usd, halt.status) == (0, 0.375, None)
    ledger.settle(Hold("m", 0.25), 0.25, sent=True)
    with pytest.raises(Stopped):
        ledger.take_many([0.5, 0.125])


def test_a_cap_may_be_set_while_a_run_goes(keeper):
    ledger = Ledger(None, 0.25, Halt(), keeper)
    assert (Budget().is_capped, ledger.is_capped, ledger.room_usd) == (False, False, math.inf)
    with pytest.raises(Stopped):  # A cap of nothing is a cap.
        Ledger(0, 0, Halt(), keeper).take(0.125)
    ledger.set_cap(1)
    ledger.charge(0.5)
    assert (ledger.is_capped, ledger.room_usd) == (True, 0.25)


async def test_a_reservation_is_taken_back_only_if_its_call_was_never_sent(keeper):
    ledger = Ledger(1.0, 0, Halt(), keeper)
    sent, unsent, unreserved = [await ledger.hold("m", usd) for usd in (0.5, 0.25, 0.125)]
    assert [ledger.reserve(sent), ledger.reserve(unsent)] == [sent.reservation, unsent.reservation]
    ledger.settle(sent, 0.5, sent=True)
    ledger.settle(unsent, 0, sent=False)
    ledger.settle(unreserved, 0, sent=False)
    with keeper.store.database() as database:
        held = database.stream(
            "SELECT reservation, sum(reserved_usd) FROM _reservations GROUP BY 1"
        )
        assert dict(held) == {sent.reservation: 0.5, unsent.reservation: 0}


def test_a_call_is_held_at_a_generous_prompt_and_the_longest_reply():
    assert UsageForecast(model(price=None)).most_usd(100) is None
    for options in ({}, {"service_tier": "flex"}):
        assert UsageForecast(model(options=options)).most_usd(100) == 125 + 2 * 4096
    assert UsageForecast(model(max_output_tokens=10), 3).most_usd(100) == 375 + 20
    forecast = UsageForecast(model(max_output_tokens=10))
    assert (forecast.has_seen_usage, forecast.input_ratio, forecast.output_tokens) == (False, 1, 10)
    for usage in ((200, 30), (50, 20), (None, None)):
        forecast.learn(100, *usage)
    assert (forecast.has_seen_usage, forecast.most_usd(100)) == (True, 250 + 60)


def test_usage_is_the_mean_of_the_first_ten_calls_and_then_follows_the_latest():
    forecast = UsageForecast(model())
    assert forecast.output_tokens == 0
    for tokens in range(1, 11):
        forecast.learn(2, 2 * tokens, 10 * tokens)
    assert (forecast.input_ratio, forecast.output_tokens) == pytest.approx((5.5, 55))
    forecast.learn(0, 15, 155)
    assert (forecast.input_ratio, forecast.output_tokens) == pytest.approx((6.45, 65))
