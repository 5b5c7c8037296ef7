"""Measures how late the event loop wakes, since every timed attempt includes that delay."""

import asyncio
import math
import time

INTERVAL_S = 0.01


class LagMeter:
    def __init__(self) -> None:
        self._lags_ms: list[float] = []

    async def tick(self) -> None:
        due = time.perf_counter() + INTERVAL_S
        await asyncio.sleep(INTERVAL_S)
        self._lags_ms.append(max(0.0, time.perf_counter() - due) * 1000)

    def take(self) -> dict[str, float]:
        """The figures since they were last taken."""
        lags, self._lags_ms = sorted(self._lags_ms), []
        if not lags:
            return {}
        return {
            "lag_mean_ms": sum(lags) / len(lags),
            "lag_p95_ms": lags[math.ceil(len(lags) * 0.95) - 1],
            "lag_max_ms": lags[-1],
        }
