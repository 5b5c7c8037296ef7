"""`Result.sheet`: the result sheet and its verdict, and what people add to them afterwards."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, TypeAlias

from runner.api.stored import StoredRun, store_at
from runner.output.tables import FOR_PEOPLE, Table
from runner.report.display import Displayed
from runner.report.document import Exhibit, Section
from runner.report.study import sheet as exhibit
from runner.report.study.reading import studies_of
from runner.report.summary import result_sheet
from runner.runs.names import find_run
from runner.work.labels import outcomes
from runner.work.labels.questions import StoredStudy
from specs.errors import UserError, unknown
from specs.lists import listed
from specs.options import Encoding, Flag, OneStudy, takes_options
from specs.options import Sheet as WorkbookSheet

Amounts: TypeAlias = str | float | dict[str, float] | list[str]
"""One arm's amount, amounts by arm, or texts such as "jev=0.42"."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Sheet(Displayed):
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
    dispositions: Annotated[
        str | None,
        Flag(
            "Add what people decided: case_id, disposition, and optionally minutes, arm, question.",
            "FILE",
        ),
    ] = None,
    encoding: Encoding = None,
    sheet: WorkbookSheet = None,
    minutes: Annotated[Amounts | None, Flag("Add an arm's reviewer minutes.", "[ARM=]N")] = None,
    bill: Annotated[Amounts | None, Flag("Add an arm's actual bill.", "[ARM=]USD")] = None,
) -> Sheet:
    """A study's result sheet. `dispositions`, `minutes` and `bill` are first added to the run."""
    typed_minutes, typed_bills = _as_typed(minutes), _as_typed(bill)
    with run.reading() as database:
        studies = {each.name: each for each in studies_of(database, run.run)}
        if not studies:
            raise UserError(f"run {run.run!r} has no study: name one made by `runner eval`")
        if study is not None and study not in studies:
            raise unknown("study", study, studies)
        chosen = [studies[study]] if study else list(studies.values())
        if dispositions or typed_minutes or typed_bills:
            if len(chosen) > 1:
                raise UserError(f"say which study these belong to: --study {chosen[0].name}")
            stored = StoredStudy.read(database, run.run, chosen[0].name)
            # Both are checked before either is stored.
            decided = []
            if dispositions:
                decided = outcomes.dispositions(
                    database, stored, Path(dispositions), encoding=encoding, sheet=sheet
                )
            actuals = outcomes.actuals(database, stored, minutes=typed_minutes, bills=typed_bills)
            with store_at(run.store).journal(run.run) as journal:
                for row in decided:
                    journal.append("dispositions", row)
                for row in actuals:
                    journal.append("actuals", row)
        shown = result_sheet(find_run(database, run.run), chosen, slices=slices)
        all_rows = [row for each in chosen for row in exhibit.rows(each, slices=slices).rows]
    return Sheet(
        run=run.run,
        simulated=run.simulated,
        rows=all_rows,
        passed=not shown.missed_check,
        _shown=shown,
    )


def _as_typed(amounts: Amounts | None) -> list[str]:
    if isinstance(amounts, dict):
        return [f"{arm}={_plain(amount)}" for arm, amount in amounts.items()]
    if isinstance(amounts, int | float):
        return [_plain(amounts)]
    return listed(amounts)


def _plain(amount: float) -> str:
    """With many decimals, since 1.234 could also be read as a thousand and more."""
    return f"{amount:.12f}"
