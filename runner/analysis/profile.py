"""What a policy did with some cases, as counts."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from db.schema import literal
from runner.analysis.subject import Subject
from runner.output.tables import Row
from specs.files.policy_folder import CommonestText, Profile, QuestionCounts

WHOLE = "all"

_TWO_DIGITS = "CASE WHEN {0} > 0 THEN printf('%.2g', {0})::DOUBLE ELSE {0} END::VARCHAR"
# Rounded up, so that the count of those "up to" any stored value is exact.
_STEPS = "CASE WHEN sureness > 0.95 THEN 1000 ELSE 100 END"
_CLOSED = """SELECT question FROM study_questions
    WHERE run = $run AND study = $study AND options IS NOT NULL"""
_COUNTED = f"""
    WITH observed AS ({{source}}), valued AS (
        SELECT {{period}} AS period, question, {{weight}} AS weight, unnest([
            ('cases', ''), ('review', CASE WHEN outcome = 'review' THEN '' END),
            ('labelled', CASE WHEN correct IS NOT NULL THEN '' END),
            ('correct', CASE WHEN correct THEN '' END),
            ('mistakes', CASE WHEN mistaken THEN '' END),
            ('errors', CASE WHEN answer IS NULL THEN '' END), ('stages', decided_by),
            ('answers', CASE WHEN question IN ({_CLOSED}) THEN answer END),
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
_WITH_LABELS = """
    WITH known AS (
        SELECT case_id, question,
            arg_min(list_prepend(label, also),
                (label_set <> 'gold', label_set <> 'settled', label_set)
            ) FILTER (coalesce(picked, 'all') IN ('random', 'all')) AS fair,
            any_value(label) FILTER (picked = 'outcome') AS reported
        FROM labels ANTI JOIN (FROM _cases WHERE disputed) USING (run, study, case_id)
        WHERE run = $run AND study = $study AND NOT judge GROUP BY ALL
    )
    SELECT * EXCLUDE (fair, reported), list_contains(fair, coalesce(answer, '')) AS correct,
        reported <> answer AS mistaken
    FROM ({source}) LEFT JOIN known USING (case_id, question)"""

APPLIED = "FROM applied WHERE run = $run AND study = $study"


def profiles(
    subject: Subject, source: str, *, period: str | None = None, by_rows: bool = False
) -> dict[str, Profile]:
    """A profile for each day or hour, or one under `WHOLE`. `source` is shaped as `applied`.

    Copies of a text are one piece of evidence, unless `by_rows`.
    """
    when = period_sql(period)
    if by_rows:
        observed = f"SELECT *, NULL::BOOLEAN AS correct, false AS mistaken FROM ({source})"
    else:
        observed = f"""FROM ({_WITH_LABELS.replace("{source}", source)}) QUALIFY row_number() OVER (
            PARTITION BY question, coalesce(state_hash, case_id), {when}
            ORDER BY correct IS NULL, mistaken IS NULL, decided_at) = 1"""
    query = _COUNTED.replace("{period}", when).replace("{weight}", '"rows"' if by_rows else "1")
    periods: dict[str, list[Row]] = {}
    for row in subject.rows(query.replace("{source}", observed)):
        if row["period"]:
            periods.setdefault(row["period"], []).append(row)
    commonest = {} if by_rows else _commonest_texts(subject, source, when)
    return {
        name: _profile(rows, subject, commonest.get(name, {})) for name, rows in periods.items()
    }


def period_sql(period: str | None) -> str:
    return {
        None: literal(WHOLE),
        "day": "strftime(decided_at, '%Y-%m-%d')",
        "week": "strftime(date_trunc('week', decided_at), '%Y-%m-%d')",
        "hour": "strftime(decided_at, '%Y-%m-%d %H:00')",
    }[period]


def _commonest_texts(
    subject: Subject, source: str, when: str
) -> dict[str, dict[str, CommonestText]]:
    """The commonest text, by period and question."""
    rows = subject.rows(f"""
        WITH texts AS (
            SELECT {when} AS period, question, sum("rows")::BIGINT AS "rows",
                arg_min_null(answer, case_id) AS answer, bool_or(outcome = 'review') AS review
            FROM ({source}) GROUP BY period, question, coalesce(state_hash, case_id)
        )
        SELECT period, question, "rows", review,
            (sum("rows") OVER (PARTITION BY period, question))::BIGINT AS all_rows,
            CASE WHEN question IN ({_CLOSED}) THEN answer END AS answer
        FROM texts
        QUALIFY "rows" > 1
            AND row_number() OVER (PARTITION BY period, question ORDER BY "rows" DESC, answer) = 1
        """)
    found: dict[str, dict[str, CommonestText]] = {}
    for row in rows:
        period, question = row.pop("period"), row.pop("question")
        found.setdefault(period, {})[question] = CommonestText(**row)
    return found


def _profile(rows: list[Row], subject: Subject, commonest: Mapping[str, CommonestText]) -> Profile:
    overall: defaultdict[str, Counter[str]] = defaultdict(Counter)
    asked: dict[str, defaultdict[str, Counter[str]]] = {}
    first = min(row["question"] for row in rows)
    for row in rows:
        if row["question"] != first and row["kind"] in ("time_ms", "cost_usd"):
            continue  # A case has one time and one cost, which each of its questions repeats.
        for counts in (overall, asked.setdefault(row["question"], defaultdict(Counter))):
            counts[row["kind"]][row["name"]] += row["n"]
    versions: Counter[str] = Counter()
    for names, count in overall["versions"].items():
        versions.update(dict.fromkeys(names.split("+"), count))
    return Profile(
        questions={
            question: _seen(counts, commonest.get(question)) for question, counts in asked.items()
        },
        versions=dict(versions),
        time_ms=dict(overall["time_ms"]),
        cost_usd=dict(overall["cost_usd"]),
        simulated=subject.about.simulated,
    )


def _seen(counts: Mapping[str, Counter[str]], commonest: CommonestText | None) -> QuestionCounts:
    return QuestionCounts(
        cases=counts["cases"].total(),
        review=counts["review"].total(),
        errors=counts["errors"].total(),
        answers=dict(counts["answers"]),
        stages=dict(counts["stages"]),
        sureness=dict(counts["sureness"]),
        labelled=counts["labelled"].total(),
        correct=counts["correct"].total(),
        mistakes=counts["mistakes"].total(),
        commonest_text=commonest,
    )
