"""Performs items in rounds. One that asks a batched model is parked, and is later begun again.

Its earlier calls are then replayed, so an arm of several steps takes a round for each.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any

from db.journal import JournalFull, Row
from runner.engine.budget import UsageForecast
from runner.engine.calls import Attempt, Call, CallOutcome
from runner.engine.channel import Channel
from runner.engine.shared import EngineResources
from runner.providers.base import Provider
from runner.providers.batches import BATCH_PRICE_FACTOR
from runner.runs.batches.books import ArrivedReply, Spool, WantedRequest, call_id
from runner.runs.batches.desk import BatchDesk
from runner.runs.batches.sender import poll_after_s
from runner.runs.engine import RunEngine
from runner.runs.halt import Stopped
from runner.runs.lane import Item, Lane
from runner.runs.run import Run
from runner.runs.workers import PARKED, Performer, Pool, TaskPool, ThisProcess, perform_here
from specs.context import Context
from specs.model import Model


class Deferred(BaseException):
    """The item is begun again once its batch has ended. No `except Exception` may hide that."""


@dataclass(slots=True)
class _Deferrals:
    """What the rounds share with the channels that put calls off."""

    run: Run
    spool: Spool
    askers: set[tuple[str, str]] = field(default_factory=set)
    """Each unit and arm that has a call put off."""
    began_at: datetime = field(default_factory=lambda: datetime.now(UTC))


class BatchChannel(Channel):
    def __init__(
        self,
        deferrals: _Deferrals,
        model: Model,
        provider: Provider,
        shared: EngineResources,
        forecast: UsageForecast,
    ) -> None:
        super().__init__(model, provider, shared, forecast)
        self._run, self._spool, self._deferrals = deferrals.run, deferrals.spool, deferrals
        self._has_told_of_old_errors = False
        self._earlier_costs_usd: dict[str, float | None] = {}

    async def call(self, call: Call) -> CallOutcome:
        name = call_id(call.unit, call.key)
        estimated = self.provider.estimate_input_tokens(call.request, call.body)
        if arrived := self._spool.take(name):
            attempt = call.attempt(self._spool.tries(name) + 1)
            attempt.estimated_tokens = estimated
            attempt.earlier_cost_usd = self._earlier_costs_usd.pop(name, None)
            self._describe(call, arrived, attempt)
            self.shared.record(call, attempt)
            if attempt.final and attempt.outcome not in ("stop", "mismatch"):
                return self.conclude(attempt)
            self._earlier_costs_usd[name] = attempt.cost_usd or attempt.earlier_cost_usd
            self._spool.set_tries(name, attempt.attempt)
            self._stop_if_hopeless(attempt, is_old=arrived.submitted_at < self._deferrals.began_at)
        if call.sensitive and (refusal := self._run.batch_refusal(call.model, call.unit)):
            self._run.halt.stop_after_round(refusal)
        else:
            most_usd = (self.forecast.most_usd(estimated) or 0) * BATCH_PRICE_FACTOR
            if self.prompt_cache:
                self.prompt_cache.mark(call)
            wanted = WantedRequest(
                call_id=name, body=call.body, most_usd=most_usd, tokens=estimated
            )
            self._spool.want(call.model, wanted)
        self._deferrals.askers.add((call.unit, call.arm))
        raise Deferred

    def _stop_if_hopeless(self, attempt: Attempt, *, is_old: bool) -> None:
        """Not at once, as a live call would: the paid answers behind this one are stored first."""
        halt, model = self._run.halt, self.model.name
        if attempt.outcome == "stop" and is_old:
            # The cause may have been mended since, as when credit is topped up.
            if not self._has_told_of_old_errors:
                self._run.notify(f"asking again what failed earlier with {model}: {attempt.error}")
            self._has_told_of_old_errors = True
        elif attempt.outcome in ("stop", "mismatch"):
            halt.stop_after_round(f"{model}: {attempt.error}")
        elif attempt.attempt > self.shared.retries + 1:
            halt.stop_after_round(f"{model}: its batches keep ending with no answer")

    def _describe(self, call: Call, arrived: ArrivedReply, attempt: Attempt) -> None:
        attempt.batch, attempt.started_at = arrived.batch, arrived.submitted_at
        if arrived.reply is None:
            attempt.charged_usd, attempt.error = 0.0, "its batch ended with no result for it"
            return
        reading = self.read(call, arrived.reply, attempt)
        attempt.cost_usd = attempt.cost_usd and attempt.cost_usd * BATCH_PRICE_FACTOR
        attempt.charged_usd = attempt.charged_usd and attempt.charged_usd * BATCH_PRICE_FACTOR
        if attempt.cache_saved_usd:
            attempt.cache_saved_usd *= BATCH_PRICE_FACTOR
        if reading.verdict in ("ok", "invalid"):
            self.forecast.learn(
                attempt.estimated_tokens or 0, reading.input_tokens, reading.output_tokens
            )
        is_last = attempt.attempt > self.shared.retries and reading.http_status != 429
        attempt.final = reading.verdict != "retry" or is_last
        if reading.cure == "send_again" and attempt.attempt == 1 and attempt.outcome == "invalid":
            attempt.outcome, attempt.final = "retry", False


_LOOK_EVERY_S = 0.02


@dataclass(slots=True)
class _LaneInRounds:
    """A lane's part in the rounds."""

    number: int
    asks_a_batch: bool
    parked: int = 0
    released: int = 0
    performing: int = 0
    is_starved: bool = False
    """Whether it has nothing more to give until a batch ends."""


@dataclass(slots=True)
class _RoundSession:
    """Keeps an arm that caught `Deferred`, as `asyncio.gather` can, from recording a decision."""

    engine: RunEngine
    deferred: set[tuple[str, str]]
    askers: list[tuple[str, str]] = field(default_factory=list)

    def context(self, unit: str, arm: str, **keywords: Any) -> Context:
        self.askers.append((unit, arm))
        self.deferred.discard((unit, arm))
        return self.engine.context(unit, arm, **keywords)

    def append(self, table: str, row: Row) -> None:
        if not self.deferred.isdisjoint(self.askers):
            raise Deferred
        self.engine.append(table, row)


@asynccontextmanager
async def perform_in_rounds(run: Run) -> AsyncIterator[Performer]:
    run.memory.shares_calls = True  # Every outcome is kept for the next round.
    async with perform_here(run) as here:
        with closing(Spool()) as spool, closing(BatchDesk(run, spool)) as desk:
            yield _Rounds(here.engine, run, spool, desk)


class _Rounds(ThisProcess):
    def __init__(self, engine: RunEngine, run: Run, spool: Spool, desk: BatchDesk) -> None:
        super().__init__(engine, run)
        self._spool, self._desk = spool, desk
        deferrals = _Deferrals(run, spool)
        self._deferred = deferrals.askers
        engine.open_batched = partial(BatchChannel, deferrals)
        self._is_open = self._is_over = False
        self._is_resuming = bool(desk.pending)
        self._lanes: dict[int, _LaneInRounds] = {}
        models = run.models
        for number, lane in enumerate(run.lanes):
            asks = any(models.is_batched(models.get(name)) for name in lane.models)
            waiting = self._lanes[id(lane)] = _LaneInRounds(number, asks)
            lane.items = self._items(lane.items, waiting)

    def pool(self, lane: Lane) -> Pool:
        return TaskPool(lane, self.run, self.engine, partial(self._perform, lane))

    def is_busy(self) -> bool:
        return super().is_busy() or self._desk.sender.is_submitting

    def _items(self, fresh: Iterator[Item | None], lane: _LaneInRounds) -> Iterator[Item | None]:
        while not self._is_over:
            item = None
            # A lane that asks no batched model goes on while the others wait.
            is_open = self._is_open or not (lane.asks_a_batch or lane.parked or self._is_resuming)
            if is_open and lane.released:
                lane.released -= 1
                item = self._spool.unpark(lane.number)
            elif is_open:
                item = next(fresh, None)
            lane.is_starved = is_open and item is None
            if item is not None:
                lane.performing += 1
            yield item

    async def _perform(self, lane: Lane, item: Item) -> Any:
        waiting, session = self._lanes[id(lane)], _RoundSession(self.engine, self._deferred)
        result: Any = PARKED
        try:
            result = await lane.task(session, item)
        except* Deferred:
            self._spool.park(waiting.number, item)
            waiting.parked += 1
        finally:
            self._deferred.difference_update(session.askers)
            waiting.performing -= 1
            waiting.is_starved = False
        return result

    async def tend(self, wake: Callable[[], None]) -> None:
        try:
            await self._run_rounds(wake)
        except Stopped:
            pass
        except JournalFull as error:
            self.run.halt.stop_for_space(error)

    async def _run_rounds(self, wake: Callable[[], None]) -> None:
        desk, halt, lanes = self._desk, self.run.halt, self._lanes.values()
        is_cancelling = self.run.batches == "cancel"
        if is_cancelling:
            await desk.cancel()
        while not halt.status:
            # Nothing is asked while a batch is out, so nothing can be submitted twice.
            await self._wait_for_batches()
            for lane in lanes:
                lane.released, lane.parked, lane.is_starved = lane.released + lane.parked, 0, False
            self._is_open, self._is_resuming = True, False
            halt.is_taking_results = desk.has_results
            wake()
            while not self._has_round_ended():  # noqa: ASYNC110
                await asyncio.sleep(_LOOK_EVERY_S)
            self._is_open = False
            if halt.status:
                return
            await desk.close_round()
            halt.is_taking_results = False
            if halt.after_round:
                raise halt.stop(halt.after_round)
            if not any(lane.parked for lane in lanes):
                break
            if is_cancelling:
                raise halt.stop("its batches were cancelled, and what they had finished is kept")
            while self.run.is_held:  # noqa: ASYNC110
                await asyncio.sleep(_LOOK_EVERY_S)
            await desk.sender.submit()
        self._is_over = not halt.status
        wake()

    def _has_round_ended(self) -> bool:
        lanes = list(self._lanes.values())
        has_next_step = self.run.halt.after_round or any(lane.parked for lane in lanes)
        if has_next_step and not self._spool.has_results():
            # A batch need not wait for the lanes that have nothing to add to it.
            lanes = [lane for lane in lanes if lane.asks_a_batch or lane.parked]
        return all(lane.is_starved and not lane.performing for lane in lanes)

    async def _wait_for_batches(self) -> None:
        desk, began = self._desk, time.monotonic()
        while desk.pending:
            await desk.look()
            if requests := sum(batch.requests for batch in desk.pending):
                state = f"waiting for batches of {requests:,} requests"
                if self.run.batches == "leave":
                    raise self.run.halt.stop(f"it is {state}")
                self.run.say_state(state)
                await asyncio.sleep(poll_after_s(time.monotonic() - began))
        self.run.say_state("")
