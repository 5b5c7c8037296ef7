-- One row per player, over all of a run's matches.
--   player: The player, as named in `ratings`.
--   games: Games played to the last move. A game against itself counts twice.
--   cost_per_game_usd: The mean cost of the player's calls in those games. NULL if any is unknown.
--   moves: Moves that the player chose and that were timed.
--   mean_ms: Time per move: its calls' service time, plus the player's own computing.
CREATE VIEW player_totals AS
SELECT run, if(side = 'a', label_a, label_b) AS player, sum(s.games)::BIGINT AS games,
    ratio(known_sum(if(s.games > 0, s.cost_per_game_usd * s.games, 0)), sum(s.games))
        AS cost_per_game_usd,
    sum(s.moves)::BIGINT AS moves, ratio(sum(s.mean_ms * s.moves), sum(s.moves)) AS mean_ms
FROM _speed_and_cost s JOIN _current_matches USING (run, match) GROUP BY 1, 2;

-- One row per arm of a study: its progress, time and cost, over all questions and splits.
--   judge: Whether its answers are a label set, and not themselves scored.
--   by_person: Whether the arm is a person.
--   planned, decided: Decisions to be made, and made.
--   failed: Decisions with an error.
--   example_error: One of those errors.
--   p50_ms, p95_ms: The time of a decision with no error, by nearest rank.
--   cost_per_1000_usd: The cost of 1,000 decisions. NULL if any is unknown.
--   raised: Failed decisions with a traceback, which is in `decisions`.
--   models: The models that it asked.
CREATE VIEW arm_totals AS
WITH used AS (
    SELECT run, study, arm, count(*) AS decided, count(error) AS failed,
        min(error) AS example_error, count(traceback) AS raised, list(DISTINCT model) AS asked,
        quantile_disc(time_ms, [0.5, 0.95]) FILTER (error IS NULL) AS percentiles,
        1000 * known_sum(cost_usd) / count(*) AS cost_per_1000_usd
    FROM _standing_decisions GROUP BY run, study, arm
), sizes AS (
    SELECT run, study, list_sum(list_transform(strata, lambda _s: _s['cases'])) AS cases
    FROM _study_plans
)
SELECT run, study, arm, judge, saw_truth, kind = 'person' AS by_person,
    (cases * repeats)::BIGINT AS planned, coalesce(decided, 0) AS decided,
    coalesce(failed, 0) AS failed, example_error, percentiles[1] AS p50_ms,
    percentiles[2] AS p95_ms, cost_per_1000_usd, coalesce(raised, 0) AS raised,
    list_sort(list_distinct(flatten(list_transform(
        coalesce(asked, [model]), lambda _m: string_split(_m, '+'))))) AS models
FROM study_arms JOIN sizes USING (run, study) LEFT JOIN used USING (run, study, arm);

-- As `accuracy`, with a row for each cohort and slice. A case counts in each of its slices.
--   slice: The slice.
--   n: Decisions, errors and timeouts included.
--   correct: Decisions whose answer is the label.
--   cases: Distinct cases.
--   accuracy: The mean over cases of the share of repeats that were right.
CREATE VIEW accuracy_by_slice AS
WITH counted AS (
    SELECT run, study, arm, question, label_set, split, cohort, slice, case_group, count(*) AS n,
        count(*) FILTER (correct) AS correct, round(fsum(weight))::BIGINT AS size,
        fsum(weight * correct::INTEGER) AS passed
    FROM (SELECT *, unnest(slices) AS slice FROM _weighted WHERE NOT disputed)
    GROUP BY run, study, arm, question, label_set, split, cohort, slice, case_group
)
SELECT run, study, arm, question, label_set, split, cohort, slice, sum(n)::BIGINT AS n,
    sum(correct)::BIGINT AS correct, sum(size)::BIGINT AS cases,
    unnest(_accuracy(passed, size, case_group), max_depth := 2)
FROM counted GROUP BY run, study, arm, question, label_set, split, cohort, slice;

-- One row per model that a run was set up to ask, as it was configured at the last start.
--   provider, model_id: Who was asked, and for which id.
--   input_price_usd, output_price_usd: The list price of a million tokens.
--   price_date: When that price was read.
--   limit_group: The models of one group share their limits.
--   rpm: The limit on requests a minute. NULL if there is none.
--   concurrency: The limit on calls in flight.
CREATE VIEW run_models AS
SELECT run, m ->> 'name' AS model, m ->> 'provider' AS provider, m ->> 'id' AS model_id,
    (m ->> '$.price.input')::DOUBLE AS input_price_usd,
    (m ->> '$.price.output')::DOUBLE AS output_price_usd,
    (m ->> '$.price.as_of')::DATE AS price_date,
    coalesce(m ->> 'limit_group', m ->> 'name') AS limit_group,
    nullif((m ->> 'rpm')::DOUBLE, 0) AS rpm, (m ->> 'concurrency')::INTEGER AS concurrency
FROM (SELECT run, unnest(models -> '$.*') AS m FROM runs);

-- One row per value that a resume may not change.
--   work: The match or study.
--   name, value: A seed, a setting, or a hash of prompts, code or cases.
CREATE VIEW run_conditions AS
SELECT run, work, unnest(map_keys(fixed)) AS name, unnest(map_values(fixed)) AS value
FROM (
    SELECT run, unnest(map_keys(works)) AS work, unnest(map_values(works)) AS fixed
    FROM (SELECT run, identity::MAP(VARCHAR, MAP(VARCHAR, VARCHAR)) AS works FROM runs)
);

-- One row per served model and percentile: the whole distribution behind `latency`.
--   percentile: From 0.01 to 1, in steps of 0.01.
--   service_ms: The time within which that share of the successful attempts was answered.
CREATE VIEW latency_curve AS
SELECT run, model, served_model, generate_subscripts(times, 1) / 100 AS percentile,
    unnest(times) AS service_ms
FROM (
    SELECT run, model, served_model,
        quantile_disc(service_ms, list_transform(range(1, 101), lambda _i: (_i / 100)::DECIMAL(3, 2)))
            AS times
    FROM attempts WHERE outcome = 'ok' AND step IS DISTINCT FROM 'outage-probe'
    GROUP BY run, model, served_model
);

-- One row per model: where the time of an attempt goes, failed ones included.
--   attempts: Requests sent.
--   wait_ms, service_ms, backoff_ms: The means of those columns of `attempts`.
CREATE VIEW time_split AS
SELECT run, model, count(*) AS attempts, avg(wait_ms) AS wait_ms, avg(service_ms) AS service_ms,
    sum(backoff_ms) / count(*) AS backoff_ms
FROM attempts GROUP BY run, model;

-- One row per group of models that share a limit and period of the run, of at most 120 periods.
--   limit_group: As in `run_models`.
--   from_s, seconds: The period's start, counted from the run's first request, and its length.
--   attempts: Requests sent in it.
--   peak_per_s: Those of its busiest second.
--   limit_per_s: The request limit at the run's last start, times its time scale. NULL if there is none.
CREATE VIEW throughput AS
WITH sent AS (
    SELECT run, coalesce(limit_group, model) AS limit_group,
        floor(epoch(started_at - began))::BIGINT AS second, count(*) AS attempts, min(rpm) AS rpm
    FROM attempts JOIN (SELECT run, min(started_at) AS began FROM attempts GROUP BY run) USING (run)
    LEFT JOIN run_models USING (run, model) WHERE started_at IS NOT NULL GROUP BY 1, 2, 3
), spans AS (
    SELECT run, max(second) AS last, max(second) // 120 + 1 AS seconds FROM sent GROUP BY run
), periods AS (
    SELECT run, limit_group, rpm, seconds, unnest(range(0, last + 1, seconds)) AS from_s
    FROM (SELECT run, limit_group, min(rpm) AS rpm FROM sent GROUP BY 1, 2) JOIN spans USING (run)
), counted AS (
    SELECT run, limit_group, second // seconds * seconds AS from_s, sum(attempts) AS attempts,
        max(attempts) AS peak
    FROM sent JOIN spans USING (run) GROUP BY 1, 2, 3
)
SELECT run, limit_group, from_s, seconds, coalesce(attempts, 0)::BIGINT AS attempts,
    coalesce(peak, 0) AS peak_per_s, rpm * time_scale / 60 AS limit_per_s
FROM periods LEFT JOIN counted USING (run, limit_group, from_s)
JOIN (SELECT run, time_scale FROM runs) USING (run);

-- One row per model and kind of failed attempt. Those cancelled by a stop are left out.
--   outcome, http_status: As in `attempts`.
--   n: Attempts that failed in this way.
--   final: Those that no retry followed.
--   example_error: One of their errors.
CREATE VIEW error_kinds AS
SELECT run, model, outcome, http_status, count(*) AS n, count(*) FILTER (final) AS final,
    min(error) AS example_error
FROM _attempts WHERE reused_from IS NULL AND outcome NOT IN ('ok', 'cancelled')
GROUP BY run, model, outcome, http_status;

-- As `player_totals`, with the two sides of a player's match against itself apart.
CREATE VIEW _side_totals AS
SELECT run,
    CASE WHEN side = 'a' THEN label_a WHEN label_a = label_b THEN label_b || '#2' ELSE label_b END
        AS player,
    sum(moves)::BIGINT AS moves, weighted_avg(mean_ms, moves) AS mean_ms,
    sum(s.games)::BIGINT AS games,
    ratio(known_sum(if(s.games > 0, cost_per_game_usd * s.games, 0)), sum(s.games))
        AS cost_per_game_usd
FROM _speed_and_cost s JOIN _current_matches USING (run, match)
WHERE seed IS NOT NULL GROUP BY 1, 2;

-- `hand_offs`, and a row for the whole game, whose stage is 'all'.
CREATE VIEW _hand_off_totals AS
SELECT run, match, side, coalesce(h.stage, 'all') AS stage, any_value(player) AS player,
    sum(h.handed_off)::BIGINT AS handed_off, sum(h.n)::BIGINT AS n,
    weighted_avg(kept_ms, h.n - h.handed_off) AS kept_ms,
    weighted_avg(handed_off_ms, h.handed_off) AS handed_off_ms
FROM hand_offs h GROUP BY run, match, side, ROLLUP (h.stage);

-- `blame`, counted by step and cause.
CREATE VIEW _blame_totals AS
SELECT run, study, arm, question, label_set, split, step, cause, min(step_number) AS step_number,
    count(*) AS misses,
    sum(count(*)) OVER (PARTITION BY run, study, arm, question, label_set, split)::BIGINT
        AS all_misses,
    list_histogram(flatten(list(wrong_facts))) AS facts
FROM blame GROUP BY run, study, arm, question, label_set, split, step, cause;

-- Each arm's estimated charge, with the routes and the date of the prices behind it.
CREATE VIEW _arm_charges AS
WITH used AS (
    SELECT run, study, arm, sum(cost_usd) AS cost_usd, count(*) - count(cost_usd) AS missing_usage,
        list_distinct(flatten(list(DISTINCT string_split(coalesce(model, ''), '+')))) AS names
    FROM _standing_decisions GROUP BY run, study, arm
), priced AS (
    SELECT run, study, arm, cost_usd, missing_usage,
        models -> ('/' || replace(replace(unnest(names), '~', '~0'), '/', '~1')) AS m
    FROM used JOIN (SELECT run, models FROM runs) USING (run)
)
SELECT run, study, arm, cost_usd, missing_usage, min(m ->> '$.price.as_of') AS price_date,
    string_agg((m ->> 'provider') || ' ' || (m ->> 'id'), ', ' ORDER BY m ->> 'id') AS route
FROM priced GROUP BY run, study, arm, cost_usd, missing_usage;
