"""The way to one model: its limits, its timeout and the one retry loop."""

import asyncio
import random
import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from runner.engine.budget import Forecast
from runner.engine.calls import Call, Outcome, closed_set
from runner.engine.halt import Stopped
from runner.engine.limits import Rates, Slots
from runner.engine.outage import Outage
from runner.engine.shared import Shared
from runner.providers.base import Provider, Reading, Reply, TransportError
from specs.model import Model
from specs.questions import Noul, Request

FIRST_BACKOFF_S = 0.5
LONGEST_BACKOFF_S = 30.0
OVERLOADED = (429, 529)
MAX_ERROR_CHARS = 1000
MAX_FAILED_REPLY_BYTES = 4096
SHORTEST_SECRET = 6

_TEST_REQUEST = Request("ping", {"ping": Noul("Is the text a single word?")})


@dataclass(slots=True)
class _Attempt:
    reading: Reading
    row: dict[str, Any]


class Channel:
    def __init__(
        self,
        model: Model,
        provider: Provider,
        rates: Rates,
        forecast: Forecast,
        shared: Shared,
    ) -> None:
        self.model = model
        self.provider = provider
        self._rates = rates
        self._forecast = forecast
        self._shared = shared
        self._slots = Slots(model.concurrency)
        self._outage = Outage(
            model.name, shared.outage_wait_s, shared.scale, shared.halt, shared.notify
        )
        self._first_call = asyncio.Lock()
        self._knows_server = False
        self._secrets = [key for key in provider.secrets if len(key) >= SHORTEST_SECRET]

    async def call(self, call: Call) -> Outcome:
        """Send until there is an outcome. Every attempt is in the journal before this returns."""
        shared, outage = self._shared, self._outage
        began = time.perf_counter()
        number = failures = 0
        backoff_s = 0.0
        while True:
            number += 1
            queued = time.perf_counter()
            probing = outage.paused and await outage.take_turn(self._send_test_request)
            try:
                attempt = await self._attempt(call, number, queued, backoff_s)
            finally:
                if probing:
                    outage.end_turn()
            reading, row = attempt.reading, attempt.row
            if reading.verdict == "retry":
                outage.failed(row["error"], reading.retry_after_s, first_of_call=number == 1)
                # An outage is no fault of the item, so it uses up none of its retries.
                failures += not outage.paused
            else:
                outage.answered()
            row["final"] = reading.verdict != "retry" or failures > shared.retries
            row["elapsed_ms"] = (time.perf_counter() - began) * 1000
            if failures > shared.retries and outage.is_suspected(number):
                await self._record_last(call, attempt)
                failures -= not row["final"]
            else:
                self._record(call, attempt)
            if row["final"]:
                return self._conclude(attempt)
            backoff_s = self._backoff_s(max(1, failures), reading.retry_after_s)
            await asyncio.sleep(backoff_s)

    async def _record_last(self, call: Call, attempt: _Attempt) -> None:
        """With few calls in flight, an outage would use up an item before it is recognised."""
        attempt.row["final"] = False
        try:
            await self._outage.test(self._send_test_request)
            attempt.row["final"] = not self._outage.paused
        finally:
            self._record(call, attempt)

    async def _attempt(self, call: Call, number: int, queued: float, backoff_s: float) -> _Attempt:
        row = call.row()
        row["attempt"] = number
        row["backoff_ms"] = backoff_s * 1000
        await self._slots.take()
        try:
            if self._shared.budget.is_capped and not self._forecast.has_seen_usage:
                # Under a budget, one call goes alone to show how far off the estimates are.
                async with self._first_call:
                    if not self._forecast.has_seen_usage:
                        return await self._spend(call, row, queued)
            return await self._spend(call, row, queued)
        finally:
            self._slots.give_back()

    async def _spend(self, call: Call, row: dict[str, Any], queued: float) -> _Attempt:
        """Reserve money and rate, send, and settle both."""
        shared, forecast, rates = self._shared, self._forecast, self._rates
        estimated = row["estimated_tokens"] = self.provider.estimate_input_tokens(
            call.request, call.body
        )
        hold = None
        if shared.budget.is_capped:
            hold = await shared.budget.hold(call.model, forecast.most_usd(estimated) or 0.0)
        try:
            paced_input, paced_output = estimated * forecast.input_ratio, forecast.output_tokens
            if not rates.unlimited:
                await rates.take(paced_input, paced_output)
            if shared.halt.status:
                raise Stopped
            if hold:
                row["reservation"] = shared.budget.reserve(hold)
            attempt = await self._send(call, row, queued)
        finally:
            shared.budget.settle(hold, row.get("charged_usd") or 0.0, sent="started_at" in row)
        reading = attempt.reading
        if reading.verdict in ("ok", "invalid"):
            self._slots.succeeded()
            forecast.learn(estimated, reading.input_tokens, reading.output_tokens)
            if not rates.unlimited:
                rates.correct(
                    0 if reading.input_tokens is None else reading.input_tokens - paced_input,
                    0 if reading.output_tokens is None else reading.output_tokens - paced_output,
                )
        elif row["charged_usd"] == 0:
            rates.correct(0, -paced_output)
        return attempt

    async def _send(self, call: Call, row: dict[str, Any], queued: float) -> _Attempt:
        shared = self._shared
        reply: Reply | None = None
        may_be_billed = True
        row["started_at"] = datetime.now(UTC)
        shared.in_flight += 1
        sent = time.perf_counter()
        row["wait_ms"] = (sent - queued) * 1000
        try:
            async with asyncio.timeout(self.model.timeout_s):
                reply = await self.provider.send(shared.transport, call.body)
        except TimeoutError:
            reading = Reading("retry", error=f"no reply within {self.model.timeout_s:g} s")
            row["outcome"] = "timeout"
        except TransportError as error:
            reading, may_be_billed = Reading("retry", error=str(error)), error.sent
        except asyncio.CancelledError:
            row["service_ms"] = (time.perf_counter() - sent) * 1000
            row["charged_usd"] = self._forecast.most_usd(row["estimated_tokens"])
            shared.journal.append("attempts", row | {"outcome": "cancelled", "final": False})
            raise
        finally:
            shared.in_flight -= 1
        row["service_ms"] = (time.perf_counter() - sent) * 1000
        if reply is not None:
            reading = self.provider.decode(call.request, reply)
            may_be_billed = (reading.http_status or reply.status) < 300
            row["new_connection"] = reply.new_connection
            if not self._knows_server:
                reading = self._identify_server(reply, reading)
            if not call.sensitive:
                body = reply.body if may_be_billed else reply.body[:MAX_FAILED_REPLY_BYTES]
                row["reply"] = self._scrub(body.decode(errors="replace"))
            if reading.http_status in OVERLOADED:
                self._slots.overloaded(sent)
        self._describe(call, reading, row)
        if reading.cost_usd is None and may_be_billed:
            row["charged_usd"] = self._forecast.most_usd(row["estimated_tokens"])
        return _Attempt(reading, row)

    def _identify_server(self, reply: Reply, reading: Reading) -> Reading:
        """A base URL may point at `runner simulate`, or have done so earlier in the run."""
        shared = self._shared
        is_simulated = "x-simulated" in reply.headers
        has_answered = reading.verdict in ("ok", "invalid")
        if shared.had_simulated in (None, is_simulated):
            self._knows_server = is_simulated or has_answered
            if is_simulated:
                shared.on_simulated()
        elif has_answered:
            had, now = ("real", "a simulator") if is_simulated else ("simulated", "not a simulator")
            error = f"the run has {had} answers, and this server is {now}: check the base URL"
            reading = replace(reading, verdict="stop", answers=None, error=error)
            if is_simulated:
                return replace(reading, input_tokens=None, output_tokens=None, cost_usd=0.0)
        return reading

    def _describe(self, call: Call, reading: Reading, row: dict[str, Any]) -> None:
        model, served = self.model, reading.served_model
        outcome, error = row.get("outcome", reading.verdict), reading.error
        if error is not None:
            if call.sensitive and reading.http_status:
                # A provider's message may quote the request.
                error = f"HTTP {reading.http_status}: {outcome} (message withheld: sensitive)"
            error = self._scrub(error)[:MAX_ERROR_CHARS]
        if (
            served
            and model.pinned
            and outcome in ("ok", "invalid")
            and not model.is_version(served)
        ):
            outcome, error = "mismatch", f"pinned to {model.id}, but answered as {served}"
        row.update(
            outcome=outcome,
            error=error,
            http_status=reading.http_status,
            served_model=served,
            request_id=reading.request_id,
            reported_ms=reading.reported_ms,
            input_tokens=reading.input_tokens,
            output_tokens=reading.output_tokens,
            cost_usd=reading.cost_usd,
            charged_usd=reading.cost_usd or 0.0,
        )

    def _record(self, call: Call, attempt: _Attempt) -> None:
        answers = attempt.row["answers"] = attempt.reading.answers
        if call.sensitive and (kept := closed_set(answers)) != answers:
            self._shared.journal.keep_private(call.unit, call.key, answers)
            attempt.row["answers"] = kept
        self._shared.journal.append("attempts", attempt.row)

    def _conclude(self, attempt: _Attempt) -> Outcome:
        outcome = Outcome.of(attempt.row, attempt.reading.answers)
        if outcome.outcome in ("stop", "mismatch"):
            stopped = self._shared.halt.stop(f"{self.model.name}: {outcome.error}")
            # A mismatch is this item's result, and then the run stops.
            if outcome.outcome == "stop":
                raise stopped
        return outcome

    def _backoff_s(self, failures: int, retry_after_s: float | None) -> float:
        shared = self._shared
        if not retry_after_s:
            longest = min(LONGEST_BACKOFF_S, FIRST_BACKOFF_S * 2 ** min(failures - 1, 10))
            return longest * random.uniform(0.5, 1) / shared.scale
        if retry_after_s > max(shared.outage_wait_s, 60):
            raise shared.halt.stop(
                f"{self.model.name} asks for a wait of {retry_after_s:g} s, which is longer "
                "than --outage-wait"
            )
        return retry_after_s + random.uniform(0, min(1, retry_after_s / 4))

    async def _send_test_request(self) -> None:
        body = self.provider.encode(_TEST_REQUEST)
        call = Call("", "", "outage-probe", self.model.name, "", 0, 0, _TEST_REQUEST, body, False)
        attempt = await self._attempt(call, 1, time.perf_counter(), 0)
        attempt.row.update(final=False, elapsed_ms=attempt.row["service_ms"])
        self._record(call, attempt)
        if attempt.reading.verdict != "retry":
            self._outage.answered()
            self._conclude(attempt)
        else:
            self._outage.failed(attempt.row["error"], attempt.reading.retry_after_s)

    def _scrub(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[key]")
        return text
