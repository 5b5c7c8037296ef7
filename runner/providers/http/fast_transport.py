"""HTTP on aiohttp's connections, for `--http fast`.

aiohttp resolves, connects and tunnels. Its session and its streams are left out: they would cost
each call several times as much as all the rest. The classes below the session are not promised to
stay, so `pyproject.toml` holds aiohttp to one minor version.
"""

from base64 import b64encode
from collections.abc import Mapping
from http import HTTPStatus
from time import monotonic

from aiohttp import (
    ClientError,
    ClientHttpProxyError,
    ClientRequest,
    ClientTimeout,
    TCPConnector,
    ThreadedResolver,
)
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError
from yarl import URL

from runner.providers.base import Reply, TransportError
from runner.providers.http.network import (
    IDLE_S,
    network_error,
    proxy_for,
    proxy_login_error,
    tls_for,
)
from runner.providers.http.replies import ReplyReader

_FAILURES = (ClientError, HttpProcessingError, OSError)


class FastTransport:
    def __init__(self, *, use_proxy: bool) -> None:
        self._use_proxy = use_proxy
        self._pools: dict[str, _ConnectionPool] = {}

    async def post(self, url: str, headers: Mapping[str, str], body: bytes) -> Reply:
        pool = self._pools.get(url)
        if pool is None:
            pool = self._pools[url] = _ConnectionPool(
                url, proxy_for(url) if self._use_proxy else None
            )
        connection, reader = pool.take_idle() or await pool.connect()
        try:
            reply = await reader.exchange(b"%b%d\r\n\r\n%b" % (pool.head(headers), len(body), body))
        except BaseException:
            _discard(connection, reader)
            raise
        pool.idle.append((connection, reader, monotonic()))
        return reply

    async def aclose(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].aclose()


class _ConnectionPool:
    """The connections to one URL."""

    def __init__(self, url: str, proxy: str | None) -> None:
        self.idle: list[tuple[Connection, ReplyReader, float]] = []
        self._url = URL(url)
        # The login goes in a header, since aiohttp's errors quote the proxy's address.
        self._proxy = URL(proxy).with_user(None) if proxy else None
        self._proxy_headers = _proxy_login(URL(proxy)) if proxy else {}
        self._heads: dict[tuple[tuple[str, str], ...], bytes] = {}
        self._connector = TCPConnector(
            limit=0, ssl=tls_for(url, proxy), resolver=ThreadedResolver()
        )

    def take_idle(self) -> tuple[Connection, ReplyReader] | None:
        while self.idle:
            connection, reader, since = self.idle.pop()
            if reader.is_usable() and monotonic() - since < IDLE_S:
                return connection, reader
            _discard(connection, reader)
        return None

    async def connect(self) -> tuple[Connection, ReplyReader]:
        request = ClientRequest(
            "POST", self._url, proxy=self._proxy, proxy_headers=dict(self._proxy_headers)
        )
        try:
            connection = await self._connector.connect(request, [], ClientTimeout())
        except _FAILURES as error:
            login_required = HTTPStatus.PROXY_AUTHENTICATION_REQUIRED
            if isinstance(error, ClientHttpProxyError) and error.status == login_required:
                raise proxy_login_error() from error
            raise network_error(error, sent=False) from error
        if connection.closed:
            connection.close()
            raise TransportError("the server closed the connection at once", sent=False)
        assert connection.transport
        return connection, ReplyReader(connection.transport)

    def head(self, headers: Mapping[str, str]) -> bytes:
        """The request, as far as the number of bytes in its body."""
        fields = tuple(headers.items())
        if fields not in self._heads:
            target, own = self._url.raw_path_qs, {"host": self._url.host_port_subcomponent}
            if self._proxy and self._url.scheme == "http":
                # With no tunnel, the proxy reads the request itself.
                target, own = str(self._url), own | self._proxy_headers
            lines = "".join(f"{name}: {value}\r\n" for name, value in (*own.items(), *fields))
            self._heads[fields] = f"POST {target} HTTP/1.1\r\n{lines}content-length: ".encode()
        return self._heads[fields]

    async def aclose(self) -> None:
        await self._connector.close(abort_ssl=True)
        while self.idle:
            self.idle.pop()[0].close()


def _discard(connection: Connection, reader: ReplyReader) -> None:
    reader.abort()
    connection.close()


def _proxy_login(proxy: URL) -> dict[str, str]:
    if not proxy.user and not proxy.password:
        return {}
    login = b64encode(f"{proxy.user or ''}:{proxy.password or ''}".encode()).decode()
    return {"proxy-authorization": f"Basic {login}"}
