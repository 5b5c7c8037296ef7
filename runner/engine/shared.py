"""What all of a run's models have in common."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from runner.engine.budget import Budget
from runner.engine.halt import Halt
from runner.providers.base import Transport
from specs.answers import Answer


class Sink(Protocol):
    """Where a run's records go."""

    def append(self, table: str, row: Any) -> None: ...

    def keep_private(self, unit: str, key: str, answers: dict[str, Answer] | None) -> None:
        """Keep a sensitive call's free text, outside the store's tables, for a resume."""


@dataclass(slots=True)
class Shared:
    journal: Sink
    transport: Transport
    budget: Budget
    halt: Halt
    notify: Callable[[str], None]
    retries: int
    outage_wait_s: float
    scale: float
    on_simulated: Callable[[], None] = lambda: None
    """Told when a reply says that it is simulated, whatever the settings say."""
    had_simulated: bool | None = None
    """Whether the run's earlier answers are simulated. None if it has none."""
    in_flight: int = 0
