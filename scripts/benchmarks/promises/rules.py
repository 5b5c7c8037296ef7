"""The rules that choose: a verdict, a threshold, a regression among rows, and a plan's power."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from policy.calibration import GRID, Accepted, widest_threshold
from policy.sizing import cases_to_clear
from runner.analysis import candidate
from runner.analysis.answers import read_answers
from runner.analysis.board import Board, People
from runner.analysis.candidate import Goal
from runner.analysis.parts import Parts
from runner.analysis.routing import followed_sql, units_of
from runner.analysis.statistics import (
    SIGNIFICANCE,
    Sample,
    Unit,
    holm,
    paired_tests,
    rate_intervals,
)
from runner.analysis.subject import Arm, Subject
from runner.analysis.verdict import MARGIN, against_line
from scripts.benchmarks.promises.world import Array, Promise, World, covers, rejects, share_of

_SEEDS_ON_A_BOARD = 50


def promises(seeds: int, sizes: Sequence[int] = (200, 1000, 5000)) -> Iterator[Promise]:
    for cases in sizes[:2]:
        yes = _verdicts(seeds, cases, at_the_margin=True)
        yield rejects(
            "A verdict of yes, its choice included",
            f"every cheaper policy worse by the margin, {cases:,} cases",
            yes,
        )
    for cases in sizes:
        yes = _verdicts(seeds if cases < 2000 else seeds // 4, cases, at_the_margin=False)
        yield Promise(
            "A verdict of yes", f"an equal cheap arm, {cases:,} cases", "reported", None, yes
        )
    draws = np.random.default_rng(0)
    with World() as world:
        errors = [
            Counter({Unit(1, 1): k, Unit(0, 1): 400 - k})
            for k in draws.binomial(400, 0.05, seeds).tolist()
        ]
        passed = (ends and ends.high < 0.05 for ends in rate_intervals(world, errors))
        yield rejects(
            "A yes to `--max-error`", "an error at the bound, 400 cases", share_of(passed)
        )
        yield rejects(
            "A regression, by `--significant`",
            "12 unchanged rows",
            _regressions(world, seeds, draws),
        )
        for discordant in (0.02, 0.1):
            n = cases_to_clear(room=MARGIN, variance=discordant) or 0
            tests = paired_tests(world, _gains(draws, seeds, n, [discordant / 2] * 2, [1, -1]))
            power = share_of(test and test.ci_low > -MARGIN for test in tests)
            yield Promise(
                "The power that `plan --margin` gives",
                f"{discordant:.0%} discordant, {n:,} cases",
                "about",
                0.8,
                power,
            )
        # At the true price of 2, the two arms' errors cost the same.
        tests = paired_tests(world, _gains(draws, seeds, 100, [0.2, 0.1], [0.5, -1]))
        kept = share_of(test and test.p_value >= SIGNIFICANCE for test in tests)
        yield covers("Break-even price", "100 cases", kept)
    yield rejects(
        "An unsafe threshold from `calibrate`",
        "just over the bound at each, 1,000 cases",
        _thresholds(seeds, draws),
    )


def _gains(
    draws: np.random.Generator, seeds: int, cases: int, chances: list[float], gains: list[float]
) -> list[Sample]:
    counts = draws.multinomial(cases, [*chances, 1 - sum(chances)], seeds).tolist()
    return [
        +Counter({Unit(g, 1): n for g, n in zip([*gains, 0], row, strict=True)}) for row in counts
    ]


def _regressions(world: World, seeds: int, draws: np.random.Generator) -> float:
    samples = _gains(draws, 12 * seeds, 300, [0.08, 0.08], [1, -1])
    distinct = list({frozenset(each.items()): each for each in samples}.values())
    tested = {
        frozenset(s.items()): t
        for s, t in zip(distinct, paired_tests(world, distinct), strict=True)
        if t
    }
    tests = [tested[frozenset(each.items())] for each in samples]
    runs = (tests[start : start + 12] for start in range(0, len(tests), 12))
    return share_of(
        any(
            p < SIGNIFICANCE and t.difference < 0
            for t, p in zip(run, holm([t.p_value for t in run]), strict=True)
        )
        for run in runs
    )


def _thresholds(seeds: int, draws: np.random.Generator) -> float:
    def chosen() -> float | None:
        sure, wrong = draws.random(1000) ** 0.3, draws.random(1000) < 0.051
        curve = {at: Accepted(int((sure >= at).sum()), int(wrong[sure >= at].sum())) for at in GRID}
        return widest_threshold([curve], 0.05)

    return share_of(chosen() is not None for _ in range(seeds))


def _verdicts(seeds: int, cases: int, *, at_the_margin: bool) -> float:
    """Each seed is a pair of splits on one board. The dear arm is right on 90%."""
    draws, yes = np.random.default_rng(cases), 0
    for start in range(0, seeds, _SEEDS_ON_A_BOARD):
        count = min(_SEEDS_ON_A_BOARD, seeds - start)
        with World() as world:
            board = _board(world, draws, count, cases, at_the_margin=at_the_margin)
            goal, samples = Goal(replace="dear", margin=MARGIN, max_error=None), []
            for seed in range(count):
                parts = Parts(str(2 * seed), str(2 * seed + 1))
                rows_sql = followed_sql(board, candidate.choose(board, parts, goal).route)
                samples.append(units_of(board, rows_sql, parts.score, "correct - correct0"))
            tests = filter(None, paired_tests(world, samples))
            yes += sum(
                1 for t in tests if against_line(t.ci_low + MARGIN, t.ci_high + MARGIN) == "yes"
            )
    return yes / seeds


def _board(
    world: World, draws: np.random.Generator, seeds: int, cases: int, *, at_the_margin: bool
) -> Board:
    shape = (1, seeds * cases, 1)

    def like(right: Array, lost: Array | float, gained: Array | float) -> Array:
        """Wrong on a share `lost` of all cases where `right` is right, and the other way round."""
        flips = draws.random(shape) < np.where(right, lost / 0.9, gained / 0.1)
        return (right ^ flips).astype(int)

    world.add_cases(np.ones(shape[:2], int), split=np.arange(seeds * cases) // (cases // 2))
    dear = draws.random(shape) < 0.9
    world.add_answers("dear", dear.astype(int), cost=10)
    cheap = ["first", "second"] if at_the_margin else ["first"]
    for arm in cheap:
        if at_the_margin:
            # All of its net loss is among its surest answers, which every threshold accepts.
            sure = np.where(draws.random(shape) < 0.5, 1, draws.random(shape))
            answer = like(dear, 0.02 + np.where(sure == 1, 2 * MARGIN, 0), 0.02)
        else:
            sure, answer = draws.random(shape), like(dear, 0.02, 0.02)
        # At this price, asking both cheap arms costs more than the dear one.
        world.add_answers(arm, answer, sure=sure, cost=5.5 if at_the_margin else 1)
    arms = {
        name: Arm(
            name=name,
            kind="model",
            model=name,
            saw_truth=False,
            spec={},
            hashes={},
            cases_hash=None,
        )
        for name in ("dear", *cheap)
    }
    subject = Subject(
        database=world,
        run_row={"run": "r"},
        study="0",
        arms=arms,
        questions={"q": "choice"},
        cohorts={"all": 1},
    )
    measures = {name: ["confidence"] if name in cheap else [] for name in arms}
    return Board(read_answers(subject, costs=True), "q", measures, People(), reference="dear")
