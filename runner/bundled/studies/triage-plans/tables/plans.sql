SELECT arm, case_id AS plan, count(*) AS repeats, labels.label AS should_fail,
    coalesce(answer, reason) AS verdict,
    array_to_string(list_transform(json_extract(details, '$.faults[*]'),
        lambda fault: (fault ->> 'dimension') || ' at ' || (fault ->> 'where')), '; ') AS failed
FROM decisions JOIN labels USING (run, study, case_id)
WHERE run = $run AND study = $study
    AND decisions.question = 'verdict' AND labels.question = 'failed'
GROUP BY ALL
ORDER BY ALL
