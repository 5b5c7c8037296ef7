"""One budget for the day, whatever is in flight, and however many processes spend it."""

import asyncio
import json
import random
import shutil
import subprocess
import sys
import time

import pytest

import runner
from db import housekeeping
from runner.engine.budget import Hold
from runner.service.limits import DAY_S, DailyBudget, DailySpend, DeadlineContext, OverBudget, admit
from specs.errors import CallFailed
from tests.runner.service.shipped import by_word

pytestmark = pytest.mark.anyio

CALL_USD = 400 * 0.042e-6
CAP_USD = 12 * CALL_USD


def test_the_rule_counts_calls_in_flight():
    def ask(day, usd, now=10.0):
        return admit(day, usd, cap_usd=1.0, now=now, deadline_s=5)

    admission, day = ask(DailySpend(), 0.6)
    assert admission == "send"
    assert ask(day, 0.6)[0] == "wait"
    assert ask(day, 0.3)[0] == "send"
    assert ask(day, 1.1)[0] == "refuse"
    assert ask(day, 0.6, now=60)[0] == "refuse", "what a killed process held counts as spent"
    assert ask(day, 1.0, now=DAY_S)[0] == "send"


@pytest.mark.parametrize("seed", range(5))
def test_no_order_of_calls_and_replies_passes_the_cap(seed):
    draw, day, flying, billed = random.Random(seed), DailySpend(), [], 0.0
    for _ in range(500):
        if flying and draw.random() < 0.3:
            hold, cost = flying.pop(draw.randrange(len(flying)))
            day.purse.settle(hold, cost)
            continue
        most = draw.uniform(0.001, 0.05)
        admission, day = admit(day, most, cap_usd=1.0, now=0, deadline_s=5)
        if admission == "send":
            flying.append((Hold("m", most), most * draw.uniform(0.5, 1)))
            billed += flying[-1][1]
    assert 0.9 < billed <= 1.0


async def test_a_call_that_spans_midnight_is_yesterdays(monkeypatch, tmp_path):
    budget = DailyBudget(1.0, tmp_path / "budget", deadline_s=5)
    hold = await budget.hold("m", 0.9)
    tomorrow = time.time() + DAY_S
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    today = await budget.hold("m", 0.9)
    budget.settle(hold, 0.9, sent=True)
    budget.settle(today, 0.5, sent=True)
    assert budget.spent_usd == 0.5
    with pytest.raises(OverBudget):
        await budget.hold("m", 0.6)


def test_the_rule_begins_a_day_at_midnight_and_holds_a_call_until_just_past_its_deadline():
    _, day = admit(DailySpend(), 0.5, cap_usd=1.0, now=10, deadline_s=5)
    _, day = admit(day, 0.25, cap_usd=1.0, now=10, deadline_s=1)
    day.purse.settle(Hold("m", 0.25), 0.25)
    asked = [(0.75, 15.9), (0.76, 15.9), (0.75, 16), (0.75, 86_399.5), (0.75, 86_400)]
    admissions = [admit(day, usd, cap_usd=1.0, now=now, deadline_s=5)[0] for usd, now in asked]
    assert admissions == ["wait", "refuse", "refuse", "refuse", "send"]


async def test_a_hold_is_spent_once_its_call_is_overdue_and_grows_with_a_dear_call(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: DAY_S)
    budget = DailyBudget(1.0, None, deadline_s=5)
    assert (budget.is_capped, DailyBudget(None, None, deadline_s=5).is_capped) == (True, False)
    budget.settle(await budget.hold("dear", 0.125), 0.25, sent=True)
    assert [(await budget.hold(model, 0.125)).usd for model in ("dear", "m")] == [0.25, 0.125]
    assert (budget.spent_usd, budget.is_used_up) == (0.25, False)
    monkeypatch.setattr(time, "time", lambda: DAY_S + 6)
    with pytest.raises(OverBudget):
        await budget.hold("m", 0.5)
    assert (budget.spent_usd, budget.is_used_up) == (0.625, True)
    monkeypatch.setattr(time, "time", lambda: 2 * DAY_S)
    assert (budget.spent_usd, budget.is_used_up) == (0, False)


async def test_calls_in_flight_count(folder, mock):
    mock.respond = lambda request: by_word(request, delay_s=0.05)
    async with runner.load_policy(folder, daily_budget=CAP_USD) as policy:
        decisions = await asyncio.gather(*(policy.decide(f"refund {n}") for n in range(50)))
    assert mock.peak_in_flight > 1
    assert 10 <= len(mock.requests) <= 12
    assert {each.reason for each in decisions} == {None, "budget"}
    assert policy.spent_today_usd == pytest.approx(len(mock.requests) * CALL_USD)
    assert policy.health().status == "over_budget"


@pytest.mark.parametrize("run", [None, "live"])
def test_five_loads_spend_one_budget(folder, mock, run):
    for _ in range(5):
        with runner.load_policy(folder, daily_budget=CAP_USD, run=run) as policy:
            decisions = [policy.decide(f"refund {n}") for n in range(8)]
    assert 10 <= len(mock.requests) <= 12
    assert {each.reason for each in decisions} == {"budget"}


def test_with_no_log_a_version_of_another_name_gets_no_new_budget(cli, folder, mock):
    renamed = shutil.copytree(folder, cli.folder / "renamed")
    written = json.loads((renamed / "policy.json").read_text())
    (renamed / "policy.json").write_text(json.dumps(written | {"name": "march"}))
    for each in (folder, renamed):
        with runner.load_policy(each, daily_budget=CAP_USD) as policy:
            decisions = [policy.decide(f"refund {n}") for n in range(13)]
    assert {each.reason for each in decisions} == {"budget"}


def test_a_new_load_knows_that_calls_cost_more_than_their_estimates(folder, mock):
    mock.respond = lambda request: by_word(request, tokens=2000)
    for _ in range(4):
        with runner.load_policy(folder, daily_budget=CAP_USD) as policy:
            policy.decide("refund")
    assert len(mock.requests) == 2
    assert policy.spent_today_usd <= CAP_USD


def test_the_days_spend_counts_after_a_rename_and_from_before_there_was_a_cap(cli, folder, mock):
    with runner.load_policy(folder, run="live") as policy:
        assert all(policy.decide(f"refund {n}").answer for n in range(12))
    housekeeping.rename(cli.store, "live", "renamed")
    with runner.load_policy(folder, run="renamed", daily_budget=CAP_USD) as policy:
        assert policy.decide("refund").reason == "budget"


def test_processes_that_share_a_log_share_its_budget(folder, mock):
    script = f"""
import asyncio, os, runner
policy = runner.load_policy({str(folder)!r}, run="live", daily_budget={CAP_USD * 4})
for _ in range(2):
    os.fork()
async def main():
    async with policy:
        await asyncio.gather(*(policy.decide(f"refund {{n}}") for n in range(40)))
asyncio.run(main())
print("ended")
"""
    mock.respond = lambda request: by_word(request, delay_s=0.05)
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ran.stdout.count("ended"), ran.stderr) == (4, "")
    assert 44 <= len(mock.requests) <= 48


async def test_a_call_that_is_overdue_fails_as_a_timeout():
    class Hung:
        async def ask(self, model):
            await asyncio.Event().wait()

    with pytest.raises(CallFailed, match="m: no answer before the deadline"):
        await DeadlineContext(Hung(), time.monotonic(), ["m"]).ask("m")
