-- Intervals for cases that come in groups. docs/reference/statistics.md has the method.
-- A lambda over a list of one element names a value, since a macro would otherwise compute its
-- argument again at each use. Lambdas are chained and not nested, which binds several times faster.

-- The key of an independent unit: a declared group, or a case that has none.
CREATE MACRO _unit(case_group, case_id) AS coalesce('group/' || case_group, 'case/' || case_id);

-- The z with this upper tail, for a tail up to a half: Abramowitz and Stegun's formula 26.2.23.
CREATE MACRO _normal_quantile(tail) AS list_transform([sqrt(-2 * ln(tail))], lambda _t:
    _t - (2.515517 + _t * (0.802853 + _t * 0.010328))
        / (1 + _t * (1.432788 + _t * (0.189269 + _t * 0.001308))))[1];

-- Paulson's approximation to the exact lower bound for k of n, where they are fractions.
CREATE MACRO _near_lower(k, n, tail) AS list_transform(
    [{'u': 1 / (9 * k), 'v': 1 / (9 * greatest(1, n - k + 1)), 'odds': k / (n - k + 1),
      'zz': _normal_quantile(tail) ** 2}],
    lambda _b: 1 - 1 / (1 + _b.odds * (greatest(0, (1 - _b.u) ** 2 - _b.zz * _b.u)
        / ((1 - _b.u) * (1 - _b.v) + sqrt(greatest(0, _b.zz
            * (_b.u * (1 - _b.v) ** 2 + _b.v * (1 - _b.u) ** 2 - _b.zz * _b.u * _b.v))))) ** 3))[1];

-- How many cases go wrong together: as many as the `misses` showed, once one whole wrong group is
-- counted among them. So it is the group's size until scattered misses say otherwise.
CREATE MACRO _clump(seen, misses, group_size) AS
    greatest(1, least(group_size, (seen * misses + group_size ** 2) / (misses + group_size)));

-- The exact lower bound for k of n, or Paulson's where they are fractions.
CREATE MACRO _lower_bound(k, n, tail) AS CASE
    WHEN k < 1 - 1e-6 THEN 0
    WHEN abs(k - round(k)) + abs(n - round(n)) < 1e-6
        THEN _cp_lower(round(k)::BIGINT, round(n)::BIGINT, tail)
    WHEN k > 0 THEN _near_lower(k, n, tail) END;

-- The next macros are the steps of `_bounds`. Each passes on a list of two sides: the estimate,
-- and 1 less the estimate, whose lower bound gives the interval's high end.
CREATE MACRO _both_sides(estimate) AS flatten(list_transform([estimate], lambda _estimate:
    list_transform([1, 2], lambda _end: {
        'estimate': _estimate,
        'rate': least(1, greatest(0, [_estimate.value, 1 - _estimate.value][_end])),
        'step': _estimate.steps[_end],
        'clump': _clump(
            coalesce(_estimate.variance / nullif(_estimate.variance_alone, 0), 0),
            least(_estimate.value, 1 - _estimate.value) / _estimate.steps[1],
            _estimate.group_size)})));

-- One more clump is seen, and all of it goes against the rate. `contrary` is its size, as a share.
CREATE MACRO _with_contrary_clump(sides) AS list_transform(sides, lambda _side: {
    'estimate': _side.estimate,
    'rate': _side.rate,
    'contrary': _side.step * _side.clump,
    'mean': _side.rate / (1 + _side.step * _side.clump),
    -- A variance that few groups have shown is itself uncertain, as in Student's t.
    'variance': _side.estimate.variance
        * (1 + 6 * (1 - _side.clump / _side.estimate.group_size) / _side.estimate.units)});

-- The variance of that mean: the cases' own, and what the contrary clump adds.
CREATE MACRO _widened(variance, mean, contrary, units) AS
    (variance + (mean * contrary) ** 2 * (1 + 1 / units)) / (1 + contrary) ** 2
    * (units + 1) / (units + 2);

-- `worth` is the number of independent cases whose beta distribution has that mean and variance.
CREATE MACRO _as_independent_cases(sides) AS list_transform(sides, lambda _side: {
    'estimate': _side.estimate,
    'rate': _side.rate,
    'mean': _side.mean,
    'worth': _side.mean * (1 - _side.mean)
        / _widened(_side.variance, _side.mean, _side.contrary, _side.estimate.units) - 1});

-- The lower of two bounds: on the cases as they are, and, with groups, on what they are worth.
CREATE MACRO _lower_ends(sides, tail) AS list_transform(sides, lambda _side: CASE
    WHEN _side.estimate.value IS NULL THEN NULL
    WHEN _side.rate < 1e-12 THEN 0
    ELSE list_min(list_transform(
        [[floor(_side.rate * _side.estimate.cases + 1e-7), _side.estimate.cases],
         CASE WHEN _side.estimate.cases IS NULL OR _side.estimate.group_size > 1 + 1e-9
             THEN [_side.mean * _side.worth, _side.worth - 1] END],
        lambda _count: _lower_bound(_count[1], _count[2], tail))) END);

-- The interval of an estimate from 0 to 1. Each end allows for one contrary clump beyond the cases
-- seen, which is what the exact interval does with one contrary case. The estimate is a struct:
--   value, variance: The estimate, and its variance from unit to unit.
--   variance_alone: Its variance if every case were a unit.
--   units, group_size: Kish's number of units, and the cases in the average case's unit.
--   steps: The share of the whole that one case can be, for the low end and the high.
--   cases: For a rate, the interval is never narrower than the exact one on this many cases.
CREATE MACRO _bounds(estimate, conf := 0.95) AS list_transform(
    [_lower_ends(
        _as_independent_cases(_with_contrary_clump(_both_sides(estimate))), (1 - conf::DOUBLE) / 2)],
    lambda _ends: {'ci_low': _ends[1], 'ci_high': 1 - _ends[2]})[1];

-- An aggregate over one row per unit: a rate's estimate, for `_bounds`. A row that is `pooled` holds
-- many independent cases, which spares a query from grouping a million of them one by one.
CREATE MACRO _rate(hits, size, cases, pooled := false) AS list_transform(
    [{'rate': fsum(hits) / nullif(fsum(size), 0),
      'size': fsum(size),
      'cases': greatest(1, ceil(cases::DOUBLE - 1e-6)),
      'hits_squared': fsum(hits * CASE WHEN pooled THEN 1 ELSE hits::DOUBLE END),
      'hits_by_size': fsum(hits * CASE WHEN pooled THEN 1 ELSE size::DOUBLE END),
      'size_squared': fsum(size * CASE WHEN pooled THEN 1 ELSE size::DOUBLE END)}],
    lambda _sums: {
        'value': _sums.rate,
        -- The sum over the units of (hits - rate * size) squared, multiplied out.
        'variance': greatest(0, _sums.hits_squared - 2 * _sums.rate * _sums.hits_by_size
            + _sums.rate ** 2 * _sums.size_squared) / _sums.size ** 2,
        'variance_alone': _sums.rate * (1 - _sums.rate) / _sums.cases,
        'units': _sums.size ** 2 / _sums.size_squared,
        'group_size': greatest(1, _sums.cases * _sums.size_squared / _sums.size ** 2),
        'steps': [1 / _sums.cases, 1 / _sums.cases],
        'cases': _sums.cases})[1];

-- An aggregate over one row per independent unit (a group, or a case that has none): the interval
-- of sum(hits) / sum(size), as `ci_low` and `ci_high`. Both count cases, so a case that is right in
-- 7 of 10 repeats has 0.7 hits. It is the exact interval when every unit is one case.
CREATE MACRO rate_interval(hits, size, conf := 0.95) AS
    _bounds(_rate(hits, size, greatest(fsum(size), count(*) FILTER (size > 0))), conf := conf);

-- The least count that n draws at the rate p reach at most 2.5% of the time.
CREATE MACRO _rare_count(n, p) AS list_filter(
    list_transform(range(-2, 5), lambda _i:
        greatest(ceil(n * p), floor(n * p + 1.96 * sqrt(n * p * (1 - p))) + _i)::BIGINT),
    lambda _k: _upper_tail(_k, n, p) <= 0.025)[1];

-- The sum of the squared sizes of the units in a list, where NULL is a unit of one.
CREATE MACRO _squared_sizes(units) AS len(units) + coalesce(list_sum(list_transform(
    map_values(list_aggregate(units, 'histogram')), lambda _size: _size::DOUBLE * (_size - 1))), 0);

-- The 95% interval of the 95th percentile: two of the times, chosen by their rank. `sorted` is a
-- list of one {times, n, worth}, where `worth` is how many independent times the n amount to.
-- The quickest may be left out of `times`.
-- `high` is NULL under 72 of those, since the slowest may then fall short.
CREATE MACRO _p95_ends(sorted) AS list_transform(
    list_transform(sorted,
        lambda _t: {'times': _t.times, 'n': _t.n, 'worth': _t.worth, 'skipped': _t.n - len(_t.times),
            'rare': list_transform([0.05, 0.95]::DOUBLE[], lambda _p: _rare_count(_t.worth, _p))}),
    lambda _t: {
        'low': CASE WHEN _t.rare[1] <= _t.worth
            THEN _t.times[(_t.worth - _t.rare[1]) * _t.n // _t.worth + 1 - _t.skipped] END,
        'high': _t.times[ceil(_t.rare[2] * _t.n / _t.worth)::BIGINT - _t.skipped]})[1];

-- That interval, from a list of {time, unit}.
CREATE MACRO _p95_interval(timed) AS _p95_ends(list_transform(
    list_transform([list_sort(timed)], lambda _all: {
        'times': list_transform(_all, lambda _x: _x.time), 'n': nullif(len(_all), 0),
        'units': list_transform(_all, lambda _x: _x.unit), 'slow': len(_all) // 20}),
    lambda _t: {'times': _t.times, 'n': _t.n, 'worth': floor(1e-9 + _t.n / _clump(
        _squared_sizes(_t.units[_t.n - _t.slow + 1:]) / greatest(1, _t.slow), _t.slow,
        _squared_sizes(_t.units) / _t.n))::BIGINT}));

-- The same from a list of n independent times and any NULLs. Only those from `least_sorted`
-- up are sorted. That must be a column, since a lambda works an expression out for each time.
CREATE MACRO _p95_interval_of_independent(times, n, least_sorted) AS _p95_ends([{
    'times': list_sort(list_filter(times, lambda _time: _time >= least_sorted)),
    'n': nullif(n, 0),
    'worth': nullif(n, 0)}]);
