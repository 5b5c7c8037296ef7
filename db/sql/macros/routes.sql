-- An arm's scored decisions. One that decided each case once, as a person does, pairs with every
-- repeat of another.
CREATE MACRO _route_arm(run_name, arm_name) AS TABLE
SELECT *, max(repeat) OVER (PARTITION BY study) AS repeats
FROM _scored WHERE run = run_name AND arm = arm_name;

CREATE MACRO _paired(a, b) AS
    a.study = b.study AND a.case_id = b.case_id AND a.question = b.question
    AND a.label_set = b.label_set AND least(a.repeat, b.repeats) = least(b.repeat, a.repeats);

-- Each row of the source has the decision that stands as `last`, and what it took to get there.
CREATE MACRO _route_totals(source) AS TABLE
SELECT run, study, question, label_set, split, count(*) AS n, count(DISTINCT case_id) AS cases,
    count(*) FILTER (last.correct) AS correct,
    count(*) FILTER (NOT (last.correct OR last.held OR seen)) AS unseen_misses,
    count(*) FILTER (last.held AND NOT last.by_person) AS unresolved,
    count(*) FILTER (handed_on) AS handed_on,
    100 * known_sum(cost_usd) / count(*) AS cost_per_100_usd,
    known_sum(time_ms) / count(*) AS time_ms,
    known_sum(person_ms) / 600 / count(*) AS person_minutes_per_100
FROM query_table(source) GROUP BY run, study, question, label_set, split;

-- "The first arm when its measure is at or over the threshold, else the other", on the cases that
-- both decided: one row per question, label set and split.
--   n, cases, correct: Decisions, distinct cases, and right decisions.
--   unseen_misses: Wrong answers that stood without a person seeing the case.
--   unresolved: Decisions whose last arm gave no answer, or one that the gate holds for review.
--   handed_on: Decisions that went to the last arm.
--   cost_per_100_usd, time_ms, person_minutes_per_100: Over every arm asked. Time is a mean.
CREATE MACRO route_sure(run_name, first_arm, measure, threshold, last_arm) AS TABLE
WITH routed AS (
    SELECT a.run, a.study, a.question, a.label_set, a.split, a.case_id,
        a.held OR NOT coalesce(
            _measure(measure, a.confidence, a.probability, a.measures) >= threshold::DOUBLE, false)
            AS handed_on,
        CASE WHEN handed_on THEN {'correct': z.correct, 'held': z.held, 'by_person': z.by_person}
            ELSE {'correct': a.correct, 'held': false, 'by_person': a.by_person} END AS last,
        a.by_person OR (handed_on AND z.by_person) AS seen,
        a.cost_usd + if(handed_on, z.cost_usd, 0) AS cost_usd,
        a.time_ms + if(handed_on, z.time_ms, 0) AS time_ms,
        a.person_ms + if(handed_on, z.person_ms, 0) AS person_ms
    FROM _route_arm(run_name, first_arm) a JOIN _route_arm(run_name, last_arm) z ON _paired(a, z)
)
FROM _route_totals('routed');

-- "The answer of two arms when they agree, else a third's", with the columns of `route_sure`.
CREATE MACRO route_agree(run_name, first_arm, second_arm, last_arm) AS TABLE
WITH routed AS (
    SELECT a.run, a.study, a.question, a.label_set, a.split, a.case_id,
        a.held OR b.held OR a.answer <> b.answer AS handed_on,
        CASE WHEN handed_on THEN {'correct': z.correct, 'held': z.held, 'by_person': z.by_person}
            ELSE {'correct': a.correct, 'held': false, 'by_person': a.by_person} END AS last,
        a.by_person OR b.by_person OR (handed_on AND z.by_person) AS seen,
        a.cost_usd + b.cost_usd + if(handed_on, z.cost_usd, 0) AS cost_usd,
        a.time_ms + b.time_ms + if(handed_on, z.time_ms, 0) AS time_ms,
        a.person_ms + b.person_ms + if(handed_on, z.person_ms, 0) AS person_ms
    FROM _route_arm(run_name, first_arm) a
    JOIN _route_arm(run_name, second_arm) b ON _paired(a, b)
    JOIN _route_arm(run_name, last_arm) z ON _paired(a, z) AND _paired(b, z)
)
FROM _route_totals('routed');
