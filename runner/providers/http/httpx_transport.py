"""HTTP on httpx. Its shared pool slows with every connection, so each connection has its own."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import httpx
from socksio import SOCKSError

from runner.providers.base import MAX_REPLY_BYTES, Reply, TransportError
from runner.providers.http.network import IDLE_S, OVERSIZED, proxy_for

NEVER_SENT = (httpx.ConnectError, httpx.ProxyError, httpx.UnsupportedProtocol, SOCKSError)


@dataclass(slots=True)
class _Connection:
    transport: httpx.AsyncHTTPTransport
    stream: object = None


class HttpxTransport:
    def __init__(self, *, use_proxy: bool = True) -> None:
        self._use_proxy = use_proxy
        self._idle: defaultdict[str, list[_Connection]] = defaultdict(list)
        self._route = cache(self._find_route)
        # Made here, since loading certificates and httpcore would add to the first call's time.
        self._ssl_context = httpx.create_ssl_context()
        httpx.AsyncHTTPTransport(verify=self._ssl_context)

    async def post(self, url: str, headers: Mapping[str, str], body: bytes) -> Reply:
        idle = self._idle[url]
        connection = idle.pop() if idle else self._connect(url)
        request = httpx.Request("POST", self._route(url)[0], headers=headers, content=body)
        try:
            response = await connection.transport.handle_async_request(request)
            try:
                content = bytearray()
                async for chunk in response.aiter_bytes():
                    content += chunk
                    if len(content) > MAX_REPLY_BYTES:
                        raise TransportError(OVERSIZED)
            finally:
                await response.aclose()
        except (httpx.HTTPError, OSError, SOCKSError) as error:
            message = f"{type(error).__name__}: {error}".removesuffix(": ")
            raise TransportError(message, sent=not isinstance(error, NEVER_SENT)) from error
        finally:
            idle.append(connection)
        stream = response.extensions.get("network_stream")
        is_new, connection.stream = stream is not connection.stream, stream
        return Reply(response.status_code, response.headers, bytes(content), is_new)

    def _connect(self, url: str) -> _Connection:
        return _Connection(
            httpx.AsyncHTTPTransport(
                verify=self._ssl_context,
                limits=httpx.Limits(max_connections=1, keepalive_expiry=IDLE_S),
                proxy=self._route(url)[1],
            )
        )

    def _find_route(self, url: str) -> tuple[httpx.URL, str | None]:
        return httpx.URL(url), proxy_for(url) if self._use_proxy else None

    async def aclose(self) -> None:
        for connections in self._idle.values():
            for connection in connections:
                await connection.transport.aclose()
