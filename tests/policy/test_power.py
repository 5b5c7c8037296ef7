import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binom, binomtest

from policy.power import MAX_N, TrialDesign, independent_discordance
from specs.errors import UserError


def reference_powers(design, sizes):
    """By scipy's quantiles, with a plain sum over the number of trials that count."""
    counts = np.arange(max(sizes) + 1)
    cutoffs = binom.isf(design.alpha / 2, counts, design.null) + 1
    given_count = binom.sf(cutoffs - 1, counts, design.rate)
    return [binom.pmf(counts, n, design.counted) @ given_count for n in sizes]


def test_100_decided_games_detect_a_60_percent_player_less_than_half_the_time():
    significant = [k for k in range(51, 101) if binomtest(k, 100).pvalue < 0.05]
    power = TrialDesign.match(0.6).power(100)
    assert power == pytest.approx(binom.pmf(significant, 100, 0.6).sum(), abs=1e-12)
    assert 0.46 < power < 0.47


def test_a_target_is_shown_when_the_exact_interval_clears_it():
    clear = [k for k in range(121) if binomtest(k, 120).proportion_ci().low > 0.85]
    expected = binom.pmf(clear, 120, 0.93).sum()
    assert TrialDesign.against_target(0.93, 0.85).power(120) == pytest.approx(expected, abs=1e-12)
    assert TrialDesign.against_target(0.07, 0.15).power(120) == pytest.approx(expected, abs=1e-12)


def test_paired_power_is_that_of_every_possible_table():
    n, only_a, only_b = 40, 0.3, 0.05
    expected = sum(
        binom.pmf(a, n, only_a) * binom.pmf(b, n - a, only_b / (1 - only_a))
        for a in range(1, n + 1)
        for b in range(min(a, n - a + 1))
        if binomtest(a, a + b).pvalue < 0.05
    )
    assert TrialDesign.paired(0.6, 0.85, only_a + only_b).power(n) == pytest.approx(
        expected, abs=1e-12
    )


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.integers(2, 98),
    st.integers(1, 100),
    st.integers(1, 100),
    st.sampled_from([0.001, 0.013, 0.047]),
    st.integers(1, 3000),
)
def test_power_agrees_with_scipy(null, gap, counted, alpha, n):
    design = TrialDesign(min(1, (null + gap) / 100), null / 100, counted / 100, alpha)
    assert design.power(n) == pytest.approx(reference_powers(design, [n])[0], abs=1e-9)


@pytest.mark.parametrize("power", [0.5, 0.8, 0.95])
@pytest.mark.parametrize(
    "design",
    [
        TrialDesign.match(0.6),
        TrialDesign.match(0.35, draws=0.03),
        TrialDesign.match(1.0),
        TrialDesign.against_target(0.95, 0.9),
        TrialDesign.against_target(1.0, 0.95),
        TrialDesign.against_target(0.99, 0.95, alpha=0.01),
        TrialDesign.paired(0.9, 0.8, independent_discordance(0.9, 0.8)),
        TrialDesign.paired(0.9, 0.85, 0.05),
    ],
)
def test_needed_gives_both_ends_of_the_saw_tooth(design, power):
    first, safe = design.needed(power)
    enough = [each >= power for each in reference_powers(design, range(safe + safe // 2 + 30))]
    assert enough.index(True) == first
    assert all(enough[safe:])
    assert not enough[safe - 1]


def test_the_first_n_with_enough_power_is_not_a_safe_one():
    first, safe = TrialDesign.match(0.6).needed(0.8)
    assert first < safe
    assert TrialDesign.match(0.6).power(first + 1) < 0.8


def test_a_large_n_is_still_exact():
    design = TrialDesign.match(0.505, draws=0.03)
    safe = design.needed(0.8).safe
    before, at = reference_powers(design, [safe - 1, safe])
    assert before < 0.8 <= at
    assert design.power(safe) == pytest.approx(at, abs=1e-8)


def test_the_detectable_rate_is_the_least_with_enough_power():
    rate = TrialDesign.match(1).detectable(100, 0.8)
    assert TrialDesign.match(rate - 0.001).power(100) < 0.8 <= TrialDesign.match(rate).power(100)
    assert TrialDesign.match(1).detectable(5, 0.8) is None


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        (lambda: TrialDesign.match(0.5), "no difference"),
        (lambda: TrialDesign.match(0.500001).needed(0.8), f"over {MAX_N:,}"),
        (lambda: TrialDesign.match(0.6, draws=0.99999).needed(0.8), f"over {MAX_N:,}"),
        (lambda: TrialDesign.against_target(0.9, 0.9), "no difference"),
        (lambda: TrialDesign.paired(0.9, 0.8, 0.05), "from 0.1 to 0.3"),
        (lambda: TrialDesign.paired(0.9, 0.8, 0.4), "from 0.1 to 0.3"),
    ],
)
def test_an_impossible_plan_is_refused(plan, message):
    with pytest.raises(UserError, match=message):
        plan()
