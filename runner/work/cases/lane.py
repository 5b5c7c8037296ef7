"""The one lane of cases: it stores each case once, and gives an arm what it has left to decide."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Generic, TypeAlias, TypeVar

from db.schema import literal
from runner.runs.lane import Item, Lane, Task, UnfinishedUnits
from runner.runs.run import Run
from runner.work.cases.rows import CaseRow

CaseT = TypeVar("CaseT")
ItemT = TypeVar("ItemT", bound=Item)
ItemOf: TypeAlias = Callable[[CaseT, int, int, int], ItemT]
"""Makes an item from a case, its position, the repeat and the revision."""

FAILED = "error IS NOT NULL"
"""The decisions that `--retry-errors` makes again, unless a work has a narrower condition."""
_STORED_TOGETHER = 32
"""Rows that are made one after another take less time than one between each two calls."""


@dataclass(slots=True)
class ArmProgress:
    arm: str
    repeats: int
    done: bytearray
    """A byte for each case and repeat."""
    revisions: dict[int, int] = field(default_factory=dict)
    """The revision of each decision that is being made again."""


class CaseLanes(Generic[CaseT]):
    """The lanes of one study. Whichever first reaches a case stores it."""

    def __init__(
        self,
        run: Run,
        study: str,
        *,
        count: int,
        read: Callable[[], Iterable[CaseT]],
        row_of: Callable[[CaseT, int], CaseRow],
        asked_again: str = FAILED,
    ) -> None:
        """`read` gives the `count` cases, in the same order each time."""
        self._run, self._study, self._count = run, study, count
        self._read, self._row_of = read, row_of
        self._asked_again = asked_again if run.retry_errors else "false"
        self._stored = 0
        if run.dry_run:
            self._stored = count
        elif run.history:
            counted = "SELECT count(*) FROM _cases WHERE run = $run AND study = $study"
            self._stored = run.history.value(counted, run=run.name, study=study)

    def lane(
        self,
        progress: ArmProgress,
        task: Task,
        item_of: ItemOf[CaseT, ItemT],
        *,
        models: tuple[str, ...],
        shares_calls: bool,
    ) -> Lane:
        """The task returns its error, if it has one."""
        return Lane(
            f"{self._study}: {progress.arm}",
            task,
            self.items(progress, item_of),
            total=len(progress.done),
            done=progress.done.count(1),
            models=models,
            shares_calls=shares_calls,
            error_of=lambda error: error,
        )

    def progress(self, arm: str, repeats: int, *, afresh: bool = False) -> ArmProgress:
        """`afresh` leaves every case to do, whatever was decided before."""
        progress = ArmProgress(arm, repeats, bytearray(self._count * repeats))
        if self._run.history is None:
            return progress
        decided = f"""
            SELECT position * $repeats + repeat - 1, revision, {self._asked_again}
            FROM _standing_decisions
            WHERE run = $run AND study = $study AND arm = $arm AND repeat <= $repeats"""
        for slot, revision, again in self._run.history.stream(
            decided, run=self._run.name, study=self._study, arm=arm, repeats=repeats
        ):
            if again or afresh:
                progress.revisions[slot] = revision + 1
            else:
                progress.done[slot] = 1
        return progress

    def items(
        self,
        progress: ArmProgress,
        item_of: ItemOf[CaseT, ItemT],
        wanted: Sequence[int] | None = None,
    ) -> Iterator[ItemT]:
        """What is left to do. `wanted` has a flag for each case, and None is all of them."""
        repeats, done, revisions = progress.repeats, progress.done, progress.revisions
        if 0 not in done and self._stored >= self._count:
            return
        for position, case in self._read_and_store():
            if wanted is not None and not wanted[position]:
                continue
            for repeat in range(1, repeats + 1):
                if not done[slot := position * repeats + repeat - 1]:
                    yield item_of(case, position, repeat, revisions.get(slot, 0))

    def _read_and_store(self) -> Iterator[tuple[int, CaseT]]:
        cases = enumerate(self._read())
        while batch := list(islice(cases, _STORED_TOGETHER)):
            for position, case in batch:
                if position >= self._stored:
                    self._run.journal.append("cases", self._row_of(case, position))
                    self._stored = position + 1
            yield from batch


def unfinished(
    run: Run,
    study: str,
    arm: str,
    *,
    models: tuple[str, ...] | None,
    asked_again: str = FAILED,
    afresh: bool = False,
) -> UnfinishedUnits:
    """Where an arm still needs its earlier calls. None for `models` is any model."""
    decided = f"""SELECT study || '/' || case_id || '#' || repeat FROM _standing_decisions
        WHERE run = $run AND study = {literal(study)} AND arm = {literal(arm)}"""
    retried = f"{decided} AND {asked_again}" if run.retry_errors else None
    return UnfinishedUnits(
        prefix=f"{study}/",
        finished=None if afresh else decided,
        retried=retried,
        models=models,
    )
