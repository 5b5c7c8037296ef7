"""What is printed when a run of matches ends."""

from math import comb
from typing import Any

from db.database import Database
from runner.output.figures import dollars, interval, milliseconds, p_value, percent, share
from runner.output.summary import Summary
from runner.output.tables import Shown, Table

_MAX_MATCHES_SHOWN = 100
_MAX_WARNINGS_OF_A_KIND = 10


def summarise(database: Database, run: str) -> Summary:
    matches = database.rows(
        """SELECT w.*, m.games AS planned FROM win_rates w
        JOIN _current_matches m USING (run, match)
        JOIN (SELECT match, min(recorded_at) AS began FROM _matches WHERE run = $run GROUP BY match)
        USING (match) WHERE run = $run ORDER BY began, match""",
        run=run,
    )
    if not matches:
        return Summary()
    summary = Summary([_results(matches[:_MAX_MATCHES_SHOWN])])
    if len(matches) > _MAX_MATCHES_SHOWN:
        summary.notes.append(
            f"These are the first {_MAX_MATCHES_SHOWN} of {len(matches):,} matches: "
            "the view win_rates has them all."
        )
    _add_speed_and_cost(summary, database, run)
    players = {match[key] for match in matches for key in ("player_a", "player_b")}
    if any(player.partition("@")[0] == "router" for player in players):
        _add_hand_offs(summary, database, run)
    pairs = {frozenset((match["player_a"], match["player_b"])) for match in matches}
    all_have_met = sum(len(pair) == 2 for pair in pairs) == comb(len(players), 2)
    if len(players) > 2 and all_have_met:
        _add_tournament(summary, database, run)
    summary.notes += [_verdict(match) for match in matches if match["sequential"]]
    if any(match["paired"] for match in matches):
        summary.notes.append(
            "With openings, a pair of games is one result: the interval counts pairs, and the "
            "p-value compares the pairs won and lost."
        )
    summary.notes += _warnings(matches, database, run)
    return summary


def _results(matches: list[dict[str, Any]]) -> Table:
    paired = any(match["paired"] for match in matches)
    rows = []
    for match in matches:
        row = {
            "pairing": match["match"],
            "wins": match["wins"],
            "draws": match["draws"],
            "losses": match["losses"],
            "win rate": percent(match["win_rate"]),
            "95% interval": interval(match["ci_low"], match["ci_high"]),
            "p-value": p_value(match["p_value"]),
        }
        if paired:
            row |= {"pairs won": match["pair_wins"], "pairs lost": match["pair_losses"]}
        rows.append(row)
    return Table.of("Results, from the first player's side", rows, matches)


def _add_speed_and_cost(summary: Summary, database: Database, run: str) -> None:
    players = database.rows(
        """SELECT CASE WHEN side = 'a' THEN label_a WHEN label_a = label_b THEN label_b || '#2'
                ELSE label_b END AS player,
            sum(moves)::BIGINT AS moves,
            weighted_avg(mean_ms, moves) AS mean_ms, sum(s.games)::BIGINT AS games,
            ratio(known_sum(if(s.games > 0, cost_per_game_usd * s.games, 0)), sum(s.games))
                AS cost_per_game_usd
        FROM _speed_and_cost s JOIN _current_matches USING (run, match)
        WHERE run = $run AND seed IS NOT NULL GROUP BY 1 ORDER BY mean_ms, 1""",
        run=run,
    )
    rows = [
        {
            "player": each["player"],
            "moves": each["moves"],
            "time per move": milliseconds(each["mean_ms"]),
            "games": each["games"],
            "cost per game": dollars(each["cost_per_game_usd"]),
        }
        for each in players
    ]
    if rows:
        summary.tables.append(Table.of("Speed and cost, forced moves aside", rows, players))


def _add_hand_offs(summary: Summary, database: Database, run: str) -> None:
    rows: dict[tuple[str, str], dict[str, Any]] = {}
    stages = dict.fromkeys(("opening", "midgame", "endgame", "all"))
    for each in database.rows(
        """SELECT match, side, coalesce(stage, 'all') AS stage, any_value(player) AS player,
            sum(handed_off)::BIGINT AS handed_off, sum(n)::BIGINT AS n
        FROM hand_offs h WHERE run = $run GROUP BY match, side, ROLLUP (h.stage) ORDER BY 1, 2""",
        run=run,
    ):
        blank = {"pairing": each["match"], "player": each["player"], **stages}
        row = rows.setdefault((each["match"], each["side"]), blank)
        row[each["stage"]] = share(each["handed_off"], each["n"])
    if rows:
        summary.tables.append(Table.of("Moves handed to the second model", list(rows.values())))


def _add_tournament(summary: Summary, database: Database, run: str) -> None:
    ratings = database.rows("FROM ratings WHERE run = $run ORDER BY rating DESC, player", run=run)
    if not ratings:
        return
    cells = {
        (each["player"], each["opponent"]): Shown(
            [each["wins"], each["draws"], each["losses"]],
            f"{each['wins']}-{each['draws']}-{each['losses']}",
        )
        for each in database.rows("FROM cross_table WHERE run = $run", run=run)
    }
    players = [each["player"] for each in ratings]
    crossed = [[one, *(cells.get((one, other)) for other in players)] for one in players]
    rated = [
        {
            "player": each["player"],
            "rating": Shown(each["rating"], str(round(each["rating"]))),
            "95% interval": Shown(
                [each["ci_low"], each["ci_high"]],
                f"{round(each['ci_low'])} to {round(each['ci_high'])}",
            ),
            "games": each["games"],
            "score": percent(each["score"]),
        }
        for each in ratings
    ]
    summary.tables += [
        Table("Cross table: wins-draws-losses of the row's player", ["player", *players], crossed),
        Table.of("Ratings", rated),
    ]
    if not all(each["anchored"] for each in ratings):
        summary.notes.append(
            "These ratings average 0. To compare runs, add a code player such as search."
        )


def _verdict(match: dict[str, Any]) -> str:
    played = match["wins"] + match["draws"] + match["losses"]
    if match["decision"] in ("a", "b"):
        found = f"{match['player_' + match['decision']]} is stronger"
    elif match["decision"] == "equal":
        found = f"the win rate is within {match['margin'] * 100:g} points of 50%"
    elif played == match["planned"]:
        found = "not decided (to go on, repeat the command with this --run and more --games)"
    else:
        found = "not decided"
    return (
        f"{match['match']}, after {played} games: {found}. "
        "The interval and the p-value allow for stopping early."
    )


def _warnings(matches: list[dict[str, Any]], database: Database, run: str) -> list[str]:
    unfinished, forfeited, repeated = [], [], []
    for name, loser, count, error in database.stream(
        """SELECT match, CASE WHEN ending = 'forfeit' THEN if(winner = black, white, black) END,
            count(*), arg_min(error, game)
        FROM games WHERE run = $run AND ending <> 'finished' GROUP BY 1, 2 ORDER BY 1, 2""",
        run=run,
    ):
        games = f"{name}: " + ("1 game is" if count == 1 else f"{count:,} games are")
        cause = f" ({error})" if error else ""
        if loser is None:
            unfinished.append(f"{games} unfinished and left out{cause}.")
        else:
            forfeited.append(f"{games} forfeited by {loser}, which is a loss{cause}.")
    for match in matches:
        name, played = match["match"], match["wins"] + match["draws"] + match["losses"]
        if match["distinct_games"] < played:
            advice = "" if match["paired"] else " --openings varies the games of a match."
            repeated.append(
                f"{name}: games repeat: only {match['distinct_games']} of {played} are distinct. "
                f"The interval and the p-value take no copy as evidence.{advice}"
            )
    notes = []
    for kind in (unfinished, forfeited, repeated):
        notes += [f"Warning: {line}" for line in kind[:_MAX_WARNINGS_OF_A_KIND]]
        if (more := len(kind) - _MAX_WARNINGS_OF_A_KIND) > 0:
            notes.append(f"Warning: the same holds for {more} more: see the view win_rates.")
    return notes
