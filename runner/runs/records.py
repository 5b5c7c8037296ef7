"""A run's own record: its name, its state, and what a resume may not change."""

import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

import msgspec
import orjson

from db.database import Database
from db.journal import Journal
from db.store import Store
from runner.providers import provider_of
from runner.providers.catalog import Catalog
from runner.providers.entries import place_of_key
from runner.runs.lane import Recorder
from runner.runs.names import RunFacts, StoredWork, run_name, stored_runs
from runner.runs.settings import Settings
from runner.version import VERSION
from specs.errors import UserError
from specs.model import Model
from specs.text import mend_surrogates

SHORTEST_HASH_CHARS = 16


class RunRecord(msgspec.Struct):
    kind: str
    settings: Settings | None = None
    works: list[StoredWork] = []
    identity: dict[str, dict[str, str]] = {}
    simulated: bool = False
    models: dict[str, Model] = {}
    addresses: dict[str, str] = {}

    @classmethod
    def stored(cls, row: RunFacts) -> "RunRecord":
        if not row.settings or not row.stored_works:
            raise UserError(f"run {row.run!r} was not made by a runner job, so it cannot go on")
        return cls(
            kind=row.kind,
            settings=msgspec.json.decode(row.settings, type=Settings),
            works=row.stored_works,
            identity=orjson.loads(row.identity),
            models=msgspec.json.decode(row.models, type=dict[str, Model]),
            simulated=row.simulated,
            addresses=orjson.loads(row.addresses or "{}"),
        )

    def models_with_keys(self) -> tuple[str, ...]:
        """A resume hides a header's key as it stores it again, so its settings remember."""
        remembered = self.settings.stored_with_keys if self.settings else ()
        return tuple(
            name for name, model in self.models.items() if name in remembered or place_of_key(model)
        )

    def locate(self, models: Iterable[Model]) -> list[str]:
        """Note where each model is, and return a warning for each that has moved."""
        assert self.settings
        if self.settings.simulate or self.settings.scheduler:
            return []  # A cluster's workers have their own environment.
        moves = []
        for model in models:
            now = provider_of(model).address(model)
            if (was := self.addresses.get(model.name, now)) != now:
                moves.append(f"Warning: {model.name} was at {was} in this run, and is now at {now}")
            self.addresses[model.name] = now
        return moves

    def write(
        self, journal: Recorder, status: str, done: int, total: int, reason: str | None = None
    ) -> None:
        row = RunRow(
            recorded_at=datetime.now(UTC),
            status=status,
            reason=reason,
            time_scale=self.settings.scale if self.settings else 1.0,
            done=done,
            total=total,
            command=_command(),
            runner_version=VERSION,
            **msgspec.structs.asdict(self),
        )
        journal.append("runs", row)

    def go_on_from(
        self, earlier: "RunRecord", run: str, catalog: Catalog, *, has_batches: bool
    ) -> None:
        """Take over what it knew, but refuse to mix results that were obtained another way."""
        changes = list(self._changes(earlier, catalog))
        if changes and has_batches:
            raise UserError(
                f"run {run!r} cannot go on, because {'; '.join(changes)}. It has batches that are "
                "paid for: undo that change until they are collected or cancelled"
            )
        if changes:
            raise UserError(
                f"run {run!r} cannot go on, because {'; '.join(changes)}. Undo that, or start a "
                f"run under another name (--reuse {shlex.quote(run)} keeps its paid answers)"
            )
        self.kind, self.models = earlier.kind, earlier.models
        self.simulated, self.addresses = earlier.simulated, earlier.addresses

    def _changes(self, earlier: "RunRecord", catalog: Catalog) -> Iterator[str]:
        assert self.settings
        assert earlier.settings
        if self.settings.simulate != earlier.settings.simulate:
            yield f"it was {'' if earlier.settings.simulate else 'not '}simulated"
        elif self.settings.scale != earlier.settings.scale:
            yield f"its --time-scale was {earlier.settings.scale:g}"
        for work, before in earlier.identity.items():
            if work not in self.identity:
                yield f"its {work} is missing"
                continue
            for name, was in before.items():
                now = self.identity[work].get(name)
                if now is None:
                    yield f"the {name} of {work} is missing"
                elif now != was and max(len(was), len(now)) < SHORTEST_HASH_CHARS:
                    yield f"the {name} of {work} changed from {was} to {now}"
                elif now != was:
                    yield f"the {name} of {work} changed"
        with_keys = earlier.models_with_keys()
        for name, model in earlier.models.items():
            current = catalog.get(name) if name in catalog else model
            for setting in (
                "provider",
                "id",
                "options",
                "max_output_tokens",
                "max_questions",
                "prompt_layout",
            ):
                was, now = getattr(model, setting), getattr(current, setting)
                if now != was and setting == "options" and name in with_keys:
                    yield f"the options of {name} changed"
                elif now != was:
                    yield f"the {setting} of {name} changed from {was} to {now}"


class RunRow(RunRecord, kw_only=True):
    """A row of `runs`."""

    recorded_at: datetime
    status: str
    reason: str | None
    time_scale: float
    done: int
    total: int
    command: str
    runner_version: str


def earlier_record(database: Database, run: str) -> RunRecord | None:
    earlier = stored_runs(database).get(run)
    return RunRecord.stored(earlier) if earlier else None


@contextmanager
def imported_run(store: Store, name: str | None, *, total: int) -> Iterator[Journal]:
    """A new run for records made elsewhere. Check them first: what is appended stays."""
    run = run_name(name, "import")
    with store.lock(run):
        if store.has_run(run):
            raise UserError(f"there is already a run {run!r}: choose another name")
        record = RunRecord("import")
        with store.journal(run) as journal:
            record.write(journal, "running", 0, total)
            yield journal
            record.write(journal, "done", total, total)
    store.tidy()


def _command() -> str:
    if sys.argv[0].endswith(("runner", "runner/__main__.py")):
        words = ["runner", *sys.argv[1:]]
    else:
        words = ["python", *sys.argv]
    return mend_surrogates(shlex.join(words))
