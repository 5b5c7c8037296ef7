"""HTTP on the event loop's own connections, for `--http fast`.

A client library builds and checks the same request head for every call, and streams every reply,
at several times the cost of all the rest of a call.
"""

import asyncio
import socket
from base64 import b64encode
from collections.abc import Mapping
from http import HTTPStatus
from math import inf
from time import monotonic
from urllib.parse import SplitResult, quote, unquote, urlsplit
from weakref import WeakSet

from aiohappyeyeballs import AddrInfoType, start_connection

from runner.providers.base import Reply, TransportError
from runner.providers.http.connection import HttpConnection
from runner.providers.http.network import (
    IDLE_S,
    network_error,
    proxy_for,
    proxy_login_error,
    tls_for,
)

_ADDRESSES_KEPT_S = 10
_NEXT_ADDRESS_AFTER_S = 0.25
_LEFT_UNQUOTED = "%/?:@!$&'()*+,;="


class FastTransport:
    def __init__(self, *, use_proxy: bool) -> None:
        self._use_proxy = use_proxy
        self._pools: dict[str, _ConnectionPool] = {}

    async def post(self, url: str, headers: Mapping[str, str], body: bytes) -> Reply:
        if url not in self._pools:
            self._pools[url] = _ConnectionPool(url, proxy_for(url) if self._use_proxy else None)
        pool = self._pools[url]
        connection = pool.take_idle() or await pool.connect()
        try:
            request = b"%b%d\r\n\r\n%b" % (pool.head(headers), len(body), body)
            reply = await connection.exchange(request)
        except BaseException:
            connection.abort()
            raise
        pool.idle.append((connection, monotonic()))
        return reply

    async def aclose(self) -> None:
        while self._pools:
            for connection in list(self._pools.popitem()[1].opened):
                connection.abort()
        await asyncio.sleep(0)  # The sockets close on the loop's next turn.


class _ConnectionPool:
    """The connections to one URL."""

    def __init__(self, url: str, proxy: str | None) -> None:
        self.idle: list[tuple[HttpConnection, float]] = []
        self.opened: WeakSet[HttpConnection] = WeakSet()
        self._url = urlsplit(url)
        self._proxy = urlsplit(proxy) if proxy else None
        self._tls = tls_for(url, proxy)
        self._heads: dict[tuple[tuple[str, str], ...], bytes] = {}
        self._addresses: list[AddrInfoType] = []
        self._resolved_at = -inf
        self._resolving = asyncio.Lock()
        self._failed_lookup: OSError | None = None

    def take_idle(self) -> HttpConnection | None:
        while self.idle:
            connection, since = self.idle.pop()
            if connection.is_usable() and monotonic() - since < IDLE_S:
                return connection
            connection.abort()
        return None

    async def connect(self) -> HttpConnection:
        nearest, connection = self._proxy or self._url, HttpConnection()
        has_tls = nearest.scheme == "https"
        self.opened.add(connection)
        try:
            addresses = await self._resolve(nearest)
            await asyncio.get_running_loop().create_connection(
                lambda: connection,
                sock=await start_connection(addresses, happy_eyeballs_delay=_NEXT_ADDRESS_AFTER_S),
                ssl=self._tls if has_tls else None,
                server_hostname=_certified_name(nearest) if has_tls else None,
            )
            if self._proxy and self._url.scheme == "https":
                await self._tunnel(connection, self._proxy)
        except BaseException as error:
            connection.abort()
            if isinstance(error, OSError | UnicodeError):
                failure = network_error(error, sent=False)
                message = f"cannot connect to {nearest.hostname}: {failure}"
                raise TransportError(message, sent=False, lasting=failure.lasting) from error
            raise
        if not connection.is_usable():
            raise TransportError("the server closed the connection at once", sent=False)
        return connection

    async def _resolve(self, url: SplitResult) -> list[AddrInfoType]:
        """A host's addresses take turns to be first, which spreads the connections over them."""
        failed_earlier = self._failed_lookup
        async with self._resolving:
            # Calls that each tried in turn would time out, and count as sent and perhaps billed.
            if self._failed_lookup and self._failed_lookup is not failed_earlier:
                raise self._failed_lookup.with_traceback(None)
            if monotonic() - self._resolved_at > _ADDRESSES_KEPT_S:
                self._addresses, self._resolved_at = await self._look_up(url), monotonic()
            else:
                self._addresses = self._addresses[1:] + self._addresses[:1]
        return self._addresses

    async def _look_up(self, url: SplitResult) -> list[AddrInfoType]:
        loop = asyncio.get_running_loop()
        try:
            return list(await loop.getaddrinfo(url.hostname, _port(url), type=socket.SOCK_STREAM))
        except OSError as error:
            self._failed_lookup = error
            raise

    async def _tunnel(self, connection: HttpConnection, proxy: SplitResult) -> None:
        server = _host(self._url) if self._url.port else f"{_host(self._url)}:{_port(self._url)}"
        request = _head("CONNECT", server, {"host": server} | _proxy_login(proxy)) + b"\r\n"
        try:
            status = await connection.ask_for_tunnel(request)
        except TransportError as error:
            raise TransportError(f"the proxy gave no tunnel ({error})", sent=False) from error
        if status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
            raise proxy_login_error()
        if status != HTTPStatus.OK:
            raise TransportError(f"the proxy refused a tunnel (HTTP {status})", sent=False)
        await connection.start_tls(self._tls, _certified_name(self._url))

    def head(self, headers: Mapping[str, str]) -> bytes:
        """The request, as far as the number of bytes in its body."""
        fields = tuple(headers.items())
        if fields not in self._heads:
            url, own = self._url, {"host": _host(self._url)}
            target = quote(f"{url.path or '/'}?{url.query}".removesuffix("?"), _LEFT_UNQUOTED)
            if self._proxy and url.scheme == "http":
                # With no tunnel, the proxy reads the request itself.
                target, own = f"http://{_host(url)}{target}", own | _proxy_login(self._proxy)
            self._heads[fields] = _head("POST", target, {**own, **headers}) + b"content-length: "
        return self._heads[fields]


def _head(method: str, target: str, headers: Mapping[str, str]) -> bytes:
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"{method} {target} HTTP/1.1\r\n{lines}".encode()


def _host(url: SplitResult) -> str:
    """With its port, if the URL has one."""
    return url.netloc.rpartition("@")[2].encode("idna").decode()


def _port(url: SplitResult) -> int:
    return url.port or (443 if url.scheme == "https" else 80)


def _certified_name(url: SplitResult) -> str:
    return (url.hostname or "").rstrip(".")


def _proxy_login(proxy: SplitResult) -> dict[str, str]:
    if not proxy.username and not proxy.password:
        return {}
    login = unquote(f"{proxy.username or ''}:{proxy.password or ''}")
    return {"proxy-authorization": f"Basic {b64encode(login.encode()).decode()}"}
