"""What the engine runs: lanes of items, each lane with its own workers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from db.journal import Row
from specs.context import Context


class Recorder(Protocol):
    def append(self, table: str, row: Row) -> None:
        """Add a row to the run's journal."""


class Item(Protocol):
    """One game, or one repeat of one case. It must be picklable."""

    @property
    def unit(self) -> str:
        """Unique in the run, except that arms which may share calls give the same unit."""


class Session(Protocol):
    """A task's access to the models and the journal."""

    def context(
        self,
        unit: str,
        arm: str,
        *,
        sensitive: bool = False,
        hash_key: bytes = b"",
        stored_state: bytes = b"",
    ) -> Context:
        """A fresh context. A sensitive one keeps requests and free text out of the store.

        With a `hash_key`, a guess at a request cannot be confirmed from its stored hash.
        `stored_state` is the unit's state as `cases` has it, which requests need not repeat.
        """

    def append(self, table: str, row: Row) -> None:
        """Append a row to the run's journal. `run` is filled in."""


class Task(Protocol):
    """Performs items. It must be picklable, so that worker processes can run it too."""

    async def __call__(self, session: Session, item: Any) -> Any:
        """Perform one item, and record its result as one row, so that it is there whole or not."""


@dataclass(slots=True)
class Lane:
    """One match, or one arm of a study: a progress bar and a pool of workers."""

    name: str
    task: Task
    items: Iterator[Item | None]
    """What is left to do, made lazily. None means nothing more until another item ends."""
    total: int
    done: int = 0
    models: tuple[str, ...] = ()
    """The models known to be asked, which size the pool."""
    workers: int | None = None
    """A cap on the items in flight."""
    local_workers: int | None = None
    """The items in flight that fill its own batches, where it asks no model."""
    shares_calls: bool = False
    """Whether other lanes have items with the same units."""
    on_result: Callable[[Any, Any], bool] | None = None
    """Given each item and the task's result. False marks the item as left for a resume."""
    error_of: Callable[[Any], str | None] | None = None
    """Given the task's result: what went wrong, if anything did."""
    state: str = ""
    """What it is doing, where the count does not say."""
    under_way: int = 0
    errors: int = 0
    """The items that have failed since this process took up the lane."""


@dataclass(frozen=True, slots=True, kw_only=True)
class UnfinishedUnits:
    """Units that have no result yet, for which `ask` returns what it returned before.

    The queries give units, from the work's own tables. They may use `$run`.
    """

    prefix: str
    """What the units begin with."""
    finished: str | None = None
    """A query for those that have a result, and so are left out."""
    retried: str | None = None
    """A query for finished ones that are done again. Only their successful calls stand."""
    models: tuple[str, ...] | None = None
    """None is any model."""
    failures_stand: bool = True
    """Whether a call that got no reply from the model stays failed, or is sent again."""
