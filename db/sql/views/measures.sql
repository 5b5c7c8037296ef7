-- The labelled, undisputed decisions of Nouls, with their `p_yes`. The semi join spares a study
-- that answered no Noul the reading of its evidence.
CREATE VIEW _scored_nouls AS
SELECT * FROM (
    SELECT run, study, arm, case_id, unnest(answers, max_depth := 2), unnest(evidence).p_yes AS p_yes
    FROM _standing_decisions SEMI JOIN (
        FROM (SELECT run, study, unnest(answers).kind AS kind FROM _decisions) WHERE kind = 'noul'
    ) USING (run, study)
    WHERE NOT judge
) JOIN _labelled_cases USING (run, study, case_id, question)
WHERE kind = 'noul' AND NOT disputed;

-- One row per arm, question, label set, split, cohort and measure of a classifier, and for the first
-- three measures per label. Each is what scikit-learn gives for the same decisions. An error is a
-- wrong answer: it lowers recall, ranks last in `pr_auc`, and is the farthest level of a Score.
--   measure: precision, recall or f1, of one label; macro_f1, balanced_accuracy or commonest_label_accuracy; for a multi, whose labels are its options, micro_f1; for a Noul, auc or pr_auc (average precision); for a Score, mean_absolute_error (in levels) or weighted_kappa (quadratic).
--   label: The label that is measured, or the commonest one. NULL for the other measures.
--   n: The decisions that it counts.
--   value: The measure. One that cannot be measured has no row.
--   ci_low, ci_high: Its 95% interval. NULL for commonest_label_accuracy, which is only a yardstick.
CREATE VIEW classifier_scores AS
WITH graded AS (
    SELECT *, struct_pack(study, arm, question, label_set, split, cohort) AS key
    FROM _weighted WHERE NOT disputed
), ranked AS (
    SELECT *, struct_pack(study, arm, question, label_set, split, cohort) AS key FROM _scored_nouls
), estimated AS (FROM _classifier_estimates('graded', 'ranked'))
SELECT run, unnest(key), measure, label, n, value, ci_low, ci_high FROM _with_intervals('estimated');

-- One row per arm, question, label set, split and label. An error lowers recall.
-- `classifier_scores` has the same for each cohort.
--   n: Decisions on cases with this label.
--   answered: Decisions that gave this label as their answer.
--   correct: Those that were right.
--   precision: correct / answered. NULL if the arm never gave it.
--   recall: correct / n. NULL if no case has it.
--   f1: The harmonic mean of the two.
--   precision_low, precision_high, recall_low, recall_high, f1_low, f1_high: Their 95% intervals.
CREATE VIEW label_scores AS
WITH graded AS (
    SELECT *, struct_pack(study, arm, question, label_set, split) AS key FROM _weighted WHERE NOT disputed
), tallied AS (FROM _cells('graded')), by_option AS (FROM _option_cells('tallied')),
estimated AS (FROM _label_rates('by_option')), by_label AS (
    SELECT run, unnest(key), label, p, r, f FROM (
        SELECT run, key, label, any_value(m) FILTER (measure = 'precision') AS p,
            any_value(m) FILTER (measure = 'recall') AS r, any_value(m) FILTER (measure = 'f1') AS f
        FROM (SELECT *, struct_pack(n, value, ci_low, ci_high) AS m FROM _with_intervals('estimated'))
        GROUP BY run, key, label
    )
)
SELECT run, study, arm, question, label_set, split, label, coalesce(r.n, 0) AS n,
    coalesce(p.n, 0) AS answered, coalesce(r.n + p.n - f.n, 0) AS correct, p.value AS "precision",
    r.value AS recall, f.value AS f1, p.ci_low AS precision_low, p.ci_high AS precision_high,
    r.ci_low AS recall_low, r.ci_high AS recall_high, f.ci_low AS f1_low, f.ci_high AS f1_high, cohorts
FROM by_label LEFT JOIN _split_cohorts USING (run, study, split);

CREATE MACRO _noul_scores(source) AS TABLE
WITH keyed AS MATERIALIZED (
    SELECT *, struct_pack(study, arm, question, label_set, split) AS key
    FROM query_table(source) WHERE kind = 'noul'
), by_unit AS (
    SELECT run, key, count(*) AS decided, count(*) FILTER (label = 'yes') AS labelled,
        count(p_yes) AS scored, sum((p_yes - (label = 'yes')::INTEGER) ** 2) AS squared_error,
        count(*) FILTER (answer = 'yes') AS flagged,
        count(DISTINCT case_id) FILTER (answer = 'yes') AS flagged_cases,
        count(*) FILTER (answer = 'yes' AND label = 'yes') AS caught
    FROM keyed GROUP BY run, key, _unit(case_group, case_id)
), counted AS (
    SELECT run, key, sum(decided)::BIGINT AS n, sum(labelled) / sum(decided) AS base_rate,
        sum(u.scored)::BIGINT AS scored, ratio(sum(squared_error), sum(u.scored)) AS brier,
        sum(u.flagged)::BIGINT AS flagged, ratio(sum(caught), sum(u.flagged)) AS "precision",
        ratio(sum(caught), sum(labelled)) AS recall, _rate(caught, u.flagged, sum(flagged_cases)) AS estimate
    FROM by_unit u GROUP BY run, key
), influences AS (FROM _rank_measures('keyed')), estimated AS (
    FROM _by_influence('influences')
    UNION ALL BY NAME
    SELECT run, key, 'precision' AS measure, "precision" AS value, 0 AS lowest, 1 AS highest, estimate
    FROM counted
), intervals AS (
    SELECT run, key, any_value(m) FILTER (measure = 'precision') AS p,
        any_value(m) FILTER (measure = 'auc') AS roc, any_value(m) FILTER (measure = 'pr_auc') AS pr
    FROM (SELECT *, struct_pack(value, ci_low, ci_high) AS m FROM _with_intervals('estimated'))
    GROUP BY run, key
)
SELECT run, unnest(key), n, base_rate, scored, roc.value AS auc, brier, flagged, "precision", recall,
    p.ci_low, p.ci_high, roc.ci_low AS auc_low, roc.ci_high AS auc_high, pr.value AS pr_auc,
    pr.ci_low AS pr_auc_low, pr.ci_high AS pr_auc_high
FROM counted JOIN intervals USING (run, key);

-- One row per arm, Noul question, label set and split.
--   n: Decisions, errors included.
--   base_rate: The share whose label is yes, which is the precision of flagging everything.
--   scored: Decisions with a `p_yes`, which `auc` and `brier` count.
--   auc: The area under the ROC curve of `p_yes`. Chance is 0.5.
--   brier: The mean squared gap between `p_yes` and 1 for yes or 0 for no.
--   flagged: Decisions whose answer is yes.
--   precision: The share of those whose label is yes.
--   recall: The share of the decisions labelled yes that were flagged.
--   ci_low, ci_high: The 95% interval of the precision.
--   pr_auc: The area under the precision-recall curve (average precision), with errors ranked last. Chance is the base rate.
--   auc_low, auc_high, pr_auc_low, pr_auc_high: The 95% intervals of the two areas.
CREATE VIEW noul_scores AS
WITH scored AS (FROM _scored_nouls)
SELECT s.*, cohorts FROM _noul_scores('scored') s LEFT JOIN _split_cohorts USING (run, study, split);
