"""Puts a report together: for each run, what went wrong, the finding and the sections."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import TypeAlias

from db.database import Database
from db.schema import qualified
from runner.analysis.finishing import resume_flags
from runner.analysis.verdict import Verdict
from runner.output.charts import MOST_INTERVALS, MOST_SERIES, Intervals, Lines
from runner.output.document import Chapter, Document, Exhibit, Finding, Section, sentences
from runner.report import conditions, matches, operations, samples
from runner.report import study as studies
from runner.report.samples import PageAllowance
from runner.report.source import StoreQueries
from runner.report.study.reading import ReportedStudy, studies_of
from runner.report.summary import state_of
from runner.runs.names import RunFacts

MOST_ROWS = 200
MOST_TERMS = 14


VerdictOf: TypeAlias = Callable[[str, str], Verdict | str]
"""Gives the verdict on a run's study, or else the reason why there is none."""


def build(
    database: Database,
    runs: Sequence[RunFacts],
    *,
    room: PageAllowance | None,
    verdict_of: VerdictOf,
) -> Document:
    """`runs` are rows of that view. With `room`, games and cases are embedded for a page."""
    if room:
        room = replace(room, page_bytes=room.page_bytes // max(1, _browsable(database, runs)))
    # Each query reuses the memory of the last, which is slow to get from the system anew.
    for setting in ("allocator_flush_threshold", "allocator_bulk_deallocation_flush_threshold"):
        database.execute(f"SET {setting} = '128MB'")
    with database.holding("_graded"):
        chapters = [_chapter(database, run, room, verdict_of) for run in runs]
    return Document(chapters, datetime.now(UTC))


def _browsable(database: Database, runs: Sequence[RunFacts]) -> int:
    count: int = database.value(
        """SELECT count(*) FROM (
            SELECT DISTINCT run, NULL FROM _matches UNION ALL SELECT run, study FROM _study_plans
        ) WHERE list_contains($runs, run)""",
        runs=[run.run for run in runs],
    )
    return count


def _chapter(
    database: Database, run: RunFacts, room: PageAllowance | None, verdict_of: VerdictOf
) -> Chapter:
    source = StoreQueries(database, {"run": run.run})
    sections: list[Section] = []
    played = matches.section(source, brief=False)
    if played.exhibits:
        played.browser = samples.games(source, room) if room else None
        sections.append(played)
    for study in (read := studies_of(database, run.run, brief=False)):
        study.verdict = None if study.of_positions else verdict_of(study.run, study.name)
        section = studies.section(study)
        section.browser = samples.cases(study.source, study.plan, room) if room else None
        sections.append(section)
    calls = operations.section(source, run, brief=False)
    if calls.exhibits:
        sections.append(calls)
    sections.append(conditions.section(source, run))
    state = "a service's log" if run.kind == "log" else run.status
    byline = f"Started {run.started_at:%Y-%m-%d %H:%M} UTC; {state}."
    whole = Chapter(run=run.run, byline=byline, sections=sections)
    whole.extend(state_of(run, source))
    if run.kind == "import":
        whole.warnings.append("The records were imported: their conditions are not known here.")
    for section in sections:
        section.exhibits = [
            replace(_shortened(each), sql=qualified(each.sql)) for each in section.exhibits
        ]
        whole.extend(section)
    if mending := _mending_step(source, run, read):
        whole.next_steps.insert(0, mending)
    findings = whole.findings or [Finding("This run has no results.")]
    return replace(whole, findings=findings, terms=_terms_used(whole))


def _mending_step(
    source: StoreQueries, run: RunFacts, studies: Sequence[ReportedStudy]
) -> str | None:
    """What to do first about a run that stopped or had failures."""
    if run.kind in ("import", "log"):
        return None
    if run.status in ("stopped", "interrupted"):
        budget = resume_flags(source.database, run.run)
        how = " with a higher budget" if budget else ""
        return f"Next, finish the run{how}: {source.command('resume', run.run, *budget)}"
    if run.status == "done" and any(each.can_retry for each in studies):
        retry = source.command("resume", run.run, "--retry-errors")
        return f"Next, ask the failed cases again: {retry}"
    return None


def _terms_used(whole: Section) -> dict[str, str]:
    """The names on the first screen, with their meanings, in the order that a reader meets them."""
    claims = [each.claim for each in whole.findings]
    text = " ".join([*claims, *whole.problems, *(each.evidence for each in whole.findings)])
    found = {
        name: re.search(rf"(?<![\w-]){re.escape(name)}s?(?![\w-])", text) for name in whole.terms
    }
    places = {name: match.start() for name, match in found.items() if match}
    return {name: whole.terms[name] for name in sorted(places, key=places.__getitem__)[:MOST_TERMS]}


def _shortened(exhibit: Exhibit) -> Exhibit:
    """The exhibit, cut to what a page has room for."""
    table, chart = exhibit.table, exhibit.chart
    if table and len(rows := list(table.rows)) > MOST_ROWS:
        cut = f"These are the first {MOST_ROWS} rows. The SQL gives them all."
        exhibit = replace(exhibit, table=replace(table, rows=rows[:MOST_ROWS]), cut=cut)
    if isinstance(chart, Intervals) and len(chart.rows) > MOST_INTERVALS:
        cut = f"The chart has the first {MOST_INTERVALS} rows."
        chart = replace(chart, rows=chart.rows[:MOST_INTERVALS])
    elif isinstance(chart, Lines) and len(chart.series) > MOST_SERIES:
        cut = f"The chart has the first {MOST_SERIES} of {len(chart.series)}."
        chart = replace(chart, series=chart.series[:MOST_SERIES])
    else:
        return exhibit
    return replace(exhibit, chart=chart, chart_note=sentences(exhibit.chart_note, cut))
