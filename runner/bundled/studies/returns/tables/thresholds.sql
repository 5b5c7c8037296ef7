-- Besides the judge's probability: the extractor's lowest confidence among the five values that
-- decide a case in experiment 1, and the lowest probability among experiment 3's four checks.
WITH shown(arm, name) AS (VALUES
    ('exp1', 'judge_probability'), ('exp1', 'extraction_confidence'), ('exp2', 'judge_probability'),
    ('exp3', 'judge_probability'), ('exp3', 'check_probability'), ('exp4', 'judge_probability')
), measured AS (
    SELECT arm, name AS measure, correct,
        if(name = 'judge_probability', probability, measures[name]) AS value
    FROM decisions JOIN shown USING (arm)
    WHERE run = $run AND study = $study AND label IS NOT NULL AND NOT disputed
), counted AS (
    SELECT arm, measure, threshold::VARCHAR AS threshold, count(*) AS n,
        count(*) FILTER (correct AND value >= threshold) || '/'
            || count(*) FILTER (value >= threshold) AS cell
    FROM measured
    CROSS JOIN unnest([0.5, 0.7, 0.8, 0.9, 0.97, 0.99, 1.0]::DOUBLE[]) AS each(threshold)
    GROUP BY arm, measure, each.threshold
)
SELECT * FROM counted
PIVOT (any_value(cell) FOR threshold IN ('0.5', '0.7', '0.8', '0.9', '0.97', '0.99', '1.0'))
ORDER BY arm, measure DESC
