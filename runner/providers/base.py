"""The seam between the engine and a provider's wire format."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Mapping
from datetime import datetime
from typing import ClassVar, Literal, Protocol, TypeAlias

import msgspec

from runner.providers.credentials import KeyCommand
from runner.providers.endpoint import base_url_of, key_variable_of
from runner.providers.hosts import HOSTS, Entry, Host
from specs.answers import Answer
from specs.model import Model
from specs.questions import Request

MAX_REPLY_BYTES = 4 * 2**20
_SHORTEST_SECRET = 6

Verdict: TypeAlias = Literal["ok", "invalid", "retry", "fail", "stop"]


class Reply(msgspec.Struct, gc=False):
    """What came back, undecoded. Look headers up by lower-case name."""

    status: int
    headers: Mapping[str, str]
    body: bytes
    new_connection: bool | None = None


class TransportError(Exception):
    """No whole reply arrived."""

    def __init__(self, message: str, *, sent: bool = True, lasting: bool = False) -> None:
        super().__init__(message)
        self.sent = sent
        """False when the request certainly never left, so it cannot be billed."""
        self.lasting = lasting
        """Whether every attempt will fail alike until the user acts, so none is retried."""


class Transport(Protocol):
    """Sends one request, once."""

    async def post(self, url: str, headers: Mapping[str, str], body: bytes) -> Reply:
        """Raises `TransportError` when no whole reply of at most `MAX_REPLY_BYTES` arrives."""


class DecodedReply(msgspec.Struct, gc=False):
    """A reply, decoded and classified. Unknown is None."""

    verdict: Verdict
    answers: dict[str, Answer] | None = None
    error: str | None = None
    http_status: int | None = None
    served_model: str | None = None
    request_id: str | None = None
    input_tokens: int | None = None
    """The whole prompt, cached parts included."""
    output_tokens: int | None = None
    cost_usd: float | None = None
    cached_tokens: int | None = None
    cache_saved_usd: float | None = None
    """Against the same tokens uncached. Writing to the cache makes it negative."""
    price_factor: float = 1.0
    """What the service tier or the region did to the listed price."""
    reported_ms: float | None = None
    """API time by the provider's own account, which then stands in for the measured time."""
    retry_after_s: float | None = None
    cure: Literal["send_again", "new_key"] | None = None
    """What may mend an invalid reply or a stop. If it does not, the verdict stands."""


class CacheMark(msgspec.Struct, frozen=True):
    """What tells a host to keep a prompt up to the part that has these fields."""

    fields: Mapping[str, object]
    lifetime_s: float


class Provider(ABC):
    """One wire format: its facts, and the requests and replies of one model that speaks it.

    It never retries, waits or records.
    """

    name: ClassVar[str]
    """The `provider` of an entry in `models.toml`."""
    vendor: ClassVar[Host]
    is_llm: ClassVar[bool] = False
    batch_format: ClassVar[str | None] = None
    """Whose batch API it has, if any: `anthropic` or `openai`."""
    has_logprobs: ClassVar[bool] = False
    family: ClassVar[Entry | None] = None
    """With this, any NAME/ID is a model's name, whose entry has these further fields."""

    secrets: tuple[str, ...] = ()
    """Keys in use, which the engine removes from anything that it stores or prints."""
    account_name: str | None = None
    """The same in every process that draws on the same limits. It may hold the key."""

    @classmethod
    def serves(cls, model: Model) -> bool:
        """For a host's variant of a format, which has the same `name`."""
        return True

    @classmethod
    def entry_for(cls, model_id: str) -> Entry | None:
        return {"provider": cls.name, "id": model_id, **(cls.family or {})}

    @classmethod
    def host_of(cls, model: Model) -> Host:
        return HOSTS[model.host] if model.host else cls.vendor

    @classmethod
    def address(cls, model: Model) -> str:
        return base_url_of(model, cls.host_of(model))

    @classmethod
    def key_variable(cls, model: Model) -> str | None:
        """The variable whose key is sent, set or not. None when the model goes without one."""
        return key_variable_of(model, cls.host_of(model))

    @classmethod
    @abstractmethod
    def open(
        cls, model: Model, simulator_url: str | None, key_command: KeyCommand | None
    ) -> "Provider": ...

    @abstractmethod
    def split(self, request: Request) -> list[Request]:
        """The request in parts that the model takes. Raises `BadRequest` if it cannot fit."""

    @abstractmethod
    def encode(self, request: Request) -> bytes:
        """One line of JSON, with keys in the order given, the same for the same request."""

    @abstractmethod
    def estimate_input_tokens(self, request: Request, body: bytes) -> int:
        """For pacing and budgeting, before any usage is known."""

    @abstractmethod
    def send(self, transport: Transport, body: bytes) -> Awaitable[Reply]:
        """Make one attempt."""

    @abstractmethod
    def decode(self, request: Request, reply: Reply) -> DecodedReply:
        """Never raises, whatever the reply holds."""

    def scrub(self, text: str) -> str:
        for secret in self.secrets:
            if secret in text and len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "[key]")
        return text

    def cache_mark(self) -> CacheMark | None:
        """None if the host cannot be told to cache the start of a prompt."""
        return None

    def renew_key(self, refused_at: datetime) -> bool:
        """Whether there is now a newer key than the one sent then. It may block for a minute.

        Raises `UserError` if the key's command fails.
        """
        return False
