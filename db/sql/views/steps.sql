-- Whether a step's value is the true one. Both are JSON. A true value from a spreadsheet is
-- text, so the found value's type decides how the two are compared.
CREATE MACRO _same_fact(found, truth) AS coalesce(CASE
    WHEN found IS NULL THEN truth IS NULL OR lower(trim(truth ->> '$')) = 'null'
    WHEN json_type(found) = 'BOOLEAN' THEN found::BOOLEAN = TRY_CAST(trim(truth ->> '$') AS BOOLEAN)
    WHEN json_type(found) IN ('BIGINT', 'UBIGINT', 'DOUBLE') THEN abs(found::DOUBLE - TRY_CAST(
        regexp_replace(truth ->> '$', ',(\d\d\d)', '\1', 'g') AS DOUBLE)) < 1e-9
    WHEN json_type(found) = 'VARCHAR' THEN lower(trim(found ->> '$')) = lower(trim(truth ->> '$'))
    ELSE json_contains(found, TRY_CAST(truth ->> '$' AS JSON))
        AND json_contains(TRY_CAST(truth ->> '$' AS JSON), found) END, false);

CREATE VIEW _true_facts AS
SELECT run, study, case_id, split, e.key AS fact, e.value AS truth
FROM (
    SELECT run, study, case_id, split,
        unnest(map_entries(TRY_CAST(facts AS MAP(VARCHAR, JSON)))) AS e
    FROM _cases WHERE facts IS NOT NULL
);

-- One row per decision and step. A step whose call failed has no facts.
CREATE VIEW _steps AS
SELECT run, study, arm, case_id, repeat, step_number, s.key AS step, s.value AS found
FROM (
    SELECT *, unnest(steps) AS s, generate_subscripts(steps, 1) AS step_number
    FROM (
        SELECT run, study, arm, case_id, repeat,
            map_entries(TRY_CAST(facts AS MAP(VARCHAR, MAP(VARCHAR, JSON)))) AS steps
        FROM _standing_decisions WHERE facts IS NOT NULL AND NOT judge
    )
);

-- One row per decision, step and fact that the step found.
--   step_number: The step's place in the decision, from 1.
--   fact: The question's id, or the name that code gave it.
--   value, truth: What the step found, and the true value.
--   correct: Whether they are the same. NULL if the case has no true value for this fact.
CREATE VIEW step_facts AS
SELECT run, study, arm, case_id, repeat, c.split, c.disputed, step_number, step, fact,
    value ->> '$' AS value, truth ->> '$' AS truth,
    CASE WHEN t.split IS NOT NULL THEN _same_fact(f.value, t.truth) END AS correct
FROM (
    SELECT * EXCLUDE (found), unnest(map_keys(found)) AS fact, unnest(map_values(found)) AS value
    FROM _steps
) f
JOIN _cases c USING (run, study, case_id)
LEFT JOIN _true_facts t USING (run, study, case_id, fact);

-- The graded rows of step_facts, and a wrong one for each fact that an error kept from being found.
CREATE VIEW _graded_facts AS
WITH found AS (
    SELECT * EXCLUDE (value, disputed) FROM step_facts
    WHERE correct IS NOT NULL AND NOT disputed
), usual AS (
    SELECT run, study, arm, step, fact, min(step_number) AS step_number FROM found GROUP BY ALL
), failed AS (
    SELECT run, study, arm, case_id, repeat
    FROM _standing_decisions JOIN _cases USING (run, study, case_id)
    WHERE error IS NOT NULL AND NOT disputed
)
SELECT *, false AS failed FROM found
UNION ALL BY NAME
SELECT run, study, arm, case_id, repeat, split, step_number, step, fact, false AS correct,
    true AS failed, truth ->> '$' AS truth
FROM failed JOIN usual USING (run, study, arm) JOIN _true_facts USING (run, study, case_id, fact)
ANTI JOIN found USING (run, study, arm, case_id, repeat, step, fact);

-- One row per arm, split, step and fact that has true values. Disputed cases are left out.
--   step_number: The step's place in the decision, from 1.
--   fact: The question's id, or the name that code gave it.
--   n: Decisions graded on it, errors included.
--   correct: Those that found the true value.
--   errors: Those that failed before finding it.
--   accuracy: correct / n.
--   false_yes, false_no: For a fact that is true or false: found true when it is false, and the other way round. NULL for other facts.
CREATE VIEW fact_accuracy AS
SELECT run, study, arm, split, min(step_number) AS step_number, step, fact, count(*) AS n,
    count(*) FILTER (correct) AS correct, count(*) FILTER (failed) AS errors,
    avg(correct::INTEGER) AS accuracy,
    CASE WHEN bool_and(is_so IS NOT NULL) THEN count(*) FILTER (NOT (correct OR failed OR is_so)) END AS false_yes,
    CASE WHEN bool_and(is_so IS NOT NULL) THEN count(*) FILTER (is_so AND NOT (correct OR failed)) END AS false_no
FROM (
    SELECT *, CASE lower(truth) WHEN 'true' THEN true WHEN 'yes' THEN true
        WHEN 'false' THEN false WHEN 'no' THEN false END AS is_so
    FROM _graded_facts
) GROUP BY run, study, arm, split, step, fact;

-- One row per arm, split and step that has true values. Disputed cases are left out.
--   step_number: The step's place in the decision, from 1.
--   n: Decisions graded on it, errors included.
--   correct: Those in which every graded fact of the step was true.
--   errors: Those that failed before or at the step.
--   accuracy: correct / n.
CREATE VIEW step_accuracy AS
SELECT run, study, arm, split, min(step_number) AS step_number, step, count(*) AS n,
    count(*) FILTER (correct) AS correct, count(*) FILTER (failed) AS errors,
    avg(correct::INTEGER) AS accuracy
FROM (
    SELECT run, study, arm, split, step, min(step_number) AS step_number,
        bool_and(correct) AS correct, bool_or(failed) AS failed
    FROM _graded_facts GROUP BY run, study, arm, split, step, case_id, repeat
) GROUP BY run, study, arm, split, step;

-- One row per miss of an arm that records its steps, with the step at which it began: the first
-- that was wrong, not counting those before a step that still gave the right final answer.
--   answer, label: The arm's answer, and the right one.
--   cause: wrong_fact, wrong_answer (the step answered the question itself wrongly, from facts that were true), error, or after_steps (no graded step was wrong).
--   step, step_number: Where the miss began. NULL if that was in no step.
--   wrong_facts: That step's wrong facts.
CREATE VIEW blame AS
WITH misses AS (
    SELECT run, study, arm, case_id, repeat, question, label_set, split, answer, label, also
    FROM _graded JOIN labels USING (run, study, case_id, question, label_set, label)
    SEMI JOIN _steps USING (run, study, arm, case_id, repeat)
    WHERE NOT correct AND NOT disputed
), judged AS (
    SELECT run, study, arm, case_id, repeat, question, label_set, step_number, step,
        list(fact ORDER BY fact) FILTER (NOT correct AND fact <> question) AS wrong_facts,
        bool_and(coalesce(list_contains(list_append(also, label), value), false)
            OR (label, value) IN (('yes', 'true'), ('no', 'false'))
            OR coalesce(value, 'null') = label) FILTER (fact = question) AS answered_right
    FROM misses JOIN step_facts USING (run, study, arm, case_id, repeat)
    WHERE answer IS NOT NULL GROUP BY ALL
), suspects AS (
    SELECT * FROM judged
    QUALIFY step_number > coalesce(max(step_number) FILTER (answered_right)
        OVER (PARTITION BY run, study, arm, case_id, repeat, question, label_set), 0)
), origins AS (
    SELECT run, study, arm, case_id, repeat, question, label_set,
        arg_min({'step': step, 'number': step_number, 'facts': wrong_facts}, step_number) AS origin
    FROM suspects WHERE wrong_facts IS NOT NULL OR NOT answered_right GROUP BY ALL
), failures AS (
    SELECT run, study, arm, case_id, repeat,
        arg_max({'step': step, 'number': step_number}, step_number) AS failure
    FROM _steps WHERE cardinality(found) = 0 GROUP BY ALL
)
SELECT run, study, arm, case_id, repeat, question, label_set, split, answer, label,
    CASE WHEN answer IS NULL THEN 'error' WHEN origin IS NULL THEN 'after_steps'
        WHEN origin.facts IS NULL THEN 'wrong_answer' ELSE 'wrong_fact' END AS cause,
    CASE WHEN answer IS NULL THEN failure.step ELSE origin.step END AS step,
    CASE WHEN answer IS NULL THEN failure.number ELSE origin.number END AS step_number,
    origin.facts AS wrong_facts
FROM misses
LEFT JOIN origins USING (run, study, arm, case_id, repeat, question, label_set)
LEFT JOIN failures USING (run, study, arm, case_id, repeat);

-- One row per arm with swapped steps, question, label set and split, against the arm that it is
-- `like`, on the decisions that both made.
--   base_arm: The arm that it is like.
--   saw_truth: Whether a step was swapped for the truth.
--   n: Decisions that both made.
--   base_correct, correct: Those that each had right.
--   fixed, broken: Those that the swap turned right, and wrong.
CREATE VIEW swap_gains AS
WITH pairs AS (
    SELECT run, study, arm, spec ->> 'like' AS base_arm, saw_truth FROM study_arms
    WHERE len(json_keys(spec, 'swap')) > 0
), base AS (
    SELECT run, study, arm AS base_arm, case_id, repeat, question, label_set, correct AS was_correct
    FROM _graded
)
SELECT run, study, arm, base_arm, saw_truth, question, label_set, split, count(*) AS n,
    count(*) FILTER (was_correct) AS base_correct, count(*) FILTER (correct) AS correct,
    count(*) FILTER (correct AND NOT was_correct) AS fixed,
    count(*) FILTER (was_correct AND NOT correct) AS broken
FROM pairs JOIN _graded USING (run, study, arm)
JOIN base USING (run, study, base_arm, case_id, repeat, question, label_set)
WHERE NOT disputed GROUP BY run, study, arm, base_arm, saw_truth, question, label_set, split;
