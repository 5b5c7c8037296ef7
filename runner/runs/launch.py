"""The one way to start a run, whether it is new, resumed or only estimated."""

import asyncio
import shutil
import time
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

import anyio

from db.errors import StoreError
from db.journal import JournalFull
from db.store import Store
from runner.engine.loop import EventLoop, LagMeter
from runner.runs import tuning
from runner.runs.estimate import RehearsalEstimate, rehearse
from runner.runs.halt import GRACE_S, halt_on_signals
from runner.runs.keeping import RecordKeeper
from runner.runs.names import note_store, run_name
from runner.runs.run import Run, Work
from runner.runs.settings import LaunchOptions, Settings
from runner.runs.workers import Performer, Pool, perform_here, run_pools, simulator
from specs.errors import UserError
from specs.machine import give_back_memory
from specs.safeguards import note_sending

PROGRESS_EVERY_S = 0.2
STORE_GONE = "the store was deleted or moved under the run, so nothing more was sent"


@dataclass(frozen=True, kw_only=True)
class RunEnding:
    run: str
    status: str
    reason: str | None
    simulated: bool
    store: Path


def start_run(
    works: Sequence[Work], settings: Settings, how: LaunchOptions, *, kind: str
) -> RunEnding | RehearsalEstimate:
    """Do what is left of the works. A name that the store knows goes on with that run."""
    run = Run(run_name(how.run, kind), kind, works, settings, how)
    folder = Path(how.store) if how.store else None
    try:
        note_store(existing := Store(folder, create=False))
    except StoreError:
        if how.dry_run and settings.reuse:
            raise
        existing = None
    run.check()
    if how.dry_run:
        return rehearse(run, existing)
    store = existing or Store(folder)
    with store.lock(run.name), run.begin(store):
        _carry_out(run, store)
        if run.has_files_to_write:
            _write_files(run, store)
    if run.status == "done":
        run.keeper.forget_private()
        shutil.rmtree(store.simulated_batches(run.name), ignore_errors=True)
    if run.status != "interrupted" and run.reason != STORE_GONE:
        store.tidy()
    return RunEnding(
        run=run.name,
        status=run.status,
        reason=run.reason,
        simulated=run.record.simulated,
        store=store.folder,
    )


def _carry_out(run: Run, store: Store) -> None:
    with ExitStack() as stack:
        loop = stack.enter_context(closing(EventLoop()))
        loop.run(run.recheck)
        run.go_live(stack.enter_context(RecordKeeper(store, run.name)))
        stack.enter_context(halt_on_signals(run.halt))
        run.write("running")
        # A cluster's workers cannot reach this machine's loopback, so each starts its own.
        if run.settings.simulate and not run.settings.scheduler:
            batches = store.simulated_batches(run.name) if run.settings.batch_api else None
            run.models.simulator_url = stack.enter_context(simulator(run.settings, batches))
        run.progress.start(run.lanes)
        stack.callback(run.progress.close)
        try:
            with closing(loop):
                pools = loop.run(lambda: _work(run))
        finally:
            if run.keeper.attempts or run.settings.batch_api:
                note_sending()
        _end(run, pools)
    for pool in pools:
        if pool.crash:
            raise pool.crash


def _write_files(run: Run, store: Store) -> None:
    """The run is not done until they are there. Every answer is stored, so a resume only writes."""
    give_back_memory()
    store.tidy()
    try:
        with store.database(run.name) as database:
            for work in run.works:
                work.write_files(database, run.name)
    except UserError as error:
        run.halt.stop(str(error))
    with run.keeper.journal, suppress(JournalFull):
        run.write(run.status, run.reason)


async def _work(run: Run) -> list[Pool]:
    halt = run.halt
    async with _open_performer(run) as performer, anyio.create_task_group() as group:
        pools = [performer.pool(lane) for lane in run.lanes]

        def wake() -> None:
            for pool in pools:
                pool.wake()

        group.start_soon(_watch, run, performer)
        group.start_soon(performer.tend, wake)
        await run_pools(pools, halt, performer)
        group.cancel_scope.cancel()
    for pool in pools:
        if pool.exhausted and not pool.left_unfinished and not halt.status:
            pool.lane.total = pool.lane.done  # A match may be decided early.
    run.show_progress()
    return pools


def _open_performer(run: Run) -> AbstractAsyncContextManager[Performer]:
    if run.settings.is_distributed:
        from runner.runs.cluster.coordinator import coordinate

        return coordinate(run)
    if run.settings.batch_api:
        from runner.runs.batches.rounds import perform_in_rounds

        return perform_in_rounds(run)
    return perform_here(run)


async def _watch(run: Run, performer: Performer) -> None:
    meter, halt = LagMeter(run.pauses), run.halt
    shown_at = time.monotonic()
    warned = False
    while True:
        halt.loop_turned_at = time.monotonic()
        if performer.rest_s:
            await asyncio.sleep(performer.rest_s)
        sample = await meter.tick(performer.in_flight)
        if halt.status == "interrupted" and performer.is_busy() and not warned:
            warned = True
            run.notify(
                f"waiting up to {GRACE_S:g} s for the paid calls in flight; Ctrl-C again leaves now"
            )
        try:
            if time.monotonic() - shown_at >= PROGRESS_EVERY_S:
                shown_at = time.monotonic()
                run.show_progress()
                _heed_the_store(run, performer)
            if sample:
                sample.done, sample.total = run.done, run.total
                run.append("samples", sample)
        except JournalFull as error:
            halt.stop_for_space(error)


def _heed_the_store(run: Run, performer: Performer) -> None:
    if run.keeper.journal.is_deleted():
        run.halt.stop(STORE_GONE)
        return
    run.keeper.flush()
    for change in tuning.received(run.keeper.store, run.name):
        tuning.obey(run, change)
        assert run.record.settings
        performer.retune(run.record.settings, is_held=run.is_held)


def _end(run: Run, pools: list[Pool]) -> None:
    halt, keeper = run.halt, run.keeper
    try:
        keeper.flush()
    except JournalFull as error:
        halt.stop_for_space(error)
    if keeper.journal.is_deleted() or not keeper.store.data_folder.exists():
        halt.status, halt.reason = "stopped", STORE_GONE
    if unfinished := sum(pool.left_unfinished for pool in pools):
        halt.stop(f"failed calls left {unfinished:,} unfinished")
    with suppress(JournalFull):
        run.write("running" if run.has_files_to_write else run.status, run.reason)
