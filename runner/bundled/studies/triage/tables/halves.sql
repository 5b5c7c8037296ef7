-- Fisher's exact test, two-sided. With repeats, each half's right items are rounded to a whole number.
WITH counts AS (
    SELECT label_set, arm,
        round(sum(accuracy * cases) FILTER (split = 'dev'))::BIGINT AS a,
        sum(cases) FILTER (split = 'dev')::BIGINT AS m,
        round(sum(accuracy * cases) FILTER (split = 'test'))::BIGINT AS b,
        sum(cases) FILTER (split = 'test')::BIGINT AS n
    FROM accuracy WHERE run = $run AND study = $study AND question = 'tier' AND arm NOT LIKE '%-packet'
    GROUP BY label_set, arm HAVING m > 0 AND n > 0
), tables AS (
    SELECT *, -lgamma(k + 1) - lgamma(m - k + 1) - lgamma(a + b - k + 1) - lgamma(n - a - b + k + 1)
        AS log_weight
    FROM (SELECT *, unnest(range(greatest(0, a + b - n), least(m, a + b) + 1)) AS k FROM counts)
), weighed AS (
    SELECT *, exp(log_weight - max(log_weight) OVER own) AS weight,
        log_weight <= max(log_weight) FILTER (k = a) OVER own + 1e-7 AS is_as_rare
    FROM tables WINDOW own AS (PARTITION BY label_set, arm)
)
SELECT label_set AS labels, arm, a || '/' || m AS dev, b || '/' || n AS test,
    round(sum(weight) FILTER (is_as_rare) / sum(weight), 3) AS p
FROM weighed GROUP BY label_set, arm, a, m, b, n ORDER BY labels, arm
