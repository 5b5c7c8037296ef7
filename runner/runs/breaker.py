"""Notices a lane whose items all fail, before it has paid for the rest of them."""

from collections import deque

FIRST_ITEMS = 40
STRETCH, FAILED_OF_STRETCH = 200, 190


class Breaker:
    def __init__(self) -> None:
        self._recent: deque[bool] = deque(maxlen=STRETCH)

    def trips(self, *, failed: bool) -> str | None:
        """Hear of one item. Returns what has been seen, once that is bad enough."""
        self._recent.append(failed)
        if not failed:
            return None
        seen, failures = len(self._recent), self._recent.count(True)
        if failures == seen >= FIRST_ITEMS or failures >= FAILED_OF_STRETCH:
            return f"{failures} of its last {seen} items failed"
        return None
