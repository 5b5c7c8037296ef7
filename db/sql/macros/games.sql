-- The arithmetic of the game views. A lambda over a list of one element names a value, since a
-- macro would otherwise compute its argument again at each use.

CREATE MACRO _checks_in(bits) AS list_filter(
    ['corner', 'gives_corner', 'x_square', 'c_square', 'more_opponent_moves', 'quiet', 'most_flips'],
    lambda _name, _place: (bits::INTEGER >> (_place - 1)) & 1 = 1);

-- Equal for games that are copies. A forfeit within eight moves is no copy: so few moves often
-- coincide by chance. See games/schedule.py.
CREATE MACRO _game_key(game, moves) AS if(length(moves) <= 16, game::VARCHAR, moves);

-- The log of the mean wealth of gamblers who bet that a side wins more than `rate` of its decided
-- games. `units` counts games or pairs as {won, lost, size, times}. See games/sequential.py.
CREATE MACRO _log_wealth(units, rate) AS list_reduce(
    list_transform(
        [0.025, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95]::DOUBLE[],
        lambda _stake: list_sum(list_transform(units, lambda _u:
            _u['times'] * ln(1 + _stake * (_u['won'] / rate - _u['won'] - _u['lost']) / _u['size'])))),
    lambda _x, _y: greatest(_x, _y) + ln(1 + exp(-abs(_x - _y)))) - ln(12);

-- The highest rate that those gamblers have ruled out, by bisection: one end of the confidence
-- sequence.
CREATE MACRO _anytime_lower(units) AS list_reduce(
    list_transform(range(1, 35), lambda _k: pow(0.5, _k)),
    lambda _low, _step: if(_log_wealth(units, _low + _step) >= ln(40), _low + _step, _low),
    0::DOUBLE);

-- Matrices are flat lists, row after row. This inverts a positive definite one by Gauss-Jordan.
CREATE MACRO _inverse(matrix, n) AS list_reduce(
    list_transform(range(n), lambda _k: [_k::DOUBLE]),
    lambda _m, _pivot: list_transform(
        list_transform(range(n * n), lambda _c: {'i': _c // n, 'j': _c % n, 'k': _pivot[1]::BIGINT}),
        lambda _at: if(_at['i'] = _at['k'] OR _at['j'] = _at['k'], 0, _m[_at['i'] * n + _at['j'] + 1])
            - if(_at['j'] = _at['k'], 1, _m[_at['k'] * n + _at['j'] + 1])
            * if(_at['i'] = _at['k'], -1, _m[_at['i'] * n + _at['k'] + 1])
            / _m[_at['k'] * (n + 1) + 1]),
    matrix);

-- The Bradley-Terry model's information matrix. Adding 1 throughout fixes the free offset, and
-- changes nothing about differences of strength.
CREATE MACRO _information(strengths, met, n) AS list_transform(
    [list_transform(range(n * n), lambda _c:
        met[_c + 1] / (2 + 2 * cosh(strengths[_c // n + 1] - strengths[_c % n + 1])))],
    lambda _w: list_transform(range(n * n), lambda _c: 1 + if(_c // n = _c % n,
        list_sum(_w[_c // n * n + 1 : _c // n * n + n]), -_w[_c + 1])))[1];

CREATE MACRO _times_vector(matrix, vector, n) AS list_transform(
    range(n), lambda _r: list_dot_product(matrix[_r * n + 1 : _r * n + n], vector));

-- The likeliest strengths, in log odds, by Newton's method. `met` and `scored` are the games
-- and the points of each player against each other.
CREATE MACRO _strengths(met, scored, n) AS list_reduce(
    list_transform(range(20), lambda _k: [0::DOUBLE]),
    lambda _s, _unused: list_transform(
        [{'inverse': _inverse(_information(_s, met, n), n),
          'surplus': list_transform(range(n), lambda _i: list_sum(list_transform(range(n), lambda _j:
              scored[_i * n + _j + 1] - met[_i * n + _j + 1] / (1 + exp(_s[_j + 1] - _s[_i + 1])))))}],
        lambda _fit: list_transform(_times_vector(_fit['inverse'], _fit['surplus'], n),
            lambda _change, _place: _s[_place] + _change))[1],
    list_transform(range(n), lambda _k: 0::DOUBLE));
