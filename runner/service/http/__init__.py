"""`runner serve`: a policy behind HTTP, on Starlette and uvicorn. It needs the `serve` extra."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from msgspec import Meta

from runner.service.version import ServiceSettings
from specs.options import Count, Flag


class ServerSettings(ServiceSettings, frozen=True, kw_only=True):
    port: Annotated[int, Meta(ge=0, le=65_535), Flag("The port. 0 takes a free one.")] = 8000
    host: Annotated[
        str, Flag("Any address but loopback needs a token, in RUNNER_SERVE_TOKEN.", "ADDRESS")
    ] = "127.0.0.1"
    workers: Annotated[int, Meta(ge=1, le=256), Flag("Processes that share the port.")] = 1
    max_waiting: Annotated[Count, Flag("Requests at once in a worker. Past it comes 503.")] = 1000
    shows_errors: ClassVar[bool] = False


@dataclass(frozen=True, slots=True, kw_only=True)
class StartedServer:
    """A server that has started."""

    url: str
    policy_version: str
    warnings: list[str]
