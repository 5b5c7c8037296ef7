"""How many calls may be in flight."""

import asyncio
import math
import resource
import time
from collections import deque
from dataclasses import dataclass
from statistics import fmean

FIRST_LIMIT = 8
_TOLERANCE = 0.05
_NOISE_MS = 20.0
"""Added to every time, so that a millisecond never counts as a change."""
_CALLS_JUDGED = (8, 128)
_ROUNDS_OF_REST = 8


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
