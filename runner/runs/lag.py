"""Measures how late the event loop wakes, since every timed attempt includes that delay."""

import asyncio
import math
import time
from collections.abc import Callable
from datetime import UTC, datetime

import msgspec

from runner.engine.timing import Pauses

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
