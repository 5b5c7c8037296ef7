"""Whether what a policy does has changed, judged from counts alone.

Every test is Fisher's exact test of a two-by-two table, so none assumes a shape. A check is made
again every night, so the risk of a false alarm is that of a year, shared among its nights, a
night's among the measures, and a measure's among its tests.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from policy.binomial import fisher
from specs.files.policy_folder import Counts, Profile, QuestionCounts

YEARLY_RISK = 0.1
NIGHTLY_RISK = YEARLY_RISK / 365

SHARE_THAT_MATTERS = 0.03
ERRORS_THAT_MATTER = 0.01
FLOOD_THAT_MATTERS = 0.1
RATIO_THAT_MATTERS = {"answers": 2, "latency": 1.5, "cost": 1.25}
LEAST_MS_THAT_MATTER = 50
_SURENESS_CUTS = (0.05, 0.1, 0.2, 0.5, 0.8)
_AMOUNT_CUTS = (0.5, 0.9)

Measure: TypeAlias = Literal[
    "accuracy",
    "mistakes",
    "flood",
    "answers",
    "confidence",
    "stages",
    "review",
    "errors",
    "versions",
    "latency",
    "cost",
]
FROM_LABELS = ("accuracy", "mistakes")
_Pairs: TypeAlias = Mapping[str, tuple[int, int]]
"""Counts before and after, by what was counted."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Movement:
    """A change in one measure."""

    question: str | None
    measure: Measure
    of: str | None
    """The answer, stage or version, or the value under which the share is counted."""
    before: float
    after: float
    """Shares, except for latency (a median, in ms) and cost (a mean, in dollars)."""
    p_value: float
    matters: bool


def corrected_moves(before: Profile, after: Profile, risk: float) -> list[Movement]:
    """The clearest of each measure, and any other answer's that matters and is clear at this risk.

    Each p-value is corrected for every test.
    """
    measures = [each for each in _measures(before, after) if each]
    # Where nothing was counted on either side, no test could have raised an alarm.
    tested = len([each for each in measures if any(move.before or move.after for move in each)])
    found = []
    for tests in measures:
        shares = max(1, tested) * len(tests)
        clearest, *others = (
            replace(move, p_value=min(1, move.p_value * shares))
            for move in sorted(tests, key=_clarity)
        )
        found.append(clearest)
        if clearest.measure == "answers":
            found += [move for move in others if move.matters and move.p_value <= risk]
    return found


def _clarity(move: Movement) -> tuple[bool, float, float]:
    return not move.matters, move.p_value, -abs(move.after - move.before)


def _measures(before: Profile, after: Profile) -> Iterator[list[Movement]]:
    """The tests of each measure."""
    questions = [name for name in after.questions if name in before.questions]
    for name in questions:
        yield from _of_question(name, before.questions[name], after.questions[name])
    new = sorted(after.versions.keys() - before.versions.keys())
    # A stage that the reference never reached has a version that it could not show.
    same_stages = all(
        len(after.questions[name].stages) == 1
        or after.questions[name].stages.keys() <= before.questions[name].stages.keys()
        for name in questions
    )
    if before.versions and new and same_stages:
        share = sum(after.versions[name] for name in new) / sum(after.versions.values())
        # No test is needed: one reply shows it.
        yield [_move(None, "versions", ", ".join(new), (0, share), p_value=0)]
    if before.time_ms and after.time_ms and not (before.simulated or after.simulated):
        medians = quantile(before.time_ms, 0.5), quantile(after.time_ms, 0.5)
        yield [_of_amounts("latency", before.time_ms, after.time_ms, medians)]
    if before.cost_usd and after.cost_usd:
        means = _mean(before.cost_usd), _mean(after.cost_usd)
        yield [_of_amounts("cost", before.cost_usd, after.cost_usd, means)]


def _of_question(
    question: str, before: QuestionCounts, after: QuestionCounts
) -> Iterator[list[Movement]]:
    sizes = before.cases, after.cases
    if before.labelled and after.labelled:
        right = {"": (before.correct, after.correct)}
        yield _tests(question, "accuracy", right, (before.labelled, after.labelled))
    if before.labelled and after.mistakes:
        # Outcomes are often mistakes alone, so every case without one is taken to be right.
        wrong = {"": (before.labelled - before.correct, after.mistakes)}
        yield _tests(question, "mistakes", wrong, (before.labelled, after.cases))
    yield _flood(question, before, after)
    yield _tests(question, "answers", _by_name(before.answers, after.answers), sizes)
    yield _tests(question, "stages", _by_name(before.stages, after.stages), sizes)
    if before.sureness and after.sureness:
        yield _tests(question, "confidence", *_cut(before.sureness, after.sureness, _SURENESS_CUTS))
    yield _tests(question, "review", {"": (before.review, after.review)}, sizes)
    yield _tests(question, "errors", {"": (before.errors, after.errors)}, sizes)


def _by_name(before: Counts, after: Counts) -> _Pairs:
    """One name has nothing to move against, and of two the rarer tells all."""
    pairs = {name: (before.get(name, 0), after.get(name, 0)) for name in before | after}
    if len(pairs) <= 2:
        commonest = max(pairs, key=lambda name: sum(pairs[name]), default=None)
        return {name: pair for name, pair in pairs.items() if name != commonest}
    return pairs


def _flood(question: str, before: QuestionCounts, after: QuestionCounts) -> list[Movement]:
    """Every other test counts a text once. This one asks what the commonest text's copies do."""
    if (now := after.commonest_text) is None:
        return []
    was = before.commonest_text
    rows = {"": (was.rows if was else 1, now.rows)}
    [move] = _tests(question, "flood", rows, (was.all_rows if was else before.cases, now.all_rows))

    def is_moved(measure: Measure, count: int, by_it: bool) -> bool:
        with_copies = count + now.rows - 1 if by_it else count
        return _matters(measure, count / after.cases, with_copies / (after.cases + now.rows - 1))

    changes_decisions = (
        not after.answers
        or is_moved("review", after.review, now.review)
        or any(is_moved("answers", n, name == now.answer) for name, n in after.answers.items())
    )
    # The text was picked by its count, from the few that could have so large a share.
    p_value = move.p_value / FLOOD_THAT_MATTERS
    return [replace(move, p_value=p_value, matters=move.matters and changes_decisions)]


def _tests(
    question: str | None, measure: Measure, pairs: _Pairs, sizes: tuple[int, int]
) -> list[Movement]:
    return [
        _move(
            question,
            measure,
            name or None,
            (was / sizes[0], now / sizes[1]),
            p_value=fisher(was, sizes[0], now, sizes[1]),
        )
        for name, (was, now) in pairs.items()
    ]


def _of_amounts(
    measure: Measure, before: Counts, after: Counts, typical: tuple[float, float]
) -> Movement:
    pairs, sizes = _cut(before, after, _AMOUNT_CUTS)
    least = min(fisher(was, sizes[0], now, sizes[1]) for was, now in pairs.values())
    return _move(None, measure, None, typical, p_value=least * len(pairs))


def _move(
    question: str | None,
    measure: Measure,
    of: str | None,
    values: tuple[float, float],
    *,
    p_value: float,
) -> Movement:
    before, after = values
    return Movement(
        question=question,
        measure=measure,
        of=of,
        before=before,
        after=after,
        p_value=p_value,
        matters=_matters(measure, before, after),
    )


def _matters(measure: Measure, before: float, after: float) -> bool:
    """Fewer errors, higher accuracy and less time or cost are no harm."""
    rise = round(after - before, 9)
    match measure:
        case "versions":
            return True
        case "accuracy":
            return -rise >= SHARE_THAT_MATTERS
        case "mistakes":
            return rise >= SHARE_THAT_MATTERS
        case "errors":
            return rise >= ERRORS_THAT_MATTER
        case "flood":
            return rise >= FLOOD_THAT_MATTERS
        case "cost":
            return after > RATIO_THAT_MATTERS[measure] * before
        case "latency":
            return after > RATIO_THAT_MATTERS[measure] * before and rise >= LEAST_MS_THAT_MATTER
        case "answers" if rise and max(before, after) >= RATIO_THAT_MATTERS[measure] * min(
            before, after
        ):
            return True
    return abs(rise) >= SHARE_THAT_MATTERS


def _cut(
    before: Counts, after: Counts, shares: Sequence[float]
) -> tuple[dict[str, tuple[int, int]], tuple[int, int]]:
    """The counts under each of some quantiles. Those of both sides together keep the test exact."""
    together = {value: before.get(value, 0) + after.get(value, 0) for value in before | after}
    values = sorted(map(float, together))
    cuts = {quantile(together, share) for share in shares}
    # Where a quantile is the highest value, nothing lies over it, so the cut goes just under.
    cuts = {values[-2] if cut == values[-1] and len(values) > 1 else cut for cut in cuts}

    def under(counts: Counts, cut: float) -> int:
        return sum(n for value, n in counts.items() if float(value) <= cut)

    counts = {f"{cut:g}": (under(before, cut), under(after, cut)) for cut in sorted(cuts)}
    return counts, (sum(before.values()), sum(after.values()))


def quantile(counts: Counts, share: float) -> float:
    """The value at that share of the counts, by nearest rank."""
    left = share * sum(counts.values())
    for value in sorted(counts, key=float):
        if (left := left - counts[value]) <= 1e-9:
            break
    return float(value)


def _mean(counts: Counts) -> float:
    return sum(float(value) * n for value, n in counts.items()) / sum(counts.values())
