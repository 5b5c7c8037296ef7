-- A row appears once its arms have decided the same cases. `runner label returns --run RUN` adds
-- the arm named `person`. `runner route` tries other combinations. A dollar is 150 yen.
WITH routes(place, routing, first_arm, second_arm, last_arm) AS (VALUES
    (1, 'person alone', 'person', NULL, NULL),
    (2, 'haiku alone', 'haiku', NULL, NULL),
    (3, 'exp1 alone', 'exp1', NULL, NULL),
    (4, 'sure: exp1; the rest: person', 'exp1', NULL, 'person'),
    (5, 'sure: exp1; the rest: haiku', 'exp1', NULL, 'haiku'),
    (6, 'exp1 and haiku agree; the rest: person', 'exp1', 'haiku', 'person'),
    (7, 'sure: exp4; the rest: person', 'exp4', NULL, 'person')
), decided AS (
    SELECT arm, case_id, repeat, answer, probability, correct, by_person, time_ms, cost_usd
    FROM decisions WHERE run = $run AND study = $study
), routed AS (
    SELECT place, routing,
        CASE WHEN last_arm IS NULL THEN false
            WHEN second_arm IS NULL THEN NOT coalesce(a.probability >= 0.8, false)
            ELSE NOT coalesce(a.answer = b.answer, false) END AS handed_on,
        if(handed_on, c.correct, a.correct) AS is_right,
        if(handed_on, c.by_person, a.by_person) AS seen,
        a.cost_usd + if(second_arm IS NULL, 0, b.cost_usd) + if(handed_on, c.cost_usd, 0) AS usd,
        a.time_ms + if(second_arm IS NULL, 0, b.time_ms) + if(handed_on, c.time_ms, 0) AS ms,
        if(seen, if(handed_on, c.time_ms, a.time_ms), 0) AS person_ms
    FROM routes JOIN decided a ON a.arm = first_arm
    LEFT JOIN decided b ON b.arm = second_arm AND b.case_id = a.case_id AND b.repeat = a.repeat
    -- A person decides each case once, however many times the models repeat it.
    LEFT JOIN decided c ON c.arm = last_arm AND c.case_id = a.case_id
        AND c.repeat = if(c.by_person, 1, a.repeat)
    WHERE (second_arm IS NULL OR b.arm IS NOT NULL) AND (last_arm IS NULL OR c.arm IS NOT NULL)
)
SELECT routing, format('{}/{}', count(*) FILTER (is_right), count(*)) AS correct,
    count(*) FILTER (NOT is_right AND NOT seen) AS unseen_misses,
    count(*) FILTER (handed_on) AS handed_on,
    round(known_sum(usd) * 150 * 100 / count(*), 1) AS yen_per_100,
    round(avg(ms) / 1000, 3) AS seconds_per_case,
    round(sum(person_ms) / 60000 * 100 / count(*), 1) AS person_minutes_per_100
FROM routed GROUP BY place, routing ORDER BY place
