import math
import random

import pytest
from scipy import stats

from db.store import Store


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    with Store(tmp_path_factory.mktemp("store")).database() as opened:
        yield opened


def counts():
    generator = random.Random(2)
    small = [(k, n) for n in (1, 2, 7, 100) for k in range(n + 1)]
    large = [
        (k, n)
        for n in (900, 10_000, 100_000)
        for k in (0, 1, n // 2, n - 1, n, *generator.sample(range(n), 5))
    ]
    return small + large


def over_counts(database, expression):
    ks, ns = zip(*counts(), strict=True)
    query = f"SELECT k, n, {expression} FROM (SELECT unnest($ks) AS k, unnest($ns) AS n)"
    return database.execute(query, ks=list(ks), ns=list(ns)).fetchall()


@pytest.mark.parametrize("level", [0.8, 0.95, 0.9999])
def test_exact_intervals_match_scipy(database, level):
    both = f"cp_lower(k, n, conf := {level}), cp_upper(k, n, conf := {level})"
    for k, n, low, high in over_counts(database, both):
        tail = (1 - level) / 2
        expected_low = stats.beta.ppf(tail, k, n - k + 1) if k else 0
        expected_high = stats.beta.isf(tail, k + 1, n - k) if k < n else 1
        assert (low, high) == pytest.approx((expected_low, expected_high), abs=1e-9)


@pytest.mark.parametrize("rate", [0.5, 0.3, 0.02])
def test_the_binomial_test_matches_scipy(database, rate):
    for k, n, p_value in over_counts(database, f"binom_test(k, n, {rate})"):
        assert p_value == pytest.approx(stats.binomtest(k, n, rate).pvalue, abs=1e-9)


@pytest.mark.parametrize(
    "expression",
    ["cp_lower(0, 0)", "cp_upper(0, 0)", "binom_test(0, 0, 0.5)", "cp_lower(5, 3)", "ratio(1, 0)"],
)
def test_what_is_undefined_is_null(database, expression):
    assert database.value(f"SELECT {expression}") is None


def test_a_fractional_count_is_rounded_outward(database):
    assert database.value(
        "SELECT cp_lower(16.7, 19) = cp_lower(16, 19) AND cp_upper(16.7, 19) = cp_upper(17, 19)"
    )


def test_percentiles_are_nearest_rank(database):
    for n in (1, 2, 19, 20, 21, 60, 100, 101, 1000):
        query = "SELECT quantile_disc(x, [0.5, 0.95, 0.99]) FROM range(1, $n + 1) t(x)"
        assert database.value(query, n=n) == [math.ceil(n * q / 100) for q in (50, 95, 99)]
