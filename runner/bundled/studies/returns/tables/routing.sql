-- The same sums as `runner route`, which tries other combinations. A row appears once its arms
-- have decided the same cases: `runner label` adds the arm named `person`. A dollar is 150 yen.
WITH routes AS (
    SELECT list_position(['person', 'haiku', 'exp1'], arm) AS place, arm || ' alone' AS routing,
        study, count(*) AS n, count(*) FILTER (correct) AS correct,
        count(answer) FILTER (NOT correct AND NOT by_person) AS unseen_misses,
        count(*) - count(answer) AS unresolved, 0 AS handed_on,
        100 * known_sum(cost_usd) / n AS cost_per_100_usd, known_sum(time_ms) / n AS time_ms,
        coalesce(sum(person_ms), 0) / 600 / n AS person_minutes_per_100
    FROM decisions
    WHERE run = $run AND place IS NOT NULL AND label IS NOT NULL AND NOT disputed
    GROUP BY study, arm
    UNION ALL BY NAME SELECT 4 AS place, 'sure: exp1; the rest: person' AS routing, *
    FROM route_sure($run, 'exp1', 'probability', 0.8, 'person')
    UNION ALL BY NAME SELECT 5 AS place, 'sure: exp1; the rest: haiku' AS routing, *
    FROM route_sure($run, 'exp1', 'probability', 0.8, 'haiku')
    UNION ALL BY NAME SELECT 6 AS place, 'exp1 and haiku agree; the rest: person' AS routing, *
    FROM route_agree($run, 'exp1', 'haiku', 'person')
    UNION ALL BY NAME SELECT 7 AS place, 'sure: exp4; the rest: person' AS routing, *
    FROM route_sure($run, 'exp4', 'probability', 0.8, 'person')
)
SELECT routing, sum(correct) || '/' || sum(n) AS correct, sum(unseen_misses) AS unseen_misses,
    sum(unresolved) AS unresolved, sum(handed_on) AS handed_on,
    round(150 * known_sum(n * cost_per_100_usd) / sum(n), 1) AS yen_per_100,
    round(known_sum(n * time_ms) / sum(n) / 1000, 3) AS seconds_per_case,
    round(known_sum(n * person_minutes_per_100) / sum(n), 1) AS person_minutes_per_100,
    round(10 * known_sum(n * cost_per_100_usd) / sum(n), 3) AS usd_per_1000
FROM routes WHERE study = $study GROUP BY place, routing ORDER BY place
