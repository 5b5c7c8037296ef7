"""A run while it is being carried out."""

from db.journal import Row
from runner.engine.shared import Listener
from runner.engine.timing import Pauses
from runner.runs.halt import Halt
from runner.runs.keeping import Keeper
from runner.runs.ledger import Ledger
from runner.runs.progress import Progress
from runner.runs.secrets import keys_at_hand
from runner.runs.start import Run
from specs.answers import Answer
from specs.model import Model


class LiveRun(Listener):
    """Hears the engine, or a cluster's engines, and keeps the store and the screen up to date."""

    def __init__(self, run: Run, keeper: Keeper, progress: Progress) -> None:
        self.run = run
        self.keeper = keeper
        self.halt = Halt()
        self.ledger = Ledger(run.settings.budget, run.memory.spent_usd, self.halt, keeper)
        self.pauses = Pauses()
        self.is_held = False
        self._progress = progress
        keeper.journal.hide(keys_at_hand(run.record.models.values()))

    @property
    def done(self) -> int:
        return sum(lane.done for lane in self.run.lanes)

    @property
    def total(self) -> int:
        return sum(lane.total for lane in self.run.lanes)

    def write(self, status: str, reason: str | None = None) -> None:
        self.run.record.write(self.keeper, status, self.done, self.total, reason)

    def show_progress(self) -> None:
        self._progress.update(self.keeper.attempts, self.ledger.spent_usd, self.keeper.unpriced)

    def say_state(self, state: str) -> None:
        """What the run is waiting for, if anything."""
        self._progress.state = state

    def append(self, table: str, row: Row) -> None:
        self.keeper.append(table, row)

    def keep_private(self, unit: str, key: str, answers: dict[str, Answer] | None) -> None:
        self.keeper.keep_private(unit, key, answers)

    def notify(self, message: str) -> None:
        self._progress.notify(self.keeper.scrub(message))

    def opened(self, model: Model) -> None:
        """An arm's own code may ask a model that its study does not name."""
        record = self.run.record
        if record.models.get(model.name) != model:
            record.models[model.name] = model
            record.locate([model])
            self.keeper.journal.hide(keys_at_hand([model]))
            self.write("running")

    def saw_simulator(self) -> None:
        if not self.run.record.simulated:
            self.run.record.simulated = True
            self.write("running")
            self.notify("the server is a simulator, so this run is marked as simulated")
