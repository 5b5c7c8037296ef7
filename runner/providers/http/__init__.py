"""The choice between the two HTTP transports."""

from importlib.util import find_spec
from typing import Protocol

from runner.providers.base import Transport
from runner.providers.http.network import has_socks_proxy


class ClosableTransport(Transport, Protocol):
    """A transport belongs to the event loop that makes its first call."""

    def __init__(self, *, use_proxy: bool) -> None: ...

    async def aclose(self) -> None: ...


def load_transport(http: str, *, use_proxy: bool) -> type[ClosableTransport]:
    """Import all that the transport's calls need. httpx is slow to load, so it waits till here."""
    is_fast = http == "fast" or (http == "auto" and find_spec("aiohappyeyeballs") is not None)
    if is_fast and not (use_proxy and has_socks_proxy()):
        from runner.providers.http.fast_transport import FastTransport

        return FastTransport
    from runner.providers.http.httpx_transport import HttpxTransport

    return HttpxTransport


def open_transport(http: str, *, use_proxy: bool) -> ClosableTransport:
    return load_transport(http, use_proxy=use_proxy)(use_proxy=use_proxy)
