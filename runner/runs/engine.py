"""The engine as a run has it: a call is replayed, shared, reused or sent, until the run halts."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import msgspec

from runner.engine.budget import Budget, UsageForecast
from runner.engine.calls import Attempt, Call, CallOutcome, FatalError, call_key
from runner.engine.channel import Channel
from runner.engine.engine import Engine
from runner.engine.live import PROBE_STEP, LiveChannel, Probe, RetryPolicy
from runner.engine.shared import EngineResources, Listener, Pauses
from runner.engine.slots import FIRST_LIMIT, OpenFiles
from runner.providers.base import Provider, Transport
from runner.providers.http import open_transport
from runner.runs.halt import Halt, Stopped
from runner.runs.replay import KnownOutcomes, request_identity
from runner.runs.settings import RunModels, Settings
from specs.model import Model


@asynccontextmanager
async def open_engine(
    models: RunModels,
    memory: KnownOutcomes,
    halt: Halt,
    *,
    listener: Listener,
    budget: Budget,
    transport: Transport | None = None,
    pauses: Pauses | None = None,
) -> AsyncIterator["RunEngine"]:
    """For a run in this process, a shard of one, or a rehearsal with its own `transport`."""
    settings = models.settings
    async with AsyncExitStack() as stack:
        if transport is None:
            transport = network = open_transport(settings.http, use_proxy=not settings.simulate)
            stack.push_async_callback(network.aclose)
        shared = EngineResources(
            transport=transport,
            listener=listener,
            budget=budget,
            retries=settings.retries,
            scale=settings.scale,
            had_simulated=memory.simulated,
            max_calls=settings.max_calls,
            pauses=pauses or Pauses(),
        )
        yield RunEngine(models, shared, memory, halt)


class RunEngine(Engine):
    def __init__(
        self, models: RunModels, shared: EngineResources, memory: KnownOutcomes, halt: Halt
    ) -> None:
        super().__init__(models.open, shared)
        self._models = models
        self._memory = memory
        self._halt = halt
        self._open_files = OpenFiles()
        self.open_batched: (
            Callable[[Model, Provider, EngineResources, UsageForecast], Channel] | None
        ) = None
        self._pending: dict[tuple[str, str], asyncio.Event] = {}

    def open_channel(self, model: Model, provider: Provider) -> Channel:
        forecast = UsageForecast(model, self._memory.worst_input_ratios.get(model.name))
        if self.open_batched and self._models.is_batched(model):
            return self.open_batched(model, provider, self.shared, forecast)
        own, notify = self._own_part(model), self.shared.listener.notify
        rates = self.rates(own, model, provider)
        patience = OutageWait(model.name, self._models.settings, self._halt, notify)
        return LiveChannel(own, provider, self.shared, forecast, rates=rates, patience=patience)

    def _own_part(self, whole: Model) -> Model:
        model = self._models.share(whole)
        if (granted := self._open_files.grant(model.concurrency)) < whole.concurrency and (
            granted < model.concurrency
        ):
            self.shared.listener.notify(
                f"lowered the concurrency of {model.name} from {model.concurrency} to {granted}: "
                "the system allows too few open files (raise `ulimit -Hn`)"
            )
        return msgspec.structs.replace(model, concurrency=granted)

    def slots_of(self, name: str) -> int:
        """How many calls to a model may be in flight just now."""
        if isinstance(channel := self._channels.get(name), LiveChannel):
            return channel.slots.ceiling
        model = self._models.get(name)
        return FIRST_LIMIT if model.finds_capacity else model.concurrency

    def retune(self, settings: Settings, *, is_held: bool) -> None:
        before, self._models.settings = self._models.settings, settings
        self.shared.is_held = is_held
        if (before.concurrency, before.rpm) == (settings.concurrency, settings.rpm):
            return
        self._open_files = OpenFiles()
        for name, channel in self._channels.items():
            if isinstance(channel, LiveChannel):
                whole = self._models.get(name)
                own = self._own_part(whole)
                rates = self.rates(own, whole, channel.provider)
                rates.set(own, whole)
                channel.slots.set(own.concurrency, searches=own.finds_capacity and rates.unlimited)

    def on_mismatch(self, message: str) -> None:
        """That is this item's result, and then the run stops."""
        self._halt.stop(message)

    def on_fatal(self, error: FatalError) -> None:
        raise self._halt.stop(error.message) from error

    def outcome(self, channel: Channel, call: Call) -> Awaitable[CallOutcome]:
        memory = self._memory
        if memory.shares_calls or memory.reusable or not memory.replay.is_empty:
            return self._known_or_new(channel, call)
        if self._halt.status:
            raise Stopped
        return channel.call(call)

    async def _known_or_new(self, channel: Channel, call: Call) -> CallOutcome:
        replay = self._memory.replay
        identity = (call.unit, call.key)
        while other_arm := self._pending.get(identity):
            await other_arm.wait()
        if known := replay.outcome(*identity):
            ask = call_key(call.model, call.request_hash, call.occurrence, 0)
            call.is_replayed = True
            call.is_logged = replay.is_logged(call.unit, call.arm, ask)
            if self.open_batched and not call.is_logged:
                replay.mark_logged(call.unit, call.arm, ask)
            return known
        if not self._memory.shares_calls:
            return await self._obtain(channel, call)
        ended = self._pending[identity] = asyncio.Event()
        try:
            outcome = await self._obtain(channel, call)
            replay.keep(*identity, outcome)
            if self.open_batched:
                # An item that waits for a batch is begun again, and asks this again.
                replay.mark_logged(call.unit, call.arm, call.key)
            return outcome
        finally:
            del self._pending[identity]
            ended.set()

    async def _obtain(self, channel: Channel, call: Call) -> CallOutcome:
        if self._halt.status:
            raise Stopped
        if self._memory.reusable and (reused := self._reuse(channel.model, call)):
            return reused
        return await channel.call(call)

    def _reuse(self, model: Model, call: Call) -> CallOutcome | None:
        assert self._memory.reusable
        request = request_identity(model, call.request_hash, call.part)
        attempt = self._memory.reusable.take(request, call.unit)
        if attempt is None:
            return None
        attempt.unit, attempt.arm, attempt.step = call.unit, call.arm, call.step
        attempt.model, attempt.occurrence = call.model, call.occurrence
        self.shared.record(call, attempt)
        return CallOutcome.of(attempt)


FAILURES = 12
CALLS = 2
SUSPICIOUS = 6
"""One call that fails this often, with no reply to any other, may be the start of an outage."""
FIRST_PROBE_S = 1.0
SLOWEST_PROBE_S = 30.0


class OutageWait(RetryPolicy):
    """Pauses a model that keeps failing, so that an outage does not turn the work into errors.

    An outage is `FAILURES` in a row, over `CALLS` that had not failed before the last reply.
    """

    most_refusals = 100
    longest_cache_wait_s = 30.0

    def __init__(
        self, model: str, settings: Settings, halt: Halt, notify: Callable[[str], None]
    ) -> None:
        self._model, self._wait_s, self._scale = model, settings.outage_wait, settings.scale
        self._halt, self._notify = halt, notify
        self.longest_wait_s = max(self._wait_s, RetryPolicy.longest_wait_s)
        self._began_at = self._not_before = 0.0
        self._failures = self._calls = self._probes = 0
        self._last_error: str | None = None
        self._turn = asyncio.Lock()
        self._recovered = asyncio.Event()

    def check_sending(self) -> None:
        if self._halt.status:
            raise Stopped

    def note(self, attempt: Attempt, retry_after_s: float | None) -> None:
        if attempt.outcome not in ("retry", "timeout"):
            self._failures = self._calls = 0
            if self.in_outage:
                self.in_outage = False
                self._recovered.set()
                self._notify(f"{self._model} answers again")
            return
        self._not_before = time.monotonic() + (retry_after_s or 0)
        self._last_error = attempt.error
        self._failures += 1
        if attempt.attempt == 1 and attempt.step != PROBE_STEP:
            self._calls += 1
        if self._failures >= FAILURES and self._calls >= CALLS:
            self._begin()

    async def excuses(self, attempt: Attempt, probe: Probe, *, is_last: bool) -> bool:
        # With few calls in flight, an outage would use up an item before it is recognised.
        if is_last and not self.in_outage and min(attempt.attempt, self._failures) >= SUSPICIOUS:
            if self._not_before <= time.monotonic():
                await probe()
            if self._failures >= SUSPICIOUS:
                self._begin()
        return self.in_outage

    @asynccontextmanager
    async def turn(self, probe: Probe) -> AsyncIterator[None]:
        """Wait out the outage, unless the caller's own call is the next to try the model.

        Every second try is a tiny request. It tells an outage from a few items on which a
        healthy provider always fails.
        """
        async with self._turn:
            while self.in_outage:
                await self._wait_for_next_try()
                if self.in_outage and self._probes % 2:
                    yield
                    return
                if self.in_outage:
                    await probe()
        yield

    def _begin(self) -> None:
        if not self.in_outage:
            self.in_outage, self._began_at, self._probes = True, time.monotonic(), 0
            self._recovered.clear()
            self._notify(
                f"{self._model} keeps failing ({self._last_error}): paused, and probing for up to "
                f"{self._wait_s:g} s"
            )

    async def _wait_for_next_try(self) -> None:
        left_s = self._began_at + self._wait_s / self._scale - time.monotonic()
        if left_s <= 0:
            raise self._halt.stop(
                f"{self._model} was still failing after {self._wait_s:g} s ({self._last_error})"
            )
        delay_s = min(SLOWEST_PROBE_S, FIRST_PROBE_S * 2 ** min(self._probes, 10)) / self._scale
        asked_s = self._not_before - time.monotonic()
        self._probes += 1
        with suppress(TimeoutError):
            # A probe, too, waits for as long as the provider asks.
            async with asyncio.timeout(
                max(min(delay_s, left_s), min(asked_s, self._wait_s / self._scale))
            ):
                await self._recovered.wait()
