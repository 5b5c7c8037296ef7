-- The policy settles every case that is not gray. A dollar is 150 yen.
SELECT arm || CASE WHEN saw_truth THEN ' (saw the truth)' ELSE '' END AS arm,
    format('{}/{}', count(*) FILTER (correct), count(*)) AS correct,
    format('{}/{}', count(*) FILTER (correct AND policy), count(*) FILTER (policy)) AS by_the_policy,
    format('{}/{}', count(*) FILTER (correct AND hard), count(*) FILTER (hard)) AS hard_to_read,
    format('{}/{}', count(*) FILTER (correct AND gray), count(*) FILTER (gray)) AS gray,
    format('{}/{}', count(*) FILTER (correct AND NOT gray), count(*) FILTER (NOT gray)) AS settled,
    round(avg(time_ms) / 1000, 3) AS seconds_per_case,
    round(known_sum(cost_usd) * 150 * 100 / count(*), 1) AS yen_per_100
FROM (
    SELECT *, 'kind=policy' IN slices AS policy, 'kind=hard' IN slices AS hard,
        'kind=gray' IN slices AS gray
    FROM decisions WHERE run = $run AND study = $study
) JOIN (SELECT run, study, arm, saw_truth FROM study_arms) USING (run, study, arm)
GROUP BY arm, saw_truth ORDER BY arm
