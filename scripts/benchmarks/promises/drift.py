"""What a nightly `drift` finds, and falsely finds, in simulated traffic."""

import csv
from collections.abc import Callable, Iterator

import numpy as np

from policy.baselines.base import Lesson
from policy.baselines.classifier import Classifier
from policy.drift import NIGHTLY_RISK, YEARLY_RISK
from runner.analysis.drift import shifts
from scripts.benchmarks.measure import SHARED_DATA
from scripts.benchmarks.promises.world import Array, Promise, share_of
from specs.files.policy_folder import Profile, QuestionCounts

USUAL_MIX = (0.35, 0.33, 0.295, 0.025)
NIGHTS = 3
# A service's log is tested over three spans, which share a night's risk.
LEAST_RISK = NIGHTLY_RISK / 3


def promises(seeds: int) -> Iterator[Promise]:
    draws, years = np.random.default_rng(0), seeds // 20

    def is_false_alarm(evidence: Profile) -> bool:
        return any(_drifted(evidence, _made_up(1000, draws), NIGHTLY_RISK) for _ in range(365))

    for cases in (100, 1000):
        alarms = share_of(is_false_alarm(_made_up(cases, draws)) for _ in range(years))
        traffic = f"unchanged, 1,000 rows a night, {cases:,} evidence cases, {years} years"
        yield Promise(
            "A year of `drift` with any false alarm", traffic, "at most", YEARLY_RISK, alarms
        )
    without = (0.375, 0.33, 0.295, 0)
    found = share_of(
        _notices(_made_up(1000, draws), lambda: _made_up(3000, draws, without))
        for _ in range(seeds // 4)
    )
    traffic = "a 2.5% answer vanishes, 3,000 rows a night, 1,000 evidence cases"
    yield Promise("`drift` notices within three nights", traffic, "at least", 0.9, found)


def off_topic(seeds: int) -> Iterator[Promise]:
    """A classifier of CLINC150's intents meets questions that are about none of them."""
    folder, draws = SHARED_DATA / "clinc150", np.random.default_rng(0)
    if not folder.exists():
        print(f"(not checked: {folder} is absent)")
        return
    train, test = (
        list(csv.reader((folder / name).read_text().splitlines()))[1:]
        for name in ("train.csv", "test.csv")
    )
    texts, labels = zip(*(row for row in train if row[1] != "oos"), strict=True)
    given = Classifier.fit(Lesson(texts=texts, labels=labels)).answers([text for text, _ in test])
    answers = np.array([each.value for each in given])
    sureness = np.array([each.probability for each in given])
    is_off = np.array([label == "oos" for _, label in test])

    def notices(off_rows: int) -> bool:
        on = draws.permutation(np.flatnonzero(~is_off))

        def night() -> Profile:
            usual = draws.choice(on[1000:], 1000 - off_rows, replace=False)
            off = draws.choice(np.flatnonzero(is_off), off_rows, replace=False)
            rows = np.concatenate([usual, off])
            return _profile(answers[rows], sureness[rows], draws)

        return _notices(_profile(answers[on[:1000]], sureness[on[:1000]], draws), night)

    runs = range(seeds // 4)
    what, sizes = "`drift` notices within three nights", "1,000 rows a night, 1,000 evidence cases"
    quiet, found = (share_of(notices(off_rows) for _ in runs) for off_rows in (0, 100))
    yield Promise(what, f"CLINC150, unchanged, {sizes}", "at most", NIGHTS * NIGHTLY_RISK, quiet)
    yield Promise(what, f"CLINC150, 10% out of scope, {sizes}", "at least", 0.9, found)


def _notices(evidence: Profile, night: Callable[[], Profile]) -> bool:
    return any(_drifted(evidence, night(), LEAST_RISK) for _ in range(NIGHTS))


def _drifted(evidence: Profile, night: Profile, risk: float) -> bool:
    return any(each.drifted for each in shifts(evidence, {"night": night}, risk))


def _made_up(rows: int, draws: np.random.Generator, mix: tuple[float, ...] = USUAL_MIX) -> Profile:
    return _profile(draws.choice(len(mix), rows, p=mix), draws.beta(5, 1.5, rows), draws)


def _profile(answers: Array, sureness: Array, draws: np.random.Generator) -> Profile:
    """A tenth of a large sample has labels, and all of a small one."""
    rows = len(answers)
    labelled = max(100, rows // 10)
    sureness = np.where(sureness > 0.95, sureness.round(3), sureness.round(2))
    seen = QuestionCounts(
        cases=rows,
        review=int((sureness < 0.5).sum()),
        errors=int(draws.binomial(rows, 0.01)),
        answers=_counts(answers),
        stages=_counts(np.where(sureness < 0.8, "second", "first")),
        sureness=_counts(sureness),
        labelled=labelled,
        correct=int(draws.binomial(labelled, 0.9)),
    )
    time_ms, cost = draws.lognormal(5, 0.5, rows).round(-1), draws.integers(1, 9, rows) / 1e5
    return Profile(
        questions={"q": seen}, versions={}, time_ms=_counts(time_ms), cost_usd=_counts(cost)
    )


def _counts(values: Array) -> dict[str, int]:
    names, counts = np.unique(values, return_counts=True)
    return dict(zip(map(str, names.tolist()), counts.tolist(), strict=True))
