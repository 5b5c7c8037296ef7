"""Pauses a model that keeps failing, so that an outage does not turn the work into errors."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from runner.engine.live import PROBE_STEP
from runner.engine.patience import Patience, Probe
from runner.engine.rows import Attempt
from runner.runs.halt import Halt, Stopped
from runner.runs.settings import Settings

FAILURES = 12
CALLS = 2
SUSPICIOUS = 6
"""One call that fails this often, with no reply to any other, may be the start of an outage."""
FIRST_PROBE_S = 1.0
SLOWEST_PROBE_S = 30.0


class OutageWait(Patience):
    """An outage is `FAILURES` in a row, over `CALLS` that had not failed before the last reply."""

    most_refusals = 100

    def __init__(
        self, model: str, settings: Settings, halt: Halt, notify: Callable[[str], None]
    ) -> None:
        self._model, self._wait_s, self._scale = model, settings.outage_wait, settings.scale
        self._halt, self._notify = halt, notify
        self.longest_wait_s = max(self._wait_s, Patience.longest_wait_s)
        self._began_at = self._not_before = 0.0
        self._failures = self._calls = self._probes = 0
        self._last_error: str | None = None
        self._turn = asyncio.Lock()
        self._recovered = asyncio.Event()

    def check_sending(self) -> None:
        if self._halt.status:
            raise Stopped

    def note(self, attempt: Attempt, retry_after_s: float | None) -> None:
        if attempt.outcome not in ("retry", "timeout"):
            self._failures = self._calls = 0
            if self.in_outage:
                self.in_outage = False
                self._recovered.set()
                self._notify(f"{self._model} answers again")
            return
        self._not_before = time.monotonic() + (retry_after_s or 0)
        self._last_error = attempt.error
        self._failures += 1
        if attempt.attempt == 1 and attempt.step != PROBE_STEP:
            self._calls += 1
        if self._failures >= FAILURES and self._calls >= CALLS:
            self._begin()

    async def excuses(self, attempt: Attempt, probe: Probe, *, is_last: bool) -> bool:
        # With few calls in flight, an outage would use up an item before it is recognised.
        if is_last and not self.in_outage and min(attempt.attempt, self._failures) >= SUSPICIOUS:
            if self._not_before <= time.monotonic():
                await probe()
            if self._failures >= SUSPICIOUS:
                self._begin()
        return self.in_outage

    @asynccontextmanager
    async def turn(self, probe: Probe) -> AsyncIterator[None]:
        """Wait out the outage, unless the caller's own call is the next to try the model.

        Every second try is a tiny request. It tells an outage from a few items on which a
        healthy provider always fails.
        """
        async with self._turn:
            while self.in_outage:
                await self._wait_for_next_try()
                if self.in_outage and self._probes % 2:
                    yield
                    return
                if self.in_outage:
                    await probe()
        yield

    def _begin(self) -> None:
        if not self.in_outage:
            self.in_outage, self._began_at, self._probes = True, time.monotonic(), 0
            self._recovered.clear()
            self._notify(
                f"{self._model} keeps failing ({self._last_error}): paused, and probing for up to "
                f"{self._wait_s:g} s"
            )

    async def _wait_for_next_try(self) -> None:
        left_s = self._began_at + self._wait_s / self._scale - time.monotonic()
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
