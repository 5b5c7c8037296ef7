"""Who may send a request, and how large a body may be."""

import asyncio
import gzip
import json
import re
import zlib
from dataclasses import dataclass, field
from io import BytesIO
from secrets import compare_digest
from typing import Any

import zstandard
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import Scope

from specs.text import mend_surrogates

TOKEN_VARIABLE = "RUNNER_SERVE_TOKEN"
MOST_BODY_BYTES = 2**20
MOST_BODY_BYTES_WITH_IMAGES = 32 * 2**20

_BODY_PATIENCE_S = 30
_LOOPBACK_HOST = re.compile(rb"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)
_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found",
    500: "server_error",
    503: "unavailable",
}


class Refusal(Exception):
    """A request that gets an error, in the shape that System One gives one."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    def response(self) -> JSONResponse:
        detail = {
            "error_type": _ERROR_TYPES.get(self.status, "invalid_request"),
            "message": mend_surrogates(str(self)),
        }
        headers = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}
        return JSONResponse({"detail": detail}, self.status, headers.get(self.status))


@dataclass(frozen=True, slots=True)
class Guard:
    """It stands before every route, and reads nothing but the headers."""

    is_loopback: bool
    token: str | None = field(repr=False)

    def check(self, scope: Scope) -> None:
        headers = dict(scope["headers"])
        host = headers.get(b"host", b"")
        # A page in a browser can reach loopback, under its own site's name too.
        if self.is_loopback and not _LOOPBACK_HOST.fullmatch(host):
            raise Refusal(403, "on loopback, the Host must be localhost or 127.0.0.1")
        origin = headers.get(b"origin")
        if origin is not None and origin not in (b"http://" + host, b"https://" + host):
            raise Refusal(403, "a page of another site may not use this server")
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        scope["is_trusted"] = self.token is None or (
            scheme.lower() == b"bearer" and compare_digest(given.strip(), self.token.encode())
        )
        if not scope["is_trusted"] and scope["path"] != "/health":
            raise Refusal(401, f"send Authorization: Bearer, with the server's {TOKEN_VARIABLE}")


async def json_object(request: Request, most_bytes: int) -> dict[str, Any]:
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise _too_large(most_bytes)
    body = await _whole_body(request, most_bytes)
    if encoding := request.headers.get("content-encoding"):
        body = _unpacked(body, encoding.lower(), most_bytes)
    try:
        found = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise Refusal(400, f"the body is not JSON: {error}") from None
    if not isinstance(found, dict):
        raise Refusal(422, "the body must be a JSON object")
    return found


async def _whole_body(request: Request, most_bytes: int) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_PATIENCE_S):
            async for part in request.stream():
                body += part
                if len(body) > most_bytes:
                    raise _too_large(most_bytes)
    except ClientDisconnect:
        raise Refusal(400, "the body was cut short") from None
    except TimeoutError:
        raise Refusal(408, f"the body did not arrive within {_BODY_PATIENCE_S} s") from None
    return bytes(body)


def _unpacked(body: bytes, encoding: str, most_bytes: int) -> bytes:
    """TypeSafe's SDK compresses a long case with zstd wherever it can."""
    try:
        if encoding == "zstd":
            unpacker = zstandard.ZstdDecompressor(max_window_size=2**23)
            body = unpacker.stream_reader(body).read(most_bytes + 1)
        elif encoding == "gzip":
            body = gzip.GzipFile(fileobj=BytesIO(body)).read(most_bytes + 1)
        elif encoding != "identity":
            raise Refusal(415, "the Content-Encoding must be gzip or zstd")
    except (OSError, EOFError, zlib.error, zstandard.ZstdError):
        raise Refusal(400, f"the body is not {encoding}") from None
    if len(body) > most_bytes:
        raise _too_large(most_bytes)
    return body


def _too_large(most_bytes: int) -> Refusal:
    return Refusal(413, f"the body is over the limit of {most_bytes // 2**20} MiB")
