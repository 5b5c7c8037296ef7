import numpy as np
import pytest
from scipy.stats import binom

from policy.calibration import (
    GRID,
    STARTS,
    Accepted,
    accepted_needed,
    cases_needed,
    margin_threshold,
    widest_threshold,
)


@pytest.mark.parametrize(
    ("floor", "highest_wrong", "expected"),
    [
        (0.85, 0.8845, 0.94),
        (0.65, 0.7373, 0.79),
        (0.65, 0.5856, 0.65),
        (0.80, 0.4445, 0.80),
        (None, 0.811, 0.87),
        (None, 0.55, 0.60),
        (None, 1 - 0.45, 0.60),
        (0.7, None, 0.7),
        (None, 0.98, 1.03),
        (None, None, None),
    ],
)
def test_the_margin_rule_gives_the_published_thresholds(floor, highest_wrong, expected):
    assert margin_threshold(highest_wrong, floor, 0.05) == expected


def test_every_whole_hundredth_stays_one_after_the_margin():
    for hundredths in range(96):
        assert margin_threshold(hundredths / 100, None, 0.05) == (hundredths + 5) / 100


@pytest.mark.parametrize(("wrong", "cases"), [(0, 59), (3, 200), (40, 1000), (2400, 50_000)])
def test_the_p_value_is_the_binomial_tail(wrong, cases):
    assert Accepted(cases, wrong).p_value(0.05) == pytest.approx(binom.cdf(wrong, cases, 0.05))


def test_fractions_of_a_case_round_against_the_threshold():
    assert Accepted(200.9, 2.1).p_value(0.05) == Accepted(200, 3).p_value(0.05)


def test_the_cases_said_to_be_needed_are_just_enough():
    def all_right(cases):
        return dict.fromkeys(GRID, Accepted(cases, 0))

    def sure_at_the_top_only(cases):
        return dict.fromkeys(GRID, Accepted(cases + 50, 50)) | {1.0: Accepted(cases, 0)}

    needed = accepted_needed(0.05)
    assert needed == 90
    assert widest_threshold([sure_at_the_top_only(needed)], 0.05) == 1.0
    assert widest_threshold([sure_at_the_top_only(needed - 1)], 0.05) is None
    assert cases_needed(all_right(30), 60, 0.05) == 180
    assert cases_needed(dict.fromkeys(GRID, Accepted(30, 3)), 60, 0.05) is None


def test_every_start_is_on_the_grid():
    assert set(STARTS) <= set(GRID)


LEVELS = np.array(GRID)
# The chance of a wrong answer at each level of the measure. Every level is equally likely.
WORLDS = {
    "every threshold just over the limit": np.full(len(GRID), 0.0501),
    "error rising as the measure falls": 0.25 * (1 - LEVELS),
    "sure and wrong at the top": np.where(LEVELS > 0.96, 0.2, 0.12 * (1 - LEVELS)),
}


def trials(error, count, cases=3000):
    """Each trial's accepted cases, and each threshold's true error."""
    draws = np.random.default_rng(7)
    at_level = draws.multinomial(cases, np.full(len(GRID), 1 / len(GRID)), size=count)
    accepted, wrong = at_level.cumsum(axis=1), draws.binomial(at_level, error).cumsum(axis=1)
    truth = dict(zip(GRID, error.cumsum() / np.arange(1, len(GRID) + 1), strict=True))
    samples = [
        dict(zip(GRID, map(Accepted, *each), strict=True))
        for each in zip(accepted.tolist(), wrong.tolist(), strict=True)
    ]
    return samples, truth


@pytest.mark.parametrize("world", WORLDS)
def test_the_error_bound_fails_in_at_most_one_trial_of_twenty(world):
    samples, truth = trials(WORLDS[world], 1000)
    chosen = [widest_threshold([each], 0.05) for each in samples]
    failures = sum(each is not None and truth[each] > 0.05 for each in chosen)
    assert failures <= binom.ppf(0.99, len(samples), 0.05)
    if world == "error rising as the measure falls":
        assert sum(each is not None for each in chosen) > 0.8 * len(samples)


def test_testing_each_threshold_at_five_percent_would_break_the_promise():
    samples, _ = trials(WORLDS["every threshold just over the limit"], 300)
    failures = sum(any(at.p_value(0.05) <= 0.05 for at in each.values()) for each in samples)
    assert failures > binom.ppf(0.99, len(samples), 0.05)


@pytest.mark.parametrize("sizes", [[10], [1, 1, 1, 2, 5, 30]])
def test_the_promise_holds_when_the_cases_of_a_group_err_together(sizes):
    draws, trials = np.random.default_rng(0), 1000
    broken = {"as groups": 0, "as cases": 0}
    for _ in range(trials):
        size, is_wrong = draws.choice(sizes, 400), draws.random(400) < 0.0501
        counts = int(size.sum()), int(size[is_wrong].sum())
        for name, squares in (("as groups", int((size**2).sum())), ("as cases", 0)):
            accepted = dict.fromkeys(GRID, Accepted(*counts, squares))
            broken[name] += widest_threshold([accepted], 0.05) is not None
    assert broken["as groups"] <= binom.ppf(0.99, trials, 0.05)
    assert broken["as cases"] > 0.2 * trials
