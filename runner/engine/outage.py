"""Pauses a model that keeps failing, so that an outage does not turn the work into errors."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from runner.engine.halt import Halt

FAILURES = 12
CALLS = 2
FIRST_PROBE_S = 1.0
SLOWEST_PROBE_S = 30.0


class Outage:
    """An outage is `FAILURES` in a row, over `CALLS` that had not failed before the last reply."""

    def __init__(
        self, model: str, wait_s: float, scale: float, halt: Halt, notify: Callable[[str], None]
    ) -> None:
        self._model, self._wait_s, self._scale = model, wait_s, scale
        self._halt, self._notify = halt, notify
        self.paused = False
        self._paused_at = 0.0
        self._failures = self._calls = self._probes = 0
        self._last_error = ""
        self._turn = asyncio.Lock()
        self._recovered = asyncio.Event()

    def answered(self) -> None:
        self._failures = self._calls = 0
        if self.paused:
            self.paused = False
            self._recovered.set()
            self._notify(f"{self._model} answers again")

    def failed(self, error: str, *, first_of_call: bool) -> None:
        self._failures += 1
        self._calls += first_of_call
        self._last_error = error
        if not self.paused and self._failures >= FAILURES and self._calls >= CALLS:
            self.paused, self._paused_at, self._probes = True, time.monotonic(), 0
            self._recovered.clear()
            self._notify(
                f"{self._model} keeps failing ({error}): paused, and probing for up to "
                f"{self._wait_s:g} s"
            )

    async def take_turn(self, send_test_request: Callable[[], Awaitable[None]]) -> bool:
        """Wait out the pause, or return True if the caller's call is the next probe.

        Every second probe is a tiny test request. It tells an outage from a few items on which
        a healthy provider always fails.
        """
        await self._turn.acquire()
        try:
            while self.paused:
                await self._wait_for_next_probe()
                if self.paused and self._probes % 2:
                    return True
                if self.paused:
                    await send_test_request()
        except BaseException:
            self._turn.release()
            raise
        self._turn.release()
        return False

    def end_turn(self) -> None:
        self._turn.release()

    async def _wait_for_next_probe(self) -> None:
        left_s = self._paused_at + self._wait_s / self._scale - time.monotonic()
        if left_s <= 0:
            raise self._halt.stop(
                f"{self._model} was still failing after {self._wait_s:g} s ({self._last_error})"
            )
        delay_s = min(SLOWEST_PROBE_S, FIRST_PROBE_S * 2 ** min(self._probes, 10)) / self._scale
        self._probes += 1
        with suppress(TimeoutError):
            async with asyncio.timeout(min(delay_s, left_s)):
                await self._recovered.wait()
