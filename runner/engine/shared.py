"""What all of an engine's channels have in common: its listener, its clock and its settings."""

import asyncio
import time
import types
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from runner.engine.budget import Budget
from runner.engine.calls import Attempt, Call, closed_set
from runner.providers.base import Transport
from specs.answers import Answer
from specs.model import MAX_CALLS, Model

PAUSE_S = 1.5


@types.coroutine
def next_turn() -> Generator[None, None, None]:
    """Let every other task that is ready take its step, as `asyncio.sleep(0)` does.

    A case's way is cut into short stages by this. Many cases then pass through one stage in a row,
    and its code stays in the processor's caches, which saves a tenth of their time.
    """
    yield


class Pauses:
    """Notices that the process stood still, as after Ctrl-Z or under a closed lid.

    It knows of none until something calls `beat` steadily.
    """

    def __init__(self) -> None:
        self.noticed = 0
        """The pauses as of the last look, which is enough just after one."""
        self._beat_at = float("inf")
        self._cpu_s = 0.0

    def beat(self) -> int:
        """The pauses so far. The wall clock is read, since no other runs while a machine sleeps."""
        now, cpu_s = time.time(), time.thread_time()
        gap_s = now - self._beat_at
        if gap_s > PAUSE_S and cpu_s - self._cpu_s < gap_s / 2:
            self.noticed += 1
        self._beat_at, self._cpu_s = now, cpu_s
        return self.noticed

    def count(self) -> int:
        return self.beat() if time.time() - self._beat_at > PAUSE_S else self.noticed


class TimeLimits:
    """As `asyncio.timeout` for each of a channel's calls, with one timer for them all.

    A pause starts a call's limit anew, since its reply may be waiting to be read.
    """

    def __init__(self, seconds: float, pauses: Pauses) -> None:
        self._seconds, self._pauses = seconds, pauses
        self._running: dict[asyncio.Task[Any], tuple[float, int, int]] = {}
        """Oldest first: when each began, and the pauses and its cancellations until then."""
        self._expired: dict[asyncio.Task[Any], int] = {}
        self._loop: asyncio.AbstractEventLoop | None = None
        """Set while the timer is."""

    def start(self, now: float) -> asyncio.Task[Any]:
        """Time the current task from `now`, just after the pauses were counted."""
        if (loop := asyncio.get_running_loop()) is not self._loop:
            self._loop = loop
            loop.call_later(self._seconds, self._expire)
        task = asyncio.current_task(loop)
        assert task
        self._running[task] = now, self._pauses.noticed, task.cancelling()
        return task

    def stop(self, task: asyncio.Task[Any]) -> bool:
        """Whether the task was cancelled for its time, and for nothing else."""
        if task in self._expired:
            return task.uncancel() <= self._expired.pop(task)
        del self._running[task]
        return False

    def _expire(self) -> None:
        assert self._loop
        now, pauses = time.perf_counter(), self._pauses.count()
        while self._running:
            task, (began, pauses_before, cancelling) = next(iter(self._running.items()))
            if (left_s := began + self._seconds - now) > 0:
                self._loop.call_later(max(left_s, 0.001), self._expire)
                return
            del self._running[task]
            if pauses > pauses_before:
                self._running[task] = now, pauses, cancelling
            else:
                self._expired[task] = cancelling
                task.cancel()
        self._loop = None


class Listener:
    """Hears what an engine does, and keeps none of it. Runs and services have their own kinds."""

    def append(self, table: str, row: msgspec.Struct | dict[str, Any]) -> None:
        """Take a row, before anything acts on it."""

    def keep_private(self, unit: str, key: str, answers: dict[str, Answer] | None) -> None:
        """Keep a sensitive call's free text, outside the store's tables, for a resume."""

    def notify(self, message: str) -> None:
        """Tell the operator."""

    def opened(self, model: Model) -> None:
        """A model is about to be asked for the first time."""

    def saw_simulator(self) -> None:
        """A reply says that it is simulated, whatever the settings say."""


@dataclass(slots=True, kw_only=True)
class EngineResources:
    transport: Transport
    listener: Listener = field(default_factory=Listener)
    budget: Budget = field(default_factory=Budget)
    retries: int = 5
    scale: float = 1.0
    """How many times faster than real time the limits and waits go."""
    had_simulated: bool | None = None
    """Whether the earlier answers are simulated. None if there are none."""
    in_flight: int = 0
    max_calls: int = MAX_CALLS
    pauses: Pauses = field(default_factory=Pauses)
    is_held: bool = False
    """Whether the operator has paused the sending."""

    def record(self, call: Call, attempt: Attempt) -> None:
        """Report an attempt, without the free text of a sensitive call."""
        if call.sensitive:
            kept = closed_set(attempt.answers)
            if kept != attempt.answers:
                self.listener.keep_private(call.unit, call.key, attempt.answers)
            attempt = msgspec.structs.replace(attempt, answers=kept, reply=None)
        self.listener.append("attempts", attempt)
