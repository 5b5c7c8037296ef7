-- Exact binomial statistics in plain SQL, so that they work in any DuckDB client.

CREATE MACRO _binom_log_pmf(k, n, p) AS
    lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
    + k * ln(p::DOUBLE) + (n - k) * ln(1 - p::DOUBLE);

-- P(X >= k), for k at or above the mean. Terms beyond nine standard deviations are dropped.
CREATE MACRO _upper_tail(k, n, p) AS coalesce(list_sum(list_transform(
    range(k::BIGINT, least(n, k + 40 + ceil(9 * sqrt(n * p::DOUBLE * (1 - p))))::BIGINT + 1),
    lambda _j: exp(_binom_log_pmf(_j, n, p)))), 0);

-- Newton's method on ln P(X >= k) against ln p, which is concave, so the steps converge.
-- Its derivative is k * pmf(k) / P(X >= k).
CREATE MACRO _cp_lower(k, n, tail) AS CASE WHEN k = 0 THEN 0::DOUBLE ELSE
    list_reduce(list_resize([]::DOUBLE[], 10, 0.0), lambda _p, _step:
        list_transform([_upper_tail(k, n, _p)], lambda _mass:
            _p * exp((ln(tail) - ln(_mass)) * _mass / (k * exp(_binom_log_pmf(k, n, _p)))))[1],
        ((k - 0.5) / n)::DOUBLE) END;

-- The exact (Clopper-Pearson) lower bound for k of n. A fractional k is rounded outward.
-- NULL when n is 0.
CREATE MACRO cp_lower(k, n, conf := 0.95) AS CASE WHEN n > 0 AND k BETWEEN -1e-9 AND n + 1e-9 THEN
    list_transform([{'k': floor(k + 1e-9)::BIGINT, 'n': n::BIGINT}], lambda _c:
        _cp_lower(_c['k'], _c['n'], (1 - conf::DOUBLE) / 2))[1] END;

-- The exact (Clopper-Pearson) upper bound for k of n.
CREATE MACRO cp_upper(k, n, conf := 0.95) AS 1 - cp_lower(n - k, n, conf := conf);

-- The exact two-sided p-value of k of n against the rate p: the chance of an outcome that is
-- no likelier. With p = 0.5 on the discordant cases, it is McNemar's exact test.
CREATE MACRO binom_test(k, n, p) AS CASE
    WHEN NOT coalesce(n > 0 AND k BETWEEN 0 AND n AND p BETWEEN 0 AND 1, false) THEN NULL
    WHEN p IN (0, 1) THEN (k = n * p)::DOUBLE
    WHEN p = 0.5 THEN least(1, 2 * _upper_tail(greatest(k, n - k), n, 0.5))
    ELSE least(1, list_sum(list_transform(
        list_filter(list_transform(range(n::BIGINT + 1), lambda _j: _binom_log_pmf(_j, n, p)),
                    lambda _log: _log <= _binom_log_pmf(k, n, p) + 1e-7),
        lambda _log: exp(_log)))) END;

-- An aggregate: the nearest-rank percentile, for a constant fraction q.
CREATE MACRO nearest_rank(x, q) AS quantile_disc(x, q);

-- a / b, or NULL when b is 0.
CREATE MACRO ratio(a, b) AS a::DOUBLE / nullif(b, 0);

-- An aggregate: the sum, or NULL if any part is unknown.
CREATE MACRO known_sum(x) AS CASE WHEN count(x) = count(*) THEN sum(x) END;
