"""What keeps a decision from hanging or overspending: its deadline, and a daily cap."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

from runner.engine.budget import Budget, Hold, Purse
from runner.service.shared_file import SharedFile
from specs.answers import Answers
from specs.context import Context, ContextWrapper
from specs.errors import CallFailed

DAY_S = 86_400
_SLACK_S = 1.0

Admission: TypeAlias = Literal["send", "wait", "refuse"]


class OverBudget(CallFailed):
    def __init__(self) -> None:
        super().__init__("error", "the daily budget is used up")


@dataclass(frozen=True, slots=True)
class DailySpend:
    """The money of one day in UTC."""

    number: int = 0
    purse: Purse = field(default_factory=Purse)
    busy_until: float = 0.0
    """By this time every call in flight has ended. What is still held then was lost to a kill."""
    least_holds: dict[str, float] = field(default_factory=dict)
    """By model, the dearest call that cost more than was held for it. A process that has just
    started does not know yet how far off its estimates are."""

    def at(self, now: float) -> "DailySpend":
        today = int(now // DAY_S)
        return DailySpend(today) if today > self.number else self


def admit(
    day: DailySpend, usd: float, *, cap_usd: float, now: float, deadline_s: float
) -> tuple[Admission, DailySpend]:
    """Whether a call that may cost `usd` is sent, and the day's money after that."""
    day = day.at(now)
    purse = replace(day.purse)
    if purse.take(usd, cap_usd):
        busy_until = max(day.busy_until, now + deadline_s + _SLACK_S)
        return "send", replace(day, purse=purse, busy_until=busy_until)
    # Calls in flight are held at their dearest, and most will give some of that back.
    may_fit_later = now < day.busy_until and purse.spent_usd + usd <= cap_usd
    return "wait" if may_fit_later else "refuse", day


@dataclass(slots=True)
class _DayHold(Hold):
    day: int = 0


class DailyBudget(Budget):
    """Shared by every process that names the same file. With no cap it only counts."""

    def __init__(self, cap_usd: float | None, path: Path | None, *, deadline_s: float) -> None:
        self.is_capped = cap_usd is not None
        self._cap_usd = cap_usd or 0.0
        self._deadline_s = deadline_s
        self._file = SharedFile(path, DailySpend())
        self._refused_on: int | None = None

    @property
    def is_used_up(self) -> bool:
        """Whether this process's last call was refused, today."""
        return self._refused_on == time.time() // DAY_S

    @property
    def spent_usd(self) -> float:
        day = self._file.read().at(now := time.time())
        return day.purse.spent_usd + (0 if now < day.busy_until else day.purse.held_usd)

    async def hold(self, model: str, usd: float) -> Hold:
        admission: Admission = "wait"

        def try_to_hold(day: DailySpend) -> DailySpend:
            nonlocal admission, usd
            usd = max(usd, day.least_holds.get(model, 0))
            admission, day = admit(
                day, usd, cap_usd=self._cap_usd, now=time.time(), deadline_s=self._deadline_s
            )
            return day

        while True:
            day = self._file.change(try_to_hold)
            self._refused_on = day.number if admission == "refuse" else None
            if admission == "send":
                return _DayHold(model, usd, day=day.number)
            if admission == "refuse":
                raise OverBudget
            await asyncio.sleep(0.01)

    def settle(self, hold: Hold | None, charged_usd: float, *, sent: bool) -> None:
        def settled(day: DailySpend) -> DailySpend:
            day = day.at(time.time())
            # A call that was sent before midnight is yesterday's.
            if not isinstance(hold, _DayHold) or hold.day == day.number:
                day.purse.settle(hold, charged_usd)
            if hold and charged_usd > max(hold.usd, day.least_holds.get(hold.model, 0)):
                day.least_holds[hold.model] = charged_usd
            return day

        self._file.change(settled)


class DeadlineContext(ContextWrapper):
    """A `Context` whose calls end by a deadline. A model that has another after it gets half of
    the time that is left, so that a hung first stage leaves the next one its turn.
    """

    def __init__(self, ctx: Context, ends_at: float, models: Sequence[str]) -> None:
        super().__init__(ctx)
        self._ends_at, self._early_models = ends_at, models[:-1]

    async def ask(self, model: str, **request: Any) -> Answers:
        left_s = self._ends_at - time.monotonic()
        try:
            async with asyncio.timeout(left_s / 2 if model in self._early_models else left_s):
                return await self._ctx.ask(model, **request)
        except TimeoutError:
            raise CallFailed("timeout", f"{model}: no answer before the deadline") from None
