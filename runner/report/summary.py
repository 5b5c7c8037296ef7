"""What the terminal shows of a run: the few exhibits of its report that are marked for it."""

from collections.abc import Sequence
from dataclasses import replace

from db.store import Store
from runner.output.commands import command_line
from runner.output.document import Section
from runner.report import matches, operations
from runner.report import study as studies
from runner.report.source import StoreQueries
from runner.report.study import limits, sheet
from runner.report.study.reading import ReportedStudy, studies_of
from runner.runs.names import RunFacts, stored_runs

_STATES = {
    "running": "The run is still going",
    "stopped": "The run stopped early",
    "interrupted": "The run was interrupted",
}


def summarise(store: Store, run: str) -> Section:
    with store.database(run) as own:
        source = StoreQueries(own, {"run": run})
        row = stored_runs(own)[run]
        summary = state_of(row, source)
        summary.extend(matches.section(source, brief=True))
        for study in studies_of(own, run, brief=True):
            summary.extend(_named(study, studies.section(study)))
            if (
                row.status == "done"
                and not study.of_positions
                and len(study.contenders) > 1
                and study.plan["purpose"] != "cascade"
            ):
                which = ["--study", study.name] if study.named else []
                command = command_line("verdict", run, *which, store=store.folder)
                summary.next_steps.append(f"Can a cheaper arm replace a dearer one? Ask: {command}")
        summary.extend(operations.section(source, row, brief=True))
    return summary


def result_sheet(run: RunFacts, chosen: Sequence[ReportedStudy], *, slices: bool) -> Section:
    whole = state_of(run, chosen[0].source)
    for study in chosen:
        part = Section(notes=list(study.plan["notes"] or ()))
        part.add(*sheet.in_full(study, slices=slices))
        part.note(*sheet.gate_notes(study))
        limits.add(study, part, every_limit=True)
        whole.extend(_named(study, part))
    return whole


def state_of(run: RunFacts, source: StoreQueries) -> Section:
    """What to know of a run before reading any of its figures."""
    state = Section(simulated=run.simulated)
    if run.status in _STATES:
        why = f" ({run.reason.rstrip('.')})" if run.reason else ""
        state.problems.append(
            f"{_STATES[run.status]}{why}, with {run.done:,} of {run.total:,} done. "
            "These results are partial, and what finishes first is not a fair sample."
        )
    if run.kind == "log":
        [dropped] = source.rows("SELECT sum(records) AS n FROM _dropped WHERE run = $run")
        if dropped["n"]:
            state.problems.append(
                f"The service could not write {dropped['n']:,} records, which are missing here."
            )
    asked = """SELECT 1 FROM _attempts WHERE run = $run
        UNION ALL SELECT 1 FROM _reservations WHERE run = $run LIMIT 1"""
    if run.simulated and not source.rows(asked):
        state.asked_no_model = True
    elif (scale := run.time_scale or 1) != 1:
        state.warnings.append(
            f"The simulator ran {scale:,g} times faster than real, so these are not the times "
            "of real calls (--time-scale 1 is real)."
        )
    return state


def _named(study: ReportedStudy, part: Section) -> Section:
    """The terminal has no headings, so a table's title says which study it is of."""
    if study.of_positions:
        part.exhibits = [replace(each, title=each.title.lower()) for each in part.exhibits]
    if study.named or study.of_positions:
        part.exhibits = [
            replace(each, title=f"{study.name}: {each.title}") for each in part.exhibits
        ]
    if study.named:
        part.notes = [f"{study.name}: {note}" for note in part.notes]
    return part
