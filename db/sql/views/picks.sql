-- One row per raw answer that an arm lists under `picks` in a decision's details. An arm that
-- applies gates of its own lists them, so that each is graded whether or not it cleared its gate.
--   fact: The name of the case's true fact that the pick is graded against.
--   answer: What the model picked, as text.
--   truth: The true fact, as text. NULL if the case has none of that name.
--   correct: Whether the two are the same, by `same_value`. NULL with no true fact.
--   threshold_key, threshold: The gate that applies to the pick, if one does.
--   acted: Whether the pick cleared every gate, and so took effect.
--   pick: The whole entry, with whatever else the arm added.
CREATE VIEW picks AS
WITH listed AS (
    SELECT run, study, arm, model, case_id, repeat, unnest(json_extract(e.details, '$.picks[*]')) AS pick
    FROM (
        SELECT run, study, arm, model, case_id, repeat, unnest(evidence) AS e
        FROM _standing_decisions WHERE NOT judge
    )
), paired AS (
    SELECT listed.*, split, cohort, case_group, disputed, (pick ->> 'fact') AS fact,
        coalesce(json_extract(pick, '$.answer'), 'null'::JSON) AS picked,
        json_extract(facts, '/' || replace(replace(fact, '~', '~0'), '/', '~1')) AS true_value
    FROM listed JOIN _cases USING (run, study, case_id)
)
SELECT run, study, arm, model, case_id, repeat, split, disputed, fact,
    coalesce((picked ->> '$'), 'null') AS answer,
    coalesce((true_value ->> '$'), true_value::VARCHAR) AS truth,
    same_value(picked, true_value, (pick ->> 'type')) AS correct,
    TRY_CAST((pick ->> 'probability') AS DOUBLE) AS probability,
    TRY_CAST((pick ->> 'confidence') AS DOUBLE) AS confidence,
    (pick ->> 'threshold_key') AS threshold_key,
    TRY_CAST((pick ->> 'threshold') AS DOUBLE) AS threshold,
    coalesce(TRY_CAST((pick ->> 'acted') AS BOOLEAN), false) AS acted, pick, cohort, case_group
FROM paired;
