"""Each format through a real socket: against a scripted server, then against the simulator."""

from contextlib import aclosing
from datetime import date

import pytest

from runner.providers import open_provider
from runner.providers.catalog import load_catalog
from runner.providers.http.httpx_transport import HttpxTransport
from runner.simulator.launch import SimulatorOptions, serve
from specs.questions import Field, Noul, Request
from tests.runner.providers.wire import PNG, REQUEST, VALUES, good_reply, values

pytestmark = pytest.mark.anyio

KEY = "sk-not-a-real-key"
BEARER = ("authorization", f"Bearer {KEY}")
WORKERS_AI = "/accounts/abc/ai/run/@cf/cloudflare"
DECIDERS = ["jev", "jev-latest", "clef", "clef-flash", "clef-omni", "systemone/other"]
EXTRACTORS = ["clairic", "clairic-flash", "haiku", "haiku-cli", "anthropic/other", "openai/other"]


@pytest.fixture(scope="module")
async def transport(anyio_backend):
    async with aclosing(HttpxTransport(use_proxy=False)) as opened:
        yield opened


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.fixture
def pointed(server, configured, monkeypatch):
    """Opens a model with every vendor's variables aimed at the scripted server."""
    for vendor in ("TYPESAFE", "CLOUDFLARE", "ANTHROPIC", "OPENAI"):
        monkeypatch.setenv(f"{vendor}_BASE_URL", server.url)
        monkeypatch.setenv(f"{vendor}_API_{'TOKEN' if vendor == 'CLOUDFLARE' else 'KEY'}", KEY)
    monkeypatch.setenv("CLOUDFLARE_ACCOUNT_ID", "abc")
    return configured


@pytest.fixture(scope="module")
def simulated():
    with serve(SimulatorOptions(time_scale=1000, rpm=0)) as url:
        yield lambda name: open_provider(load_catalog().get(name), simulator_url=url)


async def ask(opened, transport, request=REQUEST):
    return opened.decode(request, await opened.send(transport, opened.encode(request)))


@pytest.mark.parametrize(
    ("name", "path", "credential", "id_header"),
    [
        ("jev", "/v1/systemone", BEARER, "X-TypeSafe-Request-Id"),
        ("clef", f"{WORKERS_AI}/clef", BEARER, "CF-AI-Req-Id"),
        ("clairic", f"{WORKERS_AI}/clairic", BEARER, "CF-AI-Req-Id"),
        ("haiku", "/v1/messages", ("x-api-key", KEY), "Request-Id"),
        ("openai/local", "/chat/completions", BEARER, "X-Request-Id"),
    ],
)
async def test_a_call_makes_the_round_trip(
    server, pointed, transport, name, path, credential, id_header
):
    server.reply, server.headers = good_reply(name), {id_header: "req-1"}
    opened = pointed(name)
    reading = await ask(opened, transport)
    (seen,) = server.seen
    assert (seen.path, seen.body) == (path, opened.encode(REQUEST))
    assert seen.headers[credential[0]] == credential[1]
    assert seen.headers["user-agent"].startswith("decision-runner")
    assert seen.headers["content-type"] == "application/json"
    assert seen.headers["anthropic-version"] == ("2026-10-21" if name == "haiku" else None)
    assert values(reading) == VALUES
    assert (reading.request_id, reading.input_tokens, reading.output_tokens) == ("req-1", 500, 90)


async def test_the_images_header_goes_only_with_images(server, pointed, transport):
    opened = pointed("jev", '[jev]\nheaders.TypeSafe-Danger-Zone-Long-Context = "true"')
    await ask(opened, transport, Request("x", REQUEST.questions, [PNG]))
    await ask(opened, transport, Request({"assets": "a list of shares"}, REQUEST.questions))
    assert [seen.headers["typesafe-danger-zone-images"] for seen in server.seen] == ["true", None]
    assert server.seen[1].headers["typesafe-danger-zone-long-context"] == "true"


async def test_a_refusal_is_sent_once_and_says_what_to_do(server, pointed, transport):
    server.status, server.headers = 429, {"Retry-After": "2"}
    assert (await ask(pointed("jev"), transport)).retry_after_s == 2
    server.status = 401
    assert "check TYPESAFE_API_KEY" in (await ask(pointed("jev"), transport)).error
    server.status = 404
    assert f"the address {server.url}" in (await ask(pointed("jev"), transport)).error
    assert len(server.seen) == 3


@pytest.mark.parametrize("name", DECIDERS + EXTRACTORS)
async def test_the_simulator_accepts_every_models_requests(simulated, transport, name):
    opened = simulated(name)
    checks = {f"check {n}": Noul({"question": "Is the kettle broken?"}) for n in range(70)}
    request = Request(REQUEST.state, {**REQUEST.questions, **checks})
    answered = {}
    for part in opened.split(request):
        answered |= values(await ask(opened, transport, part))
    assert list(answered) == list(request.questions)


@pytest.mark.parametrize("name", EXTRACTORS)
async def test_the_simulator_accepts_every_type_of_field(simulated, transport, name):
    options = {
        "enum": {"enum": ["kettle", "toaster"]},
        "list": {"items": "text"},
        "object": {"properties": {"item": {"type": "text"}}},
        "estimate": {"min": 0, "max": 10},
        "forecast": {"min": 0, "max": 10, "horizon": 2},
    }
    plain = ["text", "number", "boolean", "date", "time", "datetime", "duration", "compute"]
    fields = {
        kind: Field(kind, f"The {kind}", options.get(kind, {})) for kind in [*plain, *options]
    }
    state = "Order A-104, a kettle, arrived on 3 December at 16:30. Paid 4200 yen."
    request = Request(state, fields, reference_date=date(2026, 12, 10))
    assert list(values(await ask(simulated(name), transport, request))) == list(fields)


@pytest.mark.parametrize("name", ["jev", "clef", "clairic", "haiku", "openai/other"])
async def test_the_simulator_accepts_images(simulated, transport, name):
    request = Request(REQUEST.state, REQUEST.questions, [PNG])
    assert list(values(await ask(simulated(name), transport, request))) == list(VALUES)
