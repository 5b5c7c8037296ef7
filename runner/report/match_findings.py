"""What a run's matches show, in words that claim no more than the numbers do."""

from collections.abc import Sequence

from runner import figures
from runner.report.document import Finding, counted, listed
from runner.report.source import Row, p_phrase

ALPHA = 0.05
MOST_FINDINGS = 10


def findings(matches: Sequence[Row], stats: Sequence[Row]) -> list[Finding]:
    sides = {(row["match"], row["side"]): row for row in stats}
    pairings = [(row["player_a"], row["player_b"]) for row in matches]
    found = [
        _finding(row, sides, named=pairings.count(pairing) > 1)
        for row, pairing in zip(matches[:MOST_FINDINGS], pairings, strict=False)
    ]
    if len(matches) > MOST_FINDINGS:
        decided = sum(_winner(row) is not None for row in matches)
        claim = f"{decided:,} of {len(matches):,} matches have a clear winner."
        found.insert(0, Finding(claim, f"The first {MOST_FINDINGS} follow."))
    return found


def warnings(matches: Sequence[Row]) -> list[str]:
    said = []
    if repeated := [row for row in matches if row["distinct_games"] < _played(row)]:
        which = listed(
            f"{row['match']} ({row['distinct_games']:,} distinct of {_played(row):,})"
            for row in repeated
        )
        said.append(f"Games repeat in {which}. Intervals and p-values count each game once.")
    for column, what in (
        ("unfinished", "Unfinished games are left out"),
        ("forfeits", "Games forfeited for want of a legal move count as losses"),
    ):
        if which := listed(f"{row[column]:,} in {row['match']}" for row in matches if row[column]):
            said.append(f"{what}: {which}.")
    narrow = [
        row["match"]
        for row in matches
        if _winner(row) and row["p_value"] * len(matches) >= ALPHA and len(matches) > 1
    ]
    if narrow:
        said.append(
            f"Each of the {len(matches):,} matches is tested on its own. With Bonferroni's "
            f"correction for that many tests, {listed(narrow)} would be undecided."
        )
    return said


def _played(row: Row) -> int:
    return int(row["wins"] + row["draws"] + row["losses"])


def _winner(row: Row) -> str | None:
    """The side that both the interval and the test put ahead."""
    if row["sequential"]:
        return row["decision"] if row["decision"] in ("a", "b") else None
    if row["p_value"] is None or row["p_value"] >= ALPHA:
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
        claim = f"{names[one]} beat {names[other]}{where}."
    elif row["decision"] == "equal":
        claim = (
            f"{names['a']} and {names['b']} are level{where}, "
            f"to within {row['margin'] * 100:g} points of a 50% win rate."
        )
    else:
        claim = f"This run cannot tell whether {names['a']} or {names['b']} is stronger{where}."
    record = _record(row, "It" if winner else names["a"], flipped=one == "b")
    pair = [(names[side], sides.get((row["match"], side))) for side in (one, other)]
    return Finding(claim, f"{record} {_speed_and_cost(pair)}".strip())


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
            cost = stats["cost_per_game_usd"]
            price = "an unknown cost" if cost is None else f"{figures.dollars(cost).text} a game"
            parts.append(
                f"{name} took {figures.milliseconds(stats['mean_ms']).text} a move at {price}"
            )
    return f"{'; '.join(parts)}." if parts else ""
