"""The cap on a run's spend: reserve before sending, settle afterwards."""

import asyncio
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Any, Protocol

from runner.engine.halt import Halt
from specs.model import Model

UNCAPPED_OUTPUT_TOKENS = 4096


@dataclass(slots=True)
class Hold:
    """Money set aside for one attempt."""

    model: str
    usd: float
    reservation: str | None = None


class Budget(Protocol):
    @property
    def is_capped(self) -> bool: ...

    async def hold(self, model: str, usd: float) -> Hold:
        """Wait until `usd` fits under the cap. Stop the run if it never can."""

    def reserve(self, hold: Hold) -> str | None:
        """Journal the hold, so that a call lost to a kill still counts as spent."""

    def settle(self, hold: Hold | None, charged_usd: float, *, sent: bool) -> None: ...


class Ledger:
    """The run's one `Budget`."""

    def __init__(
        self,
        cap_usd: float | None,
        spent_usd: float,
        halt: Halt,
        record: Callable[[str, dict[str, Any]], None],
    ) -> None:
        self.is_capped = cap_usd is not None
        self.spent_usd = spent_usd
        self._cap_usd = cap_usd or 0.0
        self._halt = halt
        self._record = record
        self._held_usd = 0.0
        self._holds = 0
        self._queue = asyncio.Lock()
        self._settled = asyncio.Event()
        prefix = secrets.token_hex(6)
        self._names = (f"{prefix}-{number}" for number in count())

    async def hold(self, model: str, usd: float) -> Hold:
        async with self._queue:
            while self.spent_usd + self._held_usd + usd > self._cap_usd:
                if not self._holds:
                    raise self._halt.stop(
                        f"the budget of ${self._cap_usd:g} is used up: ${self.spent_usd:.6g} is "
                        f"spent, and the next call could cost ${usd:.3g}; raise it with --budget"
                    )
                self._settled.clear()
                await self._settled.wait()
            self._held_usd += usd
            self._holds += 1
        return Hold(model, usd)

    def reserve(self, hold: Hold) -> str:
        reservation = next(self._names)
        self._write(reservation, hold.model, hold.usd)
        hold.reservation = reservation
        return reservation

    def settle(self, hold: Hold | None, charged_usd: float, *, sent: bool) -> None:
        self.spent_usd += charged_usd
        if hold:
            self._held_usd -= hold.usd
            self._holds -= 1
            self._settled.set()
            if hold.reservation and not sent:
                self._write(hold.reservation, hold.model, -hold.usd)

    def _write(self, reservation: str, model: str, usd: float) -> None:
        row = {"reservation": reservation, "model": model, "reserved_usd": usd}
        self._record("reservations", row)


class Forecast:
    """What a model's next call will use, learnt from how its usage has compared with estimates."""

    SMOOTHING = 0.1
    MARGIN = 1.25

    def __init__(self, model: Model, worst_input_ratio: float | None) -> None:
        self._model = model
        self.has_seen_usage = worst_input_ratio is not None
        self._worst_input_ratio = max(1.0, worst_input_ratio or 0)
        self._longest_output = 0
        self._seen = 0
        self.input_ratio = 1.0
        self.output_tokens = float(min(1000, model.max_output_tokens or 0))

    def learn(self, estimated: int, input_tokens: int | None, output_tokens: int | None) -> None:
        self.has_seen_usage = True
        self._seen += 1
        weight = max(self.SMOOTHING, 1 / self._seen)
        if input_tokens is not None:
            ratio = input_tokens / max(1, estimated)
            self.input_ratio += weight * (ratio - self.input_ratio)
            self._worst_input_ratio = max(self._worst_input_ratio, ratio)
        if output_tokens is not None:
            self.output_tokens += weight * (output_tokens - self.output_tokens)
            self._longest_output = max(self._longest_output, output_tokens)

    def most_usd(self, estimated: int) -> float | None:
        """The most that a call is expected to cost: a generous prompt and the longest reply."""
        if self._model.price is None:
            return None
        longest = self._model.max_output_tokens or UNCAPPED_OUTPUT_TOKENS
        return self._model.price.cost_usd(
            estimated * self._worst_input_ratio * self.MARGIN, max(longest, self._longest_output)
        )
