WITH agreed AS (
    SELECT case_id, min(label) AS agreed_label FROM labels
    WHERE run = $run AND study = $study AND question = 'tier' AND judge
    GROUP BY case_id HAVING count(*) > 1 AND min(label) = max(label)
), scores AS (
    SELECT label_set, arm, split, n, correct, cases, accuracy FROM accuracy
    WHERE run = $run AND study = $study AND question = 'tier'
    UNION ALL
    SELECT 'where both judges agree', arm, split, count(*), count(*) FILTER (answer = agreed_label),
        count(DISTINCT case_id), count(*) FILTER (answer = agreed_label) / count(*)
    FROM decisions JOIN agreed USING (case_id)
    WHERE run = $run AND study = $study AND question = 'tier' AND label_set = 'gold'
    GROUP BY arm, split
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
