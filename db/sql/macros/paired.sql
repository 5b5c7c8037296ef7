-- The one paired test. docs/reference/statistics.md has the method, and groups.sql explains the lambdas.
-- `units` is a list of {gain, size, times}, in which like units are counted together.

-- P(Z >= z), for z from 0 up: Abramowitz and Stegun's formula 26.2.17.
CREATE MACRO _normal_tail(z) AS list_transform(
    list_transform([z::DOUBLE], lambda _z: {'z': _z, 't': 1 / (1 + 0.2316419 * _z)}),
    lambda _a: exp(-_a.z * _a.z / 2) / sqrt(2 * pi()) * _a.t * (0.319381530 + _a.t * (-0.356563782
        + _a.t * (1.781477937 + _a.t * (-1.821255978 + _a.t * 1.330274429)))))[1];

-- How surely the mean gain is above `at_most`, as a z: the chance that it is not, when each unit has
-- an exponential random weight. Paulson's approximation is good far into the tail, and Pearson's
-- where one large loss skews the sum, so the more cautious one stands.
CREATE MACRO _z_above(units, at_most) AS list_transform(
    list_transform(
        [list_transform([1, -1, 2, -2, 3, -3], lambda _power: list_sum(list_transform(units, lambda _u:
            _u.times * greatest(0, sign(_power) * (_u.gain - at_most * _u.size)) ** abs(_power))))],
        lambda _s: {'up': _s[1], 'down': _s[2], 'u': _s[3] / (9 * _s[1] ** 2),
            'v': _s[4] / (9 * _s[2] ** 2), 'plain': (_s[1] - _s[2]) / sqrt(_s[3] + _s[4]),
            'skew': (_s[6] - _s[5]) / (_s[3] + _s[4]) ** 1.5}),
    lambda _m: CASE WHEN _m.down = 0 THEN 40 WHEN _m.up > _m.down THEN least(
        ((1 - _m.u) * cbrt(_m.up) - (1 - _m.v) * cbrt(_m.down))
            / sqrt(_m.u * cbrt(_m.up) ** 2 + _m.v * cbrt(_m.down) ** 2),
        CASE WHEN _m.skew > 1e-6
            THEN _m.skew / 3 + 3 / _m.skew * (cbrt(1 + _m.skew * _m.plain) - 1) END) ELSE 0 END)[1];

-- That chance against 0, exactly, where all gains and losses are of one size: the sign test. The
-- contrary unit is among the losses.
CREATE MACRO _exact_p(units) AS list_transform(
    [{'sizes': list_unique(list_transform(units, lambda _u: nullif(round(abs(_u.gain), 7), 0))),
      'won': list_sum(list_transform(units, lambda _u: CASE WHEN _u.gain > 0 THEN _u.times ELSE 0 END)),
      'n': list_sum(list_transform(units, lambda _u: CASE WHEN _u.gain <> 0 THEN _u.times END)) - 1}],
    lambda _c: CASE WHEN _c.sizes > 1 THEN NULL WHEN 2 * _c.won <= _c.n THEN 1
        ELSE _upper_tail(_c.won, _c.n, 0.5) END)[1];

-- The units as each arm sees them, with one clump of cases added that the arm loses.
CREATE MACRO _sides(units) AS list_transform(
    list_transform(
        list_transform([units], lambda _units: {'units': _units, 'sums': list_transform([1, 2, 3, 4],
            lambda _i: list_sum(list_transform(_units, lambda _u:
                _u.times * [abs(_u.gain), _u.gain ** 2, _u.size, _u.size ** 2][_i])))}),
        lambda _a: {'units': _a.units, 'clump': _clump(
            _a.sums[2] / greatest(1e-9, _a.sums[1]), _a.sums[1], _a.sums[4] / _a.sums[3])}),
    lambda _a: list_transform([1, -1], lambda _way: {'way': _way, 'units': list_append(
        list_transform(_a.units, lambda _u: {'gain': _way * _u.gain, 'size': _u.size, 'times': _u.times}),
        {'gain': -_a.clump, 'size': _a.clump, 'times': 1})}))[1];

-- The lower bound is found by bisection, on the side of 0 that the test has chosen, so that the two
-- always agree.
CREATE MACRO _paired_test(units, margin := 0, conf := 0.95) AS CASE WHEN len(units) > 0 THEN list_transform(
    [list_transform(
        list_transform(
            list_transform(_sides(units::STRUCT(gain DOUBLE, size DOUBLE, times DOUBLE)[]), lambda _side: {
                'units': _side.units, 'exact': _exact_p(_side.units),
                'z': list_transform([0, -_side.way * margin::DOUBLE], lambda _at: _z_above(_side.units, _at))}),
            lambda _side: {'units': _side.units, 'exact': _side.exact,
                'needed': _normal_quantile((1 - conf::DOUBLE) / 2),
                'p': list_transform(_side.z, lambda _z: CASE WHEN _z > 0 THEN _normal_tail(_z) ELSE 1 END)}),
        lambda _side: {
            'p_zero': coalesce(_side.exact, _side.p[1]),
            'p_margin': coalesce(CASE WHEN margin = 0 THEN _side.exact END, _side.p[2]),
            'mean': round(list_sum(list_transform(_side.units[:-2], lambda _u: _u.gain * _u.times)), 7)
                / list_sum(list_transform(_side.units[:-2], lambda _u: _u.size * _u.times)) + 0,
            'bound': list_reduce(list_transform(range(1, 21), lambda _k: pow(0.5, _k)),
                lambda _low, _step: CASE WHEN _z_above(_side.units, _low + _step) > _side.needed
                    THEN _low + _step ELSE _low END,
                CASE WHEN 2 * coalesce(_side.exact, _side.p[1]) < 1 - conf THEN 1e-9 ELSE -1 END::DOUBLE)})],
    lambda _s: {'difference': _s[1].mean, 'ci_low': _s[1].bound, 'ci_high': -_s[2].bound,
        'p_value': least(1, 2 * _s[1].p_zero, 2 * _s[2].p_zero),
        'p_better': _s[1].p_margin, 'p_worse': _s[2].p_margin})[1] END;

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
