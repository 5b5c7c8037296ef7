"""Each direction of error, what it costs, and the price at which the best arm changes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeAlias

from runner.analysis.subject import Findings, Row, Subject, literals, rounded
from runner.output import figures
from runner.output.tables import Shown
from specs.errors import UserError, unknown
from specs.tables.tabular import fold

REST = "*"
NO_ANSWER = "(no answer)"
COMMONEST = 2
LABEL_CHARS = 24

Direction: TypeAlias = tuple[str, str]
"""The label, and the answer given in its place."""


@dataclass(frozen=True, slots=True)
class Pricing:
    groups: Mapping[str, str]
    """Each label's group. `REST` places the others."""
    prices: Mapping[Direction, float]
    no_answer: str | None
    """The group that a failed decision falls into."""


def price_errors(
    subject: Subject, label_set: str | None, pricing: Pricing, findings: Findings
) -> None:
    rows = subject.rows(
        f"FROM collapsed($run, MAP([]::VARCHAR[], []::VARCHAR[])) WHERE study = $study "
        f"AND arm IN ({literals(subject.arms)}) AND question IN ({literals(subject.questions)}) "
        "ORDER BY question, label_set, split, arm"
    )
    if label_set and label_set not in (known := [row["label_set"] for row in rows]):
        raise unknown("label set", label_set, dict.fromkeys(known))
    declared = subject.rows("FROM study_questions WHERE run = $run AND study = $study")
    options = {row["question"]: row["options"] or [] for row in declared}
    by_question: dict[str, list[Row]] = {}
    for row in rows:
        if label_set in (None, row["label_set"]):
            by_question.setdefault(row["question"], []).append(row)
    labels = {
        question: list(
            dict.fromkeys([*options[question], *(r[k] for r in own for k in ("label", "answer"))])
        )
        for question, own in by_question.items()
    }
    named = [label for label in pricing.groups if label != REST]
    named = named or [label for direction in pricing.prices for label in direction]
    meant = [q for q in labels if not named or _folded(labels[q]).keys() & set(map(fold, named))]
    for question in meant or labels:
        group_of = _groups([each for each in labels[question] if each is not None], pricing)
        _question(subject, by_question[question], group_of, pricing, findings)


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
            f"no --group has {', '.join(unplaced[:10])}: place every label, or give one group "
            "the rest, as in --group 'start=*'"
        )
    return {label: placed.get(label) or placed[REST] for label in labels}


def _folded(labels: Sequence[str | None]) -> dict[str, str]:
    return {fold(label): label for label in labels if label is not None}


def _question(
    subject: Subject,
    rows: Sequence[Row],
    group_of: Mapping[str, str],
    pricing: Pricing,
    findings: Findings,
) -> None:
    # The first group is the one whose misses are priced: as typed, else yes before no.
    groups = list(dict.fromkeys(pricing.groups.values())) or sorted(group_of, key="yes".__ne__)
    for name in (*(each for pair in pricing.prices for each in pair), pricing.no_answer):
        if name is not None and name not in groups:
            raise unknown("group" if pricing.groups else "label", name, groups)
    strata: dict[tuple[str, str], dict[str, Counter[Direction]]] = {}
    for row in rows:
        label = group_of[row["label"]]
        if row["answer"] is not None:
            answer = group_of[row["answer"]]
        elif pricing.no_answer:
            answer = pricing.no_answer
        else:
            answer = groups[1 - groups.index(label)] if len(groups) == 2 else NO_ANSWER
            findings.note("A decision with no answer counts as an error: --no-answer places it.")
        arms = strata.setdefault((row["label_set"], row["split"]), {})
        arms.setdefault(row["arm"], Counter())[label, answer] += row["n"]
    for (label_set, split), arms in strata.items():
        about = {"study": subject.study, "question": rows[0]["question"]}
        about |= {"label_set": label_set, "split": split}
        for arm, counts in arms.items():
            row = about | {"arm": subject.arms[arm].shown} | _costs(counts, groups, pricing)
            findings.add(
                f"Errors between {' and '.join(groups)}" if len(groups) == 2 else "Errors", row
            )
        fair = {arm: counts for arm, counts in arms.items() if not subject.arms[arm].saw_truth}
        if len(groups) == 2 and len(fair) > 1:
            _add_best_arms(about, fair, groups, findings)
        if len({counts.total() for counts in arms.values()}) > 1:
            findings.note("The arms decided different cases, so they are compared by their rates.")
    findings.note("'A as B' is a case labelled A and answered B.")
    if len(groups) > 2:
        findings.note(
            "Two groups give the price at which the best arm changes, as in "
            "--group 'first=LABEL' --group 'second=*'."
        )


def _costs(counts: Counter[Direction], groups: Sequence[str], pricing: Pricing) -> Row:
    n = counts.total()
    wrong = Counter({pair: count for pair, count in counts.items() if pair[0] != pair[1]})
    correct = n - wrong.total()
    row: Row = {"n": n, "correct": correct, "accuracy": figures.percent(correct / n)}
    if len(groups) == 2:
        row |= {_named(pair): wrong[pair] for pair in _directions(groups)}
    else:
        ranked = sorted(wrong.items(), key=lambda each: (-each[1], each[0]))
        text = ", ".join(f"{_named(pair)}: {count}" for pair, count in ranked[:COMMONEST])
        listed = [{"label": a, "answer": b, "n": count} for (a, b), count in ranked]
        more = f", and {len(ranked) - COMMONEST} more" * (len(ranked) > COMMONEST)
        row["directions"] = Shown(listed, text + more or "none")
    if pricing.prices:
        cost = sum(count * _price(pair, pricing) for pair, count in wrong.items())
        row["cost/100"] = rounded(100 * cost / n, 1)
    return row


def _price(direction: Direction, pricing: Pricing) -> float:
    """No answer costs as much as the dearest mistake on that label."""
    if direction[1] == NO_ANSWER:
        return max([1, *(p for (label, _), p in pricing.prices.items() if label == direction[0])])
    return pricing.prices.get(direction, 1)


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


def _add_best_arms(
    about: Row, arms: Mapping[str, Counter[Direction]], groups: Sequence[str], findings: Findings
) -> None:
    priced, unit = _directions(groups)
    rates = {
        arm: (Fraction(counts[unit], counts.total()), Fraction(counts[priced], counts.total()))
        for arm, counts in arms.items()
    }
    for best, start, end in best_arms(rates):
        findings.add(
            f"The best arm, by the price of one '{_named(priced)}' in '{_named(unit)}' errors",
            about
            | {
                "from": Shown(float(start), f"{float(start):.3g}"),
                "to": Shown(None, "any") if end is None else Shown(float(end), f"{float(end):.3g}"),
                "best": ", ".join(best),
            },
        )
    findings.note("Break-even prices come from these counts alone, and a few cases can move them.")


def _directions(groups: Sequence[str]) -> tuple[Direction, Direction]:
    return (groups[0], groups[1]), (groups[1], groups[0])


def _named(direction: Direction) -> str:
    return " as ".join(map(_clipped, direction))


def _clipped(label: str) -> str:
    return label if len(label) <= LABEL_CHARS else label[: LABEL_CHARS - 3] + "..."
