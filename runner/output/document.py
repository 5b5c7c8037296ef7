"""What a command or a report says, apart from how it is written out."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from runner.output.commands import command_line
from runner.output.tables import Table

if TYPE_CHECKING:
    from runner.output.charts import Chart

NO_MODEL_ASKED = "The run was set to simulate, and asked no model."


@dataclass(frozen=True, slots=True)
class Finding:
    claim: str
    evidence: str = ""


class Mistake(NamedTuple):
    arm: str
    question: str
    label: str
    answer: str | None


@dataclass(frozen=True, slots=True)
class Exhibit:
    """A table, a chart or both, with the query that gives its numbers."""

    title: str
    _: KW_ONLY
    sql: str = ""
    table: Table | None = None
    chart: "Chart | None" = None
    note: str = ""
    chart_note: str = ""
    """How to read the chart, which Markdown leaves out with it."""
    folded: bool = False
    """Detail that the page shows on request."""
    shades: Sequence[Sequence[float]] = ()
    """For a matrix: how dark each cell is, from 0 to 1."""
    opens: Mapping[tuple[int, int], Mistake] = field(default_factory=dict)
    """By row and column: the cases that a cell opens in the page's browser."""
    cut: str = ""
    """Says so if the table has only its first rows."""
    quotes: Collection[str] = ()
    """The cases whose text it shows."""

    @property
    def is_command(self) -> bool:
        """A search, such as the sweep of routes, has a command in place of a query."""
        return self.sql.startswith(command_line() + " ")


@dataclass(frozen=True, slots=True)
class Browser:
    """Games or cases to look through. Each entry has a `packed` record for the page to open."""

    kind: str
    title: str
    note: str
    data: dict[str, Any]
    quotes: Collection[str] = ()
    """The cases whose text it holds."""


@dataclass(slots=True)
class Section:
    """Tables and words: all that a command prints, or one part of a report."""

    title: str = ""
    _: KW_ONLY
    problems: list[str] = field(default_factory=list)
    """What went wrong, such as a stop or failures. It is said before any figure."""
    findings: list[Finding] = field(default_factory=list)
    exhibits: list[Exhibit] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    """Reasons to lean less on the figures."""
    notes: list[str] = field(default_factory=list)
    next_steps: list[str] = field(default_factory=list)
    terms: dict[str, str] = field(default_factory=dict)
    """What its names mean."""
    simulated: bool = False
    asked_no_model: bool = False
    missed_check: bool = False
    browser: Browser | None = None
    command: str | None = None

    @classmethod
    def of(cls, *tables: Table, notes: Iterable[str] = (), simulated: bool = False) -> Self:
        section = cls(notes=list(notes), simulated=simulated)
        section.add(*tables)
        return section

    @property
    def tables(self) -> list[Table]:
        return [replace(each.table, title=each.title) for each in self.exhibits if each.table]

    @property
    def case_texts(self) -> int:
        quoted = {case for each in self.exhibits for case in each.quotes}
        return len(quoted.union(self.browser.quotes if self.browser else ()))

    def add(self, *exhibits: Exhibit | Table | None) -> None:
        for each in filter(None, exhibits):
            self.exhibits.append(
                Exhibit(each.title, table=each) if isinstance(each, Table) else each
            )

    def note(self, *notes: str) -> None:
        """Each is said once, however often it is added."""
        self.notes = list(dict.fromkeys([*self.notes, *notes]))

    def extend(self, other: "Section") -> None:
        self.problems += other.problems
        self.findings += other.findings
        self.exhibits += other.exhibits
        self.warnings += other.warnings
        self.note(*other.notes)
        self.next_steps += other.next_steps
        self.terms = other.terms | self.terms
        self.simulated |= other.simulated
        self.asked_no_model |= other.asked_no_model
        self.missed_check |= other.missed_check


@dataclass(slots=True, kw_only=True)
class Chapter(Section):
    """One run: what its sections have found, and then those. Nothing is pooled across chapters."""

    run: str
    byline: str
    sections: Sequence[Section]


@dataclass(frozen=True, slots=True)
class Document:
    chapters: Sequence[Chapter]
    written_at: datetime

    @property
    def title(self) -> str:
        return f"Report on {listed(chapter.run for chapter in self.chapters)}"

    @property
    def case_texts(self) -> int:
        return sum(each.case_texts for chapter in self.chapters for each in chapter.sections)

    @property
    def notice(self) -> str | None:
        """The first line, if any run is simulated."""
        runs = [chapter.run for chapter in self.chapters if chapter.simulated]
        if not runs:
            return None
        if all(chapter.asked_no_model for chapter in self.chapters):
            return f"Simulated. {NO_MODEL_ASKED}"
        whose = "These results" if len(runs) == len(self.chapters) else f"Those of {listed(runs)}"
        lead = "Simulated." if len(runs) == len(self.chapters) else "Some results are simulated."
        return f"{lead} {whose} come from a simulator, and say nothing about the real models."


def listed(names: Iterable[str], conjunction: str = "and", most: int = 6) -> str:
    parts = list(names)
    if len(parts) > most:
        parts[most - 1 :] = [f"{len(parts) - most + 1} others"]
    return f" {conjunction} ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def sentences(*parts: str | None) -> str:
    return " ".join(filter(None, parts))


def counted(n: int, noun: str, plural: str = "") -> str:
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"
