"""What the two HTTP transports share, and the choice between them."""

from typing import Protocol
from urllib.parse import urlsplit

from runner.providers.base import MAX_REPLY_BYTES, Transport

IDLE_S = 30
OVERSIZED = f"the reply is over the limit of {MAX_REPLY_BYTES // 2**20} MiB"


class ClosableTransport(Transport, Protocol):
    async def aclose(self) -> None: ...


def open_transport(http: str, *, use_proxy: bool) -> ClosableTransport:
    if http == "fast":
        from runner.providers.http.fast_transport import FastTransport

        return FastTransport(use_proxy=use_proxy)
    from runner.providers.http.httpx_transport import HttpxTransport

    return HttpxTransport(use_proxy=use_proxy)


def proxy_for(url: str) -> str | None:
    """The proxy that HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY give for `url`."""
    from urllib.request import getproxies, proxy_bypass

    parts, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(parts.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
