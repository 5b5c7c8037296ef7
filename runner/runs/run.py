"""A run's state, whether it is new, resumed or only estimated, and what a work gives to it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from types import MappingProxyType
from typing import ClassVar

import msgspec

from db.database import Database
from db.store import Store
from runner.engine.shared import Listener, Pauses
from runner.output.progress import ProgressDisplay
from runner.providers.batches import batch_size
from runner.providers.secrets import keys_at_hand
from runner.runs.halt import Halt
from runner.runs.keeping import RecordKeeper
from runner.runs.lane import Lane, Recorder, UnfinishedUnits
from runner.runs.ledger import Ledger
from runner.runs.names import StoredWork, find_run
from runner.runs.records import RunRecord, earlier_record
from runner.runs.replay import KnownOutcomes, carry_over, has_answers, load_reusable, recall
from runner.runs.settings import LaunchOptions, RunModels, Settings
from specs.answers import Answer
from specs.errors import UserError
from specs.files.study import DataSpec
from specs.model import Model

_PENDING = "SELECT true FROM batches WHERE run = $run AND state IN ('submitting', 'waiting')"


class Work(ABC):
    """One match, one study or one table to decide."""

    kind: ClassVar[str]
    """Its name in `work/jobs.py`. It is stored with the run."""
    name: str
    """Unique in the run."""
    models: tuple[str, ...]
    """The models known to be asked. Their keys and prices are checked before any call."""
    pinned_models: Mapping[str, Model] = MappingProxyType({})
    """The models that it brings with it, as a shipped folder does."""
    data: DataSpec = DataSpec()
    """Whether its cases are sensitive, and where they may go."""
    files: Sequence[Path] = ()
    """The paths that `write_files` writes."""

    @abstractmethod
    def spec(self) -> msgspec.Struct:
        """The request from which the kind's `load` rebuilds this work, from any folder."""

    @abstractmethod
    def identity(self) -> dict[str, str]:
        """What a resume may not change, by plain name: {"seed": "1", "prompts": a hash}."""

    @abstractmethod
    def check(self, models: Mapping[str, Model], *, simulated: bool) -> None:
        """Raise `UserError` if the work may not run. Nothing has been stored yet."""

    @abstractmethod
    def lanes(self, run: "Run") -> list[Lane]:
        """What is left to do."""

    @abstractmethod
    def replay(self, run: "Run") -> list[UnfinishedUnits]:
        """Where earlier calls are still needed."""

    async def recheck(self, run: "Run") -> list[str]:
        """Raise `UserError` if what `identity` cannot see has changed. Returns any warnings."""
        return []

    def write_files(self, database: Database, run: str) -> None:  # noqa: B027
        """Write the user's files, once every item is stored. Raise `UserError` if that fails."""

    def stored(self) -> StoredWork:
        spec = msgspec.to_builtins(self.spec())
        return StoredWork(self.kind, {key: spec[key] for key in spec if spec[key] is not None})


class Run(Listener):
    """It is checked, then begun, and then either rehearsed or carried out.

    While it is carried out it hears the engines, and keeps the store and the screen up to date.
    """

    # Set by `begin`.
    record: RunRecord
    memory: KnownOutcomes
    # Set by `go_live`.
    keeper: RecordKeeper
    ledger: Ledger

    def __init__(
        self, name: str, kind: str, works: Sequence[Work], settings: Settings, how: LaunchOptions
    ) -> None:
        self.name, self.kind, self.works = name, kind, works
        self.retry_errors, self.batches = how.retry_errors, how.batches
        self.dry_run = how.dry_run
        """Nothing is sent, and what is given to `journal` is dropped."""
        for work in works:
            if work.pinned_models:
                pinned = {**(settings.pinned or {}), **work.pinned_models}
                settings = msgspec.structs.replace(settings, pinned=pinned)
        self.models = RunModels(settings.catalog(), settings)
        self.progress = ProgressDisplay(name, simulated=settings.simulate, shown=how.progress)
        self.notes: list[str] = []
        """What a dry run has to say beside its estimate."""
        self.store: Store | None = None
        self.history: Database | None = None
        """The store's database, if the run has an earlier part."""
        self.journal: Recorder = Listener()
        self.lanes: list[Lane] = []
        self.halt = Halt()
        self.pauses = Pauses()
        self.is_held = False

    @property
    def settings(self) -> Settings:
        return self.models.settings

    @property
    def calls_real_models(self) -> bool:
        return not (self.settings.simulate or self.dry_run)

    def check(self) -> None:
        """Everything that can be refused before the store is touched."""
        settings, named = self.settings, self._named_models()
        for work in self.works:
            work.check(named, simulated=settings.simulate)
        if not (self.dry_run or settings.scheduler):
            self.models.check_keys(named.values())
        settings.check()
        if not settings.batch_api:
            return
        batched = {model.name for model in named.values() if batch_size(model)}
        if not batched:
            raise UserError(
                "--batch-api is for Anthropic's and OpenAI's models, and this run names none"
            )
        if any(work.kind == "match" and batched & set(work.models) for work in self.works):
            raise UserError("a game would wait hours for each move: play it without --batch-api")

    @contextmanager
    def begin(self, store: Store | None) -> Iterator[None]:
        """Join the run to its earlier part, if it has one. Nothing is written."""
        self.store, self.memory = store, KnownOutcomes()
        with closing(self.memory), ExitStack() as stack:
            earlier = None
            if store and store.has_run(self.name):
                database = stack.enter_context(store.database(self.name))
                if earlier := earlier_record(database, self.name):
                    self.history = database
            if store:
                self.models.settings = carry_over(self.settings, earlier, store, self._say)
                self.settings.check()
            self.record = self._new_record()
            if earlier:
                self.models.catalog.keep_layouts(earlier.models.values())
                self._go_on_from(earlier)
            if store and self.settings.reuse:
                self._reuse(store, self.settings.reuse)
            self._check_batches_approved()
            named = self._named_models()
            self.record.models.update(named)
            moves = [] if self.dry_run else self.record.locate(named.values())
            for move in moves:
                self._say(move)
            has_earlier_answers = self.history and has_answers(self.history, self.name)
            is_answered = self.settings.reuse or has_earlier_answers
            if is_answered and (moves or not self.record.simulated):
                self.memory.simulated = self.record.simulated
            yield

    async def recheck(self) -> None:
        for work in self.works if self.history else ():
            for warning in await work.recheck(self):
                self.progress.notify(f"Warning: {warning}")

    def open_lanes(self, journal: Recorder) -> None:
        """Find what is left to do, and what has been paid for towards it."""
        self.journal = journal
        self.append = journal.append  # type: ignore[method-assign]
        self.lanes = [lane for work in self.works for lane in work.lanes(self)]
        self.memory.shares_calls = any(lane.shares_calls for lane in self.lanes)
        if self.history:
            self.recall(self.history)

    def recall(self, database: Database) -> None:
        """Read the run's stored answers into its memory."""
        assert self.store
        unfinished = [each for work in self.works for each in work.replay(self)]
        recall(self.memory, database, self.name, unfinished, self.store.private_file(self.name))

    def go_live(self, keeper: RecordKeeper) -> None:
        self.keeper = keeper
        keeper.journal.hide(keys_at_hand(self.record.models.values()))
        self.open_lanes(keeper)
        self.ledger = Ledger(self.settings.budget, self.memory.spent_usd, self.halt, keeper)

    def batch_refusal(self, model: str, unit: str) -> str | None:
        """Why that unit's requests may not go to the model in a batch, if they may not."""
        for work in self.works:
            is_guarded = work.data.sensitive and not self.settings.simulate
            is_approved = model in work.data.approved_batches
            if is_guarded and not is_approved and unit.startswith(f"{work.name}/"):
                return (
                    f"{work.name} is sensitive, and {model}'s provider keeps a batch for up to "
                    f"30 days: add {model!r} to data.approved_batches, or give --no-batch-api"
                )
        return None

    def _check_batches_approved(self) -> None:
        if self.history and self.history.value(_PENDING, run=self.name):
            return  # What is out is collected first, and the run then stops.
        for work in self.works:
            for name in work.models:
                is_batched = self.models.is_batched(self.models.get(name))
                if is_batched and (refusal := self.batch_refusal(name, f"{work.name}/")):
                    raise UserError(refusal)

    def _named_models(self) -> dict[str, Model]:
        return {name: self.models.get(name) for work in self.works for name in work.models}

    def _new_record(self) -> RunRecord:
        identity = {f"{work.kind} {work.name}": work.identity() for work in self.works}
        if len(identity) < len(self.works):
            raise UserError("two matches or studies have the same name: give each its own `name`")
        works = [work.stored() for work in self.works]
        return RunRecord(self.kind, self.settings, works, identity, self.settings.simulate)

    def _go_on_from(self, earlier: RunRecord) -> None:
        assert self.history
        has_batches = bool(self.history.value(_PENDING, run=self.name))
        if has_batches and not self.settings.batch_api:
            raise UserError(
                f"run {self.name!r} has batches that are paid for: collect them first, with "
                "`runner resume` or with its --batches cancel"
            )
        self.record.go_on_from(earlier, self.name, self.models.catalog, has_batches=has_batches)
        for name in self.settings.stored_with_keys:
            self._say(f"Warning: this run has stored a key of {name}: replace it when the run ends")

    def _reuse(self, store: Store, source: str) -> None:
        # For an unknown name every run is read, so that the error can suggest one.
        runs = [source] if store.has_run(source) else store.run_names()
        with store.database(self.name, *runs) as database:
            if database.value(_PENDING, run=source):
                raise UserError(
                    f"run {source!r} has batches that are paid for, and --reuse would pay for "
                    "them again: collect them first, with `runner resume`"
                )
            self.memory.reusable = load_reusable(
                database, source, self.name, simulated=self.settings.simulate, notify=self._say
            )
            reused = RunRecord.stored(find_run(database, source)).models
        before = self._named_models()
        self.models.catalog.keep_layouts(reused.values())
        for name, model in self._named_models().items():
            if model.prompt_layout == "state-first" and model != before[name]:
                self._say(f"{name} keeps the prompts of run {source!r}, which cannot be cached")

    def _say(self, message: str) -> None:
        if self.dry_run:
            self.notes.append(message)
        else:
            self.progress.notify(message)

    @property
    def done(self) -> int:
        return sum(lane.done for lane in self.lanes)

    @property
    def total(self) -> int:
        return sum(lane.total for lane in self.lanes)

    @property
    def status(self) -> str:
        """How it ends, unless something halts it yet."""
        return self.halt.status or "done"

    @property
    def reason(self) -> str | None:
        return self.halt.reason and self.keeper.scrub(self.halt.reason)

    @property
    def has_files_to_write(self) -> bool:
        return not self.halt.status and any(work.files for work in self.works)

    def write(self, status: str, reason: str | None = None) -> None:
        self.record.write(self.keeper, status, self.done, self.total, reason)

    def show_progress(self) -> None:
        self.progress.update(self.keeper.attempts, self.ledger.spent_usd, self.keeper.unpriced)

    def say_state(self, state: str) -> None:
        """What the run is waiting for, if anything."""
        self.progress.state = state

    def keep_private(self, unit: str, key: str, answers: dict[str, Answer] | None) -> None:
        self.keeper.keep_private(unit, key, answers)

    def notify(self, message: str) -> None:
        self.progress.notify(self.keeper.scrub(message))

    def opened(self, model: Model) -> None:
        """An arm's own code may ask a model that its study does not name."""
        record = self.record
        if record.models.get(model.name) != model:
            record.models[model.name] = model
            record.locate([model])
            self.keeper.journal.hide(keys_at_hand([model]))
            self.write("running")

    def saw_simulator(self) -> None:
        if not self.record.simulated:
            self.record.simulated = True
            self.write("running")
            self.notify("the server is a simulator, so this run is marked as simulated")
