"""The one switch that ends a run early."""

import time
from typing import Literal

GRACE_S = 8.0
"""How long paid calls in flight may take after a signal. Container runtimes allow ten."""


class Stopped(BaseException):
    """The run is ending. No `except Exception` in an arm may turn that into a result."""


class Halt:
    """The first cause is the one reported. A signal handler or another thread may set it."""

    def __init__(self) -> None:
        self.status: Literal["stopped", "interrupted"] | None = None
        self.reason: str | None = None
        self._leave_at = float("inf")
        self.loop_turned_at = time.monotonic()

    def stop(self, reason: str) -> Stopped:
        """Send nothing more, and let the calls in flight end."""
        if self.status is None:
            self.status, self.reason = "stopped", reason
        return Stopped()

    def interrupt(self, reason: str) -> None:
        """As `stop`, but only for a grace period, which a second interruption cuts short."""
        again = self._leave_at < float("inf")
        self._leave_at = time.monotonic() + (0 if again else GRACE_S)
        if self.status is None:
            self.status, self.reason = "interrupted", reason

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() >= self._leave_at
