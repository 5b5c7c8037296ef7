"""Runs a coroutine on uvloop from anywhere, and measures how late that loop wakes."""

import asyncio
import gc
import math
import time
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from importlib import import_module
from importlib.util import find_spec
from typing import Any, TypeVar

import msgspec

from runner.engine.shared import Pauses

T = TypeVar("T")


class EventLoop:
    """One loop for several coroutines in turn: a client that an arm opens is bound to its loop."""

    def __init__(self) -> None:
        factory = import_module("uvloop").new_event_loop if find_spec("uvloop") else None
        self._runner = asyncio.Runner(loop_factory=factory)
        # A notebook's own loop is running in this thread.
        self._thread = ThreadPoolExecutor(1) if is_in_a_loop() else None

    def run(self, main: Callable[[], Coroutine[Any, Any, T]]) -> T:
        with _calm_collector():
            return self._call(lambda: self._runner.run(main()))

    def close(self) -> None:
        """Cancel the tasks that are left. It may be called again."""
        self._call(self._runner.close)
        if self._thread:
            self._thread.shutdown()
            self._thread = None

    def _call(self, function: Callable[[], T]) -> T:
        return self._thread.submit(function).result() if self._thread else function()


def run_loop(main: Callable[[], Coroutine[Any, Any, T]]) -> T:
    with closing(EventLoop()) as loop:
        return loop.run(main)


@contextmanager
def _calm_collector() -> Iterator[None]:
    """A full collection stalls the loop, and that stall would be timed as the model's latency."""
    thresholds = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(20_000, 10, 100)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        gc.unfreeze()


def is_in_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


INTERVAL_S = 0.01
SAMPLE_S = 1.0


class Sample(msgspec.Struct, kw_only=True):
    """A row of `samples`."""

    recorded_at: datetime
    in_flight: int
    lag_mean_ms: float
    lag_p95_ms: float
    lag_max_ms: float
    done: int | None = None
    total: int | None = None


class LagMeter:
    """Every timed attempt includes the delay with which the loop wakes."""

    def __init__(self, pauses: Pauses) -> None:
        self._pauses = pauses
        self._lags_ms: list[float] = []
        self._sampled_at = time.perf_counter()

    async def tick(self, in_flight: Callable[[], int]) -> Sample | None:
        """Sleep for one interval. Once a second, return a sample."""
        due = time.perf_counter() + INTERVAL_S
        pauses = self._pauses.beat()
        await asyncio.sleep(INTERVAL_S)
        now = time.perf_counter()
        if self._pauses.count() > pauses:
            return None
        self._lags_ms.append(max(0.0, now - due) * 1000)
        if now - self._sampled_at < SAMPLE_S:
            return None
        lags, self._lags_ms, self._sampled_at = sorted(self._lags_ms), [], now
        return Sample(
            recorded_at=datetime.now(UTC),
            in_flight=in_flight(),
            lag_mean_ms=sum(lags) / len(lags),
            lag_p95_ms=lags[math.ceil(len(lags) * 0.95) - 1],
            lag_max_ms=lags[-1],
        )
