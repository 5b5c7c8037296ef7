"""Each arm under each label set, and whether the ranking survives a change of judge or cases."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import combinations, groupby
from operator import attrgetter, itemgetter

from db.schema import literal
from runner.analysis.statistics import SIGNIFICANCE, holm
from runner.analysis.subject import (
    Analysis,
    FigureScope,
    Subject,
    literals,
    parts_of,
    require,
    typed,
)

AGREED = "all agree"
"""In the place of a label set: the cases on which every set agrees."""

_SCOPE = ("question", "label_set", "cohort", "split")


@dataclass(frozen=True, slots=True, kw_only=True)
class Agreement:
    """A row of the view `label_agreement`, over all splits."""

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
class LabelSetScore(FigureScope):
    arm: str
    cases: int
    accuracy: float
    ci_low: float
    ci_high: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Ranking(FigureScope):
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
    leads: FigureScope
    trails: FigureScope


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
    with subject.database.holding(
        "_graded",
        _readings(subject, several or label_sets, halves),
        run=subject.run,
        study=subject.study,
    ):
        scores = _scores(subject)
        rankings = list(_rankings(subject, scores))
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
    subject: Subject, label_sets: Mapping[str, Sequence[str]], halves: Halves | None
) -> str:
    """Rows of `_graded`, with the agreed cases as one more label set and each half as a split."""
    scored = " OR ".join(
        f"(question = {literal(question)} AND label_set IN ({literals(names)}))"
        for question, names in label_sets.items()
    )
    # Halves are this analysis's own, so the whole is given too. Splits are never pooled.
    splits, join = "[split]", ""
    if halves:
        splits = f"[split, if(half = 'dev', {literals([halves.name('dev'), halves.name('test')])})]"
        join = f"JOIN halves($run, {halves.seed:d}) USING (study, case_id)"
    return f"""
        WITH given AS (FROM labels WHERE run = $run AND study = $study AND ({scored})), agreed AS (
            SELECT question, case_id, min(label_set) AS label_set FROM given
            JOIN (SELECT question, count(DISTINCT label_set) AS sets FROM given GROUP BY ALL)
                USING (question)
            GROUP BY question, case_id, sets
            HAVING sets > 1 AND count(*) = sets AND min(label) = max(label)
        ), own AS (FROM _graded WHERE {subject.where} AND ({scored}) AND NOT disputed)
        SELECT * REPLACE (unnest({splits}) AS split) FROM (
            FROM own UNION ALL SELECT * REPLACE ('{AGREED}' AS label_set)
            FROM own SEMI JOIN agreed USING (question, case_id, label_set)
        ) {join}"""


def _scores(subject: Subject) -> list[LabelSetScore]:
    rows = subject.rows(
        f"""FROM accuracy_by_cohort ORDER BY list_position($questions, question),
            label_set = '{AGREED}', label_set, cohort, split, arm""",
        questions=list(subject.questions),
    )
    return [typed(LabelSetScore, row) for row in rows]


def _rankings(subject: Subject, scores: Sequence[LabelSetScore]) -> Iterator[Ranking]:
    tests = {
        (*itemgetter(*_SCOPE)(row), row["arm_a"], row["arm_b"]): row
        for row in subject.rows("FROM comparisons")
    }
    fair = [each for each in scores if not subject.arms[each.arm].saw_truth]
    for scope, own in groupby(fair, attrgetter(*_SCOPE)):
        best, *others = ranked = sorted(own, key=lambda each: -each.accuracy)
        if not others:
            continue
        accuracy = {each.arm: each.accuracy for each in ranked}
        pairs = {pair: tests[*scope, *sorted(pair)] for pair in combinations(accuracy, 2)}
        tested = {pair: row for pair, row in pairs.items() if row["cases"]}
        p_holm = holm([row["p_value"] for row in tested.values()])
        clear = [
            (a, b)
            for ((a, b), row), p in zip(tested.items(), p_holm, strict=True)
            if p < SIGNIFICANCE and a == row["arm_a" if row["difference"] > 0 else "arm_b"]
        ]
        yield typed(
            Ranking,
            asdict(best),
            accuracy=accuracy,
            top_two_p=pairs[best.arm, others[0].arm]["p_value"],
            clear=clear,
            same_cases=not any(row["unmatched"] for row in pairs.values()),
        )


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
