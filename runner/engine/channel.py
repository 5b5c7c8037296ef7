"""What every way to a model does, whether it sends each call at once or gathers them."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable

from msgspec.structs import replace

from runner.engine.budget import UsageForecast
from runner.engine.calls import Attempt, Call, CallOutcome, FatalError
from runner.engine.prompt_cache import PromptCache
from runner.engine.shared import EngineResources
from runner.providers.base import DecodedReply, Provider, Reply
from specs.model import Model

MAX_ERROR_CHARS = 1000
MAX_FAILED_REPLY_BYTES = 4096


class Channel(ABC):
    def __init__(
        self, model: Model, provider: Provider, shared: EngineResources, forecast: UsageForecast
    ) -> None:
        self.model = model
        self.provider = provider
        self.shared = shared
        self.forecast = forecast
        self._knows_server = False
        mark = provider.cache_mark() if model.prompt_layout == "questions-first" else None
        self.prompt_cache = PromptCache(mark) if mark else None

    @abstractmethod
    def call(self, call: Call) -> Awaitable[CallOutcome]:
        """Send until there is an outcome. Every attempt is recorded before this returns."""

    def read(self, call: Call, reply: Reply, attempt: Attempt) -> DecodedReply:
        """Decode a reply into its attempt."""
        reading = self.provider.decode(call.request, reply)
        may_be_billed = (reading.http_status or reply.status) < 300
        if not self._knows_server:
            reading = self._identify_server(reply, reading)
        attempt.new_connection = reply.new_connection
        body = reply.body if may_be_billed else reply.body[:MAX_FAILED_REPLY_BYTES]
        attempt.reply = self.provider.scrub(body.decode(errors="replace"))
        self.describe(call, reading, attempt, may_be_billed=may_be_billed)
        return reading

    def describe(
        self, call: Call, reading: DecodedReply, attempt: Attempt, *, may_be_billed: bool
    ) -> None:
        """Fill in how an attempt ended, and what the budget counts for it."""
        model, served = self.model, reading.served_model
        attempt.outcome = reading.verdict
        attempt.answers = reading.answers
        attempt.http_status = reading.http_status
        attempt.served_model = served
        attempt.request_id = reading.request_id and self.provider.scrub(reading.request_id)
        attempt.reported_ms = reading.reported_ms
        attempt.input_tokens = reading.input_tokens
        attempt.output_tokens = reading.output_tokens
        attempt.cost_usd = reading.cost_usd
        attempt.cached_tokens = reading.cached_tokens
        attempt.cache_saved_usd = reading.cache_saved_usd
        if reading.price_factor > self.forecast.price_factor:
            self.forecast.price_factor = reading.price_factor
        if reading.cost_usd is None and may_be_billed:
            attempt.charged_usd = self.forecast.most_usd(attempt.estimated_tokens or 0)
        else:
            attempt.charged_usd = reading.cost_usd or 0.0
        if reading.error is not None:
            attempt.error = self.provider.scrub(reading.error)[:MAX_ERROR_CHARS]
            if call.sensitive and reading.http_status:
                # A provider's message may quote the request.
                attempt.error = (
                    f"HTTP {reading.http_status}: {reading.verdict} (message withheld: sensitive)"
                )
        has_answered = reading.verdict in ("ok", "invalid")
        if has_answered and served and model.pinned and not model.is_version(served):
            attempt.outcome = "mismatch"
            attempt.error = f"pinned to {model.id}, but answered as {served}"

    def conclude(self, attempt: Attempt) -> CallOutcome:
        """The outcome of a call whose last attempt has been recorded."""
        if attempt.outcome == "stop":
            raise FatalError(f"{self.model.name}: {attempt.error}")
        return CallOutcome.of(attempt)

    def _identify_server(self, reply: Reply, reading: DecodedReply) -> DecodedReply:
        """A base URL may point at `runner simulate`, or have done so earlier in the run."""
        is_simulated = "x-simulated" in reply.headers
        has_answered = reading.verdict in ("ok", "invalid")
        if self.shared.had_simulated in (None, is_simulated):
            self._knows_server = is_simulated or has_answered
            if is_simulated:
                self.shared.listener.saw_simulator()
        elif has_answered:
            had, now = ("real", "a simulator") if is_simulated else ("simulated", "not a simulator")
            error = f"the run has {had} answers, and this server is {now}: check the base URL"
            if is_simulated:
                return DecodedReply(
                    "stop",
                    error=error,
                    http_status=reading.http_status,
                    served_model=reading.served_model,
                    cost_usd=0.0,
                )
            return replace(reading, verdict="stop", answers=None, error=error)
        return reading
