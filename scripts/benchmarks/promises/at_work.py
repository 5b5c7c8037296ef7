"""The guarantee of a cascade without labels, and what `drift` finds and falsely finds."""

import csv
from collections import Counter
from collections.abc import Iterator

import numpy as np

from policy.audit import Audit, stop_of
from policy.baselines.classifier import Classifier
from runner.analysis.drift import shifts
from scripts.benchmarks.measure import SHARED_DATA
from scripts.benchmarks.promises.world import Array, Promise, rejects, share_of
from specs.files.policy_folder import Profile, Seen

AGREEMENT, RISK = 0.95, 0.05


def promises(seeds: int, rows: int = 2000) -> Iterator[Promise]:
    draws = np.random.default_rng(0)
    audit, place = Audit.of(rows, AGREEMENT, RISK), np.arange(rows) / rows
    # Rows are in the order of the walk, so tied confidence is a shuffled order.
    pools = {
        "confidence is useful": draws.random(rows) < 0.5 * place**2,
        "confidence is useless or all tied": draws.random(rows) < 0.15,
        "confidence is reversed": draws.random(rows) < 0.5 * (1 - place) ** 2,
        "the surest rows are all wrong": place < 0.3,
    }
    for name, wrong in pools.items():
        for failing in (0, 0.01):
            missed = (walk(audit, wrong, draws, failing)[1] for _ in range(seeds))
            detail = f"{name}, {failing:.0%} of calls fail"
            yield rejects("A cascade under its agreement", detail, share_of(missed))
    for days in (1, 7):
        alarms = (_false_alarm(draws, rows // 2, days) for _ in range(seeds // 2))
        span = "1 day" if days == 1 else f"{days} days"
        traffic = f"the same traffic, {rows // 2:,} rows a day, {span}"
        yield rejects("An alarm from `drift`, all measures", traffic, share_of(alarms))


def walk(
    audit: Audit, wrong: Array, draws: np.random.Generator, failing: float = 0
) -> tuple[float, bool]:
    """The share of rows sent, and whether too many end wrong. The surest rows come first."""
    audited = draws.random(len(wrong)) >= 1 - audit.chance
    fails = draws.random(len(wrong)) < failing
    is_sighting, failed = (audited & (wrong | fails)).tolist(), 0
    while True:
        stop = stop_of(range(len(wrong)), is_sighting.__getitem__, audit.sightings(failed))
        sent = audited | (np.arange(len(wrong)) >= stop)
        if (now := int((sent & fails).sum())) == failed:
            break
        failed = now
    return float(sent.mean()), stop > 0 and int((wrong & ~sent).sum()) + failed > audit.allowed


def _counts(values: Array) -> dict[str, int]:
    return dict(Counter(map(str, values.tolist())))


def _profile(answers: Array, sureness: Array, draws: np.random.Generator) -> Profile:
    rows = len(answers)
    sureness = np.where(sureness > 0.95, sureness.round(3), sureness.round(2))
    seen = Seen(
        cases=rows,
        review=int((sureness < 0.5).sum()),
        errors=int(draws.binomial(rows, 0.01)),
        answers=_counts(answers),
        stages=_counts(np.where(sureness < 0.8, "second", "first")),
        sureness=_counts(sureness),
    )
    time_ms, cost = draws.lognormal(5, 0.5, rows).round(-1), draws.integers(1, 9, rows) / 1e5
    return Profile(
        questions={"q": seen}, versions={}, time_ms=_counts(time_ms), cost_usd=_counts(cost)
    )


def _drifted(before: Profile, *periods: Profile) -> bool:
    named = {str(number): each for number, each in enumerate(periods)}
    return any(each.matters and each.p_holm < 0.05 for each in shifts(before, named))


def _false_alarm(draws: np.random.Generator, rows: int, days: int) -> bool:
    return _drifted(
        *(
            _profile(draws.integers(0, 8, rows), draws.beta(5, 1.5, rows), draws)
            for _ in range(days + 1)
        )
    )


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
    classifier = Classifier.fit(*zip(*(row for row in train if row[1] != "oos"), strict=True))
    given = [classifier.answer(text) for text, _ in test]
    answers = np.array([each.value for each in given])
    sureness = np.array([each.probability for each in given])
    is_off = np.array([label == "oos" for _, label in test])

    def notices(off_rows: int) -> bool:
        on = draws.permutation(np.flatnonzero(~is_off))
        off = draws.choice(np.flatnonzero(is_off), off_rows, replace=False)
        sides = on[:1000], np.concatenate([on[1000 : 2000 - off_rows], off])
        return _drifted(*(_profile(answers[rows], sureness[rows], draws) for rows in sides))

    runs = range(seeds // 4)
    yield rejects(
        "An alarm from `drift`", "CLINC150, unchanged", share_of(map(notices, [0] * len(runs)))
    )
    found = share_of(notices(100) for _ in runs)
    yield Promise("`drift` notices", "CLINC150, 10% out of scope", "at least", 0.8, found)
