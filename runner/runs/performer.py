"""Where a run's items are performed: in this process, unless `runner.runs.cluster` spreads them."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractContextManager, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from runner.runs.engine import RunEngine, open_engine
from runner.runs.lane import Item, Lane
from runner.runs.live import LiveRun
from runner.runs.models import RunModels
from runner.runs.settings import Settings


class Performer(Protocol):
    def pool_size(self, lane: Lane) -> int: ...

    def perform(self, lane: Lane, item: Item) -> Awaitable[Any]: ...

    def in_flight(self) -> int:
        """The requests that this process is timing."""

    def is_busy(self) -> bool:
        """Whether leaving now could lose a paid call."""

    def retune(self, settings: Settings, *, is_held: bool) -> None: ...

    async def tend(self, wake: Callable[[], None]) -> None:
        """Whatever it does beside the items. `wake` has the pools look at their lanes again."""


@dataclass(frozen=True)
class Here:
    engine: RunEngine
    models: RunModels

    def pool_size(self, lane: Lane) -> int:
        return self.models.pool_size(lane, self.engine.slots_of)

    def perform(self, lane: Lane, item: Item) -> Awaitable[Any]:
        return lane.task(self.engine, item)

    def in_flight(self) -> int:
        return self.engine.shared.in_flight

    def is_busy(self) -> bool:
        return self.in_flight() > 0

    def retune(self, settings: Settings, *, is_held: bool) -> None:
        self.engine.retune(settings, is_held=is_held)

    async def tend(self, wake: Callable[[], None]) -> None:
        pass


@asynccontextmanager
async def perform_here(live: LiveRun) -> AsyncIterator[Performer]:
    models, memory = live.run.models, live.run.memory
    async with open_engine(
        models, memory, live.halt, listener=live, budget=live.ledger, pauses=live.pauses
    ) as engine:
        yield Here(engine, models)


def simulator(settings: Settings, batch_folder: Path | None = None) -> AbstractContextManager[str]:
    from runner.simulator.launch import serve

    return serve(
        time_scale=settings.time_scale,
        faults=settings.faults,
        rpm=settings.rpm,
        tpm=settings.tpm,
        models_file=settings.models_path,
        batch_folder=batch_folder,
    )
