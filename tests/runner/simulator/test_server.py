"""The simulator's process, and what it does on a real socket."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from urllib.parse import urlsplit

import httpx
import orjson
import psutil
import pytest

from runner.providers.base import MAX_REPLY_BYTES
from runner.simulator.launch import SimulatorOptions, serve
from runner.simulator.wire import MAX_BODY_BYTES
from specs.errors import UserError
from tests.runner.simulator.samples import BODIES, HEADERS, MESSAGES, SYSTEM_ONE
from tests.support import wait_until

BODY = orjson.dumps(BODIES[SYSTEM_ONE])
HEAD = b"POST /v1/systemone HTTP/1.1\r\nauthorization: Bearer k\r\n"
REQUEST = HEAD + b"content-length: %d\r\n\r\n%s" % (len(BODY), BODY)
PARENT = """
import resource, signal, time
from runner.simulator.launch import SimulatorOptions, serve
signal.signal(signal.SIGINT, lambda *_: print("interrupted", flush=True))
resource.setrlimit(resource.RLIMIT_NOFILE, (64, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
with serve(SimulatorOptions(faults=1, fault_kinds=["hang"], rpm=0)) as url:
    print(url, flush=True)
    time.sleep(120)
"""


@pytest.fixture(scope="module")
def url():
    with serve(SimulatorOptions(time_scale=1000, rpm=0)) as url:
        yield url


@pytest.fixture(scope="module")
def client():
    with httpx.Client(headers=HEADERS, timeout=60) as client:
        yield client


@pytest.fixture
def parent():
    """A program with few open files and a key, whose simulator never answers."""
    with subprocess.Popen(
        [sys.executable, "-P", "-c", PARENT],
        env=os.environ | {"TYPESAFE_API_KEY": "secret", "MY_OWN_KEY": "secret"},
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        process.url = process.stdout.readline().strip()
        (process.simulator,) = psutil.Process(process.pid).children()
        yield process
        process.kill()


def connect(url):
    return socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=60)


def exchange(url, data):
    with connect(url) as connection, connection.makefile("rb") as replies:
        connection.sendall(data)
        return replies.read()


def test_one_connection_serves_many_requests(url, client):
    client.delete(f"{url}/stats")
    for path, body in BODIES.items():
        assert client.post(url + path, json=body).status_code == 200
    counted = client.get(f"{url}/stats").json()
    assert (counted["answered"], counted["connections"], counted["peak_in_flight"]) == (5, 0, 1)
    assert counted["first_request_at"] < counted["last_reply_at"]


def test_chunked_and_pipelined_requests_are_answered_in_order(url):
    chunked = HEAD + b"transfer-encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(BODY), BODY)
    replies = exchange(url, chunked + REQUEST + b"GET /none HTTP/1.1\r\nconnection: close\r\n\r\n")
    assert [part[:3] for part in replies.split(b"HTTP/1.1 ")[1:]] == [b"200", b"200", b"404"]


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (b"not http\r\n\r\n", b"400"),
        (HEAD + b"x: " + b"y" * 2**20, b"431"),
        (HEAD + b"content-length: %d\r\n\r\n" % (MAX_BODY_BYTES + 1), b"413"),
    ],
    ids=["garbage", "endless header", "declared too large"],
)
def test_malformed_or_oversized_http_is_refused_unread(url, data, status):
    assert exchange(url, data).split()[1] == status


def test_a_client_that_streams_too_much_still_reads_the_providers_413(url, client):
    response = client.post(url + MESSAGES, content=(bytes(2**20) for _ in range(34)))
    assert (response.status_code, response.json()["error"]["type"]) == (413, "request_too_large")


@pytest.mark.parametrize(
    ("kind", "error", "message"),
    [
        ("reset", httpx.ReadError, "reset"),
        ("cutoff", httpx.RemoteProtocolError, "complete message body"),
        ("hang", httpx.ReadTimeout, "timed out"),
    ],
)
def test_connection_faults_reach_the_client(client, kind, error, message):
    with serve(SimulatorOptions(faults=1, fault_kinds=[kind])) as url:
        with pytest.raises(error, match=message):
            client.post(url + SYSTEM_ONE, content=BODY, timeout=0.3 if kind == "hang" else 60)
        wait_until(lambda: client.get(f"{url}/stats").json()["faults"] == {kind: 1})
        wait_until(lambda: client.get(f"{url}/stats").json()["in_flight"] == 0)


def test_reply_faults_reach_the_client_and_a_retry_can_succeed(client):
    kinds = ["429", "529", "html", "oversized"]
    with serve(SimulatorOptions(faults=0.7, fault_kinds=kinds, time_scale=1000, rpm=0)) as url:
        replies = [client.post(url + SYSTEM_ONE, content=BODY) for _ in range(30)]
    assert {
        (reply.status_code, reply.headers["content-type"], len(reply.content) > MAX_REPLY_BYTES)
        for reply in replies
    } == {
        (200, "application/json", False),
        (200, "application/json", True),
        (429, "application/json", False),
        (529, "application/json", False),
        (502, "text/html", False),
    }


def test_it_holds_more_connections_than_the_open_file_limit_it_inherited(parent, client):
    with ExitStack() as stack:
        for _ in range(200):
            stack.enter_context(connect(parent.url)).sendall(REQUEST)
        wait_until(lambda: client.get(f"{parent.url}/stats").json()["in_flight"] == 200)


def test_it_has_no_keys_outlives_ctrl_c_and_dies_with_a_killed_parent(parent, client):
    def has_ended():
        try:
            return parent.simulator.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert "secret" not in parent.simulator.environ().values()
    os.killpg(parent.pid, signal.SIGINT)
    assert parent.stdout.readline() == "interrupted\n"
    assert client.get(f"{parent.url}/stats").json()["simulated"] is True
    parent.kill()
    wait_until(has_ended)


def test_a_bad_models_file_is_the_users_error(tmp_path):
    path = tmp_path / "models.toml"
    path.write_text("[")
    with (
        pytest.raises(UserError, match=r"models\.toml"),
        serve(SimulatorOptions(models_file=str(path))),
    ):
        pass
