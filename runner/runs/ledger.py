"""A run's spend, and its cap."""

import asyncio
import math
import secrets
from collections.abc import Iterator, Sequence
from itertools import count, takewhile

import msgspec

from runner.engine.budget import Budget, Hold, Purse
from runner.runs.halt import Halt, Stopped
from runner.runs.keeping import RecordKeeper
from runner.runs.names import UsedUpBudget


class Reservation(msgspec.Struct):
    """A row of `reservations`."""

    reservation: str
    model: str
    reserved_usd: float


def reservation_names() -> Iterator[str]:
    """Unique among all the processes that ever work on a run."""
    prefix = secrets.token_hex(6)
    return (f"{prefix}-{number}" for number in count())


class Ledger(Budget):
    """The run's one `Budget`."""

    def __init__(
        self, cap_usd: float | None, spent_usd: float, halt: Halt, keeper: RecordKeeper
    ) -> None:
        self.is_capped = cap_usd is not None
        self._purse = Purse(spent_usd)
        self._cap_usd = cap_usd or 0.0
        self._halt = halt
        self._keeper = keeper
        self._waiting = 0
        self._queue = asyncio.Lock()
        self._settled = asyncio.Event()
        self._names = reservation_names()

    def set_cap(self, cap_usd: float) -> None:
        self.is_capped, self._cap_usd = True, cap_usd
        self._settled.set()

    @property
    def spent_usd(self) -> float:
        return self._purse.spent_usd

    @property
    def room_usd(self) -> float:
        return self._purse.room_usd(self._cap_usd) if self.is_capped else math.inf

    def charge(self, usd: float) -> None:
        """Count money that was never held here, such as an earlier start's batch."""
        self._purse.spent_usd += usd

    def used_up(self, next_usd: float) -> Stopped:
        return self._halt.stop(str(UsedUpBudget(self._cap_usd, self.spent_usd, next_usd)))

    def take(self, usd: float) -> bool:
        """Hold `usd` if it fits now. Raise if it never can."""
        if self._purse.take(usd, self._cap_usd):
            return True
        if not self._purse.holds:
            raise self.used_up(usd)
        return False

    def take_many(self, amounts_usd: Sequence[float]) -> int:
        """Hold as many from the start as fit now, and return their number."""
        if self._purse.take(sum(amounts_usd), self._cap_usd, len(amounts_usd)):
            return len(amounts_usd)
        return len(list(takewhile(self.take, amounts_usd)))

    async def hold(self, model: str, usd: float) -> Hold:
        if not self._waiting and self.take(usd):
            return Hold(model, usd)
        self._waiting += 1
        try:
            async with self._queue:
                while not self.take(usd):
                    self._settled.clear()
                    await self._settled.wait()
        finally:
            self._waiting -= 1
        return Hold(model, usd)

    def reserve(self, hold: Hold) -> str:
        name = next(self._names)
        self._keeper.append("reservations", Reservation(name, hold.model, hold.usd))
        hold.reservation = name
        return name

    def settle(self, hold: Hold | None, charged_usd: float, *, sent: bool) -> None:
        self._purse.settle(hold, charged_usd)
        if hold:
            self._settled.set()
            if hold.reservation and not sent:
                undone = Reservation(hold.reservation, hold.model, -hold.usd)
                self._keeper.append("reservations", undone)
