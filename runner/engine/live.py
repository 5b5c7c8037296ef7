"""The channel that sends each call at once: its limits, its timeout and the one retry loop."""

import asyncio
import math
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from datetime import UTC, datetime
from typing import TypeAlias

from runner.engine.budget import UsageForecast
from runner.engine.calls import Attempt, Call, CallOutcome, FatalError
from runner.engine.channel import Channel
from runner.engine.limits import Rates
from runner.engine.prompt_cache import PromptCache
from runner.engine.shared import EngineResources, TimeLimits, next_turn
from runner.engine.slots import Slots
from runner.providers.base import DecodedReply, Provider, TransportError
from specs.errors import UserError
from specs.model import Model
from specs.questions import Noul, Request

FIRST_BACKOFF_S = 0.5
LONGEST_BACKOFF_S = 30.0
TOO_FAST = 429
OVERLOADED = (TOO_FAST, 529)
PROBE_STEP = "outage-probe"

_RECENT_S = 5.0
_CROWD = 16
"""With this many calls in flight, others are about to be sent too."""
_MOST_CURES = {"send_again": 1, "new_key": 2}
_PROBE = Request("ping", {"ping": Noul("Is the text a single word?")})


Probe: TypeAlias = Callable[[], Awaitable[None]]
"""Sends the model a tiny request."""


class RetryPolicy:
    """Each call has its retries and no more. A run's own patience also waits out an outage."""

    longest_wait_s = 60.0
    """A provider that asks for a longer wait has failed."""
    most_refusals = 3
    """How often a call may be refused for its pace before that uses up its retries."""
    longest_cache_wait_s = 0.0
    """How long a call may wait for another to write its prompt's start to the host's cache."""
    in_outage = False

    def check_sending(self) -> None:
        """Raise if nothing more may be sent."""

    def turn(self, probe: Probe) -> AbstractAsyncContextManager[None]:
        """Held around each attempt while `in_outage`."""
        return nullcontext()

    def note(self, attempt: Attempt, retry_after_s: float | None) -> None:
        """Hear how an attempt ended."""

    async def excuses(self, attempt: Attempt, probe: Probe, *, is_last: bool) -> bool:
        """Whether a failure is no fault of the call, and so uses up none of its retries."""
        return False


class LiveChannel(Channel):
    def __init__(
        self,
        model: Model,
        provider: Provider,
        shared: EngineResources,
        forecast: UsageForecast,
        *,
        rates: Rates,
        patience: RetryPolicy,
    ) -> None:
        super().__init__(model, provider, shared, forecast)
        self._rates = rates
        self._patience = patience
        self.slots = Slots(model.concurrency, searches=model.finds_capacity and rates.unlimited)
        self._time_limits = TimeLimits(model.timeout_s, shared.pauses)
        self._first_call = asyncio.Lock()
        self._renewing_key = asyncio.Lock()
        self._answered_at = -math.inf

    def call(self, call: Call) -> Awaitable[CallOutcome]:
        if self.prompt_cache is None:
            return self._call(call)
        return self._call_with_cache(call, self.prompt_cache)

    async def _call_with_cache(self, call: Call, cache: PromptCache) -> CallOutcome:
        async with cache.turn(call, self._patience.longest_cache_wait_s):
            return await self._call(call)

    async def _call(self, call: Call) -> CallOutcome:
        shared, patience = self.shared, self._patience
        if shared.in_flight >= _CROWD:
            await next_turn()
        queued = began = time.perf_counter()
        number = failures = refusals = 0
        pauses = shared.pauses.noticed
        backoff_s = 0.0
        cures: list[str] = []
        earlier_cost_usd: float | None = None
        while True:
            number += 1
            attempt = call.attempt(number)
            attempt.backoff_ms = backoff_s * 1000
            attempt.earlier_cost_usd = earlier_cost_usd
            if patience.in_outage:
                async with patience.turn(self._probe):
                    reading = await self._attempt(call, attempt, queued)
            else:
                reading = await self._attempt(call, attempt, queued)
            if shared.pauses.noticed == pauses:
                attempt.elapsed_ms = (time.perf_counter() - began) * 1000
            patience.note(attempt, reading.retry_after_s)
            try:
                if reading.cure and await self._tries_cure(reading.cure, attempt, cures):
                    attempt.outcome = "retry"
                elif reading.verdict != "retry":
                    attempt.final = True
                elif (
                    reading.http_status == TOO_FAST
                    and refusals < patience.most_refusals
                    and time.perf_counter() - self._answered_at < _RECENT_S / shared.scale
                ):
                    refusals += 1  # It answers others, so the fault is our pace.
                elif not await patience.excuses(
                    attempt, self._probe, is_last=failures == shared.retries
                ):
                    failures += 1
                    attempt.final = failures > shared.retries
            finally:
                shared.record(call, attempt)
            if attempt.final:
                return self.conclude(attempt)
            if attempt.cost_usd:
                earlier_cost_usd = (earlier_cost_usd or 0.0) + attempt.cost_usd
            backoff_s = 0.0
            if not reading.cure:
                backoff_s = self._backoff_s(max(1, failures, refusals), reading.retry_after_s)
            await asyncio.sleep(backoff_s)
            queued = time.perf_counter()

    async def _tries_cure(self, cure: str, attempt: Attempt, tried: list[str]) -> bool:
        """Whether the call is to be sent again, which then uses up none of its retries."""
        if tried.count(cure) >= _MOST_CURES[cure] or attempt.outcome == "mismatch":
            return False
        tried.append(cure)
        if cure == "send_again":
            return True
        assert attempt.started_at
        async with self._renewing_key:
            try:
                return await asyncio.to_thread(self.provider.renew_key, attempt.started_at)
            except UserError as error:
                attempt.error = f"the key was refused, and {error}"
                return False

    async def _attempt(self, call: Call, attempt: Attempt, queued: float) -> DecodedReply:
        """Take a slot, reserve money and rate, send, and settle both."""
        budget, forecast, rates = self.shared.budget, self.forecast, self._rates
        estimated = self.provider.estimate_input_tokens(call.request, call.body)
        attempt.estimated_tokens = estimated
        hold, goes_alone = None, False
        await self.slots.take()
        try:
            if budget.is_capped:
                goes_alone = not forecast.has_seen_usage and await self._wait_for_first_call()
                hold = await budget.hold(call.model, forecast.most_usd(estimated) or 0.0)
            paced_input, paced_output = estimated * forecast.input_ratio, forecast.output_tokens
            if not rates.unlimited:
                await rates.take(paced_input, paced_output)
            while self.shared.is_held:
                await asyncio.sleep(0.05)
                if not self.shared.is_held:
                    await rates.take(paced_input, paced_output)
            self._patience.check_sending()
            if hold:
                attempt.reservation = budget.reserve(hold)
            reading = await self._send(call, attempt, queued)
            if reading.verdict in ("ok", "invalid"):
                self.slots.succeeded()
                forecast.learn(estimated, reading.input_tokens, reading.output_tokens)
                if not rates.unlimited:
                    used_input, used_output = reading.input_tokens, reading.output_tokens
                    rates.correct(
                        0 if used_input is None else used_input - paced_input,
                        0 if used_output is None else used_output - paced_output,
                    )
            elif attempt.charged_usd == 0:
                rates.correct(0, -paced_output)
            return reading
        finally:
            if goes_alone:
                self._first_call.release()
            self.slots.give_back()
            budget.settle(hold, attempt.charged_usd or 0.0, sent=attempt.started_at is not None)

    async def _wait_for_first_call(self) -> bool:
        """Under a budget, one call goes alone to show how far off the estimates are.

        True if the caller's is that call. It then holds the lock.
        """
        await self._first_call.acquire()
        if self.forecast.has_seen_usage:
            self._first_call.release()
            return False
        return True

    async def _send(self, call: Call, attempt: Attempt, queued: float) -> DecodedReply:
        shared = self.shared
        attempt.started_at = datetime.now(UTC)
        shared.in_flight += 1
        pauses, sent = shared.pauses.count(), time.perf_counter()
        attempt.wait_ms = (sent - queued) * 1000
        task = self._time_limits.start(sent)
        try:
            try:
                reply = await self.provider.send(shared.transport, call.body)
            finally:
                is_late = self._time_limits.stop(task)
                shared.in_flight -= 1
                ended = time.perf_counter()
                if shared.pauses.count() == pauses:
                    attempt.service_ms = (ended - sent) * 1000
                else:
                    attempt.paused = True
        except TransportError as error:
            reading = DecodedReply("stop" if error.lasting else "retry", error=str(error))
            self.describe(call, reading, attempt, may_be_billed=error.sent)
        except (asyncio.CancelledError, TimeoutError) as error:
            if not is_late and isinstance(error, asyncio.CancelledError):
                attempt.charged_usd = self.forecast.most_usd(attempt.estimated_tokens or 0)
                shared.record(call, attempt)
                raise
            reading = DecodedReply("retry", error=f"no reply within {self.model.timeout_s:g} s")
            self.describe(call, reading, attempt, may_be_billed=True)
            attempt.outcome = "timeout"
        else:
            reading = self.read(call, reply, attempt)
            if reading.verdict in ("ok", "invalid"):
                self._answered_at = ended
            is_telling = not (reply.new_connection or attempt.paused)
            if reading.http_status in OVERLOADED:
                self.slots.overloaded(sent)
            elif self.slots.searches and reading.verdict == "ok" and is_telling:
                self.slots.timed(sent, ended)
        return reading

    def _backoff_s(self, failures: int, retry_after_s: float | None) -> float:
        if not retry_after_s:
            longest = min(LONGEST_BACKOFF_S, FIRST_BACKOFF_S * 2 ** min(failures - 1, 10))
            return longest * random.uniform(0.5, 1) / self.shared.scale
        if retry_after_s > self._patience.longest_wait_s:
            raise FatalError(
                f"{self.model.name} asks for a wait of {retry_after_s:g} s, and the longest "
                f"outage wait is {self._patience.longest_wait_s:g} s"
            )
        return retry_after_s + random.uniform(0, min(1, retry_after_s / 4))

    async def _probe(self) -> None:
        call = Call(
            unit="",
            arm="",
            step=PROBE_STEP,
            model=self.model.name,
            request_hash="",
            request=_PROBE,
            body=self.provider.encode(_PROBE),
        )
        attempt = call.attempt(1)
        attempt.backoff_ms = 0.0
        reading = await self._attempt(call, attempt, time.perf_counter())
        attempt.elapsed_ms = attempt.service_ms
        if reading.cure == "new_key" and await self._tries_cure(reading.cure, attempt, []):
            attempt.outcome = "retry"
        self.shared.record(call, attempt)
        self._patience.note(attempt, reading.retry_after_s)
        self.conclude(attempt)
