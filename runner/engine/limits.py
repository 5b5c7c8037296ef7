"""How many calls may be in flight, and how fast they may start."""

import asyncio
import math
import resource
import time
from collections import deque
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from runner.engine.neighbours import SharedRateLimits
from specs.model import Model

BURST_S = 0.05
"""Providers also enforce their limits per second, so a bucket holds only this much of a rate."""
MOST_BURST_SHARE = 0.005
"""Of a minute's limit. What a bucket can hold comes off its rate."""
HEADROOM = 0.99
"""Requests that leave evenly do not arrive evenly, and their input is counted as they arrive.

Output has none: it is written over the whole length of a call, however the calls arrived.
"""
RAPID_BURST = 10
"""A bucket of this many requests refills one every few milliseconds, or faster."""


class Slots:
    """A semaphore that shrinks when the provider is overloaded, and grows back on success."""

    SHRINK = 0.7
    GROWTH = 0.25

    def __init__(self, ceiling: int, *, searches: bool = False) -> None:
        self._taken = 0
        self._shrunk_at = 0.0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self.set(ceiling, searches=searches)

    def set(self, ceiling: int, *, searches: bool) -> None:
        """A limit that `searches` finds the server's capacity by itself, up to `ceiling`."""
        self.searches = searches
        self._search = CapacitySearch(ceiling) if searches else None
        self.ceiling = self._search.limit if self._search else ceiling
        self.limit = float(self.ceiling)
        self._admit()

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
        if self._waiting:
            self._admit()

    def _admit(self) -> None:
        while self._waiting and self._taken + 1 <= self.limit:
            turn = self._waiting.popleft()
            if not turn.done():
                self._taken += 1
                turn.set_result(None)

    def succeeded(self) -> None:
        if self.limit < self.ceiling:
            self.limit = min(self.ceiling, self.limit + self.GROWTH)

    def timed(self, sent_at: float, now: float) -> None:
        if (search := self._search) is None:
            return
        was_at_ceiling = self.limit >= self.ceiling
        search.note(sent_at, now, is_full=was_at_ceiling and self._taken >= self.ceiling / 2)
        if search.limit != self.ceiling:
            self.ceiling = search.limit
            self.limit = self.ceiling if was_at_ceiling else min(self.limit, self.ceiling)

    def overloaded(self, sent_at: float) -> None:
        # The refusals of one burst are one signal.
        if sent_at > self._shrunk_at:
            self.limit = max(1.0, self.limit * self.SHRINK)
            self._shrunk_at = time.perf_counter()


class TokenBucket:
    """Paces by estimates, which are put right later. A request larger than the bucket is owed."""

    def __init__(self, per_minute: float, scale: float) -> None:
        self._capacity, self._per_second = _bucket(per_minute, scale, smallest=0)
        self._level = 0.0
        self._filled_at = time.monotonic()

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
        """If so, `take` returns at once."""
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
        self._input = TokenBucket(input_tpm * HEADROOM, scale) if input_tpm else None
        self._output = TokenBucket(output_tpm, scale) if output_tpm else None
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
        """It never waits."""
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


FIRST_LIMIT = 8
_TOLERANCE = 0.05
_NOISE_MS = 20.0
"""Added to every time, so that a millisecond never counts as a change."""
_CALLS_JUDGED = (8, 128)
_ROUNDS_OF_REST = 8


@dataclass(frozen=True, slots=True)
class _Round:
    """The calls made under one limit: the mean of their times' logarithms, and its error."""

    limit: int
    level: float
    error: float

    def is_slower_than(self, other: "_Round") -> bool:
        return self.level - other.level > _TOLERANCE + 2 * math.hypot(self.error, other.error)


class CapacitySearch:
    """Finds how many calls a server takes at once before its own queue adds to their time.

    It doubles the limit while calls stay as quick as ever, and then settles just under the knee.
    """

    def __init__(self, most: int) -> None:
        self.limit = min(FIRST_LIMIT, most)
        self._most = most
        self._changed_at = 0.0
        self._levels: list[float] = []
        self._quickest: _Round | None = None
        self._before_cut: _Round | None = None
        self._has_met_a_queue = self._is_descending = False
        self._rest = 0

    def note(self, sent_at: float, now: float, *, is_full: bool) -> None:
        """`is_full` says that the limit is what holds calls back."""
        if sent_at < self._changed_at:
            return
        levels = self._levels
        levels.append(math.log((now - sent_at) * 1000 + _NOISE_MS))
        if len(levels) < min(max(self.limit, _CALLS_JUDGED[0]), _CALLS_JUDGED[1]):
            return
        level = fmean(levels)
        variance = sum((each - level) ** 2 for each in levels) / (len(levels) - 1)
        wanted = self._next(_Round(self.limit, level, math.sqrt(variance / len(levels))))
        if wanted < self.limit or is_full:
            self.limit = max(1, min(self._most, wanted))
        # A queue takes one call's time to form, or to clear.
        self._levels, self._changed_at = [], now + (now - sent_at) / 2

    def _next(self, this: _Round) -> int:
        quickest = self._quickest = self._quickest or this
        before_cut, self._before_cut = self._before_cut, None
        was_descending, self._is_descending = self._is_descending, False
        if this.is_slower_than(quickest):
            if before_cut and not before_cut.is_slower_than(this):
                # Fewer calls did not help, so the queue is not of our making.
                self._quickest = this
                return before_cut.limit
            capacity = math.floor(this.limit * math.exp(quickest.level - this.level))
            self._before_cut, self._rest = this, _ROUNDS_OF_REST
            # The very first calls may have queued too, which only a far lower limit shows.
            self._is_descending, self._has_met_a_queue = not self._has_met_a_queue, True
            return capacity // 2 if self._is_descending else capacity
        if quickest.is_slower_than(this):
            self._quickest = this
            if was_descending:
                self._is_descending = this.limit > 1
                return this.limit // 2
        if was_descending or not self._has_met_a_queue:
            return this.limit * 2
        if self._rest:
            self._rest -= 1
            return this.limit
        return this.limit + 1 + this.limit // 10


class OpenFiles:
    """Each call in flight needs a descriptor, and many systems start a process with only 1,024."""

    SPARE = 200

    def __init__(self) -> None:
        self._granted = 0

    def grant(self, wanted: int) -> int:
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        needed = self._granted + wanted + self.SPARE
        if soft != resource.RLIM_INFINITY and soft < needed:
            asked = needed if hard == resource.RLIM_INFINITY else min(needed, hard)
            while asked > soft:
                try:
                    resource.setrlimit(resource.RLIMIT_NOFILE, (asked, hard))
                    soft = asked
                except (ValueError, OSError):
                    asked = asked * 3 // 4  # macOS has a ceiling below the hard limit it states.
            wanted = min(wanted, max(8, soft - self.SPARE - self._granted))
        self._granted += wanted
        return wanted
