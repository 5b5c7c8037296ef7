SELECT arm, CASE WHEN case_id = 'long-page' THEN 'the long page' ELSE 'ordinary' END AS pages,
    count(*) AS calls,
    round(nearest_rank(time_ms, 0.5), 1) AS median_ms,
    round(nearest_rank(time_ms, 0.95), 1) AS p95_ms
FROM decisions
WHERE run = $run AND study = $study AND answer IS NOT NULL
GROUP BY arm, pages
ORDER BY ALL
