"""The section on how the calls went: latency, throughput, errors and spend."""

from collections.abc import Iterator

from runner.output import figures
from runner.output.charts import Axis, Bars, Lines, Series
from runner.output.document import Exhibit, Section, counted, listed
from runner.output.tables import Row
from runner.report.source import Cell, QueryRows, StoreQueries, dollars, number, time
from runner.runs.names import RunFacts

_USUAL_RETRIES = 0.01
_TIME_PARTS = {"waiting": "wait_ms", "service": "service_ms", "backoff": "backoff_ms"}


def section(source: StoreQueries, run: RunFacts, *, brief: bool) -> Section:
    """`brief` keeps to what the terminal shows."""
    found = Section("Operations")
    spend = source.query("FROM costs WHERE run = $run ORDER BY model")
    if not spend.rows:
        return found
    latency = source.query("FROM latency WHERE run = $run ORDER BY model, served_model")
    # A newcomer would take the hurried simulator's times for the model's.
    found.add(_latency(latency, timed=not brief or (run.time_scale or 1) == 1), _spend(spend))
    found.warnings += [*_versions(latency), *_overload(source, run), *_uncounted(spend)]
    found.problems += _never_answered(latency)
    if brief:
        return found
    errors = source.query("FROM error_kinds WHERE run = $run ORDER BY model, n DESC, outcome")
    found.add(_distribution(source), _throughput(source), _time_split(source), _errors(errors))
    for said, is_serious in _failed_requests(errors, spend):
        (found.problems if is_serious else found.warnings).append(said)
    if latency.rows and not errors.rows:
        found.note("No request failed.")
    return found


def _never_answered(latency: QueryRows) -> Iterator[str]:
    for model, rows in latency.grouped("model").items():
        failed = sum(row["errors"] + row["timeouts"] for row in rows)
        if failed and not any(row["n"] for row in rows):
            yield f"No call to {model} gave a usable answer, so no figure here measures it."


def _failed_requests(errors: QueryRows, spend: QueryRows) -> Iterator[tuple[str, bool]]:
    """Each with whether it is more than the odd retry that every long run has."""
    sent = {row["model"]: row["attempts"] for row in spend.rows}
    for model, rows in errors.grouped("model").items():
        failed, final = (sum(row[column] for row in rows) for column in ("n", "final"))
        after = f"{final:,} of those ended a call" if final else "All of those were retried"
        said = (
            f"{failed:,} of {counted(sent.get(model, failed), 'request')} to {model} failed. "
            f"{after}, and latency figures leave them out."
        )
        yield said, bool(final) or failed >= _USUAL_RETRIES * sent.get(model, failed)


def _versions(latency: QueryRows) -> Iterator[str]:
    for model, rows in latency.grouped("model").items():
        versions = [row["served_model"] for row in rows if row["n"] and row["served_model"]]
        if len(versions) > 1:
            yield (
                f"{model} answered as {listed(versions)}, so its results mix versions. "
                "Pin one, or split them by served_model."
            )


def _overload(source: StoreQueries, run: RunFacts) -> Iterator[str]:
    distorted = "FROM latency_distortion WHERE run = $run AND distorted ORDER BY model"
    # At any other speed, the times are already marked as not real.
    if (run.time_scale or 1) == 1 and (busy := source.rows(distorted)):
        models = listed(dict.fromkeys(row["model"] for row in busy))
        lag = figures.milliseconds(max(row["lag_ms"] for row in busy)).text
        yield (
            f"The runner's process was busy, which inflates the latency of {models} (its loop "
            f"lagged by {lag} at p95). Lower --concurrency or --rpm, or use --workers."
        )
    [paused] = source.rows("SELECT count(*) AS n FROM _attempts WHERE run = $run AND paused")
    if paused["n"]:
        yield (
            f"The runner's process was paused during {counted(paused['n'], 'request')}, "
            "so their times are unknown, and left out."
        )


def _uncounted(spend: QueryRows) -> Iterator[str]:
    for row in spend.rows:
        if unknown := row["missing_usage"] + row["in_flight_lost"]:
            yield (
                f"The cost of {counted(unknown, 'request')} to {row['model']} is unknown, "
                "and left out of the spend."
            )
        if row["reused"]:
            yield (
                f"{row['reused']:,} answers of {row['model']} were reused, at no spend and with "
                "the times that an earlier run measured."
            )


def _distribution(source: StoreQueries) -> Exhibit | None:
    found = source.query("FROM latency_curve WHERE run = $run ORDER BY ALL")
    versions = {(row["model"], row["served_model"]) for row in found.rows}
    moved = len(versions) > len({model for model, _ in versions})
    curves = found.grouped(
        lambda row: f"{row['model']} as {row['served_model']}" if moved else row["model"]
    )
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


def _throughput(source: StoreQueries) -> Exhibit | None:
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
    reading = "A dashed line is a limit." if any(each.limit for each in series) else ""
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
    return found.having(totals).exhibit(
        "Requests against the limit", columns, chart=chart, note=note, chart_note=reading
    )


def _latency(found: QueryRows, *, timed: bool) -> Exhibit | None:
    columns: dict[str, Cell] = {
        "model": "model",
        "served as": "served_model",
        "successes": "n",
        **{name: time(f"{name}_ms") for name in ("p50", "p95", "p99") if timed},
        **{name: name for name in ("errors", "timeouts", "retries")},
    }
    title = "Latency of successful calls" if timed else "Calls"
    return found.exhibit(title, columns, records=found.rows)


def _time_split(source: StoreQueries) -> Exhibit | None:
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


def _spend(found: QueryRows) -> Exhibit | None:
    columns: dict[str, Cell] = {
        "model": "model",
        "requests": "attempts",
        "input tokens": "input_tokens",
        "output tokens": "output_tokens",
        "cost": dollars("cost_usd"),
    }
    if any(row["cache_saved_usd"] for row in found.rows):
        columns["saved by caching"] = dollars("cache_saved_usd")
    return found.exhibit(
        "Spend, at list prices", columns, note="A shared call counts once.", records=found.rows
    )


def _errors(found: QueryRows) -> Exhibit | None:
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
