"""Opens each model once, and decides whether a call is replayed, shared, reused or sent."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from runner.engine.budget import Forecast
from runner.engine.calls import Call, Outcome, closed_set
from runner.engine.channel import Channel
from runner.engine.context import ArmContext
from runner.engine.halt import Stopped
from runner.engine.limits import OpenFiles, Rates
from runner.engine.replay import Replay, Reusable
from runner.engine.shared import Shared
from runner.providers.base import Provider
from specs.errors import UserError
from specs.model import Model


@dataclass(slots=True)
class Memory:
    """What a run knows when it starts."""

    replay: Replay = field(default_factory=Replay)
    reusable: Reusable | None = None
    spent_usd: float = 0.0
    worst_input_ratios: dict[str, float] = field(default_factory=dict)
    simulated: bool | None = None
    """Whether the answers that the run already has are simulated. None if it has none."""

    def close(self) -> None:
        self.replay.close()
        if self.reusable:
            self.reusable.close()


def request_identity(model: Model, request_hash: str, part: int) -> str:
    """The same for the same request to the same place, under whatever name."""
    return f"{request_hash} {part} {model.provider} {model.id} {model.base_url}"


class Engine:
    def __init__(
        self,
        shared: Shared,
        memory: Memory,
        open_model: Callable[[str], tuple[Model, Provider]],
        *,
        shares_calls: bool,
    ) -> None:
        self.shared = shared
        shared.had_simulated = memory.simulated
        self.replay = memory.replay
        self.append = shared.journal.append
        self._memory = memory
        self._open_model = open_model
        self._shares_calls = shares_calls
        self._channels: dict[str, Channel] = {}
        self._rates: dict[str, Rates] = {}
        self._open_files = OpenFiles()
        self._pending: dict[tuple[str, str], asyncio.Event] = {}

    def context(
        self, unit: str, arm: str, *, sensitive: bool = False, hash_key: bytes = b""
    ) -> ArmContext:
        return ArmContext(self, unit, arm, sensitive, hash_key)

    def channel(self, name: str) -> Channel:
        return self._channels.get(name) or self._open(name)

    def _open(self, name: str) -> Channel:
        shared = self.shared
        try:
            model, provider = self._open_model(name)
        except UserError as error:
            # An arm's own code names this model, and every later case would fail alike.
            raise shared.halt.stop(str(error)) from error
        if (granted := self._open_files.grant(model.concurrency)) < model.concurrency:
            shared.notify(
                f"lowered the concurrency of {name} from {model.concurrency} to {granted}: the "
                "system allows too few open files (raise `ulimit -Hn`)"
            )
            model = msgspec.structs.replace(model, concurrency=granted)
        group = model.limit_group or name
        if group not in self._rates:
            self._rates[group] = Rates(model.rpm, model.input_tpm, model.output_tpm, shared.scale)
        forecast = Forecast(model, self._memory.worst_input_ratios.get(name))
        self._channels[name] = Channel(model, provider, self._rates[group], forecast, shared)
        return self._channels[name]

    async def outcome(self, channel: Channel, call: Call) -> tuple[Outcome, bool]:
        """The call's outcome, and whether it is new."""
        if not self._shares_calls:
            known = None if self.replay.is_empty else self.replay.outcome(call.unit, call.key)
            return (known, False) if known else (await self._obtain(channel, call), True)

        identity = (call.unit, call.key)
        while other_arm := self._pending.get(identity):
            await other_arm.wait()
        if known := self.replay.outcome(*identity):
            return known, False
        ended = self._pending[identity] = asyncio.Event()
        try:
            outcome = await self._obtain(channel, call)
            self.replay.keep(*identity, outcome)
            return outcome, True
        finally:
            del self._pending[identity]
            ended.set()

    async def _obtain(self, channel: Channel, call: Call) -> Outcome:
        if self.shared.halt.status:
            raise Stopped
        if reusable := self._memory.reusable:
            request = request_identity(channel.model, call.request_hash, call.part)
            if earlier := reusable.take(request, call.unit):
                return self._reuse(call, earlier)
        return await channel.call(call)

    def _reuse(self, call: Call, earlier: dict[str, Any]) -> Outcome:
        row = earlier | call.row()
        outcome = Outcome.of(row, row["answers"])
        if call.sensitive:
            self.shared.journal.keep_private(call.unit, call.key, outcome.answers)
            row.update(answers=closed_set(outcome.answers), reply=None)
        self.append("attempts", row)
        return outcome
