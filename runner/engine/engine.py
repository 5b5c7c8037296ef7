"""Opens each model once, and sends its calls.

By itself an engine keeps nothing, waits out no outage and never stops, which suits a service.
`runner.runs.engine` adds what a run needs.
"""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeAlias

from runner.engine.budget import UsageForecast
from runner.engine.calls import Call, CallOutcome, FatalError
from runner.engine.channel import Channel
from runner.engine.context import ArmContext
from runner.engine.limits import Rates
from runner.engine.live import LiveChannel, RetryPolicy
from runner.engine.neighbours import SharedRateLimits
from runner.engine.shared import EngineResources
from runner.providers.base import Provider
from specs.errors import UserError
from specs.model import Model

OpenModel: TypeAlias = Callable[[str], tuple[Model, Provider]]


class Engine:
    def __init__(self, open_model: OpenModel, shared: EngineResources) -> None:
        self.shared = shared
        self.append = shared.listener.append
        self._open_model = open_model
        self._channels: dict[str, Channel] = {}
        self._rates: dict[str, Rates] = {}

    @property
    def context(self) -> Callable[..., ArmContext]:
        """Not kept: that cycle would hold a closed engine's files open until a collection."""
        return partial(ArmContext, self)

    def channel(self, name: str) -> Channel:
        if name not in self._channels:
            try:
                model, provider = self._open_model(name)
            except UserError as error:
                # An arm's own code names this model, and every later case would fail alike.
                raise FatalError(str(error)) from error
            self.shared.listener.opened(model)
            self._channels[name] = self.open_channel(model, provider)
        return self._channels[name]

    def rates(self, own: Model, whole: Model, provider: Provider) -> Rates:
        group = whole.limit_group or whole.name
        if group not in self._rates:
            account = provider.account_name
            neighbours = SharedRateLimits.of(account, group) if account else None
            self._rates[group] = Rates(own, whole, self.shared.scale, neighbours)
        return self._rates[group]

    def open_channel(self, model: Model, provider: Provider) -> Channel:
        forecast, rates = UsageForecast(model), self.rates(model, model, provider)
        return LiveChannel(
            model, provider, self.shared, forecast, rates=rates, patience=RetryPolicy()
        )

    def outcome(self, channel: Channel, call: Call) -> Awaitable[CallOutcome]:
        return channel.call(call)

    def on_mismatch(self, message: str) -> None:
        """A pinned model has just answered as another version."""

    def on_fatal(self, error: FatalError) -> None:
        """Told before the arm is. It may raise something else in the error's place."""
