"""Where a run's items are performed: in this process, unless `runner.runs.cluster` spreads them."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractContextManager, asynccontextmanager
from dataclasses import dataclass
from typing import Any, Protocol

from runner.engine.budget import Budget, Ledger
from runner.engine.engine import Engine, Memory
from runner.engine.halt import Halt
from runner.engine.shared import Shared, Sink
from runner.providers.http.network import open_transport
from runner.runs.keeping import Keeper
from runner.runs.lane import Item, Lane
from runner.runs.models import RunModels
from runner.runs.settings import Settings


@dataclass(frozen=True, slots=True)
class Site:
    """A live run, as a performer sees it."""

    settings: Settings
    models: RunModels
    lanes: Sequence[Lane]
    memory: Memory
    keeper: Keeper
    ledger: Ledger
    halt: Halt
    notify: Callable[[str], None]
    on_simulated: Callable[[], None]

    @property
    def shares_calls(self) -> bool:
        return any(lane.shares_calls for lane in self.lanes)


class Performer(Protocol):
    def pool_size(self, lane: Lane) -> int: ...

    async def perform(self, lane: Lane, item: Item) -> Any: ...

    def in_flight(self) -> int:
        """The requests that this process is timing."""

    def is_busy(self) -> bool:
        """Whether leaving now could lose a paid call."""


@dataclass(frozen=True, slots=True)
class _Here:
    engine: Engine
    models: RunModels

    def pool_size(self, lane: Lane) -> int:
        return self.models.pool_size(lane)

    async def perform(self, lane: Lane, item: Item) -> Any:
        return await lane.task(self.engine, item)

    def in_flight(self) -> int:
        return self.engine.shared.in_flight

    def is_busy(self) -> bool:
        return self.in_flight() > 0


@asynccontextmanager
async def perform_here(site: Site) -> AsyncIterator[Performer]:
    async with open_shared(
        site.settings, site.keeper, site.ledger, site.halt, site.notify
    ) as shared:
        shared.on_simulated = site.on_simulated
        engine = Engine(shared, site.memory, site.models.open, shares_calls=site.shares_calls)
        yield _Here(engine, site.models)


@asynccontextmanager
async def open_shared(
    settings: Settings, journal: Sink, budget: Budget, halt: Halt, notify: Callable[[str], None]
) -> AsyncIterator[Shared]:
    transport = open_transport(settings.http, use_proxy=not settings.simulate)
    try:
        yield Shared(
            journal,
            transport,
            budget,
            halt,
            notify,
            settings.retries,
            settings.outage_wait,
            settings.scale,
        )
    finally:
        await transport.aclose()


def simulator(settings: Settings) -> AbstractContextManager[str]:
    from runner.simulator.launch import serve

    return serve(
        time_scale=settings.time_scale,
        faults=settings.faults,
        rpm=settings.rpm,
        tpm=settings.tpm,
        models_file=settings.models_path,
    )
