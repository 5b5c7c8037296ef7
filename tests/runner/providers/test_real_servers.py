"""Short matches through servers that others wrote. Opt-in: docs/reference/models.md has the steps.

The model behind them may be tiny, so these check wire formats and never the quality of play.
"""

import os
from contextlib import aclosing
from urllib.parse import urlsplit

import pytest

from runner.providers.http.httpx_transport import HttpxTransport
from specs.questions import Field, Request
from tests.runner.providers.wire import REQUEST, values

LLAMA, SYSTEM_ONE = "RUNNER_TEST_LLAMA_URL", "RUNNER_TEST_SYSTEMONE_URL"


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
