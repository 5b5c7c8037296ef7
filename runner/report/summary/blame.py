"""The tables that grade a study's steps, for the studies that have true facts or swaps."""

from collections import defaultdict
from functools import partial
from typing import Any

from db.database import Database
from runner.output import figures
from runner.output.tables import Table

Row = dict[str, Any]

_STUDY = "run = $run AND study = $study"
_STRATA = ("question", "label_set", "split")
_MOST_FACTS_NAMED = 3


def tables(database: Database, run: str, study: str) -> list[Table]:
    rows = partial(database.rows, run=run, study=study)
    swaps = rows(_SWAPS)
    truthful = {row["arm"] for row in swaps if row["saw_truth"]}
    gains = rows(f"FROM swap_gains WHERE {_STUDY} ORDER BY ALL") if swaps else []
    found = []
    # `picks` grades gated answers by its own rules, and a second grading could disagree with it.
    is_graded_here = rows(_ANY_TRUE_FACT) and (swaps or not rows(_ANY_PICK))
    if is_graded_here and (facts := rows(_FACTS)):
        bases = {row["arm"]: row["base_arm"] for row in gains}
        found += [_facts_table(facts, bases, truthful), _blame_table(rows(_BLAME), truthful)]
    return [table for table in [*found, _gains_table(gains, truthful)] if table.rows]


def notes(database: Database, run: str, study: str) -> list[str]:
    rows = partial(database.rows, run=run, study=study)
    swaps = rows(_SWAPS)
    if not swaps:
        return []
    said = []
    if truthful := sorted({row["arm"] for row in swaps if row["saw_truth"]}):
        said.append(
            f"Saw the truth: {', '.join(truthful)}. Such a score shows what fixing a step would "
            "gain, not what a model can do."
        )
    if rows(f"SELECT 1 FROM _study_plans WHERE {_STUDY} AND sensitive"):
        return said  # It stores no steps to check the swaps against.
    reached = defaultdict(list)
    for row in rows(_REACHED):
        reached[row["arm"]].append(row)
    for swap in swaps:
        steps = reached[swap["arm"]]
        hit = [row for row in steps if swap["target"] in (row["step"], row["name"])]
        if not hit:
            names = ", ".join(dict.fromkeys(row["step"] for row in steps)) or "none"
            said.append(
                f"{swap['arm']} never reached {swap['target']!r}, so nothing was swapped there. "
                f"Its steps are: {names}."
            )
        elif swap["source"] == "truth" and not any(row["has_truth"] for row in hit):
            said.append(
                f"{swap['arm']}: no case has a true fact for {swap['target']!r}, so nothing was "
                "swapped there. Name each true fact as its question is named."
            )
    return said


_SWAPS = f"""
SELECT arm, saw_truth, unnest(json_keys(spec, 'swap')) AS target,
    unnest(spec ->> '$.swap.*') AS source
FROM study_arms WHERE {_STUDY} ORDER BY arm"""

_ANY_TRUE_FACT = f"SELECT 1 FROM cases WHERE {_STUDY} AND facts IS NOT NULL LIMIT 1"
_ANY_PICK = f"SELECT 1 FROM picks WHERE {_STUDY} LIMIT 1"

_REACHED = f"""
SELECT arm, step, step || '.' || fact AS name,
    count(correct) > 0 OR fact IN (SELECT question FROM study_questions WHERE {_STUDY}) AS has_truth
FROM step_facts WHERE {_STUDY} GROUP BY arm, step, fact ORDER BY min(step_number)"""

_FACTS = f"""
FROM fact_accuracy WHERE {_STUDY}
ORDER BY split, max(step_number) OVER (PARTITION BY step), step, fact"""

_BLAME = f"""
SELECT arm, question, label_set, split, step, cause, count(*) AS misses,
    sum(count(*)) OVER (PARTITION BY arm, question, label_set, split)::BIGINT AS all_misses,
    list_histogram(flatten(list(wrong_facts))) AS facts
FROM blame WHERE {_STUDY} GROUP BY arm, question, label_set, split, step, cause
ORDER BY question, label_set, split, arm, min(step_number), cause"""


def _facts_table(rows: list[Row], bases: dict[str, str], truthful: set[str]) -> Table:
    strata = _varying(rows, ("split",))
    by_arm: dict[str, dict[tuple[str, ...], tuple[int, int]]] = defaultdict(dict)
    for row in rows:
        key = (*(row[name] for name in strata), row["step"], row["fact"])
        by_arm[row["arm"]][key] = row["correct"], row["n"]
    # A swap after the graded steps leaves them as they were, and a second column would add nothing.
    arms = [arm for arm in sorted(by_arm) if by_arm[arm] != by_arm.get(bases.get(arm, ""))]
    keys = dict.fromkeys(
        (*(row[name] for name in strata), row["step"], row["fact"]) for row in rows
    )
    return Table(
        "Accuracy by step and fact",
        [*strata, "step", "fact", *(_marked(arm, truthful) for arm in arms)],
        [
            [*key, *(figures.share(*by_arm[arm].get(key, (None, None))) for arm in arms)]
            for key in keys
        ],
    )


def _blame_table(rows: list[Row], truthful: set[str]) -> Table:
    strata = _varying(rows, _STRATA)
    return Table(
        "Where each miss began",
        [*strata, "arm", "step", "cause", "misses", "commonest wrong facts"],
        [
            [
                *(row[name] for name in strata),
                _marked(row["arm"], truthful),
                row["step"],
                row["cause"],
                figures.share(row["misses"], row["all_misses"]),
                _commonest(row["facts"] or {}),
            ]
            for row in rows
        ],
    )


def _gains_table(rows: list[Row], truthful: set[str]) -> Table:
    strata = _varying(rows, _STRATA)
    return Table(
        "What each swap changed",
        [*strata, "arm", "against", "correct before", "correct after", "fixed", "broken"],
        [
            [
                *(row[name] for name in strata),
                _marked(row["arm"], truthful),
                row["base_arm"],
                figures.share(row["base_correct"], row["n"]),
                figures.share(row["correct"], row["n"]),
                row["fixed"],
                row["broken"],
            ]
            for row in rows
        ],
    )


def _varying(rows: list[Row], columns: tuple[str, ...]) -> list[str]:
    return [name for name in columns if len({row[name] for row in rows}) > 1]


def _marked(arm: str, truthful: set[str]) -> str:
    return f"{arm} (saw the truth)" if arm in truthful else arm


def _commonest(counts: dict[str, int]) -> str | None:
    ranked = sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))[:_MOST_FACTS_NAMED]
    return ", ".join(f"{fact} {count}" for fact, count in ranked) or None
