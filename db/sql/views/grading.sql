-- One row per move that `runner grade` has solved. A score is how many discs the mover ends ahead
-- by if both sides then play perfectly. The winner gets the empty squares.
--   move: The square played.
--   empties: Empty squares before the move.
--   discs_lost: best_score less score. 0 is a perfect move.
--   forced: Whether it was the only legal move.
--   score, best_score: Of the move played, and of the best.
--   thrown_win: Whether the best move wins and this one draws or loses.
--   best_moves: Every move with the best score.
--   scores: Every legal move's score, best first.
--   chance_loss, chance_rate: The mean loss of the legal moves, and the share that are perfect: what a random choice would get.
--   decided_by, colour, board: As in `moves`.
CREATE VIEW move_quality AS
WITH scored AS (
    SELECT run, match, game, move_number, player, move, empties, forced, decided_by, confidence,
        probability, colour, board, scores, map_extract(scores, move)[1] AS score,
        list_max(map_values(scores)) AS best_score
    FROM moves JOIN _solutions USING (run, board, colour)
)
SELECT run, match, game, move_number, player, move, empties, best_score - score AS discs_lost,
    forced, score, best_score, best_score > 0 AND score <= 0 AS thrown_win,
    _best_moves(scores) AS best_moves, scores,
    best_score - list_avg(map_values(scores)) AS chance_loss,
    len(_best_moves(scores)) / cardinality(scores) AS chance_rate,
    decided_by, confidence, probability, colour, board
FROM scored;

CREATE MACRO _best_moves(scores) AS list_filter(
    map_keys(scores), lambda _move, _at: map_values(scores)[_at] = list_max(map_values(scores)));

CREATE MACRO _player_quality(max_empties) AS TABLE
SELECT run, player, count(DISTINCT (match, game)) AS games, max(empties) AS empties,
    count(*) FILTER (q.forced) AS forced, count(*) FILTER (NOT q.forced) AS n,
    count(DISTINCT (board, colour)) FILTER (NOT q.forced) AS positions,
    avg(discs_lost) FILTER (NOT q.forced) AS mean_loss,
    count(*) FILTER (NOT q.forced AND discs_lost = 0) AS perfect,
    avg((discs_lost = 0)::INTEGER) FILTER (NOT q.forced) AS perfect_rate,
    count(*) FILTER (NOT q.forced AND best_score > 0) AS winning,
    count(*) FILTER (thrown_win) AS thrown_wins,
    avg(q.chance_loss) FILTER (NOT q.forced) AS chance_loss,
    avg(q.chance_rate) FILTER (NOT q.forced) AS chance_rate
FROM move_quality q WHERE q.empties <= max_empties AND decided_by <> 'opening'
GROUP BY run, player;

-- One row per player: its graded moves, those of set openings aside. Moves of one game are not
-- independent, so there is no interval.
--   games: Games with a graded move of this player.
--   empties: The most empty squares of any.
--   forced: Moves with no alternative. They cannot lose a disc, so no later column counts them.
--   n: Moves with a choice.
--   positions: Distinct positions among them. Far under n when games repeat.
--   mean_loss: Discs lost a move.
--   perfect, perfect_rate: Moves that lost nothing, and their share of n.
--   winning: Moves made in a position that perfect play wins.
--   thrown_wins: Those that turned it into a draw or a loss.
--   chance_loss, chance_rate: The mean_loss and perfect_rate of a random choice in the same positions.
CREATE VIEW player_quality AS FROM _player_quality(64);

CREATE MACRO _confidence_quality(max_empties) AS TABLE
SELECT run, player, decided_by, band / 10 AS confidence_from, (band + 1) / 10 AS confidence_to,
    count(*) AS n, avg(confidence) AS mean_confidence, avg(discs_lost) AS mean_loss,
    count(*) FILTER (discs_lost = 0) AS perfect, avg((discs_lost = 0)::INTEGER) AS perfect_rate,
    avg(q.chance_rate) AS chance_rate
FROM (
    SELECT *, least(floor(confidence * 10 + 1e-9), 9) AS band FROM move_quality
    WHERE empties <= max_empties AND NOT forced AND confidence IS NOT NULL
) q GROUP BY run, player, decided_by, band;

-- One row per player, decider and tenth of confidence: whether surer moves are better ones.
-- Forced moves, and moves with no confidence, are left out.
--   decided_by: As in `moves`.
--   confidence_from, confidence_to: The band. It holds its lower end, and the last one also holds 1.
--   n: Moves in the band.
--   mean_confidence, mean_loss: Their confidence, and the discs that they lost.
--   perfect, perfect_rate: Moves that lost nothing, and their share of n.
--   chance_rate: The perfect_rate of a random choice in the same positions.
CREATE VIEW confidence_quality AS FROM _confidence_quality(64);
