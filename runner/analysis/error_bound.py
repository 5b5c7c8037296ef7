"""Rule one: the widest coverage whose error bound holds."""

from collections.abc import Sequence

from policy.calibration import GRID, Accepted, accepted_needed, cases_needed, widest_threshold
from runner import figures
from runner.analysis.chosen import Chosen
from runner.analysis.subject import Findings, Parts, Row, Subject

# The thousandth is corrected by comparison, so that it agrees with a gate's `>=` to the last bit.
_HISTOGRAM = """
    WITH weighted AS (
        SELECT arm, question, label_set, measure, correct, held, value, floor(value * 1000) AS near,
            1 / count(*) OVER (PARTITION BY arm, question, case_id) AS weight
        FROM gated WHERE split = $choose
    )
    SELECT arm, question, label_set, measure,
        CASE WHEN NOT held
            THEN near + (value >= (near + 1) / 1000)::INTEGER - (value < near / 1000)::INTEGER
            END / 1000 AS level,
        fsum(weight) AS cases, coalesce(fsum(weight) FILTER (NOT correct), 0) AS wrong
    FROM weighted GROUP BY ALL ORDER BY question, arm, level DESC"""
_HELD_OUT = """
    WITH automatic AS (
        SELECT * REPLACE (CASE WHEN NOT held THEN value END AS value) FROM gated
        WHERE split = $score
    )
    FROM _coverage('automatic', $at)"""


def choose_by_error(
    subject: Subject, parts: Parts, max_error: float, findings: Findings
) -> list[Chosen]:
    """Reads the view `gated`. Answers that the gate holds anyway are never accepted."""
    histograms: dict[tuple[str, str], list[Row]] = {}
    for row in subject.rows(_HISTOGRAM, choose=parts.choose):
        if not subject.arms[row["arm"]].saw_truth:
            histograms.setdefault((row["arm"], row["question"]), []).append(row)
    choices = [_choose(subject, rows, parts, max_error) for rows in histograms.values()]
    at = sorted({each.threshold for each in choices if each.threshold is not None})
    held_out = {
        (row["arm"], row["question"], row["threshold"]): row
        for row in (subject.rows(_HELD_OUT, score=parts.score, at=at) if at else [])
    }
    limit = f"{max_error * 100:g}%"
    for each in choices:
        scored = held_out.get((each.arm, each.key, each.threshold))
        findings.add(f"The widest coverage with at most {limit} wrong", _row(each, scored, parts))
        where = each.arm + f", {each.key}" * (len(subject.questions) > 1)
        if each.reason:
            findings.note(f"{where}: {each.reason}.")
        elif scored and scored["accepted"] and 1 - scored["ci_high"] > max_error:
            findings.note(f"{where}: the held-out error is clearly over {limit}. Do not use it.")
    findings.note(parts.describe())
    if at:
        findings.note(
            f"With 95% confidence, each threshold's error on cases like these is {limit} or less."
        )
    return choices


def _choose(subject: Subject, histogram: Sequence[Row], parts: Parts, max_error: float) -> Chosen:
    levels = [row for row in histogram if row["level"] is not None]
    accepted, cases, wrong = {}, 0.0, 0.0
    levels.reverse()
    for threshold in GRID:
        while levels and levels[-1]["level"] >= threshold:
            level = levels.pop()
            cases, wrong = cases + level["cases"], wrong + level["wrong"]
        accepted[threshold] = Accepted(cases, wrong)
    total = round(sum(row["cases"] for row in histogram))
    chosen = widest_threshold(accepted, max_error)
    settings: Row = {"max_error": max_error, "cases": total}
    reason = None
    if chosen is not None:
        settings |= {"accepted": accepted[chosen].cases, "wrong": accepted[chosen].wrong}
    elif needed := cases_needed(accepted, total, max_error):
        settings["cases_needed"] = needed
        reason = f"too few cases: it has {total:,} to choose on, and needs about {needed:,}"
    else:
        reason = (
            f"no threshold shows so low an error on its {total:,} cases: that takes at least "
            f"{accepted_needed(max_error) or 0:,} accepted cases with none wrong"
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


def _row(chosen: Chosen, scored: Row | None, parts: Parts) -> Row:
    seen = chosen.settings
    accepted, wrong = (seen.get(name) and round(seen[name], 1) for name in ("accepted", "wrong"))
    row = {
        "study": chosen.subject.study,
        "question": chosen.key,
        "label_set": chosen.label_set,
        "arm": chosen.arm,
        "measure": chosen.measure,
        "threshold": chosen.threshold,
        "chosen on: accepted": figures.share(accepted, seen["cases"]),
        "chosen on: wrong": wrong,
    }
    count, n = (scored["accepted"], scored["n"]) if scored else (None, None)
    error = low = high = None
    if scored and count:
        error, low, high = (1 - scored[name] for name in ("accuracy", "ci_high", "ci_low"))
    name = "same cases" if parts.same_cases else "held out"
    return row | {
        f"{name}: accepted": figures.share(count, n),
        f"{name}: wrong": count - scored["correct"] if scored else None,
        "error": figures.percent(error, 1),
        "error 95%": figures.interval(low, high, 1),
    }
