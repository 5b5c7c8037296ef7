"""`Result.sheet`: the result sheet and its verdict, and what people add to them afterwards."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

from runner.api.stored import StoredRun, record
from runner.output.display import Displayable
from runner.output.document import Exhibit, Section
from runner.output.tables import FOR_PEOPLE, Table
from runner.report.study import sheet as exhibit
from runner.report.study.reading import studies_of
from runner.report.summary import result_sheet
from runner.runs.names import find_run
from runner.work.labels.outcomes import Outcomes, outcome_rows
from runner.work.labels.questions import StoredStudy
from specs.errors import UserError, unknown
from specs.options import Flag, OneStudy, takes_options


@dataclass(frozen=True, kw_only=True, repr=False)
class Sheet(Displayable):
    run: str
    simulated: bool
    rows: list[dict[str, Any]]
    """Rows of the view `sheet`."""
    passed: bool
    """False unless every declared limit is met."""
    _shown: Section

    def summary(self) -> Section:
        return self._shown

    def written_as(self, output_format: str) -> Section:
        if output_format in FOR_PEOPLE:
            return self._shown
        return replace(self._shown, exhibits=[Exhibit("Sheet", table=Table.of("Sheet", self.rows))])


@takes_options
def sheet(
    run: StoredRun,
    *,
    study: OneStudy = None,
    slices: Annotated[bool, Flag("Show a row for each slice.")] = True,
    added: Outcomes,
) -> Sheet:
    """A study's result sheet. `dispositions`, `minutes` and `bill` are first added to the run."""
    with run.reading() as database:
        studies = {each.name: each for each in studies_of(database, run.run)}
        if not studies:
            raise UserError(f"run {run.run!r} has no study: name one made by `runner eval`")
        if study is not None and study not in studies:
            raise unknown("study", study, studies)
        chosen = [studies[study]] if study else list(studies.values())
        if added.dispositions or added.amounts:
            if len(chosen) > 1:
                raise UserError(f"say which study these belong to: --study {chosen[0].name}")
            stored = StoredStudy.read(database, run.run, chosen[0].name)
            record(run, outcome_rows(database, stored, added))
        shown = result_sheet(find_run(database, run.run), chosen, slices=slices)
        all_rows = [row for each in chosen for row in exhibit.rows(each, slices=slices).rows]
    return Sheet(
        run=run.run,
        simulated=run.simulated,
        rows=all_rows,
        passed=not shown.missed_check,
        _shown=shown,
    )
