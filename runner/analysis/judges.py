"""Each arm under each label set, and whether the ranking survives a change of judge or cases."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import combinations
from typing import TypeAlias

from db.schema import literal
from runner.analysis.parts import parts_of
from runner.analysis.statistics import (
    SIGNIFICANCE,
    Sample,
    Unit,
    cases_in,
    holm,
    mean_of,
    paired_tests,
    rate_intervals,
)
from runner.analysis.subject import Analysis, Scoped, Subject, literals, require, typed

AGREED = "all agree"
"""In the place of a label set: the cases on which every set agrees."""

Shares: TypeAlias = tuple[float | None, ...]
"""Each arm's share of right repeats on a case. None is an arm that did not decide it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Agreement:
    """As in the view `label_agreement`, over all splits."""

    study: str
    question: str
    label_set_a: str
    label_set_b: str
    agreed: int
    cases: int
    agreement: float
    ci_low: float
    ci_high: float
    kappa: float | None
    kappa_low: float | None
    kappa_high: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class LabelSetScore(Scoped):
    arm: str
    cases: int
    accuracy: float
    ci_low: float
    ci_high: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Ranking(Scoped):
    accuracy: dict[str, float]
    """Each arm's accuracy, the best first."""
    top_two_p: float | None
    clear: list[tuple[str, str]]
    """Each arm that leads another beyond the noise, and that other."""
    same_cases: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Reversal:
    """Two arms that change places."""

    arm: str
    other: str
    leads: Scoped
    trails: Scoped


@dataclass(frozen=True, slots=True)
class Halves:
    """The seeded halves of a study that has one split."""

    split: str
    seed: int

    def name(self, half: str) -> str:
        """The halves of a named split are no splits, and do not borrow their names."""
        if self.split == "all":
            return f"{half} half"
        return f"{self.split}, half {'A' if half == 'dev' else 'B'}"


@dataclass(frozen=True, kw_only=True, repr=False)
class Judges(Analysis):
    halves: list[Halves]
    left_out: list[str]
    """Questions with one label set or none, where others have several."""
    agreement: list[Agreement]
    scores: list[LabelSetScore]
    rankings: list[Ranking]
    reversals: list[Reversal]


@dataclass(slots=True)
class _Reading:
    """The arms' results under one label set, on one split and cohort."""

    scope: Scoped
    lone: Counter[Shares] = field(default_factory=Counter)
    groups: dict[str, Counter[Shares]] = field(default_factory=dict)

    def sample(self, amount: Callable[[Shares], float | None]) -> Sample:
        sample: Sample = Counter()
        for shares, times in self.lone.items():
            if (value := amount(shares)) is not None:
                sample[Unit(round(value, 12), 1)] += times
        for cases in self.groups.values():
            known = [(value, n) for each, n in cases.items() if (value := amount(each)) is not None]
            if known:
                total = sum(value * n for value, n in known)
                sample[Unit(round(total, 12), sum(n for _, n in known))] += 1
        return sample

    def hits(self, arm: int) -> Sample:
        return self.sample(lambda shares: shares[arm])

    def gains(self, a: int, b: int) -> Sample:
        def gain(shares: Shares) -> float | None:
            first, second = shares[a], shares[b]
            return None if first is None or second is None else first - second

        return self.sample(gain)


def compare_judges(subject: Subject, wanted: Sequence[str], seed: int) -> Judges:
    rows = subject.rows(
        "SELECT DISTINCT question, label_set FROM labels WHERE run = $run AND study = $study "
        "ORDER BY label_set"
    )
    require("label set", wanted, [row["label_set"] for row in rows])
    label_sets: dict[str, list[str]] = {question: [] for question in subject.questions}
    for row in rows:
        if row["question"] in label_sets and (not wanted or row["label_set"] in wanted):
            label_sets[row["question"]].append(row["label_set"])
    several = {question: names for question, names in label_sets.items() if len(names) > 1}
    parts = parts_of(subject)
    halves = Halves(parts.score, seed) if parts.same_cases else None
    readings = [
        reading
        for question, names in (several or label_sets).items()
        if names
        for reading in _readings(subject, question, names, halves)
    ]
    scores = _scores(subject, readings)
    rankings = _rankings(subject, readings)
    return Judges(
        studies=[subject.about],
        halves=[halves] if halves else [],
        left_out=[name for name in label_sets if several and name not in several],
        agreement=_agreement(subject, several) if several else [],
        scores=scores,
        rankings=rankings,
        reversals=list(_reversals(rankings)),
    )


def _agreement(subject: Subject, label_sets: Mapping[str, Sequence[str]]) -> list[Agreement]:
    rows = subject.rows("""
        FROM label_agreement WHERE run = $run AND study = $study AND split IS NULL
        ORDER BY question, label_set_a, label_set_b""")
    return [
        typed(Agreement, row)
        for row in rows
        if {row["label_set_a"], row["label_set_b"]} <= set(label_sets.get(row["question"], ()))
    ]


def _readings(
    subject: Subject, question: str, label_sets: Sequence[str], halves: Halves | None
) -> list[_Reading]:
    shares = ", ".join(
        f"avg(correct::INTEGER) FILTER (arm = {literal(arm)})" for arm in subject.arms
    )
    scope = f"question = $question AND label_set IN ({literals(label_sets)})"
    part = "half" if halves else "split"
    join = f"JOIN halves($run, {halves.seed:d}) USING (study, case_id)" if halves else ""
    rows = subject.rows(
        f"""WITH scores AS (
            SELECT study, case_id, case_group, split, cohort, label_set, [{shares}] AS shares
            FROM _graded WHERE {subject.where} AND {scope} AND NOT disputed GROUP BY ALL
        ), agreed AS (
            SELECT case_id, true AS agreed FROM labels
            WHERE run = $run AND study = $study AND {scope} AND {len(label_sets) > 1}
            GROUP BY case_id HAVING count(*) = {len(label_sets)} AND min(label) = max(label)
        )
        SELECT study, label_set, {part} AS part, cohort, case_group, agreed, shares,
            count(*) AS cases
        FROM scores {join} LEFT JOIN agreed USING (case_id) GROUP BY ALL""",
        question=question,
    )
    readings: dict[Scoped, _Reading] = {}
    for row in rows:
        names = [row["label_set"]]
        if row["agreed"] and row["label_set"] == label_sets[0]:
            names.append(AGREED)
        # Halves are this analysis's own, so the whole is given too. Splits are never pooled.
        splits = [halves.split, halves.name(row["part"])] if halves else [row["part"]]
        for key in (
            typed(Scoped, row, question=question, label_set=n, split=s)
            for n in names
            for s in splits
        ):
            reading = readings.setdefault(key, _Reading(key))
            group = row["case_group"]
            cases = reading.lone if group is None else reading.groups.setdefault(group, Counter())
            cases[tuple(row["shares"])] += row["cases"]
    order = sorted(
        readings, key=lambda key: (key.label_set == AGREED, key.label_set, key.cohort, key.split)
    )
    return [readings[key] for key in order]


def _scores(subject: Subject, readings: Sequence[_Reading]) -> list[LabelSetScore]:
    found = [
        (reading.scope, arm, hits)
        for reading in readings
        for number, arm in enumerate(subject.arms)
        if (hits := reading.hits(number))
    ]
    intervals = rate_intervals(subject.database, [hits for *_, hits in found])
    return [
        typed(
            LabelSetScore,
            asdict(scope),
            arm=arm,
            cases=round(cases_in(hits)),
            accuracy=mean_of(hits),
            ci_low=interval.low,
            ci_high=interval.high,
        )
        for (scope, arm, hits), interval in zip(found, intervals, strict=True)
        if interval
    ]


def _rankings(subject: Subject, readings: Sequence[_Reading]) -> list[Ranking]:
    names = list(subject.arms)
    fair = [number for number, arm in enumerate(subject.arms.values()) if not arm.saw_truth]
    ranked = []
    for reading in readings:
        means = {arm: mean for arm in fair if (mean := mean_of(reading.hits(arm))) is not None}
        if len(means) > 1:
            ranked.append((reading, dict(sorted(means.items(), key=lambda each: -each[1]))))
    gains = [reading.gains(a, b) for reading, means in ranked for a, b in combinations(means, 2)]
    results = iter(paired_tests(subject.database, gains))
    rankings = []
    for reading, means in ranked:
        tests = {pair: test for pair in combinations(means, 2) if (test := next(results))}
        p_holm = holm([test.p_value for test in tests.values()])
        top_two = tests.get(next(combinations(means, 2)))
        clear = [
            (names[a], names[b])
            for ((a, b), test), p in zip(tests.items(), p_holm, strict=True)
            if p < SIGNIFICANCE and test.difference > 0
        ]
        patterns = [*reading.lone, *(each for cases in reading.groups.values() for each in cases)]
        rankings.append(
            typed(
                Ranking,
                asdict(reading.scope),
                accuracy={names[arm]: mean for arm, mean in means.items()},
                top_two_p=top_two and top_two.p_value,
                clear=clear,
                same_cases=all(len({each[a] is None for a in means}) == 1 for each in patterns),
            )
        )
    return rankings


def _reversals(rankings: Sequence[Ranking]) -> Iterator[Reversal]:
    """The first reading that each of two arms leads, if both lead one."""
    leads: dict[tuple[str, str, str], Ranking] = {}
    for each in sorted(rankings, key=lambda each: "half" in each.split):
        for a, b in combinations(each.accuracy, 2):
            if each.accuracy[a] - each.accuracy[b] > 1e-12:
                leads.setdefault((each.question, a, b), each)
    for (question, a, b), where in sorted(leads.items(), key=lambda each: each[0]):
        if a < b and (question, b, a) in leads:
            yield Reversal(arm=a, other=b, leads=where, trails=leads[question, b, a])
