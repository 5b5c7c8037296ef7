-- Rescored from the recorded answers, with no further call.
WITH cascades AS (
    SELECT 'jev' AS first_arm, 'haiku-rubric' AS last_arm, *
    FROM route_sure($run, 'jev', 'confidence', 0.8, 'haiku-rubric')
    UNION ALL
    SELECT 'jev-packet', 'haiku-rubric-packet', *
    FROM route_sure($run, 'jev-packet', 'confidence', 0.8, 'haiku-rubric-packet')
), alone AS (
    SELECT label_set, arm, count(*) FILTER (correct) || '/' || count(*) AS overall,
        count(*) FILTER (correct AND confidence >= 0.8) || '/'
            || count(*) FILTER (confidence >= 0.8) AS sure,
        count(*) FILTER (correct AND confidence < 0.6) || '/'
            || count(*) FILTER (confidence < 0.6) AS unsure
    FROM decisions WHERE run = $run AND study = $study AND question = 'tier'
    GROUP BY label_set, arm
)
SELECT c.label_set AS labels, first_arm, a.sure AS right_from_0_8, a.unsure AS right_under_0_6,
    sum(handed_on) AS handed_on, a.overall AS jev_alone, z.overall AS haiku_alone,
    sum(correct) || '/' || sum(n) AS cascade
FROM cascades c
JOIN alone a ON a.arm = first_arm AND a.label_set = c.label_set
JOIN alone z ON z.arm = last_arm AND z.label_set = c.label_set
WHERE study = $study AND question = 'tier'
GROUP BY c.label_set, first_arm, a.sure, a.unsure, a.overall, z.overall
ORDER BY labels, first_arm
