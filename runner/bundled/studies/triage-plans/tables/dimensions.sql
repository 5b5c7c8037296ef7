-- A plan counts once, shared among its repeats. An error names nothing, and so is a miss.
WITH named AS (
    SELECT arm, string_split(label, '+') AS expected,
        coalesce(string_split(answer, '+'), []) AS found,
        unnest(list_distinct(list_concat(expected, found))) AS dimension,
        1 / count(*) OVER (PARTITION BY arm, case_id) AS weight
    FROM decisions WHERE run = $run AND study = $study AND question = 'failed'
)
SELECT arm, dimension,
    sum(weight * (dimension IN expected)::INTEGER) AS should_fail,
    sum(weight * (dimension IN expected AND dimension IN found)::INTEGER) AS caught,
    sum(weight * (dimension NOT IN expected)::INTEGER) AS false_alarms
FROM named WHERE dimension <> 'none'
GROUP BY ALL
ORDER BY ALL
