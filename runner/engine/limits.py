"""How many calls may be in flight, and how fast they may start."""

import asyncio
import time
from collections import deque

from specs.model import Model

BURST_S = 0.05
"""Providers also enforce their limits per second, so a bucket holds only this much of a rate."""
HEADROOM = 0.99
"""Requests that leave evenly do not arrive evenly."""
RAPID_BURST = 10
"""A bucket of this many requests refills one every few milliseconds, or faster."""


class Slots:
    """A semaphore that shrinks when the provider is overloaded, and grows back on success."""

    SHRINK = 0.7
    GROWTH = 0.25

    def __init__(self, ceiling: int) -> None:
        self._ceiling = ceiling
        self.limit = float(ceiling)
        self._taken = 0
        self._shrunk_at = 0.0
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def take(self) -> None:
        if self._taken + 1 <= self.limit and not self._waiting:
            self._taken += 1
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.give_back()
            raise

    def give_back(self) -> None:
        self._taken -= 1
        while self._waiting and self._taken + 1 <= self.limit:
            turn = self._waiting.popleft()
            if not turn.done():
                self._taken += 1
                turn.set_result(None)

    def succeeded(self) -> None:
        self.limit = min(self._ceiling, self.limit + self.GROWTH)

    def overloaded(self, sent_at: float) -> None:
        # The refusals of one burst are one signal.
        if sent_at > self._shrunk_at:
            self.limit = max(1.0, self.limit * self.SHRINK)
            self._shrunk_at = time.perf_counter()


class TokenBucket:
    """Paces by estimates, which `correct` puts right. A request larger than the bucket is owed."""

    def __init__(self, per_minute: float, scale: float) -> None:
        self._capacity, self._per_second = _bucket(per_minute, scale, smallest=0)
        self._level = 0.0
        self._filled_at = time.monotonic()
        self._queue = asyncio.Lock()

    async def take(self, tokens: float) -> None:
        async with self._queue:
            while (level := self._fill()) < 0:  # noqa: ASYNC110
                await asyncio.sleep(min(BURST_S, max(0.001, -level / self._per_second)))
            self._level -= tokens

    def correct(self, extra_tokens: float) -> None:
        self._level = self._fill() - extra_tokens

    def _fill(self) -> float:
        now = time.monotonic()
        self._level = min(self._capacity, self._level + (now - self._filled_at) * self._per_second)
        self._filled_at = now
        return self._level


class RequestBucket:
    def __init__(self, per_minute: float, scale: float) -> None:
        from aiolimiter import AsyncLimiter

        burst, per_second = _bucket(per_minute, scale, smallest=1)
        self._limiter = AsyncLimiter(burst, burst / per_second)
        self._is_rapid = burst >= RAPID_BURST
        self._queue = asyncio.Lock()

    async def take(self) -> None:
        async with self._queue:
            # uvloop rounds timers to a millisecond, so the limiter's shorter waits would spin.
            while self._is_rapid and not self._limiter.has_capacity():  # noqa: ASYNC110
                await asyncio.sleep(0.001)
            await self._limiter.acquire()


class Rates:
    """The request and token limits of one model, or of a group that shares them. 0 is none."""

    def __init__(self, model: Model, scale: float) -> None:
        rpm, input_tpm, output_tpm = model.rpm, model.input_tpm, model.output_tpm
        self.unlimited = not (rpm or input_tpm or output_tpm)
        self._requests = RequestBucket(rpm, scale) if rpm else None
        self._input = TokenBucket(input_tpm, scale) if input_tpm else None
        self._output = TokenBucket(output_tpm, scale) if output_tpm else None

    async def take(self, input_tokens: float, output_tokens: float) -> None:
        if self._input:
            await self._input.take(input_tokens)
        if self._output:
            await self._output.take(output_tokens)
        if self._requests:
            await self._requests.take()

    def correct(self, extra_input: float, extra_output: float) -> None:
        if self._input:
            self._input.correct(extra_input)
        if self._output:
            self._output.correct(extra_output)


def _bucket(per_minute: float, scale: float, *, smallest: float) -> tuple[float, float]:
    """A capacity and a refill rate that together keep every sliding minute within the limit."""
    capacity = max(smallest, min(per_minute / 100, per_minute * scale / 60 * BURST_S))
    # A bucket of one is even spacing, with no burst to make up for.
    return capacity, (per_minute * HEADROOM - (capacity - smallest)) * scale / 60
