-- The judge's probability, and for experiment 1 also the extractor's lowest confidence among the
-- five values that decide a case.
WITH measured AS (
    SELECT arm, 'judge probability' AS measure, probability AS value, correct FROM decisions
    WHERE run = $run AND study = $study AND arm IN ('exp1', 'exp2', 'exp3', 'exp4')
    UNION ALL
    SELECT arm, 'extractor confidence', measures['extraction_confidence'], correct FROM decisions
    WHERE run = $run AND study = $study AND arm = 'exp1'
), counted AS (
    SELECT arm, measure, threshold::VARCHAR AS threshold, count(*) AS n,
        format('{}/{}', count(*) FILTER (correct AND value >= threshold),
            count(*) FILTER (value >= threshold)) AS cell
    FROM measured
    CROSS JOIN unnest([0.5, 0.7, 0.8, 0.9, 0.97, 0.99, 1.0]::DOUBLE[]) AS each(threshold)
    GROUP BY arm, measure, each.threshold
)
SELECT * FROM counted
PIVOT (any_value(cell) FOR threshold IN ('0.5', '0.7', '0.8', '0.9', '0.97', '0.99', '1.0'))
ORDER BY arm, measure DESC
