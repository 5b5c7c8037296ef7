-- A right pick that is under its threshold is not acted on, which is what busy pages bring about.
SELECT arm, (extra ->> 'page_kind') AS page, count(*) FILTER (correct) || '/' || count(*) AS right_picks,
    round(min(probability) FILTER (correct), 2) AS lowest_right_probability,
    round(max(probability) FILTER (correct), 2) AS highest_right_probability,
    count(*) FILTER (acted AND correct) AS acted_rightly, count(*) FILTER (acted AND NOT correct) AS acted_wrongly
FROM picks JOIN cases USING (run, study, case_id)
WHERE run = $run AND study = $study AND fact IN ('action', 'control')
GROUP BY ALL ORDER BY arm, page
