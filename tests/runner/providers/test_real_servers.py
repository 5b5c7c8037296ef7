"""Short matches through servers that others wrote. Opt-in: docs/reference/models.md has the steps.

The model behind them may be tiny, so these check wire formats and never the quality of play.
"""

import json
import math
import os
from collections import Counter
from contextlib import aclosing
from urllib.parse import urlsplit

import pytest

from runner.providers.http.httpx_transport import HttpxTransport
from specs.questions import Choice, Field, Noul, Request
from tests.runner.providers.wire import REQUEST, values

LLAMA, SYSTEM_ONE = "RUNNER_TEST_LLAMA_URL", "RUNNER_TEST_SYSTEMONE_URL"
TEAMS = ("billing", "technical", "sales")


def entry(variable, provider, suffix=""):
    url = os.environ.get(variable)
    if not url:
        pytest.skip(f"{variable} is not set")
    assert urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1"), "loopback servers only"
    return (
        f'[real]\nprovider = "{provider}"\nid = "smol"\nbase_url = "{url.rstrip("/")}{suffix}"\n'
        "concurrency = 1\ntimeout_s = 120\nmax_output_tokens = 60\n"
    )


def play(cli, toml, player="basic@real"):
    (cli.folder / "models.toml").write_text(toml)
    cli("games", "--pairing", f"{player}:random", "--games", 1, "--retries", 0)
    (result,) = cli.rows("SELECT wins + draws + losses AS ended, forfeits FROM win_rates")
    attempts = cli.rows("SELECT * FROM attempts")
    print(result, len(attempts), "attempts:", {row["outcome"] for row in attempts})
    assert {(row["http_status"], row["served_model"]) for row in attempts} == {(200, "smol")}
    assert all(row["input_tokens"] > 0 for row in attempts)
    return result, attempts


def test_a_game_through_llama_cpps_chat_route(cli):
    result, attempts = play(cli, entry(LLAMA, "openai", "/v1"))
    assert result == {"ended": 1, "forfeits": 0}
    assert {row["outcome"] for row in attempts} == {"ok"}


def test_llama_cpps_messages_route_ignores_the_schema_so_the_player_forfeits(cli):
    result, attempts = play(cli, entry(LLAMA, "anthropic"))
    assert result["forfeits"] == 1
    assert [row["outcome"] for row in attempts].count("invalid") >= 4
    assert all(row["output_tokens"] > 0 for row in attempts)


def test_a_game_through_an_independent_system_one_server(cli):
    result, attempts = play(cli, entry(SYSTEM_ONE, "systemone"))
    assert result == {"ended": 1, "forfeits": 0}
    assert cli.value("SELECT count(probability) FROM moves") == len(attempts)


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("server", "fields"),
    [
        (
            (LLAMA, "openai", "/v1"),
            {"item": Field("enum", "The item", {"enum": ["kettle", "pan"]})},
        ),
        ((SYSTEM_ONE, "systemone"), {}),
    ],
)
async def test_every_type_of_question_is_answered(configured, server, fields):
    opened = configured("real", entry(*server))
    request = Request(REQUEST.state, {**REQUEST.questions, **fields})
    async with aclosing(HttpxTransport(use_proxy=False)) as transport:
        reading = opened.decode(request, await opened.send(transport, opened.encode(request)))
    assert list(values(reading)) == list(request.questions)


def share_among_options(tokens, options):
    """Each option's share of the mass at the first token that begins one of them."""

    def begun(token):
        start = token["token"].strip(' "').lower()
        return next((each for each in options if start and each.startswith(start)), None)

    value_at = next(place for place, token in enumerate(tokens) if ":" in token["token"]) + 1
    mass = Counter()
    for other in next(filter(begun, tokens[value_at:]))["top_logprobs"]:
        mass[begun(other)] += math.exp(other["logprob"])
    return {each: mass[each] / sum(mass[option] for option in options) for each in options}


@pytest.mark.anyio
@pytest.mark.parametrize("text", ["I was charged twice", "The app crashes", "Yes, sell me more"])
@pytest.mark.parametrize(
    ("question", "options"),
    [
        (Choice("Which team?", dict.fromkeys(TEAMS)), TEAMS),
        (Noul("Is it about money?"), ("true", "false")),
    ],
)
async def test_a_probability_is_hardly_above_what_llama_cpps_long_list_gives(
    configured, text, question, options
):
    toml = entry(LLAMA, "openai", "/v1") + "logprobs = true\noptions = { temperature = 0 }\n"
    opened, request = configured("real", toml), Request(text, {"answer": question})
    body = opened.encode(request)
    longer = json.dumps(json.loads(body) | {"top_logprobs": 2000}).encode()
    async with aclosing(HttpxTransport(use_proxy=False)) as transport:
        answer = opened.decode(request, await opened.send(transport, body)).answers["answer"]
        [choice] = json.loads((await opened.send(transport, longer)).body)["choices"]
    full = share_among_options(choice["logprobs"]["content"], options)[str(answer.value).lower()]
    print(f"{answer.value}: {answer.probability:.3f}, and {full:.3f} from 2,000 tokens")
    assert 0 < answer.probability <= full + 0.05
