"""The section on one study of labelled cases or Othello positions."""

from collections.abc import Callable
from enum import Enum, auto
from importlib import import_module
from typing import TypeAlias

from runner.output.document import Section
from runner.report.study import (
    accuracy,
    at_work,
    cautions,
    checks,
    findings,
    limits,
    live,
    names,
    own_tables,
    positions,
    sheet,
    steps,
)
from runner.report.study.reading import ReportedStudy


class ShownIn(Enum):
    REPORT = auto()
    TERMINAL_TOO = auto()


Part: TypeAlias = Callable[[ReportedStudy, Section], None]
Parts: TypeAlias = dict[Part, ShownIn]


def _on_use(module: str, function: str) -> Part:
    """For a part that loads NumPy, which the summary at the end of a run does not wait for."""

    def add(study: ReportedStudy, found: Section) -> None:
        getattr(import_module(f"{__name__}.{module}"), function)(study, found)

    return add


# In the order shown. A part that is not shown is not run, so the terminal pays only for its own.
OF_CASES: Parts = {
    _on_use("verdict", "opening"): ShownIn.REPORT,
    findings.add: ShownIn.REPORT,
    cautions.went_wrong: ShownIn.TERMINAL_TOO,
    cautions.left_out: ShownIn.TERMINAL_TOO,
    cautions.too_sure: ShownIn.REPORT,
    cautions.no_better_than_guessing: ShownIn.TERMINAL_TOO,
    live.add: ShownIn.TERMINAL_TOO,
    at_work.add: ShownIn.TERMINAL_TOO,
    live.review_queue: ShownIn.TERMINAL_TOO,
    _on_use("verdict", "exhibits"): ShownIn.REPORT,
    names.add: ShownIn.REPORT,
    accuracy.overall: ShownIn.TERMINAL_TOO,
    accuracy.other_measures: ShownIn.TERMINAL_TOO,
    accuracy.comparisons: ShownIn.TERMINAL_TOO,
    accuracy.by_slice: ShownIn.REPORT,
    checks.stability: ShownIn.TERMINAL_TOO,
    checks.fallbacks: ShownIn.TERMINAL_TOO,
    checks.order_bias: ShownIn.TERMINAL_TOO,
    checks.versions: ShownIn.TERMINAL_TOO,
    sheet.gate: ShownIn.TERMINAL_TOO,
    steps.add: ShownIn.TERMINAL_TOO,
    own_tables.add: ShownIn.TERMINAL_TOO,
    limits.add: ShownIn.TERMINAL_TOO,
    _on_use("gating", "add"): ShownIn.REPORT,
    _on_use("confusion", "add"): ShownIn.REPORT,
    checks.label_agreement: ShownIn.TERMINAL_TOO,
    sheet.details: ShownIn.REPORT,
}
OF_POSITIONS: Parts = {
    findings.add: ShownIn.REPORT,
    cautions.went_wrong: ShownIn.TERMINAL_TOO,
    cautions.too_sure: ShownIn.TERMINAL_TOO,
    positions.add: ShownIn.TERMINAL_TOO,
    accuracy.by_slice: ShownIn.REPORT,
    _on_use("gating", "add"): ShownIn.REPORT,
    checks.stability: ShownIn.REPORT,
    checks.order_bias: ShownIn.REPORT,
    checks.versions: ShownIn.REPORT,
}


def section(study: ReportedStudy) -> Section:
    found = Section(study.plan["title"] or f"Study {study.name}")
    found.note(*study.plan["notes"] or ())
    for add, where in (OF_POSITIONS if study.of_positions else OF_CASES).items():
        if where is ShownIn.TERMINAL_TOO or not study.brief:
            add(study, found)
    if study.named:
        found.problems = [f"In {study.name}: {problem}" for problem in found.problems]
        found.warnings = [f"In {study.name}: {warning}" for warning in found.warnings]
    return found
