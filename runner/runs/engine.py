"""The engine as a run has it: a call is replayed, shared, reused or sent, until the run halts."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import msgspec

from runner.engine.budget import Budget, Forecast
from runner.engine.calls import Call, FatalError, Outcome, call_key
from runner.engine.channel import Channel
from runner.engine.engine import Engine
from runner.engine.live import LiveChannel
from runner.engine.shared import Listener, Shared
from runner.providers.base import Provider, Transport
from runner.providers.http.network import open_transport
from runner.runs.halt import Halt, Stopped
from runner.runs.models import RunModels
from runner.runs.open_files import OpenFiles
from runner.runs.outage import OutageWait
from runner.runs.replay import Memory, request_identity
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
        )
        yield RunEngine(models, shared, memory, halt)


class RunEngine(Engine):
    def __init__(self, models: RunModels, shared: Shared, memory: Memory, halt: Halt) -> None:
        super().__init__(models.open, shared)
        self._models = models
        self._memory = memory
        self._halt = halt
        self._open_files = OpenFiles()
        self._pending: dict[tuple[str, str], asyncio.Event] = {}

    def open_channel(self, model: Model, provider: Provider) -> Channel:
        notify = self.shared.listener.notify
        model = self._models.share(model)
        if (granted := self._open_files.grant(model.concurrency)) < model.concurrency:
            notify(
                f"lowered the concurrency of {model.name} from {model.concurrency} to {granted}: "
                "the system allows too few open files (raise `ulimit -Hn`)"
            )
            model = msgspec.structs.replace(model, concurrency=granted)
        return LiveChannel(
            model,
            provider,
            self.shared,
            Forecast(model, self._memory.worst_input_ratios.get(model.name)),
            rates=self.rates(model),
            patience=OutageWait(model.name, self._models.settings, self._halt, notify),
        )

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
            return known, not replay.is_logged(call.unit, call.arm, ask)
        if not shares_calls:
            return await self._obtain(channel, call), True
        ended = self._pending[identity] = asyncio.Event()
        try:
            outcome = await self._obtain(channel, call)
            replay.keep(*identity, outcome)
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
