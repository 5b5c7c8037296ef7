"""Puts a report together: for each run, the finding, the warnings and the sections."""

from collections.abc import Sequence
from datetime import UTC, datetime

from db.database import Database
from runner.analysis.study_results import studies_of
from runner.report import conditions, matches, operations, samples, studies
from runner.report.document import Chapter, Finding, Report, Section
from runner.report.source import Row, Source

_STATES = {
    "running": "The run is still going",
    "stopped": "The run stopped early",
    "interrupted": "The run was interrupted",
}


def build(database: Database, runs: Sequence[Row], *, browsers: bool) -> Report:
    """`runs` are rows of that view. `browsers` embeds games and cases, for a page to show."""
    page_bytes = samples.MOST_PAGE_BYTES // max(1, _browsable(database, runs)) if browsers else 0
    return Report([_chapter(database, run, page_bytes) for run in runs], datetime.now(UTC))


def _browsable(database: Database, runs: Sequence[Row]) -> int:
    count: int = database.value(
        """SELECT count(*) FROM (
            SELECT DISTINCT run, NULL FROM _matches UNION ALL SELECT run, study FROM _study_plans
        ) WHERE list_contains($runs, run)""",
        runs=[run["run"] for run in runs],
    )
    return count


def _chapter(database: Database, run: Row, page_bytes: int) -> Chapter:
    source = Source(database, {"run": run["run"]})
    sections: list[Section] = []
    if played := matches.section(source):
        played.browser = samples.games(source, page_bytes) if page_bytes else None
        sections.append(played)
    for results in studies_of(database, run["run"]):
        study = source.given(study=results.study)
        sections.append(studies.section(study, results, simulated=run["simulated"]))
        sections[-1].browser = (
            samples.cases(study, results.plan, page_bytes) if page_bytes else None
        )
    sections += filter(None, [operations.section(source), conditions.section(source, run)])
    findings = [finding for section in sections for finding in section.findings]
    warnings = [warning for section in sections for warning in section.warnings]
    return Chapter(
        run["run"],
        run["simulated"],
        f"Started {run['started_at']:%Y-%m-%d %H:%M} UTC; {run['status']}.",
        findings or [Finding("This run has no results.")],
        [*_warnings(run), *warnings],
        sections,
    )


def _warnings(run: Row) -> list[str]:
    said = []
    if run["simulated"]:
        scale = run["time_scale"]
        faster = (
            f" It ran at {scale:,g} times real speed, so the times shown are not those of "
            "real calls."
        )
        said.append(f"A simulator answered, and no money was spent.{faster * (scale != 1)}")
    if run["status"] in _STATES:
        why = f" ({run['reason'].rstrip('.')})" if run["reason"] else ""
        said.append(
            f"{_STATES[run['status']]}{why}, with {run['done']:,} of {run['total']:,} done. "
            "The findings may change, since what finishes first is not a fair sample."
        )
    if run["kind"] == "import":
        said.append("The records were imported: their conditions are not known here.")
    return said
