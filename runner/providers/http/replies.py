"""Reads HTTP replies from an open connection, one for each request."""

import asyncio
import zlib
from operator import methodcaller

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from runner.providers.base import MAX_REPLY_BYTES, Reply, TransportError
from runner.providers.http.network import OVERSIZED, network_error

_MOST_FRAMING_BYTES = 2 * MAX_REPLY_BYTES
"""Of headers and the sizes of chunks."""
_EITHER_WRAPPER = 32 + zlib.MAX_WBITS
_as_text = methodcaller("decode", "latin-1")


class ReplyReader(asyncio.Protocol):
    """It takes a connection over from the protocol that opened it. httptools calls `on_...`."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._is_open = True
        self._transport, self._opener = transport, transport.get_protocol()
        self._loop = asyncio.get_running_loop()
        self._awaited: asyncio.Future[Reply] | None = None
        self._status = self._received = 0
        self._fields: dict[bytes, bytes] = {}
        self._body = bytearray()
        self._is_new = True
        self.on_header, self.on_body = self._fields.__setitem__, self._body.extend
        self._parser = HttpResponseParser(self)
        # What browsers and other clients also accept of a server.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True,
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
        )
        transport.set_protocol(self)

    def is_usable(self) -> bool:
        return self._is_open and not self._transport.is_closing()

    def exchange(self, request: bytes) -> asyncio.Future[Reply]:
        """The future raises `TransportError` if no whole reply comes."""
        awaited = self._awaited = self._loop.create_future()
        self._received = 0
        self._transport.write(request)
        return awaited

    def abort(self) -> None:
        self._awaited = None
        if self._is_open:
            self._is_open = False
            self._transport.abort()

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade) as error:
            self._fail(network_error(error, sent=True))
        if self._awaited and self._is_oversized():
            self._fail(TransportError(OVERSIZED))

    def connection_lost(self, error: Exception | None) -> None:
        self._is_open = False
        has_length = {b"content-length", b"transfer-encoding"} & set(map(bytes.lower, self._fields))
        if self._status and not has_length and error is None:
            self._deliver()  # Such a body ends where its connection does.
        self._fail(network_error(error or ConnectionError("the server disconnected"), sent=True))
        self._opener.connection_lost(error)  # Its owner waits for this when it closes.

    def on_message_begin(self) -> None:
        if self._awaited is None:
            self.abort()  # Nothing was asked, and the next call must not take this for its reply.

    def on_headers_complete(self) -> None:
        self._status = self._parser.get_status_code()

    def on_message_complete(self) -> None:
        if self._status >= 200:  # Or it is an interim reply, such as 103 Early Hints.
            self._deliver()
            if not self._parser.should_keep_alive():
                self.abort()
        self._status = 0
        self._fields.clear()
        self._body.clear()

    def _is_oversized(self) -> bool:
        size = len(self._body)
        return size > MAX_REPLY_BYTES or self._received - size > _MOST_FRAMING_BYTES

    def _deliver(self) -> None:
        names, values = map(_as_text, self._fields), map(_as_text, self._fields.values())
        headers, body = dict(zip(map(str.lower, names), values, strict=True)), bytes(self._body)
        if "content-encoding" in headers and body:
            try:
                body = _inflated(body, headers["content-encoding"])
            except zlib.error as error:
                self._fail(network_error(error, sent=True))
        if len(body) > MAX_REPLY_BYTES:
            self._fail(TransportError(OVERSIZED))
        awaited, self._awaited = self._awaited, None
        if awaited and not awaited.done():
            awaited.set_result(Reply(self._status, headers, body, self._is_new))
        self._is_new = False

    def _fail(self, error: TransportError) -> None:
        if self._awaited and not self._awaited.done():
            self._awaited.set_exception(error)
        self.abort()


def _inflated(body: bytes, encoding: str) -> bytes:
    """It stops just past the limit of a reply's size."""
    if encoding.strip().lower() not in ("gzip", "deflate"):
        return body
    inflater = zlib.decompressobj(_EITHER_WRAPPER)
    inflated = inflater.decompress(body, MAX_REPLY_BYTES + 1)
    if not inflater.eof and len(inflated) <= MAX_REPLY_BYTES:
        raise zlib.error("the compressed reply is cut short")
    return inflated
