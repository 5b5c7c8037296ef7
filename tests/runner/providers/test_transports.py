"""The two transports read the same replies, take the same route and trust the same authorities."""

import asyncio
import gzip
import os
import socket
import ssl
import subprocess
import sys
import zlib
from base64 import b64encode
from contextlib import aclosing, asynccontextmanager, suppress
from types import SimpleNamespace

import pytest
import trustme

from runner.providers.base import MAX_REPLY_BYTES, TransportError
from runner.providers.http import load_transport, open_transport
from runner.providers.http.network import _trusting, check_network
from specs.errors import UserError
from tests.mock import Mock

pytestmark = pytest.mark.anyio
BIG = bytes(range(256)) * 8000


def whole(body=b"hello", *fields):
    lines = (b"HTTP/1.1 200 OK", b"Content-Length: %d" % len(body), *fields)
    return b"\r\n".join(lines) + b"\r\n\r\n" + body


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)


@pytest.fixture(params=[False, True], ids=["asyncio", "uvloop"])
def anyio_backend(request):
    """A run has a loop of its own, and a service uses its host's."""
    return "asyncio", {"use_uvloop": request.param}


@pytest.fixture(params=["httpx", "fast"])
async def post(request):
    async with aclosing(open_transport(request.param, use_proxy=True)) as transport:
        yield lambda url, **headers: transport.post(url, headers, b"{}")


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    made, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    made.issue_cert("127.0.0.1").configure_cert(context)
    path = tmp_path_factory.mktemp("authority") / "company.pem"
    made.cert_pem.write_to_path(path)
    return SimpleNamespace(file=path, tls=context)


async def pipe(reader, writer):
    with suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
    writer.transport.abort()


@asynccontextmanager
async def listening(*replies, tls=None, closes=False, tunnel_to=None):
    """Sends `replies` in turn, and the last ever after. None is never sent."""
    heads, handlers = [], []

    async def handle(reader, writer):
        handlers.append((asyncio.current_task(), writer))
        with suppress(asyncio.IncompleteReadError, OSError):
            while True:
                heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
                if tunnel_to:
                    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", tunnel_to)
                    writer.write(b"HTTP/1.1 200 Connected\r\n\r\n")
                    await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))
                    break
                if heads[-1].startswith("POST"):
                    await reader.readexactly(2)
                writer.write(replies[min(len(heads), len(replies)) - 1] or b"")
                await writer.drain()
                if closes:
                    break
        writer.close()

    async with await asyncio.start_server(handle, "127.0.0.1", 0, ssl=tls) as server:
        port = server.sockets[0].getsockname()[1]
        try:
            yield SimpleNamespace(
                url=f"http{'s' if tls else ''}://127.0.0.1:{port}", port=port, heads=heads
            )
        finally:
            for task, writer in handlers:
                writer.transport.abort()
                await task


@pytest.mark.parametrize(
    ("sent", "body"),
    [
        (whole(b""), b""),
        (whole(BIG), BIG),
        (whole(gzip.compress(BIG), b"Content-Encoding: gzip"), BIG),
        (b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + whole(), b"hello"),
        (
            b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
            b"2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n",
            b"hello",
        ),
        (whole(zlib.compress(b"hello"), b"Content-Encoding: deflate"), b"hello"),
        (whole().replace(b"\r\n", b"\n"), b"hello"),
    ],
    ids=["empty", "big", "gzip", "interim", "chunked", "deflate", "bare-newlines"],
)
async def test_each_framing_is_read_and_leaves_the_connection_usable(post, sent, body):
    async with listening(sent, sent, whole(b"last", b"X-Request-Id: 7")) as server:
        replies = [await post(f"{server.url}/v1/a?b=1", key=str(n)) for n in range(3)]
    assert [reply.body for reply in replies] == [body, body, b"last"]
    assert [reply.new_connection for reply in replies] == [True, False, False]
    assert replies[2].headers["x-request-id"] == "7"
    assert server.heads[2].lower().split("\r\n")[:4] == [
        *("post /v1/a?b=1 http/1.1", f"host: 127.0.0.1:{server.port}"),
        *("key: 2", "content-length: 2"),
    ]


async def test_a_header_is_read_without_its_padding_and_no_trailer_replaces_it(post):
    sent = (
        b"HTTP/1.1 200 OK\r\nX-Should-Retry:  false \t\r\nX-Request-Id: 7\r\n"
        b"Transfer-Encoding: chunked\r\n\r\n0\r\nX-Request-Id: 8\r\n\r\n"
    )
    async with listening(sent) as server:
        headers = (await post(server.url)).headers
    assert (headers["x-should-retry"], headers["x-request-id"]) == ("false", "7")


async def test_the_fast_transport_reads_to_the_end_a_body_that_is_not_in_chunks():
    sent = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: identity\r\n\r\nhello"
    async with (
        aclosing(open_transport("fast", use_proxy=False)) as fast,
        listening(sent, closes=True) as server,
    ):
        assert (await fast.post(server.url, {}, b"{}")).body == b"hello"


@pytest.mark.parametrize("sent", [b"HTTP/1.0 200 OK\r\n\r\nhello", whole()], ids=["eof", "idle"])
async def test_a_connection_that_the_server_closed_is_not_used_again(post, sent):
    async with listening(sent, closes=True) as server:
        for _ in range(2):
            reply = await post(server.url)
            assert (reply.body, reply.new_connection) == (b"hello", True)
            await asyncio.sleep(0.05)


@pytest.mark.parametrize(
    "sent",
    [
        b"SSH-2.0-OpenSSH\r\n\r\n",
        whole()[:-1],
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: Chunked\r\n\r\n2\r\nhe\r\n",
        whole(b"not gzip", b"Content-Encoding: gzip"),
        whole(gzip.compress(bytes(MAX_REPLY_BYTES + 1)), b"Content-Encoding: gzip"),
    ],
    ids=["not-http", "short", "short-chunks", "bad-gzip", "inflates"],
)
async def test_a_broken_reply_is_a_passing_error_that_may_be_billed(post, sent):
    async with listening(sent, closes=True) as server:
        with pytest.raises(TransportError) as raised:
            await post(server.url)
    assert (raised.value.sent, raised.value.lasting) == (True, False)


@pytest.mark.parametrize(
    "sent",
    [whole() + whole(b"stray"), whole() + b"HTTP/1.1 408", whole(b"hello", b"Connection: close")],
    ids=["stray-reply", "stray-start", "close"],
)
async def test_the_fast_transport_leaves_a_connection_that_it_cannot_trust(sent):
    async with aclosing(open_transport("fast", use_proxy=False)) as fast, listening(sent) as server:
        replies = [await fast.post(server.url, {}, b"{}") for _ in range(2)]
    assert [(reply.body, reply.new_connection) for reply in replies] == [(b"hello", True)] * 2


@pytest.mark.parametrize(
    ("sent", "message"),
    [
        (b"HTTP/1.1 200 OK\r\nEndless: " + b"x" * 3 * MAX_REPLY_BYTES, "over the limit"),
        (b"HTTP/1.1 200 OK\r\n\r\n" + b"x" * 2 * MAX_REPLY_BYTES, "over the limit"),
        (whole(gzip.compress(BIG)[:-20], b"Content-Encoding: gzip"), "cut short"),
    ],
    ids=["header", "body", "short-gzip"],
)
async def test_the_fast_transport_refuses_a_reply_that_has_no_end(sent, message):
    async with aclosing(open_transport("fast", use_proxy=False)) as fast, listening(sent) as server:
        with pytest.raises(TransportError, match=message):
            await fast.post(server.url, {}, b"{}")


async def test_the_connection_of_an_abandoned_call_serves_no_other(post):
    async with listening(None, whole()) as server:
        waiting = asyncio.create_task(post(server.url))
        while not server.heads:  # noqa: ASYNC110
            await asyncio.sleep(0.005)
        waiting.cancel()
        await asyncio.wait([waiting])
        assert (await post(server.url)).new_connection


@pytest.mark.parametrize(
    ("variables", "route"),
    [
        ({}, b"proxy"),
        ({"NO_PROXY": "127.0.0.1:{port}"}, b"direct"),
        ({"NO_PROXY": "127.0.0.1:1"}, b"proxy"),
        ({"NO_PROXY": "*"}, b"direct"),
        ({"no_proxy": "127.0.0.1", "NO_PROXY": "example.com"}, b"direct"),
        ({"http_proxy": ""}, b"direct"),
        ({"NO_PROXY": "example.com, 127.0.0.0/8"}, b"direct"),
        ({"NO_PROXY": "10.0.0.0/8"}, b"proxy"),
    ],
)
async def test_the_proxy_variables(post, monkeypatch, variables, route):
    async with listening(whole(b"direct")) as server, listening(whole(b"proxy")) as proxy:
        monkeypatch.setenv("HTTP_PROXY", f"me:p%40ss@127.0.0.1:{proxy.port}")
        for name, value in variables.items():
            monkeypatch.setenv(name, value.format(port=server.port))
        assert (await post(f"{server.url}/a")).body == route
    for head in proxy.heads:
        assert head.startswith(f"POST {server.url}/a HTTP/1.1")
        assert b64encode(b"me:p@ss").decode() in head


async def test_a_name_is_looked_up_once_and_an_address_that_refuses_is_passed_over(monkeypatch):
    asked = []

    async def look_up(loop, host, port, **options):
        real = (socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", ("127.0.0.1", port))
        if host == "127.0.0.1":  # uvloop looks up even an address.
            return [real]
        asked.append(host)
        return [(*real[:-1], unheard.getsockname()), real]

    monkeypatch.setattr(type(asyncio.get_running_loop()), "getaddrinfo", look_up)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        async with (
            aclosing(open_transport("fast", use_proxy=False)) as fast,
            listening(whole()) as server,
        ):
            url = f"http://bücher.test:{server.port}/a b/é?c=%2F"
            replies = await asyncio.gather(*(fast.post(url, {}, b"{}") for _ in range(3)))
    assert ([reply.body for reply in replies], asked) == ([b"hello"] * 3, ["bücher.test"])
    assert server.heads[0].split("\r\n")[:2] == [
        "POST /a%20b/%C3%A9?c=%2F HTTP/1.1",
        f"host: xn--bcher-kva.test:{server.port}",
    ]


async def test_calls_that_wait_for_a_lookup_share_its_failure_and_were_not_sent(monkeypatch):
    asked = []

    async def look_up(loop, host, port, **options):
        asked.append(host)
        await asyncio.sleep(0)
        raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")

    monkeypatch.setattr(type(asyncio.get_running_loop()), "getaddrinfo", look_up)
    async with aclosing(open_transport("fast", use_proxy=False)) as fast:
        for lookups in (1, 2):
            calls = [fast.post("http://localhost:1", {}, b"{}") for _ in range(5)]
            errors = await asyncio.gather(*calls, return_exceptions=True)
            assert [(error.sent, error.lasting) for error in errors] == [(False, False)] * 5
            assert len(asked) == lookups


@pytest.mark.parametrize("sent", [b"", b"SSH-2.0\r\n\r\n", b"HTTP/1.1 200 OK\r\n\r\n", whole(b"")])
async def test_a_proxy_that_hangs_up_is_a_passing_error(post, monkeypatch, sent):
    async with listening(sent, closes=True) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        with pytest.raises(TransportError) as raised:
            await post(f"https://127.0.0.1:{proxy.port}")
    assert raised.value.lasting is False
    assert [head.split()[0] for head in proxy.heads] == ["CONNECT"]


async def test_the_fast_transport_names_a_host_that_it_cannot_reach():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(TransportError, match=r"cannot connect to 127\.0\.0\.1: ") as raised:
            await open_transport("fast", use_proxy=False).post(url, {}, b"{}")
    assert (raised.value.sent, raised.value.lasting) == (False, False)


async def test_closing_the_fast_transport_fails_a_call_in_flight():
    fast = open_transport("fast", use_proxy=False)
    async with listening(None) as server:
        waiting = asyncio.create_task(fast.post(server.url, {}, b"{}"))
        while not server.heads:  # noqa: ASYNC110
            await asyncio.sleep(0.005)
        await fast.aclose()
        with pytest.raises(TransportError, match="closed"):
            await waiting


@pytest.mark.parametrize("proxy_has_tls", [False, True])
async def test_a_tunnel_keeps_the_key_from_the_proxy_and_the_login_from_the_server(
    post, monkeypatch, authority, proxy_has_tls
):
    monkeypatch.setenv("SSL_CERT_FILE", str(authority.file))
    async with (
        listening(whole(), tls=authority.tls) as server,
        listening(tunnel_to=server.port, tls=authority.tls if proxy_has_tls else None) as proxy,
    ):
        monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("://", "://me:pass@"))
        assert [(await post(server.url, key="k3y")).body for _ in range(2)] == [b"hello"] * 2
    [connect], login = proxy.heads, b64encode(b"me:pass").decode()
    assert connect.startswith(f"CONNECT 127.0.0.1:{server.port} ")
    assert (login in connect, "k3y" in connect) == (True, False)
    assert (login in server.heads[0], "k3y" in server.heads[0]) == (False, True)


@pytest.mark.parametrize(("status", "lasting"), [(407, True), (503, False)])
async def test_a_refused_tunnel_costs_nothing_and_shows_no_password(
    post, monkeypatch, status, lasting
):
    async with listening(b"HTTP/1.1 %d No\r\nContent-Length: 0\r\n\r\n" % status) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("://", "://me:hunter2@"))
        with pytest.raises(TransportError, match=str(status)) as raised:
            await post(f"https://127.0.0.1:{proxy.port}")
    assert (raised.value.sent, raised.value.lasting) == (False, lasting)
    assert "hunter2" not in str(raised.value)


async def test_a_folder_of_certificates_needs_no_hashed_names(post, monkeypatch, authority):
    monkeypatch.setenv("SSL_CERT_DIR", str(authority.file.parent))
    async with listening(whole(), tls=authority.tls) as server:
        assert (await post(server.url)).body == b"hello"


@pytest.mark.parametrize("platform", ["linux", "darwin"])
async def test_the_systems_store_refuses_an_unknown_authority(
    post, monkeypatch, authority, platform
):
    monkeypatch.setattr("runner.providers.http.network.sys", SimpleNamespace(platform=platform))
    monkeypatch.setattr("runner.providers.http.network._trusting", _trusting.__wrapped__)
    async with listening(whole(), tls=authority.tls) as server:
        with pytest.raises(TransportError, match="set SSL_CERT_FILE") as raised:
            await post(server.url)
    assert (raised.value.sent, raised.value.lasting, server.heads) == (False, True, [])


@pytest.mark.parametrize(
    ("variable", "value"),
    [("SSL_CERT_FILE", "absent.pem"), ("SSL_CERT_DIR", "absent"), ("HTTPS_PROXY", "http://a:b")],
)
def test_a_setting_that_cannot_work_is_refused_before_any_call(monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(UserError, match=variable):
        check_network("https://127.0.0.1")


def test_a_socks_proxy_is_left_to_httpx(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:1")
    assert load_transport("fast", use_proxy=True).__name__ == "HttpxTransport"
    assert load_transport("auto", use_proxy=False).__name__ == "FastTransport"


FROM_THREADS = """
import asyncio, threading, runner

def evaluate():
    cases = [{"body": f"text {n}", "team": "ab"[n % 2]} for n in range(4)]
    result = runner.evaluate(cases=cases, text="body", label="team", arms=["jev"], progress=False)
    print(result.status)

async def notebook_cell():
    evaluate()

for work in (evaluate, evaluate, lambda: asyncio.run(notebook_cell())):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
"""


def test_evaluate_from_one_thread_after_another_leaves_the_program_alive(tmp_path):
    with Mock() as mock:
        ended = subprocess.run(
            [sys.executable, "-X", "faulthandler", "-c", FROM_THREADS],
            cwd=tmp_path,
            env=os.environ | mock.env,
            capture_output=True,
            text=True,
        )
    assert (ended.returncode, ended.stdout.split()) == (0, ["done"] * 3), ended.stderr
    assert len(mock.requests) == 12
