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


class Where(Enum):
    REPORT = auto()
    TERMINAL_TOO = auto()


Part: TypeAlias = Callable[[ReportedStudy, Section], None]
Parts: TypeAlias = dict[Part, Where]


def _on_use(module: str, function: str) -> Part:
    """For a part that loads NumPy, which the summary at the end of a run does not wait for."""

    def add(study: ReportedStudy, found: Section) -> None:
        getattr(import_module(f"{__name__}.{module}"), function)(study, found)

    return add


# In the order shown. A part that is not shown is not run, so the terminal pays only for its own.
OF_CASES: Parts = {
    _on_use("verdict", "opening"): Where.REPORT,
    findings.add: Where.REPORT,
    cautions.went_wrong: Where.TERMINAL_TOO,
    cautions.left_out: Where.TERMINAL_TOO,
    cautions.too_sure: Where.REPORT,
    cautions.no_better_than_guessing: Where.TERMINAL_TOO,
    live.add: Where.TERMINAL_TOO,
    at_work.add: Where.TERMINAL_TOO,
    live.review_queue: Where.TERMINAL_TOO,
    _on_use("verdict", "exhibits"): Where.REPORT,
    names.add: Where.REPORT,
    accuracy.overall: Where.TERMINAL_TOO,
    accuracy.other_measures: Where.TERMINAL_TOO,
    accuracy.comparisons: Where.TERMINAL_TOO,
    accuracy.by_slice: Where.REPORT,
    checks.stability: Where.TERMINAL_TOO,
    checks.fallbacks: Where.TERMINAL_TOO,
    checks.order_bias: Where.TERMINAL_TOO,
    checks.versions: Where.TERMINAL_TOO,
    sheet.gate: Where.TERMINAL_TOO,
    steps.add: Where.TERMINAL_TOO,
    own_tables.add: Where.TERMINAL_TOO,
    limits.add: Where.TERMINAL_TOO,
    _on_use("gating", "add"): Where.REPORT,
    _on_use("confusion", "add"): Where.REPORT,
    checks.label_agreement: Where.TERMINAL_TOO,
    sheet.details: Where.REPORT,
}
OF_POSITIONS: Parts = {
    findings.add: Where.REPORT,
    cautions.went_wrong: Where.TERMINAL_TOO,
    cautions.too_sure: Where.TERMINAL_TOO,
    positions.add: Where.TERMINAL_TOO,
    accuracy.by_slice: Where.REPORT,
    _on_use("gating", "add"): Where.REPORT,
    checks.stability: Where.REPORT,
    checks.order_bias: Where.REPORT,
    checks.versions: Where.REPORT,
}


def section(study: ReportedStudy) -> Section:
    found = Section(study.plan["title"] or f"Study {study.name}")
    found.note(*study.plan["notes"] or ())
    for add, where in (OF_POSITIONS if study.of_positions else OF_CASES).items():
        if where is Where.TERMINAL_TOO or not study.brief:
            add(study, found)
    if study.named:
        found.problems = [f"In {study.name}: {problem}" for problem in found.problems]
        found.warnings = [f"In {study.name}: {warning}" for warning in found.warnings]
    return found
