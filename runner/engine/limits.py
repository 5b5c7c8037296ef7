"""How fast calls may start."""

import asyncio
import time
from collections import deque
from typing import NamedTuple

from runner.engine.neighbours import SharedRateLimits
from specs.model import Model

BURST_S = 0.05
"""Providers also enforce their limits per second, so a bucket holds only this much of a rate."""
MOST_BURST_SHARE = 0.005
"""Of a minute's limit. What a bucket can hold comes off its rate."""
HEADROOM = 0.99
"""Requests that leave evenly do not arrive evenly, and their input is counted as they arrive."""
RAPID_BURST = 10
"""A bucket of this many requests refills one every few milliseconds, or faster."""


class TokenBucket:
    """Paces by estimates, which are put right later. A request larger than the bucket is owed."""

    def __init__(self, capacity: float, per_second: float) -> None:
        self._capacity, self._per_second = capacity, per_second
        self._level = 0.0
        self._filled_at = time.monotonic()

    @classmethod
    def for_input(cls, per_minute: float, scale: float) -> "TokenBucket":
        return cls(*_bucket(per_minute * HEADROOM, scale, smallest=0))

    @classmethod
    def for_output(cls, per_minute: float, scale: float) -> "TokenBucket":
        """The provider's own bucket, at the smallest that it may be: one second of the limit.

        Output is known only afterwards, so no margin could keep a minute's count under the limit.
        And a smaller bucket would spill what short replies give back of their estimates.
        """
        return cls(per_minute / 60, per_minute / 60 * scale)

    def is_free(self) -> bool:
        return self._fill() >= 0

    async def wait(self) -> None:
        while (level := self._fill()) < 0:  # noqa: ASYNC110
            await asyncio.sleep(min(BURST_S, max(0.001, -level / self._per_second)))

    def take(self, tokens: float) -> None:
        """Fewer than none gives back what an estimate had too many."""
        self._level = self._fill() - tokens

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

    def is_free(self) -> bool:
        """Whether `take` would return at once."""
        return self._limiter.has_capacity()

    async def take(self) -> None:
        async with self._queue:
            # uvloop rounds timers to a millisecond, so the limiter's shorter waits would spin.
            while self._is_rapid and not self._limiter.has_capacity():  # noqa: ASYNC110
                await asyncio.sleep(0.001)
            await self._limiter.acquire()


class _QueuedCall(NamedTuple):
    input_tokens: float
    output_tokens: float
    is_granted: asyncio.Future[bool]
    """False if the call has only become the first in the queue."""


class Rates:
    """The request and token limits of one model, or of a group that shares them. 0 is none."""

    def __init__(
        self, own: Model, whole: Model, scale: float, neighbours: SharedRateLimits | None
    ) -> None:
        self._scale, self._neighbours = scale, neighbours
        self._queue: deque[_QueuedCall] = deque()
        self._waiting: asyncio.Timeout | None = None
        self.set(own, whole)

    def set(self, own: Model, whole: Model) -> None:
        """`own` has this process's part of the limits that `whole` has."""
        rpm, input_tpm, output_tpm, scale = own.rpm, own.input_tpm, own.output_tpm, self._scale
        self.unlimited = not (rpm or input_tpm or output_tpm)
        self._requests = RequestBucket(rpm * HEADROOM, scale) if rpm else None
        self._input = TokenBucket.for_input(input_tpm, scale) if input_tpm else None
        self._output = TokenBucket.for_output(output_tpm, scale) if output_tpm else None
        limits = (whole.rpm * HEADROOM, whole.input_tpm * HEADROOM, whole.output_tpm)
        self._per_second = [limit * scale / 60 for limit in limits]
        self._tokens = [bucket for bucket in (self._input, self._output) if bucket]
        if self._waiting and not self._waiting.expired():
            self._waiting.reschedule(0)

    async def take(self, input_tokens: float, output_tokens: float) -> None:
        """The first in the queue waits, and then grants all that fit behind it.

        Handed on one by one, each turn would take a turn of the loop, and a busy loop would
        leave most of the limit unused.
        """
        queue = self._queue
        own = _QueuedCall(input_tokens, output_tokens, asyncio.get_running_loop().create_future())
        queue.append(own)
        try:
            if queue[0] is not own and await own.is_granted:
                return
            if not await self._take_if_free(own):
                await self._wait_and_take(own)
            queue.popleft()
            while queue and (queue[0].is_granted.done() or await self._take_if_free(queue[0])):
                if not (granted := queue.popleft().is_granted).done():
                    granted.set_result(True)
            self._wake_the_first()
        except BaseException:
            if queue and queue[0] is own:
                queue.popleft()
                self._wake_the_first()
            raise

    def _wake_the_first(self) -> None:
        while self._queue and self._queue[0].is_granted.done():
            self._queue.popleft()  # It was cancelled.
        if self._queue:
            self._queue[0].is_granted.set_result(False)

    async def _take_if_free(self, call: _QueuedCall) -> bool:
        """Whether the call fitted every limit, and was counted. It never waits."""
        if not all(each.is_free() for each in (*self._tokens, self._requests) if each):
            return False
        amounts = (1, call.input_tokens, call.output_tokens)
        if self._neighbours and self._neighbours.use(amounts, self._per_second, only_if_free=True):
            return False
        if self._requests:
            await self._requests.take()
        self._take_tokens(call.input_tokens, call.output_tokens)
        return True

    async def _wait_and_take(self, call: _QueuedCall) -> None:
        """If the limits change meanwhile, it begins again under the new ones."""
        while True:
            try:
                async with asyncio.timeout(None) as self._waiting:
                    for bucket in self._tokens:
                        await bucket.wait()
                    if self._requests:
                        await self._requests.take()
                    if self._neighbours:
                        amounts = (1, call.input_tokens, call.output_tokens)
                        await self._neighbours.take(amounts, self._per_second)
            except TimeoutError:
                continue
            finally:
                self._waiting = None
            self._take_tokens(call.input_tokens, call.output_tokens)
            return

    def _take_tokens(self, input_tokens: float, output_tokens: float) -> None:
        if self._input:
            self._input.take(input_tokens)
        if self._output:
            self._output.take(output_tokens)

    def correct(self, extra_input: float, extra_output: float) -> None:
        self._take_tokens(extra_input, extra_output)
        if self._neighbours and (self._input or self._output):
            self._neighbours.use((0, extra_input, extra_output), self._per_second)


def _bucket(per_minute: float, scale: float, *, smallest: float) -> tuple[float, float]:
    """A capacity and a refill rate that together keep every sliding minute within the limit."""
    capacity = max(smallest, min(per_minute * MOST_BURST_SHARE, per_minute * scale / 60 * BURST_S))
    # A bucket of one is even spacing, with no burst to make up for.
    return capacity, (per_minute - (capacity - smallest)) * scale / 60
