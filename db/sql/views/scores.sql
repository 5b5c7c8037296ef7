-- One row per two arms, question, label set and split, on the cases that both attempted.
-- With repeats, an arm gets a case right if more than half of its repeats do.
--   arm_a, arm_b: The two arms, in alphabetical order.
--   both_right, only_a, only_b, neither: Cases, by which arms got them right.
--   p_value: McNemar's exact test. NULL if the arms share no case.
--   p_holm: The p-value with Holm's correction for all the pairs of this question, label set and split.
--   unmatched: Cases that only one of the two attempted.
CREATE VIEW comparisons AS
WITH patterns AS (
    -- Most cases share their pattern of results with many others, so pairs are formed of patterns.
    SELECT run, study, question, label_set, split, pattern, count(*) AS cases FROM (
        SELECT run, study, question, label_set, split,
            list_sort(list(correct::INTEGER || arm)) AS pattern
        FROM _graded WHERE NOT disputed GROUP BY run, study, question, label_set, split, case_id
    ) GROUP BY ALL
), results AS MATERIALIZED (
    SELECT run, study, question, label_set, split, cases,
        list(arm) AS attempted, coalesce(list(arm) FILTER (passed), []) AS passed
    FROM (
        SELECT run, study, question, label_set, split, pattern, cases, result[2:] AS arm,
            avg(result[1]::INTEGER) > 0.5 AS passed
        FROM (SELECT *, unnest(pattern) AS result FROM patterns) GROUP BY ALL
    ) GROUP BY run, study, question, label_set, split, pattern, cases
), arms AS (
    SELECT DISTINCT run, study, question, label_set, split, unnest(attempted) AS arm FROM results
), seen AS (
    SELECT run, study, question, label_set, split, a.arm AS arm_a, b.arm AS arm_b, cases,
        list_contains(attempted, a.arm)::INTEGER + list_contains(attempted, b.arm)::INTEGER AS tried,
        list_contains(passed, a.arm) AS a_right, list_contains(passed, b.arm) AS b_right
    FROM arms a JOIN arms b USING (run, study, question, label_set, split)
    JOIN results USING (run, study, question, label_set, split)
    WHERE a.arm < b.arm
), counted AS (
    SELECT run, study, question, label_set, split, arm_a, arm_b,
        sum(cases * (tried = 2 AND a_right AND b_right)::INTEGER)::BIGINT AS both_right,
        sum(cases * (tried = 2 AND a_right AND NOT b_right)::INTEGER)::BIGINT AS only_a,
        sum(cases * (tried = 2 AND b_right AND NOT a_right)::INTEGER)::BIGINT AS only_b,
        sum(cases * (tried = 2 AND NOT a_right AND NOT b_right)::INTEGER)::BIGINT AS neither,
        sum(cases * (tried = 1)::INTEGER)::BIGINT AS unmatched
    FROM seen GROUP BY ALL
), tested AS (
    SELECT *, CASE WHEN only_a + only_b > 0 THEN binom_test(only_a, only_a + only_b, 0.5)
        WHEN both_right + neither > 0 THEN 1 END::DOUBLE AS p_value
    FROM counted
), scaled AS (
    SELECT *, p_value * (count(p_value) OVER family - rank() OVER (family ORDER BY p_value) + 1)
        AS scaled_p
    FROM tested WINDOW family AS (PARTITION BY run, study, question, label_set, split)
)
SELECT run, study, question, label_set, split, arm_a, arm_b, both_right, only_a, only_b, neither,
    p_value,
    CASE WHEN p_value IS NOT NULL THEN least(1, max(scaled_p) OVER (
        PARTITION BY run, study, question, label_set, split ORDER BY p_value)) END AS p_holm,
    unmatched
FROM scaled;

-- One row per arm, question, label set, split, label and answer that occur together.
--   n: Decisions.
CREATE VIEW confusion AS
SELECT run, study, arm, question, label_set, split, label, answer, count(*) AS n
FROM _graded WHERE NOT disputed GROUP BY ALL;

-- One row per arm, question, label set, split and label. An error lowers recall.
--   n: Decisions on cases with this label.
--   answered: Decisions that gave this label as their answer.
--   correct: Those that were right.
--   precision: correct / answered. NULL if the arm never gave it.
--   recall: correct / n. NULL if no case has it.
--   f1: The harmonic mean of the two.
CREATE VIEW label_scores AS
WITH pairs AS (
    SELECT run, study, arm, question, label_set, split,
        CASE WHEN correct THEN answer ELSE label END AS label, answer, count(*) AS decided
    FROM _graded WHERE NOT disputed GROUP BY ALL
), sides AS (
    SELECT run, study, arm, question, label_set, split, label, decided AS n, 0 AS answered,
        CASE WHEN answer = label THEN decided ELSE 0 END AS correct
    FROM pairs
    UNION ALL
    SELECT run, study, arm, question, label_set, split, answer, 0, decided, 0
    FROM pairs WHERE answer IS NOT NULL
), counted AS (
    SELECT run, study, arm, question, label_set, split, label, sum(n)::BIGINT AS n,
        sum(answered)::BIGINT AS answered, sum(correct)::BIGINT AS correct
    FROM sides GROUP BY ALL
)
SELECT *, ratio(correct, answered) AS "precision", ratio(correct, n) AS recall,
    ratio(2 * correct, n + answered) AS f1
FROM counted;

-- One row per arm, question, label set and split, over the cases decided more than once.
--   cases: Cases with two or more repeats.
--   stable: Those with the same answer, and no error, every time.
--   stable_rate: stable / cases.
--   always_right, sometimes_right, never_right: The same cases, by how often they were right.
CREATE VIEW stability AS
WITH repeated AS (
    SELECT run, study, arm, question, label_set, split, case_id,
        count(answer) = count(*) AND min(answer) = max(answer) AS same,
        bool_and(correct) AS every_time, bool_or(correct) AS ever
    FROM _graded WHERE NOT disputed GROUP BY run, study, arm, question, label_set, split, case_id
    HAVING count(*) > 1
)
SELECT run, study, arm, question, label_set, split, count(*) AS cases,
    count(*) FILTER (same) AS stable, avg(same::INTEGER) AS stable_rate,
    count(*) FILTER (every_time) AS always_right,
    count(*) FILTER (ever AND NOT every_time) AS sometimes_right,
    count(*) FILTER (NOT ever) AS never_right
FROM repeated GROUP BY ALL;

-- One row per arm, question and split of a run with shuffled options.
--   n: Answers given to shuffled options.
--   cases: Distinct cases, which is what the interval counts.
--   chose_first: Answers that were the option sent first.
--   first_rate: chose_first / n.
--   chance: The rate of an arm that ignores the order.
CREATE VIEW order_bias AS
WITH counted AS (
    SELECT run, study, arm, question, split, count(*) AS n, count(DISTINCT case_id) AS cases,
        count(*) FILTER (a.answer = e.options[1]) AS chose_first, avg(1 / len(e.options)) AS chance
    FROM (
        SELECT run, study, arm, case_id, unnest(answers) AS a, unnest(answers).question AS question,
            unnest(evidence) AS e
        FROM _standing_decisions WHERE NOT judge
    ) JOIN _cases USING (run, study, case_id)
    WHERE e.options IS NOT NULL AND a.answer IS NOT NULL GROUP BY run, study, arm, question, split
)
SELECT run, study, arm, question, split, n, cases, chose_first, chose_first / n AS first_rate,
    cp_lower(chose_first / n * cases, cases) AS ci_low,
    cp_upper(chose_first / n * cases, cases) AS ci_high, chance
FROM counted;

-- As `accuracy`, with a row for each version that answered, for an alias that moved mid-run.
--   served_model: The versions that answered. NULL for errors, and for arms that asked no model.
--   n: Decisions.
--   correct: Decisions whose answer is the label.
--   cases: Distinct cases, which is what the interval counts.
--   accuracy: The mean over cases of the share of repeats that were right.
CREATE VIEW accuracy_by_version AS
WITH scores AS (
    SELECT run, study, arm, question, label_set, split, served_model, case_id, count(*) AS n,
        count(*) FILTER (correct) AS correct
    FROM _graded WHERE NOT disputed GROUP BY ALL
), counted AS (
    SELECT run, study, arm, question, label_set, split, served_model, sum(n)::BIGINT AS n,
        sum(correct)::BIGINT AS correct, count(*) AS cases, fsum(s.correct / s.n) AS passed
    FROM scores s GROUP BY run, study, arm, question, label_set, split, served_model
)
SELECT * EXCLUDE (passed), passed / cases AS accuracy, cp_lower(passed, cases) AS ci_low,
    cp_upper(passed, cases) AS ci_high
FROM counted;

-- As `accuracy`, with a row for each cohort.
--   n: Decisions, errors and timeouts included.
--   correct: Decisions whose answer is the label.
--   errors: Decisions with no answer.
--   cases: Distinct cases, which is what the interval counts.
--   accuracy: The mean over cases of the share of repeats that were right.
CREATE VIEW accuracy_by_cohort AS
SELECT * EXCLUDE (passed, disputed), round(passed, 9) / cases AS accuracy,
    cp_lower(passed, cases) AS ci_low, cp_upper(passed, cases) AS ci_high
FROM _cohort_scores WHERE NOT disputed;
