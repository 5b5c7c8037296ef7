"""Runs each lane on its own bounded pool of workers, and winds them down on a halt."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractContextManager, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import TaskGroup

from db.journal import JournalFull
from runner.runs.engine import RunEngine, open_engine
from runner.runs.halt import Breaker, Halt, Stopped
from runner.runs.lane import Item, Lane
from runner.runs.run import Run
from runner.runs.settings import Settings
from specs.errors import UserError


class Performer(ABC):
    """Where items are performed: in this process, in rounds of batches, or on a cluster."""

    rest_s = 0.0
    """A further sleep between two looks at the run, for a process that times no call."""

    @abstractmethod
    def pool(self, lane: Lane) -> "Pool": ...

    def in_flight(self) -> int:
        """The requests that this process is timing."""
        return 0

    def is_busy(self) -> bool:
        """Whether leaving now could lose a paid call."""
        return self.in_flight() > 0

    @abstractmethod
    def retune(self, settings: Settings, *, is_held: bool) -> None: ...

    async def tend(self, wake: Callable[[], None]) -> None:  # noqa: B027
        """Whatever it does beside the items. `wake` has the pools look at their lanes again."""


@dataclass
class ThisProcess(Performer):
    engine: RunEngine
    run: Run

    def pool(self, lane: Lane) -> "Pool":
        return TaskPool(lane, self.run, self.engine, partial(lane.task, self.engine))

    def in_flight(self) -> int:
        return self.engine.shared.in_flight

    def retune(self, settings: Settings, *, is_held: bool) -> None:
        self.engine.retune(settings, is_held=is_held)


@asynccontextmanager
async def perform_here(run: Run) -> AsyncIterator[ThisProcess]:
    models, memory = run.models, run.memory
    async with open_engine(
        models, memory, run.halt, listener=run, budget=run.ledger, pauses=run.pauses
    ) as engine:
        yield ThisProcess(engine, run)


def simulator(settings: Settings, batch_folder: Path | None = None) -> AbstractContextManager[str]:
    from runner.simulator.launch import SimulatorOptions, serve

    return serve(
        SimulatorOptions(
            time_scale=settings.time_scale,
            faults=settings.faults,
            rpm=settings.rpm,
            tpm=settings.tpm,
            models_file=settings.models_file,
            batch_folder=str(batch_folder) if batch_folder else None,
        )
    )


STARTS_PER_MS = 2
"""Workers that start together stay together, and queue behind each other for every reply."""


RESIZE_EVERY_S = 0.02
ENDINGS = (Stopped, JournalFull, Exception)
PARKED = object()
"""The result of an item that waits for a batch, and will be given out again."""


class Pool(ABC):
    """Gets one lane's items performed, and counts how they end."""

    def __init__(self, lane: Lane, run: Run) -> None:
        self.lane = lane
        self.left_unfinished = 0
        self.crash: Exception | None = None
        self.exhausted = False
        self.running = 0
        self._run, self._halt, self._models = run, run.halt, run.keeper.models
        self._breaker = None if run.settings.keep_going else Breaker()

    @abstractmethod
    async def start(self, group: TaskGroup) -> None: ...

    @abstractmethod
    def wake(self) -> None:
        """The lane may have an item again."""

    def _halt_for(self, errors: BaseException) -> None:
        """What is raised while items are made or performed ends the run in good order."""
        if isinstance(errors, BaseExceptionGroup):
            for error in errors.exceptions:
                self._halt_for(error)
        elif isinstance(errors, JournalFull):
            self._halt.stop_for_space(errors)
        elif isinstance(errors, UserError):
            # Calls have been sent by now, so this is a stop, with a way on.
            self._halt.stop(str(errors))
        elif isinstance(errors, Exception):
            # Other workers have paid calls in flight, so this is raised once they have ended.
            self.crash = self.crash or errors
            self._halt.stop(f"{self.lane.name}: {type(self.crash).__name__}")

    def _count(self, item: Item, result: Any) -> None:
        lane = self.lane
        error = lane.error_of(result) if lane.error_of else None
        if lane.on_result is None or lane.on_result(item, result):
            lane.done += 1
        else:
            self.left_unfinished += 1
            error = "a call that failed"
        if error:
            lane.errors += 1
        if self._breaker is None:
            return
        if not error:
            self._breaker.successes += 1
            if self._models.broken:
                self._stop_if_worth_it(*next(iter(self._models.broken.items())))
        elif seen := self._breaker.trips(error):
            self._stop_if_worth_it(lane.name, seen)

    def _stop_if_worth_it(self, name: str, seen: str) -> None:
        if self.lane.total - self.lane.done - self.left_unfinished >= self.running:
            self._halt.stop_after_round(
                f"{name} looks broken: {seen}. Mend that and resume with --retry-errors, or add "
                "--keep-going"
            )


class TaskPool(Pool):
    """Tasks in this process, each of which performs one item after another."""

    def __init__(
        self, lane: Lane, run: Run, engine: RunEngine, perform: Callable[[Item], Awaitable[Any]]
    ) -> None:
        super().__init__(lane, run)
        self._engine, self._perform = engine, perform
        self._size = self._idle = 0
        self._item_ended = asyncio.Event()

    async def start(self, group: TaskGroup) -> None:
        """Keep as many workers as are wanted, which may change."""
        while not (self.exhausted or self._halt.status):
            self._size = self._run.models.pool_size(self.lane, self._engine.slots_of)
            while self.running < self._size and not (self.exhausted or self._halt.status):
                self.running += 1
                group.start_soon(self._work)
                if self.running % STARTS_PER_MS == 0:
                    await asyncio.sleep(0.001)
            await asyncio.sleep(RESIZE_EVERY_S)

    def wake(self) -> None:
        self._item_ended.set()

    async def _work(self) -> None:
        lane = self.lane
        try:
            for item in lane.items:
                if self._halt.status:
                    break
                if item is None:
                    await self._wait_for_an_ending()
                    continue
                while self._run.is_held:  # noqa: ASYNC110
                    await asyncio.sleep(0.05)
                lane.under_way += 1
                try:
                    result = await self._perform(item)
                finally:
                    lane.under_way -= 1
                if result is not PARKED:
                    self._count(item, result)
                if self._idle:
                    self.wake()
                # Replies that have arrived are timed before more requests are built.
                await asyncio.sleep(0)
                if self.running > self._size:
                    break
            else:
                self.exhausted = True
                self.wake()
        except* ENDINGS as errors:
            self._halt_for(errors)
        finally:
            self.running -= 1

    async def _wait_for_an_ending(self) -> None:
        self._item_ended.clear()
        self._idle += 1
        try:
            await self._item_ended.wait()
        finally:
            self._idle -= 1


async def run_pools(pools: Sequence[Pool], halt: Halt, performer: Performer) -> None:
    """Return when all is done or, after a halt, when no paid call is left in flight."""
    async with anyio.create_task_group() as group:
        for pool in pools:
            group.start_soon(pool.start, group)
        while not halt.status and any(pool.running or not pool.exhausted for pool in pools):  # noqa: ASYNC110
            await asyncio.sleep(0.01 + performer.rest_s)
        while performer.is_busy() and not halt.out_of_time:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        if halt.status:
            # Arms whose last call has just ended still have their result to record.
            await asyncio.sleep(0.05)
        group.cancel_scope.cancel()
