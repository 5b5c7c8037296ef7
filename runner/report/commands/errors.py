"""What `errors` says."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import groupby
from operator import attrgetter

from runner.analysis.confusions import Confusion
from runner.analysis.error_costs import ArmErrors, Direction, Errors, PriceRange
from runner.analysis.subject import section_of
from runner.output import figures
from runner.output.document import Section
from runner.output.tables import FOR_PEOPLE, RoundedCell, Row
from runner.report.commands.shared import (
    Titled,
    add_tables,
    arm_name,
    keep_one,
    scope,
    section_about,
)
from specs.cases.case_file import GOLD

COMMONEST = 2
MOST_ARMS_IN_FULL = 3
LABEL_CHARS = 24
TEXT_CHARS = 80


@section_of.register
def section(found: Errors, output_format: str) -> Section:
    section = section_about(*found.studies)
    section.note(*_notes(found))
    tables: Titled = defaultdict(list)
    for each in found.arms:
        is_pair = len(each.groups) == 2
        title = f"Errors between {' and '.join(each.groups)}" if is_pair else "Errors"
        arm = {"arm": arm_name(each.arm, each.study, found)}
        cases = {} if output_format in FOR_PEOPLE else {"examples": _examples(found, each)}
        tables[title].append(scope(each) | arm | _counts(each) | cases)
    for prices in found.ranges:
        one, other = _named(prices.priced), _named(prices.priced[::-1])
        title = f"The best arm, by the price of one '{one}' in '{other}' errors"
        tables[title].append(scope(prices) | _range(prices))
    if output_format in FOR_PEOPLE and found.confusions:
        tables["Commonest confusions"] = _confusion_rows(found)
        section.note(*split_warning(found.confusions))
    if output_format == "table":
        keep_one(section, tables, "question", found.about.questions)
        keep_one(section, tables, "label_set", [GOLD])
    add_tables(section, tables)
    return section


def split_warning(confusions: Sequence[Confusion]) -> list[str]:
    if all(each.split != "test" for each in confusions):
        return []
    return [
        "The cases shown are of the test split. A wording that is changed to suit them needs new "
        "cases to test it."
    ]


def _confusion_rows(found: Errors) -> list[Row]:
    """With many arms, each gets fewer."""
    is_brief = len({each.arm for each in found.confusions}) > MOST_ARMS_IN_FULL
    rows = []
    for _, own in groupby(found.confusions, attrgetter("study", "question", "label_set", "arm")):
        for confusion in list(own)[:COMMONEST] if is_brief else own:
            cases = _with_cases(found, confusion)
            rows += cases[:COMMONEST] if is_brief else cases
    return rows


def _with_cases(found: Errors, confusion: Confusion) -> list[Row]:
    """A row for each case, of which only the first names the confusion."""
    where = {name: getattr(confusion, name) for name in ("study", "question", "label_set", "split")}
    named = {
        "arm": arm_name(confusion.arm, confusion.study, found),
        "confusion": f"{confusion.label} as {confusion.answer}",
        "n": RoundedCell(confusion.n, f"{confusion.n:,}"),
    }
    blank = {"arm": "", "confusion": "", "n": RoundedCell(confusion.n, "")}
    return [
        where
        | (blank if place else named)
        | {"case": each.case_id, "text": each.text and _clipped(each.text, TEXT_CHARS)}
        for place, each in enumerate(confusion.examples)
    ]


def _examples(found: Errors, errors: ArmErrors) -> list[Row]:
    """Programs get them in a column, so that their rows stay of one kind."""
    names = ("study", "question", "label_set", "split", "arm")
    return [
        {"label": each.label, "answer": each.answer, **asdict(case)}
        for each in found.confusions
        if all(getattr(each, name) == getattr(errors, name) for name in names)
        for case in each.examples
    ]


def _notes(found: Errors) -> Iterator[str]:
    if found.unplaced_failures:
        yield "A decision with no answer counts as an error: --no-answer places it."
    sizes: defaultdict[tuple[str, ...], set[int]] = defaultdict(set)
    for each in found.arms:
        sizes[tuple(scope(each).values())].add(each.n)
    if any(len(each) > 1 for each in sizes.values()):
        yield "The arms decided different cases, so they are compared by their rates."
    if any(each.end is not None for each in found.ranges):
        yield "Within a price's 95% interval, these cases cannot tell which arm costs less."
    yield "'A as B' is a case labelled A and answered B."
    if any(len(each.groups) > 2 for each in found.arms):
        yield (
            "Two groups give the price at which the best arm changes, as in "
            "--group 'first=LABEL' --group 'second=*'."
        )


def _counts(errors: ArmErrors) -> Row:
    row: Row = {"n": errors.n, "correct": errors.correct}
    row["accuracy"] = figures.percent(errors.correct / errors.n)
    if len(errors.groups) == 2:
        first, second = errors.groups
        row |= {
            _named(pair): errors.wrong.get(pair, 0) for pair in ((first, second), (second, first))
        }
    else:
        ranked = sorted(errors.wrong.items(), key=lambda each: (-each[1], each[0]))
        text = ", ".join(f"{_named(pair)}: {count}" for pair, count in ranked[:COMMONEST])
        if len(ranked) > COMMONEST:
            text += f", and {len(ranked) - COMMONEST} more"
        listed = [{"label": a, "answer": b, "n": count} for (a, b), count in ranked]
        row["directions"] = RoundedCell(listed, text or "none")
    if errors.cost_per_100 is not None:
        row["cost/100"] = figures.rounded(errors.cost_per_100, 1)
    return row


def _range(prices: PriceRange) -> Row:
    def price(value: float | None) -> str:
        return "any" if value is None else f"{value:.3g}"

    ends = prices.end_interval
    return {
        "from": RoundedCell(prices.start, price(prices.start)),
        "to": RoundedCell(prices.end, price(prices.end)),
        "best": ", ".join(prices.best),
        "to, 95%": ends and RoundedCell(list(ends), f"{price(ends[0])} to {price(ends[1])}"),
    }


def _named(direction: Direction) -> str:
    return " as ".join(map(_clipped, direction))


def _clipped(text: str, most: int = LABEL_CHARS) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."
