"""How well a measure tells right answers from wrong ones."""

from collections.abc import Sequence
from dataclasses import dataclass

from db.schema import literal
from runner.analysis.answers import ScoredAnswers, no_such_measure, read_answers, value_of
from runner.analysis.subject import BASIC_MEASURES, FigureScope, Subject, Value, literals, typed

THRESHOLDS = (0.5, 0.8, 0.9, 0.95, 0.99, 1.0)
BINS = 5


@dataclass(frozen=True, slots=True, kw_only=True)
class Coverage(FigureScope):
    """What one threshold accepts. The macro `coverage` has the same columns."""

    arm: str
    measure: str
    threshold: float
    accepted: int
    auto: int
    correct: int
    n: int
    cases: int
    coverage: float
    coverage_low: float
    coverage_high: float
    accuracy: float | None
    ci_low: float | None
    ci_high: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Forecast(FigureScope):
    """A measure as a forecast that the answer is right, as in the view `calibration`."""

    arm: str
    measure: str
    n: int
    mean: float
    accuracy: float
    calibration_error: float
    brier: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Bin(FigureScope):
    """A row of the view `reliability`."""

    arm: str
    measure: str
    low: float
    high: float
    n: int
    correct: int
    mean: float
    accuracy: float
    ci_low: float
    ci_high: float


@dataclass(frozen=True, slots=True, kw_only=True)
class NoulScore(FigureScope):
    """A row of the view `noul_scores`."""

    arm: str
    n: int
    auc: float | None
    auc_low: float | None
    auc_high: float | None
    brier: float | None
    flagged: int
    precision: float | None
    ci_low: float | None
    ci_high: float | None
    base_rate: float
    recall: float | None


def gate_answers(answers: ScoredAnswers, measure: str | None) -> list[tuple[str, str]]:
    """Make the view `gated`, with each arm's measure and its value.

    Returns the arms and questions that have no such measure. With all of them, there is no view.
    """
    selects: dict[str, list[str]] = {}
    lacking = []
    for asked in answers.present:
        if name := answers.measure_of(*asked, measure):
            selects.setdefault(name, []).append(f"(arm, question) = ({literals(asked)})")
        else:
            lacking.append(asked)
    if measure and not selects:
        raise no_such_measure(answers.subject, measure)
    if selects:
        answers.subject.rows(
            "CREATE OR REPLACE TEMP VIEW gated AS "
            + " UNION ALL ".join(
                f"SELECT *, {literal(name)} AS measure, {value_of(name)} AS value FROM answers "
                f"WHERE {' OR '.join(tests)}"
                for name, tests in selects.items()
            )
        )
    return lacking


def gate_picks(answers: ScoredAnswers, measure: str | None) -> bool:
    """Make `gated` from the raw answers that arms list, if no decision has a measure of its own."""
    if any(answers.present.values()) or measure not in (None, *BASIC_MEASURES):
        return False
    subject = answers.subject
    subject.rows(
        f"""CREATE OR REPLACE TEMP TABLE raw_picks AS
        SELECT run, study, arm, threshold_key AS question, 'picks' AS label_set, split, cohort,
            case_id, case_group, answer, correct, false AS held,
            coalesce($measure, CASE WHEN count(probability) OVER (PARTITION BY arm) > 0
                THEN 'probability' ELSE 'confidence' END) AS measure,
            CASE measure WHEN 'probability' THEN probability ELSE confidence END AS value
        FROM picks WHERE {subject.in_cohorts} AND arm IN ({literals(subject.arms)})
            AND threshold_key IS NOT NULL AND correct IS NOT NULL AND NOT disputed""",
        measure=measure,
    )
    if not subject.database.value("SELECT count(value) FROM raw_picks"):
        return False
    subject.rows("CREATE OR REPLACE TEMP VIEW gated AS FROM raw_picks")
    return True


def curves(
    subject: Subject, label_set: str, thresholds: Sequence[float]
) -> tuple[list[Coverage], list[Bin]]:
    """The coverage and the reliability of each arm's usual measure."""
    answers = read_answers(subject, label_set=label_set)
    if gate_picks(answers, None) or len(gate_answers(answers, None)) < len(answers.present):
        return coverage(subject, thresholds), reliability(subject, BINS)
    return [], []


def coverage(subject: Subject, thresholds: Sequence[float]) -> list[Coverage]:
    at = ", ".join(f"{literal(repr(float(each)))}::DOUBLE" for each in thresholds or THRESHOLDS)
    return _by_cohort(subject, Coverage, "gated", f"_coverage('part', [{at}])", "threshold")


def forecasts(subject: Subject, bins: int) -> list[Forecast]:
    return _by_cohort(subject, Forecast, "gated", f"_calibration('part', {bins:d})", "measure")


def reliability(subject: Subject, bins: int) -> list[Bin]:
    return _by_cohort(subject, Bin, "gated", f"_reliability('part', {bins:d})", "low")


def noul_scores(subject: Subject) -> list[NoulScore]:
    if "noul" not in subject.questions.values():
        return []
    return _by_cohort(subject, NoulScore, "answers", "_noul_scores('part')", "n")


def _by_cohort(
    subject: Subject, shape: type[Value], source: str, macro: str, last: str
) -> list[Value]:
    """The macros know no cohort, so it stands in the place of the run, which is only one here."""
    rows = subject.rows(f"""
        WITH part AS (SELECT * REPLACE (cohort AS run) FROM {source})
        FROM {macro} ORDER BY question, split, run, arm, {last}""")
    return [typed(shape, row, cohort=row["run"]) for row in rows]
