WITH scores AS (
    SELECT label_set, arm, split, n, correct, cases, accuracy FROM accuracy
    WHERE run = $run AND study = $study AND question = 'tier'
    UNION ALL
    SELECT 'where all agree', arm, split, n, correct, cases, accuracy FROM agreed_accuracy
    WHERE run = $run AND study = $study AND question = 'tier'
)
SELECT label_set AS labels, arm,
    any_value(correct || '/' || n) FILTER (split = 'dev') AS dev,
    any_value(correct || '/' || n) FILTER (split = 'test') AS test,
    sum(cases) AS items,
    sum(accuracy * cases) / sum(cases) AS overall_rate,
    cp_lower(sum(accuracy * cases), sum(cases)) AS ci_low,
    cp_upper(sum(accuracy * cases), sum(cases)) AS ci_high
FROM scores
GROUP BY label_set, arm
ORDER BY label_set, arm LIKE '%-packet', arm
