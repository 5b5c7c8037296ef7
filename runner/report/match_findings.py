"""What a run's matches show, in words that claim no more than the numbers do."""

from collections import Counter
from collections.abc import Sequence

from runner.analysis.statistics import SIGNIFICANCE, holm
from runner.output import figures
from runner.output.document import Finding, counted, listed
from runner.output.tables import Row
from runner.report.source import StoreQueries, p_phrase, price_phrase

MOST_TOLD_IN_FULL = 3
MOST_FINDINGS = 8
MOST_OF_A_KIND = 10
ALLOWS_FOR_STOPPING = "The interval and the p-value allow for stopping early."


def findings(
    matches: Sequence[Row], stats: Sequence[Row], totals: Sequence[Row] = ()
) -> list[Finding]:
    """`stats` has a row for each side of a match, and `totals` one for each player."""
    sides = {(row["match"], row["side"]): row for row in stats}
    pairings = Counter((row["player_a"], row["player_b"]) for row in matches)
    matches = _corrected(matches)
    told = list(matches)
    if len(matches) > MOST_TOLD_IN_FULL:
        told = [row for row in matches if _winner(row) or row["decision"] == "equal"]
        told.sort(key=lambda row: row["p_value"])
    found = [
        _finding(row, sides, named=pairings[row["player_a"], row["player_b"]] > 1)
        for row in told[:MOST_FINDINGS]
    ]
    if len(told) > MOST_FINDINGS:
        more = counted(len(told) - MOST_FINDINGS, "more match is", "more matches are")
        found.append(Finding(f"{more} decided.", "The table of results has them."))
    if open_matches := [row["match"] for row in matches if row not in told]:
        claim = f"This run cannot tell who is stronger in {len(open_matches):,} of {len(matches):,}"
        evidence = f"Undecided: {listed(open_matches, most=10)}."
        if not told and len(totals) <= MOST_FINDINGS:
            evidence += f" {_speed_and_cost([(row['player'], row) for row in totals])}"
        found.append(Finding(f"{claim} matches.", evidence.strip()))
    return found


def problems(source: StoreQueries, matches: Sequence[Row]) -> list[str]:
    """Games that were not played out."""
    if not any(row["unfinished"] or row["forfeits"] for row in matches):
        return []
    unfinished, forfeited = [], []
    for row in source.rows("""
        SELECT match, if(ending = 'forfeit', if(winner = black, white, black), NULL) AS loser,
            count(*) AS n, arg_min(error, game) AS error
        FROM games WHERE run = $run AND ending <> 'finished' GROUP BY 1, 2 ORDER BY 1, 2"""):
        games = f"{row['match']}: {counted(row['n'], 'game is', 'games are')}"
        cause = f" ({row['error']})" if row["error"] else ""
        if row["loser"] is None:
            unfinished.append(f"{games} unfinished and left out{cause}.")
        else:
            forfeited.append(f"{games} forfeited by {row['loser']}, which is a loss{cause}.")
    return [*_first_few(unfinished), *_first_few(forfeited)]


def _first_few(lines: list[str]) -> list[str]:
    more = len(lines) - MOST_OF_A_KIND
    if more <= 0:
        return lines
    return [*lines[:MOST_OF_A_KIND], f"The same holds for {more} more: see the view win_rates."]


def stopping(match: Row) -> str:
    """Where a match that is played until decided stands."""
    if match["decision"] in ("a", "b"):
        found = f"{match['player_' + match['decision']]} is stronger"
    elif match["decision"] == "equal":
        found = f"the win rate is within {match['margin'] * 100:g} points of 50%"
    elif _played(match) == match["planned"]:
        found = "not decided (to go on, repeat the command with this --run and more --games)"
    else:
        found = "not decided"
    return f"{match['match']}, after {_played(match)} games: {found}. {ALLOWS_FOR_STOPPING}"


def warnings(matches: Sequence[Row]) -> list[str]:
    said = []
    if repeated := [row for row in matches if row["distinct_games"] < _played(row)]:
        which = listed(
            f"{row['match']} (only {row['distinct_games']:,} of {_played(row):,} are distinct)"
            for row in repeated
        )
        advice = "" if all(row["paired"] for row in repeated) else " --openings varies the games."
        said.append(
            f"Games repeat in {which}. Intervals and p-values take no copy as evidence.{advice}"
        )
    if narrow := [row["match"] for row in _corrected(matches) if row["is_narrow"]]:
        said.append(
            f"The table tests each of the {len(matches):,} matches on its own. With Holm's "
            f"correction for that many tests, {listed(narrow)} is undecided."
        )
    return said


def _corrected(matches: Sequence[Row]) -> list[Row]:
    """`is_narrow` marks a win that does not survive the correction, and so is not claimed."""
    p_holm = holm([1 if row["p_value"] is None else row["p_value"] for row in matches])
    return [
        row | {"is_narrow": bool(_winner(row)) and p >= SIGNIFICANCE and len(matches) > 1}
        for row, p in zip(matches, p_holm, strict=True)
    ]


def _played(row: Row) -> int:
    return int(row["wins"] + row["draws"] + row["losses"])


def _winner(row: Row) -> str | None:
    """The side that both the interval and the test put ahead."""
    if row.get("is_narrow"):
        return None
    if row["sequential"]:
        return row["decision"] if row["decision"] in ("a", "b") else None
    if row["p_value"] is None or row["p_value"] >= SIGNIFICANCE:
        return None
    return "a" if row["ci_low"] > 0.5 else "b" if row["ci_high"] < 0.5 else None


def _finding(row: Row, sides: dict[tuple[str, str], Row], *, named: bool) -> Finding:
    names = {"a": row["player_a"], "b": row["player_b"]}
    if names["a"] == names["b"]:
        names = {side: f"{name} ({side})" for side, name in names.items()}
    where = f" in {row['match']}" if named else ""
    if not _played(row):
        return Finding(f"No game of {row['match']} has finished.")
    winner = _winner(row)
    one, other = ("b", "a") if winner == "b" else ("a", "b")
    if winner:
        claim = f"{names[one]} beat {names[other]}{where}{_by_forfeit(row, sides, other)}."
    elif row["decision"] == "equal":
        claim = (
            f"{names['a']} and {names['b']} are level{where}, "
            f"to within {row['margin'] * 100:g} points of a 50% win rate."
        )
    else:
        claim = f"This run cannot tell whether {names['a']} or {names['b']} is stronger{where}."
    record = _record(row, "It" if winner else names["a"], flipped=one == "b")
    if row["is_narrow"]:
        record += " That could be chance, given how many matches were played."
    pair = [(names[side], sides.get((row["match"], side))) for side in (one, other)]
    return Finding(claim, f"{record} {_speed_and_cost(pair)}".strip())


def _by_forfeit(row: Row, sides: dict[tuple[str, str], Row], loser: str) -> str:
    """Such wins show a broken player, not a weaker one, so the claim itself names them."""
    forfeits = sides.get((row["match"], loser), {}).get("forfeits")
    won = row["wins" if loser == "b" else "losses"]
    return f", with {forfeits:,} of its {counted(won, 'win')} by forfeit" if forfeits else ""


def _record(row: Row, subject: str, *, flipped: bool) -> str:
    won, lost = (row["losses"], row["wins"]) if flipped else (row["wins"], row["losses"])
    score = f"{subject} won {won:,}, drew {row['draws']:,} and lost {lost:,}"
    if row["win_rate"] is None or row["ci_low"] is None:
        return f"{score}."
    rate, low, high = row["win_rate"], row["ci_low"], row["ci_high"]
    if flipped:
        rate, low, high = 1 - rate, 1 - high, 1 - low
    copies = ""
    if row["distinct_games"] < _played(row):
        copies = f", from {counted(row['distinct_games'], 'distinct game')}"
    return (
        f"{score}: a win rate of {figures.percent(rate).text} (95% interval "
        f"{figures.interval(low, high).text}, {p_phrase(row['p_value'])}{copies})."
    )


def _speed_and_cost(pair: Sequence[tuple[str, Row | None]]) -> str:
    parts = []
    for name, stats in pair:
        if stats and stats["moves"]:
            took = f"{name} took {figures.milliseconds(stats['mean_ms']).text} a move"
            price = price_phrase(stats["cost_per_game_usd"], "a game")
            parts.append(f"{took} at {price}" if stats["games"] else took)
    return f"{'; '.join(parts)}." if parts else ""
