"""The section on how the calls went: latency, throughput, errors and spend."""

from runner.output import figures
from runner.report.charts import Axis, Bars, Lines, Series
from runner.report.document import Exhibit, Section, counted, listed
from runner.report.source import Cell, Found, Row, Source, dollars, number, time

_TIME_PARTS = {"waiting": "wait_ms", "service": "service_ms", "backoff": "backoff_ms"}


def section(source: Source) -> Section | None:
    spend = source.query("FROM costs WHERE run = $run ORDER BY model")
    if not spend.rows:
        return None
    latency = source.query("FROM latency WHERE run = $run ORDER BY model, served_model")
    errors = source.query("FROM error_kinds WHERE run = $run ORDER BY model, n DESC, outcome")
    found = Section("Operations", warnings=_warnings(source, spend, latency, errors))
    found.add(_distribution(source), _throughput(source), _latency(latency), _time_split(source))
    found.add(_spend(spend), _errors(errors))
    if latency.rows and not errors.rows:
        found.notes.append("No request failed.")
    return found


def _warnings(source: Source, spend: Found, latency: Found, errors: Found) -> list[str]:
    said = []
    sent = {row["model"]: row["attempts"] for row in spend.rows}
    for model, rows in errors.grouped("model").items():
        failed, final = (sum(row[column] for row in rows) for column in ("n", "final"))
        after = f"{final:,} of those ended a call" if final else "All of those were retried"
        said.append(
            f"{failed:,} of {counted(sent.get(model, failed), 'request')} to {model} failed. "
            f"{after}, and latency figures leave them out."
        )
    for model, rows in latency.grouped("model").items():
        versions = [row["served_model"] for row in rows if row["n"] and row["served_model"]]
        if len(versions) > 1:
            said.append(f"{model} answered as {listed(versions)}, so its results mix versions.")
    if busy := source.rows("FROM latency_distortion WHERE run = $run AND distorted ORDER BY model"):
        said.append(
            "The client was overloaded, which inflates the times of "
            f"{listed(dict.fromkeys(row['model'] for row in busy))}: its event loop lagged by "
            f"{figures.milliseconds(busy[0]['lag_ms']).text} at the 95th percentile."
        )
    for row in spend.rows:
        if unknown := row["missing_usage"] + row["in_flight_lost"]:
            said.append(
                f"The cost of {counted(unknown, 'request')} to {row['model']} is unknown, "
                "and is left out of the spend."
            )
        if row["reused"]:
            said.append(
                f"An earlier run gave {row['reused']:,} of the answers of {row['model']}, "
                "with the times that it measured."
            )
    return said


def _distribution(source: Source) -> Exhibit | None:
    found = source.query("FROM latency_curve WHERE run = $run ORDER BY ALL")
    versions = {(row["model"], row["served_model"]) for row in found.rows}
    moved = len(versions) > len({model for model, _ in versions})
    curves = found.grouped(lambda row: row["model"] + f" as {row['served_model']}" * moved)
    series = [
        Series(name, points)
        for name, rows in curves.items()
        if (points := [(row["service_ms"], row["percentile"]) for row in rows if row["service_ms"]])
    ]
    chart = Lines(
        series, Axis("Service time", "ms", log=True), Axis("Answered by then", "rate", whole=True)
    )
    note = "Successful requests. Further left is quicker, and steeper is steadier."
    return found.exhibit("Latency distribution", chart=chart, note=note)


def _throughput(source: Source) -> Exhibit | None:
    found = source.query("FROM throughput WHERE run = $run ORDER BY limit_group, from_s")
    if not found.rows:
        return None
    # A limit far above the traffic would flatten every line, so it is only named.
    in_sight = 5 * max(row["peak_per_s"] for row in found.rows)
    series, limits = [], []
    for name, rows in found.grouped("limit_group").items():
        limit = rows[0]["limit_per_s"]
        points = [(row["from_s"], row["peak_per_s"]) for row in rows]
        series.append(Series(name, points, limit=limit if limit and limit <= in_sight else None))
        if limit:
            limits.append(f"{round(limit, 2):,g} a second for {name}")
    note = f"Limits: {listed(limits)}." if limits else "The run had no request limit."
    reading = "A dashed line is a limit." * any(each.limit for each in series)
    if (seconds := found.rows[0]["seconds"]) > 1:
        reading += f" Each point is the busiest second of {seconds:,}."
    chart = Lines(series, Axis("Seconds since the first request"), Axis("Requests a second"))
    columns: dict[str, Cell] = {
        "models": "limit_group",
        "requests": "attempts",
        "in the busiest second": "peak_per_s",
        "limit a second": number("limit_per_s", 1),
    }
    totals = [
        max(rows, key=lambda row: row["peak_per_s"])
        | {"attempts": sum(row["attempts"] for row in rows)}
        for rows in found.grouped("limit_group").values()
    ]
    return Found(found.sql, totals).exhibit(
        "Requests against the limit", columns, chart=chart, note=note, chart_note=reading
    )


def _latency(found: Found) -> Exhibit | None:
    columns: dict[str, Cell] = {
        "model": "model",
        "served as": "served_model",
        "successes": "n",
        **{name: time(f"{name}_ms") for name in ("p50", "p95", "p99")},
        **{name: name for name in ("errors", "timeouts", "retries")},
    }
    return found.exhibit("Latency of successful requests", columns)


def _time_split(source: Source) -> Exhibit | None:
    found = source.query("FROM time_split WHERE run = $run AND wait_ms IS NOT NULL ORDER BY model")
    bars = []
    for row in found.rows:
        parts = [row[column] or 0 for column in _TIME_PARTS.values()]
        if whole := sum(parts):
            shares = [part / whole for part in parts]
            bars.append((row["model"], shares, figures.milliseconds(whole).text))
    return found.exhibit(
        "Where a request's time goes",
        {"model": "model"} | {name: time(column) for name, column in _TIME_PARTS.items()},
        chart=Bars(list(_TIME_PARTS), bars, Axis("Share of the mean time", "rate", whole=True)),
        note="Means. Waiting is the client's queue for its limits. Only service is latency.",
    )


def _spend(found: Found) -> Exhibit | None:
    columns: dict[str, Cell] = {
        "model": "model",
        "requests": "attempts",
        "tokens in": "input_tokens",
        "tokens out": "output_tokens",
        "cost": dollars("cost_usd"),
    }
    return found.exhibit("Spend", columns, note="At list prices. A shared call counts once.")


def _errors(found: Found) -> Exhibit | None:
    def kind(row: Row) -> str:
        names = {"retry": "passing error", "fail": "failure", "invalid": "invalid reply"}
        return names.get(row["outcome"], str(row["outcome"]))

    columns: dict[str, Cell] = {
        "model": "model",
        "kind": kind,
        "HTTP status": "http_status",
        "requests": "n",
        "not retried": "final",
        "example": "example_error",
    }
    return found.exhibit("Errors by kind", columns)
