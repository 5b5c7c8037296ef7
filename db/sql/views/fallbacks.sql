-- One row per arm and question on which a deadline's default was used at least once.
--   n: Decisions.
--   fallbacks: Decisions in which the default held.
--   late: Fallbacks because the answer came after the deadline.
--   illegal: Fallbacks because code rejected the answer as illegal.
--   stale: Fallbacks because code rejected the answer as stale.
--   failed: Fallbacks because a call gave no usable answer.
--   fallback_rate: fallbacks / n.
CREATE VIEW fallbacks AS
WITH counted AS (
    SELECT run, study, arm, a.question, count(*) AS n,
        count(*) FILTER (list_contains(e.flags, 'fallback_late')) AS late,
        count(*) FILTER (list_contains(e.flags, 'fallback_illegal')) AS illegal,
        count(*) FILTER (list_contains(e.flags, 'fallback_stale')) AS stale,
        count(*) FILTER (list_contains(e.flags, 'fallback_failed')) AS failed
    FROM (
        SELECT run, study, arm, unnest(answers) AS a, unnest(evidence) AS e
        FROM _standing_decisions
    ) GROUP BY ALL
)
SELECT run, study, arm, question, n, late + illegal + stale + failed AS fallbacks, late, illegal,
    stale, failed, fallbacks / n AS fallback_rate
FROM counted WHERE fallbacks > 0;
