-- One row per player, position and repeat in a study of Othello positions.
--   move: The square chosen. NULL after an error.
--   empties: Empty squares before the move.
--   correct: Whether the move is one of the best. False after an error. NULL with no scores.
--   discs_lost: best_score less score. NULL after an error, and with no scores.
--   score, best_score: The final disc difference under perfect play, after this move and after the best.
--   scores: Every legal move's score, best first.
--   decided_by: The model that chose the move, or else the player.
--   handed_off: For the router, whether its second model chose.
--   time_ms: The service time of the player's calls, plus the time that its code took.
--   error: Why there is no move.
CREATE VIEW position_moves AS
SELECT run, study, arm, case_id, repeat, d.split, answer AS move,
    (extra ->> 'empties')::INTEGER AS empties, correct,
    (details ->> 'discs_lost')::INTEGER AS discs_lost, (details ->> 'score')::INTEGER AS score,
    list_max(map_values(scores)) AS best_score, scores, probability, confidence,
    details ->> 'decided_by' AS decided_by, (details ->> 'handed_off')::BOOLEAN AS handed_off,
    time_ms, cost_usd, error
FROM decisions d
JOIN (
    SELECT run, study, case_id, extra, (extra -> 'scores')::MAP(VARCHAR, INTEGER) AS scores
    FROM _cases SEMI JOIN (FROM study_arms WHERE kind = 'player') USING (run, study)
) USING (run, study, case_id);

-- One row per player and split in a study of Othello positions. `accuracy` has the intervals.
--   n: Decisions, errors included.
--   errors: Decisions with no move.
--   scored: Decisions on positions whose moves all have scores.
--   perfect, perfect_rate: Those that chose a best move, and their share of `scored`.
--   mean_loss: Discs lost a move. An error counts as the worst legal move.
--   winning: Decisions on positions that perfect play wins.
--   thrown_wins: Those that turned it into a draw or a loss, with errors counted as above.
--   chance_loss, chance_rate: The mean_loss and perfect_rate of a random choice.
--   handed_off: For the router, the decisions of its second model.
--   p50_ms, p95_ms: Time a move, by nearest rank.
--   cost_per_1000_usd: The cost of 1,000 decisions. NULL if any is unknown.
CREATE VIEW position_quality AS
SELECT run, study, arm, split, count(*) AS n, count(*) - count(move) AS errors,
    count(correct) AS scored, count(*) FILTER (correct) AS perfect,
    avg(correct::INTEGER) AS perfect_rate, avg(best_score - charged) AS mean_loss,
    count(*) FILTER (best_score > 0) AS winning,
    count(*) FILTER (best_score > 0 AND charged <= 0) AS thrown_wins,
    avg(best_score - list_avg(map_values(scores))) AS chance_loss,
    avg(len(_best_moves(scores)) / cardinality(scores)) AS chance_rate,
    sum(m.handed_off::INTEGER)::BIGINT AS handed_off,
    nearest_rank(CASE WHEN move IS NOT NULL THEN time_ms END, 0.5) AS p50_ms,
    nearest_rank(CASE WHEN move IS NOT NULL THEN time_ms END, 0.95) AS p95_ms,
    1000 * known_sum(cost_usd) / count(*) AS cost_per_1000_usd
FROM (SELECT *, coalesce(score, list_min(map_values(scores))) AS charged FROM position_moves) m
GROUP BY run, study, arm, split;

-- One row per two players and split in a study of Othello positions.
--   arm_a, arm_b: The players, in alphabetical order.
--   n: Positions and repeats that both were asked.
--   same, agreement: Those where both chose the same move, and their share of n. An error agrees with nothing.
CREATE VIEW position_agreement AS
SELECT run, study, a.arm AS arm_a, b.arm AS arm_b, split, count(*) AS n,
    count(*) FILTER (a.move = b.move) AS same,
    count(*) FILTER (a.move = b.move) / count(*) AS agreement
FROM position_moves a JOIN position_moves b USING (run, study, split, case_id, repeat)
WHERE a.arm < b.arm GROUP BY run, study, a.arm, b.arm, split;
