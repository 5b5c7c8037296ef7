"""The tables that a study defines with SQL of its own."""

import re

from runner.output import figures
from runner.output.document import Section
from runner.output.tables import Row
from runner.report.source import Cell
from runner.report.study.reading import ReportedStudy


def add(study: ReportedStudy, section: Section) -> None:
    import duckdb

    for each in study.plan["sql_tables"] or ():
        try:
            # A study's own tables may query other runs.
            with study.source.database.widened():
                found = study.source.query(each["query"])
        except duckdb.Error as error:
            reason = str(error).splitlines()[0]
            section.warnings.append(f"The table {each['title']!r} failed: {reason}")
            continue
        names = found.rows[0] if found.rows else ()
        hidden = [] if study.brief else study.description("page_hides", each["title"]).split(",")
        columns = {_heading(n): _cell(n) for n in names if n not in hidden and "*" not in hidden}
        folded, note = len(found.rows) > 30, study.description("table", each["title"])
        section.add(
            found.exhibit(each["title"], columns, note=note, folded=folded, records=found.rows)
        )


def _heading(name: str) -> str:
    """`right_from_0_8` is "right from 0.8"."""
    words = re.sub(r"(?<=\d)_(?=\d)", ".", name).replace("_", " ")
    return {"ci low": "95% from", "ci high": "95% to"}.get(words, words)


def _cell(name: str) -> Cell:
    is_rate = name in ("accuracy", "ci_low", "ci_high") or name.endswith("_rate")

    def cell(row: Row) -> object:
        value = row[name]
        if is_rate and isinstance(value, float) and 0 <= value <= 1:
            return figures.percent(value, 1)
        return value

    return cell
