"""A run's engine on one Dask worker, in a thread with its own event loop.

Its messages travel in blocks, since the coordinator's time for each call is what limits a cluster.
"""

import asyncio
import math
import pickle
import threading
import time
import traceback
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from copy import deepcopy
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, NamedTuple

import anyio
import msgspec
from anyio.abc import TaskGroup

from db.folding import as_parquet
from db.journal import Row, RowEncoder
from runner.engine.budget import Budget, Hold
from runner.engine.calls import Attempt
from runner.engine.engine import Engine
from runner.engine.loop import LagMeter, run_loop
from runner.engine.shared import Listener, Pauses
from runner.runs.engine import open_engine
from runner.runs.halt import Halt, Stopped
from runner.runs.keeping import give_way_to_the_loop
from runner.runs.lane import Item, Task
from runner.runs.ledger import Reservation, reservation_names
from runner.runs.replay import KnownOutcomes
from runner.runs.settings import RunModels, Settings
from runner.runs.workers import simulator
from specs.answers import Answer
from specs.model import Model

GATHER_S = 0.015
"""How long an exchange waits for records. A killed worker loses about this much of its work."""
QUIET_GATHERS = 10
UNHEARD_S = 0.25
"""A shard whose block is not answered for this long holds its calls: no one may store them."""
SILENCE_S = 5.0
"""After this long it ends."""
FOLD = "decision-runner-fold"
"""The request that a worker answers with `fold`."""
_ONLY_THIS_SHARD = "told to end, or left alone"
"""The one reason for a shard to end that is no reason for the run to."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ShardBrief:
    """All that a shard needs, since it has no shared disk. It holds no key."""

    run: str
    models: RunModels
    tasks: list[Task]
    caps: list[int | None]
    shares_calls: bool
    worst_input_ratios: dict[str, float]
    had_simulated: bool | None


class BlockOfItems(NamedTuple):
    lane: int
    tickets: range
    items: list[Item]
    replay: dict[str, list[tuple[str, bytes]]]
    """What is already known of their units."""


@dataclass(slots=True)
class ShardOrders:
    """All that the coordinator has for a shard since the last exchange."""

    work: list[BlockOfItems] = field(default_factory=list)
    granted: int = 0
    """How many more of its leases it has, in the order asked. They are in the journal already."""
    settings: Settings | None = None
    """Given at first, and whenever they are tuned."""
    is_held: bool = False
    must_end: bool = False
    """If so, nothing more is sent, and the shard ends when its calls in flight have."""
    at_once: bool = False


def no_leases() -> Hold:
    return Hold("any model", 0.0, attempts=0)


@dataclass(slots=True)
class ShardBlock:
    """All that a shard has done since the last exchange."""

    lines: dict[str, bytearray] = field(
        default_factory=lambda: {"attempts": bytearray(), "calls": bytearray()}
    )
    """Journal lines by table. Attempts come first, so that no result is stored without them."""
    private: list[tuple[str, str, dict[str, Answer] | None]] = field(default_factory=list)
    results: dict[int, Any] = field(default_factory=dict)
    """Results by ticket. An item's lines share the block, so it is stored whole or done again."""
    attempts: int = 0
    unpriced: int = 0
    answered: Counter[str] = field(default_factory=Counter)
    failed: list[tuple[str, str | None]] = field(default_factory=list)
    """With `answered`, how each model's calls have ended."""
    leases_usd: list[float] = field(default_factory=list)
    """The money that is asked for, for each attempt."""
    lease_lines: list[bytes] = field(default_factory=list)
    """Beside each amount, its row of `reservations`."""
    freed: Hold = field(default_factory=no_leases)
    """The leases that have been settled, as one."""
    charged_usd: float = 0.0
    opened: list[str] = field(default_factory=list)
    """The models that were asked for the first time."""
    saw_simulator: bool = False
    notices: list[str] = field(default_factory=list)
    stop_reason: str | None = None
    """Why the whole run must stop."""
    is_last: bool = False

    @property
    def is_empty(self) -> bool:
        others = (
            self.results,
            self.leases_usd,
            self.freed.attempts,
            self.stop_reason,
            self.is_last,
        )
        return not (any(self.lines.values()) or any(others))


_shards: dict[str, "Shard"] = {}


def start(name: str, brief: bytes, dask_worker: Any) -> None:
    """Dask fills in the worker, which from now on takes `name` as a request for an exchange."""
    shard = _shards[name] = Shard(pickle.loads(brief))

    async def answer(comm: Any, sent: bytes) -> bytes:
        shard.is_cut_off = comm.closed
        return await exchange(name, sent, dask_worker)

    dask_worker.handlers |= {name: answer, FOLD: fold}
    threading.Thread(target=shard.run, name=name, daemon=True).start()


async def exchange(name: str, sent: bytes, dask_worker: Any) -> bytes:
    """Hand over the coordinator's orders, and collect the shard's block."""
    shard = _shards[name]
    shard.waiting_since = math.inf
    shard.inbox.append(pickle.loads(sent))
    # An exchange costs milliseconds of CPU, so one with nothing to report waits longer.
    for _ in range(QUIET_GATHERS):
        await asyncio.sleep(GATHER_S)
        with shard.lock:
            if not shard.block.is_empty:
                break
    with shard.lock:
        while shard.block.is_last and shard.inbox:
            shard.take_leases(shard.inbox.popleft().granted)  # They came too late, and go back.
        block, shard.block = shard.block, ShardBlock()
    shard.waiting_since = time.monotonic()
    if block.is_last:
        del _shards[name], dask_worker.handlers[name]
    return pickle.dumps(block, pickle.HIGHEST_PROTOCOL)


async def fold(sent: bytes, table: str) -> tuple[bytes, int]:
    """Turn a segment of the coordinator's journal into Parquet."""
    import_module("duckdb")  # That holds the interpreter, so it is not for a slow thread.
    with ThreadPoolExecutor(1, initializer=give_way_to_the_loop) as thread:
        return await asyncio.wrap_future(thread.submit(as_parquet, table, sent))


class Shard(Listener, Budget):
    """Stands in for the journal and the budget, and passes both on to the coordinator."""

    def __init__(self, brief: ShardBrief) -> None:
        self._brief = brief
        self.inbox: deque[ShardOrders] = deque()
        self.block = ShardBlock()
        self.lock = threading.RLock()
        """Held to touch `block`, which the worker's own thread takes away."""
        self.waiting_since = time.monotonic()
        """When the last exchange ended. Infinite during one."""
        self.is_cut_off: Callable[[], bool] = lambda: False
        """Whether the coordinator's line has closed, as it does at once when that is killed."""
        self._halt = Halt()
        self._encoder = RowEncoder(brief.run)
        self._memory = KnownOutcomes(
            shares_calls=brief.shares_calls,
            worst_input_ratios=brief.worst_input_ratios,
            simulated=brief.had_simulated,
        )
        self._orders = ShardOrders()
        """The latest."""
        self._names = reservation_names()
        self._asked: deque[tuple[Hold, asyncio.Future[None]]] = deque()

    def run(self) -> None:
        models = self._brief.models
        try:
            with ExitStack() as stack:
                if models.settings.simulate and not models.simulator_url:
                    # The catalog's file is on the coordinator's disk.
                    settings = msgspec.structs.replace(models.settings, models_file=None)
                    models.simulator_url = stack.enter_context(simulator(settings))
                stack.enter_context(closing(self._memory))
                run_loop(lambda: self._serve(models))
        except Exception as error:
            self._report_crash(error)
        finally:
            with self.lock:
                self.block.is_last = True

    async def _serve(self, models: RunModels) -> None:
        brief, halt, pauses = self._brief, self._halt, Pauses()
        meter = LagMeter(pauses)
        caps = [asyncio.Semaphore(cap or 2**30) for cap in brief.caps]
        opening = open_engine(models, self._memory, halt, listener=self, budget=self, pauses=pauses)
        async with opening as engine, anyio.create_task_group() as group:
            shared = engine.shared
            while not (halt.status and (self._orders.at_once or not shared.in_flight)):
                if sample := await meter.tick(lambda: shared.in_flight):
                    self.append("samples", sample)
                while self.inbox:
                    self._orders = orders = self.inbox.popleft()
                    if orders.settings:
                        self.is_capped = orders.settings.budget is not None
                        engine.retune(orders.settings, is_held=orders.is_held)
                    for order in orders.work:
                        self._begin(group, engine, caps[order.lane], order)
                    self.take_leases(orders.granted)
                silence_s = time.monotonic() - self.waiting_since
                shared.is_held = self._orders.is_held or silence_s > UNHEARD_S
                if self._orders.must_end or silence_s > SILENCE_S or self.is_cut_off():
                    halt.stop(_ONLY_THIS_SHARD)
                if halt.reason and halt.reason != _ONLY_THIS_SHARD:
                    with self.lock:
                        self.block.stop_reason = halt.reason
            # Arms whose last call has just ended still have their result to record.
            await asyncio.sleep(0.05)
            group.cancel_scope.cancel()

    def _begin(
        self, group: TaskGroup, engine: Engine, cap: asyncio.Semaphore, order: BlockOfItems
    ) -> None:
        for unit, entries in order.replay.items():
            self._memory.replay.add(unit, entries)
        task = self._brief.tasks[order.lane]
        for ticket, item in zip(order.tickets, order.items, strict=True):
            group.start_soon(
                self._perform, _ItemSession(engine, self._encoder), cap, task, ticket, item
            )

    async def _perform(
        self, session: "_ItemSession", cap: asyncio.Semaphore, task: Task, ticket: int, item: Item
    ) -> None:
        try:
            async with cap:
                # Items that never wait would otherwise run back to back, with no exchange between.
                await asyncio.sleep(0)
                if self._halt.status:
                    return
                result = await task(session, item)
            with self.lock:
                self.block.results[ticket] = result
                for table, line in session.lines:
                    self._add_line(table, line)
        except* Stopped:
            pass
        except* Exception as errors:
            self._report_crash(errors.exceptions[0])

    def _report_crash(self, error: BaseException) -> None:
        for line in "".join(traceback.format_exception(error)).splitlines():
            self.notify(line)
        reason = f"a worker failed with {type(error).__name__}"
        self._halt.stop(reason)
        with self.lock:
            self.block.stop_reason = reason

    def notify(self, message: str) -> None:
        with self.lock:
            self.block.notices.append(message)

    def opened(self, model: Model) -> None:
        with self.lock:
            self.block.opened.append(model.name)

    def saw_simulator(self) -> None:
        with self.lock:
            self.block.saw_simulator = True

    def append(self, table: str, row: Row) -> None:
        line = self._encoder.encode(row)
        with self.lock:
            self._add_line(table, line)
            if type(row) is Attempt:
                self._count(row)

    def _add_line(self, table: str, line: bytes) -> None:
        self.block.lines.setdefault(table, bytearray()).extend(line)

    def _count(self, attempt: Attempt) -> None:
        block = self.block
        block.attempts += 1
        if attempt.is_unpriced:
            block.unpriced += 1
        if attempt.outcome == "ok" and attempt.final:
            block.answered[attempt.model] += 1
        elif attempt.is_failed_call:
            block.failed.append((attempt.model, attempt.error))

    def keep_private(self, unit: str, key: str, answers: dict[str, Answer] | None) -> None:
        with self.lock:
            self.block.private.append((unit, key, deepcopy(answers)))

    async def hold(self, model: str, usd: float) -> Hold:
        """The coordinator journals the reservation before it grants the lease."""
        name, granted = next(self._names), asyncio.get_running_loop().create_future()
        hold, line = Hold(model, usd, name), self._encoder.encode(Reservation(name, model, usd))
        self._asked.append((hold, granted))
        with self.lock:
            self.block.leases_usd.append(usd)
            self.block.lease_lines.append(line)
        try:
            await granted
        except asyncio.CancelledError:
            if not granted.cancelled():
                self.settle(hold, 0.0, sent=False)
            raise
        return hold

    def take_leases(self, count: int) -> None:
        for _ in range(count):
            hold, granted = self._asked.popleft()
            if granted.cancelled():
                self.settle(hold, 0.0, sent=False)
            else:
                granted.set_result(None)

    def settle(self, hold: Hold | None, charged_usd: float, *, sent: bool) -> None:
        with self.lock:
            self.block.charged_usd += charged_usd
            if hold and hold.reservation:
                self.block.freed.usd += hold.usd
                self.block.freed.attempts += 1
                if not sent:
                    self.append(
                        "reservations", Reservation(hold.reservation, hold.model, -hold.usd)
                    )


class _ItemSession:
    """Keeps an item's rows until it has ended."""

    def __init__(self, engine: Engine, encoder: RowEncoder) -> None:
        self.context, self._encoder = engine.context, encoder
        self.lines: list[tuple[str, bytes]] = []

    def append(self, table: str, row: Row) -> None:
        self.lines.append((table, self._encoder.encode(row)))
