"""A study's declared limits. One passes only if it was measured, on a finished run, and held."""

from collections.abc import Iterator, Sequence

from runner.analysis.looks import earlier_looks
from runner.output import figures
from runner.output.document import Exhibit, Finding, Section, counted, listed
from runner.output.tables import RoundedCell, Row
from runner.report.source import Cell, QueryRows
from runner.report.study.reading import ReportedStudy
from runner.report.study.sheet import SHEET_STRATA

MOST_LIMITS_IN_SUMMARY = 12


def add(study: ReportedStudy, section: Section, *, every_limit: bool = False) -> None:
    """The end of a run lists only the limits that were not met, where there are many."""
    said = list(_openings(study))
    if not study.plan["limits"]:
        section.note(*said)
        return
    checks = study.view("verdicts", "arm", "split", "limit_number")
    checks = checks.where(lambda row: row["arm"] not in study.saw_truth)
    section.add(_table(checks, every_limit=every_limit or not study.brief))
    section.missed_check |= not checks.rows or any(row["status"] != "pass" for row in checks.rows)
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


def _table(checks: QueryRows, *, every_limit: bool) -> Exhibit | None:
    def limit(row: Row) -> str:
        if row["minimum"] is None:
            return f"<= {_amount(row, 'maximum').text}"
        return f">= {_amount(row, 'minimum').text}"

    columns: dict[str, Cell] = {
        "arm": "arm",
        "measure": "measure",
        **checks.varying(*SHEET_STRATA, "label"),
        "limit": limit,
        "measured": lambda row: _amount(row, "value"),
        "n": "n",
    }
    columns["95% bound"] = lambda row: _amount(row, _far_end(row))
    if len({row["on_bound"] for row in checks.rows}) > 1:
        columns["tests"] = lambda row: "the bound" if row["on_bound"] else "the measure"
    columns["result"] = lambda row: row["status"].replace("_", " ")
    if every_limit:
        return checks.exhibit("Limits", columns)
    if len(checks.rows) > MOST_LIMITS_IN_SUMMARY:
        unmet = checks.where(lambda row: row["status"] in ("miss", "not_measured"))
        return unmet.exhibit("Limits not met", columns)
    return checks.where(lambda row: row["status"] != "unfinished").exhibit("Limits", columns)


def _far_end(row: Row) -> str:
    """The end of the interval that lies towards the limit."""
    return "ci_low" if row["maximum"] is None else "ci_high"


def _is_shown(row: Row) -> bool:
    """Whether a limit holds for its bound too."""
    end = row[_far_end(row)]
    if end is None:
        return bool(row["measure"] != "p95_ms")
    return bool(end >= row["minimum"] if row["maximum"] is None else end <= row["maximum"])


def _amount(row: Row, column: str) -> RoundedCell:
    return figures.of_measure(row["measure"], row[column])


def _verdicts(study: ReportedStudy, checks: QueryRows) -> Iterator[str]:
    def subject(row: Row) -> str:
        return str(row["arm"]) if row["split"] == "all" else f"{row['arm']} on {row['split']}"

    for name, rows in checks.grouped(subject).items():
        yield f"Limits of {name}: {_in_words([row['status'] for row in rows])}."
    if weak := [row for row in checks.rows if row["status"] == "pass" and not _is_shown(row)]:
        first = weak[0]
        yield (
            f"{counted(len(weak), 'pass rests', 'passes rest')} on too few cases to be sure of: "
            f"the {first['measure']} of {first['arm']} could be {_worst(first)}. `bound = true` "
            "tests the 95% bound."
        )
    if not checks.rows:
        yield "NO PASS: no limit covers the arms of this run, so nothing was checked."
    elif not study.plan["lock_hash"]:
        yield "This is no frozen test split, so a pass is provisional."


def _worst(row: Row) -> str:
    return "much higher" if row[_far_end(row)] is None else _amount(row, _far_end(row)).text


def _in_words(statuses: Sequence[str]) -> str:
    if "unfinished" in statuses:
        return "NO PASS, because it has cases left to attempt"
    counts = {"missed": statuses.count("miss"), "not measured": statuses.count("not_measured")}
    unmet = " and ".join(f"{count} {how}" for how, count in counts.items() if count)
    if not unmet:
        return f"PASS, {len(statuses)} of {len(statuses)} checks met"
    return f"{'MISS' if counts['missed'] else 'NO PASS'}, {unmet} of {len(statuses)} checks"


def _openings(study: ReportedStudy) -> Iterator[str]:
    if not study.plan["lock_hash"]:
        return
    with study.source.database.widened():
        openings = study.rows("""
            SELECT o.*, simulated FROM openings o JOIN runs USING (run)
            WHERE study = $study ORDER BY opened_at""")
    logged = {row["run"] for row in openings}
    looks = earlier_looks(study.source.database, study.run, study.name)
    unlogged = [each for each in looks if not each.openings and each.run not in logged]
    were_simulated = [
        *(row["simulated"] for row in openings),
        *(each.simulated for each in looks for _ in range(each.openings)),
        *(each.simulated for each in unlogged),
    ]
    count, simulated = len(were_simulated), were_simulated.count(True)
    times = "once" if count == 1 else f"{count} times"
    if 0 < simulated < count:
        times += f", {simulated} of them with the simulator"
    yield f"The frozen test split has been opened {times}. First outcomes stand, errors too."
    if unlogged:
        runs = listed(f"{each.run} ({counted(each.cases, 'case')})" for each in unlogged)
        yield (
            f"Warning: its cases were scored outside this lock, by {runs}. Limits or arms that "
            "were chosen after seeing those results have had no fair test."
        )
    own = [row for row in openings if row["run"] == study.run and row["timeouts_s"]]
    policies = list(dict.fromkeys(map(_call_policy, own)))
    if len(policies) > 1:
        yield f"Warning: the calls' limits changed mid-test: {'; then '.join(policies)}."
    elif policies:
        yield f"Its calls had {policies[0]}, which the lock does not fix."


def _call_policy(opening: Row) -> str:
    timeouts = ", ".join(f"{each:g} s for {model}" for model, each in opening["timeouts_s"].items())
    return f"--retries {opening['retries']} and a timeout of {timeouts}"
