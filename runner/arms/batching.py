"""Gathers the texts that wait for a local arm into batches, and never waits to fill one."""

import asyncio
import math
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeAlias, TypeVar

import anyio.to_thread
from anyio.lowlevel import RunVar

_SMALL_BATCH = 16
_PARTS_OF_A_BURST = 4

Outcome = TypeVar("Outcome")
_Waiting: TypeAlias = list[tuple[str, asyncio.Future[Any]]]


@dataclass(slots=True)
class _Queue:
    """Texts wait in groups of like ones, and the group with the oldest text goes first."""

    groups: deque[tuple[Hashable, _Waiting]] = field(default_factory=deque)
    latest: dict[Hashable, _Waiting] = field(default_factory=dict)
    """Of each likeness, the group that a new text may join."""
    count: int = 0
    servers: set[asyncio.Task[Any] | None] = field(default_factory=set)

    def add(self, text: str, result: asyncio.Future[Any], likeness: Hashable, most: int) -> None:
        group = self.latest.get(likeness)
        if group is None or len(group) == most:
            group = self.latest[likeness] = []
            self.groups.append((likeness, group))
        group.append((text, result))
        self.count += 1

    def take(self, size: int) -> _Waiting:
        """Whole groups while they fit. The first is cut if it does not."""
        taken: _Waiting = []
        while self.groups and len(taken) + len(self.groups[0][1]) <= size:
            likeness, group = self.groups.popleft()
            taken += group
            if self.latest.get(likeness) is group:
                del self.latest[likeness]
        if not taken:
            _, group = self.groups[0]
            taken, group[:] = group[:size], group[size:]
        self.count -= len(taken)
        return taken


# They belong to the event loop, so a batcher can be pickled, and used again after a fork.
_queues: RunVar[dict[object, _Queue]] = RunVar("queues")


@dataclass(frozen=True, eq=False)
class Batcher(Generic[Outcome]):
    """A text starts at once if a thread is free. Otherwise it joins the next batch."""

    work: Callable[[Sequence[str]], Sequence[Outcome]]
    threads: int
    most: int
    """The size of the largest batch."""
    likeness: Callable[[str], Hashable] | None = None
    """Texts for which this is equal are quicker together."""

    def result_for(self, text: str) -> asyncio.Future[Outcome]:
        likeness = self.likeness(text) if self.likeness else None
        if (queues := _queues.get(None)) is None:
            _queues.set(queues := {})
        queue = queues.get(self) or queues.setdefault(self, _Queue())
        result: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        queue.add(text, result, likeness, self.most)
        if len(queue.servers) < self.threads:
            queue.servers.add(asyncio.create_task(self._serve(queue, queues)))
        return result

    async def _serve(self, queue: _Queue, queues: dict[object, _Queue]) -> None:
        try:
            while queue.count:
                taken = queue.take(self._size(queue.count))
                if batch := [(text, result) for text, result in taken if not result.done()]:
                    await self._settle(batch)
        finally:
            queue.servers.discard(asyncio.current_task())
            if not queue.servers:
                del queues[self]

    def _size(self, waiting: int) -> int:
        """A batch's answers come together, so a burst goes in parts, and its first come early."""
        share = math.ceil(waiting / self.threads)
        return min(self.most, share, max(_SMALL_BATCH, share // _PARTS_OF_A_BURST))

    async def _settle(self, batch: _Waiting) -> None:
        try:
            outcomes = await anyio.to_thread.run_sync(self.work, [text for text, _ in batch])
        except Exception as error:
            if len(batch) > 1:  # One bad text must not fail its neighbours.
                for each in batch:
                    await self._settle([each])
            elif not batch[0][1].done():
                batch[0][1].set_exception(error)
            return
        for (_, result), outcome in zip(batch, outcomes, strict=True):
            if not result.done():
                result.set_result(outcome)
