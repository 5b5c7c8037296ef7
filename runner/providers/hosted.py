"""What the providers that speak HTTP share. Each wire format fills in its own parts."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from runner.providers.base import Reading, Reply, Transport, Verdict
from runner.providers.decoding import (
    Unusable,
    error_message,
    parse_object,
    retry_after_s,
    verdict_of_status,
)
from runner.providers.encoding import (
    MEBIBYTE,
    check_request,
    check_size,
    estimate_tokens,
    in_parts,
    to_json,
)
from runner.providers.endpoint import find_endpoint
from runner.version import VERSION
from specs.answers import Answer
from specs.files.catalog import list_price
from specs.model import Model
from specs.questions import Request

USER_AGENT = f"decision-runner/{VERSION}"
_NEARLY_FULL = 0.98


class HostedProvider(ABC):
    request_id_header: ClassVar[str]
    max_body_bytes: ClassVar[int] = 32 * MEBIBYTE
    overhead_tokens: ClassVar[int] = 300

    def __init__(self, model: Model, simulator_url: str | None) -> None:
        self.model = model
        self.simulated = simulator_url is not None
        self.endpoint = find_endpoint(model, simulator_url)
        base_url = self.endpoint.base_url
        if model.path and not self.simulated:
            self.url = base_url + model.path
        else:
            # Vendors disagree on whether /v1 is part of the base URL, so users write both.
            path = self.default_path()
            self.url = (
                base_url.removesuffix("/v1") if path.startswith("/v1/") else base_url
            ) + path
        self.headers = {
            "content-type": "application/json",
            "accept": "application/json",
            "user-agent": USER_AGENT,
            **self.vendor_headers(),
            **{name.lower(): value.strip() for name, value in model.headers.items()},
        }

    @abstractmethod
    def default_path(self) -> str: ...

    @abstractmethod
    def payload(self, request: Request) -> dict[str, Any]: ...

    @abstractmethod
    def result_of(self, document: dict[str, Any]) -> dict[str, Any] | None:
        """The part of a 200 that holds answers and usage. None if this is not such a reply."""

    @abstractmethod
    def read_usage(self, result: dict[str, Any], reading: Reading) -> None:
        """Fill in the tokens and the cost."""

    @abstractmethod
    def read_answers(self, request: Request, result: dict[str, Any]) -> dict[str, Answer]:
        """Raises `Unusable`."""

    def vendor_headers(self) -> dict[str, str]:
        return {"authorization": f"Bearer {self.endpoint.key}"} if self.endpoint.key else {}

    def classify(self, status: int, document: dict[str, Any], message: str) -> Verdict:
        return verdict_of_status(status, message)

    def request_id(self, reply: Reply) -> str | None:
        return reply.headers.get(self.request_id_header)

    @property
    def secrets(self) -> tuple[str, ...]:
        return (self.endpoint.key,) if self.endpoint.key else ()

    def split(self, request: Request) -> list[Request]:
        check_request(request)
        return in_parts(request, self.model.max_questions)

    def encode(self, request: Request) -> bytes:
        return check_size(to_json(self.payload(request)), self.max_body_bytes, self.model.name)

    def estimate_input_tokens(self, request: Request, body: bytes) -> int:
        return estimate_tokens(request, body, self.overhead_tokens)

    async def send(self, transport: Transport, body: bytes) -> Reply:
        return await transport.post(self.url, self.headers, body)

    def decode(self, request: Request, reply: Reply) -> Reading:
        reading = Reading("ok", http_status=reply.status, request_id=self.request_id(reply))
        document = parse_object(reply.body)
        result = self.result_of(document) if 200 <= reply.status < 300 else None
        if result is None:
            return self._failure(reply, document, reading)
        served_model = result.get("model")
        if type(served_model) is str and served_model:
            reading.served_model = served_model
        self.read_usage(result, reading)
        try:
            reading.answers = self.read_answers(request, result)
        except Unusable as error:
            reading.verdict, reading.error = "invalid", str(error)
            return reading
        context_tokens = self.model.context_tokens
        if context_tokens and (reading.input_tokens or 0) >= _NEARLY_FULL * context_tokens:
            for answer in reading.answers.values():
                answer.flags = (*answer.flags, "context_full")
        return reading

    def cost_usd(self, reading: Reading, **cached_tokens: int) -> float | None:
        """By the model's price; failing that, by the list price of the version that answered."""
        price = self.model.price
        if price is None and reading.served_model and not self.model.base_url:
            price = list_price(self.model.provider, reading.served_model)
        if price is None or reading.input_tokens is None:
            return None
        if reading.output_tokens is None and price.output:
            return None
        return price.cost_usd(reading.input_tokens, reading.output_tokens or 0, **cached_tokens)

    def _failure(self, reply: Reply, document: dict[str, Any], reading: Reading) -> Reading:
        message = error_message(document, reply.body)
        reading.verdict = self.classify(reply.status, document, message)
        if 200 <= reply.status < 300:
            message = f"not a whole reply from the model: {message}"
        reading.error = f"HTTP {reply.status}: {message}"
        if reading.verdict == "stop":
            reading.error += self._advice(reply.status)
        elif reading.verdict == "retry":
            reading.retry_after_s = retry_after_s(reply.headers)
        return reading

    def _advice(self, status: int) -> str:
        if status in (401, 403):
            if self.endpoint.key_variable:
                return f" (check {self.endpoint.key_variable})"
            return "" if self.simulated else " (no key was sent: set key_variable in models.toml)"
        if 300 <= status < 400 or status in (404, 405, 501):
            return f" (check the id {self.model.id} and the address {self.endpoint.base_url})"
        return ""
