"""What the two HTTP transports share, and the choice between them."""

from typing import Protocol
from urllib.parse import urlsplit

from runner.providers.base import MAX_REPLY_BYTES, Transport
from specs.errors import UserError

IDLE_S = 30
_PROXY_SCHEMES = ("http", "https", "socks5", "socks5h")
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
    scheme, has_scheme, address = proxy.partition("://")
    if not has_scheme:
        return f"http://{proxy}"
    if scheme.lower() == "socks":
        # As GNOME writes it.
        return f"socks5://{address}"
    if scheme.lower() not in _PROXY_SCHEMES:
        raise UserError(
            f"the proxy for {parts.hostname} must start with {'://, '.join(_PROXY_SCHEMES)}://: "
            "mend HTTPS_PROXY, HTTP_PROXY or ALL_PROXY, or add the host to NO_PROXY"
        )
    return proxy
