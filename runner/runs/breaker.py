"""Notices a lane or a model that only fails, before the rest of the work is paid for."""

from collections import defaultdict, deque

import msgspec

from runner.engine.rows import Attempt

FIRST_ITEMS = 40
STRETCH, FAILED_OF_STRETCH = 200, 190


class Breaker:
    def __init__(self, counted: str = "items") -> None:
        self._counted = counted
        self._recent: deque[bool] = deque(maxlen=STRETCH)

    def trips(self, *, failed: bool) -> str | None:
        """Hear of one item. Returns what has been seen, once that is bad enough."""
        self._recent.append(failed)
        if not failed:
            return None
        seen, failures = len(self._recent), self._recent.count(True)
        if failures == seen >= FIRST_ITEMS or failures >= FAILED_OF_STRETCH:
            return f"{failures} of its last {seen} {self._counted} failed"
        return None


class _Ending(msgspec.Struct):
    model: str
    outcome: str = "cancelled"
    final: bool = False
    error: str | None = None


_ENDINGS = msgspec.json.Decoder(_Ending)


class ModelBreakers:
    """A later stage, a default or a forfeit can hide a model's failures from its lane."""

    def __init__(self) -> None:
        self._breakers: defaultdict[str, Breaker] = defaultdict(lambda: Breaker("calls"))
        self.broken: dict[str, str] = {}
        """What has been seen of each model that looks broken now."""

    def hear(self, attempt: Attempt | _Ending) -> None:
        if not attempt.final or attempt.outcome in ("cancelled", "stop"):
            return
        if seen := self._breakers[attempt.model].trips(failed=attempt.outcome != "ok"):
            self.broken[attempt.model] = f"{seen}, the last with {str(attempt.error)[:200]!r}"
        else:
            self.broken.pop(attempt.model, None)

    def hear_line(self, line: bytes) -> None:
        self.hear(_ENDINGS.decode(line))
