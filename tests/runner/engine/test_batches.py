"""`--batch-api`, against the simulator's two batch APIs."""

import json

import httpx
import pytest

from runner.runs.batches import rounds, sender
from runner.simulator.launch import SimulatorOptions, serve
from tests import mock
from tests.inline import InlineCli
from tests.support import unpack, wait_until

EVAL = ("eval", "--cases", "cases.csv", "--text", "text", "--label", "label")
MODELS = """
[haiku]
batch_size = 25
rpm = 0
input_tpm = 0
output_tpm = 0
[jev]
rpm = 0
[gpt]
provider = "openai"
id = "gpt"
batch_size = 25
price = { input = 1, output = 2 }
max_output_tokens = 100
"""
TWO_STEPS = """
import asyncio
async def own(ctx, case):
    await ctx.ask("jev", state=case.state, questions=case.questions)
    first = await ctx.ask("haiku", state=case.state, questions=case.questions)
    both = await asyncio.gather(*(
        ctx.ask("haiku", state=f"{n} {case.text} {first['label'].value}", questions=case.questions)
        for n in range(2)), return_exceptions=True)
    return "a" if isinstance(both[0], BaseException) else both[0]["label"]
"""
ANSWERS = "SELECT arm, case_id, answer FROM decisions WHERE run = $run ORDER BY ALL"


@pytest.fixture
def cli(tmp_path, monkeypatch):
    for module in (sender, rounds):
        monkeypatch.setattr(module, "poll_after_s", lambda waited_s: 0.05)
    return InlineCli(tmp_path, monkeypatch)


@pytest.fixture
def simulator(cli, request):
    lines = (f"text {n},{'ab'[n % 2]}" for n in range(60))
    (cli.folder / "cases.csv").write_text("\n".join(["text,label", *lines]))
    (cli.folder / "models.toml").write_text(MODELS)
    with serve(
        SimulatorOptions(**{"time_scale": 3000, "rpm": 0} | getattr(request, "param", {}))
    ) as url:
        for name, path in (("ANTHROPIC", ""), ("TYPESAFE", ""), ("OPENAI", "/v1")):
            cli.env |= {f"{name}_BASE_URL": url + path, f"{name}_API_KEY": "key"}
        yield url


def stats(url):
    # Plain HTTP needs no certificates, and loading them takes longer than the request.
    return httpx.get(f"{url}/stats", trust_env=False, verify=False).json()


def batches(url):
    return stats(url)["batches"]


def spend(cli, run):
    return cli.value("SELECT sum(budget_usd) FROM costs WHERE run = $run", run=run)


@pytest.mark.parametrize("model", ["haiku", "gpt"])
def test_the_same_answers_at_half_the_price_with_no_latency(cli, simulator, model):
    cli(*EVAL, "--arms", model, "--run", "live")
    cli(*EVAL, "--arms", model, "--run", "batched", "--batch-api")
    assert cli.rows(ANSWERS, run="batched") == cli.rows(ANSWERS, run="live")
    assert spend(cli, "batched") == pytest.approx(spend(cli, "live") / 2)
    assert cli.value("SELECT p50_ms FROM latency WHERE run = 'batched'") is None
    assert batches(simulator) == {"created": 3, "pending": 0, "billed": 60, "kept": 0}
    estimates = (
        cli(*EVAL, "--arms", model, "--dry-run", "--format", "json", *flag).stdout
        for flag in ((), ["--batch-api"])
    )
    whole, half = (json.loads(each)[0]["cost_usd"] for each in estimates)
    assert half == pytest.approx(whole / 2)


def test_an_arm_of_several_steps_takes_a_round_for_each(cli, simulator):
    (cli.folder / "arm.py").write_text(TWO_STEPS)
    arms = ("--arms", "arm.py:own,haiku")
    cli(*EVAL, *arms, "--run", "live")
    cli(*EVAL, *arms, "--run", "batched", "--batch-api")
    assert cli.rows(ANSWERS, run="batched") == cli.rows(ANSWERS, run="live")
    assert batches(simulator)["billed"] == 180
    for view in ("calls", "attempts"):
        counts = cli.rows(f"SELECT count(*) AS n FROM {view} GROUP BY run")
        assert counts[0] == counts[1]


@pytest.mark.parametrize("simulator", [{"faults": 0.3}], indirect=True)
@pytest.mark.parametrize("model", ["haiku", "gpt"])
def test_faults_and_kills_never_pay_twice(cli, simulator, model):
    arguments = (
        *EVAL,
        "--arms",
        model,
        "--run",
        "r",
        "--batch-api",
        "--retries",
        20,
        "--timeout",
        0.5,
    )
    for created in (1, 3, 4):
        with cli.start(*arguments) as process:
            wait_until(lambda n=created: batches(simulator)["created"] >= n or process.poll() == 0)
            process.kill()
    cli(*arguments)
    assert cli.value("SELECT count(answer) FROM decisions") == batches(simulator)["billed"] == 60
    assert spend(cli, "r") == pytest.approx(cli.value("SELECT sum(cost_usd) FROM attempts"))


@pytest.mark.parametrize("simulator", [{"time_scale": 5}], indirect=True)
def test_the_command_can_leave_and_a_later_one_cancel(cli, simulator):
    cli(*EVAL, "--arms", "haiku", "--run", "r", "--batch-api", "--batches", "leave", status=3)
    assert json.loads(cli("runs", "--format", "json").stdout)[0]["pending"] == 60
    assert "paid for" in cli("resume", "r", "--no-batch-api", status=2).stderr
    assert "cancelled" in cli("resume", "r", "--batches", "cancel", status=3).stderr
    cli("resume", "r", "--no-batch-api")
    assert cli.value("SELECT count(answer) FROM decisions") == 60
    assert cli.value("SELECT count(*) FROM attempts WHERE outcome = 'ok'") == 60
    assert batches(simulator)["created"] == 3


def test_batches_that_the_release_left_out_are_collected_and_not_bought_again(cli):
    unpack("batch-e220e39", cli.folder)
    assert spend(cli, "night") == pytest.approx(cli.value("SELECT sum(reserved_usd) FROM batches"))
    cli(*EVAL, "--arms", "haiku,gpt", "--simulate", "--time-scale", 10, "--run", "night")
    assert cli.rows("SELECT DISTINCT state, deleted, count(*) OVER () AS n FROM batches") == [
        {"state": "collected", "deleted": True, "n": 4}
    ]
    assert cli.value("SELECT count(*) FROM attempts") == 60
    assert cli.value("SELECT count(answer) FROM decisions") == 60
    assert spend(cli, "night") == pytest.approx(cli.value("SELECT sum(cost_usd) FROM attempts"))


def test_the_budget_holds(cli, simulator):
    cli(*EVAL, "--arms", "gpt", "--run", "r", "--batch-api", "--budget", 0.002, status=3)
    assert 0.001 < spend(cli, "r") <= 0.002
    cli("resume", "r", "--budget", 1)
    assert batches(simulator)["billed"] == 60


def test_an_arm_that_never_asks_the_same_twice_stops_the_run(cli, simulator):
    (cli.folder / "arm.py").write_text(
        "import time\nasync def own(ctx, case):\n"
        "    return await ctx.ask('haiku', state=str(time.time()), questions=case.questions)\n"
    )
    shown = cli(*EVAL, "--arms", "arm.py:own,haiku", "--run", "r", "--batch-api", status=3)
    assert "same each time" in shown.stderr
    assert cli.value("SELECT count(cost_usd) FROM attempts") == batches(simulator)["billed"]


def test_a_cascade_is_applied_in_simulated_batches(cli, simulator):
    asked = ("--cases", "cases.csv", "--text", "text", "--options", "a,b", "--simulate")
    cascade = ("apply", *asked, "--arms", "jev", "--match", "haiku", "--agreement", 0.7)
    cli(*cascade, "-o", "live.csv")
    cli(*cascade, "-o", "batched.csv", "--batch-api", "--time-scale", 1000)
    assert (cli.folder / "live.csv").read_text() == (cli.folder / "batched.csv").read_text()


def test_a_model_is_checked_with_one_call(cli, simulator):
    shown = cli("models", "--check", "jev", "haiku", "luna").stdout
    assert "jev-1.14.0" in shown
    assert "simulated" in shown
    assert stats(simulator)["answered"] == 3
    with mock.Mock() as refusing:
        cli.env, refusing.respond = refusing.env, lambda request: mock.refuse(401)
        assert "TYPESAFE_API_KEY" in cli("models", "--check", "jev", status=1).stdout
