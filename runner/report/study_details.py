"""The exhibits that only some studies have: steps, repeats, judges, positions, their own SQL."""

import re

from runner.output import figures
from runner.report.charts import Axis, Bars
from runner.report.document import Exhibit
from runner.report.source import (
    Cell,
    Found,
    Row,
    interval,
    joined,
    number,
    percent,
    share,
)
from runner.report.study import STRATA, Study

_WITHIN = "WHERE run = $run AND study = $study"
_MOST_BLAMED_STEPS = 8


def own_tables(study: Study, warnings: list[str]) -> list[Exhibit | None]:
    import duckdb

    exhibits = []
    for each in study.results.plan["sql_tables"] or ():
        try:
            found = study.source.query(each["query"])
        except duckdb.Error as error:
            warnings.append(f"The table {each['title']!r} failed: {str(error).splitlines()[0]}")
            continue
        names = found.rows[0] if found.rows else ()
        columns = {re.sub(r"(?<!\d)_|_(?!\d)", " ", name): _own_cell(name) for name in names}
        exhibits.append(found.exhibit(each["title"], columns, folded=len(found.rows) > 30))
    return exhibits


def _own_cell(name: str) -> Cell:
    def cell(row: Row) -> object:
        value = row[name]
        is_rate = name in ("ci_low", "ci_high") or name.endswith("_rate")
        if is_rate and isinstance(value, float) and 0 <= value <= 1:
            return figures.percent(value, 1)
        return value

    return cell


def positions(study: Study) -> list[Exhibit | None]:
    quality = study.source.query(f"FROM position_quality {_WITHIN} ORDER BY split, mean_loss, arm")
    pairs = study.source.query(f"FROM position_agreement {_WITHIN} ORDER BY ALL")
    by_player: dict[str, Cell] = {
        **quality.varying("split"),
        "player": "arm",
        "discs lost a move": number("mean_loss"),
        "by chance": number("chance_loss"),
        "perfect moves": share("perfect", "scored"),
        "perfect by chance": percent("chance_rate"),
        "wins thrown away": share("thrown_wins", "winning"),
        "handed off": share("handed_off"),
    }
    by_pair = {**pairs.varying("split"), "a": "arm_a", "b": "arm_b", "same move": share("same")}
    note = (
        "Against perfect play. An error counts as the worst legal move, and chance is a random "
        "choice in the same positions."
    )
    scored = Found(quality.sql, [row for row in quality.rows if row["scored"]])
    return [scored.exhibit("Disc loss", by_player, note=note), pairs.exhibit("Agreement", by_pair)]


def steps(study: Study) -> list[Exhibit | None]:
    gains = study.in_arm_order(study.source.query(f"FROM swap_gains {_WITHIN}"), *STRATA)
    by_swap: dict[str, Cell] = {
        **gains.varying(*STRATA),
        "arm": study.name,
        "against": "base_arm",
        "right before": share("base_correct"),
        "right after": share("correct"),
        "fixed": "fixed",
        "broken": "broken",
    }
    exhibits = [gains.exhibit("What each swap changed", by_swap)]
    if study.source.rows(f"SELECT 1 FROM cases {_WITHIN} AND facts IS NOT NULL LIMIT 1"):
        facts = study.source.query(f"FROM fact_accuracy {_WITHIN} ORDER BY step_number, step, fact")
        by_fact: dict[str, Cell] = {
            **facts.varying("split"),
            "arm": study.name,
            "step": "step",
            "fact": "fact",
            "correct": share("correct"),
            "errors": "errors",
        }
        facts = study.in_arm_order(facts, "split")
        if facts.rows:
            exhibits.insert(0, _blame(study))
        exhibits.append(facts.exhibit("Accuracy by step and fact", by_fact, folded=True))
    return exhibits


def _blame(study: Study) -> Exhibit | None:
    found = study.source.query(f"""
        SELECT arm, question, label_set, split, step, cause, count(*) AS misses
        FROM blame {_WITHIN}
        GROUP BY ALL ORDER BY min(step_number), step, cause""")

    def origin(row: Row) -> str:
        return "an error" if row["cause"] == "error" else row["step"] or "after the steps"

    drawn = Found(found.sql, [row for row in found.rows if study.in_focus(row)])
    parts = list(drawn.grouped(origin))
    labels = [study.name, *drawn.varying("question").values()]
    bars = []
    for label, rows in study.in_arm_order(drawn).grouped(lambda row: joined(row, labels)).items():
        counts = [sum(row["misses"] for row in rows if origin(row) == part) for part in parts]
        bars.append((label, [count / sum(counts) for count in counts], f"{sum(counts):,} missed"))
    chart = Bars(parts, bars, Axis("Share of the arm's misses", "rate", whole=True))
    columns: dict[str, Cell] = {
        **found.varying(*STRATA),
        "arm": study.name,
        "step": "step",
        "cause": lambda row: row["cause"].replace("_", " "),
        "misses": "misses",
    }
    return study.in_arm_order(found, *STRATA).exhibit(
        "Blame by step",
        columns,
        chart=chart if len(parts) <= _MOST_BLAMED_STEPS else None,
        note="The step at which each miss began: the first that found something untrue.",
    )


def checks(study: Study) -> list[Exhibit | None]:
    """Whether the scores can be leaned on: repeats, option order, versions, labels, deadlines."""

    def by_arm(view: str, title: str, columns: dict[str, Cell]) -> Exhibit | None:
        found = study.source.query(f"FROM {view} {_WITHIN} ORDER BY ALL")
        strata = [name for name in STRATA if found.rows and name in found.rows[0]]
        shown = {**found.varying(*strata), "arm": study.name, **columns}
        return study.in_arm_order(found, *strata).exhibit(title, shown, folded=len(found.rows) > 12)

    plan, exhibits = study.results.plan, []
    if plan["repeats"] > 1:
        columns: dict[str, Cell] = {"same answer every time": share("stable", "cases")}
        columns |= {f"{how} right": f"{how}_right" for how in ("always", "sometimes", "never")}
        exhibits.append(by_arm("stability", "Stability across repeats", columns))
    if plan["shuffled"]:
        columns = {"chose the first": share("chose_first"), "95% interval": interval}
        exhibits.append(by_arm("order_bias", "Order bias", columns | {"chance": percent("chance")}))
    if study.source.rows("""
        SELECT model FROM latency WHERE run = $run AND n > 0 GROUP BY model HAVING count(*) > 1"""):
        columns = {"version": "served_model", "correct": share("correct"), "95% interval": interval}
        exhibits.append(by_arm("accuracy_by_version", "Accuracy by served version", columns))
    columns = {"fell back": share("fallbacks")}
    columns |= {name: name for name in ("late", "illegal", "stale", "failed")}
    exhibits.append(by_arm("fallbacks", "Decisions that fell back to the default", columns))
    if study.accuracy.varying("label_set"):
        exhibits.append(_label_agreement(study))
    return exhibits


def _label_agreement(study: Study) -> Exhibit | None:
    found = study.source.query(f"FROM label_agreement {_WITHIN} AND split IS NULL ORDER BY ALL")
    columns: dict[str, Cell] = {
        **found.varying("question"),
        "labels": "label_set_a",
        "against": "label_set_b",
        "agreed": share("agreed", "cases"),
        "95% interval": interval,
        "kappa": number("kappa"),
    }
    return found.exhibit("Agreement between label sets", columns, folded=len(found.rows) > 12)
