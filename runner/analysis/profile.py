"""What a policy did with some cases, as far as that can be known without labels."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import takewhile

from db.schema import literal
from policy.routes import PERSON, Route
from runner.analysis.board import Board, settles_sql
from runner.analysis.subject import Row, Subject, literals
from specs.files.policy_folder import Profile, Seen

WHOLE = "all"
_USUAL = "(usual)"

_TWO_DIGITS = "CASE WHEN {0} > 0 THEN printf('%.2g', {0})::DOUBLE ELSE {0} END::VARCHAR"
# Rounded up, so that the count of those "up to" any stored value is exact.
_STEPS = "CASE WHEN sureness > 0.95 THEN 1000 ELSE 100 END"
_COUNTED = f"""
    WITH observed AS ({{source}}), closed AS (
        SELECT question FROM study_questions WHERE run = $run AND study = $study
            AND options IS NOT NULL
    ), valued AS (
        SELECT {{period}} AS period, question, {{weight}} AS weight, unnest([
            ('cases', ''), ('review', CASE WHEN outcome = 'review' THEN '' END),
            ('errors', CASE WHEN answer IS NULL THEN '' END), ('stages', decided_by),
            ('answers', CASE WHEN question IN (FROM closed) THEN answer END),
            ('sureness', (ceil(round(sureness * {_STEPS}, 6)) / {_STEPS})::VARCHAR),
            ('versions', served_model), ('time_ms', {_TWO_DIGITS.format("time_ms")}),
            ('cost_usd', {_TWO_DIGITS.format("cost_usd")})
        ]::STRUCT(kind VARCHAR, name VARCHAR)[]) AS v
        FROM (SELECT *, coalesce(probability, confidence) AS sureness FROM observed)
    )
    SELECT period, question, v.kind AS kind, v.name AS name, sum(weight)::BIGINT AS n FROM valued
    WHERE v.name IS NOT NULL
    GROUP BY period, question, v.kind, v.name
    ORDER BY period, question, v.kind, TRY_CAST(v.name AS DOUBLE), n DESC, v.name"""

APPLIED = "FROM applied WHERE run = $run AND study = $study"


def profiles(
    subject: Subject, source: str, *, period: str | None = None, by_rows: bool = False
) -> dict[str, Profile]:
    """By day or hour, or else under `WHOLE`. `source` has the columns of the view `applied`.

    Copies of a text are one piece of evidence, unless `by_rows`.
    """
    when = {
        None: literal(WHOLE),
        "day": "strftime(decided_at, '%Y-%m-%d')",
        "week": "strftime(date_trunc('week', decided_at), '%Y-%m-%d')",
        "hour": "strftime(decided_at, '%Y-%m-%d %H:00')",
    }[period]
    if not by_rows:
        source = f"""FROM ({source}) QUALIFY row_number() OVER (
            PARTITION BY question, coalesce(state_hash, case_id), {when} ORDER BY decided_at) = 1"""
    query = _COUNTED.replace("{source}", source).replace("{period}", when)
    periods: dict[str, list[Row]] = {}
    for row in subject.rows(query.replace("{weight}", '"rows"' if by_rows else "1")):
        if row["period"]:
            periods.setdefault(row["period"], []).append(row)
    return {name: _profile(rows, subject) for name, rows in periods.items()}


def _profile(rows: list[Row], subject: Subject) -> Profile:
    overall: defaultdict[str, Counter[str]] = defaultdict(Counter)
    asked: dict[str, defaultdict[str, Counter[str]]] = {}
    first = min(row["question"] for row in rows)
    for row in rows:
        if row["question"] != first and row["kind"] in ("time_ms", "cost_usd"):
            continue  # A case has one time and one cost, which each of its questions repeats.
        overall[row["kind"]][row["name"]] += row["n"]
        asked.setdefault(row["question"], defaultdict(Counter))[row["kind"]][row["name"]] += row[
            "n"
        ]
    versions: Counter[str] = Counter()
    for names, count in overall["versions"].items():
        versions.update(dict.fromkeys(names.split("+"), count))
    return Profile(
        questions={question: _seen(counts) for question, counts in asked.items()},
        versions=dict(versions),
        time_ms=dict(overall["time_ms"]),
        cost_usd=dict(overall["cost_usd"]),
        simulated=subject.about.simulated,
    )


def _seen(counts: Mapping[str, Counter[str]]) -> Seen:
    return Seen(
        cases=counts["cases"].total(),
        review=counts["review"].total(),
        errors=counts["errors"].total(),
        answers=dict(counts["answers"]),
        stages=dict(counts["stages"]),
        sureness=dict(counts["sureness"]),
    )


def followed_source(
    subject: Subject, route: Route, measures: Mapping[tuple[str, str], str], split: str | None
) -> str:
    """A source for `profiles`: what the policy makes of its arms' first repeats.

    `measures` has each arm's usual one for each question. A person's stage leaves the answer of the
    stage before it for review.
    """
    arms = [arm for arm in route.arms if arm != PERSON]
    numbers = {arm: number for number, arm in enumerate(arms)}
    columns = ", ".join(
        f"any_value(d) FILTER (arm = {literal(arm)}) AS arm{n}" for arm, n in numbers.items()
    )
    short = ", ".join(
        f"arm{n}.answer AS answer{n}, arm{n}.held AS held{n}" for n in numbers.values()
    )

    def value(arm: str, measure: str) -> str:
        usual = " ".join(
            f"WHEN {literal(q)} THEN {literal(m)}" for (a, q), m in measures.items() if a == arm
        )
        name = f"CASE question {usual} END" if measure == _USUAL else literal(measure)
        own = f"arm{numbers[arm]}"
        return f"_measure({name}, {own}.confidence, {own}.probability, {own}.measures)"

    stages = list(takewhile(lambda stage: PERSON not in stage.arms, route.stages))
    ends_with_person = len(stages) < len(route.stages)
    named = [replace(stage, measure=stage.measure or _USUAL) for stage in stages]
    tests = [
        settles_sql(stage, numbers, value) for stage in (named if ends_with_person else named[:-1])
    ]
    exits = []
    for place in range(len(tests) + 1):
        last = min(place, len(stages) - 1)
        own, asked = f"arm{numbers[stages[last].arms[0]]}", [numbers[a] for a in route.asked(last)]
        review = f"{own}.outcome = 'review'" if len(route.stages) == 1 else f"{own}.held"
        time_ms, cost = (
            " + ".join(f"arm{n}.{name}" for n in asked) for name in ("time_ms", "cost_usd")
        )
        exits.append(
            f"WHEN {place} THEN {{'own': {own}, 'review': {'true' if place > last else review}, "
            f"'time_ms': {time_ms}, 'cost_usd': {cost}}}"
        )
    return f"""
        WITH d AS (
            SELECT arm, case_id, state_hash, question, answer, outcome, probability, confidence,
                measures, served_model, time_ms, cost_usd, decided_at, decided_by,
                answer IS NULL
                    OR coalesce(reason NOT IN ('under_threshold', 'no_measure'), false) AS held
            FROM _decided JOIN _cases USING (run, study, case_id)
            WHERE {subject.in_cohorts} AND arm IN ({literals(arms)}) AND repeat = 1
                AND split {f"= {literal(split)}" if split else "<> 'train'"}
        ), sides AS (
            SELECT case_id, state_hash, question, {columns} FROM d
            GROUP BY case_id, state_hash, question HAVING count(*) = {len(arms)}
        )
        SELECT case_id, state_hash, question, 1 AS "rows", e.own.answer, e.own.probability,
            e.own.confidence, e.own.decided_by, e.own.served_model, e.own.decided_at, e.time_ms,
            e.cost_usd, CASE WHEN e.review THEN 'review' ELSE 'auto' END AS outcome
        FROM (SELECT *, CASE {Board.place(tests)} {" ".join(exits)} END AS e
            FROM (SELECT *, {short} FROM sides))"""
