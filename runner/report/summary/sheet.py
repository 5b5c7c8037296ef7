"""The result sheet and the verdict, formatted from the views `sheet` and `verdicts`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from runner.analysis.study_results import IN_STUDY, Results, Row, varying
from runner.output import figures
from runner.output.summary import Summary
from runner.output.tables import Shown, Table

_STRATA = ("question", "label_set", "split", "cohort", "slice")
_Columns = Mapping[str, Callable[[Row], Any]]


def _share(count: str, n: str) -> Callable[[Row], Shown]:
    return lambda row: figures.share(row[count], row[n])


def _count(column: str) -> Callable[[Row], Any]:
    return lambda row: row[column]


_GATE: _Columns = {
    "n": _count("n"),
    "auto": _share("auto", "n"),
    "review": _count("review"),
    "false auto": _share("false_auto", "auto"),
    "out-of-scope miss": _share("out_of_scope_missed", "out_of_scope"),
    "high-impact miss": _share("high_impact_missed", "high_impact"),
}
_FULL: dict[str, _Columns] = {
    "Cases and outcomes": {
        "n": _count("n"),
        "disputed": _count("disputed"),
        "unlabelled": _count("unlabelled"),
        "not attempted": _count("not_attempted"),
        "correct": _share("correct", "n"),
        "auto": _share("auto", "n"),
        "review": _share("review", "n"),
    },
    "Wrong routes": {
        "false auto / auto": _share("false_auto", "auto"),
        "false auto / n": _share("false_auto", "n"),
        "out-of-scope miss": _share("out_of_scope_missed", "out_of_scope"),
        "high-impact miss": _share("high_impact_missed", "high_impact"),
        "ambiguous miss": _share("ambiguous_missed", "ambiguous"),
        "confident and wrong": _share("high_confidence_errors", "valid"),
        "of those, auto": _count("high_confidence_errors_auto"),
    },
    "Latency and availability": {
        "timed": _count("timed"),
        "p50": lambda row: figures.milliseconds(row["p50_ms"]),
        "p95": lambda row: figures.milliseconds(row["p95_ms"]),
        "timeouts": _count("timeouts"),
        "errors": _count("errors"),
        "invalid": _count("invalid_replies"),
        "mismatches": _count("version_mismatches"),
        "retries": _count("retries"),
        "delay to review": lambda row: figures.milliseconds(row["review_delay_ms"]),
    },
    "Charge and human outcomes": {
        "input tokens": _count("input_tokens"),
        "output tokens": _count("output_tokens"),
        "missing usage": _count("missing_usage"),
        "estimate": lambda row: figures.dollars(row["cost_usd"]),
        "reviewer minutes": _count("reviewer_minutes"),
        "pending": _count("pending"),
        "ended wrong": _share("resolution_errors", "n"),
    },
}


def rows(results: Results, *, slices: bool) -> list[Row]:
    return [row for row in results.view("sheet", *_STRATA) if slices or row["slice"] is None]


def gate_table(results: Results, sheet: Sequence[Row]) -> Table:
    """The few columns that the summary shows, less any that no row can fill."""
    columns = {
        name: cell
        for name, cell in _GATE.items()
        if "miss" not in name or any(cell(row).value is not None for row in sheet)
    }
    return _table(results, "Auto or review", [row for row in sheet if row["n"]], columns)


def gate_notes(results: Results) -> list[str]:
    unmeasured = results.rows(f"""
        SELECT DISTINCT arm, measure FROM (
            SELECT arm, unnest(answers).reason AS reason, unnest(evidence).measure AS measure
            FROM _standing_decisions WHERE {IN_STUDY} AND NOT judge
        ) WHERE reason = 'no_measure' ORDER BY ALL""")
    notes = [
        f"{row['arm']} gave no {row['measure']}, so its threshold sent those cases to review. "
        "--threshold ARM=VALUE sets one arm's alone."
        for row in unmeasured
    ]
    if uncounted := results.rows(_UNCOUNTED_SUBTYPES):
        named = ", ".join(f"{row['subtype']} ({row['cases']:,})" for row in uncounted[:5])
        notes.append(
            f"No miss rate counts the review cases of these subtypes: {named}. "
            "Use out_of_scope, high_impact or ambiguous."
        )
    return notes


_UNCOUNTED_SUBTYPES = f"""
SELECT coalesce(subtype, 'none') AS subtype, count(DISTINCT case_id) AS cases
FROM (SELECT run, study, case_id, subtype, unnest(labels, max_depth := 2) FROM _cases
    WHERE {IN_STUDY} AND NOT disputed
        AND coalesce(subtype, '') NOT IN ('out_of_scope', 'high_impact', 'ambiguous'))
JOIN study_questions USING (run, study, question)
WHERE list_contains(review, label) GROUP BY ALL ORDER BY cases DESC, subtype"""


def full_tables(results: Results, sheet: Sequence[Row]) -> list[Table]:
    tables = [_table(results, title, sheet, columns) for title, columns in _FULL.items()]
    actuals = {row["arm"]: row for row in sheet}
    bills = [
        {
            "arm": row["arm"],
            "route": row["route"],
            "price as of": row["price_date"],
            "estimate": figures.dollars(row["cost_usd"]),
            "missing usage": row["missing_usage"],
            "actual bill": figures.dollars(actuals[row["arm"]]["arm_bill_usd"]),
            "reviewer minutes": actuals[row["arm"]]["arm_reviewer_minutes"],
        }
        for row in results.rows(_ROUTES)
        if row["arm"] in actuals
    ]
    return [*tables, results.table("Each arm in all", bills)]


_ROUTES = f"""
WITH used AS (
    SELECT arm, sum(cost_usd) AS cost_usd, count(*) - count(cost_usd) AS missing_usage,
        list_distinct(flatten(list(DISTINCT string_split(coalesce(model, ''), '+')))) AS names
    FROM _standing_decisions WHERE {IN_STUDY} GROUP BY arm
), priced AS (
    SELECT arm, cost_usd, missing_usage,
        models -> ('/' || replace(replace(unnest(names), '~', '~0'), '/', '~1')) AS m
    FROM used CROSS JOIN (SELECT models FROM runs WHERE run = $run)
)
SELECT arm, cost_usd, missing_usage, min(m ->> '$.price.as_of') AS price_date,
    string_agg((m ->> 'provider') || ' ' || (m ->> 'id'), ', ' ORDER BY m ->> 'id') AS route
FROM priced GROUP BY arm, cost_usd, missing_usage ORDER BY arm"""


def verdict(results: Results, *, every_limit: bool) -> Summary:
    """A limit passes only if it was measured, on a finished run, and held."""
    notes = _openings(results)
    if not results.plan["limits"]:
        return Summary(notes=notes)
    checks = [
        row
        for row in results.view("verdicts", "split", "limit_number")
        if row["arm"] not in results.saw_truth
    ]
    checks.sort(key=lambda row: row["arm"])
    strata = varying(checks, _STRATA)
    has_bounds = any(row["bound"] is not None for row in checks)
    shown = [
        {"arm": row["arm"], "measure": row["measure"]}
        | results.labels(row, strata)
        | {
            "limit": f"<= {_amount(row, 'maximum').text}"
            if row["minimum"] is None
            else f">= {_amount(row, 'minimum').text}",
            "measured": _amount(row, "value"),
            "n": row["n"],
        }
        | ({"95% bound": _amount(row, "bound")} if has_bounds else {})
        | {"result": row["status"].replace("_", " ")}
        for row in checks
        if every_limit or row["status"] in ("miss", "not_measured")
    ]
    for arm, split in dict.fromkeys((row["arm"], row["split"]) for row in checks):
        statuses = [row["status"] for row in checks if (row["arm"], row["split"]) == (arm, split)]
        where = "" if split == "all" else f" on {split}"
        notes.append(f"Verdict for {arm}{where}: {_in_words(statuses)}.")
    if not checks:
        notes.append("No limit covers the arms of this run.")
    elif not results.plan["lock_hash"]:
        notes.append("This is no frozen test split, so a pass is provisional.")
    table = results.table("Limits" if every_limit else "Limits not met", shown)
    missed = any(row["status"] != "pass" for row in checks)
    return Summary([table] if shown else [], notes, missed)


def _in_words(statuses: Sequence[str]) -> str:
    if "unfinished" in statuses:
        return "NO PASS, because it has cases left to attempt"
    missed, unmeasured = statuses.count("miss"), statuses.count("not_measured")
    if not missed and not unmeasured:
        return f"PASS, {len(statuses)} of {len(statuses)} checks met"
    parts = [f"{missed} missed"] * bool(missed) + [f"{unmeasured} not measured"] * bool(unmeasured)
    return f"{'MISS' if missed else 'NO PASS'}, {' and '.join(parts)} of {len(statuses)} checks"


def _amount(row: Row, column: str) -> Shown:
    if row["measure"] == "p95_ms":
        return figures.milliseconds(row[column])
    if row["measure"] == "cost_per_1000_usd":
        return figures.dollars(row[column])
    return figures.percent(row[column], 1)


def _openings(results: Results) -> list[str]:
    if not results.plan["lock_hash"]:
        return []
    openings = results.rows("""
        SELECT o.*, simulated FROM openings o JOIN runs USING (run)
        WHERE study = $study ORDER BY opened_at""")
    simulated = sum(row["simulated"] for row in openings)
    times = "once" if len(openings) == 1 else f"{len(openings)} times"
    if 0 < simulated < len(openings):
        times += f", {simulated} of them with the simulator"
    notes = [f"The frozen test split has been opened {times}. First outcomes stand, errors too."]
    own = [row for row in openings if row["run"] == results.run and row["timeouts_s"]]
    policies = list(dict.fromkeys(map(_call_policy, own)))
    if len(policies) > 1:
        notes.append(f"Warning: the calls' limits changed mid-test: {'; then '.join(policies)}.")
    elif policies:
        notes.append(f"Its calls had {policies[0]}, which the lock does not fix.")
    return notes


def _call_policy(opening: Row) -> str:
    timeouts = ", ".join(f"{each:g} s for {model}" for model, each in opening["timeouts_s"].items())
    return f"--retries {opening['retries']} and a timeout of {timeouts}"


def _table(results: Results, title: str, sheet: Sequence[Row], columns: _Columns) -> Table:
    strata = varying(sheet, _STRATA)
    shown = [
        results.labels(row | {"slice": row["slice"] or "(all)"}, strata)
        | {name: cell(row) for name, cell in columns.items()}
        for row in sheet
    ]
    return results.table(title, shown)
