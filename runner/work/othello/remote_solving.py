"""Solves positions on Dask workers, which run a lost batch again by themselves."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass
from itertools import islice

from games import solver
from runner.runs.cluster.client import connect
from runner.work.othello.solving import Batch, Solved, solve_batch
from specs.extras import require

BATCHES_PER_THREAD = 4


@dataclass(frozen=True, slots=True)
class Workers:
    count: int | None
    scheduler: str | None

    def __call__(self, work: Iterable[Batch]) -> Generator[Solved, None, None]:
        if not self.scheduler:
            solver.load()  # Compiled once here, it is in the cache for every worker.
        with connect(self.count, self.scheduler) as client:
            futures = (client.submit(solve_batch, tuple(batch), pure=False) for batch in work)
            ahead = BATCHES_PER_THREAD * sum(client.nthreads().values())
            running = require("distributed", "cluster").as_completed(
                list(islice(futures, ahead)), loop=client.loop
            )
            for future in running:
                running.update(list(islice(futures, 1)))
                yield future.result()
