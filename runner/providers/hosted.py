"""What the providers that speak HTTP share. Each wire format fills in its own parts."""

from abc import abstractmethod
from collections.abc import Awaitable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any, ClassVar

from runner.providers.base import DecodedReply, Provider, Reply, Transport, Verdict
from runner.providers.billing import Bill, vercel_metadata
from runner.providers.credentials import KeyCommand
from runner.providers.decoding import Unusable, parse_error, parse_object, text
from runner.providers.encoding import (
    MEBIBYTE,
    check_request,
    check_size,
    estimate_tokens,
    in_parts,
    to_json,
)
from runner.providers.endpoint import Endpoint, find_endpoint, simulated_endpoint
from runner.providers.failures import (
    ON_THE_WRONG_ROUTE,
    Failure,
    as_the_host_advises,
    classify_for_llm,
    retry_after_s,
)
from runner.providers.http.network import check_network
from runner.providers.listed_models import list_price
from runner.version import VERSION
from specs.answers import Answer
from specs.model import Model, Price
from specs.questions import Request

USER_AGENT = f"decision-runner/{VERSION}"
_NEARLY_FULL = 0.98
JWT_START = "eyJ"
_LONG_AGO = datetime.min.replace(tzinfo=UTC)
_REST = timedelta(seconds=10)
"""A key's command that failed, or printed the refused key again, is not run for this long."""


class WorthAnotherTry(Unusable):
    """The provider's advice is to send the same request again."""


class HostedProvider(Provider):
    path: ClassVar[str]
    request_id_header: ClassVar[str]
    spare_request_id_header: ClassVar[str] = ""
    most_questions: ClassVar[int | None] = None
    """In one request, unless the model's entry says otherwise."""
    max_body_bytes: ClassVar[int] = 32 * MEBIBYTE
    overhead_tokens: ClassVar[int] = 300

    @classmethod
    def open(
        cls, model: Model, simulator_url: str | None, key_command: KeyCommand | None
    ) -> Provider:
        return cls(model, simulator_url, key_command)

    def __init__(
        self, model: Model, simulator_url: str | None, key_command: KeyCommand | None
    ) -> None:
        self.model = model
        self.simulated = simulator_url is not None
        self._key_command = key_command
        self._renewed_at = self._asked_in_vain_at = _LONG_AGO
        if simulator_url is None:
            self._use(find_endpoint(model, self.host_of(model), key_command))
            account = key_command.arguments if key_command else self.endpoint.key
            self.account_name = f"{self.endpoint.base_url} {account}"
        else:
            self._use(simulated_endpoint(model, self.host_of(model), simulator_url))
        self.url = self._url()
        if not self.simulated:
            check_network(self.url)

    def _use(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        keys = (*self.secrets, endpoint.key, *endpoint.header_keys)
        self.secrets = tuple(dict.fromkeys(filter(None, keys)))
        self.headers = {
            "content-type": "application/json",
            "accept": "application/json",
            "user-agent": USER_AGENT,
            **self.vendor_headers(),
            **endpoint.headers,
        }

    def _url(self) -> str:
        base_url = self.endpoint.base_url
        if self.model.path and not self.simulated:
            return base_url + self.model.path
        path = self.default_path()
        # Vendors disagree on whether /v1 is part of the base URL, so users write both.
        return (base_url.removesuffix("/v1") if path.startswith("/v1/") else base_url) + path

    def renew_key(self, refused_at: datetime) -> bool:
        if self._renewed_at > refused_at:
            return True
        if self._key_command is None or datetime.now(UTC) - self._asked_in_vain_at < _REST:
            return False
        key = self.endpoint.key
        try:
            key = self._key_command.run()
        finally:
            if key == self.endpoint.key:
                self._asked_in_vain_at = datetime.now(UTC)
        if key == self.endpoint.key:
            return False
        self._use(replace(self.endpoint, key=key))
        self._renewed_at = datetime.now(UTC)
        return True

    def default_path(self) -> str:
        return self.path

    @abstractmethod
    def payload(self, request: Request) -> dict[str, Any]: ...

    def result_of(self, document: dict[str, Any]) -> dict[str, Any] | None:
        """The part of a 200 that holds answers and usage. None if this is not such a reply."""
        return document if "answers" in document or "usage" in document else None

    @abstractmethod
    def bill(self, result: dict[str, Any]) -> Bill: ...

    @abstractmethod
    def read_answers(self, request: Request, result: dict[str, Any]) -> dict[str, Answer]:
        """Raises `Unusable`."""

    def error_inside(self, result: dict[str, Any]) -> Any:
        """The error of a gateway whose provider failed after the 200 had been sent, if any."""
        return None if result.get("answers") or result.get("content") else result.get("error")

    def vendor_headers(self) -> dict[str, str]:
        key = self.endpoint.key
        if not key:
            return {}
        # Azure's dated routes take a key in this header alone. An Entra token is a bearer.
        if self.endpoint.is_azure and not key.startswith(JWT_START):
            return {"api-key": key}
        return {"authorization": f"Bearer {key}"}

    def classify(self, failure: Failure) -> Verdict:
        return classify_for_llm(failure)

    def request_id(self, reply: Reply) -> str | None:
        headers = reply.headers
        return headers.get(self.request_id_header) or headers.get(self.spare_request_id_header)

    def split(self, request: Request) -> list[Request]:
        check_request(request)
        return in_parts(request, self.model.max_questions or self.most_questions)

    def encode(self, request: Request) -> bytes:
        return check_size(to_json(self.payload(request)), self.max_body_bytes, self.model.name)

    def estimate_input_tokens(self, request: Request, body: bytes) -> int:
        return estimate_tokens(request, body, self.overhead_tokens)

    def send(self, transport: Transport, body: bytes) -> Awaitable[Reply]:
        return transport.post(self.url, self.headers, body)

    def decode(self, request: Request, reply: Reply) -> DecodedReply:
        reading, result = self._open(reply)
        if result is None:
            return reading
        try:
            reading.answers = self.read_answers(request, result)
        except Unusable as error:
            reading.verdict, reading.error = "invalid", str(error)
            if isinstance(error, WorthAnotherTry):
                reading.cure = "send_again"
            return reading
        if self.fills_context(reading.input_tokens or 0):
            for answer in reading.answers.values():
                answer.flags = (*answer.flags, "context_full")
        return reading

    def fills_context(self, input_tokens: int) -> bool:
        most = self.model.context_tokens
        return most is not None and 0 < _NEARLY_FULL * most <= input_tokens

    def account(self, reply: Reply) -> DecodedReply:
        """All that a reply says but its answers, for which the request would be needed."""
        return self._open(reply)[0]

    def _open(self, reply: Reply) -> tuple[DecodedReply, dict[str, Any] | None]:
        """The reading so far, and the part that holds the answers unless the request failed."""
        reading = DecodedReply("ok", http_status=reply.status, request_id=self.request_id(reply))
        result = self.result_of(parse_object(reply.body)) if 200 <= reply.status < 300 else None
        if result is None:
            self._describe_failure(reply, parse_error(reply.body), reading)
            return reading, None
        reading.served_model = text(result.get("model"))
        if reading.request_id is None:
            generation = vercel_metadata(result).get("generationId")
            reading.request_id = text(generation) or text(result.get("id"))
        bill = self.bill(result)
        reading.input_tokens, reading.output_tokens = bill.input_tokens, bill.output_tokens
        price = self.model.price or self._list_price(reading.served_model)
        reading.cost_usd, reading.price_factor = bill.cost_usd(price), bill.factor
        if bill.cache_read or bill.cache_write or bill.cache_write_1h:
            reading.cached_tokens = bill.cache_read
            reading.cache_saved_usd = bill.saved_by_caching_usd(price)
        if error := self.error_inside(result):
            self._describe_failure(reply, {"error": error}, reading)
            return reading, None
        return reading, result

    def _list_price(self, served_model: str | None) -> Price | None:
        """The vendor's price of the version that answered, for an alias."""
        model = self.model
        if served_model and not model.base_url and not model.host:
            return list_price(model.provider, served_model)
        return None

    def _describe_failure(
        self, reply: Reply, document: dict[str, Any], reading: DecodedReply
    ) -> None:
        failure = Failure.read(reply.status, document, reply.body)
        reading.verdict = as_the_host_advises(self.classify(failure), failure, reply.headers)
        message = failure.message
        if 200 <= reply.status < 300:
            message = f"not a whole reply from the model: {message}"
        reading.error = f"HTTP {reply.status}: {message}"
        if reading.verdict == "stop":
            reading.error += self._advice(failure)
            if self._key_command and failure.is_about_an_old_key:
                reading.cure = "new_key"
        elif reading.verdict == "retry":
            reading.retry_after_s = retry_after_s(reply.headers, failure)

    def _advice(self, failure: Failure) -> str:
        status, message = failure.status, failure.message.lower()
        if "anthropic-workspace-id" in message:
            return ' (set headers = { anthropic-workspace-id = "wrkspc_..." } in models.toml)'
        if ON_THE_WRONG_ROUTE.search(message):
            if self.model.host in ("openrouter", "vercel"):
                return f" (name it {self.model.host}-decisions/{self.model.id})"
            return ' (set provider = "systemone" in models.toml)'
        if "logprobs" in message:
            return ' (set options.reasoning_effort = "none" in models.toml, or remove logprobs)'
        if status in (401, 403) or "api key" in message:
            if self._key_command:
                return " (check key_command in models.toml)"
            if self.endpoint.key_variable:
                return f" (check {self.endpoint.key_variable})"
            return "" if self.simulated else " (no key was sent: set key_variable in models.toml)"
        if 300 <= status < 400 or status in (404, 405, 410, 501):
            return f" (check the id {self.model.id} and the address {self.endpoint.base_url})"
        if "response_format" in message or "response format" in message:
            return ' (try options.response_format = { type = "json_object" } in models.toml)'
        return ""
