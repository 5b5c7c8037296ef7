-- One row per two label sets of a question, on the undisputed cases that both labelled. There is
-- a row for each split, and one for all of them.
--   split: NULL for all the splits together.
--   label_set_a, label_set_b: The two label sets, in alphabetical order.
--   cases: Cases that both labelled.
--   agreed, agreement: Those with the same label, and their share.
--   kappa: Cohen's kappa. NULL if both gave every case the same one label.
CREATE VIEW label_agreement AS
WITH pairs AS (
    SELECT run, study, question, a.split, a.label_set AS label_set_a, b.label_set AS label_set_b,
        a.label AS label_a, b.label AS label_b, count(*) AS cases
    FROM _labelled_cases a JOIN _labelled_cases b USING (run, study, case_id, question)
    WHERE a.label_set < b.label_set AND NOT a.disputed GROUP BY ALL
), margins AS (
    SELECT run, study, question, part AS split, label_set_a, label_set_b, label,
        sum(cases * (side = 'a')::INTEGER) AS by_a, sum(cases * (side = 'b')::INTEGER) AS by_b,
        sum(cases * (side = 'a' AND label_a = label_b)::INTEGER) AS agreed
    FROM (
        SELECT *, unnest([split, split, NULL, NULL]) AS part, unnest(['a', 'b', 'a', 'b']) AS side,
            unnest([label_a, label_b, label_a, label_b]) AS label
        FROM pairs
    ) GROUP BY run, study, question, part, label_set_a, label_set_b, label
), counted AS (
    SELECT run, study, question, split, label_set_a, label_set_b, sum(by_a)::BIGINT AS cases,
        sum(agreed)::BIGINT AS agreed, sum(by_a * by_b) AS by_chance
    FROM margins GROUP BY ALL
)
SELECT * EXCLUDE (by_chance), agreed / cases AS agreement, cp_lower(agreed, cases) AS ci_low,
    cp_upper(agreed, cases) AS ci_high,
    ratio(agreed * cases - by_chance, cases * cases - by_chance) AS kappa
FROM counted;

-- One row per case and question with several label sets, where every set gives the same label.
CREATE VIEW agreed_labels AS
SELECT run, study, case_id, question, label FROM (
    SELECT run, study, case_id, question, min(label) AS label, min(label) = max(label) AS same,
        count(*) AS sets
    FROM labels GROUP BY run, study, case_id, question
) JOIN (
    SELECT run, study, question, count(DISTINCT label_set) AS sets FROM labels GROUP BY ALL
) USING (run, study, question, sets)
WHERE same AND sets > 1;

-- As `accuracy`, on the cases in `agreed_labels`: one row per arm, question and split.
--   n: Decisions, errors and timeouts included.
--   correct: Decisions that are right under every label set.
--   cases: Distinct cases, which is what the interval counts.
--   accuracy: The mean over cases of the share of repeats that were right.
CREATE VIEW agreed_accuracy AS
WITH scores AS (
    SELECT run, study, arm, question, split, case_id, min(n) AS n, min(correct) AS correct
    FROM _case_scores SEMI JOIN agreed_labels USING (run, study, case_id, question)
    WHERE NOT disputed GROUP BY ALL
), counted AS (
    SELECT run, study, arm, question, split, sum(n)::BIGINT AS n, sum(correct)::BIGINT AS correct,
        count(*) AS cases, fsum(s.correct / s.n) AS passed
    FROM scores s GROUP BY run, study, arm, question, split
)
SELECT * EXCLUDE (passed), passed / cases AS accuracy, cp_lower(passed, cases) AS ci_low,
    cp_upper(passed, cases) AS ci_high
FROM counted;

-- Decisions by label and answer, after a MAP has collapsed both to coarser groups. The key '*'
-- places every label that the map lacks. Without it, such a label is a group of its own.
-- One row per arm, question, label set, split, `label` and `answer` (NULL after an error), with `n`.
CREATE MACRO collapsed(run_name, groups) AS TABLE
WITH pairs AS (
    SELECT g.run, study, arm, question, label_set, split,
        CASE WHEN correct THEN answer ELSE label END AS label, answer, count(*) AS n
    FROM _graded g WHERE g.run = run_name AND NOT disputed GROUP BY ALL
)
SELECT p.run, study, arm, question, label_set, split,
    coalesce(groups[p.label], groups['*'], p.label) AS label,
    CASE WHEN p.answer IS NOT NULL THEN coalesce(groups[p.answer], groups['*'], p.answer) END
        AS answer,
    sum(p.n)::BIGINT AS n
FROM pairs p GROUP BY ALL;

-- The price of an error of the second kind, in errors of the first kind, at which arms A and B
-- cost the same. NULL if no price makes one overtake the other.
CREATE MACRO break_even(first_a, second_a, first_b, second_b) AS
    CASE WHEN (first_a - first_b) * (second_b - second_a) > 0
        THEN (first_a - first_b)::DOUBLE / (second_b - second_a) END;
