"""HTTP on pyreqwest, for `--http fast`. It reads the proxy and certificate variables itself."""

import time
from collections import defaultdict
from collections.abc import Mapping
from datetime import timedelta
from functools import lru_cache

from pyreqwest.client import ClientBuilder
from pyreqwest.exceptions import ConnectError, PyreqwestError
from pyreqwest.http import Url

from runner.providers.base import MAX_REPLY_BYTES, Reply, TransportError
from runner.providers.http.network import IDLE_S, OVERSIZED

_parsed = lru_cache(maxsize=64)(Url)


class FastTransport:
    def __init__(self, *, use_proxy: bool = True) -> None:
        builder = ClientBuilder().follow_redirects(False).error_for_status(False)
        builder = builder.pool_idle_timeout(timedelta(seconds=IDLE_S))
        self._client = (builder if use_proxy else builder.no_proxy()).build()
        # The library does not say when it connects, so its pool is mirrored here.
        self._idle_since: defaultdict[str, list[float]] = defaultdict(list)

    async def post(self, url: str, headers: Mapping[str, str], body: bytes) -> Reply:
        idle = self._idle_since[url]
        is_new = not idle or time.monotonic() - idle.pop() > IDLE_S
        request = self._client.post(_parsed(url)).headers(headers).body_bytes(body)
        try:
            async with request.build_streamed() as response:
                status, reply_headers = response.status, response.headers
                content = await response.body_reader.read(MAX_REPLY_BYTES + 1) or b""
        except PyreqwestError as error:
            causes = getattr(error, "details", {}).get("causes") or [{"message": str(error)}]
            message = f"{type(error).__name__}: {causes[-1]['message']}"
            raise TransportError(message, sent=not isinstance(error, ConnectError)) from error
        if len(content) > MAX_REPLY_BYTES:
            raise TransportError(OVERSIZED)
        if reply_headers.get("connection") != "close":
            idle.append(time.monotonic())
        return Reply(status, reply_headers, bytes(content), is_new)

    async def aclose(self) -> None:
        await self._client.close()
