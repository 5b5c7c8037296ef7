"""What ends a run early: the one switch, and the signals and failures that throw it."""

import asyncio
import signal
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, Literal

from db.journal import JournalFull
from runner.engine.loop import is_in_a_loop

GRACE_S = 8.0
"""How long paid calls in flight may take after a signal. Container runtimes allow ten."""


class Stopped(BaseException):
    """The run is ending. No `except Exception` in an arm may turn that into a result."""


class Halt:
    """The first cause is the one reported. A signal handler or another thread may set it."""

    def __init__(self) -> None:
        self.status: Literal["stopped", "interrupted"] | None = None
        self.reason: str | None = None
        self.is_taking_results = False
        """Whether items are taking the results of batches, which are all paid for."""
        self.after_round: str | None = None
        """The reason to stop once they have."""
        self._leave_at = float("inf")
        self.loop_turned_at = time.monotonic()

    def stop(self, reason: str) -> Stopped:
        """Send nothing more, and let the calls in flight end."""
        if self.status is None:
            self.status, self.reason = "stopped", reason
        return Stopped()

    def stop_for_space(self, error: JournalFull) -> None:
        self.stop(f"{error}; free some space")

    def stop_after_round(self, reason: str) -> None:
        """As `stop`, but only once the results of batches that are at hand have been stored."""
        if self.is_taking_results:
            self.after_round = self.after_round or reason
        else:
            self.stop(reason)

    def interrupt(self, reason: str) -> None:
        """As `stop`, but only for a grace period, which a second interruption cuts short."""
        again = self._leave_at < float("inf")
        self._leave_at = time.monotonic() + (0 if again else GRACE_S)
        if self.status is None:
            self.status, self.reason = "interrupted", reason

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() >= self._leave_at


STUCK_S = 2.0
_OUR_PACKAGES = ("runner.", "db.")
_LEAD_TO_USER_CODE = ("runner.arms.python", "games.user_player", "asyncio.runners")
"""The last is the loop's own, under a task that an arm has started."""


@contextmanager
def halt_on_signals(halt: Halt) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup asks for the run to go on
        numbers.append(signal.SIGHUP)

    ended = threading.Event()

    def is_stuck() -> bool:
        return time.monotonic() - halt.loop_turned_at > STUCK_S

    def prod() -> None:
        while not ended.wait(0.01):
            if is_stuck():
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR2)

    def break_out(number: int, frame: FrameType | None) -> None:
        """An arm that never awaits holds the loop, and only an exception can reach it."""
        if is_stuck() and is_in_a_loop() and asyncio.current_task() and not _is_ours(frame):
            raise Stopped

    prodder = threading.Thread(target=prod, name="halt", daemon=True)

    def interrupt(number: int, frame: FrameType | None) -> None:
        halt.interrupt(f"received {signal.Signals(number).name}")
        if signal.SIGUSR2 not in before:
            before[signal.SIGUSR2] = signal.signal(signal.SIGUSR2, break_out)
            prodder.start()
        else:
            break_out(number, frame)  # A regular expression lets no other thread run.

    before: dict[signal.Signals, Any] = {}
    before.update((number, signal.signal(number, interrupt)) for number in numbers)
    try:
        yield
    finally:
        ended.set()
        if prodder.is_alive():
            prodder.join()
        for number, handler in before.items():
            signal.signal(number, handler)


def _is_ours(frame: FrameType | None) -> bool:
    """Whether the run itself is at work, which may be storing a paid reply and must not be cut."""
    while frame:
        module = frame.f_globals.get("__name__", "")
        if module in _LEAD_TO_USER_CODE:
            return False
        if module.startswith(_OUR_PACKAGES):
            return True
        frame = frame.f_back
    return False


FIRST_ITEMS = 40
STRETCH, FAILED_OF_STRETCH = 200, 190


class Breaker:
    """Notices a lane or a model that only fails, before the rest of the work is paid for."""

    def __init__(self, counted: str = "items") -> None:
        self._counted = counted
        self.successes = 0
        self._failures = 0
        self._failed_at: deque[int] = deque()

    def trips(self, error: str | None) -> str | None:
        """Hear of a failure. Returns what has been seen, once that is bad enough."""
        self._failures += 1
        heard = self.successes + self._failures
        self._failed_at.append(heard)
        while self._failed_at[0] <= heard - STRETCH:
            self._failed_at.popleft()
        seen, failures = min(heard, STRETCH), len(self._failed_at)
        if failures == seen >= FIRST_ITEMS or failures >= FAILED_OF_STRETCH:
            last = f"the last with {str(error)[:200]!r}"
            return f"{failures} of its last {seen} {self._counted} failed, {last}"
        return None


class ModelBreakers:
    """A later stage, a default or a forfeit can hide a model's failures from its lane."""

    def __init__(self) -> None:
        self._breakers: defaultdict[str, Breaker] = defaultdict(lambda: Breaker("calls"))
        self.broken: dict[str, str] = {}
        """What has been seen of each model that looks broken now."""

    def answered(self, model: str, calls: int = 1) -> None:
        self._breakers[model].successes += calls
        if model in self.broken:
            del self.broken[model]

    def failed(self, model: str, error: str | None) -> None:
        if seen := self._breakers[model].trips(error):
            self.broken[model] = seen
