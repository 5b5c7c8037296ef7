-- Each study's limits, by their place in its file.
CREATE VIEW _limits AS
SELECT run, study, unnest(limits) AS l, generate_subscripts(limits, 1) AS limit_number FROM _study_plans;

-- A table's rows, once for each limit on one of the `measures` that covers them, with a `key`.
CREATE MACRO _under_limits(source, measures) AS TABLE
SELECT s.*, l.measure AS limited, struct_pack(study, arm, question, label_set, split, cohort, limit_number) AS key
FROM (FROM _limits WHERE list_contains(measures, l.measure)) JOIN query_table(source) s USING (run, study)
WHERE (len(l.arms) = 0 OR list_contains(l.arms, arm)) AND (l.slice IS NULL OR list_contains(slices, l.slice));

-- The measures that limits take from `classifier_scores`.
CREATE MACRO _classifier_measures() AS ['precision', 'recall', 'f1', 'macro_f1', 'micro_f1', 'balanced_accuracy',
    'commonest_label_accuracy', 'pr_auc', 'mean_absolute_error', 'weighted_kappa'];

-- The estimate of each limited rate of the sheet, and of each limited measure of a classifier.
CREATE MACRO _limit_estimates() AS TABLE
WITH gated AS (FROM _sheet_decisions), graded AS (FROM _weighted WHERE NOT disputed),
scored AS (FROM _scored_nouls), counted_in AS (
    SELECT run, key, limited, case_id, case_group, repeats,
        CASE limited
            WHEN 'false_auto_rate' THEN auto WHEN 'high_confidence_error_rate' THEN valid
            WHEN 'out_of_scope_miss_rate' THEN subtype = 'out_of_scope'
            WHEN 'high_impact_miss_rate' THEN subtype = 'high_impact'
            WHEN 'ambiguous_miss_rate' THEN subtype = 'ambiguous' ELSE true END AS counts,
        CASE limited
            WHEN 'accuracy' THEN correct WHEN 'review_rate' THEN NOT auto
            WHEN 'false_auto_rate' THEN NOT correct WHEN 'false_auto_of_n' THEN auto AND NOT correct
            WHEN 'high_confidence_error_rate' THEN sure_and_wrong
            WHEN 'error_rate' THEN reason IN ('timeout', 'error', 'invalid_reply', 'version_mismatch')
            ELSE auto END AS hit
    FROM _under_limits('gated', ['accuracy', 'auto_rate', 'review_rate', 'false_auto_rate',
        'false_auto_of_n', 'out_of_scope_miss_rate', 'high_impact_miss_rate', 'ambiguous_miss_rate',
        'high_confidence_error_rate', 'error_rate'])
), by_unit AS (
    SELECT run, key, limited, repeats,
        CASE WHEN case_group IS NOT NULL OR repeats > 1 THEN _unit(case_group, case_id) END AS unit,
        count(*) AS size, count(*) FILTER (hit) AS hits
    FROM counted_in WHERE counts GROUP BY ALL
), limited_graded AS (FROM _under_limits('graded', _classifier_measures())),
limited_scored AS (FROM _under_limits('scored', ['pr_auc']))
FROM _classifier_estimates('limited_graded', 'limited_scored')
UNION ALL BY NAME
-- Repeats add no cases, so they do not narrow the interval.
SELECT run, key, limited AS measure, sum(hits) / sum(size) AS value, 0 AS lowest, 1 AS highest,
    _rate(hits, size, sum(size) // repeats, pooled := unit IS NULL) AS estimate
FROM by_unit GROUP BY run, key, limited, repeats;

-- One row per declared limit and each row of the sheet that it covers. A limit on precision, recall
-- or f1 that names no label has a row for each.
--   limit_number: The limit's place in the study file, from 1.
--   slice: NULL for the whole cohort.
--   measure: The column of `sheet`, or the measure of `classifier_scores`, that is limited.
--   minimum, maximum: The limit. One of the two is NULL.
--   value: The measure. NULL if it cannot be measured.
--   n: Its denominator.
--   bound: For a limit with `bound = true`, the end of the 95% interval that is tested.
--   status: pass, miss, not_measured or unfinished. Only the first is a pass. A bound that too few cases leave open is a miss.
--   label: The label whose precision, recall or f1 is limited.
--   on_bound: Whether the limit has `bound = true`.
--   ci_low, ci_high: The measure's 95% interval, whether or not the limit tests it. NULL where there is none.
CREATE VIEW verdicts AS
WITH figures AS MATERIALIZED (
    SELECT * FROM sheet
), subjects AS (
    SELECT run, study, arm, split, sum(not_attempted) > 0 AS unfinished FROM figures GROUP BY ALL
), covered AS (
    SELECT d.run, d.study, a.arm, coalesce(s.question, l.question) AS question,
        coalesce(s.label_set, l.label_set) AS label_set, a.split,
        coalesce(s.cohort, l.cohort) AS cohort, l, limit_number, unfinished, p95_low_ms, p95_high_ms,
        CASE l.measure
            WHEN 'accuracy' THEN accuracy WHEN 'auto_rate' THEN auto_rate
            WHEN 'review_rate' THEN review_rate WHEN 'false_auto_rate' THEN false_auto_rate
            WHEN 'false_auto_of_n' THEN false_auto_of_n
            WHEN 'out_of_scope_miss_rate' THEN out_of_scope_miss_rate
            WHEN 'high_impact_miss_rate' THEN high_impact_miss_rate
            WHEN 'ambiguous_miss_rate' THEN ambiguous_miss_rate
            WHEN 'high_confidence_error_rate' THEN high_confidence_error_rate
            WHEN 'error_rate' THEN error_rate WHEN 'p95_ms' THEN p95_ms
            WHEN 'cost_per_1000_usd' THEN cost_per_1000_usd END AS sheet_value,
        CASE l.measure
            WHEN 'false_auto_rate' THEN auto WHEN 'out_of_scope_miss_rate' THEN out_of_scope
            WHEN 'high_impact_miss_rate' THEN high_impact WHEN 'ambiguous_miss_rate' THEN ambiguous
            WHEN 'high_confidence_error_rate' THEN valid WHEN 'p95_ms' THEN timed
            ELSE s.n END AS sheet_n
    FROM _limits d
    JOIN subjects a ON a.run = d.run AND a.study = d.study
        AND (len(l.arms) = 0 OR list_contains(l.arms, a.arm))
    LEFT JOIN figures s ON s.run = a.run AND s.study = a.study AND s.arm = a.arm
        AND s.split = a.split AND s.slice IS NOT DISTINCT FROM l.slice
        AND s.cohort = coalesce(l.cohort, s.cohort) AND s.question = coalesce(l.question, s.question)
        AND (l.label_set IS NULL OR s.label_set = l.label_set)
), estimated AS (FROM _limit_estimates()), intervals AS (
    SELECT run, unnest(key), * EXCLUDE (run, key) FROM _with_intervals('estimated')
), measured AS (
    SELECT c.*, list_contains(_classifier_measures(), l.measure) AS of_classifier,
        CASE WHEN of_classifier THEN i.value ELSE sheet_value END AS measured_value,
        coalesce(CASE WHEN of_classifier THEN i.n ELSE sheet_n END, 0) AS n,
        coalesce(i.label, l.label) AS label,
        CASE WHEN l.measure = 'p95_ms' THEN p95_low_ms WHEN measured_value IS NOT NULL THEN i.ci_low END AS low,
        CASE WHEN l.measure = 'p95_ms' THEN p95_high_ms WHEN measured_value IS NOT NULL THEN i.ci_high END AS high,
        CASE WHEN l.bound IS NOT TRUE THEN measured_value WHEN l.maximum IS NULL THEN low ELSE high END AS tested
    FROM covered c LEFT JOIN intervals i
        ON (i.run, i.study, i.arm, i.question, i.label_set, i.split, i.cohort, i.limit_number, i.measure)
            = (c.run, c.study, c.arm, c.question, c.label_set, c.split, c.cohort, c.limit_number, l.measure)
        AND (l.label IS NULL OR i.label = l.label)
)
SELECT run, study, arm, question, label_set, split, cohort, l.slice, limit_number, l.measure, l.minimum,
    l.maximum, measured_value AS value, n, CASE WHEN l.bound THEN tested END AS bound,
    CASE WHEN unfinished THEN 'unfinished' WHEN measured_value IS NULL THEN 'not_measured'
        WHEN tested <= l.maximum OR tested >= l.minimum THEN 'pass' ELSE 'miss' END AS status,
    label, coalesce(l.bound, false) AS on_bound, low AS ci_low, high AS ci_high
FROM measured;
