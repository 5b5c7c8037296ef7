WITH items AS (
    SELECT DISTINCT arm, case_id, repeat, error, time_ms, cost_usd FROM decisions
    WHERE run = $run AND study = $study
)
SELECT arm, count(*) AS n, count(error) AS errors,
    round(quantile_disc(time_ms, 0.5) FILTER (error IS NULL), 1) AS median_ms,
    round(quantile_disc(time_ms, 0.95) FILTER (error IS NULL), 1) AS p95_ms,
    round(1000 * known_sum(cost_usd) / count(*), 4) AS usd_per_1000
FROM items
GROUP BY arm
ORDER BY arm LIKE '%-packet', arm
