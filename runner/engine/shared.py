"""What all of a run's models have in common."""

import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Protocol

from runner.engine.budget import Ledger
from runner.engine.halt import Halt
from runner.providers.base import Transport
from specs.answers import Answer


class Sink(Protocol):
    """Where a run's records go."""

    def append(self, table: str, row: dict[str, Any]) -> None: ...

    def keep_private(self, unit: str, key: str, answers: dict[str, Answer] | None) -> None:
        """Keep a sensitive call's free text, outside the store's tables, for a resume."""


@dataclass(slots=True)
class Shared:
    journal: Sink
    transport: Transport
    ledger: Ledger
    halt: Halt
    notify: Callable[[str], None]
    retries: int
    outage_wait_s: float
    scale: float
    in_flight: int = 0
    _prefix: str = field(default_factory=lambda: secrets.token_hex(6))
    _numbers: Iterator[int] = field(default_factory=count)

    def reserve(self, model: str, usd: float) -> str:
        """Journal a reservation, so that a call lost to a kill still counts as spent."""
        reservation = f"{self._prefix}-{next(self._numbers)}"
        row = {"reservation": reservation, "model": model, "reserved_usd": usd}
        self.journal.append("reservations", row)
        return reservation
