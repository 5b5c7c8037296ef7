-- A probe shows signal if its AUC on dev is 0.6 or more, and takes its threshold from dev as in
-- probe_thresholds.sql. The rule flags an item when any such probe does.
WITH needs AS (
    SELECT case_id, label = 'needs_planning' AS needs_plan FROM labels
    WHERE run = $run AND study = $study AND question = 'tier' AND label_set = 'gold'
), scores AS (
    SELECT arm, question AS probe, split, case_id, needs_plan, avg(p_yes) AS p_yes
    FROM decisions JOIN needs USING (case_id)
    WHERE run = $run AND study = $study AND kind = 'noul' GROUP BY ALL
), with_signal AS (
    SELECT arm, probe FROM scores WHERE split = 'dev' GROUP BY ALL HAVING auc(p_yes, needs_plan) >= 0.6
), tried AS (
    SELECT arm, probe, candidate,
        avg(coalesce(p_yes >= candidate, false)::INTEGER) FILTER (needs_plan)
            - avg(coalesce(p_yes >= candidate, false)::INTEGER) FILTER (NOT needs_plan) AS gap
    FROM scores SEMI JOIN with_signal USING (arm, probe) JOIN (
        SELECT DISTINCT arm, probe, p_yes AS candidate FROM scores WHERE split = 'dev'
    ) USING (arm, probe)
    WHERE split = 'dev' GROUP BY arm, probe, candidate
), chosen AS (
    SELECT arm, probe, arg_max(candidate, (round(gap, 9), candidate)) AS threshold
    FROM tried WHERE gap > 1e-9 GROUP BY arm, probe
), rule AS (
    SELECT arm, max(probes) AS probes, count(*) FILTER (is_flagged) AS flagged,
        count(*) FILTER (is_flagged AND needs_plan) AS caught
    FROM (
        SELECT arm, case_id, needs_plan, count(threshold) AS probes, bool_or(p_yes >= threshold) AS is_flagged
        FROM scores LEFT JOIN chosen USING (arm, probe) WHERE split = 'test' GROUP BY ALL
    ) GROUP BY arm
), rubric AS (
    SELECT replace(arm, 'haiku-rubric', 'probes') AS arm, count(*) FILTER (is_flagged) AS flagged,
        count(*) FILTER (is_flagged AND needs_plan) AS caught
    FROM (
        SELECT arm, case_id, needs_plan, avg((answer = 'needs_planning')::INTEGER) > 0.5 AS is_flagged
        FROM decisions JOIN needs USING (case_id)
        WHERE run = $run AND study = $study AND question = 'tier' AND label_set = 'gold'
            AND split = 'test' AND arm LIKE 'haiku-rubric%' GROUP BY ALL
    ) GROUP BY 1
)
SELECT arm, probes AS probes_with_signal, r.caught || '/' || r.flagged AS rule_flagged_needing_plan,
    h.caught || '/' || h.flagged AS haiku_flagged_needing_plan,
    if(r.flagged <= h.flagged AND ratio(r.caught, r.flagged) > ratio(h.caught, h.flagged), 'yes', 'no')
        AS adopt
FROM rule r JOIN rubric h USING (arm) ORDER BY arm
