"""What a kind of work, such as a match or a study, gives to a run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol, cast

from db.database import Database
from runner.engine.lane import Lane
from runner.tables import Table
from specs.catalog import Catalog
from specs.model import Model

KINDS = {
    "match": "runner.work.matches",
    "study": "runner.work.studies",
    "positions": "runner.work.positions",
}


class Recorder(Protocol):
    def append(self, table: str, row: dict[str, Any]) -> None:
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


class Work(Protocol):
    """One match or one study."""

    @property
    def kind(self) -> str:
        """A key of `KINDS`."""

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

    def replay(self, start: Start) -> str:
        """A SQL condition on `_attempts` for the earlier attempts that `ask` returns again.

        It may use `$run`. It names this work's unfinished units, and the outcomes that stand.
        """


@dataclass(slots=True)
class Summary:
    """What is printed when a run ends."""

    tables: list[Table] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    missed_limit: bool = False


class Kind(Protocol):
    """A module named in `KINDS`."""

    def load(self, spec: dict[str, Any], folder: Path, catalog: Catalog) -> list[Work]:
        """Validate a job file's table, or a stored `spec()`. Paths are relative to `folder`."""

    def summarise(self, database: Database, run: str) -> Summary:
        """The results of all of the run's work of this kind."""


def kind(name: str) -> Kind:
    return cast(Kind, import_module(KINDS[name]))
