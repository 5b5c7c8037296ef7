-- One row per two arms, question, label set, split and cohort, on the cases that both attempted.
-- The test is `paired_test`: of each case's share of right repeats, with groups counted as one.
--   arm_a, arm_b: The two arms, in alphabetical order.
--   both_right, only_a, only_b, neither: Cases, by which arms got more than half of their repeats right. With repeats or groups, the test does not rest on these.
--   p_value: Two-sided, against equal accuracy. It is McNemar's exact test at one repeat with no groups. NULL if the arms share no case.
--   p_holm: The p-value with Holm's correction for all the pairs of this question, label set, split and cohort.
--   unmatched: Cases that only one of the two attempted.
--   cases: Cases that both attempted.
--   accuracy_a, accuracy_b: Each arm's accuracy on them.
--   difference: accuracy_a - accuracy_b.
--   ci_low, ci_high: The 95% interval of the difference. It leaves out 0 exactly when p_value is under 0.05.
CREATE VIEW comparisons AS
WITH patterns AS (
    -- Most cases share their pattern of results with many others, so pairs are formed of patterns.
    SELECT run, study, question, label_set, split, cohort, case_group, pattern, count(*) AS size FROM (
        SELECT run, study, question, label_set, split, cohort, case_group,
            list_sort(list(correct::INTEGER || arm)) AS pattern
        FROM _graded WHERE NOT disputed
        GROUP BY run, study, question, label_set, split, cohort, case_group, case_id
    ) GROUP BY ALL
), results AS MATERIALIZED (
    SELECT run, study, question, label_set, split, cohort, case_group, size,
        map(list(arm), list(share)) AS shares
    FROM (
        SELECT * EXCLUDE (result), result[2:] AS arm, avg(result[1]::INTEGER) AS share
        FROM (SELECT *, unnest(pattern) AS result FROM patterns) GROUP BY ALL
    ) GROUP BY run, study, question, label_set, split, cohort, case_group, pattern, size
), arms AS (
    SELECT DISTINCT run, study, question, label_set, split, cohort, unnest(map_keys(shares)) AS arm
    FROM results
), seen AS (
    SELECT run, study, question, label_set, split, cohort, a.arm AS arm_a, b.arm AS arm_b, case_group,
        size, shares[a.arm] AS share_a, shares[b.arm] AS share_b, share_a - share_b AS gap
    FROM arms a JOIN arms b USING (run, study, question, label_set, split, cohort)
    JOIN results USING (run, study, question, label_set, split, cohort)
    WHERE a.arm < b.arm
), units AS (
    -- A row is one group, or all the lone cases with one gap.
    SELECT run, study, question, label_set, split, cohort, arm_a, arm_b,
        sum(size) FILTER (share_a > 0.5 AND share_b > 0.5) AS both_right,
        sum(size) FILTER (share_a > 0.5 AND share_b <= 0.5) AS only_a,
        sum(size) FILTER (share_a <= 0.5 AND share_b > 0.5) AS only_b,
        sum(size) FILTER ((share_a IS NULL) <> (share_b IS NULL)) AS unmatched,
        sum(size) FILTER (gap IS NOT NULL) AS shared,
        fsum(size * share_a) FILTER (gap IS NOT NULL) AS hits_a,
        fsum(size * share_b) FILTER (gap IS NOT NULL) AS hits_b,
        CASE WHEN case_group IS NULL THEN shared ELSE 1 END AS times,
        {'gain': round(fsum(size * gap) / times, 12), 'size': shared / times, 'times': times} AS unit
    FROM seen GROUP BY run, study, question, label_set, split, cohort, arm_a, arm_b, case_group,
        CASE WHEN case_group IS NULL THEN gap END
), tested AS (
    SELECT run, study, question, label_set, split, cohort, arm_a, arm_b,
        coalesce(sum(both_right), 0)::BIGINT AS both_right, coalesce(sum(only_a), 0)::BIGINT AS only_a,
        coalesce(sum(only_b), 0)::BIGINT AS only_b, coalesce(sum(unmatched), 0)::BIGINT AS unmatched,
        coalesce(sum(shared), 0)::BIGINT AS cases, fsum(hits_a) / sum(shared) AS accuracy_a,
        fsum(hits_b) / sum(shared) AS accuracy_b, _paired_test(list(unit) FILTER (shared > 0)) AS test
    FROM units GROUP BY run, study, question, label_set, split, cohort, arm_a, arm_b
), scaled AS (
    SELECT *, test.p_value AS p_value, test.p_value
        * (count(test.p_value) OVER family - rank() OVER (family ORDER BY test.p_value) + 1) AS scaled_p
    FROM tested WINDOW family AS (PARTITION BY run, study, question, label_set, split, cohort)
)
SELECT run, study, question, label_set, split, arm_a, arm_b, both_right, only_a, only_b,
    cases - both_right - only_a - only_b AS neither, p_value,
    CASE WHEN p_value IS NOT NULL THEN least(1, max(scaled_p) OVER (
        PARTITION BY run, study, question, label_set, split, cohort ORDER BY p_value)) END AS p_holm,
    unmatched, cohort, cases, accuracy_a, accuracy_b, test.difference, test.ci_low, test.ci_high
FROM scaled;
