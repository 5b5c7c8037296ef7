"""The channel that answers a call from a batch's results, or else puts it in the next batch."""

from runner.engine.budget import Forecast
from runner.engine.calls import Call, FatalError, Outcome
from runner.engine.channel import Channel
from runner.engine.rows import Attempt
from runner.engine.shared import Shared
from runner.providers.base import Provider
from runner.providers.batches import BATCH_PRICE_FACTOR
from runner.runs.batches.spool import Arrived, Spool, Wanted, call_id
from specs.model import Model


class Deferred(BaseException):
    """The item is begun again once its batch has ended. No `except Exception` may hide that."""


class BatchChannel(Channel):
    def __init__(
        self,
        model: Model,
        provider: Provider,
        shared: Shared,
        forecast: Forecast,
        *,
        spool: Spool,
        deferred: set[tuple[str, str]],
    ) -> None:
        super().__init__(model, provider, shared, forecast)
        self._spool, self._deferred = spool, deferred

    async def call(self, call: Call) -> Outcome:
        name = call_id(call.unit, call.key)
        estimated = self.provider.estimate_input_tokens(call.request, call.body)
        if arrived := self._spool.take(name):
            attempt = call.attempt(self._spool.tries(name) + 1)
            attempt.estimated_tokens = estimated
            self._describe(call, arrived, attempt)
            self.shared.record(call, attempt)
            if attempt.final:
                return self.conclude(attempt)
            self._spool.set_tries(name, attempt.attempt)
            if attempt.attempt > self.shared.retries + 1:
                raise FatalError(f"{self.model.name}: its batches keep ending with no answer")
        most_usd = (self.forecast.most_usd(estimated) or 0) * BATCH_PRICE_FACTOR
        self._spool.want(call.model, Wanted(call_id=name, body=call.body, most_usd=most_usd))
        self._deferred.add((call.unit, call.arm))
        raise Deferred

    def _describe(self, call: Call, arrived: Arrived, attempt: Attempt) -> None:
        attempt.batch, attempt.started_at = arrived.batch, arrived.submitted_at
        if arrived.reply is None:
            attempt.charged_usd, attempt.error = 0.0, "its batch expired or was cancelled"
            return
        reading = self.read(call, arrived.reply, attempt)
        attempt.cost_usd = attempt.cost_usd and attempt.cost_usd * BATCH_PRICE_FACTOR
        attempt.charged_usd = attempt.charged_usd and attempt.charged_usd * BATCH_PRICE_FACTOR
        if reading.verdict in ("ok", "invalid"):
            self.forecast.learn(
                attempt.estimated_tokens or 0, reading.input_tokens, reading.output_tokens
            )
        is_last = attempt.attempt > self.shared.retries and reading.http_status != 429
        attempt.final = reading.verdict != "retry" or is_last
