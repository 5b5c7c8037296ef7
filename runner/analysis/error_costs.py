"""Each direction of error, what it costs, and the price at which the best arm changes."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeAlias

from db.database import Database
from runner.analysis.confusions import Confusion, commonest_confusions
from runner.analysis.statistics import SIGNIFICANCE, Sample, Unit, paired_tests
from runner.analysis.subject import Analysis, FigureScope, Subject, require, typed
from runner.output.tables import Row
from specs.errors import UserError, shortened, unknown
from specs.tables.cells import fold

REST = "*"
NO_ANSWER = "(no answer)"
MOST_CONFUSIONS = 5

Direction: TypeAlias = tuple[str, str]
"""The label, and the answer given in its place."""
_PRICES = (0.0, *(10 ** (step / 40) for step in range(-80, 121)))


@dataclass(frozen=True, slots=True)
class Pricing:
    groups: Mapping[str, str]
    """Each label's group. `REST` places the others."""
    prices: Mapping[Direction, float]
    no_answer: str | None
    """The group that a failed decision falls into."""


def groups_by_label(groups: Mapping[str, Iterable[str]]) -> dict[str, str]:
    placed: dict[str, str] = {}
    for group, labels in groups.items():
        for label in [labels] if isinstance(labels, str) else labels:
            if placed.setdefault(label, group) != group:
                raise UserError(f"{label} is in both {placed[label]} and {group}: keep it in one")
    if len(set(placed.values())) == 1:
        raise UserError("one group leaves no error to count: add another, as in --group 'other=*'")
    return placed


@dataclass(frozen=True, slots=True, kw_only=True)
class ArmErrors(FigureScope):
    arm: str
    groups: tuple[str, ...]
    n: int
    correct: int
    wrong: Mapping[Direction, int]
    cost_per_100: float | None
    """None where no price was given."""


@dataclass(frozen=True, slots=True, kw_only=True)
class PriceRange(FigureScope):
    """The cheapest arms while one `priced` error costs from `start` to `end` of the other."""

    priced: Direction
    best: list[str]
    start: float
    end: float | None
    end_interval: tuple[float, float | None] | None
    """The 95% interval of `end`, whose upper end may be open."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Errors(Analysis):
    arms: list[ArmErrors]
    ranges: list[PriceRange]
    """With two groups: the best arm at each price of an error."""
    confusions: list[Confusion]
    """The commonest of each arm, with some of their cases."""
    unplaced_failures: list[str]
    """The questions on which a decision with no answer was counted as an error."""


def price_errors(subject: Subject, label_set: str | None, pricing: Pricing) -> Errors:
    subject.rows(f"""
        CREATE OR REPLACE TEMP TABLE erred AS
        SELECT study, question, label_set, split, cohort, arm, case_id, case_group, answer, correct,
            CASE WHEN correct THEN answer ELSE label END AS label
        FROM _graded WHERE {subject.where} AND NOT disputed""")
    rows = subject.rows("""
        SELECT * EXCLUDE (case_id, case_group, correct), count(*) AS n FROM erred GROUP BY ALL
        ORDER BY question, label_set, split, cohort, arm""")
    require("label set", [label_set], [row["label_set"] for row in rows])
    by_question: dict[str, list[Row]] = {}
    for row in rows:
        if label_set in (None, row["label_set"]):
            by_question.setdefault(row["question"], []).append(row)
    labels = {
        question: list(
            dict.fromkeys(
                [
                    *(subject.options[question] or ()),
                    *(r[k] for r in own for k in ("label", "answer")),
                ]
            )
        )
        for question, own in by_question.items()
    }
    named = [label for label in pricing.groups if label != REST]
    named = named or [label for direction in pricing.prices for label in direction]
    meant = [q for q in labels if not named or _folded(labels[q]).keys() & set(map(fold, named))]
    errors, ranges, failed = [], [], []
    groups: dict[str, Mapping[str, str]] = {}
    for question in meant or labels:
        group_of = groups[question] = _groups(
            [each for each in labels[question] if each is not None], pricing
        )
        collapse = _Collapse(group_of, _ordered(group_of, pricing), pricing.no_answer)
        strata: dict[FigureScope, list[Row]] = {}
        for row in by_question[question]:
            strata.setdefault(typed(FigureScope, row), []).append(row)
        if not pricing.no_answer and any(row["answer"] is None for row in by_question[question]):
            failed.append(question)
        for own in strata.values():
            errors += (counted := _counted(own, collapse, pricing))
            fair = [each for each in counted if not subject.arms[each.arm].saw_truth]
            if len(collapse.groups) == 2 and len(fair) > 1:
                ranges += _ranges(subject, own, fair, collapse)

    def crosses_groups(row: Row) -> bool:
        own = groups.get(row["question"])
        is_wanted = label_set in (None, row["label_set"])
        return own is not None and is_wanted and own[row["label"]] != own[row["answer"]]

    confusions = commonest_confusions(subject, "FROM erred", MOST_CONFUSIONS, crosses_groups)
    return Errors(
        studies=[subject.about],
        arms=errors,
        confusions=confusions,
        ranges=ranges,
        unplaced_failures=failed,
    )


def _groups(labels: Sequence[str], pricing: Pricing) -> dict[str, str]:
    if not pricing.groups:
        return {label: label for label in labels}
    spelt, placed = _folded(labels), {}
    for name, group in pricing.groups.items():
        if name != REST and fold(name) not in spelt:
            raise unknown("label", name, labels)
        placed[name if name in labels or name == REST else spelt[fold(name)]] = group
    if REST not in placed and (unplaced := [label for label in labels if label not in placed]):
        raise UserError(
            f"no --group has {shortened(unplaced, 10)}: place every label, or give one group "
            "the rest, as in --group 'start=*'"
        )
    return {label: placed.get(label) or placed[REST] for label in labels}


def _folded(labels: Sequence[str | None]) -> dict[str, str]:
    return {fold(label): label for label in labels if label is not None}


def _ordered(group_of: Mapping[str, str], pricing: Pricing) -> tuple[str, ...]:
    """The first group is the one whose misses are priced: as typed, else yes before no."""
    groups = list(dict.fromkeys(pricing.groups.values())) or sorted(group_of, key="yes".__ne__)
    named = [*(each for pair in pricing.prices for each in pair), pricing.no_answer]
    require("group" if pricing.groups else "label", named, groups)
    return tuple(groups)


@dataclass(frozen=True, slots=True)
class _Collapse:
    group_of: Mapping[str, str]
    groups: tuple[str, ...]
    no_answer: str | None

    def direction(self, row: Row) -> Direction:
        label = self.group_of[row["label"]]
        if row["answer"] is not None:
            return label, self.group_of[row["answer"]]
        others = [group for group in self.groups if group != label]
        return label, self.no_answer or (others[0] if len(others) == 1 else NO_ANSWER)


def _counted(rows: Sequence[Row], collapse: _Collapse, pricing: Pricing) -> list[ArmErrors]:
    arms: dict[str, Counter[Direction]] = {}
    for row in rows:
        arms.setdefault(row["arm"], Counter())[collapse.direction(row)] += row["n"]
    counted = []
    for arm, counts in arms.items():
        wrong = Counter({pair: count for pair, count in counts.items() if pair[0] != pair[1]})
        cost = sum(count * _price(pair, pricing) for pair, count in wrong.items())
        counted.append(
            typed(
                ArmErrors,
                rows[0],
                arm=arm,
                groups=collapse.groups,
                n=counts.total(),
                correct=counts.total() - wrong.total(),
                wrong=wrong,
                cost_per_100=100 * cost / counts.total() if pricing.prices else None,
            )
        )
    return counted


def _price(direction: Direction, pricing: Pricing) -> float:
    """No answer costs as much as the dearest mistake on that label."""
    if direction[1] == NO_ANSWER:
        return max([1, *(p for (label, _), p in pricing.prices.items() if label == direction[0])])
    return pricing.prices.get(direction, 1)


def _ranges(
    subject: Subject, rows: Sequence[Row], arms: Sequence[ArmErrors], collapse: _Collapse
) -> list[PriceRange]:
    first, second = collapse.groups
    priced, unit = (first, second), (second, first)
    rates = {
        each.arm: (Fraction(each.wrong[unit], each.n), Fraction(each.wrong[priced], each.n))
        for each in arms
    }
    found = best_arms(rates)
    ranges = []
    for place, (best, start, end) in enumerate(found):
        interval = None
        if end is not None:
            pair = best[0], found[place + 1][0][0]
            interval = price_interval(subject.database, _gaps(subject, rows, pair, collapse))
        ranges.append(
            typed(
                PriceRange,
                rows[0],
                priced=priced,
                best=best,
                start=float(start),
                end=None if end is None else float(end),
                end_interval=interval,
            )
        )
    return ranges


def _gaps(
    subject: Subject, rows: Sequence[Row], arms: tuple[str, str], collapse: _Collapse
) -> dict[tuple[float, float, float], int]:
    """The gaps for `price_interval`, on the cases that both arms decided."""
    pairs = {(row["label"], row["answer"]): collapse.direction(row) for row in rows}
    units = subject.rows(
        """WITH kinds AS (
            SELECT unnest($labels) AS label, unnest($answers::VARCHAR[]) AS answer,
                unnest($of_unit) AS of_unit, unnest($priced) AS priced
        ), by_arm AS (
            SELECT arm, case_id, case_group, avg(of_unit::INTEGER) AS of_unit,
                avg(priced::INTEGER) AS priced
            FROM erred e JOIN kinds k ON k.label = e.label
                AND k.answer IS NOT DISTINCT FROM e.answer
            WHERE (question, label_set, split, cohort) = ($question, $label_set, $split, $cohort)
            GROUP BY ALL
        ), by_unit AS (
            SELECT fsum(a.of_unit - b.of_unit) AS of_unit, fsum(a.priced - b.priced) AS priced,
                count(*) AS size
            FROM by_arm a JOIN by_arm b USING (case_id) WHERE a.arm = $a AND b.arm = $b
            GROUP BY _unit(a.case_group, case_id)
        )
        SELECT *, count(*) AS times FROM by_unit GROUP BY ALL""",
        labels=[label for label, _ in pairs],
        answers=[answer for _, answer in pairs],
        of_unit=[each == collapse.groups[::-1] for each in pairs.values()],
        priced=[each == collapse.groups for each in pairs.values()],
        a=arms[0],
        b=arms[1],
        **{name: rows[0][name] for name in ("question", "label_set", "split", "cohort")},
    )
    return {(row["of_unit"], row["priced"], row["size"]): row["times"] for row in units}


def best_arms(
    rates: Mapping[str, tuple[Fraction, Fraction]],
) -> list[tuple[list[str], Fraction, Fraction | None]]:
    """The cheapest arms over each range of the price of the second error, in first errors."""
    ranges: list[tuple[list[str], Fraction, Fraction | None]] = []
    best: tuple[Fraction, Fraction] | None = min(rates.values())
    start = Fraction(0)
    while best:
        crossings = [
            ((first - best[0]) / (best[1] - second), second, first)
            for first, second in rates.values()
            if second < best[1]
        ]
        end, second, first = min(crossings, default=(None, None, None))
        ranges.append(([arm for arm, each in rates.items() if each == best], start, end))
        best = None if first is None or second is None else (first, second)
        start = end or start
    return ranges


def price_interval(
    database: Database, gaps: Mapping[tuple[float, float, float], int]
) -> tuple[float, float | None]:
    """The prices at which the paired test cannot tell two arms' costs apart. None is no upper end.

    `gaps` counts units by one arm's first errors less the other's, the same of their second
    errors, and their size.
    """
    samples = []
    for price in _PRICES:
        sample: Sample = Counter()
        for (first, second, size), times in gaps.items():
            sample[Unit((first + price * second) / max(1, price), size)] += times
        samples.append(sample)
    tests = paired_tests(database, samples)
    kept = [place for place, test in enumerate(tests) if test and test.p_value >= SIGNIFICANCE]
    if not kept:
        # So many cases that the interval lies between two steps of the grid.
        gaps_at = [abs(test.difference) if test else 0 for test in tests]
        kept = [gaps_at.index(min(gaps_at))]
    high = _PRICES[kept[-1] + 1] if kept[-1] + 1 < len(_PRICES) else None
    return _PRICES[max(0, kept[0] - 1)], high
