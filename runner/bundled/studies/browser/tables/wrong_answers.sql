SELECT arm, threshold_key, threshold, case_id, fact, answer, count(*) AS repeats,
    max(probability) AS highest_probability, count(*) FILTER (acted) AS acted_on
FROM picks
WHERE run = $run AND study = $study AND NOT correct AND threshold_key IS NOT NULL
GROUP BY ALL
ORDER BY arm, threshold_key, highest_probability DESC, case_id, fact, answer
