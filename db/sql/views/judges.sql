-- One row per two label sets of a question, on the undisputed cases that both labelled. There is
-- a row for each split, and one for all of them. An arm that is a person counts as a label set.
--   split: NULL for all the splits together.
--   label_set_a, label_set_b: The two label sets, in alphabetical order.
--   cases: Cases that both labelled.
--   agreed, agreement: Those with the same label, and their share.
--   kappa: Cohen's kappa. NULL if both gave every case the same one label.
--   ci_low, ci_high: The 95% interval of the agreement.
--   kappa_low, kappa_high: The 95% interval of kappa.
CREATE VIEW label_agreement AS
WITH said AS (
    SELECT run, study, case_id, question, split, disputed, case_group, label_set, label FROM _labelled_cases
    UNION ALL
    SELECT run, study, case_id, question, split, disputed, case_group, label_set, label
    FROM _people_labels JOIN _cases USING (run, study, case_id) WHERE is_arm
), pairs AS MATERIALIZED (
    SELECT run, {'study': study, 'question': question, 'split': part, 'label_set_a': label_set_a,
        'label_set_b': label_set_b} AS key, unit, label_a, label_b, sum(size) AS cases
    FROM (
        SELECT *, unnest([split, NULL]) AS part FROM (
            SELECT run, study, question, a.split, a.label_set AS label_set_a, b.label_set AS label_set_b,
                a.case_group AS unit, a.label AS label_a, b.label AS label_b, count(*) AS size
            FROM said a JOIN said b USING (run, study, case_id, question)
            WHERE a.label_set < b.label_set AND NOT a.disputed GROUP BY ALL
        )
    ) GROUP BY ALL
), shares AS (
    SELECT run, key, label, coalesce(sum(cases) FILTER (is_a), 0) / any_value(total) AS share_a,
        coalesce(sum(cases) FILTER (NOT is_a), 0) / any_value(total) AS share_b
    FROM (
        SELECT *, unnest([label_a, label_b]) AS label, unnest([true, false]) AS is_a
        FROM (SELECT *, sum(cases) OVER (PARTITION BY run, key) AS total FROM pairs)
    ) GROUP BY run, key, label
), distances AS (
    SELECT p.*, cases AS decided, CASE WHEN label_a = label_b THEN 0 ELSE 1 END AS distance,
        1 - a.share_b AS by_chance_a, 1 - b.share_a AS by_chance_b
    FROM pairs p JOIN shares a ON a.run = p.run AND a.key = p.key AND a.label = label_a
    JOIN shares b ON b.run = p.run AND b.key = p.key AND b.label = label_b
), by_unit AS (
    SELECT run, key, unit, sum(cases) AS size, coalesce(sum(cases) FILTER (label_a = label_b), 0) AS hits
    FROM pairs GROUP BY ALL
), influences AS (FROM _kappa_influences('distances', 'kappa')), estimated AS (
    FROM _by_influence('influences')
    UNION ALL BY NAME
    SELECT run, key, 'agreement' AS measure, sum(size)::BIGINT AS n, sum(hits) / sum(size) AS value,
        0 AS lowest, 1 AS highest, _rate(hits, size, sum(size), pooled := unit IS NULL) AS estimate
    FROM by_unit GROUP BY run, key
), intervals AS (
    SELECT run, key, any_value(m) FILTER (measure = 'agreement') AS plain,
        any_value(m) FILTER (measure = 'kappa') AS corrected
    FROM (SELECT *, struct_pack(n, value, ci_low, ci_high) AS m FROM _with_intervals('estimated'))
    GROUP BY run, key
)
SELECT run, unnest(key), plain.n AS cases, round(plain.n * plain.value)::BIGINT AS agreed,
    plain.value AS agreement, plain.ci_low, plain.ci_high, corrected.value AS kappa,
    corrected.ci_low AS kappa_low, corrected.ci_high AS kappa_high
FROM intervals;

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
--   cases: Distinct cases.
--   accuracy: The mean over cases of the share of repeats that were right.
CREATE VIEW agreed_accuracy AS
WITH by_case AS (
    SELECT run, study, arm, question, split, case_group, case_id, count(DISTINCT repeat) AS n,
        n - count(DISTINCT repeat) FILTER (NOT g.correct) AS correct
    FROM _graded g SEMI JOIN agreed_labels USING (run, study, case_id, question)
    WHERE NOT disputed GROUP BY run, study, arm, question, split, case_group, case_id
), by_group AS (
    SELECT run, study, arm, question, split, case_group, sum(n) AS n, sum(correct) AS correct,
        count(*) AS size, fsum(c.correct / c.n) AS passed
    FROM by_case c GROUP BY run, study, arm, question, split, case_group
)
SELECT run, study, arm, question, split, sum(n)::BIGINT AS n, sum(correct)::BIGINT AS correct,
    sum(size)::BIGINT AS cases, unnest(_accuracy(passed, size, case_group), max_depth := 2)
FROM by_group GROUP BY run, study, arm, question, split;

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

-- What people said: the labels that were added, and the answers of the arms that are people.
CREATE VIEW _people_labels AS
SELECT run, study, case_id, question, label_set, label, picked, false AS is_arm FROM _added_labels
UNION ALL
SELECT run, study, case_id, question, arm, answer, NULL, true FROM _decided
SEMI JOIN (FROM study_arms WHERE kind = 'person') USING (run, study, arm) WHERE answer IS NOT NULL;

-- One row per label that an arm contradicts, ranked by how likely it is to be wrong.
--   support: The probability that the arms give the label, on average. One that gives none counts 1 or 0.
--   suggested: The other answer that the arms give most often.
--   rank: From 1 for the least supported label of the question and label set.
CREATE VIEW suspect_labels AS
SELECT run, study, case_id, question, label_set, label, suggested, support, row_number() OVER (
    PARTITION BY run, study, question, label_set ORDER BY support, case_id) AS rank
FROM (
    SELECT run, study, case_id, question, label_set, label, mode(answer) FILTER (NOT correct) AS suggested,
        avg(CASE WHEN correct THEN coalesce(probability, 1) ELSE coalesce(probabilities[label], 0) END)
            AS support
    FROM decisions ANTI JOIN (FROM study_arms WHERE saw_truth) USING (run, study, arm)
    WHERE label IS NOT NULL AND answer IS NOT NULL GROUP BY ALL
) WHERE suggested IS NOT NULL;
