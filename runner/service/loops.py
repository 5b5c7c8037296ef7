"""A policy's work on one event loop, and the loop that it keeps for code that is not async."""

import asyncio
import threading
from typing import Any, cast
from weakref import WeakKeyDictionary

from runner.engine.budget import Budget
from runner.engine.engine import Engine
from runner.engine.shared import EngineResources, Listener
from runner.providers.base import Provider
from runner.providers.http import ClosableTransport, open_transport
from runner.service.version import LoadedVersion, ServiceSettings
from specs.model import Model


class LoopWork:
    """Connections and engines belong to one loop, so each loop that uses a policy has its own."""

    def __init__(
        self,
        settings: ServiceSettings,
        *,
        listener: Listener,
        budget: Budget,
        simulator_url: str | None,
    ) -> None:
        self._settings, self._simulator_url = settings, simulator_url
        self._listener, self._budget = listener, budget
        self._transport: ClosableTransport | None = None
        self._engines: WeakKeyDictionary[LoadedVersion, Engine] = WeakKeyDictionary()
        self.deciding = 0
        self.background: set[asyncio.Task[Any]] = set()
        """Shadow decisions and audits."""

    def engine(self, version: LoadedVersion) -> Engine:
        """Two versions may pin one model's name to different ids."""
        if engine := self._engines.get(version):
            return engine
        settings, catalog, simulator_url = self._settings, version.catalog, self._simulator_url

        def open_model(name: str) -> tuple[Model, Provider]:
            model = catalog.get(name)
            return model, catalog.open(model, simulator_url=simulator_url)

        if version.arm.asks_models and self._transport is None:
            self._transport = open_transport(settings.http, use_proxy=not settings.simulate)
        shared = EngineResources(
            transport=cast(ClosableTransport, self._transport),
            listener=self._listener,
            budget=self._budget,
            retries=settings.retries,
        )
        engine = Engine(open_model, shared)
        for name in version.arm.models:
            engine.channel(name)
        self._engines[version] = engine
        return engine

    async def aclose(self) -> None:
        """Whatever is in flight ends by its deadline, and is paid for, so it is waited for."""
        try:
            while self.deciding or self.background:  # noqa: ASYNC110
                await asyncio.sleep(0.002)
        finally:
            if self._transport:
                await self._transport.aclose()


class LoopThread:
    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self._is_over = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="policy", daemon=True)
        has_started = threading.Event()
        self.loop.call_soon(has_started.set)
        self._thread.start()
        has_started.wait()

    def _run(self) -> None:
        # The threads that anyio starts for local arms last as long as a loop's first task.
        self.loop.run_until_complete(self._is_over.wait())

    def stop(self) -> None:
        self.loop.call_soon_threadsafe(self._is_over.set)
        self._thread.join()
        self.loop.close()
