"""How long a channel bears with a model that fails."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import TypeAlias

from runner.engine.rows import Attempt

Probe: TypeAlias = Callable[[], Awaitable[None]]
"""Sends the model a tiny request."""


class Patience:
    """Each call has its retries and no more. A run's own patience also waits out an outage."""

    longest_wait_s = 60.0
    """A provider that asks for a longer wait has failed."""
    most_refusals = 3
    """How often a call may be refused for its pace before that uses up its retries."""
    in_outage = False

    def check_sending(self) -> None:
        """Raise if nothing more may be sent."""

    def turn(self, probe: Probe) -> AbstractAsyncContextManager[None]:
        """Held around each attempt while `in_outage`."""
        return nullcontext()

    def note(self, attempt: Attempt, retry_after_s: float | None) -> None:
        """Hear how an attempt ended."""

    async def excuses(self, attempt: Attempt, probe: Probe, *, is_last: bool) -> bool:
        """Whether a failure is no fault of the call, and so uses up none of its retries."""
        return False
