"""HTTP/1.1 on loopback: llhttp's parser on a bare protocol, since the client shares the CPU."""

import asyncio
import json
import resource
import signal
import socket
import struct
import sys
import time
import traceback
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from typing import cast

import httptools

from runner.simulator.launch import SimulatorOptions
from runner.simulator.service import Service
from runner.simulator.wire import MAX_BODY_BYTES, Response
from specs.errors import UserError

HOST = "127.0.0.1"
MAX_HEAD_BYTES = 2**19
MAX_PIPELINED = 64
MAX_OPEN_FILES = 2**16
LINGER_S = 5.0
_PHRASES = {status.value: status.phrase for status in HTTPStatus} | {529: "Overloaded"}


class _Abandoned(Exception):
    """Raised in a parser callback, once the connection has been given its last reply."""


class _ClientConnection(asyncio.Protocol):
    def __init__(self, service: Service, loop: asyncio.AbstractEventLoop) -> None:
        self._service = service
        self._loop = loop
        self._parser: httptools.HttpRequestParser | None = httptools.HttpRequestParser(self)
        self._waiting: deque[tuple[Response, bool, bool]] = deque()
        """Replies not yet sent, each with whether to stay open and whether it counts in flight."""
        self._timer: asyncio.TimerHandle | None = None
        self._reading_head = True
        self._head_bytes = 0
        self.on_message_begin()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._service.stats.connections += 1

    def connection_lost(self, exc: Exception | None) -> None:
        if self._timer:
            self._timer.cancel()
        self._service.stats.in_flight -= sum(1 for _, _, counted in self._waiting if counted)
        self._waiting.clear()
        self._parser = None

    def pause_writing(self) -> None:
        self._transport.pause_reading()

    def resume_writing(self) -> None:
        self._transport.resume_reading()

    def data_received(self, data: bytes) -> None:
        if self._parser is None:
            return
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade:
            self._last_reply(_plain(400, "The simulator speaks HTTP/1.1 only."))
        except httptools.HttpParserError:
            self._last_reply(_plain(400, "Malformed HTTP request."))
        if self._reading_head and self._path:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES:
                self._last_reply(_plain(431, "The request's headers are too large."))

    def on_message_begin(self) -> None:
        self._path = b""
        self._headers: dict[str, str] = {}
        self._chunks: list[bytes] = []
        self._body_bytes = 0

    def on_url(self, url: bytes) -> None:
        self._path += url

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers[name.decode("latin-1").lower()] = value.decode("latin-1")

    def on_headers_complete(self) -> None:
        self._reading_head, self._head_bytes = False, 0
        self._check_size(int(self._headers.get("content-length", 0)))
        if self._headers.get("expect", "").lower() == "100-continue" and not self._waiting:
            self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def on_body(self, body: bytes) -> None:
        self._chunks.append(body)
        self._body_bytes += len(body)
        self._check_size(self._body_bytes)

    def on_message_complete(self) -> None:
        assert self._parser is not None
        method, path = self._parser.get_method().decode(), self._path.decode("latin-1")
        if len(self._waiting) >= MAX_PIPELINED:
            self._last_reply(_plain(400, "Too many pipelined requests."))
            raise _Abandoned
        try:
            response = self._service.handle(method, path, self._headers, b"".join(self._chunks))
        except Exception:
            traceback.print_exc()
            response = _plain(500, "The simulator failed on this request.")
        if method == "HEAD":
            response.body = b""
        self._reading_head = True
        self.on_message_begin()
        self._enqueue(
            response, keep_open=self._parser.should_keep_alive(), counted=method == "POST"
        )

    def _check_size(self, body_bytes: int) -> None:
        if body_bytes <= MAX_BODY_BYTES:
            return
        path = self._path.decode("latin-1")
        if body_bytes > self._service.max_body_bytes(path):
            self._last_reply(self._service.refuse_oversized(path))
            raise _Abandoned

    def _last_reply(self, response: Response) -> None:
        if self._parser is not None:
            self._parser = None
            self.on_message_begin()
            self._enqueue(response, keep_open=False, counted=False)

    def _enqueue(self, response: Response, *, keep_open: bool, counted: bool) -> None:
        if counted:
            stats = self._service.stats
            stats.in_flight += 1
            stats.peak_in_flight = max(stats.peak_in_flight, stats.in_flight)
        self._waiting.append((response, keep_open, counted))
        if len(self._waiting) == 1:
            self._schedule()

    def _schedule(self) -> None:
        response = self._waiting[0][0]
        if response.fault == "hang":
            return
        if response.delay_s:
            self._timer = self._loop.call_later(response.delay_s, self._send)
        else:
            self._send()

    def _send(self) -> None:
        response, keep_open, counted = self._waiting.popleft()
        if counted:
            self._service.stats.in_flight -= 1
            self._service.stats.last_reply_at = time.time()
        transport, body = self._transport, response.body
        if transport.is_closing():
            return
        if response.fault == "reset":
            no_linger = struct.pack("ii", 1, 0)
            transport.get_extra_info("socket").setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, no_linger
            )
            transport.abort()
        elif response.fault == "cutoff":
            transport.write(_head(response, keep_open) + body[: len(body) // 2])
            transport.close()
        else:
            transport.write(_head(response, keep_open) + body)
            if not keep_open:
                self._linger()
            elif self._waiting:
                self._schedule()

    def _linger(self) -> None:
        """Closing on a client that is still sending would reset it before it read the reply."""
        self._parser = None
        self._transport.write_eof()
        self._timer = self._loop.call_later(LINGER_S, self._transport.close)


def _head(response: Response, keep_open: bool) -> bytes:
    lines = [f"{name}: {value}\r\n" for name, value in response.headers.items()]
    if not keep_open:
        lines.append("connection: close\r\n")
    return (
        f"HTTP/1.1 {response.status} {_PHRASES[response.status]}\r\n{''.join(lines)}"
        f"content-length: {len(response.body)}\r\n\r\n"
    ).encode("latin-1")


def _plain(status: int, message: str) -> Response:
    return Response(status, {"content-type": "text/plain"}, message.encode())


def run_server(
    service: Service, port: int, on_ready: Callable[[str], None], *, lifeline: int | None = None
) -> None:
    """Serve until interrupted, or until the pipe `lifeline` closes. `on_ready` gets the URL."""
    _allow_many_connections()
    try:
        from uvloop import new_event_loop
    except ImportError:
        from asyncio import new_event_loop  # type: ignore[assignment]
    with asyncio.Runner(loop_factory=new_event_loop) as runner:
        runner.run(_serve(service, port, on_ready, lifeline))


async def _serve(
    service: Service, port: int, on_ready: Callable[[str], None], lifeline: int | None
) -> None:
    loop = asyncio.get_running_loop()
    server = await loop.create_server(
        lambda: _ClientConnection(service, loop), HOST, port, backlog=2**15
    )
    ended = asyncio.Event()
    # An exception raised by a handler would be swallowed if it landed in a connection's callback.
    loop.add_signal_handler(signal.SIGTERM, ended.set)
    if lifeline is not None:
        loop.add_reader(lifeline, ended.set)
    try:
        on_ready(f"http://{HOST}:{server.sockets[0].getsockname()[1]}")
        await ended.wait()
    finally:
        server.close()
        service.batches.close()


def _allow_many_connections() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, MAX_OPEN_FILES)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


if __name__ == "__main__":  # As `launch.serve` starts it. Its one line is a URL or an error.
    try:
        launched = Service(SimulatorOptions(**json.loads(sys.argv[1])))
    except UserError as error:
        print(error)
        sys.exit(2)
    run_server(launched, 0, lambda url: print(url, flush=True), lifeline=sys.stdin.fileno())
