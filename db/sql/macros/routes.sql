-- The one way to follow a route in SQL. Its rule is that of `Stage.settles` in policy/routes.py.
-- `stages` is a JSON list of {arms, threshold, measure, exceptions}. The source has a row for each arm and
-- `key`, with a `usual_measure` for a stage that names none. For each key that all the arms decided:
--   own: The row whose answer stands: that of the first stage to settle, or else of the last.
--   ending, settled: That stage's place, from 1, and whether it did settle.
--   cost_usd, time_ms, person_ms, met_a_person: Over the arms that were asked by then, each once.
CREATE MACRO _followed(source, stages) AS TABLE
WITH members AS (
    SELECT *, unnest(arms) AS arm FROM (
        SELECT unnest(listed, max_depth := 2), generate_subscripts(listed, 1) AS place FROM (
            SELECT from_json(stages, '[{"arms": "VARCHAR[]", "threshold": "DOUBLE", "measure": "VARCHAR",
                "exceptions": "MAP(VARCHAR, DOUBLE)"}]') AS listed))
), tried AS (
    SELECT key, place, any_value(arms[1]) AS first_arm, count(*) AS heard,
        min(answer) = max(answer) AND bool_and(NOT held AND (arm <> arms[1] OR needed IS NULL OR coalesce(
            _measure(coalesce(measure, usual_measure), confidence, probability, measures) >= needed, false)))
            AS settles
    FROM (SELECT *, coalesce(exceptions[answer], threshold) AS needed FROM query_table(source) JOIN members USING (arm))
    GROUP BY key, place
), ended AS (
    SELECT key, coalesce(min(place) FILTER (settles), max(place)) AS ending, count(*) FILTER (settles) > 0 AS settled,
        coalesce(arg_min(first_arm, place) FILTER (settles), arg_max(first_arm, place)) AS standing
    FROM tried GROUP BY key HAVING sum(heard) = (SELECT count(*) FROM members)
)
SELECT any_value(d) FILTER (d.arm = standing) AS own, ending, settled, known_sum(d.cost_usd) AS cost_usd,
    known_sum(d.time_ms) AS time_ms, known_sum(d.person_ms) AS person_ms, bool_or(d.by_person) AS met_a_person
FROM query_table(source) d JOIN ended e ON d.key = e.key
SEMI JOIN members m ON m.arm = d.arm AND m.place <= ending GROUP BY d.key, ending, settled;

-- A route's scored decisions, counted. An arm that decided each case once, as a person does, pairs
-- with every repeat of another.
CREATE MACRO _route_totals(run_name, arm_names, stages) AS TABLE
WITH paired AS (
    SELECT *, NULL::VARCHAR AS usual_measure,
        (study, case_id, question, label_set, unnest(range(repeat, last_paired + 1))) AS key
    FROM (
        SELECT *, if(repeat = max(repeat) OVER (PARTITION BY study, arm), max(repeat) OVER (PARTITION BY study), repeat)
            AS last_paired
        FROM _scored WHERE run = run_name AND list_contains(arm_names, arm)
    )
)
SELECT own.run, own.study, own.question, own.label_set, own.split, count(*) AS n,
    count(DISTINCT own.case_id) AS cases, count(*) FILTER (own.correct) AS correct,
    count(*) FILTER (NOT (own.correct OR own.held OR met_a_person)) AS unseen_misses,
    count(*) FILTER (own.held AND NOT own.by_person) AS unresolved,
    count(*) FILTER (ending > 1) AS handed_on,
    100 * known_sum(cost_usd) / count(*) AS cost_per_100_usd,
    known_sum(time_ms) / count(*) AS time_ms,
    known_sum(person_ms) / 600 / count(*) AS person_minutes_per_100
FROM _followed('paired', stages) GROUP BY own.run, own.study, own.question, own.label_set, own.split;

-- "The first arm when its measure is at or over the threshold, else the other", on the cases that
-- both decided: one row per question, label set and split.
--   n, cases, correct: Decisions, distinct cases, and right decisions.
--   unseen_misses: Wrong answers that stood without a person seeing the case.
--   unresolved: Decisions whose last arm gave no answer, or one that the gate holds for review.
--   handed_on: Decisions that went to the last arm.
--   cost_per_100_usd, time_ms, person_minutes_per_100: Over every arm asked. Time is a mean.
CREATE MACRO route_sure(run_name, first_arm, measure, threshold, last_arm) AS TABLE
FROM _route_totals(run_name, [first_arm, last_arm], json_array(
    json_object('arms', [first_arm], 'threshold', coalesce(threshold::DOUBLE, 'inf'), 'measure', measure),
    json_object('arms', [last_arm])));

-- "The answer of two arms when they agree, else a third's", with the columns of `route_sure`.
CREATE MACRO route_agree(run_name, first_arm, second_arm, last_arm) AS TABLE
FROM _route_totals(run_name, [first_arm, second_arm, last_arm], json_array(
    json_object('arms', [first_arm, second_arm]), json_object('arms', [last_arm])));
