"""The part of a run's summary that every kind of work shares: latency, spend and warnings."""

from db.database import Database
from runner.output import figures
from runner.output.summary import Summary
from runner.output.tables import Table


def summarise(database: Database, run: str) -> Summary:
    latency = database.rows("FROM latency WHERE run = $run ORDER BY ALL", run=run)
    costs = database.rows("FROM costs WHERE run = $run ORDER BY ALL", run=run)
    summary = Summary(notes=warnings(database, run))
    if latency:
        rows = [
            {
                "model": row["model"],
                "served as": row["served_model"],
                "n": row["n"],
                **{p: figures.milliseconds(row[f"{p}_ms"]) for p in ("p50", "p95", "p99")},
                **{count: row[count] for count in ("errors", "timeouts", "retries")},
            }
            for row in latency
        ]
        summary.tables.append(Table.of("Latency of successful calls", rows, latency))
    if costs:
        rows = [
            {
                "model": row["model"],
                "requests": row["attempts"],
                "input tokens": row["input_tokens"],
                "output tokens": row["output_tokens"],
                "cost": figures.dollars(row["cost_usd"]),
            }
            for row in costs
        ]
        summary.tables.append(Table.of("Spend, at list prices", rows, costs))
    for row in costs:
        if row["reused"]:
            summary.notes.append(
                f"{row['reused']:,} answers of {row['model']} were reused, at no spend."
            )
        if unknown := row["missing_usage"] + row["in_flight_lost"]:
            requests = f"{unknown:,} request{'s' * (unknown > 1)}"
            summary.notes.append(
                f"The cost of {requests} to {row['model']} is unknown, and left out."
            )
    return summary


def warnings(database: Database, run: str) -> list[str]:
    moved = """SELECT model, string_agg(DISTINCT served_model, ' and ' ORDER BY served_model)
        FROM _attempts WHERE run = $run AND outcome = 'ok'
        GROUP BY model HAVING min(served_model) <> max(served_model) ORDER BY model"""
    found = [
        f"Warning: {model} answered as {versions}, so the results above mix versions. "
        "Pin one, or split them by served_model."
        for model, versions in database.execute(moved, run=run).fetchall()
    ]
    distorted = """SELECT string_agg(DISTINCT model, ', ' ORDER BY model), max(lag_ms),
            bool_or(time_scale > 1)
        FROM latency_distortion JOIN runs USING (run) WHERE run = $run AND distorted"""
    models, lag_ms, is_sped_up = database.execute(distorted, run=run).fetchall()[0]
    if models:
        remedy = "--time-scale" if is_sped_up else "--concurrency or --rpm"
        found.append(
            f"Warning: this process was busy, which inflates the latency of {models} (its loop "
            f"lagged by {figures.milliseconds(lag_ms).text} at p95). Lower {remedy}, or use "
            "--http fast or --workers."
        )
    return found
