"""`runner sheet`: the result sheet and verdict, and what people add to them afterwards."""

from pathlib import Path

import click

from runner.cli.options import format_option, store_option
from specs.errors import UserError, unknown


@click.command()
@click.argument("run", required=False)
@click.option("--study", metavar="NAME", help="One study of a run that has several.")
@click.option("--slices/--no-slices", default=True, help="Show a row for each slice.")
@click.option(
    "--dispositions",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Add what people decided: case_id, disposition, and optionally minutes, arm, question.",
)
@click.option("--minutes", metavar="[ARM=]N", multiple=True, help="Add an arm's reviewer minutes.")
@click.option("--bill", metavar="[ARM=]USD", multiple=True, help="Add an arm's actual bill.")
@store_option
@format_option
def command(
    run: str | None,
    study: str | None,
    slices: bool,
    dispositions: Path | None,
    minutes: tuple[str, ...],
    bill: tuple[str, ...],
    store_path: Path | None,
    output_format: str,
) -> int:
    """Print a study's result sheet and its verdict. RUN defaults to the latest.

    The exit status is 1 unless every declared limit is met. CSV and JSON give every column of
    the view `sheet`.

    \b
    Examples:
      runner sheet pilot
      runner sheet pilot --dispositions reviewed.csv --bill jev=0.42
    """
    from db.store import Store
    from runner.analysis.study_results import studies_of
    from runner.cli.output import reading, show
    from runner.output.tables import Table
    from runner.report.summary import sheet
    from runner.runs.records import find_run
    from runner.work.study import outcomes

    with reading(store_path) as database:
        found = find_run(database, run)
        studies = {each.study: each for each in studies_of(database, found["run"])}
        if not studies:
            raise UserError(f"run {found['run']!r} has no study: name one made by `runner eval`")
        if study is not None and study not in studies:
            raise unknown("study", study, studies)
        chosen = [studies[study]] if study else list(studies.values())
        if dispositions or minutes or bill:
            if len(chosen) > 1:
                raise UserError(f"say which study these belong to: --study {chosen[0].study}")
            additions = {
                "dispositions": outcomes.dispositions(chosen[0], dispositions)
                if dispositions
                else [],
                "actuals": outcomes.actuals(chosen[0], minutes=minutes, bills=bill),
            }
            with Store(store_path, create=False).journal(found["run"]) as journal:
                for table, rows in additions.items():
                    for row in rows:
                        journal.append(table, row)
        tables, raw, notes, missed = [], [], [], False
        for results in chosen:
            rows = sheet.rows(results, slices=slices)
            verdict = sheet.verdict(results, every_limit=True)
            raw += rows
            tables += [*sheet.full_tables(results, rows), *verdict.tables]
            notes += [*(results.plan["notes"] or ()), *sheet.gate_notes(results), *verdict.notes]
            missed |= verdict.missed_limit
    if (found["time_scale"] or 1) != 1:
        notes.append(f"The simulator ran {found['time_scale']:g} times faster than real time.")
    if output_format in ("csv", "json"):
        tables = [Table.of("Sheet", raw)]
    show(tables, output_format, notes, simulated=found["simulated"])
    return int(missed)
