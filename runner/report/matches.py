"""The section on a run's Othello matches."""

from runner.output import figures
from runner.output.tables import Shown
from runner.report import match_findings
from runner.report.charts import Axis, Estimate, Intervals, Lines, Series, Unit
from runner.report.document import Exhibit, Section
from runner.report.source import (
    Cell,
    Found,
    Row,
    Source,
    dollars,
    interval,
    number,
    p_value,
    percent,
    share,
    time,
)

# Code players break ties by the order of the options, which is no bias of judgement.
_CHOSEN_BY_A_MODEL = " AND decided_by NOT IN ('random', 'greedy', 'checklist', 'search', 'gtp')"
MOST_POOLS_DRAWN = 4
_BY_STAGE = ", list_position(['opening', 'midgame', 'endgame'], stage)"


def section(source: Source) -> Section | None:
    results = source.query("FROM win_rates WHERE run = $run ORDER BY match")
    if not results.rows:
        return None
    mirrored = {row["match"] for row in results.rows if row["player_a"] == row["player_b"]}

    def player(row: Row) -> str:
        return (
            f"{row['player']} ({row['side']})" if row["match"] in mirrored else str(row["player"])
        )

    def by_side(view: str, order: str = "", where: str = "") -> Found:
        """A view with a row for each side of a match, and names that tell the sides apart."""
        found = source.query(f"FROM {view} WHERE run = $run{where}\nORDER BY match, side{order}")
        return Found(found.sql, [row | {"player": player(row)} for row in found.rows])

    stats = by_side("player_stats")
    totals = source.rows("FROM player_totals WHERE run = $run ORDER BY player")
    found = Section(
        "Matches",
        findings=match_findings.findings(results.rows, stats.rows, totals),
        warnings=match_findings.warnings(results.rows),
    )
    found.add(_win_rates(results), _results(results))
    found.add(*_strength(source), _speed_and_cost(stats))
    found.add(
        _first_option(by_side("first_option", ", decided_by", _CHOSEN_BY_A_MODEL)),
        _checks(by_side("check_accuracy", ", check_name")),
        _hand_offs(by_side("hand_offs", _BY_STAGE)),
        *_disc_loss(source),
        _corners(by_side("corners")),
    )
    return found


def _win_rates(results: Found) -> Exhibit | None:
    rows = [
        Estimate(
            row["match"],
            row["win_rate"],
            row["ci_low"],
            row["ci_high"],
            f"{figures.percent(row['win_rate']).text} ({interval(row).text})",
        )
        for row in results.rows
        if row["win_rate"] is not None
    ]
    chart = Intervals(rows, Axis("Win rate of the first player", "rate", whole=True), 0.5)
    note = "Draws aside, with 95% intervals. One that crosses 50% leaves the match undecided."
    return results.exhibit("Win rates", chart=chart, note=note)


def _results(results: Found) -> Exhibit | None:
    columns: dict[str, Cell] = {
        "match": "match",
        **{name: name for name in ("wins", "draws", "losses")},
        **{
            name: name
            for name in ("forfeits", "unfinished")
            if any(row[name] for row in results.rows)
        },
        "distinct games": "distinct_games",
        "pairs won": "pair_wins",
        "pairs lost": "pair_losses",
        "win rate": percent("win_rate"),
        "95% interval": interval,
        "p-value": p_value("p_value"),
    }
    note = "From the first player's side."
    if any(row["paired"] for row in results.rows):
        note += " With openings, the interval and the p-value count pairs of games."
    if any(row["sequential"] for row in results.rows):
        note += " For a match played until decided, they allow for stopping early."
    return results.exhibit("Results", columns, note=note)


def _strength(source: Source) -> list[Exhibit | None]:
    rated = source.query("""
        SELECT r.*, cost_per_game_usd, mean_ms
        FROM ratings r LEFT JOIN player_totals USING (run, player)
        WHERE run = $run ORDER BY pool, rating DESC, player""")
    if not rated.rows:
        return []
    pools = rated.grouped("pool")
    # Players that no chain of games links are on separate scales, so never on one chart.
    drawn = sorted(pools, key=lambda pool: -len(pools[pool]))[:MOST_POOLS_DRAWN]
    numbers = {pool: place for place, pool in enumerate(pools, 1)}

    def span(row: Row) -> Shown:
        if _is_fixed(row):
            return Shown(row["ci_low"], "fixed")
        return Shown(row["ci_low"], f"{row['ci_low']:z.0f} to {row['ci_high']:z.0f}")

    def against(pool: str, title: str, column: str, label: str, unit: Unit) -> Exhibit | None:
        known = [row for row in pools[pool] if row[column] is not None and row["mean_ms"]]
        if len(known) < 2 or not any(row[column] for row in known):
            return None
        series = [
            Series(row["player"], [(row[column], row["rating"])], [(row["ci_low"], row["ci_high"])])
            for row in known
        ]
        chart = Lines(series, Axis(label, unit, log=True), Axis("Rating", from_zero=False))
        note = "Higher and further left is better."
        if len(pools) > 1:
            title += f", pool {numbers[pool]}"
            note += " Ratings compare only within a pool."
        return rated.exhibit(title, chart=chart, note=note)

    columns: dict[str, Cell] = {
        "pool": lambda row: str(numbers[row["pool"]]) if len(pools) > 1 else None,
        "player": "player",
        "rating": number("rating", 0),
        "95% interval": span,
        "games": "games",
        "score": percent("score"),
        "time per move": time("mean_ms"),
        "cost per game": dollars("cost_per_game_usd"),
    }
    note = "Bradley-Terry ratings on the Elo scale."
    if len(pools) > 1:
        note += " No games link one pool to another, so compare players within a pool."
    elif not rated.rows[0]["anchored"]:
        note += " They average 0, so they cannot be compared with another run's."
    if any(map(_is_fixed, rated.rows)):
        note += " A fixed rating sets the scale, and is not measured by this run."
    if len(pools) > len(drawn):
        note += f" The charts have the {len(drawn)} largest pools."
    charts = []
    for pool in drawn:
        charts += [
            against(pool, "Strength against cost", "cost_per_game_usd", "Cost per game", "usd"),
            against(pool, "Strength against time", "mean_ms", "Mean time per move", "ms"),
        ]
    return [*charts, rated.exhibit("Ratings", columns, note=note)]


def _is_fixed(rated: Row) -> bool:
    return bool(rated["ci_low"] == rated["ci_high"])


def _speed_and_cost(stats: Found) -> Exhibit | None:
    columns: dict[str, Cell] = {
        **stats.varying("match"),
        "player": "player",
        "moves": "moves",
        "mean": time("mean_ms"),
        "p50": time("p50_ms"),
        "p95": time("p95_ms"),
        "cost per game": dollars("cost_per_game_usd"),
    }
    timed = Found(stats.sql, [row for row in stats.rows if row["moves"]])
    note = "Forced moves are left out, since no one is asked for them."
    return timed.exhibit(
        "Time per move and cost per game", columns, note=note, folded=len(stats.rows) > 6
    )


def _first_option(found: Found) -> Exhibit | None:
    several = bool(found.varying("match"))
    rows = [
        Estimate(
            row["player"] + f", by {row['decided_by']}" * (row["decided_by"] not in row["player"]),
            row["rate"],
            row["ci_low"],
            row["ci_high"],
            figures.share(row["first_picked"], row["n"]).text,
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


def _checks(found: Found) -> Exhibit | None:
    sides = found.grouped(lambda row: f"{row['player']} in {row['match']}")
    flawed = {
        name: rows for name, rows in sides.items() if any(row["correct"] < row["n"] for row in rows)
    }
    rows = [
        Estimate(
            _check_name(row),
            row["balanced_accuracy"],
            None,
            None,
            figures.percent(row["balanced_accuracy"]).text,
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
        chart_note="Players with no wrong answer are not drawn." * (len(flawed) < len(sides)),
        folded=not rows,
    )


def _check_name(row: Row) -> str:
    return str(row["check_name"]).replace("_", " ")


def _hand_offs(found: Found) -> Exhibit | None:
    columns: dict[str, Cell] = {
        **found.varying("match"),
        "player": "player",
        "stage": "stage",
        "handed off": share("handed_off"),
        "time if kept": time("kept_ms"),
        "time if handed off": time("handed_off_ms"),
    }
    note = "Moves that the router passed to its second model."
    return found.exhibit("Hand-offs by stage", columns, note=note)


def _disc_loss(source: Source) -> list[Exhibit | None]:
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


def _corners(found: Found) -> Exhibit | None:
    columns = {**found.varying("match"), "player": "player", "taken": share("taken")}
    chosen = Found(found.sql, [row for row in found.rows if row["n"]])
    return chosen.exhibit("Corners taken when there was the choice", columns, folded=True)
