"""Carries out a run, new or resumed, from its checks to its last record."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import anyio

from db.database import Database
from db.journal import JournalFull
from db.store import Store
from runner.engine.budget import Ledger
from runner.engine.engine import Memory
from runner.engine.halt import GRACE_S, Halt
from runner.engine.lag import LagMeter
from runner.runs.history import carry_over, load_reusable, recall
from runner.runs.keeping import Keeper
from runner.runs.lane import Lane
from runner.runs.loop import halt_on_signals, run_loop
from runner.runs.models import RunModels
from runner.runs.performer import Performer, Site, perform_here, simulator
from runner.runs.progress import Progress
from runner.runs.records import RunRecord, run_name
from runner.runs.settings import Settings
from runner.runs.work import Start, Work
from runner.runs.workers import Pool, run_pools
from specs.errors import UserError
from specs.extras import require
from specs.files.catalog import load_catalog
from specs.model import Model

EXIT_STATUSES = {"done": 0, "stopped": 3, "interrupted": 130}
PROGRESS_EVERY_S = 0.2
_HAS_ANSWERS = "SELECT true FROM _attempts WHERE run = $run AND outcome = 'ok' LIMIT 1"


@dataclass(frozen=True, slots=True)
class Ended:
    run: str
    status: str
    reason: str | None
    simulated: bool
    store: Path

    @property
    def exit_status(self) -> int:
        return EXIT_STATUSES[self.status]


def check(works: Sequence[Work], settings: Settings, *, keys: bool = True) -> RunModels:
    """Everything that can be refused before the store is touched."""
    models = RunModels(load_catalog(settings.models_path), settings)
    named = {name: models.get(name) for work in works for name in work.models}
    for work in works:
        work.check(named, simulated=settings.simulate)
    if keys and not settings.scheduler:
        models.check_keys(named.values())
    if settings.http == "fast":
        require("pyreqwest", "fast")
    if settings.is_distributed:
        require("distributed", "cluster")
        if settings.workers and settings.scheduler:
            raise UserError("give --workers or --scheduler, not both")
        if settings.reuse:
            raise UserError("--reuse works in one process: leave out --workers and --scheduler")
    if settings.faults and not settings.simulate:
        raise UserError("--faults is for the simulator: add --simulate")
    return models


def earlier_record(database: Database, run: str) -> RunRecord | None:
    rows = database.rows("FROM runs WHERE run = $run", run=run)
    return RunRecord.stored(rows[0]) if rows else None


def execute(
    works: Sequence[Work],
    *,
    kind: str,
    store: Store,
    settings: Settings,
    run: str | None = None,
    retry_errors: bool = False,
    progress: bool = True,
) -> Ended:
    """Do what is left of the works. A name that the store knows goes on with that run."""
    name = run_name(run, kind)
    shown = Progress(name, simulated=settings.simulate, shown=progress)
    with store.lock(name), closing(Memory()) as memory, ExitStack() as stack:
        history = stack.enter_context(store.database()) if store.has_run(name) else None
        earlier = earlier_record(history, name) if history else None
        settings = carry_over(settings, earlier, store, shown.notify)
        models = check(works, settings)
        record = RunRecord.of(kind, works, settings)
        if earlier:
            record.check_continues(earlier, name, load_catalog(settings.models_path))
            record.kind, record.models = earlier.kind, earlier.models
            record.simulated, record.addresses = earlier.simulated, earlier.addresses
        if settings.reuse:
            with store.database() as database:
                memory.reusable = load_reusable(
                    database, settings.reuse, name, simulated=settings.simulate, notify=shown.notify
                )
        named = {each: models.get(each) for work in works for each in work.models}
        record.models.update(named)
        moves = record.locate(named.values())
        for move in moves:
            shown.notify(move)

        keeper = stack.enter_context(Keeper(store, name))
        start = Start(
            name, keeper, history if earlier else None, settings.simulate, retry_errors, False
        )
        lanes = [lane for work in works for lane in work.lanes(start)]
        if start.history:
            recall(memory, start.history, works, start, store.private_file(name))
        has_answers = settings.reuse or (history and history.value(_HAS_ANSWERS, run=name))
        if has_answers and (moves or not record.simulated):
            memory.simulated = record.simulated

        def recall_again() -> None:
            with store.database() as database:
                recall(
                    memory,
                    database,
                    works,
                    replace(start, history=database),
                    store.private_file(name),
                )

        ended = _Run(
            name, record, settings, models, lanes, memory, keeper, shown, recall_again
        ).carry_out()
    if ended.status != "interrupted":
        store.tidy()
    return ended


@dataclass(slots=True)
class _Run:
    name: str
    record: RunRecord
    settings: Settings
    models: RunModels
    lanes: list[Lane]
    memory: Memory
    keeper: Keeper
    progress: Progress
    recall_again: Callable[[], None]

    def carry_out(self) -> Ended:
        halt = Halt()
        pools: list[Pool] = []
        self.models.on_open = self._note_model
        with ExitStack() as stack:
            stack.enter_context(halt_on_signals(halt))
            self._write("running")
            # A cluster's workers cannot reach this machine's loopback, so each starts its own.
            if self.settings.simulate and not self.settings.scheduler:
                self.models.simulator_url = stack.enter_context(simulator(self.settings))
            self.progress.start(self.lanes)
            stack.callback(self.progress.close)
            run_loop(lambda: self._work(halt, pools))
            ended = self._end(halt, pools)
        for pool in pools:
            if pool.crash:
                raise pool.crash
        return ended

    async def _work(self, halt: Halt, pools: list[Pool]) -> None:
        ledger = Ledger(self.settings.budget, self.memory.spent_usd, halt, self.keeper.append)
        site = Site(
            self.settings,
            self.models,
            self.lanes,
            self.memory,
            self.keeper,
            ledger,
            halt,
            self.progress.notify,
            self._note_simulated,
        )
        if self.settings.is_distributed:
            from runner.runs.cluster.coordinator import coordinate

            opening = coordinate(site, self.recall_again)
        else:
            opening = perform_here(site)
        async with opening as performer, anyio.create_task_group() as group:
            pools += [
                Pool(lane, performer.pool_size(lane), performer.perform, halt)
                for lane in self.lanes
            ]
            group.start_soon(self._watch, performer, ledger, halt)
            await run_pools(pools, halt, performer.is_busy)
            group.cancel_scope.cancel()
        for pool in pools:
            if pool.exhausted and not pool.left_unfinished and not halt.status:
                pool.lane.total = pool.lane.done  # A match may be decided early.
        self.progress.update(self.keeper.attempts, ledger.spent_usd)

    async def _watch(self, performer: Performer, ledger: Ledger, halt: Halt) -> None:
        meter = LagMeter()
        shown_at = time.monotonic()
        warned = False
        while True:
            sample = await meter.tick(performer.in_flight)
            if halt.status == "interrupted" and performer.is_busy() and not warned:
                warned = True
                self.progress.notify(
                    f"waiting up to {GRACE_S:g} s for the paid calls in flight; "
                    "Ctrl-C again leaves now"
                )
            if time.monotonic() - shown_at >= PROGRESS_EVERY_S:
                shown_at = time.monotonic()
                self.progress.update(self.keeper.attempts, ledger.spent_usd)
            if sample:
                with suppress(JournalFull):  # The next attempt's record will stop the run.
                    self.keeper.append("samples", sample | self._counts())

    def _end(self, halt: Halt, pools: list[Pool]) -> Ended:
        if unfinished := sum(pool.left_unfinished for pool in pools):
            halt.stop(f"failed calls left {unfinished:,} unfinished")
        ended = Ended(
            self.name,
            halt.status or "done",
            halt.reason,
            self.record.simulated,
            self.keeper.store.folder,
        )
        with suppress(JournalFull):
            self._write(ended.status, ended.reason)
        if ended.status == "done":
            self.keeper.forget_private()
        return ended

    def _note_model(self, model: Model) -> None:
        """An arm's own code may ask a model that its study does not name."""
        if self.record.models.get(model.name) != model:
            self.record.models[model.name] = model
            self.record.locate([model])
            self._write("running")

    def _note_simulated(self) -> None:
        """A base URL may point at `runner simulate`."""
        if not self.record.simulated:
            self.record.simulated = True
            self._write("running")
            self.progress.notify("the server is a simulator, so this run is marked as simulated")

    def _write(self, status: str, reason: str | None = None) -> None:
        self.record.write(self.keeper.journal, status, reason=reason, **self._counts())

    def _counts(self) -> dict[str, int]:
        return {
            "done": sum(lane.done for lane in self.lanes),
            "total": sum(lane.total for lane in self.lanes),
        }
