"""The section on what a run held fixed, and how to repeat it."""

import re
import shlex
from pathlib import Path

from runner.output.document import Section
from runner.output.tables import RoundedCell, Row
from runner.report.source import Cell, StoreQueries
from runner.runs.names import RunFacts


def section(source: StoreQueries, run: RunFacts) -> Section:
    models = source.query("""
        SELECT * FROM run_models FULL JOIN (
            SELECT run, model, string_agg(served_model, ', ' ORDER BY served_model) AS served_as
            FROM latency GROUP BY run, model
        ) USING (run, model) WHERE run = $run ORDER BY model""")
    fixed = source.query("FROM run_conditions WHERE run = $run")
    settings = source.query("""
        SELECT unnest(json_keys(settings)) AS setting, unnest(settings ->> '$.*') AS value
        FROM runs WHERE run = $run""")
    columns: dict[str, Cell] = {
        "model": "model",
        "provider": "provider",
        "requested": "model_id",
        "served as": "served_as",
        "input price": _price("input_price_usd"),
        "output price": _price("output_price_usd"),
        "price as of": "price_date",
        "requests a minute": "rpm",
        "in flight": "concurrency",
    }
    found = Section("Conditions")
    if not any(row["provider"] or row["served_as"] for row in models.rows):
        columns = {}  # an import that knows only the names
    priced = any(row["input_price_usd"] is not None for row in models.rows)
    prices = "Prices are for a million tokens." if priced else ""
    found.add(
        models.exhibit("Models", columns, note=prices),
        fixed.exhibit(
            "Seeds and hashes",
            {"of": "work", "name": "name", "value": _fixed_value(source)},
            note="Two runs with the same hash had the same prompts, code or cases.",
            folded=len(fixed.rows) > 8,
        ),
        settings.exhibit(
            "Settings",
            {
                "setting": "setting",
                "value": lambda row: _without_own_paths(row["value"] or "") or None,
            },
            folded=True,
        ),
    )
    version = f"The run was recorded by decision-runner {run.runner_version}."
    if run.command.startswith("runner ") and run.kind != "import":
        found.notes.append(f"{version} To repeat it as it was first started:")
        found.command = _without_own_paths(_as_new_run(run.command))
    else:
        found.notes.append(f"{version} Its command was:")
        found.command = _without_own_paths(run.command)
    return found


def _fixed_value(source: StoreQueries) -> Cell:
    """A lock's words for thresholds say `>= 0` for none, and leave a policy's own to its route."""
    routes = {
        f"thresholds of arm {row['arm']}": row["route"]
        for row in source.rows(
            "SELECT arm, spec ->> 'route' AS route FROM study_arms WHERE run = $run"
        )
    }

    def cell(row: Row) -> str:
        if row["name"] not in routes:
            return str(row["value"])
        gates = [each for each in row["value"].split("; ") if not each.endswith(" >= 0")]
        return "; ".join(filter(None, [routes[row["name"]], *gates])) or "none"

    return cell


def _price(column: str) -> Cell:
    def cell(row: Row) -> RoundedCell | None:
        if (usd := row[column]) is None:
            return None
        return RoundedCell(usd, f"${usd:.2f}" if usd == round(usd, 2) else f"${usd:g}")

    return cell


def _as_new_run(command: str) -> str:
    """With its `--run` the command would resume the run, and with `--reuse` ask nothing anew."""
    kept, words = [], iter(shlex.split(command))
    for word in words:
        if word in ("--run", "--reuse"):
            next(words, None)
        elif not word.startswith(("--run=", "--reuse=")):
            kept.append(word)
    return shlex.join(kept)


def _without_own_paths(text: str) -> str:
    """A report is for others, to whom its author's folders mean nothing."""
    for folder, short in ((Path.cwd(), ""), (Path.home(), "~/")):
        if folder != folder.parent:
            text = re.sub(rf"(?<![\w/.-]){re.escape(str(folder))}/", short, text)
    return text
