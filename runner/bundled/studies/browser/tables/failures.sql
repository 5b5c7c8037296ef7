-- A failure is put down to the picks that were wrong, or right and under their gates.
WITH faults AS (
    SELECT arm, case_id, repeat,
        string_agg(CASE
            WHEN correct THEN format('{} right at {}, under {} {}', fact,
                coalesce(probability::VARCHAR, 'no probability'), threshold_key, threshold)
            ELSE format('{} wrong ({}), {}', fact, answer,
                CASE WHEN acted THEN 'acted on' ELSE 'not acted on' END)
        END, '; ' ORDER BY fact) AS why
    FROM picks
    WHERE run = $run AND study = $study AND (
        NOT correct OR (threshold IS NOT NULL AND coalesce(probability < threshold, true)))
    GROUP BY arm, case_id, repeat
)
SELECT arm, case_id, count(*) AS repeats, label AS expected, answer AS result,
    coalesce(why, reason) AS why
FROM decisions LEFT JOIN faults USING (arm, case_id, repeat)
WHERE run = $run AND study = $study AND NOT correct
GROUP BY ALL
ORDER BY ALL
