"""Each arm under each label set, and whether the ranking survives a change of judge or cases."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, pairwise

from db.schema import literal
from runner.analysis.subject import (
    SIGNIFICANCE,
    Findings,
    Parts,
    Subject,
    intervals,
    literals,
    mcnemar,
    parts_of,
    rounded,
)
from runner.output import figures
from runner.output.tables import UNKNOWN, Shown
from specs.errors import unknown

AGREED = "all agree"
MAX_FLIPS_NAMED = 5


@dataclass(slots=True)
class _Reading:
    """The arms' scores under one label set, on one split."""

    labels: str
    split: str
    patterns: Counter[tuple[float | None, ...]] = field(default_factory=Counter)
    """Cases, by each arm's share of right repeats. None is an arm that did not decide the case."""

    def score(self, arm: int) -> tuple[float, int]:
        decided = [(each[arm], n) for each, n in self.patterns.items() if each[arm] is not None]
        return sum((share or 0) * n for share, n in decided), sum(n for _, n in decided)

    def accuracy(self, arm: int) -> float | None:
        passed, cases = self.score(arm)
        return passed / cases if cases else None

    def discordant(self, a: int, b: int) -> tuple[int, int]:
        """The cases that only `a` got right, and only `b`, in most of their repeats."""
        leads: Counter[int] = Counter()
        for shares, n in self.patterns.items():
            if (first := shares[a]) is not None and (second := shares[b]) is not None:
                leads[(first > 0.5) - (second > 0.5)] += n
        return leads[1], leads[-1]

    def __str__(self) -> str:
        labels = "where all agree" if self.labels == AGREED else f"under {self.labels}"
        return labels + f" ({self.split})" * (self.split != "all")


def compare_judges(
    subject: Subject, wanted: Sequence[str], seed: int, findings: Findings, *, wide: bool
) -> None:
    """`wide` gives each arm one row, with a column for each label set and split."""
    rows = subject.rows(
        "SELECT DISTINCT question, label_set FROM labels WHERE run = $run AND study = $study "
        "ORDER BY label_set"
    )
    for name in wanted:
        if name not in (known := [row["label_set"] for row in rows]):
            raise unknown("label set", name, dict.fromkeys(known))
    label_sets: dict[str, list[str]] = {question: [] for question in subject.questions}
    for row in rows:
        if row["question"] in label_sets and row["label_set"] in (wanted or [row["label_set"]]):
            label_sets[row["question"]].append(row["label_set"])
    if several := {question: names for question, names in label_sets.items() if len(names) > 1}:
        if skipped := [name for name in label_sets if name not in several]:
            findings.note(f"Left out, with one label set or none: {', '.join(skipped)}.")
        _add_agreement(subject, label_sets := several, findings)
    else:
        findings.note("There is one label set, so only the splits are compared.")
    parts = parts_of(subject, None, None, seed)
    if parts.seed is not None:
        findings.note(f"The run has no splits, so its cases were also halved, with seed {seed}.")
    for question, names in label_sets.items():
        if names and (readings := _readings(subject, question, names, parts)):
            _add_scores(subject, question, readings, findings, wide=wide)
            _add_rankings(subject, question, readings, findings)


def _add_agreement(
    subject: Subject, label_sets: Mapping[str, Sequence[str]], findings: Findings
) -> None:
    for row in subject.rows("""
        FROM label_agreement WHERE run = $run AND study = $study AND split IS NULL
        ORDER BY question, label_set_a, label_set_b"""):
        if {row["label_set_a"], row["label_set_b"]} <= set(label_sets.get(row["question"], ())):
            names = ("study", "question", "label_set_a", "label_set_b", "agreed", "cases")
            findings.add(
                "Agreement between label sets",
                {name: row[name] for name in names}
                | {
                    "agreement": figures.percent(row["agreement"]),
                    "95%": figures.interval(row["ci_low"], row["ci_high"]),
                    "kappa": rounded(row["kappa"], 2),
                },
            )


def _readings(
    subject: Subject, question: str, label_sets: Sequence[str], parts: Parts
) -> list[_Reading]:
    shares = ", ".join(
        f"avg(correct::INTEGER) FILTER (arm = {literal(arm)})" for arm in subject.arms
    )
    scope = f"question = $question AND label_set IN ({literals(label_sets)})"
    rows = subject.rows(
        f"""WITH scores AS (
            SELECT study, case_id, split, label_set, [{shares}] AS shares
            FROM _graded WHERE {subject.where} AND {scope} AND NOT disputed GROUP BY ALL
        ), agreed AS (
            SELECT case_id, true AS agreed FROM labels
            WHERE run = $run AND study = $study AND {scope} AND {len(label_sets) > 1}
            GROUP BY case_id HAVING count(*) = {len(label_sets)} AND min(label) = max(label)
        )
        SELECT label_set, {parts.column} AS part, agreed, shares, count(*) AS cases
        FROM scores {parts.join} LEFT JOIN agreed USING (case_id) GROUP BY ALL ORDER BY part""",
        question=question,
    )
    readings: dict[tuple[str, str], _Reading] = {}
    for row in rows:
        counts_as_agreed = row["agreed"] and row["label_set"] == label_sets[0]
        for labels in (row["label_set"], *[AGREED] * bool(counts_as_agreed)):
            # Halves are this command's own, so the whole is shown too. Splits are never pooled.
            for split in [row["part"]] if parts.seed is None else ["all", f"{row['part']} half"]:
                reading = readings.setdefault((labels, split), _Reading(labels, split))
                reading.patterns[tuple(row["shares"])] += row["cases"]
    return sorted(readings.values(), key=lambda r: (r.labels == AGREED, r.labels, r.split))


def _add_scores(
    subject: Subject, question: str, readings: Sequence[_Reading], findings: Findings, *, wide: bool
) -> None:
    scores = [
        (reading, arm, *reading.score(number))
        for reading in readings
        for number, arm in enumerate(subject.arms.values())
        if reading.score(number)[1]
    ]
    bounds = intervals(subject.database, [(passed, cases) for *_, passed, cases in scores])
    columns = {id(each): f"{each.labels}, {each.split}".removesuffix(", all") for each in readings}
    by_arm: dict[str, dict[str, Shown | None]] = {}
    for (reading, arm, passed, cases), interval in zip(scores, bounds, strict=True):
        accuracy = figures.percent(passed / cases)
        if wide:
            cells = by_arm.setdefault(arm.shown, dict.fromkeys(columns.values()))
            text = f"{accuracy.text} of {cases} ({interval.text.removesuffix('%')})"
            cells[columns[id(reading)]] = Shown(accuracy.value, text)
        else:
            row = {"arm": arm.shown, "cases": cases, "accuracy": accuracy, "95%": interval}
            findings.add("Accuracy under each label set", _about(subject, question, reading) | row)
    for name, cells in by_arm.items():
        title = f"Accuracy on {question} in {subject.study}, with 95% intervals"
        findings.add(title, {"arm": name, **cells})


def _add_rankings(
    subject: Subject, question: str, readings: Sequence[_Reading], findings: Findings
) -> None:
    names = list(subject.arms)
    fair = [number for number, arm in enumerate(subject.arms.values()) if not arm.saw_truth]
    orders = [
        sorted((arm for arm in fair if r.score(arm)[1]), key=lambda arm: -(r.accuracy(arm) or 0))
        for r in readings
    ]
    tests = [
        (r, a, b) for r, o in zip(readings, orders, strict=True) for a, b in combinations(o, 2)
    ]
    p_values = mcnemar(subject.database, [r.discordant(a, b) for r, a, b in tests])
    by_pair = {(id(r), a, b): p for (r, a, b), p in zip(tests, p_values, strict=True)}
    clear_anywhere = False
    for reading, order in zip(readings, orders, strict=True):
        if len(order) < 2:
            continue
        if any(len({each[arm] is None for arm in order}) > 1 for each in reading.patterns):
            findings.note(
                "The arms decided different cases. Each is ranked on its own, and each gap is "
                "tested on those that both decided."
            )
        pairs = {(a, b): by_pair[id(reading), a, b] for a, b in combinations(order, 2)}
        clear = [
            f"{names[a]} > {names[b]}"
            for a, b in _holm(pairs)
            if (won := reading.discordant(a, b))[0] > won[1]
        ]
        clear_anywhere |= bool(clear)
        ranking = names[order[0]]
        for above, below in pairwise(order):
            is_tie = abs((reading.accuracy(above) or 0) - (reading.accuracy(below) or 0)) < 1e-12
            ranking += f" {'=' if is_tie else '>'} {names[below]}"
        counted = f"{len(clear)} of {len(pairs)} gaps"
        findings.add(
            "Rankings",
            _about(subject, question, reading)
            | {
                "ranking": ranking,
                "top two, p": figures.p_value(pairs[order[0], order[1]]),
                "beyond the noise": Shown(
                    clear, counted if len(clear) > 2 else ", ".join(clear) or UNKNOWN
                ),
            },
        )
    prefix = f"{question}: " * (len(subject.questions) > 1)
    flips = [
        flip
        for a, b in combinations(fair, 2)
        if (flip := _flip(readings, a, b, names[a], names[b]))
    ]
    for flip in flips[:MAX_FLIPS_NAMED]:
        findings.note(f"{prefix}The ranking flips: {flip}.")
    if (more := len(flips) - MAX_FLIPS_NAMED) > 0:
        findings.note(f"{prefix}{more} more of its pairs change places.")
    if tests and not clear_anywhere:
        findings.note(f"{prefix}Every gap between arms is within the noise.")
    if tests:
        findings.note(
            "A gap is beyond the noise at p < 0.05 by McNemar's exact test, with Holm's correction "
            "for the pairs of its row."
        )


def _holm(p_values: Mapping[tuple[int, int], float]) -> list[tuple[int, int]]:
    clear = []
    for rank, pair in enumerate(sorted(p_values, key=p_values.__getitem__)):
        if p_values[pair] * (len(p_values) - rank) >= SIGNIFICANCE:
            break
        clear.append(pair)
    return clear


def _flip(readings: Sequence[_Reading], a: int, b: int, name_a: str, name_b: str) -> str | None:
    """The first reading that each of two arms leads, if both lead one."""
    leads: dict[bool, _Reading] = {}
    for reading in sorted(readings, key=lambda each: each.split != "all"):
        first, second = reading.accuracy(a), reading.accuracy(b)
        if first is not None and second is not None and abs(first - second) > 1e-12:
            leads.setdefault(first > second, reading)
    if len(leads) < 2:
        return None
    return f"{name_a} leads {name_b} {leads[True]}, and trails it {leads[False]}"


def _about(subject: Subject, question: str, reading: _Reading) -> dict[str, object]:
    return {
        "study": subject.study,
        "question": question,
        "label_set": reading.labels,
        "split": reading.split,
    }
