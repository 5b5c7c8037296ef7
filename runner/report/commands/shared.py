"""What the analyses' exhibits share: rows gathered into tables, and the notes about a run."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import TypeAlias

from runner.analysis.subject import (
    HELD_OUT,
    AboutTheRun,
    Analysis,
    ChoosingAndScoringSplits,
    FigureScope,
)
from runner.output.document import Section
from runner.output.tables import Row, table

MOST_ROWS = 40

Titled: TypeAlias = defaultdict[str, list[Row]]
"""Rows, by the title of their table."""


def section_about(*runs: AboutTheRun) -> Section:
    """An empty section, with what a reader must know of the runs."""
    section = Section(simulated=any(each.simulated for each in runs))
    unfinished = {each.run: each.status for each in runs if each.status != "done"}
    section.problems = [
        f"Run {run} is {status}, so this is only a part of its cases."
        for run, status in unfinished.items()
    ]
    people = (arm for each in runs if each.simulated for arm in each.people)
    section.note(*(f"{arm} is a real person, and the other arms are simulated." for arm in people))
    return section


def add_tables(section: Section, tables: Titled) -> None:
    same = said_once(*tables.values())
    for title, rows in tables.items():
        marks = ("unresolved", "note", "assumed")
        unused = [name for name in marks if not any(row.get(name) for row in rows)]
        section.add(table(title, rows, spared=[*same, *unused]))


def shorten(tables: Titled, column: str, kept: Collection[object]) -> bool:
    """Past a screenful, keep only these values of a column. Says whether any row went."""
    before = sum(map(len, tables.values()))
    if before > MOST_ROWS:
        for rows in tables.values():
            rows[:] = [row for row in rows if column not in row or row[column] in kept]
    return sum(map(len, tables.values())) < before


def keep_one(section: Section, tables: Titled, column: str, preferred: Iterable[str]) -> None:
    """Keep long tables to one `question` or `label_set`."""
    shown = values_of(column, *tables.values())
    kept = next((name for name in preferred if name in shown), shown[0])
    if shorten(tables, column, [kept]):
        others = ", ".join(name for name in shown if name != kept)
        section.note(f"Only {kept} is shown. --{column.replace('_', '-')} picks one of {others}.")


def values_of(column: str, *tables: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(row[column] for rows in tables for row in rows if column in row))


def label_set_notes(defaulted: Iterable[str]) -> list[str]:
    return [f"Scored on the label set {name}: --label-set picks another." for name in defaulted]


def scope(of: FigureScope) -> Row:
    names = ("study", "question", "label_set", "split", "cohort")
    return {name: getattr(of, name) for name in names}


def said_once(*tables: Sequence[Row]) -> list[str]:
    """The columns of `scope` that tell no two rows of these tables apart."""
    named, parts = ("run", "study", "question", "label_set"), ("split", "cohort")
    same = [name for name in named if len(values_of(name, *tables)) == 1]
    return same + [name for name in parts if values_of(name, *tables) == ["all"]]


def arm_name(arm: str, study: str, found: Analysis) -> str:
    saw_truth = any(arm in each.saw_truth for each in found.studies if each.study == study)
    return f"{arm} (saw the truth)" if saw_truth else arm


def how_chosen(parts: ChoosingAndScoringSplits) -> str:
    if parts.same_cases:
        how = f"Chosen and scored on the same cases ({parts.choose}), so the score flatters."
    else:
        how = f"Chosen on the {parts.choose} split, and scored on the {parts.score} split."
    return " ".join([how, *split_warnings(parts)])


def split_warnings(parts: ChoosingAndScoringSplits) -> list[str]:
    choose, score = parts.choose, parts.score
    warnings = []
    if choose in HELD_OUT:
        warnings.append(
            f"Warning: choosing on the {choose} split uses it up, so confirm the choice on new "
            "cases."
        )
    if "train" in (choose, score):
        warnings.append("Warning: the train split flatters any arm that learnt from it.")
    return warnings
