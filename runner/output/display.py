"""A section as a command prints it, or as a notebook shows it."""

import io
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from html import escape
from typing import TextIO

from runner.output.document import NO_MODEL_ASKED, Section
from runner.output.tables import (
    FOR_PEOPLE,
    Table,
    html_table,
    markdown_text,
    printable,
    write_tables,
)

SIMULATED = "These results are simulated. They say nothing about the real models."


class Displayable(ABC):
    """A value that shows itself as its command would. A dataclass needs `repr=False`."""

    @abstractmethod
    def summary(self) -> Section:
        """The tables and words that the command prints."""

    def written_as(self, output_format: str) -> Section:
        """For a `--format`, where a terminal gets fewer rows and columns than a program."""
        return self.summary()

    def _displayed(self) -> Section:
        return self.summary()

    def __repr__(self) -> str:
        return render(self._displayed())

    def _repr_html_(self) -> str:
        # A notebook reads what lies between two dollar signs in one element as TeX.
        return render_html(self._displayed()).replace("$", "<span>$</span>")


def write(section: Section, output_format: str = "table", out: TextIO | None = None) -> None:
    """In formats for programs, words go to stderr, and every simulated row says that it is."""
    out = out or sys.stdout
    before, after = _opening(section), _closing(section)
    if output_format not in FOR_PEOPLE:
        write_tables(records(section), output_format, out)
        sys.stderr.writelines(f"{printable(line)}\n" for line in (*before, *after))
        return
    tables = _marked(section)
    if before:
        out.write(_paragraphs(before, output_format))
        out.write("\n" if tables else "")
    write_tables(tables, output_format, out)
    if after:
        out.write("\n" if tables or before else "")
        out.write(_paragraphs(after, output_format))


def render(section: Section) -> str:
    text = io.StringIO()
    write(section, "table", text)
    return text.getvalue().rstrip("\n")


def render_html(section: Section) -> str:
    """For `_repr_html_`: no script and no style."""
    parts = [f"<p><strong>{escape(line)}</strong></p>" for line in _opening(section)]
    for table in _marked(section):
        parts += [f"<h4>{escape(table.title)}</h4>", html_table(table)]
    parts += [f"<p>{escape(line)}</p>" for line in _closing(section)]
    return "\n".join(parts)


def records(section: Section) -> list[Table]:
    """The tables as programs get them."""
    tables = [
        Table.of(table.title, table.records) if table.records else table for table in section.tables
    ]
    return [_with_simulated(table) for table in tables] if section.simulated else tables


def _with_simulated(table: Table) -> Table:
    if "simulated" in table.columns:
        return table
    return Table(table.title, [*table.columns, "simulated"], ([*row, True] for row in table.rows))


def _marked(section: Section) -> list[Table]:
    if not section.simulated:
        return section.tables
    return [
        Table(f"{table.title} (simulated)".strip(), table.columns, table.rows)
        for table in section.tables
    ]


def _opening(section: Section) -> list[str]:
    findings = [f"{finding.claim} {finding.evidence}".strip() for finding in section.findings]
    return [*section.problems, *findings]


def _closing(section: Section) -> list[str]:
    lines = [*section.notes, *(f"Warning: {warning}" for warning in section.warnings)]
    if section.simulated:
        lines.append(NO_MODEL_ASKED if section.asked_no_model else SIMULATED)
    return [*lines, *section.next_steps]


def _paragraphs(lines: Sequence[str], output_format: str) -> str:
    if output_format == "markdown":
        return "\n".join(f"{markdown_text(line)}\n" for line in lines)
    return "".join(f"{printable(line)}\n" for line in lines)
