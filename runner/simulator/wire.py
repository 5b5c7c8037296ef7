"""What the routes share: requests, replies and refusals."""

import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from email import message_from_bytes
from functools import partial
from math import ceil
from typing import Any, ClassVar, Self

import orjson

from runner.simulator.limits import Meter, Shortage

BAD_KEY = "bad-key"
"""Refused on every route, so that clients can try their handling of a 401."""
MAX_BODY_BYTES = 32 * 2**20
MAX_BATCH_BYTES = 200_000_000
MAX_DEPTH = 64
BYTES_PER_TOKEN = 4


@dataclass(slots=True)
class Response:
    """A reply, and how long to hold it back in real seconds."""

    status: int
    headers: dict[str, str]
    body: bytes
    delay_s: float = 0.0
    fault: str | None = None
    """Set on an injected fault. The server acts out `reset`, `hang` and `cutoff`."""


class Rejected(Exception):
    """The real service would refuse this request."""

    def __init__(self, status: int, body: Any) -> None:
        self.status = status
        self.body = body
        self.headers: dict[str, str] = {}

    def with_retry_after(self, shortage: Shortage) -> Self:
        """In real time, and finer than the providers' whole seconds, which a scale would swamp."""
        wait_ms = ceil(shortage.wait_s * 1000)
        self.headers = {"retry-after": f"{wait_ms / 1000:g}", "retry-after-ms": str(wait_ms)}
        return self


@dataclass(slots=True)
class IncomingRequest:
    """One request. Header names are lower case."""

    path: str
    headers: Mapping[str, str]
    body: bytes
    request_id: str
    query: Mapping[str, str] = field(default_factory=dict)

    @property
    def bearer(self) -> str:
        scheme, _, key = self.headers.get("authorization", "").partition(" ")
        return key.strip() if scheme.lower() == "bearer" else ""


@dataclass(slots=True)
class ModelReply:
    """A valid request's reply, before limits and faults have had their say."""

    model: str
    """The model as the request named it."""
    body: Any
    input_tokens: int
    output_tokens: int
    latency_s: float
    """At time scale 1."""
    headers: dict[str, str] = field(default_factory=dict)


class SimulatedApi(ABC):
    """One provider's wire format."""

    path: ClassVar[re.Pattern[str]]
    """Found anywhere in a path, since other hosts put the same format under other prefixes."""
    providers: ClassVar[tuple[str, ...]]
    """The `provider` values of models.toml that are served here."""
    request_id_header: ClassVar[str]

    def __init__(self, is_configured: Callable[["SimulatedApi", str], bool]) -> None:
        self.is_configured = partial(is_configured, self)
        """Whether it serves a model id that the real provider does not have."""

    @contextmanager
    def checking(self, incoming: IncomingRequest) -> Iterator[None]:
        """Refuse a bad key, and then whatever the block raises a `ValueError` for."""
        self.authenticate(incoming)
        try:
            yield
        except ValueError as error:
            raise self.invalid(incoming, str(error)) from None

    @abstractmethod
    def authenticate(self, incoming: IncomingRequest) -> None: ...

    @abstractmethod
    def answer(self, incoming: IncomingRequest) -> ModelReply: ...

    @abstractmethod
    def invalid(self, incoming: IncomingRequest, message: str) -> Rejected: ...

    @abstractmethod
    def rate_limited(self, incoming: IncomingRequest, shortage: Shortage) -> Rejected: ...

    @abstractmethod
    def overloaded(self, incoming: IncomingRequest) -> Rejected: ...

    @abstractmethod
    def too_large(self, incoming: IncomingRequest) -> Rejected: ...

    def limit_headers(self, meter: Meter) -> Mapping[str, str]:
        """What the provider says about the remaining quota."""
        return {}


def parse_json(body: bytes) -> Any:
    """Raises `ValueError` for anything but plain UTF-8 JSON of at most `MAX_DEPTH` levels."""
    document = orjson.loads(body)
    if body.count(b"{") + body.count(b"[") > MAX_DEPTH:
        level = [document] if isinstance(document, dict | list) else []
        for _ in range(MAX_DEPTH):
            level = [
                child
                for parent in level
                for child in (parent.values() if type(parent) is dict else parent)
                if type(child) is dict or type(child) is list
            ]
            if not level:
                return document
        raise ValueError(f"JSON is nested more than {MAX_DEPTH} levels deep")
    return document


def form_parts(content_type: str, body: bytes) -> dict[Any, Any]:
    """The parts of a multipart form by name, each an email message."""
    form = message_from_bytes(f"content-type: {content_type}\r\n\r\n".encode() + body)
    return {part.get_param("name", header="content-disposition"): part for part in form.walk()}


def count_tokens(value: Any) -> int:
    """A token for every four bytes of compact JSON."""
    return len(orjson.dumps(value)) // BYTES_PER_TOKEN + 1


def fingerprint(value: Any, seed: int = 0) -> int:
    """A hash that is the same in every process, and that depends on key order."""
    return zlib.crc32(orjson.dumps(value), seed)


def uniform(seed: int, salt: int = 0) -> float:
    """A number strictly between 0 and 1. CRCs are linear, so their bits are mixed first."""
    bits = (seed + salt * 0x9E3779B9) & 0xFFFFFFFF
    bits = ((bits ^ bits >> 16) * 0x7FEB352D) & 0xFFFFFFFF
    bits = ((bits ^ bits >> 15) * 0x846CA68B) & 0xFFFFFFFF
    return ((bits ^ bits >> 16) + 0.5) / 2**32
