"""What the two HTTP transports share, and the choice between them."""

import os
from importlib.util import find_spec
from typing import Protocol
from urllib.parse import urlsplit

from runner.providers.base import MAX_REPLY_BYTES, Transport
from specs.errors import UserError

IDLE_S = 30
_PROXY_SCHEMES = ("http", "https", "socks5", "socks5h")
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")
OVERSIZED = f"the reply is over the limit of {MAX_REPLY_BYTES // 2**20} MiB"


class ClosableTransport(Transport, Protocol):
    async def aclose(self) -> None: ...


def open_transport(http: str, *, use_proxy: bool) -> ClosableTransport:
    if http == "fast" or (http == "auto" and fast_will_do(use_proxy=use_proxy)):
        from runner.providers.http.fast_transport import FastTransport

        return FastTransport(use_proxy=use_proxy)
    from runner.providers.http.httpx_transport import HttpxTransport

    return HttpxTransport(use_proxy=use_proxy)


def fast_will_do(*, use_proxy: bool) -> bool:
    """Whether the fast transport is installed, and would take the route that httpx takes."""
    if find_spec("pyreqwest") is None:
        return False
    proxies = [
        value for name, value in os.environ.items() if name.lower() in _PROXY_VARIABLES and value
    ]
    return not use_proxy or all(
        each.lower().startswith(("http://", "https://")) for each in proxies
    )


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
