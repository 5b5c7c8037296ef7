"""Hands a run's items to shards, and writes what they send back to the one store."""

import asyncio
import pickle
import secrets
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, repeat
from typing import Any

import anyio
import anyio.to_thread
from anyio.abc import TaskGroup

from db.journal import JournalFull
from db.segments import Segment, run_key
from runner.engine.budget import Hold
from runner.runs.cluster import shard
from runner.runs.cluster.client import connect, direct_line
from runner.runs.cluster.shard import ShardBlock, ShardBrief, ShardOrders
from runner.runs.halt import Stopped
from runner.runs.lane import Item, Lane
from runner.runs.run import Run
from runner.runs.settings import RunModels, Settings
from runner.runs.workers import ENDINGS, Performer, Pool
from specs.extras import require

EXCHANGE_TIMEOUT_S = 120
REPLACEMENT_WAIT_S = 60
MAX_LOSSES = 20
AHEAD = 2
"""Items handed out for each one being performed, so that no shard waits for an exchange."""
AHEAD_WHEN_CAPPED = 8
_RESIZE_EVERY_S = 0.1
FOLD_TIMEOUT_S = 10
FEWEST_BYTES_SENT_TO_FOLD = 2**18
"""A smaller segment is folded for less than it costs to send."""


@dataclass(slots=True, eq=False)
class _Link:
    """One share of the limits, and the shard that has it now."""

    address: str | None = None
    outbox: ShardOrders = field(default_factory=ShardOrders)
    items: dict[int, tuple["_Feeder", Item]] = field(default_factory=dict)
    """The items by ticket."""
    leases_usd: list[float] = field(default_factory=list)
    lease_lines: list[bytes] = field(default_factory=list)
    """With `leases_usd`, the leases that are not granted yet."""
    leased: Hold = field(default_factory=shard.no_leases)
    """The granted ones that are not settled yet, as one."""


class _Feeder(Pool):
    """Keeps the shards supplied with one lane's items."""

    def __init__(
        self, lane: Lane, run: Run, *, ahead: int, hand_out: Callable[["_Feeder", list[Item]], None]
    ) -> None:
        super().__init__(lane, run)
        self.number = next(place for place, each in enumerate(run.lanes) if each is lane)
        self._ahead, self._hand_out, self._size = ahead, hand_out, 0

    async def start(self, group: TaskGroup) -> None:
        while not (self.exhausted or self._halt.status):
            self._size = self._run.models.pool_size(self.lane) * self._ahead
            self.wake()
            await asyncio.sleep(_RESIZE_EVERY_S)

    def wake(self) -> None:
        wanted = self._size - self.running
        # Items cost less in a few large blocks than in many small ones.
        if wanted < self._size // 4 or self.exhausted or self._halt.status or self._run.is_held:
            return
        items: list[Item] = []
        try:
            for item in islice(self.lane.items, wanted):
                if item is None:
                    break
                items.append(item)
            else:
                self.exhausted = len(items) < wanted
        except* ENDINGS as errors:
            self._halt_for(errors)
        self.lane.under_way = self.running = self.running + len(items)
        if items:
            self._hand_out(self, items)

    def take_result(self, item: Item, result: Any) -> None:
        try:
            self._count(item, result)
        except* ENDINGS as errors:
            self._halt_for(errors)
        self.lane.under_way = self.running = self.running - 1


class _FoldingWorkers:
    """Takes folding, which costs about as much as all the rest, off the coordinator."""

    def __init__(self, run: str, client: Any) -> None:
        self._run_key, self._client = run_key(run), client
        self.addresses: deque[str | None] = deque()
        """The workers that can be reached directly. They take turns until they fail."""

    def convert(self, segment: Segment) -> tuple[bytes, int] | None:
        is_own = segment.key == self._run_key  # The store's other runs never leave this machine.
        if not (is_own and self.addresses) or segment.journal_bytes() < FEWEST_BYTES_SENT_TO_FOLD:
            return None
        asking = self._ask(self.addresses.popleft(), segment.table, segment.journal.read_bytes())
        converted = asyncio.run_coroutine_threadsafe(asking, self._client.loop.asyncio_loop)
        with suppress(Exception):  # Whatever went wrong there, the segment is folded here.
            return converted.result(FOLD_TIMEOUT_S)
        converted.cancel()
        return None

    async def _ask(self, address: str | None, table: str, journal: bytes) -> tuple[bytes, int]:
        uncopied = require("distributed.protocol", "cluster").to_serialize(journal)
        async with direct_line(self._client, address) as line:
            assert line
            parquet, rows = await line(shard.FOLD, uncopied, table=table)
        self.addresses.append(address)
        return parquet, rows


@asynccontextmanager
async def coordinate(run: Run) -> AsyncIterator[Performer]:
    with connect(run.settings.workers, run.settings.scheduler) as client:
        coordinator = _Coordinator(run, client)
        with run.keeper.folding_by(coordinator.folding.convert):
            async with anyio.create_task_group() as group:
                coordinator.start(group)
                try:
                    yield coordinator
                finally:
                    coordinator.is_ending = True
            if not run.halt.status:
                await anyio.to_thread.run_sync(run.keeper.fold_all)
    for lane in run.lanes:
        lane.under_way = 0


class _Coordinator(Performer):
    rest_s = 0.1

    def __init__(self, run: Run, client: Any) -> None:
        self._run, self._client = run, client
        self._feeders: list[_Feeder] = []
        self._tickets = range(0)
        """The last that were given out."""
        self._losses = 0
        self.is_ending = False
        self.folding = _FoldingWorkers(run.name, client)
        slots = [run.models.get(name).concurrency for lane in run.lanes for name in lane.models]
        shares = min([len(client.nthreads()), *slots])
        self._links = [_Link() for _ in range(shares)]
        self._homes = list(self._links)
        """Arms can share a call only where they meet, so each unit has its home."""
        models = RunModels(run.models.catalog, run.settings, shares=shares)
        models.simulator_url = run.models.simulator_url
        brief = ShardBrief(
            run=run.name,
            models=models,
            tasks=[lane.task for lane in run.lanes],
            caps=[lane.workers for lane in run.lanes],
            shares_calls=run.memory.shares_calls,
            worst_input_ratios=run.memory.worst_input_ratios,
            had_simulated=run.memory.simulated,
        )
        # Unlike pickle, it can send a function defined in a notebook.
        self._brief = require("cloudpickle", "cluster").dumps(brief)

    def start(self, group: TaskGroup) -> None:
        for link in self._links:
            group.start_soon(self._keep_linked, link)

    def pool(self, lane: Lane) -> Pool:
        ahead = AHEAD_WHEN_CAPPED * len(self._links) if lane.workers else AHEAD
        self._feeders.append(_Feeder(lane, self._run, ahead=ahead, hand_out=self._hand_out))
        return self._feeders[-1]

    def is_busy(self) -> bool:
        is_halted = self._run.halt.status
        return any(link.address and (is_halted or link.items) for link in self._links)

    def retune(self, settings: Settings, *, is_held: bool) -> None:
        self._run.models.settings = settings
        for link in self._links:
            link.outbox.settings = settings

    def _hand_out(self, feeder: _Feeder, items: list[Item]) -> None:
        if feeder.lane.shares_calls:
            by_home: defaultdict[_Link, list[Item]] = defaultdict(list)
            for item in items:
                by_home[self._homes[hash(item.unit) % len(self._homes)]].append(item)
            for link, own in by_home.items():
                self._order(link, feeder, own)
            return
        size = max(1, len(items) // (2 * len(self._links)))
        for first in range(0, len(items), size):
            link = min(self._links, key=lambda each: len(each.items))
            self._order(link, feeder, items[first : first + size])

    def _order(self, link: _Link, feeder: _Feeder, items: list[Item]) -> None:
        replay, first = self._run.memory.replay, self._tickets.stop
        self._tickets = range(first, first + len(items))
        link.items.update(zip(self._tickets, zip(repeat(feeder), items), strict=True))
        units = () if replay.is_empty else (item.unit for item in items)
        known = {unit: entries for unit in units if (entries := replay.entries(unit))}
        link.outbox.work.append(shard.BlockOfItems(feeder.number, self._tickets, items, known))

    async def _keep_linked(self, link: _Link) -> None:
        halt = self._run.halt
        while await self._find_worker(link):
            try:
                await self._converse(link)
            except JournalFull as error:
                halt.stop_for_space(error)
                cause = "the store is full"
            except Exception as error:
                cause = f"{type(error).__name__}: {error}"
            else:
                cause = "it fell silent"
            lost_address, link.address = link.address, None
            self._write_off_leases(link)
            if halt.status or self.is_ending:
                return
            self._run.notify(f"lost the worker at {lost_address} ({cause}): its work goes on")
            self._losses += 1
            if self._losses >= MAX_LOSSES:
                halt.stop(f"workers were lost {MAX_LOSSES} times, last with {cause}")
            self._reassign(link)
            await asyncio.sleep(1)  # The scheduler may not know yet.
        if not (halt.status or self.is_ending):
            self._give_up(link)

    async def _find_worker(self, link: _Link) -> bool:
        give_up_at = time.monotonic() + REPLACEMENT_WAIT_S
        while not (self._run.halt.status or self.is_ending) and time.monotonic() < give_up_at:
            try:
                addresses = set(await self._ask(self._client.nthreads))
            except OSError:
                return False
            if free := addresses - {each.address for each in self._links}:
                link.address = min(free)
                return True
            await asyncio.sleep(0.5)
        return False

    def _give_up(self, link: _Link) -> None:
        if len(self._links) == 1:
            self._run.halt.stop("the cluster has no worker left")
        else:
            self._links.remove(link)
            self._homes = [self._links[0] if each is link else each for each in self._homes]
            self._reassign(link)

    def _reassign(self, link: _Link) -> None:
        """The lost shard's stored answers are replayed, so only its calls in flight repeat."""
        with self._run.keeper.store.database(self._run.name) as database:
            self._run.recall(database)
        lost, link.items, link.outbox = link.items, {}, ShardOrders()
        for feeder in self._feeders:
            self._hand_out(feeder, [item for owner, item in lost.values() if owner is feeder])

    async def _converse(self, link: _Link) -> None:
        """Return when the shard has ended in good order."""
        name = f"shard-{secrets.token_hex(8)}"
        async with direct_line(self._client, link.address) as line:
            await self._call(link, shard.start, name, self._brief)
            if line:
                self.folding.addresses.append(link.address)
                await self._exchange_blocks(link, partial(line, name))
            else:
                await self._exchange_blocks(link, partial(self._call, link, shard.exchange, name))

    async def _exchange_blocks(
        self, link: _Link, exchange: Callable[[bytes], Awaitable[bytes]]
    ) -> None:
        halt = self._run.halt
        link.outbox.settings = self._run.settings
        while True:
            orders, link.outbox = link.outbox, ShardOrders()
            orders.is_held, orders.at_once = self._run.is_held, halt.out_of_time
            orders.must_end = bool(halt.status or self.is_ending)
            if link.leases_usd and not orders.must_end:
                orders.granted = self._grant(link)
            async with asyncio.timeout(EXCHANGE_TIMEOUT_S):
                block: ShardBlock = pickle.loads(await exchange(pickle.dumps(orders)))
            self._store(block)
            self._act_on(link, block)
            if block.is_last:
                return

    def _store(self, block: ShardBlock) -> None:
        keeper = self._run.keeper
        for private in block.private:
            keeper.keep_private(*private)
        for table, lines in block.lines.items():
            if lines:
                keeper.write(table, lines)
        keeper.attempts += block.attempts
        keeper.unpriced += block.unpriced
        for model, error in block.failed:
            keeper.models.failed(model, error)
        for model, calls in block.answered.items():
            keeper.models.answered(model, calls)

    def _act_on(self, link: _Link, block: ShardBlock) -> None:
        run = self._run
        for name in block.opened:
            run.opened(run.models.get(name))
        if block.saw_simulator:
            run.saw_simulator()
        for notice in block.notices:
            run.notify(notice)
        if block.stop_reason:
            run.halt.stop(block.stop_reason)
        run.ledger.settle(block.freed, block.charged_usd, sent=True)
        link.leased.usd -= block.freed.usd
        link.leased.attempts -= block.freed.attempts
        link.leases_usd += block.leases_usd
        link.lease_lines += block.lease_lines
        for ticket, result in block.results.items():
            feeder, item = link.items.pop(ticket)
            feeder.take_result(item, result)
        for feeder in self._feeders:
            feeder.wake()

    def _grant(self, link: _Link) -> int:
        """Lease all that fits, in the order asked. The rest waits for calls to be settled."""
        granted = 0
        with suppress(Stopped):
            granted = self._run.ledger.take_many(link.leases_usd)
        if granted:
            link.leased.usd += sum(link.leases_usd[:granted])
            link.leased.attempts += granted
            self._run.keeper.journal.write("reservations", b"".join(link.lease_lines[:granted]))
            del link.leases_usd[:granted], link.lease_lines[:granted]
        return granted

    def _write_off_leases(self, link: _Link) -> None:
        """A lost shard may have spent all that it held."""
        if link.leased.attempts:
            self._run.ledger.settle(link.leased, link.leased.usd, sent=True)
        link.leased, link.leases_usd, link.lease_lines = shard.no_leases(), [], []

    async def _call(self, link: _Link, function: Callable[..., Any], *arguments: Any) -> Any:
        results = await self._ask(self._client.run, function, *arguments, workers=[link.address])
        return results[link.address]

    async def _ask(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Call the Dask client on its own loop, where its methods are awaitable."""

        async def call() -> Any:
            return await method(*arguments, **options)

        future = asyncio.run_coroutine_threadsafe(call(), self._client.loop.asyncio_loop)
        return await asyncio.wait_for(asyncio.wrap_future(future), EXCHANGE_TIMEOUT_S)
