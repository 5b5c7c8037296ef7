"""Solving many positions on every core, or on Dask workers."""

import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import TypeAlias

from games import solver
from games.rules import Position
from specs.extras import require
from specs.machine import cores

PositionBatch: TypeAlias = Sequence[Position]
Solved: TypeAlias = list[tuple[Position, dict[int, int]]]
SolverPool: TypeAlias = Callable[[Iterable[PositionBatch]], Generator[Solved, None, None]]
"""Runs `solve_batch` on each batch, and yields the results in any order. Closing it stops it."""

_GROWTH_PER_EMPTY = 2.7
_BATCH_EFFORT = _GROWTH_PER_EMPTY**16
"""Some hundredths of a second: little is lost to a kill, and little spent on handing over."""
_LEAST_EFFORT = _BATCH_EFFORT / 200
_BATCHES_PER_THREAD = 4
_STATUS_EVERY_S = 30


def solve_batch(batch: PositionBatch, stop: solver.Stop | None = None) -> Solved:
    """The unit of work: pure and picklable, as are its argument and its result."""
    return [(position, solver.move_scores(position, stop)) for position in batch]


def batches(positions: Iterable[Position]) -> Iterator[PositionBatch]:
    """The positions in order, in batches of about equal effort."""
    batch: list[Position] = []
    effort = 0.0
    for position in positions:
        batch.append(position)
        effort += max(_GROWTH_PER_EMPTY**position.empties, _LEAST_EFFORT)
        if effort >= _BATCH_EFFORT:
            yield batch
            batch, effort = [], 0.0
    if batch:
        yield batch


@dataclass(frozen=True, slots=True)
class ThreadedSolverPool:
    """The `SolverPool` of this process. The solver releases the GIL."""

    count: int | None = None

    def __call__(self, work: Iterable[PositionBatch]) -> Generator[Solved, None, None]:
        solver.load()
        count = self.count or cores()
        stop, waiting = solver.Stop(), iter(work)
        running: set[Future[Solved]] = set()
        with ThreadPoolExecutor(count, "solver") as threads:
            try:
                while True:
                    for batch in islice(waiting, _BATCHES_PER_THREAD * count - len(running)):
                        running.add(threads.submit(solve_batch, batch, stop))
                    if not running:
                        return
                    ended, running = wait(running, return_when=FIRST_COMPLETED)
                    yield from (future.result() for future in ended)
            finally:
                stop.set()


@dataclass(frozen=True, slots=True)
class DaskWorkers:
    """The `SolverPool` of a cluster, which runs a lost batch again by itself."""

    count: int | None
    scheduler: str | None

    def __call__(self, work: Iterable[PositionBatch]) -> Generator[Solved, None, None]:
        from runner.runs.cluster.client import connect

        if not self.scheduler:
            solver.load()  # Compiled once here, it is in the cache for every worker.
        with connect(self.count, self.scheduler) as client:
            futures = (client.submit(solve_batch, tuple(batch), pure=False) for batch in work)
            ahead = _BATCHES_PER_THREAD * sum(client.nthreads().values())
            running = require("distributed", "cluster").as_completed(
                list(islice(futures, ahead)), loop=client.loop
            )
            for future in running:
                running.update(list(islice(futures, 1)))
                yield future.result()


def solve(
    positions: Iterable[Position], total: int, pool: SolverPool, keep: Callable[[Solved], None]
) -> None:
    """Hand each solved batch to `keep`, under a progress bar, or status lines in a log."""
    from tqdm import tqdm

    done, reported_at = 0, time.monotonic()
    with (
        closing(pool(batches(positions))) as results,
        tqdm(desc="solving", total=total, unit=" positions", smoothing=0, disable=None) as bar,
    ):
        for solved in results:
            keep(solved)
            done += len(solved)
            bar.update(len(solved))
            if bar.disable and time.monotonic() - reported_at > _STATUS_EVERY_S:
                print(f"solving: {done:,} of {total:,} positions", file=sys.stderr)
                reported_at = time.monotonic()
