-- An error is counted as the wrong route, whichever that is.
WITH as_holds AS (
    SELECT label_set, arm, coalesce(sum(n) FILTER (answer = label), 0) AS agreed
    FROM collapsed($run,
        MAP {'needs_planning': 'plan', 'insufficient_evidence': 'plan', '*': 'start'})
    WHERE study = $study AND question = 'tier' GROUP BY label_set, arm
)
SELECT label_set AS labels, arm,
    coalesce(sum(n) FILTER (answer = label), 0) || '/' || sum(n) AS agreed,
    coalesce(sum(n) FILTER (label = 'start' AND answer IS DISTINCT FROM label), 0) AS ready_but_held,
    coalesce(sum(n) FILTER (label = 'plan' AND answer IS DISTINCT FROM label), 0) AS bad_starts,
    coalesce(sum(n) FILTER (answer IS NULL), 0) AS errors,
    any_value(as_holds.agreed) || '/' || sum(n) AS agreed_if_insufficient_holds
FROM collapsed($run, MAP {'needs_planning': 'plan', '*': 'start'})
JOIN as_holds USING (label_set, arm)
WHERE study = $study AND question = 'tier'
GROUP BY label_set, arm
ORDER BY label_set, arm LIKE '%-packet', arm
