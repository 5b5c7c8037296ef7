"""What all of an engine's channels have in common."""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from runner.engine.budget import Budget
from runner.engine.calls import Call, closed_set
from runner.engine.rows import Attempt
from runner.engine.timing import Pauses
from runner.providers.base import Transport
from specs.answers import Answer
from specs.model import MAX_CALLS, Model


class Listener:
    """Hears what an engine does. This one keeps none of it."""

    def append(self, table: str, row: msgspec.Struct | dict[str, Any]) -> None:
        """Take a row, before anything acts on it."""

    def keep_private(self, unit: str, key: str, answers: dict[str, Answer] | None) -> None:
        """Keep a sensitive call's free text, outside the store's tables, for a resume."""

    def notify(self, message: str) -> None:
        """Tell the operator."""

    def opened(self, model: Model) -> None:
        """A model is about to be asked for the first time."""

    def saw_simulator(self) -> None:
        """A reply says that it is simulated, whatever the settings say."""


@dataclass(slots=True, kw_only=True)
class Shared:
    transport: Transport
    listener: Listener = field(default_factory=Listener)
    budget: Budget = field(default_factory=Budget)
    retries: int = 5
    scale: float = 1.0
    """How many times faster than real time the limits and waits go."""
    had_simulated: bool | None = None
    """Whether the earlier answers are simulated. None if there are none."""
    in_flight: int = 0
    max_calls: int = MAX_CALLS
    pauses: Pauses = field(default_factory=Pauses)
    is_held: bool = False
    """Whether the operator has paused the sending."""

    def record(self, call: Call, attempt: Attempt) -> None:
        """Report an attempt, without the free text of a sensitive call."""
        if call.sensitive:
            kept = closed_set(attempt.answers)
            if kept != attempt.answers:
                self.listener.keep_private(call.unit, call.key, attempt.answers)
            attempt = msgspec.structs.replace(attempt, answers=kept, reply=None)
        self.listener.append("attempts", attempt)
