-- The measures of a classifier, as estimates for `_bounds`. Each macro takes the name of a table
-- whose rows have a `run` and a struct `key`, and gives for each key rows of `measure`, `label`, `n`,
-- `value` and `estimate`. The estimate runs from 0 to 1, and the value from `lowest` to `highest`.

-- Adds `ci_low` and `ci_high`.
CREATE MACRO _with_intervals(source) AS TABLE
SELECT run, key, measure, label, n, value,
    lowest + (highest - lowest) * _onto(measure, ends.ci_low) AS ci_low,
    lowest + (highest - lowest) * _onto(measure, ends.ci_high) AS ci_high
FROM (SELECT *, unnest([_bounds(estimate)]) AS ends FROM query_table(source));

-- F1 is a rising function of a plain rate: the right decisions among those with the label on either
-- side. Its estimate is that rate.
CREATE MACRO _onto(measure, rate) AS CASE WHEN measure IN ('f1', 'micro_f1') THEN 2 * rate / (1 + rate) ELSE rate END;

-- The delta method. Each row of the source stands for `decided` like decisions of one unit, or of as
-- many lone cases where the unit is NULL, each of which moves `value` by `influence`.
CREATE MACRO _by_influence(source) AS TABLE
WITH by_unit AS (
    SELECT run, key, measure, value, lowest, highest, max(low_step) AS low_step,
        max(high_step) AS high_step, sum(decided) AS n, sum(cases) AS size,
        sum(decided * influence ** 2) AS alone,
        CASE WHEN unit IS NULL THEN alone ELSE sum(decided * influence) ** 2 END AS together,
        CASE WHEN unit IS NULL THEN size ELSE size ** 2 END AS squared_size
    FROM query_table(source) GROUP BY run, key, measure, value, lowest, highest, unit
)
SELECT run, key, measure, NULL::VARCHAR AS label, sum(u.n)::BIGINT AS n, value, lowest, highest,
    {'value': (value - lowest) / (highest - lowest),
     'variance': sum(together) / (highest - lowest) ** 2,
     'variance_alone': sum(alone) * sum(u.n) / sum(size) / (highest - lowest) ** 2,
     'units': sum(size) ** 2 / sum(squared_size),
     'group_size': greatest(1, sum(squared_size) / sum(size)),
     'steps': [least(1, max(low_step)), least(1, max(high_step))], 'cases': NULL::DOUBLE} AS estimate
FROM by_unit u GROUP BY run, key, measure, value, lowest, highest;

-- Rows of `_weighted`, counted by unit, label and answer. An answer that also counts as right
-- takes the label's place, which stays as `first_label`.
CREATE MACRO _cells(source) AS TABLE
SELECT run, key, kind, unit, label AS first_label, CASE WHEN correct THEN answer ELSE label END AS label,
    answer, count(*) AS decided, fsum(weight) AS cases
FROM (
    SELECT * REPLACE (CASE WHEN kind = 'multi' THEN _unit(case_group, case_id) ELSE unit END AS unit)
    FROM query_table(source)
) s GROUP BY run, key, kind, unit, s.label, answer, correct;

-- Cells, with those of a multi question taken apart: one for each option that is on either side, with
-- NULL on the side that lacks it. A case's options stay together as a unit.
CREATE MACRO _option_cells(source) AS TABLE
SELECT run, key, kind, unit, label, answer, decided, cases FROM query_table(source) WHERE kind <> 'multi'
UNION ALL
SELECT run, key, kind, unit, CASE WHEN list_contains(labels, option) THEN option END,
    CASE WHEN list_contains(answers, option) THEN option END, decided, cases
FROM (
    SELECT *, unnest(list_distinct(labels || answers)) AS option FROM (
        SELECT *, TRY_CAST(TRY_CAST(label AS JSON) AS VARCHAR[]) AS labels,
            coalesce(TRY_CAST(TRY_CAST(answer AS JSON) AS VARCHAR[]), []) AS answers
        FROM query_table(source) WHERE kind = 'multi'
    )
);

-- The F1 of all of a multi question's options together, from `_option_cells`.
CREATE MACRO _micro_f1(source) AS TABLE
WITH by_unit AS (
    SELECT run, key, unit, coalesce(sum(decided) FILTER (label = answer), 0) AS hits,
        sum(decided) AS size, sum(cases) AS cases
    FROM query_table(source) WHERE kind = 'multi' GROUP BY ALL
)
SELECT run, key, 'micro_f1' AS measure, sum(size)::BIGINT AS n,
    2 * sum(hits) / (sum(size) + sum(hits)) AS value, 0 AS lowest, 1 AS highest,
    _rate(hits, size, sum(cases)) AS estimate
FROM by_unit GROUP BY run, key;

-- The precision, recall and F1 of each label, from cells. `hits` counts the right decisions.
CREATE MACRO _label_rates(source) AS TABLE
WITH counted_in AS (
    SELECT run, key, unit, unnest(['recall', 'precision', 'f1', 'f1']) AS measure,
        unnest([c.label, answer, c.label, nullif(answer, c.label)]) AS of_label,
        CASE WHEN answer = c.label THEN decided ELSE 0 END AS hits, decided, cases
    FROM query_table(source) c
), by_unit AS (
    SELECT run, key, measure, of_label, unit, sum(hits) AS hits, sum(decided) AS size, sum(cases) AS cases
    FROM counted_in WHERE of_label IS NOT NULL GROUP BY ALL
)
SELECT run, key, measure, of_label AS label, sum(size)::BIGINT AS n,
    CASE WHEN measure = 'f1' THEN 2 * sum(hits) / (sum(size) + sum(hits)) ELSE sum(hits) / sum(size) END AS value,
    0 AS lowest, 1 AS highest, _rate(hits, size, sum(cases), pooled := unit IS NULL) AS estimate
FROM by_unit GROUP BY run, key, measure, of_label;

-- The influences on macro-F1 and balanced accuracy, from cells. A decision is measured against the
-- mean of all labels, since a rare label's own score hides how much it varies.
CREATE MACRO _label_means(source) AS TABLE
WITH by_label AS (
    SELECT run, key, of_label, sum(decided) FILTER (is_label) AS labelled, sum(decided) AS both_sides,
        coalesce(sum(decided) FILTER (is_label AND is_right), 0) AS hits,
        sum(cases) FILTER (is_label) AS labelled_cases, sum(cases) AS both_sides_cases
    FROM (
        SELECT run, key, decided, cases, label = answer AS is_right,
            unnest([label, answer]) AS of_label, unnest([true, false]) AS is_label
        FROM query_table(source) WHERE kind <> 'field'
    ) WHERE of_label IS NOT NULL GROUP BY ALL
), means AS (
    SELECT run, key, count(*) AS seen, count(labelled) AS true_labels,
        avg(2 * hits / both_sides) AS macro_f1, avg(hits / labelled) AS balanced,
        min(labelled_cases) AS fewest, min(both_sides_cases) AS fewest_on_both_sides
    FROM by_label GROUP BY ALL
), placed AS (
    SELECT c.run, c.key, kind, unit, decided, cases, m.* EXCLUDE (run, key),
        CASE WHEN c.label = answer THEN 1 ELSE 0 END AS hit, l.labelled, l.both_sides,
        a.both_sides AS answer_sides
    FROM query_table(source) c JOIN means m USING (run, key)
    LEFT JOIN by_label l ON l.run = c.run AND l.key = c.key AND l.of_label = c.label
    LEFT JOIN by_label a ON a.run = c.run AND a.key = c.key AND a.of_label = c.answer
)
SELECT * EXCLUDE (kind) FROM (SELECT run, key, kind, unit, decided, cases, 0 AS lowest, 1 AS highest, unnest([
    {'measure': 'balanced_accuracy', 'value': balanced,
     'influence': (hit - balanced) / labelled / true_labels,
     'low_step': 1 / (true_labels * fewest), 'high_step': 1 / (true_labels * fewest)},
    {'measure': 'macro_f1', 'value': macro_f1,
     'influence': (hit - macro_f1) * (coalesce(1 / both_sides, 0) + coalesce(1 / answer_sides, 0)) / seen,
     'low_step': least(1, 2 / fewest_on_both_sides) / seen,
     'high_step': least(1, 2 / fewest_on_both_sides) / seen}], max_depth := 2)
FROM placed) WHERE kind <> 'multi' OR measure = 'macro_f1';

-- The influences on a kappa, from rows with the `distance` between their two labels, and the mean
-- distance `by_chance_a` from the first to any second label, and `by_chance_b` the other way round.
CREATE MACRO _kappa_influences(source, name) AS TABLE
WITH totalled AS (
    SELECT *, sum(decided) OVER whole AS n, sum(cases) OVER whole AS all_cases,
        sum(decided * distance) OVER whole AS apart, sum(decided * by_chance_a) OVER whole AS by_chance
    FROM query_table(source) WINDOW whole AS (PARTITION BY run, key)
)
SELECT run, key, unit, decided, cases, -1 AS lowest, 1 AS highest, name AS measure,
    round(1 - apart / by_chance, 12) AS value,
    (apart / by_chance * (by_chance_a + by_chance_b) - distance - apart / n) / by_chance AS influence,
    n / (2 * all_cases * by_chance) AS low_step,
    (2 * greatest(by_chance_a, by_chance_b) * n / by_chance - 1) / all_cases AS high_step
FROM totalled WHERE by_chance > 1e-12;

-- The influences on a Score's mean absolute error and quadratically weighted kappa, from cells.
-- A failed decision counts as the level farthest from the label.
CREATE MACRO _level_measures(source) AS TABLE
WITH numbered AS (
    SELECT c.run, key, unit, decided, cases, TRY_CAST(label AS INTEGER) AS truth,
        TRY_CAST(answer AS INTEGER) AS given,
        greatest(1, len(q.options) - 1, max(greatest(truth, given)) OVER (PARTITION BY c.run, key)) AS top
    FROM query_table(source) c
    LEFT JOIN study_questions q ON q.run = c.run AND q.study = key.study AND q.question = key.question
    WHERE c.kind = 'score' AND truth IS NOT NULL
), scaled AS (
    SELECT run, key, unit, decided, cases, top, truth / top AS a,
        coalesce(given / top, CASE WHEN 2 * truth < top THEN 1 ELSE 0 END) AS b
    FROM numbered
), moments AS (
    SELECT run, key, sum(decided) AS decisions_in_all, sum(cases) AS cases_in_all,
        weighted_avg(abs(a - b), decided) AS error, weighted_avg(a, decided) AS mean_a,
        weighted_avg(b, decided) AS mean_b, weighted_avg(a * a, decided) AS square_a,
        weighted_avg(b * b, decided) AS square_b
    FROM scaled GROUP BY run, key
), distances AS (
    SELECT *, (a - b) ** 2 AS distance, a * a - 2 * a * mean_b + square_b AS by_chance_a,
        b * b - 2 * b * mean_a + square_a AS by_chance_b
    FROM scaled JOIN moments USING (run, key)
)
SELECT run, key, unit, decided, cases, 0 AS lowest, top AS highest, 'mean_absolute_error' AS measure,
    top * error AS value, top * (abs(a - b) - error) / decisions_in_all AS influence,
    1 / cases_in_all AS low_step, 1 / cases_in_all AS high_step
FROM distances
UNION ALL BY NAME FROM _kappa_influences('distances', 'weighted_kappa');

-- The influences on the areas under a Noul's two curves, from rows of `_scored_nouls`. A failed decision
-- is no part of `auc`, and ranks last in `pr_auc`.
CREATE MACRO _rank_measures(source) AS TABLE
WITH answered AS (
    SELECT run, key, _unit(case_group, case_id) AS unit, coalesce(p_yes, -1) AS p, label = 'yes' AS is_yes,
        1 / count(*) OVER (PARTITION BY run, key, case_id) AS cases
    FROM query_table(source) WHERE kind = 'noul'
), by_score AS (
    SELECT run, key, p, count(*) FILTER (is_yes) AS yes, count(*) FILTER (NOT is_yes) AS no,
        sum(cases) FILTER (is_yes) AS yes_cases, sum(cases) FILTER (NOT is_yes) AS no_cases,
        sum(yes) OVER from_top AS yes_over, sum(no) OVER from_top AS no_over
    FROM answered GROUP BY run, key, p WINDOW from_top AS (PARTITION BY run, key ORDER BY p DESC)
), areas AS (
    SELECT run, key, sum(yes) AS all_yes, sum(yes_cases) AS all_yes_cases,
        sum(yes) FILTER (p >= 0) AS scored_yes, sum(no) FILTER (p >= 0) AS scored_no,
        least(sum(yes_cases) FILTER (p >= 0), sum(no_cases) FILTER (p >= 0)) AS fewest,
        ratio(sum(no * (yes_over - yes / 2)) FILTER (p >= 0), scored_yes * scored_no) AS roc,
        ratio(sum(yes * yes_over / (yes_over + no_over)), all_yes) AS pr
    FROM by_score GROUP BY run, key HAVING max(p) >= 0
), moves AS (
    SELECT *, yes_over / (yes_over + no_over) AS hit_rate,
        sum(yes * no_over / (yes_over + no_over) ** 2) OVER from_bottom AS lifts,
        sum(yes * yes_over / (yes_over + no_over) ** 2) OVER from_bottom AS lowers
    FROM by_score JOIN areas USING (run, key) WINDOW from_bottom AS (PARTITION BY run, key ORDER BY p)
)
SELECT * EXCLUDE (p) FROM (
    SELECT run, key, unit, p, 1 AS decided, cases, 0 AS lowest, 1 AS highest, unnest([
        {'measure': 'auc', 'value': roc, 'influence': CASE WHEN is_yes
            THEN (1 - (no_over - no / 2) / scored_no - roc) / scored_yes
            ELSE ((yes_over - yes / 2) / scored_yes - roc) / scored_no END,
         'low_step': 1 / fewest, 'high_step': 1 / fewest},
        {'measure': 'pr_auc', 'value': pr,
         'influence': CASE WHEN is_yes THEN hit_rate - pr + lifts ELSE -lowers END / all_yes,
         'low_step': 1 / all_yes_cases, 'high_step': 1 / all_yes_cases}], max_depth := 2)
    FROM answered JOIN moves USING (run, key, p)
) WHERE value IS NOT NULL AND (p >= 0 OR measure = 'pr_auc');

-- Every measure above, from rows of `_weighted` and of `_scored_nouls`.
CREATE MACRO _classifier_estimates(weighted, scored) AS TABLE
WITH tallied AS MATERIALIZED (FROM _cells(weighted)),
by_option AS MATERIALIZED (FROM _option_cells('tallied')), influences AS (
    FROM _label_means('by_option')
    UNION ALL BY NAME FROM _level_measures('tallied')
    UNION ALL BY NAME FROM _rank_measures(scored)
), by_first_label AS (
    SELECT run, key, first_label, sum(decided) AS labelled FROM tallied WHERE kind <> 'field' GROUP BY ALL
)
FROM _label_rates('by_option')
UNION ALL BY NAME FROM _micro_f1('by_option')
UNION ALL BY NAME FROM _by_influence('influences')
UNION ALL BY NAME
SELECT run, key, 'commonest_label_accuracy' AS measure,
    first(first_label ORDER BY labelled DESC, first_label) AS label, sum(labelled)::BIGINT AS n,
    max(labelled) / sum(labelled) AS value
FROM by_first_label GROUP BY run, key;
