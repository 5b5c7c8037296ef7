SELECT arm, (extra ->> 'family') AS family, count(*) AS n,
    round(nearest_rank(time_ms, 0.5), 1) AS median_ms,
    round(nearest_rank(time_ms, 0.95), 1) AS p95_ms,
    nearest_rank(input_tokens, 0.5) AS median_input_tokens
FROM decisions JOIN cases USING (run, study, case_id)
WHERE run = $run AND study = $study AND answer IS NOT NULL
GROUP BY arm, family
ORDER BY family DESC, arm LIKE '%flash%', arm
