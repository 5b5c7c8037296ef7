"""What a kind of work, such as a match or a study, gives to a run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from db.database import Database
from db.journal import Row
from runner.runs.lane import Lane
from specs.model import Model


class Recorder(Protocol):
    def append(self, table: str, row: Row) -> None:
        """Add a row to the run's journal."""


@dataclass(frozen=True, slots=True)
class Start:
    """A run at the moment that it starts or resumes."""

    run: str
    journal: Recorder
    history: Database | None
    """The store, if the run has an earlier part."""
    simulated: bool
    retry_errors: bool
    dry_run: bool
    """Nothing is sent, and what is given to `journal` is dropped."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Unfinished:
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


class Work(Protocol):
    """One match or one study."""

    @property
    def kind(self) -> str:
        """match, study or positions. It is stored with the run."""

    @property
    def name(self) -> str:
        """Unique in the run."""

    @property
    def models(self) -> tuple[str, ...]:
        """The models known to be asked. Their keys and prices are checked before any call."""

    def spec(self) -> dict[str, Any]:
        """JSON from which the kind's `load` rebuilds this work, from any folder."""

    def identity(self) -> dict[str, str]:
        """What a resume may not change, by plain name: {"seed": "1", "prompts": a hash}."""

    def check(self, models: Mapping[str, Model], *, simulated: bool) -> None:
        """Raise `UserError` if the work may not run. Nothing has been stored yet."""

    def lanes(self, start: Start) -> list[Lane]:
        """What is left to do."""

    def replay(self, start: Start) -> list[Unfinished]:
        """Where earlier calls are still needed."""
