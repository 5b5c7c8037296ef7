-- Each study's latest plan. A person who joins the models adds an arm, and leaves their plan alone.
CREATE VIEW _study_plans AS
SELECT unnest(arg_max(s, (arms[1].kind IS DISTINCT FROM 'person', recorded_at)))
FROM _studies s GROUP BY run, study;

-- One row per question of a study.
--   options: Its labels, in order. NULL where they are open.
--   review: The labels that mean "send this to a person".
CREATE VIEW study_questions AS
SELECT run, study, q.question, q.kind, q.options, q.review
FROM (SELECT run, study, unnest(questions) AS q FROM _study_plans);

-- One row per arm of a study.
--   kind: model, python, keywords, classifier, minilm, imported and so on.
--   judge: Whether its answers are a label set, and not themselves scored.
--   questions: The questions that it answers. NULL means all of them.
--   hashes: A hash each of its question, state, policy and any training file, to show what two runs held fixed.
--   spec: Its table in the study file.
--   repeats: How many times it is to decide each case.
--   cases_hash: A hash of the cases and their labels.
CREATE VIEW study_arms AS
SELECT run, study, a.arm, arg_max(a.kind, recorded_at) AS kind,
    arg_max(a.model, recorded_at) AS model, bool_or(coalesce(a.judge, false)) AS judge,
    arg_max(a.questions, recorded_at) AS questions,
    arg_max(a.hashes, recorded_at) AS hashes, arg_max(a.spec, recorded_at) AS spec,
    max(CASE WHEN a.judge THEN 1 ELSE repeats END) AS repeats,
    arg_max(cases_hash, recorded_at) AS cases_hash,
    coalesce(bool_or(list_contains(a.spec ->> '$.swap.*', 'truth')), false) AS saw_truth
FROM (SELECT run, study, recorded_at, repeats, cases_hash, unnest(arms) AS a FROM _studies)
GROUP BY run, study, a.arm;

-- One row per case that an arm has reached.
--   state_hash: A hash of the state, after redaction.
--   state: The state, after redaction. NULL in a sensitive study, and past 4,000 characters.
--   facts: The true values of intermediate facts.
--   extra: The columns that the study keeps for its own tables.
CREATE VIEW cases AS
SELECT run, study, case_id, split, cohort, slices, subtype, disputed, case_group, state_hash,
    state, facts, extra
FROM _cases;

-- Decisions that no later revision has replaced, the judges' included.
CREATE VIEW _standing_decisions AS
SELECT * FROM _decisions ANTI JOIN (
    SELECT run, study, arm, case_id, repeat, revision - 1 AS revision FROM _decisions
    WHERE revision > 0
) USING (run, study, arm, case_id, repeat, revision)
WHERE withdrawn IS NOT TRUE;

-- Every label that was added to a run. In a service's log, one in `gold` that nothing vouches for is
-- an outcome: release 0.1 put corrections there. Where a user chose `gold`, `picked` is `named`.
CREATE VIEW _given_labels AS
SELECT * EXCLUDE (is_log) REPLACE (
    if(is_log AND label_set = 'gold' AND picked IS NULL AND label IS NOT NULL, 'outcomes', label_set)
        AS label_set,
    nullif(picked, 'named') AS picked)
FROM _labels LEFT JOIN (
    SELECT DISTINCT run, study, true AS is_log FROM _studies WHERE purpose = 'log'
) USING (run, study);

-- What the people whose differences the set `settled` settles now say of each case.
--   agreed: Their label, if two or more give one and it is the same.
--   changed_at: When one of them last changed theirs.
CREATE VIEW _before_settling AS
WITH settlements AS (
    SELECT run, study, max(recorded_at) AS settled_at FROM _labels WHERE label_set = 'settled' GROUP BY ALL
), given AS (
    SELECT run, study, case_id, question, label_set, label, picked, recorded_at FROM _given_labels
    WHERE label_set NOT IN ('settled', 'outcomes')
    UNION ALL
    -- A person who is an arm takes an answer back with a row that has none.
    SELECT run, study, case_id, question, arm,
        answers[list_position([entry.question FOR entry IN answers], question)].answer, NULL, decided_at
    FROM (SELECT DISTINCT run, study, question FROM _labels WHERE label_set = 'settled')
    JOIN _decisions USING (run, study) WHERE by_person
), people AS (
    SELECT run, study, label_set FROM given JOIN settlements USING (run, study)
    WHERE recorded_at < settled_at GROUP BY ALL
), changes AS (
    FROM given SEMI JOIN people USING (run, study, label_set)
    QUALIFY label IS DISTINCT FROM lag(label) OVER (
        PARTITION BY run, study, case_id, question, label_set ORDER BY recorded_at)
), said AS (
    SELECT run, study, case_id, question, label_set, arg_max_null(label, recorded_at) AS label,
        min(picked) AS picked, max(recorded_at) AS changed_at
    FROM changes GROUP BY ALL
)
SELECT run, study, case_id, question, min(picked) AS picked, max(changed_at) AS changed_at,
    CASE WHEN count(label) > 1 AND min(label) = max(label) THEN min(label) END AS agreed
FROM said GROUP BY ALL;

-- The labels that were added to a run, as they now stand. A settled label lasts until one of the
-- people changes theirs, and is then what they agree on, if anything. What comes back as `outcomes`
-- is often mistakes alone, so it is a fair sample only when 99% of the cases have one.
CREATE VIEW _added_labels AS
WITH standing AS (
    FROM (
        SELECT run, study, case_id, question, label_set, arg_max_null(label, recorded_at) AS label,
            arg_max_null(picked, recorded_at) AS picked, max(recorded_at) AS recorded_at
        FROM (
            SELECT run, study, case_id, question, label_set, label, picked, recorded_at FROM _given_labels
            UNION ALL
            SELECT run, study, case_id, question, 'settled', agreed, picked, changed_at FROM _before_settling
        ) GROUP BY run, study, case_id, question, label_set
    ) WHERE label IS NOT NULL
), covered AS (
    SELECT run, study, question, count(*) >= 0.99 * max(size) AS is_complete
    FROM standing SEMI JOIN _cases USING (run, study, case_id)
    JOIN (SELECT run, study, count(*) AS size FROM _cases GROUP BY ALL) USING (run, study)
    WHERE label_set = 'outcomes' GROUP BY run, study, question
)
SELECT * EXCLUDE (is_complete) REPLACE (CASE
    WHEN label_set <> 'outcomes' THEN picked WHEN is_complete THEN 'all' ELSE 'outcome' END AS picked)
FROM standing LEFT JOIN covered USING (run, study, question);

-- One row per case, question and label set: the case file's labels, the judges' answers, and labels
-- that were added later.
--   picked: Why a person was given the case: random, all, doubtful, disagreement, suspect or review, or outcome for one that came back unasked. Only the first two are a fair sample.
--   also: Other answers that count as right.
--   judge: Whether the label is a judge arm's answer.
CREATE VIEW labels AS
SELECT run, study, case_id, l.question, l.label_set, l.label, l.also, false AS judge, NULL::VARCHAR AS picked
FROM (SELECT run, study, case_id, unnest(labels) AS l FROM _cases)
UNION ALL
SELECT run, study, case_id, a.question, arm, a.answer, NULL, true, NULL
FROM (SELECT run, study, case_id, arm, unnest(answers) AS a FROM _standing_decisions WHERE judge)
WHERE a.answer IS NOT NULL
UNION ALL
SELECT run, study, case_id, question, label_set, label, NULL, false, picked FROM _added_labels;

-- Each case with each of its labels that is scored.
CREATE VIEW _labelled_cases AS
SELECT run, study, case_id, split, cohort, slices, subtype, disputed, case_group, l.question,
    l.label_set, l.label, l.also
FROM (SELECT *, unnest(labels) AS l FROM _cases)
UNION ALL
SELECT run, study, case_id, split, cohort, slices, subtype, disputed, case_group, a.question, arm,
    a.answer, NULL
FROM _cases JOIN (
    SELECT run, study, case_id, arm, unnest(answers) AS a FROM _standing_decisions WHERE judge
) USING (run, study, case_id)
WHERE a.answer IS NOT NULL
UNION ALL
SELECT run, study, case_id, split, cohort, slices, subtype, disputed, case_group, question, label_set,
    label, NULL
FROM _cases JOIN _added_labels USING (run, study, case_id) WHERE picked IS DISTINCT FROM 'outcome';

-- One row per arm, case, repeat and question. The model is that of the stage that decided.
CREATE VIEW _decided AS
SELECT d.* EXCLUDE (e, model, served_model), e.probability, e.confidence, e.probabilities, e.p_yes,
    e.score, e.measures, e.measure, e.threshold, e.threshold_key, e.options, e.flags, e.details,
    CASE WHEN answer IS NOT NULL THEN coalesce(e.decided_by, arm) END AS decided_by,
    CASE WHEN e.decided_by IS NULL THEN d.model ELSE e.model END AS model,
    CASE WHEN e.decided_by IS NULL THEN d.served_model ELSE e.served_model END AS served_model
FROM (
    SELECT * EXCLUDE (answers, evidence), unnest(answers, max_depth := 2), unnest(evidence) AS e
    FROM _standing_decisions WHERE NOT judge
) d;

-- The labelled rows of `decisions`, with only the columns that are quick to read.
CREATE VIEW _graded AS
SELECT run, study, arm, case_id, repeat, question, kind, label_set, split, cohort, slices,
    subtype, disputed, case_group, answer, label,
    coalesce(answer = label OR list_contains(also, answer), false) AS correct,
    outcome, reason, served_model
FROM (
    SELECT run, study, arm, case_id, repeat, served_model, unnest(answers, max_depth := 2)
    FROM _standing_decisions WHERE NOT judge
) JOIN _labelled_cases USING (run, study, case_id, question);

-- One row per arm, case, repeat, question and label set. Time, tokens and cost are those of the
-- arm's whole decision, so they recur on each of its questions and label sets.
--   correct: Whether the answer is the label. False after an error. NULL with no label.
--   outcome: What the gate did: auto or review.
--   reason: Why review: review_chosen, under_threshold, no_measure, high_impact, error, timeout, invalid_reply, version_mismatch, or the arm's own reason.
--   probabilities: The whole distribution, as sent.
--   p_yes: The probability of yes, for a Noul.
--   score: The expected level, for a Score.
--   measures: Further measures by name, among them lowest_probability and lowest_confidence across the arm's steps and fields.
--   measure, threshold: What the gate compared, and with what.
--   threshold_key: The name of the threshold that applies.
--   options: The options in the order sent, when they were shuffled.
--   flags: Oddities of a usable answer.
--   details: Whatever the arm added.
--   facts: What each step found: {step: {field: value}}.
--   model, served_model: The models asked and the versions that answered, joined by + if several. For a policy, those of the stage that decided.
--   decided_by: The arm whose answer it is: for a policy, one of its stages.
--   calls, retries: The arm's asks, and its attempts after their first.
--   time_ms: The service time of the arm's calls, plus a person's time. With neither, the time that its code took.
--   total_ms: The same, with failed attempts, waits and backoffs.
--   cost_usd: What the arm is charged, a person's time included. NULL if unknown.
--   by_person, person_ms: Whether a person decided, and how long they took.
--   error, traceback: Why there is no answer.
--   revision: How many earlier outcomes --retry-errors has replaced.
--   decided_at: When the decision was recorded, in UTC.
CREATE VIEW decisions AS
SELECT run, study, arm, case_id, repeat, question, kind, label_set, split, cohort, slices,
    subtype, disputed, answer, label,
    CASE WHEN label IS NOT NULL
        THEN coalesce(answer = label OR list_contains(also, answer), false) END AS correct,
    probability, confidence, outcome, reason, probabilities, p_yes, score, measures,
    measure, threshold, threshold_key, options, flags, details, d.facts,
    study || '/' || case_id || '#' || repeat AS unit, model, served_model, calls, retries,
    time_ms, total_ms, input_tokens, output_tokens, cost_usd, by_person, person_ms, error,
    traceback, revision, decided_at, decided_by, policy_version
FROM _decided d
JOIN _cases USING (run, study, case_id)
LEFT JOIN labels USING (run, study, case_id, question);

-- The rows of `_graded`, each with its share of its case: 1 over the case's repeats. Only repeated
-- cases are grouped, which keeps a million single decisions quick and small. For the same reason
-- `unit` is NULL for a lone case that was decided once.
CREATE VIEW _weighted AS
SELECT *, 1 / coalesce(times, 1) AS weight,
    CASE WHEN case_group IS NOT NULL OR times > 1 THEN _unit(case_group, case_id) END AS unit
FROM _graded LEFT JOIN (
    SELECT run, study, arm, case_id, a.question, count(*) AS times FROM (
        SELECT run, study, arm, case_id, unnest(answers) AS a FROM _standing_decisions
        SEMI JOIN (FROM _decisions WHERE repeat > 1) USING (run, study, arm, case_id)
    ) GROUP BY ALL
) USING (run, study, arm, case_id, question);

-- The cohorts of each split, for the views whose rows pool them.
CREATE VIEW _split_cohorts AS
SELECT run, study, split, list(cohort ORDER BY cohort) AS cohorts
FROM (SELECT DISTINCT run, study, split, cohort FROM _cases) GROUP BY ALL;

-- One row per arm, question, label set, split, cohort and group, with disputed cases apart. The
-- cases that have no group share a row.
CREATE VIEW _group_scores AS
SELECT run, study, arm, question, label_set, split, cohort, case_group, disputed, count(*) AS n,
    count(*) FILTER (correct) AS correct, count(*) - count(answer) AS errors,
    round(fsum(weight))::BIGINT AS cases, fsum(weight * correct::INTEGER) AS passed
FROM _weighted GROUP BY run, study, arm, question, label_set, split, cohort, case_group, disputed;

-- An aggregate over such rows: the accuracy and its interval. Unnest it with `max_depth := 2`: inside
-- a list it is computed once, and not once for each field.
CREATE MACRO _accuracy(passed, cases, case_group) AS list_transform(
    [{'accuracy': ratio(round(fsum(passed), 9), sum(cases)),
      'ends': _bounds(_rate(passed, cases, sum(cases), pooled := case_group IS NULL))}],
    lambda _a: {'accuracy': _a.accuracy, 'ci_low': _a.ends.ci_low, 'ci_high': _a.ends.ci_high});

-- An aggregate over such rows: the groups, and the cases that have none.
CREATE MACRO _units(cases, case_group) AS
    coalesce(sum(CASE WHEN case_group IS NULL THEN cases ELSE sign(cases) END), 0)::BIGINT;

-- One row per arm, question, label set and split. Disputed and unlabelled cases are left out.
-- `accuracy_by_cohort` keeps a split's cohorts apart.
--   n: Decisions, errors and timeouts included.
--   correct: Decisions whose answer is the label.
--   errors: Decisions with no answer.
--   cases: Distinct cases.
--   accuracy: The mean over cases of the share of repeats that were right.
--   disputed: Disputed cases, which no other column counts.
CREATE VIEW accuracy AS
WITH by_group AS (
    SELECT run, study, arm, question, label_set, split, case_group, list(cohort) AS cohorts,
        sum(n) FILTER (NOT disputed) AS n, sum(correct) FILTER (NOT disputed) AS correct,
        sum(errors) FILTER (NOT disputed) AS errors, sum(cases) FILTER (NOT disputed) AS cases,
        fsum(passed) FILTER (NOT disputed) AS passed, sum(cases) FILTER (disputed) AS disputed
    FROM _group_scores GROUP BY run, study, arm, question, label_set, split, case_group
), counted AS (
    SELECT run, study, arm, question, label_set, split, coalesce(sum(n), 0)::BIGINT AS n,
        coalesce(sum(correct), 0)::BIGINT AS correct, coalesce(sum(errors), 0)::BIGINT AS errors,
        coalesce(sum(g.cases), 0)::BIGINT AS cases,
        unnest(_accuracy(passed, g.cases, case_group), max_depth := 2),
        coalesce(sum(disputed), 0)::BIGINT AS disputed, _units(g.cases, case_group) AS units,
        list_sort(list_distinct(flatten(list(cohorts)))) AS cohorts
    FROM by_group g GROUP BY run, study, arm, question, label_set, split
)
SELECT c.* EXCLUDE (units, cohorts), coalesce(saw_truth, false) AS saw_truth, units, cohorts
FROM counted c LEFT JOIN study_arms USING (run, study, arm);
