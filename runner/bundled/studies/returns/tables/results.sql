-- The policy settles every case that is not gray. An error is a miss. A dollar is 150 yen.
WITH scored AS (
    SELECT arm, saw_truth, answer, correct, time_ms, cost_usd, (extra ->> 'kind') AS kind,
        (extra ->> 'kind') IN ('policy', 'hard') AS is_settled
    FROM decisions JOIN cases USING (run, study, case_id, disputed)
    JOIN study_arms USING (run, study, arm)
    WHERE run = $run AND study = $study AND label IS NOT NULL AND NOT disputed
)
SELECT arm || if(saw_truth, ' (saw the truth)', '') AS arm,
    count(*) FILTER (correct) || '/' || count(*) AS correct,
    count(*) FILTER (correct AND kind = 'policy') || '/' || count(*) FILTER (kind = 'policy')
        AS by_the_policy,
    count(*) FILTER (correct AND kind = 'hard') || '/' || count(*) FILTER (kind = 'hard')
        AS hard_to_read,
    count(*) FILTER (correct AND kind = 'gray') || '/' || count(*) FILTER (kind = 'gray') AS gray,
    count(*) FILTER (correct AND is_settled) || '/' || count(*) FILTER (is_settled) AS settled,
    count(*) - count(answer) AS errors,
    round(avg(time_ms) / 1000, 3) AS seconds_per_case,
    round(known_sum(cost_usd) * 150 * 100 / count(*), 1) AS yen_per_100,
    round(known_sum(cost_usd) * 1000 / count(*), 3) AS usd_per_1000
FROM scored GROUP BY arm, saw_truth ORDER BY arm
