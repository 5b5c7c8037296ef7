-- How the judge's probability is spread. Each cell is the right answers, of all those in the band.
WITH bands(place, band, low, high) AS (VALUES
    (1, 'under 0.5', 0, 0.5), (2, '0.5 to 0.7', 0.5, 0.7), (3, '0.7 to 0.8', 0.7, 0.8),
    (4, '0.8 to 0.9', 0.8, 0.9), (5, '0.9 to 0.99', 0.9, 0.99), (6, '0.99 or more', 0.99, 2)
), counted AS (
    SELECT arm, band,
        count(*) FILTER (correct AND probability >= low::DOUBLE AND probability < high::DOUBLE) || '/'
            || count(*) FILTER (probability >= low::DOUBLE AND probability < high::DOUBLE) AS cell
    FROM decisions CROSS JOIN bands
    WHERE run = $run AND study = $study AND label IS NOT NULL AND NOT disputed
        AND arm IN ('exp1', 'exp2', 'exp3', 'exp4')
    GROUP BY arm, band
)
SELECT * FROM counted PIVOT (any_value(cell) FOR band IN
    ('under 0.5', '0.5 to 0.7', '0.7 to 0.8', '0.8 to 0.9', '0.9 to 0.99', '0.99 or more'))
ORDER BY arm
