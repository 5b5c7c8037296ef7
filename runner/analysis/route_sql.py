"""A policy's recorded decisions, as if it had been one arm. The macro `_followed` has the rule."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from itertools import takewhile

from db.schema import literal
from policy.routes import PERSON, Route
from runner.analysis.subject import Subject, literals

_OF_THE_ANSWER = (
    "case_id, state_hash, question, answer, kind, reason, probability, confidence, p_yes, score, "
    "decided_by, served_model, decided_at"
)


def followed_source(
    subject: Subject, route: Route, measures: Mapping[tuple[str, str], str], split: str | None
) -> str:
    """What the policy makes of its arms' first repeats, with the columns of the view `applied`.

    `measures` has each arm's usual one for each question. A person's stage leaves the answer of the
    stage before it for review.
    """
    stages = list(takewhile(lambda stage: PERSON not in stage.arms, route.stages))
    if len(stages) < len(route.stages):
        review = "NOT settled"
    elif len(stages) == 1:
        review = "own.outcome = 'review'"
    else:
        review = f"NOT settled OR (ending = {len(stages)} AND own.reason = 'person')"
    listed = [asdict(stage) | {"exceptions": dict(stage.exceptions)} for stage in stages]
    usual = " ".join(
        f"WHEN (arm, question) = ({literals(asked)}) THEN {literal(measure)}"
        for asked, measure in measures.items()
    )
    return f"""
        WITH asked AS (
            SELECT (case_id, question) AS key, arm, outcome, measures, time_ms, cost_usd, person_ms,
                by_person, {_OF_THE_ANSWER}, _held(answer, reason) AS held,
                {f"CASE {usual} END" if usual else "NULL::VARCHAR"} AS usual_measure
            FROM _decided JOIN _cases USING (run, study, case_id)
            WHERE {subject.in_cohorts} AND arm IN ({literals(route.arms)}) AND repeat = 1
                AND split {f"= {literal(split)}" if split else "<> 'train'"}
        )
        SELECT {", ".join(f"own.{name}" for name in _OF_THE_ANSWER.split(", "))}, 1 AS "rows",
            time_ms, cost_usd, CASE WHEN {review} THEN 'review' ELSE 'auto' END AS outcome
        FROM _followed('asked', {literal(json.dumps(listed))})"""
