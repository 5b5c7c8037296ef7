"""A scripted System One server on loopback, for tests of the engine."""

import json
import socket
import struct
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

VERSION = "jev-1.14.0"


@dataclass
class Seen:
    number: int
    arrived: float
    body: bytes
    headers: dict

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Response:
    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay_s: float = 0
    fault: str | None = None
    """reset, or cutoff."""


def answer(request, *, pick=0, version=VERSION, tokens=400, delay_s=0):
    """A valid reply that takes option number `pick` of every Choice."""
    answers = {}
    for name, question in request.json["questions"].items():
        if question["type"] == "noul":
            answers[name] = {"type": "noul", "noul": 0.9}
            continue
        options = list(question["criteria"])
        chosen = options[pick % len(options)]
        probabilities = {option: float(option == chosen) for option in options}
        answers[name] = {
            "type": "choice",
            "choice": chosen,
            "confidence": 1.0,
            "probabilities": probabilities,
        }
    usage = {"input_tokens": tokens, "output_tokens": 0}
    return Response({"model": version, "answers": answers, "usage": usage}, delay_s=delay_s)


def refuse(status, error_type="error", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return Response({"detail": {"error_type": error_type, "message": error_type}}, status, headers)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        mock = self.server
        size = int(self.headers["content-length"])
        body = self.rfile.read(size)
        if len(body) < size:
            return
        with mock.lock:
            seen = Seen(len(mock.requests) + 1, time.monotonic(), body, dict(self.headers))
            mock.requests.append(seen)
            mock.in_flight += 1
            mock.peak_in_flight = max(mock.peak_in_flight, mock.in_flight)
        response = mock.respond(seen)
        mock.closing.wait(response.delay_s)
        with mock.lock:
            mock.in_flight -= 1
        self._send(response)

    def _send(self, response):
        self.close_connection = response.fault is not None
        if response.fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            return
        body = response.body
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(response.status)
        for name, value in (response.headers | {"content-length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if response.fault == "cutoff" else body)

    def handle(self):
        with suppress(OSError):
            super().handle()

    def log_message(self, *arguments):
        pass


class Mock(ThreadingHTTPServer):
    request_queue_size = 2048

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self.server_port}"
        self.respond = answer
        self.requests = []
        self.in_flight = self.peak_in_flight = 0
        self.lock = threading.Lock()
        self.closing = threading.Event()

    @property
    def env(self):
        return {"TYPESAFE_BASE_URL": self.url, "TYPESAFE_API_KEY": "secret-test-key"}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *details):
        self.closing.set()
        self.shutdown()
        self.server_close()
