"""A study's limits, held against policies as if each had been one of its arms."""

from collections.abc import Sequence

from db.schema import literal
from policy.routes import PERSON, Route
from policy.verdict.checks import LimitMeasured, Status, VerdictCheck
from runner.analysis.board import Boards
from runner.analysis.route_sql import followed_source
from runner.analysis.subject import Subject
from runner.output.tables import Row

_DECISIONS = """
    SELECT $run AS run, $study AS study, {arm} AS arm, case_id, 1 AS repeat, 0 AS revision,
        false AS judge, false AS by_person, max(time_ms) AS time_ms, max(time_ms) AS total_ms,
        max(cost_usd) AS cost_usd,
        list({{'question': question, 'kind': kind, 'answer': answer, 'outcome': outcome,
            'reason': CASE WHEN outcome = 'review' THEN coalesce(reason, 'person') END
        }} ORDER BY question) AS answers,
        list({{'probability': probability, 'confidence': confidence, 'p_yes': p_yes,
            'score': score}} ORDER BY question) AS evidence
    FROM ({followed}) GROUP BY case_id"""
_PLAN = """
    SELECT * REPLACE (
        1 AS repeats,
        list_transform($arms, lambda _arm: {'arm': _arm, 'judge': false}) AS arms,
        list_transform(limits, lambda _l: struct_update(_l, arms := []::VARCHAR[])) AS limits)
    FROM _study_plans WHERE run = $run AND study = $study"""


def limit_checks(
    whole: Subject, boards: Boards, routes: Sequence[Route], replaced: str, split: str
) -> list[list[VerdictCheck]]:
    """Each policy's checks. A limit that names arms covers the policies of those cheap arms."""
    limits, names = whole.plan["limits"], [str(place) for place in range(len(routes))]
    lead = next(iter(boards.by_question.values()))
    people = {name: PERSON for name, arm in lead.arms.items() if arm.is_person}
    usual = {(name, lead.question): arm.measure or "" for name, arm in lead.arms.items()}
    selects = [
        _DECISIONS.format(
            arm=literal(name), followed=followed_source(whole, route.renamed(people), usual, split)
        )
        for name, route in zip(names, routes, strict=True)
    ]
    judges = "FROM _decisions WHERE run = $run AND study = $study AND judge"
    for table, empty, rows in (
        ("decisions", judges, " UNION ALL ".join(selects)),
        ("studies", "FROM _studies LIMIT 0", _PLAN),
    ):
        whole.rows(f"CREATE OR REPLACE TEMP TABLE policy_{table} AS {empty}")
        whole.rows(f"INSERT INTO policy_{table} BY NAME {rows}", arms=names)
    with whole.database.substituted(decisions="policy_decisions", studies="policy_studies"):
        found = whole.rows(
            """FROM verdicts WHERE run = $run AND study = $study AND split = $split
            ORDER BY limit_number, question, cohort, label""",
            split=split,
        )
    label_sets = {question: each.name for question, each in boards.label_sets.items()}

    def covers(row: Row, route: Route) -> bool:
        limit = limits[row["limit_number"] - 1]
        label_set = limit["label_set"] or label_sets.get(row["question"])
        is_named = any(arm in limit["arms"] for arm in route.arms if arm != replaced)
        return (is_named or not limit["arms"]) and row["label_set"] in (label_set, None)

    return [
        [_check(row, lead.question) for row in found if row["arm"] == name and covers(row, route)]
        for name, route in zip(names, routes, strict=True)
    ]


def _check(row: Row, question: str) -> VerdictCheck:
    is_floor = row["maximum"] is None
    bound = row["minimum"] if is_floor else row["maximum"]
    status: Status = "passed" if row["status"] == "pass" else "open"
    # A limit on the bound, which the measure itself meets, only lacks cases.
    if row["status"] == "miss" and (row["value"] < bound if is_floor else row["value"] > bound):
        status = "failed"
    where = [row[key] for key in ("label", "slice", "cohort") if row[key] not in (None, "all")]
    return VerdictCheck(
        name="limit",
        status=status,
        question=row["question"] or question,
        label=", ".join(where) or None,
        bound=bound,
        limit=LimitMeasured(
            measure=row["measure"],
            value=row["value"],
            is_floor=is_floor,
            is_finished=row["status"] != "unfinished",
        ),
    )
