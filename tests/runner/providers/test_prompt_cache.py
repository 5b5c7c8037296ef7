"""What an LLM is charged: its fixed part cached where that pays, at the tier that served it."""

import json

import pytest

import runner
from runner.providers.base import Reply
from runner.providers.catalog import load_catalog
from runner.providers.llm import prompt_prefixes, with_breakpoints
from runner.simulator.anthropic import MISS_THE_SCHEMA
from runner.simulator.launch import SimulatorOptions
from runner.simulator.service import Service
from specs.questions import Choice, Request
from tests.mock import Mock, Response
from tests.runner.providers.wire import PNG, REQUEST, anthropic_reply, decode, provider
from tests.support import unpack

OPTIONS = [f"an_intent_with_a_long_name_{number}" for number in range(77)]
QUESTIONS = {"intent": Choice("What is wanted?", OPTIONS)}
POLICY = "Refunds are due within thirty days, with the receipt. " * 80
MODELS = ["haiku", "openai/gpt-6-luna"]


@pytest.fixture
def host(cli, monkeypatch):
    """The simulator behind a server that keeps each request."""
    service = Service(SimulatorOptions(rpm=0))

    def respond(seen):
        path = "/v1/messages" if "x-api-key" in seen.headers else "/v1/chat/completions"
        reply = service.handle("POST", path, seen.headers, seen.body)
        return Response(reply.body, reply.status, delay_s=0.05)

    monkeypatch.chdir(cli.folder)
    monkeypatch.setattr("db.catalog.is_current", lambda folder: True)
    with Mock() as mock:
        mock.respond = respond
        for vendor in ("ANTHROPIC", "OPENAI"):
            monkeypatch.setenv(f"{vendor}_BASE_URL", mock.url)
            monkeypatch.setenv(f"{vendor}_API_KEY", "not-a-real-key")
        yield mock


def evaluate(arms, texts=40, **options):
    texts = [f"case {n}" for n in range(texts)] if isinstance(texts, int) else texts
    cases = [{"text": text, "intent": OPTIONS[n % 2]} for n, text in enumerate(texts)]
    asked = {"cases": cases, "text": "text", "label": "intent", "options": OPTIONS, "arms": arms}
    return runner.evaluate(**asked, rpm=0, progress=False, **options)


def parts(seen):
    content = seen.json["messages"][-1]["content"]
    return [{"text": content}] if isinstance(content, str) else content


def test_the_questions_are_written_once_and_then_read(cli, host):
    (cli.folder / "models.toml").write_text(
        "".join(
            f'[old{n}]\nlike = "{name}"\nprompt_layout = "state-first"\n'
            for n, name in enumerate(MODELS)
        )
    )
    assert "saved by caching" in str(evaluate([*MODELS, "old0", "old1"]))
    uses = """SELECT count(*) FILTER (cache_saved_usd < 0) AS writes,
        count(*) FILTER (cached_tokens > 0) AS reads FROM attempts WHERE model = $model"""
    costs = {row["model"]: row for row in cli.rows("FROM costs")}
    for name in MODELS:
        assert cli.rows(uses, model=name) == [{"writes": 1, "reads": 38}]
        row, price = costs[name], load_catalog().get(name).price
        uncached = price.cost_usd(row["input_tokens"], row["output_tokens"])
        assert row["cost_usd"] + row["cache_saved_usd"] == pytest.approx(uncached)
        assert row["cache_saved_usd"] > 0.8 * price.cost_usd(row["input_tokens"], 0)
        marked = """SELECT started_at, service_ms FROM attempts
            WHERE model = $model AND cached_tokens IS NOT NULL ORDER BY started_at LIMIT 2"""
        write, first_read = cli.rows(marked, model=name)
        waited_s = (first_read["started_at"] - write["started_at"]).total_seconds()
        assert waited_s * 1000 >= write["service_ms"]
    assert costs["old0"]["cache_saved_usd"] is None
    assert costs["old1"]["cache_saved_usd"] < 0  # OpenAI writes each whole prompt, unasked.
    assert (
        cli.value(
            "SELECT count(DISTINCT (case_id, answer)) FROM decisions WHERE arm IN ('haiku', 'old0')"
        )
        == 40
    )


async def with_the_policy(ctx, case):
    state = {"policy": POLICY, "email": case.text * 200, "record": "none"}
    return (await ctx.ask("haiku", state=state, questions=case.questions))["intent"]


async def with_its_own_options(ctx, case):
    questions = {"intent": Choice(f"What does {case.text} want?", OPTIONS)}
    return (await ctx.ask("haiku", state="see above", questions=questions))["intent"]


def test_a_policy_in_the_state_is_cached_but_never_a_repeated_case(cli, host):
    evaluate([with_the_policy], 4, repeat=3, concurrency=1)
    marked = [[part["text"] for part in parts(seen)[:-1]] for seen in host.requests]
    assert all("case " not in "".join(texts) for texts in marked)
    assert POLICY in marked[-1][-1]
    for seen in host.requests:
        assert json.loads("".join(part["text"] for part in parts(seen)))["state"]["record"]


def test_questions_that_change_with_each_case_are_never_written(cli, host):
    evaluate([with_its_own_options], 4, repeat=2)
    assert len(host.requests) == 8
    assert not any(b"cache_control" in seen.body for seen in host.requests)


@pytest.mark.parametrize(
    ("name", "mark"),
    [
        ("haiku", "cache_control"),
        ("vertex/claude-haiku-5-5", "cache_control"),
        ("openrouter/anthropic/claude-haiku-5.5", "cache_control"),
        ("openai/gpt-5.6-luna", "prompt_cache_breakpoint"),
    ],
)
def test_a_mark_changes_no_word_of_the_prompt(name, mark):
    opened = provider(name)
    request = Request({"règle": "é" * 900, 7: 'a "b"', "text": "x"}, QUESTIONS, [PNG])
    body = opened.encode(request)
    marked = with_breakpoints(body, prompt_prefixes(request), opened.cache_mark())
    whole, image = json.loads(body)["messages"][-1]["content"]
    *texts, same_image = json.loads(marked)["messages"][-1]["content"]
    assert ("".join(each["text"] for each in texts), same_image) == (whole["text"], image)
    assert [mark in each for each in texts] == [True, True, True, False]
    assert texts[-1]["text"] == '"text":"x"}}'


@pytest.mark.parametrize("name", ["openai/gpt-5.5", "azure/gpt-6", "gemini/flash", "haiku-cli"])
def test_a_host_that_may_refuse_a_mark_gets_none(name):
    assert provider(name).cache_mark() is None
    assert b"cache" not in provider(name).encode(REQUEST)


def test_a_missed_schema_is_sent_once_more_and_the_arm_pays_for_both(cli, host):
    evaluate(["haiku"], [MISS_THE_SCHEMA, "plain"], run="once", retries=0)
    outcomes = "SELECT list(outcome ORDER BY outcome) FROM attempts WHERE run = $run"
    assert cli.value(outcomes, run="once") == ["ok", "ok", "retry"]
    spent = cli.value("SELECT cost_usd FROM costs")
    assert cli.value("SELECT sum(cost_usd) FROM decisions") == pytest.approx(spent)

    evaluate(["haiku"], [MISS_THE_SCHEMA, "plain"], run="reused", reuse="once")
    charged = "SELECT sum(cost_usd) FROM decisions WHERE run = 'reused'"
    assert cli.value(charged) == pytest.approx(spent)

    missed = anthropic_reply(stop_reason="schema_enforcement_failed")
    host.respond = lambda seen: Response(missed)
    evaluate(["haiku"], 2, run="always")
    assert cli.value(outcomes, run="always") == ["invalid", "invalid", "retry", "retry"]


def test_a_batch_is_cached_too_and_sends_a_missed_schema_again(cli, monkeypatch):
    monkeypatch.chdir(cli.folder)
    evaluate(
        ["haiku"], [*"abcdefg", MISS_THE_SCHEMA], simulate=True, time_scale=1e4, batch_api=True
    )
    [costs] = cli.rows("FROM costs")
    assert (costs["attempts"], cli.value("SELECT count(answer) FROM decisions")) == (9, 8)
    assert cli.value("SELECT sum(cost_usd) FROM decisions") == pytest.approx(costs["cost_usd"])
    price = load_catalog().get("haiku").price
    uncached = price.cost_usd(costs["input_tokens"], costs["output_tokens"]) / 2
    assert 0 < costs["cache_saved_usd"] == pytest.approx(uncached - costs["cost_usd"])


@pytest.mark.parametrize(
    ("name", "options", "factor"),
    [
        ("openai/gpt-6-luna", {"service_tier": "fast"}, 2),
        ("openai/gpt-6-luna", {"service_tier": "flex"}, 0.5),
        ("openai/gpt-6-luna", {"service_tier": "default"}, 1),
        ("anthropic/claude-opus-5-6", {"speed": "fast"}, 2),
    ],
)
def test_the_tier_that_the_reply_names_is_billed(name, options, factor):
    opened = provider(name)
    body = json.dumps(json.loads(opened.encode(REQUEST)) | options).encode()
    reply = Service(SimulatorOptions()).handle("POST", opened.url, opened.headers, body)
    reading = opened.decode(REQUEST, Reply(reply.status, reply.headers, reply.body))
    listed = opened.model.price.cost_usd(reading.input_tokens, reading.output_tokens)
    assert reading.cost_usd == pytest.approx(factor * listed)


def test_a_budget_holds_when_the_project_chose_the_dearer_tier(cli, host):
    (cli.folder / "models.toml").write_text('["openai/gpt-6-luna"]\nmax_output_tokens = 100')
    usage = {"prompt_tokens": 1500, "completion_tokens": 100}
    message = {"content": json.dumps({"intent": OPTIONS[0]})}
    reply = {"choices": [{"message": message}], "usage": usage, "service_tier": "priority"}
    host.respond = lambda seen: Response(reply, delay_s=0.05)
    assert evaluate(["openai/gpt-6-luna"], budget=0.004).status == "stopped"
    assert 0.003 < cli.value("SELECT cost_usd FROM costs") <= 0.004


def test_a_long_prompt_doubles_openais_input_and_adds_half_to_its_output():
    price = load_catalog().get("openai/gpt-6-luna").price
    assert price.cost_usd(300_000, 1000) == pytest.approx(0.3 * 0.2 + 0.001 * 0.75)


@pytest.mark.parametrize(("category", "is_billed"), [("cyber", False), ("cryptanalysis", True)])
def test_a_refusal_is_free_only_where_that_is_known(category, is_billed):
    reply = anthropic_reply(stop_reason="refusal", content=[], stop_details={"category": category})
    assert bool(decode("haiku", reply).cost_usd) == is_billed


def test_what_the_release_stored_keeps_its_layout_and_is_not_paid_for_again(cli, monkeypatch):
    """Release e220e39 simulated `whole`, ran out of budget in `stopped`, and shipped `policy`."""
    unpack("llm-e220e39", cli.folder)
    monkeypatch.chdir(cli.folder)
    paid = "SELECT model, unit, request_hash FROM attempts WHERE run = $run ORDER BY ALL"
    assert len(cli.rows(paid, run="stopped")) == 34
    assert runner.resume("stopped", budget=1, concurrency=64, progress=False).status == "done"
    assert cli.rows(paid, run="stopped") == cli.rows(paid, run="whole")

    simulated = {"simulate": True, "time_scale": 1000, "rpm": 0, "progress": False}
    study = {"cases": "cases.csv", "text": "text", "label": "intent", "arms": ["haiku", "gpt"]}
    runner.evaluate(**study, **simulated, run="again", reuse="whole").ship(
        policy="haiku", output="new", force=True
    )
    assert cli.rows(paid, run="again") == []
    assert '"prompt_layout": "state-first"' in (cli.folder / "new/policy.json").read_text()

    runner.apply("policy", cases="cases.csv", output="out.csv", run="applied", **simulated)
    hashes = "SELECT request_hash FROM attempts WHERE run = $run AND model = 'haiku' ORDER BY ALL"
    assert cli.rows(hashes, run="applied") == cli.rows(hashes, run="whole")
