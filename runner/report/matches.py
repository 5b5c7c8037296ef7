"""The section on a run's Othello matches."""

from collections.abc import Iterator
from math import comb

from runner.output import figures
from runner.output.charts import Axis, Intervals, Lines, PointEstimate, Series, Unit
from runner.output.document import Exhibit, Section, sentences
from runner.output.tables import RoundedCell, Row
from runner.report import match_findings
from runner.report.source import (
    Cell,
    QueryRows,
    StoreQueries,
    dollars,
    interval,
    number,
    p_value,
    percent,
    share,
    time,
)

MOST_MATCHES_IN_SUMMARY = 100
MOST_POOLS_DRAWN = 4
MOST_PLAYERS_CROSSED = 16
# Code players break ties by the order of the options, which is no bias of judgement.
_CHOSEN_BY_A_MODEL = " AND decided_by NOT IN ('random', 'greedy', 'checklist', 'search', 'gtp')"
_STAGES = ("opening", "midgame", "endgame", "all")


def section(source: StoreQueries, *, brief: bool) -> Section:
    """`brief` keeps to what the terminal shows."""
    found = Section("Matches")
    if not source.rows("SELECT 1 FROM _matches WHERE run = $run LIMIT 1"):
        return found
    results = source.query("""
        SELECT w.*, m.games AS planned FROM win_rates w JOIN _current_matches m USING (run, match)
        JOIN (SELECT match, min(recorded_at) AS began FROM _matches WHERE run = $run GROUP BY match)
        USING (match) WHERE run = $run ORDER BY began, match""")
    found.problems += match_findings.problems(source, results.rows)
    found.warnings += match_findings.warnings(results.rows)
    _results(results, found, brief=brief)
    found.add(_speed_and_cost(source), _hand_offs(source, results))
    if _is_round_robin(results):
        found.add(_cross_table(source))
    if _is_round_robin(results) or not brief:
        _ratings(source, found, brief=brief)
    if brief:
        found.note(*(match_findings.stopping(row) for row in results.rows if row["sequential"]))
        return found

    def by_side(view: str, order: str = "", where: str = "") -> QueryRows:
        sides = source.query(f"FROM {view} WHERE run = $run{where}\nORDER BY match, side{order}")
        return _sides_apart(sides, results)

    stats = by_side("player_stats")
    totals = source.rows("FROM player_totals WHERE run = $run ORDER BY player")
    found.findings += match_findings.findings(results.rows, stats.rows, totals)
    found.add(
        _first_option(by_side("first_option", ", decided_by", _CHOSEN_BY_A_MODEL)),
        _checks(by_side("check_accuracy", ", check_name")),
        *_disc_loss(source),
        _time_by_match(stats),
        _corners(by_side("corners")),
    )
    return found


def _sides_apart(sides: QueryRows, results: QueryRows) -> QueryRows:
    """Where a player meets itself, its name says which side a row is of."""
    mirrored = {row["match"] for row in results.rows if row["player_a"] == row["player_b"]}
    return sides.having(
        row | {"player": f"{row['player']} ({row['side']})"} if row["match"] in mirrored else row
        for row in sides.rows
    )


def _players(results: QueryRows) -> set[str]:
    return {row[side] for row in results.rows for side in ("player_a", "player_b")}


def _is_round_robin(results: QueryRows) -> bool:
    players = len(_players(results))
    pairs = {frozenset((row["player_a"], row["player_b"])) for row in results.rows}
    return players > 2 and len([pair for pair in pairs if len(pair) == 2]) == comb(players, 2)


def _results(results: QueryRows, section: Section, *, brief: bool) -> None:
    if brief and len(results.rows) > MOST_MATCHES_IN_SUMMARY:
        section.note(
            f"These are the first {MOST_MATCHES_IN_SUMMARY} of {len(results.rows):,} matches: "
            "the view win_rates has them all."
        )
        results = results.having(results.rows[:MOST_MATCHES_IN_SUMMARY])
    if any(row["paired"] for row in results.rows):
        section.note(
            "With openings, a pair of games is one result: the interval counts pairs, and the "
            "p-value compares the pairs won and lost."
        )
    columns: dict[str, Cell] = {
        "pairing": "match",
        **{name: name for name in ("wins", "draws", "losses")},
        **results.filled("forfeits", "unfinished"),
        "win rate": percent("win_rate"),
        "95% interval": interval,
        "p-value": p_value("p_value"),
        "pairs won": "pair_wins",
        "pairs lost": "pair_losses",
    }
    estimates = [
        PointEstimate(
            label=row["match"],
            value=row["win_rate"],
            low=row["ci_low"],
            high=row["ci_high"],
            text=f"{figures.percent(row['win_rate']).text} ({interval(row).text}), "
            f"{row['wins']}-{row['draws']}-{row['losses']}",
        )
        for row in results.rows
        if row["win_rate"] is not None
    ]
    is_sequential = any(row["sequential"] for row in results.rows)
    section.add(
        results.exhibit(
            "Results, from the first player's side",
            columns,
            chart=Intervals(
                estimates, Axis("Win rate of the first player", "rate", whole=True), 0.5
            ),
            note=sentences(
                "The win rate leaves draws aside.",
                match_findings.ALLOWS_FOR_STOPPING if is_sequential else None,
            ),
            chart_note="A 95% interval that crosses 50% leaves the match undecided. After it "
            "come wins, draws and losses.",
            records=results.rows,
        )
    )


def _speed_and_cost(source: StoreQueries) -> Exhibit | None:
    found = source.query(
        "SELECT * EXCLUDE (run) FROM _side_totals WHERE run = $run ORDER BY mean_ms, player"
    )
    columns: dict[str, Cell] = {
        "player": "player",
        "moves": "moves",
        "time per move": lambda row: source.time(row["mean_ms"]),
        "games": "games",
        "cost per game": dollars("cost_per_game_usd"),
    }
    return found.exhibit("Speed and cost, forced moves aside", columns, records=found.rows)


def _hand_offs(source: StoreQueries, results: QueryRows) -> Exhibit | None:
    if not any(player.partition("@")[0] == "router" for player in _players(results)):
        return None
    found = source.query("FROM _hand_off_totals WHERE run = $run ORDER BY match, side")
    shares = {
        (row["match"], row["side"], row["stage"]): share("handed_off")(row) for row in found.rows
    }

    def in_stage(stage: str) -> Cell:
        return lambda row: shares.get((row["match"], row["side"], stage))

    columns: dict[str, Cell] = {
        "pairing": "match",
        "player": "player",
        **{stage: in_stage(stage) for stage in _STAGES},
        "time if kept": time("kept_ms"),
        "if handed off": time("handed_off_ms"),
    }
    games = found.where(lambda row: row["stage"] == "all")
    return games.exhibit("Moves handed to the second model", columns)


def _cross_table(source: StoreQueries) -> Exhibit | None:
    found = source.query("FROM cross_table WHERE run = $run")
    scores = {
        (row["player"], row["opponent"]): [row["wins"], row["draws"], row["losses"]]
        for row in found.rows
    }
    rated = _rated(source).rows

    def against(opponent: str) -> Cell:
        def cell(row: Row) -> RoundedCell | None:
            score = scores.get((row["player"], opponent))
            return RoundedCell(score, "-".join(map(str, score))) if score else None

        return cell

    columns = {"player": "player"} | {row["player"]: against(row["player"]) for row in rated}
    title = "Cross table: wins-draws-losses of the row's player"
    return found.having(rated).exhibit(title, columns, folded=len(rated) > MOST_PLAYERS_CROSSED)


def _rated(source: StoreQueries) -> QueryRows:
    return source.query("FROM ratings WHERE run = $run ORDER BY pool, rating DESC, player")


def _ratings(source: StoreQueries, section: Section, *, brief: bool) -> None:
    rated = _rated(source)
    pools = list(rated.grouped("pool"))

    def span(row: Row) -> RoundedCell:
        ends = [row["ci_low"], row["ci_high"]]
        return RoundedCell(ends, "fixed" if _is_fixed(row) else f"{ends[0]:z.0f} to {ends[1]:z.0f}")

    columns: dict[str, Cell] = {
        "player": "player",
        "rating": number("rating", 0),
        "95% interval": span,
        "games": "games",
        "score": percent("score"),
    }
    note = "Bradley-Terry ratings on the Elo scale."
    if len(pools) > 1:
        columns = {"pool": lambda row: str(pools.index(row["pool"]) + 1), **columns}
        note += " No games link one pool to another, so compare players within a pool."
    elif not all(row["anchored"] for row in rated.rows):
        section.note("These ratings average 0. To compare runs, add a code player such as search.")
    if any(map(_is_fixed, rated.rows)):
        note += " A fixed rating sets the scale, and is not measured by this run."
    if not brief:
        section.add(*_strength_charts(source))
    section.add(rated.exhibit("Ratings", columns, note=note))


def _is_fixed(rated: Row) -> bool:
    return bool(rated["ci_low"] == rated["ci_high"])


def _strength_charts(source: StoreQueries) -> Iterator[Exhibit | None]:
    """Players that no chain of games links are on separate scales, so never on one chart."""
    totals = {
        row["player"]: row
        for row in source.rows("FROM player_totals WHERE run = $run ORDER BY player")
    }
    rated = _rated(source)
    found = QueryRows(
        source.text("FROM ratings JOIN player_totals USING (run, player) WHERE run = $run"),
        [totals[row["player"]] | row for row in rated.rows if row["player"] in totals],
    )
    pools = list(rated.grouped("pool"))
    members = found.grouped("pool")
    axes: list[tuple[str, str, str, Unit]] = [
        ("Strength against cost", "cost_per_game_usd", "Cost per game", "usd"),
        ("Strength against time", "mean_ms", "Mean time per move", "ms"),
    ]
    note = "Higher and further left is better."
    if len(pools) > 1:
        note += " Ratings compare only within a pool."
    if len(pools) > MOST_POOLS_DRAWN:
        note += f" The {MOST_POOLS_DRAWN} largest pools have charts."
    for pool in sorted(members, key=lambda pool: -len(members[pool]))[:MOST_POOLS_DRAWN]:
        which = f", pool {pools.index(pool) + 1}" if len(pools) > 1 else ""
        for title, column, label, unit in axes:
            known = [row for row in members[pool] if row[column] is not None and row["mean_ms"]]
            if len(known) < 2 or not any(row[column] for row in known):
                continue
            series = [
                Series(
                    row["player"], [(row[column], row["rating"])], [(row["ci_low"], row["ci_high"])]
                )
                for row in known
            ]
            chart = Lines(series, Axis(label, unit, log=True), Axis("Rating", from_zero=False))
            yield found.exhibit(title + which, chart=chart, note=note)


def _time_by_match(stats: QueryRows) -> Exhibit | None:
    columns: dict[str, Cell] = {
        **stats.varying("match"),
        "player": "player",
        "p50": time("p50_ms"),
        "p95": time("p95_ms"),
    }
    timed = stats.where(lambda row: row["moves"])
    return timed.exhibit("Percentiles of the time per move", columns, folded=True)


def _first_option(found: QueryRows) -> Exhibit | None:
    several = bool(found.varying("match"))

    def chooser(row: Row) -> str:
        player, model = row["player"], row["decided_by"]
        return str(player) if model in player else f"{player}, by {model}"

    rows = [
        PointEstimate(
            label=chooser(row),
            value=row["rate"],
            low=row["ci_low"],
            high=row["ci_high"],
            text=figures.share(row["first_picked"], row["n"]).text,
            chance=row["chance"],
            group=row["match"] if several else "",
        )
        for row in found.rows
    ]
    columns: dict[str, Cell] = {
        **found.varying("match"),
        "player": "player",
        "decided by": "decided_by",
        "chose the first": share("first_picked"),
        "95% interval": interval,
        "chance": percent("chance"),
    }
    return found.exhibit(
        "First-option bias",
        columns,
        chart=Intervals(rows, Axis("Moves that were the option listed first", "rate")),
        note="The options are shuffled, so a lean towards the first is a bias.",
        chart_note="The tick is where a player that ignores the order would land.",
        folded=len(rows) > 24,
    )


def _checks(found: QueryRows) -> Exhibit | None:
    sides = found.grouped(lambda row: f"{row['player']} in {row['match']}")
    flawed = {
        name: rows for name, rows in sides.items() if any(row["correct"] < row["n"] for row in rows)
    }
    rows = [
        PointEstimate(
            label=_check_name(row),
            value=row["balanced_accuracy"],
            text=figures.percent(row["balanced_accuracy"]).text,
            group=name,
        )
        for name, answers in flawed.items()
        for row in answers
        if row["balanced_accuracy"] is not None
    ]
    columns: dict[str, Cell] = {
        **found.varying("match"),
        "player": "player",
        "check": _check_name,
        "correct": share("correct"),
        "yes is right": share("true_yes"),
        "answered yes": share("answered_yes"),
        "balanced accuracy": percent("balanced_accuracy"),
    }
    return found.exhibit(
        "Check accuracy",
        columns,
        chart=Intervals(rows, Axis("Balanced accuracy", "rate", whole=True), 0.5),
        note="The seven checks, graded against the rules. Guessing has a balanced accuracy of 50%.",
        chart_note="Players with no wrong answer are not drawn."
        if len(flawed) < len(sides)
        else "",
        folded=not rows,
    )


def _check_name(row: Row) -> str:
    return str(row["check_name"]).replace("_", " ")


def _disc_loss(source: StoreQueries) -> list[Exhibit | None]:
    players = source.query("FROM player_quality WHERE run = $run ORDER BY mean_loss, player")
    if not players.rows:
        return []
    bands = source.query(
        "FROM confidence_quality WHERE run = $run ORDER BY player, decided_by, confidence_from"
    )
    by_player: dict[str, Cell] = {
        "player": "player",
        "discs lost a move": number("mean_loss"),
        "by chance": number("chance_loss"),
        "perfect moves": share("perfect"),
        "perfect by chance": percent("chance_rate"),
        "wins thrown away": share("thrown_wins", "winning"),
    }
    by_band: dict[str, Cell] = {
        "player": "player",
        "decided by": "decided_by",
        "confidence": lambda row: f"{row['confidence_from']:.1f}-{row['confidence_to']:.1f}",
        "discs lost a move": number("mean_loss"),
        "perfect moves": share("perfect"),
        "perfect by chance": percent("chance_rate"),
    }
    note = (
        f"Against perfect play, with at most {max(row['empties'] for row in players.rows)} empty "
        "squares and forced moves aside. Each player met different positions, so compare it with "
        "its own chance column."
    )
    return [
        players.exhibit("Disc loss in the endgame", by_player, note=note),
        bands.exhibit("Disc loss by confidence", by_band, folded=True),
    ]


def _corners(found: QueryRows) -> Exhibit | None:
    columns = {**found.varying("match"), "player": "player", "taken": share("taken")}
    chosen = found.where(lambda row: row["n"])
    return chosen.exhibit("Corners taken when there was the choice", columns, folded=True)
