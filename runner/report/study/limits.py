"""A study's declared limits. One passes only if it was measured, on a finished run, and held."""

from collections.abc import Iterator, Sequence

from runner.output import figures
from runner.output.tables import Row, Shown
from runner.report.document import Exhibit, Finding, Section, listed
from runner.report.source import Cell, Found
from runner.report.study.reading import Study
from runner.report.study.sheet import SHEET_STRATA


def add(study: Study, section: Section, *, every_limit: bool = False) -> None:
    """The end of a run lists only the limits that were not met."""
    said = list(_openings(study))
    if not study.plan["limits"]:
        section.note(*said)
        return
    checks = study.view("verdicts", "arm", "split", "limit_number")
    checks = checks.where(lambda row: row["arm"] not in study.saw_truth)
    section.add(_table(checks, every_limit=every_limit or not study.brief))
    section.missed_check |= any(row["status"] != "pass" for row in checks.rows)
    verdicts = list(_verdicts(study, checks))
    if study.brief or not checks.rows:
        section.note(*said, *verdicts)
    else:
        section.findings.append(Finding(claim(checks.rows, study.where), " ".join(verdicts + said)))


def claim(checks: Sequence[Row], where: str) -> str:
    failing = {row["arm"] for row in checks if row["status"] != "pass"}
    passing = sorted({row["arm"] for row in checks} - failing)
    missing = {row["arm"] for row in checks if row["status"] == "miss"}
    if passing or missing == failing:
        return f"{listed(passing) or 'No arm'} met every limit{where}."
    return f"This run cannot tell whether any arm meets every limit{where}."


def _table(checks: Found, *, every_limit: bool) -> Exhibit | None:
    def limit(row: Row) -> str:
        if row["minimum"] is None:
            return f"<= {_amount(row, 'maximum').text}"
        return f">= {_amount(row, 'minimum').text}"

    columns: dict[str, Cell] = {
        "arm": "arm",
        "measure": "measure",
        **checks.varying(*SHEET_STRATA),
        "limit": limit,
        "measured": lambda row: _amount(row, "value"),
        "n": "n",
    }
    if any(row["bound"] is not None for row in checks.rows):
        columns["95% bound"] = lambda row: _amount(row, "bound")
    columns["result"] = lambda row: row["status"].replace("_", " ")
    if every_limit:
        return checks.exhibit("Limits", columns)
    unmet = checks.where(lambda row: row["status"] in ("miss", "not_measured"))
    return unmet.exhibit("Limits not met", columns)


def _amount(row: Row, column: str) -> Shown:
    if row["measure"] == "p95_ms":
        return figures.milliseconds(row[column])
    if row["measure"] == "cost_per_1000_usd":
        return figures.dollars(row[column])
    return figures.percent(row[column], 1)


def _verdicts(study: Study, checks: Found) -> Iterator[str]:
    def subject(row: Row) -> str:
        return str(row["arm"]) if row["split"] == "all" else f"{row['arm']} on {row['split']}"

    for name, rows in checks.grouped(subject).items():
        yield f"Verdict for {name}: {_in_words([row['status'] for row in rows])}."
    if not checks.rows:
        yield "No limit covers the arms of this run."
    elif not study.plan["lock_hash"]:
        yield "This is no frozen test split, so a pass is provisional."


def _in_words(statuses: Sequence[str]) -> str:
    if "unfinished" in statuses:
        return "NO PASS, because it has cases left to attempt"
    counts = {"missed": statuses.count("miss"), "not measured": statuses.count("not_measured")}
    unmet = " and ".join(f"{count} {how}" for how, count in counts.items() if count)
    if not unmet:
        return f"PASS, {len(statuses)} of {len(statuses)} checks met"
    return f"{'MISS' if counts['missed'] else 'NO PASS'}, {unmet} of {len(statuses)} checks"


def _openings(study: Study) -> Iterator[str]:
    if not study.plan["lock_hash"]:
        return
    openings = study.source.rows("""
        SELECT o.*, simulated FROM openings o JOIN runs USING (run)
        WHERE study = $study ORDER BY opened_at""")
    simulated = len([row for row in openings if row["simulated"]])
    times = "once" if len(openings) == 1 else f"{len(openings)} times"
    if 0 < simulated < len(openings):
        times += f", {simulated} of them with the simulator"
    yield f"The frozen test split has been opened {times}. First outcomes stand, errors too."
    own = [row for row in openings if row["run"] == study.run and row["timeouts_s"]]
    policies = list(dict.fromkeys(map(_call_policy, own)))
    if len(policies) > 1:
        yield f"Warning: the calls' limits changed mid-test: {'; then '.join(policies)}."
    elif policies:
        yield f"Its calls had {policies[0]}, which the lock does not fix."


def _call_policy(opening: Row) -> str:
    timeouts = ", ".join(f"{each:g} s for {model}" for model, each in opening["timeouts_s"].items())
    return f"--retries {opening['retries']} and a timeout of {timeouts}"
