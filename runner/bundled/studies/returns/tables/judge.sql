-- The step named `rules` holds the action that code would take, given what the judge was shown.
SELECT arm, count(*) AS n, count(*) FILTER (correct) AS right_by_the_judge,
    count(*) FILTER (by_code = label) AS right_by_the_code,
    count(*) FILTER (by_code = answer) AS judge_matched_the_code
FROM (
    SELECT *, facts ->> '$.rules.action' AS by_code FROM decisions
    WHERE run = $run AND study = $study AND label IS NOT NULL AND NOT disputed
) ANTI JOIN swap_gains USING (run, study, arm)
GROUP BY arm HAVING count(by_code) > 0 ORDER BY arm
