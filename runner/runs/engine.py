"""The engine as a run has it: a call is replayed, shared, reused or sent, until the run halts."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager

import msgspec

from runner.engine.budget import Budget, Forecast
from runner.engine.calls import Call, FatalError, Outcome, call_key
from runner.engine.capacity import FIRST_LIMIT
from runner.engine.channel import Channel
from runner.engine.engine import Engine
from runner.engine.live import LiveChannel
from runner.engine.shared import Listener, Shared
from runner.engine.timing import Pauses
from runner.providers.base import Provider, Transport
from runner.providers.http.network import open_transport
from runner.runs.halt import Halt, Stopped
from runner.runs.models import RunModels
from runner.runs.open_files import OpenFiles
from runner.runs.outage import OutageWait
from runner.runs.replay import Memory, request_identity
from runner.runs.settings import Settings
from specs.model import Model


@asynccontextmanager
async def open_engine(
    models: RunModels,
    memory: Memory,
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
        shared = Shared(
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
    def __init__(self, models: RunModels, shared: Shared, memory: Memory, halt: Halt) -> None:
        super().__init__(models.open, shared)
        self._models = models
        self._memory = memory
        self._halt = halt
        self._open_files = OpenFiles()
        self.open_batched: Callable[[Model, Provider, Shared, Forecast], Channel] | None = None
        self._pending: dict[tuple[str, str], asyncio.Event] = {}

    def open_channel(self, model: Model, provider: Provider) -> Channel:
        forecast = Forecast(model, self._memory.worst_input_ratios.get(model.name))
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

    def on_fatal(self, error: FatalError) -> None:
        raise self._halt.stop(error.message) from error

    async def outcome(self, channel: Channel, call: Call) -> tuple[Outcome, bool]:
        replay, shares_calls = self._memory.replay, self._memory.shares_calls
        if replay.is_empty and not shares_calls:
            return await self._obtain(channel, call), True

        identity = (call.unit, call.key)
        while other_arm := self._pending.get(identity):
            await other_arm.wait()
        if known := replay.outcome(*identity):
            ask = call_key(call.model, call.request_hash, call.occurrence, 0)
            needs_row = not replay.is_logged(call.unit, call.arm, ask)
            if needs_row and self.open_batched:
                replay.mark_logged(call.unit, call.arm, ask)
            return known, needs_row
        if not shares_calls:
            return await self._obtain(channel, call), True
        ended = self._pending[identity] = asyncio.Event()
        try:
            outcome = await self._obtain(channel, call)
            replay.keep(*identity, outcome)
            if self.open_batched:
                # An item that waits for a batch is begun again, and asks this again.
                replay.mark_logged(call.unit, call.arm, call.key)
            return outcome, True
        finally:
            del self._pending[identity]
            ended.set()

    async def _obtain(self, channel: Channel, call: Call) -> Outcome:
        if self._halt.status:
            raise Stopped
        if self._memory.reusable and (reused := self._reuse(channel.model, call)):
            return reused
        outcome = await channel.call(call)
        if outcome.status == "mismatch":
            # That is this item's result, and then the run stops.
            self._halt.stop(f"{call.model}: {outcome.error}")
        return outcome

    def _reuse(self, model: Model, call: Call) -> Outcome | None:
        assert self._memory.reusable
        request = request_identity(model, call.request_hash, call.part)
        attempt = self._memory.reusable.take(request, call.unit)
        if attempt is None:
            return None
        attempt.unit, attempt.arm, attempt.step = call.unit, call.arm, call.step
        attempt.model, attempt.occurrence = call.model, call.occurrence
        self.shared.record(call, attempt)
        return Outcome.of(attempt)
