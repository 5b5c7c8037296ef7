"""Serves the labelling page on loopback, to the one browser that was given its address."""

import secrets
import threading
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from typing import Annotated, Any

import msgspec

from db.journal import JournalFull
from runner.label.session import LabelSession, OutOfTurn
from specs.errors import UserError

MAX_BODY_BYTES = 256 * 1024
_DAY_MS = 24 * 3600 * 1000
_FILES = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
    "/case.js": ("case.js", "text/javascript"),
    "/elements.js": ("elements.js", "text/javascript"),
    "/question.js": ("question.js", "text/javascript"),
    "/clock.js": ("clock.js", "text/javascript"),
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class _Post(msgspec.Struct, forbid_unknown_fields=True):
    turn: int
    active_ms: Annotated[float, msgspec.Meta(ge=0, le=_DAY_MS)]
    answers: dict[str, str] = {}


class _Refused(Exception):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class LabelServer(ThreadingHTTPServer):
    def __init__(self, session: LabelSession, port: int = 0) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise UserError(
                f"cannot listen on port {port} ({error.strerror}): choose another --port"
            ) from error
        self.session = session
        self.token = secrets.token_urlsafe(24)
        self.lock = threading.Lock()
        self.stopped = False
        self.hosts = {f"{host}:{self.server_port}" for host in ("127.0.0.1", "localhost")}

    @property
    def url(self) -> str:
        """The token is in the fragment, which a browser sends to no one."""
        return f"http://127.0.0.1:{self.server_port}/#{self.token}"

    def server_close(self) -> None:
        # A browser keeps connections open, and none of them may write after this.
        with self.lock:
            self.stopped = True
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    server: LabelServer
    timeout = 30

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:  # noqa: A002
        pass

    def _respond(self) -> None:
        try:
            self._check_site()
            if self.command == "GET" and self.path in _FILES:
                name, content_type = _FILES[self.path]
                page = files(__package__).joinpath("page", name).read_bytes()
                self._send(HTTPStatus.OK, page, content_type)
                return
            self._check_token()
            self._send(HTTPStatus.OK, msgspec.json.encode(self._act()))
        except _Refused as refusal:
            self._send(refusal.status, msgspec.json.encode({"error": str(refusal)}))
        finally:
            if self.server.stopped:
                self.server.shutdown()

    do_GET = do_POST = _respond  # noqa: N815

    def _check_site(self) -> None:
        """Another site's name can be pointed at loopback, so the Host is checked as well."""
        host = self.headers.get("Host")
        origin = self.headers.get("Origin")
        if host not in self.server.hosts or origin not in (None, f"http://{host}"):
            raise _Refused(HTTPStatus.FORBIDDEN, "Only the labelling page may use this server.")

    def _check_token(self) -> None:
        given = self.headers.get("Authorization", "").encode()
        if not secrets.compare_digest(given, f"Bearer {self.server.token}".encode()):
            raise _Refused(
                HTTPStatus.FORBIDDEN, "Open the whole address that runner label printed."
            )

    def _act(self) -> dict[str, Any]:
        session = self.server.session
        post = self._read_post() if self.command == "POST" else None
        with self.server.lock:
            if self.server.stopped:
                raise _Refused(HTTPStatus.GONE, "runner label has stopped.")
            try:
                if post is None and self.path == "/view":
                    pass
                elif post and self.path == "/decide":
                    session.decide(post.turn, post.answers, post.active_ms)
                elif post and self.path == "/draft":
                    session.draft(post.turn, post.answers, post.active_ms)
                elif post and self.path == "/read":
                    return {"read": session.read(post.turn, post.answers)}
                elif post and self.path == "/skip":
                    session.skip(post.turn, post.active_ms)
                elif post and self.path == "/undo":
                    session.undo(post.turn, post.active_ms)
                elif post and self.path in ("/time", "/stop"):
                    session.add_time(post.turn, post.active_ms)
                    self.server.stopped = self.path == "/stop"
                else:
                    raise _Refused(HTTPStatus.NOT_FOUND, "There is no such page.")
                return session.view()
            except OutOfTurn as error:
                raise _Refused(HTTPStatus.CONFLICT, str(error)) from error
            except UserError as error:
                raise _Refused(HTTPStatus.UNPROCESSABLE_ENTITY, str(error)) from error
            except JournalFull as error:
                raise _Refused(HTTPStatus.INSUFFICIENT_STORAGE, f"Not saved: {error}") from error

    def _read_post(self) -> _Post:
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal() or len(length) > 9 or int(length) > MAX_BODY_BYTES:
            raise _Refused(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "An answer may be up to 256 KiB.")
        try:
            return msgspec.json.decode(self.rfile.read(int(length)), type=_Post)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise _Refused(HTTPStatus.BAD_REQUEST, str(error)) from error

    def _send(self, status: HTTPStatus, body: bytes, kind: str = "application/json") -> None:
        self.send_response(status)
        described = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
        for name, value in (_HEADERS | described).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
