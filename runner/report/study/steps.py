"""The exhibits that grade a study's steps, for the studies that have true facts or swaps."""

from collections.abc import Iterator

from db.database import IN_STUDY
from runner.output import figures
from runner.output.charts import Axis, Bars
from runner.output.document import Exhibit, Section
from runner.output.tables import Row
from runner.report.source import Cell, QueryRows, joined, share
from runner.report.study.reading import STRATA, ReportedStudy

_MOST_FACTS_NAMED = 3
_MOST_STEPS_DRAWN = 8
_MOST_DIRECTIONS = 10


def add(study: ReportedStudy, section: Section) -> None:
    rows = study.source.rows
    swaps = rows(f"""
        SELECT arm, spec ->> 'like' AS base_arm, unnest(json_keys(spec, 'swap')) AS target,
            unnest(spec ->> '$.swap.*') AS source
        FROM study_arms WHERE {IN_STUDY} ORDER BY arm""")
    has_facts = rows(f"SELECT 1 FROM cases WHERE {IN_STUDY} AND facts IS NOT NULL LIMIT 1")
    # `picks` grades gated answers by its own rules, and a second grading could disagree with it.
    if has_facts and (swaps or not rows(f"SELECT 1 FROM picks WHERE {IN_STUDY} LIMIT 1")):
        facts = _facts(study, bases={swap["arm"]: swap["base_arm"] for swap in swaps})
        section.add(facts, _directions(study), _blame(study) if facts else None)
    if swaps:
        section.add(_gains(study))
    # A sensitive study stores no steps to check its swaps against.
    if swaps and not study.plan["sensitive"]:
        section.warnings += _idle_swaps(study, swaps)


def _facts(study: ReportedStudy, bases: dict[str, str]) -> Exhibit | None:
    found = study.source.query(f"""
        FROM fact_accuracy WHERE {IN_STUDY}
        ORDER BY split, max(step_number) OVER (PARTITION BY step), step, fact""")

    def fact(row: Row) -> tuple[str, str, str]:
        return row["split"], row["step"], row["fact"]

    scores = {
        arm: {fact(row): (row["correct"], row["n"]) for row in rows}
        for arm, rows in sorted(found.grouped("arm").items())
    }

    def score_of(arm: str) -> Cell:
        return lambda row: figures.share(*scores[arm].get(fact(row), (None, None)))

    # A swap after the graded steps leaves them as they were, and a second column would add nothing.
    arms = [arm for arm in scores if scores[arm] != scores.get(bases.get(arm, ""))]
    columns = {**found.varying("split"), "step": "step", "fact": "fact"}
    columns |= {study.arm({"arm": arm}): score_of(arm) for arm in arms}
    facts = found.having({fact(row): row for row in found.rows}.values())
    return facts.exhibit("Accuracy by step and fact", columns, folded=True)


def _directions(study: ReportedStudy) -> Exhibit | None:
    found = study.source.query(f"""
        FROM fact_accuracy WHERE {IN_STUDY} AND false_yes + false_no > 0
        ORDER BY false_yes + false_no DESC, arm, step, fact""")
    copies = {
        row["arm"]
        for row in study.rows(f"FROM study_arms WHERE {IN_STUDY} AND spec ->> 'like' IS NOT NULL")
    }
    found = found.where(lambda row: row["arm"] not in copies)
    columns = study.labels(found, "split") | {name: name for name in ("step", "fact", "n")}
    columns |= {"false yes": "false_yes", "false no": "false_no"}
    note = "A false yes finds something that is not so, and a false no misses something that is."
    shown = found.having(found.rows[:_MOST_DIRECTIONS] if study.brief else found.rows)
    return shown.exhibit("Commonest wrong facts, by direction", columns, note=note)


def _blame(study: ReportedStudy) -> Exhibit | None:
    found = study.source.query(f"FROM _blame_totals WHERE {IN_STUDY} ORDER BY step_number, cause")
    columns: dict[str, Cell] = {
        **study.labels(found, *STRATA),
        "step": "step",
        "cause": "cause",
        "misses": share("misses", "all_misses"),
        "commonest wrong facts": _commonest_facts,
    }
    chart = None if study.brief else _blame_chart(study, found.where(study.focus.holds))
    found = study.in_order(found, *STRATA)
    return found.exhibit(
        "Where each miss began",
        columns | {"cause": lambda row: row["cause"].replace("_", " ")},
        chart=chart,
        note="A miss begins at the first step that found something untrue.",
        records=found.records(columns),
    )


def _blame_chart(study: ReportedStudy, found: QueryRows) -> Bars | None:
    def origin(row: Row) -> str:
        return "an error" if row["cause"] == "error" else row["step"] or "after the steps"

    parts = list(found.grouped(origin))
    if len(parts) > _MOST_STEPS_DRAWN:
        return None
    labels = [study.arm, *found.varying("question").values()]
    bars = []
    for label, rows in study.in_order(found).grouped(lambda row: joined(row, labels)).items():
        counts = [sum(row["misses"] for row in rows if origin(row) == part) for part in parts]
        bars.append((label, [count / sum(counts) for count in counts], f"{sum(counts):,} missed"))
    return Bars(parts, bars, Axis("Share of the arm's misses", "rate", whole=True))


def _commonest_facts(row: Row) -> str | None:
    ranked = sorted((row["facts"] or {}).items(), key=lambda pair: (-pair[1], pair[0]))
    return ", ".join(f"{fact} {count}" for fact, count in ranked[:_MOST_FACTS_NAMED]) or None


def _gains(study: ReportedStudy) -> Exhibit | None:
    found = study.view("swap_gains", *STRATA)
    columns: dict[str, Cell] = {
        **study.labels(found, *STRATA),
        "against": "base_arm",
        "correct before": share("base_correct"),
        "correct after": share("correct"),
        "fixed": "fixed",
        "broken": "broken",
    }
    return found.exhibit("What each swap changed", columns)


def _idle_swaps(study: ReportedStudy, swaps: list[Row]) -> Iterator[str]:
    reached = study.source.query(f"""
        SELECT arm, step, step || '.' || fact AS name, count(correct) > 0
            OR fact IN (SELECT question FROM study_questions WHERE {IN_STUDY}) AS has_truth
        FROM step_facts WHERE {IN_STUDY} GROUP BY arm, step, fact ORDER BY min(step_number)
    """).grouped("arm")
    for swap in swaps:
        steps = reached.get(swap["arm"], [])
        hit = [row for row in steps if swap["target"] in (row["step"], row["name"])]
        if not hit:
            names = ", ".join(dict.fromkeys(row["step"] for row in steps)) or "none"
            yield (
                f"{swap['arm']} never reached {swap['target']!r}, so nothing was swapped there. "
                f"Its steps are: {names}."
            )
        elif swap["source"] == "truth" and not any(row["has_truth"] for row in hit):
            yield (
                f"{swap['arm']}: no case has a true fact for {swap['target']!r}, so nothing was "
                "swapped there. Name each true fact as its question is named."
            )
