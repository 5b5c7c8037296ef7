"""Pauses a model that keeps failing, so that an outage does not turn the work into errors."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from runner.engine.halt import Halt

FAILURES = 12
CALLS = 2
SUSPICIOUS = 6
"""One call that fails this often, with no reply to any other, may be the start of an outage."""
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
        self._paused_at = self._not_before = 0.0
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

    def failed(
        self, error: str, retry_after_s: float | None, *, first_of_call: bool = False
    ) -> None:
        self._not_before = time.monotonic() + (retry_after_s or 0)
        self._failures += 1
        self._calls += first_of_call
        self._last_error = error
        if self._failures >= FAILURES and self._calls >= CALLS:
            self._pause()

    def is_suspected(self, attempts_of_call: int) -> bool:
        return min(attempts_of_call, self._failures) >= SUSPICIOUS

    async def test(self, send_test_request: Callable[[], Awaitable[None]]) -> None:
        """Pause, unless the provider answers a tiny request."""
        if self._not_before <= time.monotonic():
            await send_test_request()
        if self._failures >= SUSPICIOUS:
            self._pause()

    def _pause(self) -> None:
        if not self.paused:
            self.paused, self._paused_at, self._probes = True, time.monotonic(), 0
            self._recovered.clear()
            self._notify(
                f"{self._model} keeps failing ({self._last_error}): paused, and probing for up to "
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
        asked_s = self._not_before - time.monotonic()
        self._probes += 1
        with suppress(TimeoutError):
            # A probe, too, waits for as long as the provider asks.
            async with asyncio.timeout(
                max(min(delay_s, left_s), min(asked_s, self._wait_s / self._scale))
            ):
                await self._recovered.wait()
