"""How well a measure tells right answers from wrong ones."""

from collections.abc import Sequence

from db.schema import literal
from runner.analysis.answers import Answers, value_of
from runner.analysis.subject import BASIC_MEASURES, Findings, Row, Subject, literals, rounded
from runner.output import figures
from runner.output.tables import Shown

THRESHOLDS = (0.5, 0.8, 0.9, 0.95, 0.99, 1.0)
BINS = 5

_ORDER = "ORDER BY question, split, arm"


def gate_answers(answers: Answers, measure: str | None, findings: Findings) -> bool:
    """Make the view `gated`, with each arm's measure and its value. False if it is empty."""
    selects, lacking, measured = [], [], set()
    for (arm, question), present in answers.present.items():
        name = measure or answers.usual_measure(arm, question)
        if name in present:
            selects.append((name, f"(arm = {literal(arm)} AND question = {literal(question)})"))
            measured.add(arm)
        else:
            lacking.append((arm, question))
    if measure and not selects:
        raise answers.no_such_measure(measure)
    if lacking:
        what = measure or "confidence or probability"
        names = {f"{arm} on {question}" if arm in measured else arm for arm, question in lacking}
        findings.note(f"No {what} was recorded for {', '.join(sorted(names))}.")
    if selects:
        answers.subject.rows(
            "CREATE OR REPLACE TEMP VIEW gated AS "
            + " UNION ALL ".join(
                f"SELECT *, {literal(name)} AS measure, {value_of(name)} AS value FROM answers "
                f"WHERE {' OR '.join(test for each, test in selects if each == name)}"
                for name in dict.fromkeys(name for name, _ in selects)
            )
        )
    return bool(selects)


def gate_picks(answers: Answers, measure: str | None, findings: Findings) -> bool:
    """Make `gated` from the raw answers that arms list, if no decision has a measure of its own."""
    if any(answers.present.values()) or measure not in (None, *BASIC_MEASURES):
        return False
    subject = answers.subject
    subject.rows(
        f"""CREATE OR REPLACE TEMP TABLE raw_picks AS
        SELECT run, study, arm, threshold_key AS question, 'picks' AS label_set, split, case_id,
            case_group,
            answer, correct, false AS held,
            coalesce($measure, CASE WHEN count(probability) OVER (PARTITION BY arm) > 0
                THEN 'probability' ELSE 'confidence' END) AS measure,
            CASE measure WHEN 'probability' THEN probability ELSE confidence END AS value
        FROM picks WHERE run = $run AND study = $study AND arm IN ({literals(subject.arms)})
            AND threshold_key IS NOT NULL AND correct IS NOT NULL AND NOT disputed""",
        measure=measure,
    )
    if not subject.database.value("SELECT count(value) FROM raw_picks"):
        return False
    subject.rows("CREATE OR REPLACE TEMP VIEW gated AS FROM raw_picks")
    findings.note("These are the arms' raw picks, by threshold key. --margin chooses from them.")
    return True


def add_coverage(subject: Subject, thresholds: Sequence[float], findings: Findings) -> None:
    at = list(thresholds or THRESHOLDS)
    rows = subject.rows(f"FROM _coverage('gated', $at) {_ORDER}, threshold", at=at)
    for row in rows:
        findings.add(
            "Coverage and accuracy at each threshold",
            about(subject, row)
            | {name: row[name] for name in ("measure", "threshold", "accepted", "n")}
            | {
                "coverage": figures.percent(row["coverage"], 1),
                "coverage 95%": figures.interval(row["coverage_low"], row["coverage_high"]),
                "correct": row["correct"],
                "accuracy": figures.percent(row["accuracy"], 1),
                "accuracy 95%": figures.interval(row["ci_low"], row["ci_high"]),
            },
        )
    if any(row["auto"] < row["accepted"] for row in rows):
        findings.note(
            "Accepted counts the threshold alone: the gate still sends some of those to review."
        )
    if any(row["cases"] < row["n"] for row in rows):
        findings.note("Counts are of decisions. Intervals count cases, not repeats.")


def add_calibration(subject: Subject, bins: int, findings: Findings) -> None:
    for row in subject.rows(f"FROM _calibration('gated', {bins}) {_ORDER}"):
        findings.add(
            f"Calibration, in {bins} bins",
            about(subject, row)
            | {"measure": row["measure"], "n": row["n"], "mean": rounded(row["mean"])}
            | {name: rounded(row[name]) for name in ("accuracy", "calibration_error", "brier")},
        )


def add_reliability(subject: Subject, bins: int, findings: Findings) -> None:
    for row in subject.rows(f"FROM _reliability('gated', {bins}) {_ORDER}, low"):
        findings.add(
            "Reliability",
            about(subject, row)
            | {
                "measure": row["measure"],
                "bin": Shown([row["low"], row["high"]], f"{row['low']:.3g}-{row['high']:.3g}"),
                "n": row["n"],
                "correct": row["correct"],
                "mean": rounded(row["mean"]),
                "accuracy": rounded(row["accuracy"]),
                "accuracy 95%": figures.interval(row["ci_low"], row["ci_high"]),
            },
        )


def add_noul_scores(subject: Subject, findings: Findings) -> None:
    if "noul" not in subject.questions.values():
        return
    for row in subject.rows(f"FROM _noul_scores('answers') {_ORDER}"):
        findings.add(
            "Yes-or-no questions",
            about(subject, row)
            | {
                "n": row["n"],
                "auc": rounded(row["auc"]),
                "brier": rounded(row["brier"]),
                "flagged": row["flagged"],
                "precision": figures.percent(row["precision"]),
                "precision 95%": figures.interval(row["ci_low"], row["ci_high"]),
                "base_rate": figures.percent(row["base_rate"]),
                "recall": figures.percent(row["recall"]),
            },
        )


def about(subject: Subject, row: Row) -> Row:
    context = {name: row[name] for name in ("study", "question", "label_set", "split")}
    return context | {"arm": subject.arms[row["arm"]].shown}
