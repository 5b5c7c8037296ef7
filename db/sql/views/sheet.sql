-- One row each time that a frozen test split was opened, resumes included.
--   opened_at: When, in UTC.
--   lock_hash: Identifies the lock that was in force.
--   arms: The arms that ran.
--   retries: The retries allowed to each call.
--   timeouts_s: Each declared model's timeout for one attempt, in seconds.
CREATE VIEW openings AS
SELECT run, study, recorded_at AS opened_at, lock_hash,
    list_transform(arms, lambda _a: _a['arm']) AS arms,
    (settings ->> 'retries')::INTEGER AS retries,
    map_from_entries(list_transform(json_keys(models), lambda _m: (
        _m, (models -> ('/' || replace(replace(_m, '~', '~0'), '/', '~1')) ->> 'timeout_s')::DOUBLE
    ))) AS timeouts_s
FROM (FROM _studies WHERE lock_hash IS NOT NULL) s
-- A run records its settings just after its studies' plans.
ASOF LEFT JOIN (SELECT run AS of_run, recorded_at AS set_at, settings, models FROM _runs)
    ON run = of_run AND recorded_at <= set_at;

-- One row per arm, case and question that a person has dealt with: the latest of `runner sheet`.
--   disposition: The label that the person settled on. NULL while it is pending.
--   minutes: The time that they spent.
CREATE VIEW dispositions AS
SELECT run, study, arm, case_id, question,
    arg_max_null(disposition, recorded_at) AS disposition, arg_max(minutes, recorded_at) AS minutes
FROM _dispositions GROUP BY run, study, arm, case_id, question;

-- The decisions that each arm has yet to make, for each cohort and each of its slices.
CREATE VIEW _sheet_plan AS
WITH planned AS (
    SELECT run, study, split, cohort, slice, sum(cases) AS cases,
        coalesce(sum(cases) FILTER (disputed), 0) AS disputed
    FROM (
        SELECT *, unnest(list_prepend(NULL, coalesce(slices, []))) AS slice
        FROM (SELECT run, study, unnest(strata, max_depth := 2) FROM _study_plans)
    ) GROUP BY run, study, split, cohort, slice
), attempted AS (
    SELECT run, study, arm, split, cohort, slice, sum(decided) AS decided
    FROM (
        SELECT *, unnest(list_prepend(NULL, coalesce(slices, []))) AS slice FROM (
            SELECT run, study, arm, split, cohort, slices, count(*) AS decided
            FROM _standing_decisions JOIN _cases USING (run, study, case_id)
            WHERE NOT disputed GROUP BY ALL
        )
    ) GROUP BY run, study, arm, split, cohort, slice
)
SELECT p.run, p.study, a.arm, a.questions, a.repeats, p.split, p.cohort, p.slice,
    p.disputed::BIGINT AS disputed, coalesce(t.decided, 0)::BIGINT AS attempted,
    greatest(0, (p.cases - p.disputed) * a.repeats - coalesce(t.decided, 0))::BIGINT AS not_attempted
FROM planned p JOIN study_arms a ON (a.run, a.study) = (p.run, p.study) AND NOT a.judge
LEFT JOIN attempted t ON t.run = p.run AND t.study = p.study AND t.arm = a.arm
    AND t.split = p.split AND t.cohort = p.cohort AND t.slice IS NOT DISTINCT FROM p.slice;

-- The labelled, undisputed decisions, with what the gate and the reviewers made of each.
CREATE VIEW _sheet_decisions AS
WITH graded AS (
    -- The view `decisions` would hold the cases in memory twice.
    SELECT *, coalesce(answer = label OR list_contains(also, answer), false) AS correct FROM (
        SELECT run, study, arm, case_id, retries, time_ms, total_ms, input_tokens, output_tokens,
            cost_usd, unnest(answers, max_depth := 2), unnest(evidence).confidence AS confidence
        FROM _standing_decisions WHERE NOT judge
    ) JOIN _labelled_cases USING (run, study, case_id, question)
    WHERE NOT disputed
)
SELECT run, study, arm, question, label_set, split, cohort, case_id, subtype, correct, reason,
    retries, time_ms, total_ms, input_tokens, output_tokens, cost_usd, confidence,
    outcome = 'auto' AS auto, answer IS NOT NULL AS valid,
    kind = 'choice' AND NOT correct AND NOT coalesce(list_contains(q.review, answer), false)
        AND answer IS NOT NULL AND confidence >= coalesce(high_confidence, 0.9) AS sure_and_wrong,
    kind = 'choice' AS is_choice, minutes / count_of_repeats AS minutes,
    disposition IS NOT NULL AS disposed,
    CASE WHEN outcome = 'auto' THEN NOT correct
        ELSE disposition <> label AND NOT (correct AND disposition = answer) END AS misresolved,
    slices, case_group, count_of_repeats AS repeats
FROM graded
LEFT JOIN (SELECT run, study, question, review FROM study_questions) q USING (run, study, question)
LEFT JOIN (SELECT run, study, high_confidence FROM _study_plans) USING (run, study)
LEFT JOIN (SELECT run, study, arm, repeats AS count_of_repeats FROM study_arms) USING (run, study, arm)
LEFT JOIN dispositions USING (run, study, arm, case_id, question);

CREATE VIEW _sheet_counts AS
SELECT run, study, arm, question, label_set, split, cohort, slice,
    count(*) AS n, count(*) FILTER (correct) AS correct, count(*) FILTER (auto) AS auto,
    count(*) FILTER (auto AND NOT correct) AS false_auto,
    count(*) FILTER (subtype = 'out_of_scope') AS out_of_scope,
    count(*) FILTER (subtype = 'out_of_scope' AND auto) AS out_of_scope_missed,
    count(*) FILTER (subtype = 'high_impact') AS high_impact,
    count(*) FILTER (subtype = 'high_impact' AND auto) AS high_impact_missed,
    count(*) FILTER (subtype = 'ambiguous') AS ambiguous,
    count(*) FILTER (subtype = 'ambiguous' AND auto) AS ambiguous_missed,
    count(*) FILTER (valid) AS valid,
    bool_or(is_choice AND confidence IS NOT NULL) AS has_confidence,
    count(*) FILTER (sure_and_wrong) AS sure_and_wrong,
    count(*) FILTER (sure_and_wrong AND auto) AS sure_and_wrong_auto,
    count(time_ms) FILTER (valid) AS timed,
    quantile_disc(time_ms, [0.5, 0.95]) FILTER (valid) AS percentiles,
    unnest([_p95_interval(list({'time': time_ms, 'unit': CASE WHEN case_group IS NOT NULL OR repeats > 1
        THEN hash(_unit(case_group, case_id)) END}) FILTER (valid AND time_ms IS NOT NULL))]) AS p95_ends,
    count(*) FILTER (reason = 'timeout') AS timeouts,
    count(*) FILTER (reason = 'error') AS errors,
    count(*) FILTER (reason = 'invalid_reply') AS invalid_replies,
    count(*) FILTER (reason = 'version_mismatch') AS version_mismatches,
    sum(retries)::BIGINT AS retries,
    avg(coalesce(total_ms, time_ms)) FILTER (NOT auto) AS review_delay_ms,
    sum(input_tokens)::BIGINT AS input_tokens, sum(output_tokens)::BIGINT AS output_tokens,
    sum(cost_usd) AS cost_usd, count(*) - count(cost_usd) AS missing_usage,
    sum(minutes) FILTER (NOT auto) AS reviewer_minutes,
    count(*) FILTER (NOT auto AND NOT disposed) AS pending,
    count(*) FILTER (misresolved) AS misresolved
FROM (SELECT *, unnest(list_prepend(NULL, coalesce(slices, []))) AS slice FROM _sheet_decisions)
GROUP BY run, study, arm, question, label_set, split, cohort, slice;

-- The result sheet: one row per arm, question, label set, split, cohort and slice.
-- Counts are of decisions, so a case counts once for each repeat. A rate of nothing is NULL.
--   slice: NULL for the whole cohort.
--   repeats: How many times the arm was to decide each case.
--   n: Attempted decisions on labelled, undisputed cases, errors and timeouts included.
--   disputed: Disputed cases, which no other column counts.
--   unlabelled: Attempted decisions on cases with no label in this set.
--   not_attempted: Decisions still to be made.
--   correct, accuracy: Answers that are the label, whatever the gate did, and their share of n.
--   auto, review: The gate's two outcomes, which sum to n.
--   auto_rate, review_rate: Their shares of n.
--   false_auto: Wrong answers that the gate let through.
--   false_auto_rate: false_auto / auto.
--   false_auto_of_n: false_auto / n.
--   out_of_scope, high_impact, ambiguous: Decisions on cases of that subtype.
--   out_of_scope_missed, high_impact_missed, ambiguous_missed: Those that the gate let through.
--   out_of_scope_miss_rate, high_impact_miss_rate, ambiguous_miss_rate: Their share of the subtype.
--   valid: Decisions with an answer.
--   high_confidence_errors: Wrong Choice answers, other than a review option, at or over the study's cutoff. NULL for an arm with no confidence.
--   high_confidence_errors_auto: Those that the gate let through.
--   high_confidence_error_rate: high_confidence_errors / valid.
--   timed, p50_ms, p95_ms: The valid decisions that have a time, and its nearest-rank percentiles.
--   timeouts, errors, invalid_replies, version_mismatches: Decisions sent to review for that reason.
--   error_rate: Those four together, as a share of n.
--   retries: Attempts after a call's first.
--   review_delay_ms: The mean time, failed attempts and waits included, before a case reached review.
--   input_tokens, output_tokens, cost_usd: The total of what is known, with cost at list price.
--   missing_usage: Decisions whose cost is unknown.
--   cost_per_1000_usd: The cost of 1,000 decisions. NULL if any cost is unknown.
--   reviewer_minutes: The minutes recorded in `dispositions` for the cases sent to review.
--   pending: Decisions sent to review that have no disposition yet.
--   resolution_errors, resolution_error_rate: Cases that ended wrong, automatically or after review, and their share of n. NULL while any is pending.
--   arm_bill_usd, arm_reviewer_minutes: The totals given to `runner sheet` for the whole arm, repeated on each of its rows.
CREATE VIEW sheet AS
WITH actuals AS (
    SELECT run, study, arm, arg_max(bill_usd, recorded_at) AS arm_bill_usd,
        arg_max(reviewer_minutes, recorded_at) AS arm_reviewer_minutes
    FROM _actuals GROUP BY run, study, arm
), grid AS (
    SELECT * FROM _sheet_plan JOIN (SELECT run, study, question FROM study_questions) USING (run, study)
    LEFT JOIN (SELECT DISTINCT run, study, question, label_set FROM labels) USING (run, study, question)
    LEFT JOIN actuals USING (run, study, arm)
    WHERE questions IS NULL OR list_contains(questions, question)
)
SELECT g.run, g.study, g.arm, g.question, g.label_set, g.split, g.cohort, g.slice, repeats,
    coalesce(c.n, 0) AS n, disputed, attempted - coalesce(c.n, 0) AS unlabelled, not_attempted,
    coalesce(c.correct, 0) AS correct, ratio(c.correct, c.n) AS accuracy,
    coalesce(c.auto, 0) AS auto, coalesce(c.n - c.auto, 0) AS review,
    ratio(c.auto, c.n) AS auto_rate, ratio(c.n - c.auto, c.n) AS review_rate,
    false_auto, ratio(false_auto, c.auto) AS false_auto_rate,
    ratio(false_auto, c.n) AS false_auto_of_n,
    out_of_scope, out_of_scope_missed,
    ratio(out_of_scope_missed, out_of_scope) AS out_of_scope_miss_rate,
    high_impact, high_impact_missed, ratio(high_impact_missed, high_impact) AS high_impact_miss_rate,
    ambiguous, ambiguous_missed, ratio(ambiguous_missed, ambiguous) AS ambiguous_miss_rate,
    valid, CASE WHEN has_confidence THEN sure_and_wrong END AS high_confidence_errors,
    CASE WHEN has_confidence THEN sure_and_wrong_auto END AS high_confidence_errors_auto,
    CASE WHEN has_confidence THEN ratio(sure_and_wrong, valid) END AS high_confidence_error_rate,
    timed, percentiles[1] AS p50_ms, percentiles[2] AS p95_ms,
    timeouts, errors, invalid_replies, version_mismatches,
    ratio(timeouts + errors + invalid_replies + version_mismatches, c.n) AS error_rate,
    retries, review_delay_ms, input_tokens, output_tokens, cost_usd, missing_usage,
    CASE WHEN missing_usage = 0 THEN 1000 * cost_usd / c.n END AS cost_per_1000_usd,
    reviewer_minutes, pending,
    CASE WHEN pending = 0 THEN misresolved END AS resolution_errors,
    CASE WHEN pending = 0 THEN ratio(misresolved, c.n) END AS resolution_error_rate,
    arm_bill_usd, arm_reviewer_minutes, p95_ends.low AS p95_low_ms, p95_ends.high AS p95_high_ms
FROM grid g LEFT JOIN _sheet_counts c
    ON c.run = g.run AND c.study = g.study AND c.arm = g.arm AND c.question = g.question
    AND c.label_set = g.label_set AND c.split = g.split AND c.cohort = g.cohort
    AND c.slice IS NOT DISTINCT FROM g.slice;
