-- Whether a route passes over an answer at any threshold. A person's answer is one that stands.
CREATE MACRO _held(answer, reason) AS
    answer IS NULL OR coalesce(reason NOT IN ('under_threshold', 'no_measure', 'person'), false);

-- The labelled, undisputed decisions, with what thresholds and routes need.
--   held: Whether the gate sends it to review at any threshold.
CREATE VIEW _scored AS
SELECT run, study, arm, case_id, repeat, question, kind, label_set, split, cohort, slices, case_group,
    answer, label, coalesce(answer = label OR list_contains(also, answer), false) AS correct,
    _held(answer, reason) AS held,
    e.probability, e.confidence, e.p_yes, e.measures, time_ms, cost_usd,
    coalesce(by_person, false) OR arm ILIKE 'person' AS by_person,
    if(by_person OR arm ILIKE 'person', coalesce(person_ms, time_ms), 0) AS person_ms
FROM (
    SELECT run, study, arm, case_id, repeat, time_ms, cost_usd, by_person, person_ms,
        unnest(answers, max_depth := 2), unnest(evidence) AS e
    FROM _standing_decisions WHERE NOT judge
) JOIN _labelled_cases USING (run, study, case_id, question)
WHERE NOT disputed;

CREATE MACRO _measure(name, confidence, probability, measures) AS
    CASE name WHEN 'confidence' THEN confidence WHEN 'probability' THEN probability
        ELSE measures[name] END;

-- The private macros below take the name of a table, so that a command can read the store once.
-- Its rows are those of `_scored`, with a `measure` and that measure's `value`.
CREATE MACRO _coverage(source, thresholds) AS TABLE
WITH placed AS (
    SELECT run, study, arm, question, label_set, split, measure, case_id, case_group, correct, held,
        CASE WHEN answer IS NOT NULL
            THEN list_max(list_filter(thresholds::DOUBLE[], lambda _t: _t <= value)) END AS cleared
    FROM query_table(source) s
), tallies AS (
    -- Lone cases that were decided once share a row. A case is counted with its surest decision.
    SELECT run, study, arm, question, label_set, split, measure, unit, correct, held, cleared,
        count(*) AS decided, count(*) FILTER (is_surest) AS reached
    FROM (
        SELECT *, row_number() OVER (of_case ORDER BY cleared DESC NULLS LAST) = 1 AS is_surest,
            CASE WHEN case_group IS NOT NULL OR count(*) OVER of_case > 1
                THEN _unit(case_group, case_id) END AS unit
        FROM placed WINDOW of_case AS (PARTITION BY run, study, arm, question, label_set, measure, case_id)
    ) GROUP BY ALL
), by_unit AS (
    SELECT run, study, arm, question, label_set, split, measure, threshold, unit,
        coalesce(sum(decided) FILTER (cleared >= threshold), 0) AS accepted,
        coalesce(sum(decided) FILTER (cleared >= threshold AND t.correct), 0) AS correct,
        sum(decided) AS n, sum(reached) AS cases,
        coalesce(sum(reached) FILTER (cleared >= threshold), 0) AS accepted_cases,
        coalesce(sum(decided) FILTER (cleared >= threshold AND NOT held), 0) AS auto,
        coalesce(sum(decided) FILTER (cleared >= threshold AND NOT (held OR t.correct)), 0) AS false_auto
    FROM (SELECT *, unnest(list_distinct(thresholds::DOUBLE[])) AS threshold FROM tallies) t
    GROUP BY ALL
), counted AS (
    SELECT run, study, arm, question, label_set, split, measure, threshold,
        sum(u.accepted)::BIGINT AS accepted, sum(u.correct)::BIGINT AS correct, sum(u.n)::BIGINT AS n,
        sum(u.cases)::BIGINT AS cases, sum(u.accepted_cases)::BIGINT AS accepted_cases,
        sum(auto)::BIGINT AS auto, sum(false_auto)::BIGINT AS false_auto,
        unnest([list_transform(
            [_rate(u.accepted, u.n, sum(u.cases), pooled := unit IS NULL),
             _rate(u.correct, u.accepted, sum(u.accepted_cases), pooled := unit IS NULL)],
            lambda _estimate: _bounds(_estimate))]) AS ends
    FROM by_unit u GROUP BY run, study, arm, question, label_set, split, measure, threshold
)
SELECT * EXCLUDE (ends), accepted / n AS coverage, ends[1].ci_low AS coverage_low,
    ends[1].ci_high AS coverage_high, ratio(correct, accepted) AS accuracy, ends[2].ci_low AS ci_low,
    ends[2].ci_high AS ci_high
FROM counted;

-- `coverage` at each of a list of thresholds.
CREATE MACRO coverage_curve(run_name, arm_name, measure_name, thresholds) AS TABLE
WITH gated AS (
    SELECT s.run, study, s.arm, question, label_set, split, case_id, case_group, answer, correct,
        held, measure_name AS measure,
        _measure(measure_name, s.confidence, s.probability, s.measures) AS value
    FROM _scored s WHERE s.run = run_name AND s.arm = arm_name
)
SELECT c.*, cohorts FROM _coverage('gated', thresholds) c
LEFT JOIN _split_cohorts USING (run, study, split);

-- `coverage(run, arm, measure, threshold)`: what one threshold accepts, in one row per question,
-- label set and split. The measure is confidence, probability or a name in `decisions.measures`.
-- Intervals count groups and cases, not repeats.
--   accepted: Decisions with an answer whose measure is at or over the threshold.
--   correct: The accepted decisions that are right.
--   n: All labelled, undisputed decisions, errors included.
--   cases, accepted_cases: Distinct cases, in all and with an accepted decision.
--   auto, false_auto: Accepted decisions that no other part of the gate holds, and the wrong ones.
--   coverage, coverage_low, coverage_high: accepted / n, with its 95% interval.
--   accuracy, ci_low, ci_high: correct / accepted, with its 95% interval.
CREATE MACRO coverage(run_name, arm_name, measure_name, at_least) AS TABLE
FROM coverage_curve(run_name, arm_name, measure_name, [at_least]);

-- One row per decision and measure that it has.
CREATE VIEW _measured AS
SELECT * FROM (
    SELECT run, study, arm, question, label_set, split, cohort, case_id, case_group, correct,
        unnest(['confidence', 'probability'] || coalesce(map_keys(measures), [])) AS measure,
        unnest([confidence, probability] || coalesce(map_values(measures), [])) AS value
    FROM _scored WHERE answer IS NOT NULL
) WHERE value BETWEEN 0 AND 1;

CREATE MACRO _bin(value, bins) AS least(floor(value * bins + 1e-9), bins - 1)::INTEGER;

CREATE MACRO _bins(source, bins) AS TABLE
SELECT run, study, arm, question, label_set, split, measure, _bin(value, bins) AS bin, count(*) AS n,
    count(*) FILTER (correct) AS correct, avg(value) AS mean,
    sum((value - correct::INTEGER) ** 2) AS squared_error
FROM query_table(source) WHERE value BETWEEN 0 AND 1 GROUP BY ALL;

CREATE MACRO _reliability(source, bins) AS TABLE
WITH by_unit AS (
    SELECT run, study, arm, question, label_set, split, measure, _bin(value, bins) AS bin,
        _unit(case_group, case_id) AS unit, count(*) AS size, count(*) FILTER (correct) AS hits,
        greatest(1, count(DISTINCT case_id) FILTER (case_group IS NOT NULL)) AS unit_cases,
        fsum(value) AS total
    FROM query_table(source) WHERE value BETWEEN 0 AND 1 GROUP BY ALL
)
SELECT run, study, arm, question, label_set, split, measure, bin / bins AS low,
    (bin + 1) / bins AS high, sum(size)::BIGINT AS n, sum(hits)::BIGINT AS correct,
    sum(unit_cases)::BIGINT AS cases, fsum(total) / sum(size) AS mean, sum(hits) / sum(size) AS accuracy,
    unnest([_bounds(_rate(hits, size, sum(unit_cases)))], max_depth := 2)
FROM by_unit GROUP BY run, study, arm, question, label_set, split, measure, bin;

CREATE MACRO _calibration(source, bins) AS TABLE
SELECT run, study, arm, question, label_set, split, measure, sum(b.n)::BIGINT AS n,
    sum(b.mean * b.n) / sum(b.n) AS mean, sum(correct) / sum(b.n) AS accuracy,
    sum(abs(correct - b.mean * b.n)) / sum(b.n) AS calibration_error,
    sum(squared_error) / sum(b.n) AS brier
FROM _bins(source, bins) b GROUP BY run, study, arm, question, label_set, split, measure;

-- One row per arm, question, label set, split, measure and occupied bin, of five equal bins.
--   measure: confidence, probability, or a name in `decisions.measures`.
--   low, high: The bin's edges. It includes the lower one, and the top bin includes 1.
--   n: Answers in the bin.
--   correct, accuracy: Those that are right, and their share.
--   cases: Distinct cases.
--   mean: The mean of the measure.
CREATE VIEW reliability AS
WITH measured AS (FROM _measured)
SELECT m.*, cohorts FROM _reliability('measured', 5) m LEFT JOIN _split_cohorts USING (run, study, split);

-- One row per arm, question, label set, split and measure: the measure as a forecast that the
-- answer is right.
--   measure: confidence, probability, or a name in `decisions.measures`.
--   n: Answers that have the measure. An error has none.
--   mean: The mean of the measure.
--   accuracy: The share of those answers that are right.
--   calibration_error: The gap between accuracy and mean in each bin of `reliability`, weighted by n.
--   brier: The mean squared gap between the measure and 1 for right or 0 for wrong.
CREATE VIEW calibration AS
WITH measured AS (FROM _measured)
SELECT m.*, cohorts FROM _calibration('measured', 5) m LEFT JOIN _split_cohorts USING (run, study, split);

CREATE MACRO _rank_sum(truths) AS
    list_sum(list_transform(truths, lambda _truth, _rank: CASE WHEN _truth THEN _rank ELSE 0 END));

-- An aggregate: the area under the ROC curve of a score against a boolean. A tie counts as half.
-- Rows with a NULL are left out, and the result is NULL unless both classes occur.
CREATE MACRO auc(score, truth) AS ratio(
    (_rank_sum(list(truth ORDER BY score, truth) FILTER (score IS NOT NULL AND truth IS NOT NULL))
        + _rank_sum(list(truth ORDER BY score, truth DESC)
            FILTER (score IS NOT NULL AND truth IS NOT NULL))) / 2
        - count(score) FILTER (truth) * (count(score) FILTER (truth) + 1) / 2,
    count(score) FILTER (truth) * count(score) FILTER (NOT truth));

-- A run's cases in two seeded halves, `dev` and `test`, as `study, case_id, half`. The cases of a
-- group stay together.
CREATE MACRO halves(run_name, seed) AS TABLE
WITH grouped AS (
    SELECT c.study, c.case_id,
        md5_number(seed || coalesce('/group/' || c.case_group, '/case/' || c.case_id)) AS draw
    FROM _cases c WHERE c.run = run_name
)
SELECT study, case_id,
    CASE WHEN 2 * rank() OVER (PARTITION BY study ORDER BY draw) - 2
        < count(*) OVER (PARTITION BY study) - count(*) OVER (PARTITION BY study, draw) + 1
        THEN 'dev' ELSE 'test' END AS half
FROM grouped;

-- One row per threshold that `runner calibrate` chose from a run's answers, for each rule's
-- latest use.
--   model: The model that it was measured on, or the arm if it asked none.
--   threshold_key: The question or the named threshold.
--   measure: What it gates.
--   threshold: NULL if the rule gave none.
--   rule: max-error, margin, or override.
--   chosen_on, scored_on: The splits, or seeded halves. NULL `scored_on` means none was held out.
--   same_cases: Whether its only score is on the cases that it was chosen on.
--   reason: Why there is no threshold, or why the rule was overridden.
--   settings: The rule's options and evidence.
--   recorded_at: When it was chosen, in UTC.
CREATE VIEW chosen_thresholds AS
SELECT unnest(arg_max(t, recorded_at)) FROM _thresholds t
GROUP BY run, study, arm, threshold_key, measure, rule = 'max-error';
