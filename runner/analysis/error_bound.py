"""Rule one: the widest coverage whose error bound holds."""

from collections.abc import Sequence
from math import floor

from policy.calibration import (
    GRID,
    STARTS,
    Accepted,
    accepted_needed,
    cases_needed,
    widest_threshold,
)
from runner.analysis.chosen import Chosen
from runner.analysis.subject import Findings, Parts, Row, Subject, intervals
from runner.output import figures

# The thousandth is corrected by comparison, so that it agrees with a gate's `>=` to the last bit.
_HISTOGRAM = """
    WITH weighted AS (
        SELECT arm, question, label_set, measure, split, case_group, correct, held, value,
            floor(value * 1000) AS near,
            1 / count(*) OVER (PARTITION BY arm, question, case_id) AS weight
        FROM gated WHERE split IN ($choose, $score)
    ), grouped AS (
        SELECT arm, question, label_set, measure, split, case_group,
            CASE WHEN NOT held
                THEN near + (value >= (near + 1) / 1000)::INTEGER - (value < near / 1000)::INTEGER
                END / 1000 AS level,
            fsum(weight) AS cases, coalesce(fsum(weight) FILTER (NOT correct), 0) AS wrong
        FROM weighted GROUP BY ALL
    ), stacked AS (
        SELECT *, sum(cases) OVER (
            PARTITION BY arm, question, split, case_group ORDER BY level DESC NULLS LAST) AS so_far
        FROM grouped
    )
    SELECT arm, question, label_set, measure, split, level, fsum(cases) AS cases,
        fsum(wrong) AS wrong,
        fsum(if(case_group IS NULL, cases, so_far ** 2 - (so_far - cases) ** 2)) AS squares
    FROM stacked GROUP BY ALL ORDER BY question, arm, level"""


def choose_by_error(
    subject: Subject, parts: Parts, max_error: float, findings: Findings
) -> list[Chosen]:
    """Reads the view `gated`. Answers that the gate holds anyway are never accepted."""
    histograms: dict[tuple[str, str, str], list[Row]] = {}
    for row in subject.rows(_HISTOGRAM, choose=parts.choose, score=parts.score):
        if not subject.arms[row["arm"]].saw_truth:
            histograms.setdefault((row["arm"], row["question"], row["split"]), []).append(row)
    choices, limit = [], f"{max_error * 100:g}%"
    for (arm, question, split), histogram in histograms.items():
        if split != parts.choose:
            continue
        choices.append(chosen := _choose(subject, histogram, parts, max_error))
        row = _row(chosen, histograms.get((arm, question, parts.score), []), parts)
        findings.add(f"The widest coverage with at most {limit} wrong", row)
        where = arm + f", {question}" * (len(subject.questions) > 1)
        if chosen.reason:
            findings.note(f"{where}: {chosen.reason}.")
        elif row["error"].value is None:
            findings.note(f"{where}: it accepts no held-out case, so nothing confirms it.")
        elif row["error 95%"].value[0] > max_error:
            findings.note(f"{where}: the held-out error is clearly over {limit}. Do not use it.")
        if any(each["squares"] > each["cases"] + 1e-9 for each in histogram):
            findings.note("The cases of a group may err together, so a group counts as one case.")
    findings.note(parts.describe())
    if any(each.threshold is not None for each in choices):
        findings.note(
            f"With 95% confidence, each threshold's error on cases like these is {limit} or less."
        )
    return choices


def _accepted(histogram: Sequence[Row]) -> dict[float, Accepted]:
    levels = [row for row in histogram if row["level"] is not None]
    accepted, sums = {}, dict.fromkeys(("cases", "wrong", "squares"), 0.0)
    for threshold in GRID:
        while levels and levels[-1]["level"] >= threshold:
            level = levels.pop()
            sums = {name: total + level[name] for name, total in sums.items()}
        accepted[threshold] = Accepted(**sums)
    return accepted


def _total(histogram: Sequence[Row]) -> int:
    return round(sum(row["cases"] for row in histogram))


def _choose(subject: Subject, histogram: Sequence[Row], parts: Parts, max_error: float) -> Chosen:
    accepted, total = _accepted(histogram), _total(histogram)
    chosen = widest_threshold(accepted, max_error)
    settings: Row = {"max_error": max_error, "cases": total}
    reason = None
    if chosen is not None:
        settings |= {"accepted": accepted[chosen].cases, "wrong": accepted[chosen].wrong}
    elif needed := cases_needed(accepted, total, max_error):
        settings["cases_needed"] = needed
        reason = f"too few cases: it has {total:,} to choose on, and needs about {needed:,}"
    elif accepted[STARTS[-1]].cases < accepted[GRID[-1]].cases / 2:
        reason = (
            f"its {histogram[0]['measure']} is mostly under {STARTS[-1]}, the rule's lowest start: "
            "try another --measure, or --margin"
        )
    else:
        reason = (
            f"no threshold shows so low an error on its {total:,} cases: that takes at least "
            f"{accepted_needed(max_error) or 0:,} independent cases accepted, with none wrong"
        )
    first = histogram[0]
    return Chosen(
        subject=subject,
        arm=first["arm"],
        key=first["question"],
        measure=first["measure"],
        threshold=chosen,
        rule="max-error",
        chosen_on=parts.name(parts.choose),
        scored_on=None if parts.same_cases else parts.name(parts.score),
        label_set=first["label_set"],
        reason=reason,
        settings=settings,
    )


def _row(chosen: Chosen, held_out: Sequence[Row], parts: Parts) -> Row:
    seen = chosen.settings
    scored = Accepted() if chosen.threshold is None else _accepted(held_out)[chosen.threshold]
    worth, total = scored.independent(), _total(held_out)
    # A part of a case is dropped from the count, and stays in the errors.
    counts = (min(worth.wrong, cases := floor(worth.cases + 1e-9)), cases)
    [interval] = intervals(chosen.subject.database, [counts], decimals=1)
    is_scored = chosen.threshold is not None and total > 0
    name = "same cases" if parts.same_cases else "held out"
    return {
        "study": chosen.subject.study,
        "question": chosen.key,
        "label_set": chosen.label_set,
        "arm": chosen.arm,
        "measure": chosen.measure,
        "threshold": chosen.threshold,
        "chosen on: accepted": figures.share(_count(seen.get("accepted")), seen["cases"]),
        "chosen on: wrong": _count(seen.get("wrong")),
        f"{name}: accepted": figures.share(_count(scored.cases) if is_scored else None, total),
        f"{name}: wrong": _count(scored.wrong) if is_scored else None,
        "error": figures.percent(scored.wrong / scored.cases if cases else None, 1),
        "error 95%": interval,
    }


def _count(cases: float | None) -> float | None:
    """Repeats make fractions of a case."""
    return cases and round(cases, 2)
