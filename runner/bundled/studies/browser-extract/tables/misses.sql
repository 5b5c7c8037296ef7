SELECT arm, case_id, fact AS field, left(truth, 40) AS expected, left(answer, 40) AS returned,
    CASE WHEN acted THEN 'wrong_extracted'
        WHEN truth = 'null' THEN 'correct_null, by withholding'
        WHEN correct THEN 'withheld'
        WHEN answer = 'null' THEN 'missed'
        ELSE 'wrong_withheld' END AS outcome,
    count(*) AS repeats, max(confidence) AS highest_confidence
FROM picks
WHERE run = $run AND study = $study AND (NOT correct OR (NOT acted AND truth <> 'null'))
GROUP BY ALL
ORDER BY ALL
