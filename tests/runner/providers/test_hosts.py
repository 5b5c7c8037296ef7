"""Clouds, gateways and their keys: held against the official SDKs, and never stored."""

import json
import sys
from contextlib import aclosing, closing

import anthropic
import openai
import pytest

import runner
from runner.providers.base import Reply
from runner.providers.batches.anthropic import AnthropicBatches
from runner.providers.batches.base import BatchError
from runner.providers.catalog import load_catalog
from runner.providers.http import open_transport
from runner.simulator.anthropic import WORKSPACES_KEY
from runner.simulator.launch import SimulatorOptions, serve
from runner.simulator.service import Service
from runner.simulator.wire import BAD_KEY
from specs.errors import UserError
from tests.mock import Mock, answer, refuse
from tests.runner.providers.wire import NOWHERE, REQUEST, values

TOKEN = "eyJnot.a-real.token"
SECRET = "gw-4f9c2b7e1d8a4c3b9e6f"
CLAUDE = "claude-haiku-5-5"
VERTEX = "/v1/projects/acme/locations/europe-west1"
ENVIRONMENT = {
    "ANTHROPIC_CUSTOM_HEADERS": "anthropic-workspace-id: wrkspc_1\nX-Team:  claude ",
    "OPENAI_CUSTOM_HEADERS": "X-Team: gpt",
    "AWS_REGION": "eu-west-1",
    "ANTHROPIC_VERTEX_PROJECT_ID": "acme",
    "CLOUD_ML_REGION": "europe-west1",
}
OF_THE_CLIENT = ("x-stainless", "accept", "user-agent", "connection", "content-length")


def claude_by(client):
    return lambda url, body: client(url).messages.create(**body)


def chat_by(client):
    return lambda url, body: client(url).chat.completions.create(**body)


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("name", "variables", "by_sdk"),
    [
        (
            "haiku",
            {"ANTHROPIC_BASE_URL": "{url}", "ANTHROPIC_AUTH_TOKEN": TOKEN},
            claude_by(lambda url: anthropic.Anthropic()),
        ),
        (
            f"bedrock/eu.anthropic.{CLAUDE}-v1:0",
            {"ANTHROPIC_BEDROCK_BASE_URL": "{url}", "AWS_BEARER_TOKEN_BEDROCK": "ABSKnotreal"},
            claude_by(lambda url: anthropic.AnthropicBedrock()),
        ),
        (
            f"vertex/{CLAUDE}@20261007",
            {"ANTHROPIC_VERTEX_BASE_URL": "{url}/v1", "CLOUDSDK_AUTH_ACCESS_TOKEN": "ya29.no"},
            claude_by(lambda url: anthropic.AnthropicVertex(access_token="ya29.no")),
        ),
        (
            "openai/gpt-6-luna",
            {"OPENAI_BASE_URL": "{url}/v1", "OPENAI_API_KEY": "not-real"}
            | {"OPENAI_ORG_ID": "org-1", "OPENAI_PROJECT_ID": "proj_1"},
            chat_by(lambda url: openai.OpenAI()),
        ),
        (
            "azure/support",
            {"AZURE_OPENAI_ENDPOINT": "{url}", "AZURE_OPENAI_AD_TOKEN": TOKEN},
            chat_by(lambda url: openai.OpenAI(base_url=f"{url}/openai/v1", api_key=lambda: TOKEN)),
        ),
        (
            "vertex/gemini-3.8-flash",
            {"ANTHROPIC_VERTEX_BASE_URL": "{url}/v1", "CLOUDSDK_AUTH_ACCESS_TOKEN": "ya29.no"}
            | {"OPENAI_CUSTOM_HEADERS": ""},
            chat_by(
                lambda url: openai.OpenAI(
                    base_url=f"{url}{VERTEX}/endpoints/openapi", api_key="ya29.no"
                )
            ),
        ),
    ],
    ids=["anthropic", "bedrock", "vertex-claude", "openai", "azure-entra", "vertex-gemini"],
)
async def test_a_request_is_the_official_sdks(server, monkeypatch, name, variables, by_sdk):
    for variable, value in (ENVIRONMENT | variables).items():
        monkeypatch.setenv(variable, value.format(url=server.url))
    catalog = load_catalog()
    opened = catalog.open(catalog.get(name))
    body = opened.encode(REQUEST)
    async with aclosing(open_transport("fast", use_proxy=False)) as transport:
        await opened.send(transport, body)
    arguments = json.loads(body) | {"model": opened.model.id}
    arguments.pop("anthropic_version", None)
    by_sdk(server.url, arguments)

    def request(seen):
        headers = {name.lower(): value for name, value in seen.headers.items()}
        kept = {name: headers[name] for name in headers if not name.startswith(OF_THE_CLIENT)}
        return seen.path, kept, json.loads(seen.body)

    ours, theirs = server.seen
    assert request(ours) == request(theirs)
    simulated = Service(SimulatorOptions()).handle("POST", ours.path, ours.headers, ours.body)
    assert len(values(opened.decode(REQUEST, Reply(200, {}, simulated.body)))) == 3


@pytest.mark.parametrize("region", ["global", "eu", "us-east5"])
def test_a_clouds_address_is_the_sdks_and_needs_a_key(configured, monkeypatch, region):
    for variable, value in (ENVIRONMENT | {"CLOUD_ML_REGION": region}).items():
        monkeypatch.setenv(variable, value)
    for name, variable, sdk in (
        ("vertex", "CLOUDSDK_AUTH_ACCESS_TOKEN", anthropic.AnthropicVertex(access_token="x")),
        ("bedrock", "AWS_BEARER_TOKEN_BEDROCK", anthropic.AnthropicBedrock(api_key="x")),
    ):
        with pytest.raises(UserError, match=f"set {variable}.*key_command"):
            configured(f"{name}/{CLAUDE}")
        monkeypatch.setenv(variable, TOKEN)
        with sdk:
            assert configured(f"{name}/{CLAUDE}").url.startswith(str(sdk.base_url))


def test_the_sdks_variables_do_not_follow_an_address_in_a_file(configured, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", f"Helicone-Auth: Bearer {SECRET}")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "not-real")
    assert SECRET in configured("haiku").secrets
    assert SECRET not in str(configured("haiku", f'[haiku]\nbase_url = "{NOWHERE}"').headers)


@pytest.mark.parametrize(
    ("name", "route"),
    [
        ("openrouter/cloudflare/clef-flash", "/api/v1/systemone"),
        ("openrouter/liquid/d1", "/api/v1/systemone"),
        ("openrouter/~perplexity/pplx-decider-latest", "/api/v1/systemone"),
        ("openrouter/inception/mercury-decide:free", "/api/v1/systemone"),
        ("openrouter-decisions/acme/new", "/api/v1/systemone"),
        ("vercel/convaiinnovations/laya", "/typesafe/v1/systemone"),
        ("vercel-decisions/acme/new", "/typesafe/v1/systemone"),
        ("vercel/openai/gpt-6-luna-decisions", "/v1/decisions"),
        ("openrouter/typesafe/jev-router", "/api/v1/chat/completions"),
        ("openrouter/liquid/lfm-3", "/api/v1/chat/completions"),
    ],
)
def test_a_gateways_model_takes_its_route(configured, monkeypatch, name, route):
    for variable in ("OPENROUTER_API_KEY", "AI_GATEWAY_API_KEY"):
        monkeypatch.setenv(variable, "not-real")
    opened = configured(name)
    assert opened.url.endswith(route)
    assert opened.model.id == name.partition("/")[2]


@pytest.mark.parametrize(
    ("toml", "key", "cure"),
    [
        ('like = "haiku"', WORKSPACES_KEY, "headers = { anthropic-workspace-id"),
        (
            'like = "openrouter/liquid/d1"\nprovider = "openai"',
            "k",
            "openrouter-decisions/liquid/d1",
        ),
        ('like = "openai/gpt-6-luna"\nlogprobs = true', "k", 'reasoning_effort = "none"'),
        ('like = "clef"\nid = "retired"', "k", "check the id retired"),
    ],
)
def test_what_would_fail_every_case_stops_and_names_its_cure(tmp_path, toml, key, cure):
    (tmp_path / "models.toml").write_text(f"[mine]\n{toml}")
    catalog = load_catalog(tmp_path / "models.toml")
    opened = catalog.open(catalog.get("mine"), simulator_url=NOWHERE)
    headers = opened.headers | {"x-api-key": key}
    reply = Service(SimulatorOptions()).handle("POST", opened.url, headers, opened.encode(REQUEST))
    reading = opened.decode(REQUEST, Reply(reply.status, reply.headers, reply.body))
    assert reading.verdict == "stop"
    assert cure in reading.error


@pytest.mark.parametrize(
    "field",
    [
        f'headers.Helicone-Auth = "{SECRET[:8]}"',
        f'headers.X-Gate = "Bearer {SECRET[:8]}"',
        f'headers.X-Gate = "{SECRET}"',
        f'headers.X-Gate = "${{TEAM}} {SECRET}"',
        f'options.providerOptions.gateway.byok.anthropic = [{{ apiKey = "{SECRET}" }}]',
        f'path = "/v1/systemone?code={SECRET}"',
        f'base_url = "http://me:{SECRET}@127.0.0.1"',
    ],
)
def test_a_key_written_in_an_entry_is_refused_unseen(configured, field):
    with pytest.raises(UserError, match=r"hold a key|no password") as raised:
        configured("jev", f"[jev]\n{field}")
    assert SECRET[:8] not in str(raised.value)


def test_ids_and_dates_are_no_keys(tmp_path):
    (tmp_path / "models.toml").write_text(
        '[haiku]\npath = "/v1/messages?api-version=2026-10-21"\noptions.max_tokens = 5\n'
        '[haiku.headers]\nanthropic-workspace-id = "wrkspc_011CZkZaBF1tNoB5wlCeusgy"\n'
        'anthropic-beta = "structured-outputs-2025-11-13"'
    )
    assert len(load_catalog(tmp_path / "models.toml").get("haiku").headers) == 2


PRINTS_THE_NEXT_TOKEN = """
import pathlib, sys
runs = pathlib.Path("runs.txt")
runs.write_text(runs.read_text() + "x" if runs.exists() else "x")
print(f"short-lived-{len(runs.read_text())}{sys.argv[1]}")
"""
CASES = [{"text": f"text {number}", "team": "ab"[number % 2]} for number in range(30)]
STUDY = {"cases": CASES, "text": "text", "label": "team", "arms": ["jev"], "progress": False}


@pytest.fixture
def host(cli, monkeypatch):
    monkeypatch.chdir(cli.folder)
    monkeypatch.setattr("db.catalog.is_current", lambda folder: True)
    with Mock() as mock:
        monkeypatch.setenv("TYPESAFE_BASE_URL", mock.url)
        yield mock


def with_command(folder, source=PRINTS_THE_NEXT_TOKEN, more="", name="jev"):
    folder.mkdir(exist_ok=True)
    (folder / "token.py").write_text(source)
    command = json.dumps(f"{sys.executable} -IS token.py ;$HOME")
    (folder / "models.toml").write_text(f"[{name}]\nrpm = 0\nkey_command = {command}\n{more}")


def stored_bytes(cli, *folders):
    rows = repr([cli.rows(f"FROM {view}") for view in ("runs", "attempts", "calls")]).encode()
    files = [path for folder in folders for path in (cli.folder / folder).rglob("*")]
    return rows + b"".join(path.read_bytes() for path in files if path.is_file())


def test_an_expired_token_is_renewed_once_and_no_key_is_stored(cli, host, monkeypatch):
    monkeypatch.setenv("GATE", SECRET)
    with_command(cli.folder, more='headers.cf-aig-authorization = "Bearer ${GATE}"')

    def respond(seen):
        if seen.number > 10 and "short-lived-1" in seen.headers["authorization"]:
            return refuse(401, " ".join(seen.headers.values()))
        return answer(seen, delay_s=0.01)

    host.respond = respond
    result = runner.evaluate(**STUDY, retries=0, concurrency=15)
    assert cli.value("SELECT count(answer) FROM decisions") == 30
    assert (cli.folder / "runs.txt").read_text() == "xx"
    assert host.requests[-1].headers["authorization"] == "Bearer short-lived-2;$HOME"
    assert host.requests[-1].headers["cf-aig-authorization"] == f"Bearer {SECRET}"
    result.ship(policy="jev", output="policy", force=True)
    stored = stored_bytes(cli, "results", "policy")
    assert b"${GATE}" in stored
    assert not any(word.encode() in stored for word in (SECRET, "short-lived", "token.py"))


@pytest.mark.parametrize(
    ("source", "reason", "requests"),
    [
        ("print('always-the-same')", "check key_command", 1),
        (PRINTS_THE_NEXT_TOKEN, "check key_command", 3),
        (
            f"{PRINTS_THE_NEXT_TOKEN}if runs.read_text() != 'x': sys.exit('Log in: {SECRET}')",
            "ended with status 1: Log in: [key]",
            1,
        ),
    ],
    ids=["same", "all-refused", "fails"],
)
def test_a_token_that_cannot_be_renewed_stops_the_run(cli, host, source, reason, requests):
    with_command(cli.folder, source)
    host.respond = lambda seen: refuse(401)
    result = runner.evaluate(**STUDY, concurrency=1)
    assert (result.status, len(host.requests)) == ("stopped", requests)
    assert reason in result.reason


@pytest.mark.parametrize(
    ("printed", "header"), [("sk-ant-api03-made-up", "x-api-key"), ("made-up", "authorization")]
)
def test_a_command_may_print_an_api_key_or_a_token(tmp_path, printed, header):
    with_command(tmp_path, f"print({printed!r})", name="haiku")
    catalog = load_catalog(tmp_path / "models.toml")
    headers = catalog.open(catalog.get("haiku")).headers
    assert [name for name, value in headers.items() if printed in value] == [header]


def test_a_batch_api_renews_its_token_too(cli, monkeypatch):
    monkeypatch.chdir(cli.folder)
    first_is_bad = f"print({BAD_KEY!r} if runs.read_text() == 'x' else "
    with_command(cli.folder, PRINTS_THE_NEXT_TOKEN.replace("print(", first_is_bad), name="haiku")
    with serve(SimulatorOptions(time_scale=1e4)) as url:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
        catalog = load_catalog()
        with closing(AnthropicBatches(catalog.open(catalog.get("haiku")), timeout_s=10)) as api:
            with pytest.raises(BatchError) as refused:
                api.check_access()
            assert (refused.value.passing, refused.value.may_have_acted) == (True, False)
            api.check_access()


def test_a_command_runs_from_the_users_own_file_alone(cli, host, monkeypatch):
    theirs = cli.folder / "theirs"
    with_command(theirs)
    (cli.folder / "cases.csv").write_text("text,team\none,a\ntwo,b\n")
    study = STUDY | {"cases": "cases.csv", "models_file": theirs / "models.toml"}
    runner.list_models(models_file=theirs / "models.toml")
    runner.evaluate(**study, simulate=True, store="simulated").ship(
        policy="jev", output="policy", force=True
    )
    assert not (theirs / "runs.txt").exists()

    runner.evaluate(**study, run="cut", budget=0).export("cut.duckdb")
    runner.import_runs("cut.duckdb", store="other")
    with pytest.raises(UserError, match="key_command, which is not run"):
        runner.resume("cut", store="other", budget=1)
    for options in ({}, {"store": "other", "models_file": theirs / "models.toml"}):
        assert runner.resume("cut", budget=1, progress=False, **options).status == "done"

    shipped = cli.folder / "policy"
    with_command(shipped)
    monkeypatch.chdir(shipped)
    with pytest.raises(UserError, match="key_command, which is not run"):
        runner.load_policy(".", allow_simulated=True)
    monkeypatch.chdir(cli.folder)
    policy = json.loads((shipped / "policy.json").read_text())
    policy["models"]["jev"]["key_command"] = [sys.executable, str(shipped / "token.py")]
    (shipped / "policy.json").write_text(json.dumps(policy))
    with pytest.raises(UserError, match="unknown field `key_command`"):
        runner.load_policy("policy", allow_simulated=True)
    assert not (shipped / "runs.txt").exists()
