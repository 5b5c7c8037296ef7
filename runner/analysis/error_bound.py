"""Rule one: the widest coverage whose error bound holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from policy.calibration import GRID, STARTS, Accepted, cases_needed, lowest_bound, widest_threshold
from runner.analysis.chosen import ByError, Chosen, CohortBound, Withheld
from runner.analysis.parts import Parts
from runner.analysis.statistics import Interval
from runner.analysis.subject import Row, Subject

# The thousandth is corrected by comparison, so that it agrees with a gate's `>=` to the last bit.
_HISTOGRAM = """
    WITH weighted AS (
        SELECT arm, question, label_set, measure, split, cohort, case_group, correct, held, value,
            floor(value * 1000) AS near,
            1 / count(*) OVER (PARTITION BY arm, question, case_id) AS weight
        FROM gated WHERE split IN ($choose, $score)
    ), grouped AS (
        SELECT arm, question, label_set, measure, split, cohort, case_group,
            CASE WHEN NOT held
                THEN near + (value >= (near + 1) / 1000)::INTEGER - (value < near / 1000)::INTEGER
                END / 1000 AS level,
            fsum(weight) AS cases, coalesce(fsum(weight) FILTER (NOT correct), 0) AS wrong
        FROM weighted GROUP BY ALL
    ), stacked AS (
        SELECT *, sum(cases) OVER (
            PARTITION BY arm, question, split, cohort, case_group ORDER BY level DESC NULLS LAST
        ) AS so_far
        FROM grouped
    )
    SELECT arm, question, label_set, measure, split, cohort, level, fsum(cases) AS cases,
        fsum(wrong) AS wrong,
        fsum(if(case_group IS NULL, cases, so_far ** 2 - (so_far - cases) ** 2)) AS squares
    FROM stacked GROUP BY ALL ORDER BY question, arm, cohort, level"""

_HELD_OUT_ERROR = """
    WITH weighted AS (
        SELECT *, 1 / count(*) OVER (PARTITION BY arm, question, case_id) AS weight
        FROM gated WHERE split = $score
    ), by_unit AS (
        SELECT arm, question, cohort, case_group, fsum(weight) AS size,
            coalesce(fsum(weight) FILTER (NOT correct), 0) AS wrong
        FROM weighted JOIN (
            SELECT unnest($arms) AS arm, unnest($keys) AS question,
                unnest($thresholds::DOUBLE[]) AS chosen
        ) USING (arm, question)
        WHERE NOT held AND value >= chosen GROUP BY ALL
    )
    SELECT arm, question, cohort,
        _bounds(_rate(wrong, size, fsum(size), pooled := case_group IS NULL)) AS ends
    FROM by_unit GROUP BY arm, question, cohort"""


@dataclass(frozen=True, slots=True)
class _Histogram:
    """One arm's answers to one question, in one split and cohort."""

    accepted: Mapping[float, Accepted]
    cases: int

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "_Histogram":
        levels = [row for row in rows if row["level"] is not None]
        accepted, sums = {}, dict.fromkeys(("cases", "wrong", "squares"), 0.0)
        for threshold in GRID:
            while levels and levels[-1]["level"] >= threshold:
                level = levels.pop()
                sums = {name: total + level[name] for name, total in sums.items()}
            accepted[threshold] = Accepted(**sums)
        return cls(accepted, round(sum(row["cases"] for row in rows)))


def choose_by_error(subject: Subject, parts: Parts, max_error: float) -> list[Chosen]:
    """Reads the view `gated`. Answers that the gate holds anyway are never accepted."""
    found: dict[tuple[str, str], list[Row]] = {}
    for row in subject.rows(_HISTOGRAM, choose=parts.choose, score=parts.score):
        if not subject.arms[row["arm"]].saw_truth:
            found.setdefault((row["arm"], row["question"]), []).append(row)
    choices = [
        _choose(subject, rows, parts, max_error)
        for rows in found.values()
        if any(row["split"] == parts.choose for row in rows)
    ]
    return _with_intervals(subject, choices, parts) if choices else []


def _choose(subject: Subject, rows: Sequence[Row], parts: Parts, max_error: float) -> Chosen:
    def histogram(split: str, cohort: str) -> _Histogram:
        return _Histogram.of(
            [row for row in rows if (row["split"], row["cohort"]) == (split, cohort)]
        )

    cohorts = dict.fromkeys(row["cohort"] for row in rows)
    seen = {cohort: histogram(parts.choose, cohort) for cohort in cohorts}
    curves = [each.accepted for each in seen.values()]
    threshold = widest_threshold(curves, max_error)
    withheld, needed, limiting = None, None, None
    if threshold is None:
        lacking = (c for c in seen if widest_threshold([seen[c].accepted], max_error) is None)
        limiting = next(lacking, next(iter(seen)))
        needed = cases_needed(seen[limiting].accepted, seen[limiting].cases, max_error)
        withheld = "too_few_cases" if needed else _why_not(seen[limiting])
    bounds = tuple(
        _bound(cohort, threshold, seen[cohort], histogram(parts.score, cohort)) for cohort in seen
    )
    first = rows[0]
    return Chosen(
        study=subject.study,
        arm=first["arm"],
        key=first["question"],
        measure=first["measure"],
        threshold=threshold,
        withheld=withheld,
        chosen_on=parts.name(parts.choose),
        scored_on=None if parts.same_cases else parts.name(parts.score),
        label_set=first["label_set"],
        evidence=ByError(
            max_error=max_error,
            cases=sum(each.cases for each in bounds),
            accepted=None if threshold is None else sum(each[threshold].cases for each in curves),
            wrong=None if threshold is None else sum(each[threshold].wrong for each in curves),
            cases_needed=needed,
            lowest_bound=lowest_bound(curves) if threshold is None else None,
            limiting_cohort=limiting if len(seen) > 1 else None,
            grouped=any(row["squares"] > row["cases"] + 1e-9 for row in rows),
            cohorts=bounds,
        ),
    )


def _why_not(histogram: _Histogram) -> Withheld:
    accepted = histogram.accepted
    if accepted[STARTS[-1]].cases < accepted[GRID[-1]].cases / 2:
        return "measure_too_low"
    return "error_too_high"


def _bound(
    cohort: str, threshold: float | None, seen: _Histogram, held_out: _Histogram
) -> CohortBound:
    chosen = None if threshold is None else seen.accepted[threshold]
    scored = held_out.accepted[threshold] if threshold is not None and held_out.cases else None
    return CohortBound(
        cohort=cohort,
        cases=seen.cases,
        accepted=chosen.cases if chosen else None,
        wrong=chosen.wrong if chosen else None,
        scored_cases=held_out.cases,
        scored_accepted=scored.cases if scored else None,
        scored_wrong=scored.wrong if scored else None,
        error=scored.wrong / scored.cases if scored and scored.cases else None,
        error_interval=None,
    )


def _with_intervals(subject: Subject, choices: Sequence[Chosen], parts: Parts) -> list[Chosen]:
    rows = subject.rows(
        _HELD_OUT_ERROR,
        score=parts.score,
        arms=[each.arm for each in choices],
        keys=[each.key for each in choices],
        thresholds=[each.threshold for each in choices],
    )
    ends = {
        (row["arm"], row["question"], row["cohort"]): Interval(*row["ends"].values())
        for row in rows
    }
    completed = []
    for each in choices:
        assert isinstance(each.evidence, ByError)
        cohorts = tuple(
            replace(bound, error_interval=ends.get((each.arm, each.key, bound.cohort)))
            for bound in each.evidence.cohorts
        )
        completed.append(replace(each, evidence=replace(each.evidence, cohorts=cohorts)))
    return completed
