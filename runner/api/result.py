"""`Result`: one run, with every command that reads a run as a method."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

from runner.api.stored import StoredRun, run_facts, store_at
from runner.output.display import Displayable
from runner.output.document import Section
from specs.options import PathName

if TYPE_CHECKING:
    from runner.api import (
        calibration,
        comparing,
        drifting,
        exports,
        grading,
        judging,
        labels,
        reports,
        routing,
        sheets,
        shipping,
        verdicts,
    )


@dataclass(frozen=True, slots=True)
class _LazyMethod:
    """A method whose module is imported on first use, so that a run starts without them all."""

    module: str
    function: str

    def __get__(self, result: object, owner: type) -> Any:
        function = getattr(import_module(f"runner.api.{self.module}"), self.function)
        return function.__get__(result, owner)


@dataclass(frozen=True, repr=False)
class Result(StoredRun, Displayable):
    """A run in a store. It prints as its summary, and in its queries `$run` is its name."""

    _notes: Sequence[str] = field(default=(), compare=False)
    """What the command that made it adds to its summary."""

    if TYPE_CHECKING:
        calibrate = calibration.calibrate
        compare = comparing.compare
        errors = judging.errors
        judges = judging.judges
        route = routing.route
        verdict = verdicts.verdict
        add_labels = labels.add_labels
        drift = drifting.drift
        ship = shipping.ship
        export = exports.export_run
        grade = grading.grade
        report = reports.report_run
        sheet = sheets.sheet
    else:
        calibrate = _LazyMethod("calibration", "calibrate")
        compare = _LazyMethod("comparing", "compare")
        errors = _LazyMethod("judging", "errors")
        judges = _LazyMethod("judging", "judges")
        route = _LazyMethod("routing", "route")
        verdict = _LazyMethod("verdicts", "verdict")
        add_labels = _LazyMethod("labels", "add_labels")
        drift = _LazyMethod("drifting", "drift")
        ship = _LazyMethod("shipping", "ship")
        export = _LazyMethod("exports", "export_run")
        grade = _LazyMethod("grading", "grade")
        report = _LazyMethod("reports", "report_run")
        sheet = _LazyMethod("sheets", "sheet")

    @property
    def accuracy(self) -> list[dict[str, Any]]:
        """This run's rows of the view `accuracy`."""
        return self.sql("FROM accuracy WHERE run = $run ORDER BY ALL")

    @property
    def passed(self) -> bool:
        """Whether the run finished and met every declared limit."""
        return self.status == "done" and not self.summary().missed_check

    def summary(self) -> Section:
        return self._summary

    @cached_property
    def _summary(self) -> Section:
        from runner.report.summary import summarise

        section = summarise(store_at(self.store), self.run)
        section.notes += self._notes
        return section

    def _displayed(self) -> Section:
        ending = f": {self.reason}" if self.reason else f" is {self.status}."
        return replace(self.summary(), notes=[*self.summary().notes, f"Run {self.run}{ending}"])


def open_run(name: str | None = None, *, store: PathName | None = None) -> Result:
    """A run that is already in the store, by default the newest. It may still be going."""
    row = run_facts(opened := store_at(store), name)
    return Result(
        run=row.run,
        status=opened.true_status(row.run, row.status),
        reason=row.reason,
        simulated=row.simulated,
        store=opened.folder,
    )
