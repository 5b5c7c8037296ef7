"""A call's time limit, and the pauses of this process that must not count towards it."""

import asyncio
import time

PAUSE_S = 1.5


class Pauses:
    """Notices that the process stood still, as after Ctrl-Z or under a closed lid.

    It knows of none until something calls `beat` steadily.
    """

    def __init__(self) -> None:
        self._count = 0
        self._beat_at = float("inf")
        self._cpu_s = 0.0

    def beat(self) -> int:
        """The pauses so far. The wall clock is read, since no other runs while a machine sleeps."""
        now, cpu_s = time.time(), time.thread_time()
        gap_s = now - self._beat_at
        if gap_s > PAUSE_S and cpu_s - self._cpu_s < gap_s / 2:
            self._count += 1
        self._beat_at, self._cpu_s = now, cpu_s
        return self._count

    def count(self) -> int:
        return self.beat() if time.time() - self._beat_at > PAUSE_S else self._count


class TimeLimit:
    """As `asyncio.timeout`, but a pause starts it anew: the reply may be waiting to be read."""

    __slots__ = ("_cancelling", "_is_up", "_pauses", "_seconds", "_seen", "_task", "_timer")

    def __init__(self, seconds: float, pauses: Pauses) -> None:
        self._seconds, self._pauses, self._is_up = seconds, pauses, False

    def __enter__(self) -> None:
        task = asyncio.current_task()
        assert task
        self._task, self._cancelling = task, task.cancelling()
        self._start()

    def _start(self) -> None:
        self._seen = self._pauses.count()
        self._timer = self._task.get_loop().call_later(self._seconds, self._expire)

    def _expire(self) -> None:
        if self._pauses.count() > self._seen:
            self._start()
        else:
            self._is_up = True
            self._task.cancel()

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self._timer.cancel()
        is_ours = self._is_up and self._task.uncancel() <= self._cancelling
        if is_ours and kind is asyncio.CancelledError:
            raise TimeoutError
