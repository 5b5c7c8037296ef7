-- Intervals and the paired test for cases that come in groups. docs/statistics.md has the method.
-- A lambda over a list of one element names a value, since a macro would otherwise compute its
-- argument again at each use.

-- The key of an independent unit: a declared group, or a case that has none.
CREATE MACRO _unit(case_group, case_id) AS coalesce('group/' || case_group, 'case/' || case_id);

-- P(Z >= z), for z from 0 up: Abramowitz and Stegun's formula 26.2.17.
CREATE MACRO _normal_tail(z) AS list_transform([1 / (1 + 0.2316419 * z::DOUBLE)], lambda _t:
    exp(-(((1 / _t - 1) / 0.2316419) ** 2) / 2) / sqrt(2 * pi()) * _t * (0.319381530
        + _t * (-0.356563782 + _t * (1.781477937 + _t * (-1.821255978 + _t * 1.330274429)))))[1];

-- The z with that tail, for a tail up to a half: their formula 26.2.23.
CREATE MACRO _normal_quantile(tail) AS list_transform([sqrt(-2 * ln(tail))], lambda _t:
    _t - (2.515517 + _t * (0.802853 + _t * 0.010328))
        / (1 + _t * (1.432788 + _t * (0.189269 + _t * 0.001308))))[1];

-- The exact lower bound for k of n, and Paulson's approximation to it where they are fractions.
CREATE MACRO _effective_lower(k, n, conf) AS CASE
    WHEN abs(k - round(k)) + abs(n - round(n)) < 1e-6 THEN cp_lower(round(k), round(n), conf := conf)
    WHEN k < 1 THEN 0
    ELSE list_transform(
        [{'u': 1 / (9 * k), 'v': 1 / (9 * greatest(1, n - k + 1)), 'odds': k / (n - k + 1),
          'zz': _normal_quantile((1 - conf) / 2) ** 2}],
        lambda _b: 1 - 1 / (1 + _b.odds * (greatest(0, (1 - _b.u) ** 2 - _b.zz * _b.u)
            / ((1 - _b.u) * (1 - _b.v) + sqrt(greatest(0, _b.zz
                * (_b.u * (1 - _b.v) ** 2 + _b.v * (1 - _b.u) ** 2 - _b.zz * _b.u * _b.v))))) ** 3))[1]
    END;

-- The size of the one contrary unit that a bound allows for, beyond those seen. It is a whole
-- group until the misses show that they come in smaller clumps, and never less than one case.
CREATE MACRO _unseen_size(misses, squared_misses, group_size, case_size) AS least(group_size,
    greatest(case_size, (squared_misses + 3 * case_size * group_size) / (misses + 3 * case_size)));

-- An aggregate: the sums that an interval needs. A row that is `pooled` holds many independent
-- cases, which spares a query from grouping a million of them one by one.
CREATE MACRO _tally(hits, size, pooled := false) AS {
    'hits': fsum(hits), 'size': fsum(size),
    'hits_hits': fsum(CASE WHEN pooled THEN hits ELSE hits::DOUBLE * hits END),
    'hits_size': fsum(CASE WHEN pooled THEN hits ELSE hits::DOUBLE * size END),
    'size_size': fsum(CASE WHEN pooled THEN size ELSE size::DOUBLE * size END)};

-- The k of n independent cases that say as much as a tally does about how low its rate may be.
CREATE MACRO _effective_counts(t, cases) AS list_transform(
    list_transform(
        [_unseen_size(t.size - t.hits, t.size_size - 2 * t.hits_size + t.hits_hits,
            t.size_size / t.size, t.size / cases)],
        lambda _unseen: {'unseen': _unseen, 'rate': t.hits / (t.size + _unseen),
            'units': t.size * t.size / t.size_size}),
    lambda _e: list_transform(
        [_e.rate * (1 - _e.rate) * (t.size + _e.unseen) ** 2 * (_e.units + 2) / (_e.units + 1) / nullif(
            (t.hits_hits - 2 * _e.rate * t.hits_size + _e.rate ** 2 * t.size_size)
            -- A spread that few groups have shown is itself uncertain, as in Student's t.
            * (1 + 6 * (1 - _e.unseen * _e.units / t.size) / _e.units) + (_e.rate * _e.unseen) ** 2,
            0) - 1],
        lambda _total: {'k': _e.rate * _total, 'n': _total - 1})[1])[1];

-- The interval of a tally. It is never narrower than the exact one on that many distinct cases.
CREATE MACRO _interval(tally, cases, conf := 0.95) AS list_transform(
    list_transform([{'t': tally, 'n': cases::DOUBLE}], lambda _a: list_transform(
        [_a.t, {'hits': _a.t.size - _a.t.hits, 'size': _a.t.size,
            'hits_hits': _a.t.size_size - 2 * _a.t.hits_size + _a.t.hits_hits,
            'hits_size': _a.t.size_size - _a.t.hits_size, 'size_size': _a.t.size_size}],
        lambda _side: CASE WHEN _side.size > 0 AND _a.n > 0 THEN list_min(list_transform(
            [{'k': floor(_side.hits / _side.size * ceil(_a.n - 1e-6) + 1e-7), 'n': ceil(_a.n - 1e-6)},
             CASE WHEN _side.hits > 1e-9 AND _side.size_size * _a.n > _side.size ** 2 * (1 + 1e-9)
                 THEN _effective_counts(_side, _a.n) END],
            lambda _w: _effective_lower(_w.k, _w.n, conf::DOUBLE))) END)),
    lambda _ends: {'ci_low': _ends[1], 'ci_high': 1 - _ends[2]})[1];

-- An aggregate over one row per independent unit (a group, or a case that has none): the interval
-- of sum(hits) / sum(size), as `ci_low` and `ci_high`. Both count cases, so a case that is right in
-- 7 of 10 repeats has 0.7 hits. It is the exact interval when every unit is one case.
CREATE MACRO rate_interval(hits, size, conf := 0.95) AS
    _interval(_tally(hits, size), greatest(fsum(size), count(*) FILTER (size > 0)), conf := conf);

-- The chance that a sum of exponential variables is negative, from the first three power sums of
-- its positive weights and of its negative ones. Paulson's approximation is good far into the tail
-- and Pearson's where one large weight skews the sum, so the larger chance stands.
CREATE MACRO _chance_negative(up, down) AS CASE WHEN up[1] <= down[1] THEN 1 ELSE _normal_tail(
    greatest(0, least(
        ((1 - up[2] / (9 * up[1] ** 2)) * cbrt(up[1]) - (1 - down[2] / (9 * down[1] ** 2)) * cbrt(down[1]))
            / sqrt(up[2] / (9 * up[1] * cbrt(up[1])) + down[2] / (9 * down[1] * cbrt(down[1]))),
        list_transform([(down[3] - up[3]) / (up[2] + down[2]) ** 1.5], lambda _skew:
            CASE WHEN _skew > 1e-6 THEN _skew / 3 + 3 / _skew
                * (cbrt(1 + _skew * (up[1] - down[1]) / sqrt(up[2] + down[2])) - 1) END)[1]))) END;

-- The one-sided p-value against a mean gain of `at_most`. Each of the `units` is {gain, size, times}.
CREATE MACRO _p_above(units, at_most) AS list_transform(
    list_transform(
        [list_transform(units, lambda _u: {'r': _u.gain - at_most * _u.size, 'times': _u.times})],
        lambda _rs: list_transform([1, -1], lambda _sign: list_transform([1, 2, 3], lambda _power:
            list_sum(list_transform(_rs, lambda _r: _r.times * greatest(0, _sign * _r.r) ** _power))))),
    lambda _sums: _chance_negative(_sums[1], _sums[2]))[1];

-- The same against 0. It is exact where all the gains and losses are of one size.
CREATE MACRO _p_above_zero(units) AS list_transform(
    [list_filter(units, lambda _u: _u.gain <> 0)],
    lambda _differing: list_transform(
        [{'won': list_sum(list_transform(_differing, lambda _u: CASE WHEN _u.gain > 0 THEN _u.times ELSE 0 END)),
          'n': list_sum(list_transform(_differing, lambda _u: _u.times)) - 1}],
        lambda _count: CASE
            WHEN list_unique(list_transform(_differing, lambda _u: round(abs(_u.gain), 7))) > 1 THEN NULL
            WHEN 2 * _count.won <= _count.n THEN 1
            ELSE _upper_tail(_count.won, _count.n, 0.5) END)[1])[1];

-- What the units say of how low their mean gain may be, once one contrary unit is added to them.
CREATE MACRO _low_side(units, at_most, tail) AS list_transform(
    list_transform(
        [list_transform([1, 2, 3, 4], lambda _i: list_sum(list_transform(units, lambda _u:
            _u.times * [abs(_u.gain), _u.gain ** 2, _u.size, _u.size ** 2][_i])))],
        lambda _s: list_concat(units, list_transform([_unseen_size(_s[1], _s[2], _s[4] / _s[3], 1)],
            lambda _unseen: {'gain': -_unseen, 'size': _unseen, 'times': 1::DOUBLE}))),
    lambda _all: list_transform(
        [{'exact': _p_above_zero(_all),
          'near': list_transform([0, at_most], lambda _at: _p_above(_all, _at))}],
        lambda _p: {
            'p_zero': coalesce(_p.exact, _p.near[1]),
            'p': coalesce(CASE WHEN at_most = 0 THEN _p.exact END, _p.near[2]),
            -- Bisection, on the side of 0 that the test has chosen, so that the two always agree.
            'bound': list_reduce(list_transform(range(1, 21), lambda _k: pow(0.5, _k)),
                lambda _low, _step: CASE WHEN _p_above(_all, _low + _step) < tail
                    THEN _low + _step ELSE _low END,
                CASE WHEN coalesce(_p.exact, _p.near[1]) < tail THEN 1e-9 ELSE -1 END::DOUBLE)})[1])[1];

-- `paired_test` of a list of {gain, size, times}, in which like units are counted together.
CREATE MACRO _paired_test(units, margin := 0, conf := 0.95) AS list_transform(
    [units::STRUCT(gain DOUBLE, size DOUBLE, times DOUBLE)[]],
    lambda _units: CASE WHEN len(_units) > 0 THEN list_transform(
        [list_transform(
            list_transform([1, -1], lambda _way: {'at': -_way * margin::DOUBLE, 'units': list_transform(
                _units, lambda _u: {'gain': _way * _u.gain, 'size': _u.size, 'times': _u.times})}),
            lambda _side: _low_side(_side.units, _side.at, (1 - conf::DOUBLE) / 2))],
        lambda _sides: {
            'difference': round(list_sum(list_transform(_units, lambda _u: _u.gain * _u.times)), 7)
                / list_sum(list_transform(_units, lambda _u: _u.size * _u.times)) + 0,
            'ci_low': _sides[1].bound, 'ci_high': -_sides[2].bound,
            'p_value': least(1, 2 * _sides[1].p_zero, 2 * _sides[2].p_zero),
            'p_better': _sides[1].p, 'p_worse': _sides[2].p})[1] END)[1];

-- An aggregate over one row per independent unit (a group, or a case that has none): the paired test
-- of arms A and B. `size` is the unit's cases, and `gain` the sum over them of A's share of right
-- repeats less B's. With one repeat and no groups it is McNemar's exact test.
--   difference, ci_low, ci_high: A's accuracy less B's, with its interval.
--   p_value: Two-sided, against no difference.
--   p_better, p_worse: One-sided, for a difference above -margin, and for one below it.
CREATE MACRO paired_test(gain, size, margin := 0, conf := 0.95) AS _paired_test(
    list_transform(
        map_entries(histogram([round(gain::DOUBLE, 12), size::DOUBLE]) FILTER (size > 0 AND gain IS NOT NULL)),
        lambda _entry: {'gain': _entry.key[1], 'size': _entry.key[2], 'times': _entry.value}),
    margin := margin, conf := conf);
