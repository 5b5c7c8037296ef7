"""One connection of the fast transport: a request at a time, and its whole reply."""

import asyncio
import zlib
from itertools import repeat
from ssl import SSLContext
from typing import cast

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from runner.providers.base import MAX_REPLY_BYTES, Reply, TransportError
from runner.providers.http.network import OVERSIZED, network_error

_MOST_FRAMING_BYTES = 2 * MAX_REPLY_BYTES
"""Of headers and the sizes of chunks."""
_EITHER_WRAPPER = 32 + zlib.MAX_WBITS
_LATIN_1 = repeat("latin-1")


class HttpConnection(asyncio.Protocol):
    """The loop calls the methods of a protocol, and httptools those that begin with `on_`."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._transport: asyncio.Transport | None = None
        self._awaited: asyncio.Future[Reply] | None = None
        self._status = self._received = 0
        self._fields: dict[bytes, bytes] = {}
        self._body = bytearray()
        self._is_new, self._awaits_tunnel = True, False
        # Of a repeated header the first stands, so a trailer replaces none.
        self.on_header, self.on_body = self._fields.setdefault, self._body.extend
        self._start_parsing()

    def _start_parsing(self) -> None:
        self._forget_reply()
        self._parser = HttpResponseParser(self)
        # What browsers and other clients also accept of a server.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True,
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
        )

    def is_usable(self) -> bool:
        return self._transport is not None and not self._transport.is_closing()

    def exchange(self, request: bytes) -> asyncio.Future[Reply]:
        """The future raises `TransportError` if no whole reply comes."""
        assert self._transport
        awaited = self._awaited = self._loop.create_future()
        self._received = 0
        self._transport.write(request)
        return awaited

    async def ask_for_tunnel(self, request: bytes) -> int:
        """The status of the proxy's reply, which ends with its headers."""
        if not self.is_usable():
            raise TransportError("it closed the connection at once")
        self._awaits_tunnel = True
        return (await self.exchange(request)).status

    async def start_tls(self, context: SSLContext, name: str) -> None:
        """Begin anew, with the server at the far end of a tunnel."""
        if self._transport is None or not self.is_usable():
            raise ConnectionError("the proxy closed the tunnel at once")
        self._is_new, self._awaits_tunnel = True, False
        self._start_parsing()
        self._transport = await self._loop.start_tls(
            self._transport, self, context, server_hostname=name
        )

    def abort(self, error: TransportError | None = None) -> None:
        """Close at once. A call that awaits its reply is given the error."""
        awaited, self._awaited = self._awaited, None
        if awaited and not awaited.done():
            awaited.set_exception(error or TransportError("the connection was closed"))
        transport, self._transport = self._transport, None
        if transport:
            transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade) as error:
            self.abort(network_error(error, sent=True))
        if self._awaited and self._is_oversized():
            self.abort(TransportError(OVERSIZED))

    def connection_lost(self, error: Exception | None) -> None:
        self._transport = None
        fields = {name.lower(): value.lower() for name, value in self._fields.items()}
        is_chunked = b"chunked" in fields.get(b"transfer-encoding", b"")
        has_length = is_chunked or b"content-length" in fields
        if self._status and not has_length and error is None:
            self._deliver()  # Such a body ends where its connection does.
        self.abort(network_error(error or ConnectionError("the server disconnected"), sent=True))

    def on_message_begin(self) -> None:
        if self._awaited is None:
            self.abort()  # Nothing was asked, and the next call must not take this for its reply.

    def on_headers_complete(self) -> None:
        self._status = self._parser.get_status_code()
        if self._awaits_tunnel and self._status >= 200:
            self._deliver()

    def on_message_complete(self) -> None:
        # Under 200 it is an interim reply, such as 103 Early Hints.
        if self._status >= 200 and not self._awaits_tunnel:
            self._deliver()
            if not self._parser.should_keep_alive():
                self.abort()
        self._forget_reply()

    def _is_oversized(self) -> bool:
        size = len(self._body)
        return size > MAX_REPLY_BYTES or self._received - size > _MOST_FRAMING_BYTES

    def _deliver(self) -> None:
        names = map(bytes.decode, self._fields, _LATIN_1)
        values = map(bytes.decode, map(bytes.strip, self._fields.values()), _LATIN_1)
        headers, body = dict(zip(map(str.lower, names), values, strict=True)), bytes(self._body)
        if "content-encoding" in headers and body:
            try:
                body = _inflated(body, headers["content-encoding"])
            except zlib.error as error:
                self.abort(network_error(error, sent=True))
        if len(body) > MAX_REPLY_BYTES:
            self.abort(TransportError(OVERSIZED))
        awaited, self._awaited = self._awaited, None
        if awaited and not awaited.done():
            awaited.set_result(Reply(self._status, headers, body, self._is_new))
        self._is_new = False

    def _forget_reply(self) -> None:
        self._status = 0
        self._fields.clear()
        self._body.clear()


def _inflated(body: bytes, encoding: str) -> bytes:
    """It stops just past the limit of a reply's size."""
    if encoding.strip().lower() not in ("gzip", "deflate"):
        return body
    inflater = zlib.decompressobj(_EITHER_WRAPPER)
    inflated = inflater.decompress(body, MAX_REPLY_BYTES + 1)
    if not inflater.eof and len(inflated) <= MAX_REPLY_BYTES:
        raise zlib.error("the compressed reply is cut short")
    return inflated
