"""Puts a report together: for each run, the finding, the warnings and the sections."""

from collections.abc import Sequence
from datetime import UTC, datetime

from db.database import Database
from runner.report import conditions, matches, operations, samples, studies
from runner.report.document import Chapter, Finding, Report, Section
from runner.report.source import Row, Source
from runner.work.studies.results import studies_of

_STATES = {
    "running": "The run is still going",
    "stopped": "The run stopped early",
    "interrupted": "The run was interrupted",
}


def build(database: Database, runs: Sequence[Row], *, browsers: bool, seed: int = 0) -> Report:
    """`runs` are rows of the view. `browsers` embeds games and cases, which only a page can show."""
    allowance = samples.Allowance.shared_by(_browsable(database, runs), seed) if browsers else None
    return Report([_chapter(database, run, allowance) for run in runs], datetime.now(UTC))


def _browsable(database: Database, runs: Sequence[Row]) -> int:
    count: int = database.value(
        """SELECT count(*) FROM (
            SELECT DISTINCT run, NULL FROM _matches UNION ALL SELECT run, study FROM _study_plans
        ) WHERE list_contains($runs, run)""",
        runs=[run["run"] for run in runs],
    )
    return count


def _chapter(database: Database, run: Row, allowance: samples.Allowance | None) -> Chapter:
    source = Source(database, {"run": run["run"]})
    sections: list[Section] = []
    if played := matches.section(source):
        played.browser = allowance and samples.games(source, allowance)
        sections.append(played)
    for results in studies_of(database, run["run"]):
        study = source.given(study=results.study)
        sections.append(studies.section(study, results, simulated=run["simulated"]))
        sections[-1].browser = allowance and samples.cases(study, results.plan, allowance)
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
        faster = (
            f" It ran {run['time_scale']:,g} times faster than real time, and times are as measured."
            if run["time_scale"] != 1
            else ""
        )
        said.append(f"The answers are a simulator's, and no money was spent.{faster}")
    if run["status"] in _STATES:
        why = f" ({run['reason'].rstrip('.')})" if run["reason"] else ""
        said.append(
            f"{_STATES[run['status']]}{why}, with {run['done']:,} of {run['total']:,} done. "
            "The findings may change, since what finishes first is not a fair sample."
        )
    if run["kind"] == "import":
        said.append("The records were imported: their conditions are not known here.")
    return said
