-- One row per arm, question, label set, split, label and answer that occur together.
--   n: Decisions.
CREATE VIEW confusion AS
SELECT run, study, arm, question, label_set, split, label, answer, count(*) AS n
FROM _graded WHERE NOT disputed GROUP BY ALL;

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
--   cases: Distinct cases.
--   chose_first: Answers that were the option sent first.
--   first_rate: chose_first / n.
--   chance: The rate of an arm that ignores the order.
CREATE VIEW order_bias AS
WITH by_unit AS (
    SELECT run, study, arm, question, split, count(*) AS size, count(DISTINCT case_id) AS unit_cases,
        count(*) FILTER (a.answer = e.options[1]) AS hits, sum(1 / len(e.options)) AS by_chance
    FROM (
        SELECT run, study, arm, case_id, unnest(answers) AS a, unnest(answers).question AS question,
            unnest(evidence) AS e
        FROM _standing_decisions WHERE NOT judge
    ) JOIN _cases USING (run, study, case_id)
    WHERE e.options IS NOT NULL AND a.answer IS NOT NULL
    GROUP BY run, study, arm, question, split, _unit(case_group, case_id)
)
SELECT run, study, arm, question, split, sum(size)::BIGINT AS n, sum(unit_cases)::BIGINT AS cases,
    sum(hits)::BIGINT AS chose_first, sum(hits) / sum(size) AS first_rate,
    unnest([_bounds(_rate(hits, size, sum(unit_cases)))], max_depth := 2),
    sum(by_chance) / sum(size) AS chance
FROM by_unit GROUP BY run, study, arm, question, split;

-- As `accuracy`, with a row for each version that answered, for an alias that moved mid-run.
--   served_model: The versions that answered. NULL for errors, and for arms that asked no model.
--   n: Decisions.
--   correct: Decisions whose answer is the label.
--   cases: Distinct cases.
--   accuracy: The mean over cases of the share of repeats that were right.
CREATE VIEW accuracy_by_version AS
WITH by_case AS (
    SELECT run, study, arm, question, label_set, split, served_model, case_group, case_id,
        count(*) AS n, count(*) FILTER (correct) AS correct
    FROM _graded WHERE NOT disputed GROUP BY ALL
), by_group AS (
    SELECT run, study, arm, question, label_set, split, served_model, case_group, sum(n) AS n,
        sum(correct) AS correct, count(*) AS size, fsum(c.correct / c.n) AS passed
    FROM by_case c GROUP BY run, study, arm, question, label_set, split, served_model, case_group
)
SELECT run, study, arm, question, label_set, split, served_model, sum(n)::BIGINT AS n,
    sum(correct)::BIGINT AS correct, sum(size)::BIGINT AS cases,
    unnest(_accuracy(passed, size, case_group), max_depth := 2)
FROM by_group GROUP BY run, study, arm, question, label_set, split, served_model;

-- As `accuracy`, with a row for each cohort.
--   n: Decisions, errors and timeouts included.
--   correct: Decisions whose answer is the label.
--   errors: Decisions with no answer.
--   cases: Distinct cases.
--   accuracy: The mean over cases of the share of repeats that were right.
CREATE VIEW accuracy_by_cohort AS
SELECT run, study, arm, question, label_set, split, cohort, sum(n)::BIGINT AS n,
    sum(correct)::BIGINT AS correct, sum(errors)::BIGINT AS errors, sum(g.cases)::BIGINT AS cases,
    unnest(_accuracy(passed, g.cases, case_group), max_depth := 2), _units(g.cases, case_group) AS units
FROM _group_scores g WHERE NOT disputed GROUP BY run, study, arm, question, label_set, split, cohort;
