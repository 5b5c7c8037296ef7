"""What is printed when a study ends: accuracy first, and the rest only where it applies."""

from collections.abc import Sequence
from dataclasses import replace

from db.database import Database
from runner.analysis.study_results import IN_STUDY, Results, Row, studies_of, varying
from runner.output import figures
from runner.output.summary import Summary
from runner.output.tables import Table
from runner.report.summary import blame, sheet
from runner.report.summary.fallbacks import fallback_table

MOST_PAIRS_SHOWN = 10
MOST_ROWS_BESIDE_OWN_TABLES = 60
_STRATA = ("question", "label_set", "split")


def summarise_run(database: Database, run: str) -> Summary:
    summary = Summary()
    for results in studies_of(database, run):
        part = _summarise(results)
        summary.tables += part.tables
        summary.notes += [f"{results.study}: " * results.named + note for note in part.notes]
        summary.missed_limit |= part.missed_limit
    return summary


def _summarise(results: Results) -> Summary:
    plan, notes = results.plan, list(results.plan["notes"] or ())
    usage = {row["arm"]: row for row in results.rows(_USAGE)}
    tables = _accuracy(results, usage, notes)
    if sum(not row["judge"] for row in usage.values()) > 1:
        tables += _comparisons(results, notes)
    if any(row["repeats"] > 1 for row in usage.values()):
        tables.append(_stability(results))
        notes.append("Intervals and tests count cases, not repeats.")
    tables.append(fallback_table(results))
    if plan["shuffled"]:
        tables.append(_order_bias(results))
    if results.rows(_MOVED):
        tables.append(_by_version(results))
        notes.append("A model answered as several versions: read its accuracy by version.")
    notes += _counts(results, usage)
    verdict = Summary()
    if plan["gated"]:
        tables.append(sheet.gate_table(results, sheet.rows(results, slices=False)))
        notes += sheet.gate_notes(results)
        verdict = sheet.verdict(results, every_limit=False)
    tables += blame.tables(results.database, results.run, results.study)
    notes += blame.notes(results.database, results.run, results.study)
    tables += _own_tables(results, notes)
    tables = [table for table in (*tables, *verdict.tables) if table.rows]
    return Summary(tables, [*notes, *verdict.notes], verdict.missed_limit)


_USAGE = f"""
SELECT * FROM (SELECT arm, judge, repeats, saw_truth FROM study_arms WHERE {IN_STUDY}) LEFT JOIN (
    SELECT arm, count(*) AS decided, count(error) AS failed, min(error) AS an_error,
        count(traceback) AS raised, quantile_disc(time_ms, 0.5) FILTER (error IS NULL) AS p50_ms,
        1000 * known_sum(cost_usd) / count(*) AS cost_per_1000_usd
    FROM _standing_decisions WHERE {IN_STUDY} GROUP BY arm
) USING (arm)"""
_MOVED = """
SELECT model FROM _attempts WHERE run = $run AND outcome = 'ok' GROUP BY model
HAVING min(served_model) <> max(served_model)"""


def _accuracy(results: Results, usage: dict[str, Row], notes: list[str]) -> list[Table]:
    rows = results.view("accuracy_by_cohort", *_STRATA, "cohort")
    if not rows:
        notes.append("No decided case has a label, so nothing is scored: see the view `decisions`.")
    if len(rows) > MOST_ROWS_BESIDE_OWN_TABLES and results.plan["sql_tables"]:
        notes.append(f"The view `accuracy` has {len(rows)} rows, with their intervals.")
        rows = []
    strata = varying(rows, (*_STRATA, "cohort"))
    repeated = any(row["cases"] != row["n"] for row in rows)
    split = {row["split"] for row in rows} - {"all"}
    title = "Accuracy" + (f" on the {split.pop()} split" if split and "split" not in strata else "")
    decimals = int(any(row["cases"] >= 1000 for row in rows))
    scores = [
        results.labels(row, strata)
        | ({"cases": row["cases"]} if repeated else {})
        | {"n": row["n"], "correct": row["correct"], "errors": row["errors"]}
        | {"accuracy": figures.percent(row["accuracy"], 1)}
        | {"95% interval": figures.interval(row["ci_low"], row["ci_high"], decimals)}
        for row in rows
    ]
    charges = {
        arm: results.labels(usage[arm], ())
        | {"median time": figures.milliseconds(usage[arm]["p50_ms"])}
        | {"per 1,000": figures.dollars(usage[arm]["cost_per_1000_usd"])}
        for arm in dict.fromkeys(row["arm"] for row in rows)
    }
    records = [
        row | {key: usage[row["arm"]][key] for key in ("p50_ms", "cost_per_1000_usd")}
        for row in rows
    ]
    if strata:
        per_decision = results.table("Time and cost of a decision", list(charges.values()))
        return [replace(results.table(title, scores), records=records), per_decision]
    joined = [score | charges[row["arm"]] for score, row in zip(scores, rows, strict=True)]
    return [replace(results.table(title, joined), records=records)]


def _comparisons(results: Results, notes: list[str]) -> list[Table]:
    keys = (*_STRATA, "cohort")
    rows = results.rows(
        f"FROM comparisons WHERE {IN_STUDY} ORDER BY {', '.join(keys)}, arm_a, arm_b"
    )
    rows = [row for row in rows if not {row["arm_a"], row["arm_b"]} & results.saw_truth]
    if len(rows) > MOST_PAIRS_SHOWN:
        notes.append(f"The view `comparisons` has {len(rows)} paired tests of the arms.")
        return []
    strata = varying(rows, keys)
    corrected = any(row["p_holm"] != row["p_value"] for row in rows)
    unmatched = any(row["unmatched"] for row in rows)
    shown = [
        {name.replace("_", " "): row[name] for name in strata}
        | {"a": row["arm_a"], "b": row["arm_b"], "both right": row["both_right"]}
        | {"only a": row["only_a"], "only b": row["only_b"], "neither": row["neither"]}
        | ({"unmatched": row["unmatched"]} if unmatched else {})
        | {"p": figures.p_value(row["p_value"])}
        | ({"p, corrected": figures.p_value(row["p_holm"])} if corrected else {})
        for row in rows
    ]
    return [replace(results.table("Paired comparisons", shown), records=rows)]


def _stability(results: Results) -> Table:
    rows = results.view("stability", *_STRATA)
    strata = varying(rows, _STRATA)
    shown = [
        results.labels(row, strata)
        | {"same answer every time": figures.share(row["stable"], row["cases"])}
        | {key.replace("_", " "): row[key] for key in row if key.endswith("_right")}
        for row in rows
    ]
    return results.table("Stability across repeats", shown)


def _order_bias(results: Results) -> Table:
    rows = results.view("order_bias", "question", "split")
    strata = varying(rows, ("question", "split"))
    shown = [
        results.labels(row, strata)
        | {
            "chose the first option": figures.share(row["chose_first"], row["n"]),
            "95% interval": figures.interval(row["ci_low"], row["ci_high"]),
            "chance": figures.percent(row["chance"]),
        }
        for row in rows
    ]
    return results.table("Order bias", shown)


def _by_version(results: Results) -> Table:
    rows = results.view("accuracy_by_version", *_STRATA)
    strata = varying(rows, _STRATA)
    shown = [
        results.labels(row, strata)
        | {
            "version": row["served_model"],
            "correct": figures.share(row["correct"], row["n"]),
            "95% interval": figures.interval(row["ci_low"], row["ci_high"]),
        }
        for row in rows
    ]
    return results.table("Accuracy by served version", shown)


def _counts(results: Results, usage: dict[str, Row]) -> list[str]:
    """Whatever the accuracy table leaves out, or counts without saying why."""
    strata: Sequence[Row] = results.plan["strata"] or ()
    cases = sum(each["cases"] for each in strata)
    notes = []
    if disputed := sum(each["cases"] for each in strata if each["disputed"]):
        notes.append(f"Disputed cases, which are counted apart: {disputed:,}.")
    if unlabelled := results.rows(_UNLABELLED)[0]["n"]:
        notes.append(f"Cases with no label, which are not scored: {unlabelled:,}.")
    for row in results.rows(_PEOPLE_AMONG_SIMULATED):
        notes.append(f"{row['arm']} is a real person, and the other arms are simulated.")
    for name, arm in sorted(usage.items()):
        planned = cases * arm["repeats"]
        if (left := planned - (arm["decided"] or 0)) > 0:
            notes.append(f"{name} has not attempted {left:,} of its {planned:,} decisions.")
        if arm["failed"]:
            where = " Tracebacks are in the view `decisions`." if arm["raised"] else ""
            notes.append(
                f"{name} failed on {arm['failed']:,} of {arm['decided']:,}, for example: "
                f"{arm['an_error'][:200].rstrip('.')}.{where}"
            )
    return notes


_PEOPLE_AMONG_SIMULATED = f"""
SELECT arm FROM study_arms SEMI JOIN (FROM _runs WHERE simulated) USING (run)
WHERE {IN_STUDY} AND kind = 'person' ORDER BY arm"""
_UNLABELLED = f"""
SELECT count(*) AS n FROM (FROM _cases WHERE {IN_STUDY} AND len(labels) = 0 AND NOT disputed)
ANTI JOIN (FROM _standing_decisions WHERE {IN_STUDY} AND judge) USING (case_id)"""


def _own_tables(results: Results, notes: list[str]) -> list[Table]:
    import duckdb

    tables = []
    for each in results.plan["sql_tables"] or ():
        try:
            tables.append(results.table(each["title"], _as_percent(results.rows(each["query"]))))
        except duckdb.Error as error:
            notes.append(f"The table {each['title']!r} failed: {str(error).splitlines()[0]}")
    return tables


def _as_percent(rows: list[Row]) -> list[Row]:
    def shown(name: str, cell: object) -> object:
        is_rate = name in ("accuracy", "ci_low", "ci_high") or name.endswith("_rate")
        return (
            figures.percent(cell, 1) if is_rate and isinstance(cell, float) and cell <= 1 else cell
        )

    return [{name: shown(name, cell) for name, cell in row.items()} for row in rows]
