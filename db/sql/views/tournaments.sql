-- The results of each match: a game, or with openings a pair of games. They are counted in two
-- readings, with copies and without. A sequential test waits for every earlier game in the schedule.
CREATE VIEW _evidence AS
WITH units AS (
    SELECT run, match, if(m.openings IS NULL, 1, 2) AS size,
        if(m.openings IS NULL, game - 1, (game - 1) // 2) AS place,
        m.margin IS NOT NULL AS in_order, count(*) FILTER (winner = 'a') AS won,
        count(*) FILTER (winner = 'b') AS lost,
        string_agg(black_side || _game_key(game, moves), ' ' ORDER BY game) AS content
    FROM _current_games JOIN _current_matches m USING (run, match)
    WHERE ending <> 'unfinished' GROUP BY 1, 2, 3, 4, 5 HAVING count(*) = size
), counted AS (
    FROM units
    QUALIFY NOT in_order OR place = row_number() OVER (PARTITION BY run, match ORDER BY place) - 1
)
SELECT run, match, size, won, lost, unnest([false, true]) AS with_copies,
    unnest([count(DISTINCT content), count(*)]) AS times
FROM counted GROUP BY run, match, size, won, lost;

-- One row per match, from player_a's side. Copies of a game are no evidence, yet dropping them can
-- hide losses, so the interval and p-value hold both with and without them. With openings they
-- count pairs, and for a match played until decided they hold whenever it stops.
--   player_a, player_b: The players, as in the pairing.
--   wins, draws, losses: Games, forfeits included.
--   forfeits: Games that either side lost by giving no legal move, or by resigning.
--   unfinished: Games stopped by a failed call, or imported records that stop early. They count nowhere else.
--   distinct_games: Games that differ from each other in their moves or colours. Every forfeit within eight moves counts.
--   win_rate: wins / (wins + losses).
--   ci_low, ci_high: The 95% interval: Clopper-Pearson, or a confidence sequence if sequential.
--   p_value: Two-sided, against equal strength: the binomial test, the sign test of pairs, or the sequential test.
--   n: The distinct games, or pairs, with a win for either side. The interval rests on these.
--   paired: Whether each opening was played with both colours.
--   pair_wins, pair_losses: Distinct pairs in which player_a won more games, and fewer.
--   sequential: Whether the match was played until decided.
--   margin: How near to 0.5 the win rate must be shown to be for the decision `equal`.
--   decision: What the sequential test has settled: a, b or equal. NULL if nothing.
CREATE VIEW win_rates AS
WITH results AS (
    SELECT run, match, count(*) FILTER (winner = 'a') AS wins,
        count(*) FILTER (winner = 'draw') AS draws, count(*) FILTER (winner = 'b') AS losses,
        count(*) FILTER (ending = 'forfeit') AS forfeits,
        count(*) FILTER (ending = 'unfinished') AS unfinished,
        count(DISTINCT black_side || _game_key(game, moves)) FILTER (ending <> 'unfinished')
            AS distinct_games
    FROM _current_games GROUP BY run, match
), evidence AS (
    SELECT run, match, with_copies, sum(times)::BIGINT AS n,
        sum(times) * sum(won * times) / sum((won + lost) * times) AS k,
        sum(if(won > lost, times, 0))::BIGINT AS ahead,
        sum(if(won < lost, times, 0))::BIGINT AS behind,
        list({'won': won, 'lost': lost, 'size': size, 'times': times}) AS for_a,
        list({'won': lost, 'lost': won, 'size': size, 'times': times}) AS for_b
    FROM _evidence WHERE won + lost > 0 GROUP BY run, match, with_copies
), readings AS (
    SELECT run, match, player_a, player_b, openings IS NOT NULL AS paired, margin,
        margin IS NOT NULL AS sequential, n, ahead, behind,
        CASE WHEN n IS NULL THEN NULL WHEN sequential THEN _anytime_lower(for_a)
            ELSE cp_lower(k, n) END AS ci_low,
        CASE WHEN n IS NULL THEN NULL WHEN sequential THEN 1 - _anytime_lower(for_b)
            ELSE cp_upper(k, n) END AS ci_high,
        CASE WHEN n IS NULL THEN NULL
            WHEN sequential THEN least(1,
                2 * exp(-greatest(_log_wealth(for_a, 0.5), _log_wealth(for_b, 0.5))))
            ELSE coalesce(binom_test(ahead, ahead + behind, 0.5), 1) END AS p_value
    FROM _current_matches LEFT JOIN evidence USING (run, match)
), tested AS (
    SELECT run, match, player_a, player_b, paired, margin, sequential, min(n) AS n,
        min(ahead) AS ahead, min(behind) AS behind, min(ci_low) AS ci_low, max(ci_high) AS ci_high,
        if(count(DISTINCT sign(ahead - behind)) > 1, 1, max(p_value)) AS p_value
    FROM readings GROUP BY run, match, player_a, player_b, paired, margin, sequential
)
SELECT run, match, player_a, player_b, coalesce(wins, 0) AS wins, coalesce(draws, 0) AS draws,
    coalesce(losses, 0) AS losses, coalesce(forfeits, 0) AS forfeits,
    coalesce(unfinished, 0) AS unfinished, coalesce(distinct_games, 0) AS distinct_games,
    ratio(wins, wins + losses) AS win_rate, ci_low, ci_high, p_value, coalesce(n, 0) AS n, paired,
    CASE WHEN paired THEN coalesce(ahead, 0) END AS pair_wins,
    CASE WHEN paired THEN coalesce(behind, 0) END AS pair_losses, sequential, margin,
    CASE WHEN NOT sequential THEN NULL WHEN ci_low >= 0.5 THEN 'a' WHEN ci_high <= 0.5 THEN 'b'
        WHEN ci_low >= 0.5 - margin AND ci_high <= 0.5 + margin THEN 'equal' END AS decision
FROM tested LEFT JOIN results USING (run, match);

-- Each game of two different players, once from each side.
CREATE VIEW _encounters AS
SELECT run, match, game, if(side = 'a', label_a, label_b) AS player,
    if(side = 'a', label_b, label_a) AS opponent, openings IS NOT NULL AS paired,
    CASE winner WHEN side THEN 1 WHEN 'draw' THEN 0.5 ELSE 0 END::DOUBLE AS points,
    (side = black_side)::VARCHAR || _game_key(game, moves) AS content
FROM _current_games JOIN _current_matches USING (run, match)
CROSS JOIN (VALUES ('a'), ('b')) s(side)
WHERE ending <> 'unfinished' AND label_a <> label_b;

-- One row per player and opponent, over all of a run's matches.
--   player, opponent: The players, with any router or engine settings that are not the default.
--   games, wins, draws, losses: The player's results against that opponent.
--   score: The share of the points, a draw being half.
CREATE VIEW cross_table AS
SELECT run, player, opponent, count(*) AS games, count(*) FILTER (points = 1) AS wins,
    count(*) FILTER (points = 0.5) AS draws, count(*) FILTER (points = 0) AS losses,
    avg(points) AS score
FROM _encounters GROUP BY run, player, opponent;

-- The scale's fixed points. docs/guides/play-othello.md has the round robin that they were rounded from.
CREATE VIEW _rating_anchors AS
FROM (VALUES ('random', 0), ('greedy', 75), ('checklist', 500), ('search', 850)) a(player, rating);

-- One row per player: Bradley-Terry ratings on the Elo scale, for runs of up to 40 players.
-- Two players' score against each other has the weight of their distinct games, or pairs. Each
-- player is given a fraction of a draw in all, so that a clean sweep has a finite rating.
--   player: The player, with any router or engine settings that are not the default.
--   rating: The mean of the pool's code players is fixed, or without them the pool's mean is 0.
--   ci_low, ci_high: The approximate 95% interval, relative to that mean: Wald's, up to a tenth wider where games are few.
--   games: Games played against other players.
--   score: The share of the points in them, a draw being half.
--   n: The distinct games, or pairs, that the rating rests on.
--   anchored: Whether the pool has a code player, so that other runs' ratings are on the same scale.
--   pool: The first name among the players linked to this one by games.
CREATE VIEW ratings AS
WITH RECURSIVE units AS (
    SELECT run, player, opponent, avg(points) AS points, count(*) AS games,
        string_agg(content, ' ' ORDER BY content) AS content
    FROM _encounters GROUP BY run, match, player, opponent, if(paired, (game + 1) // 2, game)
), links AS MATERIALIZED (
    SELECT run, player, opponent, count(DISTINCT content) AS n, sum(games) AS games,
        weighted_avg(points, games) AS score
    FROM units GROUP BY run, player, opponent
    QUALIFY count(DISTINCT player) OVER (PARTITION BY run) <= 40
), linked(run, player, other) AS (
    SELECT run, player, player FROM links
    UNION
    SELECT l.run, l.player, links.opponent
    FROM linked l JOIN links ON links.run = l.run AND links.player = l.other
), members AS MATERIALIZED (
    SELECT run, player, pool, a.rating AS anchor,
        row_number() OVER (PARTITION BY run, pool ORDER BY player) AS place,
        count(a.rating) OVER (PARTITION BY run, pool) > 0 AS anchored,
        -- A whole draw for each pair would pull a lopsided pool together by hundreds of points.
        0.75 / count(*) OVER (PARTITION BY run, pool) AS draw
    FROM (SELECT run, player, min(other) AS pool FROM linked GROUP BY run, player)
    LEFT JOIN _rating_anchors a USING (player)
), pools AS (
    SELECT p.run, p.pool, max(p.place) AS size, coalesce(avg(p.anchor), 0) AS level,
        list(coalesce(l.n + p.draw, 0)::DOUBLE ORDER BY p.place, q.place) AS met,
        list(coalesce(l.n * l.score + p.draw / 2, 0) ORDER BY p.place, q.place) AS scored,
        list((p.anchor IS NOT NULL OR NOT p.anchored)::DOUBLE ORDER BY p.place)
            FILTER (q.place = 1) AS fixed
    FROM members p JOIN members q ON p.run = q.run AND p.pool = q.pool
    LEFT JOIN links l ON l.run = p.run AND l.player = p.player AND l.opponent = q.player
    GROUP BY p.run, p.pool
), fitted AS MATERIALIZED (
    SELECT run, pool, size, level, met, _strengths(met, scored, size) AS strengths,
        list_transform(fixed, lambda x: x / list_sum(fixed)) AS weights
    FROM pools
), spread AS MATERIALIZED (
    SELECT *, _inverse(_information(strengths, met, size), size) AS covariance FROM fitted
), rated AS (
    SELECT run, pool, player, anchored,
        level + 400 / ln(10) * (strengths[place] - list_dot_product(strengths, weights)) AS rating,
        list_transform(weights, lambda x, i: (i = place)::DOUBLE - x) AS contrast,
        sqrt(greatest(0, list_dot_product(contrast, _times_vector(covariance, contrast, size)))) AS error,
        1.959964 * 400 / ln(10) * error * (1 + least(0.1, error / 8)) AS half_width
    FROM members JOIN spread USING (run, pool)
), totals AS (
    SELECT run, player, sum(games)::BIGINT AS games, weighted_avg(score, games) AS score,
        sum(n)::BIGINT AS n
    FROM links GROUP BY run, player
)
SELECT run, player, rating, rating - half_width AS ci_low, rating + half_width AS ci_high, games,
    score, n, anchored, pool
FROM rated JOIN totals USING (run, player);
