"""`runner serve`, over real sockets."""

import base64
import gzip
import io
import json
import shutil
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import PIL.Image
import pytest
import typesafe_sdk as sdk
import uvicorn
import zstandard
from prometheus_client.parser import text_string_to_metric_families

import runner
from runner.service.http import ServerSettings
from runner.service.http.app import PolicyServer
from runner.service.http.guard import Guard
from runner.service.policy import Policy
from specs.errors import UserError
from tests import mock as server
from tests.runner.service.shipped import by_word
from tests.support import wait_until

TOKEN = "a-token-of-some-length"
TEAM = {"type": "choice", "criteria": {"technical": None, "billing": "Money."}}


@contextmanager
def serving(folder, *, token=None, max_waiting=100, **options):
    """The app of one worker, in a thread."""
    policy = Policy(folder, ServerSettings(**options))
    routes = PolicyServer(
        policy, Guard(is_loopback=not token, token=token), max_waiting=max_waiting
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        config = uvicorn.Config(routes.app(), lifespan="off", log_config=None, ws="none")
        running = uvicorn.Server(config)
        thread = threading.Thread(target=running.run, args=([listener],))
        thread.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        try:
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                yield client
        finally:
            policy.close()
            running.should_exit = True
            thread.join()


def metric(client, name, **labels):
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = (each for family in families for each in family.samples if each.name == name)
    return sum(each.value for each in samples if labels.items() <= each.labels.items())


def test_decisions_shadows_and_outcomes(cli, cascade, mock):
    with serving(cascade, run="live", audit=0) as client:
        decision = client.post("/decide", json={"id": 7, "body": "unsure crash"}).json()
        assert client.post("/decide?id=a%20b", content=rb'{"body": "\ud83d"}').json()["id"] == "a b"
        shadow = {"case": {"body": "freeze"}, "current": "technical", "id": "s", "current_ms": 4}
        assert client.post("/shadow", json=shadow).status_code == 202
        assert client.post("/outcome", json={"id": 7, "label": "billing"}).status_code == 202
        assert "may mean" in client.post("/outcome", json={"id": 7, "label": "biling"}).text
        health = client.get("/health").json()
        assert metric(client, "runner_decisions_total", decided_by="jev", outcome="auto") == 1
        assert metric(client, "runner_refused_requests_total", status="422") == 1
        described = client.get("/openapi.json").json()
    assert [decision[key] for key in ("id", "answer", "outcome")] == ["7", "technical", "auto"]
    assert (health["status"], health["policy_version"]) == ("ok", decision["policy_version"])
    schemas = described["components"]["schemas"]
    assert schemas["Case"]["required"] == ["body"]
    assert set(schemas["PolicyDecision"]["properties"]) == set(decision)
    assert set(schemas["Health"]["properties"]) == set(health)
    assert cli.value("SELECT agrees FROM shadowed") is False
    assert cli.value("SELECT case_id FROM decisions WHERE label_set = 'outcomes'") == "7"


def test_bad_requests_get_a_clear_error_and_send_nothing(folder, mock):
    big = json.dumps({"body": "x" * 2**21}).encode()
    requests = [
        ({"content": b"{"}, 400, "not JSON"),
        ({"content": b"[" * 100_000}, 400, "not JSON"),
        ({"content": b"\xff\xfe\xff"}, 400, "not JSON"),
        ({"json": ["crash"]}, 422, "JSON object"),
        ({"json": {"text": "crash"}}, 422, "needs a dict with 'body'"),
        ({"json": {"body": "crash", "id": [1]}}, 422, "the id"),
        ({"content": b'{"body": ' + b"[" * 300 + b"]" * 300 + b"}"}, 422, "nested"),
        ({"content": big}, 413, "1 MiB"),
        ({"content": iter([big])}, 413, "1 MiB"),
        ({"content": gzip.compress(big), "headers": {"content-encoding": "gzip"}}, 413, "1 MiB"),
        ({"content": b"{}", "headers": {"content-encoding": "zstd"}}, 400, "not"),
        ({"content": b"{}", "headers": {"content-encoding": "br"}}, 415, "gzip or zstd"),
        ({"json": {"body": "x"}, "headers": {"origin": "https://other.example"}}, 403, "site"),
        ({"json": {"body": "x"}, "headers": {"origin": "null"}}, 403, "site"),
        ({"json": {"body": "x"}, "headers": {"host": "127.0.0.1.other.example"}}, 403, "Host"),
    ]
    with serving(folder) as client:
        for request, status, said in requests:
            reply = client.post("/decide", **request)
            assert (reply.status_code, said in reply.json()["detail"]["message"]) == (status, True)
        assert client.get("/decide").status_code == 405
        assert client.get("/nowhere").json()["detail"]["error_type"] == "not_found"
        assert "needs a log" in client.post("/outcome", json={"id": 1, "label": "billing"}).text
    assert not mock.requests


def test_a_token_guards_all_but_the_status_and_no_secret_comes_back(cascade, mock):
    mock.respond = lambda request: server.refuse(400, "bad key secret-test-key")
    with serving(cascade, token=TOKEN, audit=0) as client:
        for headers in ({}, {"authorization": "Bearer wrong"}, {"authorization": TOKEN}):
            assert client.post("/decide", json={"body": "x"}, headers=headers).status_code == 401
        assert client.get("/metrics").status_code == 401
        assert client.get("/health").json() == {"status": "ok"}
        client.headers["authorization"] = f"Bearer {TOKEN}"
        failed = client.post("/decide", json={"body": "unsure", "id": "secret-test-key"})
    assert failed.json()["outcome"] == "review"
    assert "secret-test-key" not in failed.text


def test_an_arms_own_error_is_only_named(cascade, mock):
    file = cascade / "policy.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"arm": "rule"}))
    with serving(cascade) as client:
        assert client.post("/decide", json={"body": "boom"}).json()["error"] == "ValueError"


def test_too_many_waiting_are_refused_at_once(folder, mock):
    released = threading.Event()
    mock.respond = lambda request: released.wait(60) and by_word(request)
    with serving(folder, max_waiting=1) as client, ThreadPoolExecutor(1) as pool:
        first = pool.submit(client.post, "/decide", json={"body": "crash"})
        wait_until(lambda: mock.requests)
        second = client.post("/decide", json={"body": "crash"})
        assert client.get("/health").json()["waiting"] == 1
        released.set()
        assert (first.result().status_code, second.status_code) == (200, 503)


def test_typesafes_sdk_needs_only_a_new_base_url(cli, mock):
    (cli.folder / "arms.py").write_text("""
from runner import Decision
async def own(case):
    review = "person" if "unsure" in case.text else None
    return {
        "team": Decision("technical", probability=0.9, review=review),
        "urgent": Decision(False, probability=0.8, review=review),
        "anger": Decision(1, review=review),
        "topics": Decision(["tax"], review=review),
    }
""")
    (cli.folder / "cases.csv").write_text("body,team\na,billing\nb,technical")
    (cli.folder / "study.toml").write_text("""
cases = { file = "cases.csv", state = "body" }
arms.own = { function = "arms.py:own" }
[questions]
team = { instructions = "Which team?", options = ["billing", "technical"], label = "team" }
urgent = { kind = "noul", instructions = "Is it urgent?" }
anger = { kind = "score", instructions = "How angry?", levels = ["calm", "cross"] }
topics = { kind = "multi", instructions = "Which topics?", options = ["tax", "fees"] }
""")
    runner.evaluate("study.toml", progress=False).ship("several", policy="own")
    questions = {
        "team": sdk.Choice(instructions="In other words?", criteria=TEAM["criteria"]),
        "mine": sdk.Noul(instructions="Is it urgent?"),
        "anger": sdk.Score(instructions="How angry?", criteria=["calm", "cross"]),
    }
    with (
        serving(cli.folder / "several") as http,
        sdk.TypeSafeClient(base_url=str(http.base_url)) as client,
    ):
        sure = client.system_one(state="crash", questions=questions).answers
        unsure = client.system_one(state={"body": "unsure"}, questions=questions).answers
        for other in (
            {"urgent": sdk.Noul(instructions="Can it wait?")},
            {"team": sdk.Choice(instructions="Which team?", criteria={"billing": None, "x": None})},
            {"other": sdk.Choice(instructions="Which team is worst?", criteria=TEAM["criteria"])},
        ):
            with pytest.raises(sdk.TypeSafeError, match="not one of this policy's questions"):
                client.system_one(state="crash", questions=other)
        body = http.get("/openapi.json").json()["paths"]["/v1/systemone"]["post"]["requestBody"]
        [own] = body["content"]["application/json"]["schema"]["properties"]["questions"]["examples"]
        packed = zstandard.compress(json.dumps({"state": "crash", "questions": own}).encode())
        every = http.post("/v1/systemone", content=packed, headers={"content-encoding": "zstd"})
        assert set(http.post("/decide", json={"body": "a"}).json()) == {
            *questions,
            "urgent",
            "topics",
        } - {"mine"}
    assert (sure["team"].choice, sure["team"].confidence) == ("technical", pytest.approx(0.8))
    assert (sure["mine"].noul, sure["anger"].score) == (pytest.approx(0.2), 1)
    assert (unsure["team"].confidence, unsure["anger"].confidence, unsure["mine"].noul) == (
        0,
        0,
        0.5,
    )
    assert set(unsure["team"].probabilities.values()) == {0.5}
    topics = {key: each["noul"] for key, each in every.json()["answers"].items() if "topics" in key}
    assert {"tax" in key: noul for key, noul in topics.items()} == {True: 1, False: 0}


def test_a_case_with_no_answer_is_an_error_in_system_ones_format(folder, mock):
    mock.respond = lambda request: server.refuse(400)
    with serving(folder) as client:
        reply = client.post("/v1/systemone", json={"state": "crash", "questions": {"team": TEAM}})
    assert (reply.status_code, "needs review" in reply.text) == (503, True)


def test_an_image_comes_as_base64_and_never_as_a_path(cli, folder, mock):
    file = shutil.copytree(folder, cli.folder / "seeing") / "policy.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"images": ["scan"]}))
    PIL.Image.new("RGB", (300, 300)).save(picture := io.BytesIO(), "png")
    (cli.folder / "scan.png").write_bytes(picture.getvalue())
    url = f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
    with serving(file.parent) as client:
        for scan, status in ((url, 200), ("scan.png", 422)):
            assert client.post("/decide", json={"body": "a", "scan": scan}).status_code == status
    assert [len(each.json["assets"]) for each in mock.requests] == [1]


def test_it_refuses_to_start_where_it_could_not_serve_safely(folder, mock, monkeypatch):
    with pytest.raises(UserError, match="needs a token"):
        runner.serve(folder, host="0.0.0.0", port=0)
    with pytest.raises(UserError, match="already in use"):
        runner.serve(folder, port=mock.server_port)
    monkeypatch.setenv("RUNNER_SERVE_TOKEN", "short")
    with pytest.raises(UserError, match="could be guessed"):
        runner.serve(folder, port=0)


@pytest.mark.parametrize("workers", [1, 2])
def test_reloads_drop_no_request_and_a_stop_finishes_those_in_flight(
    cli, shipped, cascade, mock, workers
):
    link, stop, replies = cli.folder / "current", threading.Event(), []
    mock.respond = lambda request: by_word(
        request, delay_s=1.5 if b"slow" in request.body else 0.05
    )

    def call():
        while not stop.is_set():
            replies.append(client.post("/decide", json={"body": "unsure crash"}).json())

    def reload(target, result, times):
        link.unlink()
        link.symlink_to(target)
        process.send_signal(signal.SIGHUP)
        wait_until(
            lambda: (
                stop.wait(0.1)
                or metric(client, "runner_reloads_total", result=result) == times * workers
            )
        )
        return client.get("/health").json()

    link.symlink_to(cascade)
    options = ("--port", 0, "--workers", workers, "--run", "live")
    with cli.start("serve", "current", *options) as process, ThreadPoolExecutor(4) as pool:
        try:
            url = process.stdout.readline().split()[-1]
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                first = client.get("/health").json()["policy_version"]
                callers = [pool.submit(call) for _ in range(3)]
                second = reload(shipped / "policy", "done", 1)["policy_version"]
                failed = reload(cli.folder / "nowhere", "failed", 1)
                assert failed["policy_version"] == second != first
                assert "The last reload failed" in failed["warnings"][0]
                assert reload(cascade, "done", 2)["policy_version"] == first
                stop.set()
                assert [each.result() for each in callers] == [None] * 3
                assert metric(client, "runner_decisions_total") == len(replies)
                slow = pool.submit(client.post, "/decide", json={"body": "unsure slow crash"})
                wait_until(lambda: b"slow" in mock.requests[-1].body)
                process.send_signal(signal.SIGTERM)
                replies.append(slow.result().json())
            said = process.communicate(timeout=60)[1]
        finally:
            stop.set()
            process.kill()
    assert (process.returncode, "Traceback" in said) == (0, False), said
    assert {(each["answer"], each["outcome"]) for each in replies} == {("technical", "auto")}
    assert cli.value("SELECT count(*) FROM decisions") == len(replies)
