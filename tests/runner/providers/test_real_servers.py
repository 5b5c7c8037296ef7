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


@pytest.mark.timeout(900)
# Words would differ: we count `B` towards `billing`, and the server's grammar does not.
@pytest.mark.parametrize("options", ["1,2,3", "yes,no"])
def test_a_probability_from_llama_cpp_is_how_often_it_samples_that_answer(cli, options):
    sampling = "options = { temperature = 1, top_k = 0, top_p = 1, min_p = 0 }\n"
    toml = entry(LLAMA, "openai", "/v1") + f"logprobs = true\n{sampling}"
    (cli.folder / "models.toml").write_text(toml)
    label = options.split(",")[0]
    (cli.folder / "cases.csv").write_text(f"text,label\nI was charged twice,{label}\n")
    quick = ("--cases", "cases.csv", "--text", "text", "--label", "label", "--options", options)
    cli("eval", *quick, "--arms", "real", "--repeat", 200, "--retries", 0)
    rows = cli.rows("""SELECT answer, count(*) / sum(count(*)) OVER () AS share,
        avg(probability) AS said, count(*) - count(probability) AS missing
        FROM decisions WHERE answer IS NOT NULL GROUP BY answer""")
    print(rows)
    assert len(rows) > 1
    for row in rows:
        assert row["missing"] == 0
        assert row["said"] == pytest.approx(row["share"], abs=0.12)
