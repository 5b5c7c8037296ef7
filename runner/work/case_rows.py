"""The rows behind the case views, for studies and for imported results alike.

Append them to a journal as `studies` (once), `cases` (once a case) and `decisions`.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, TypeAlias

from specs.answers import Usage
from specs.cases.case_file import ALL as ALL
from specs.cases.case_file import GOLD as GOLD
from specs.cases.case_file import Stratum as Stratum
from specs.decision import Decision, answer_text

Row: TypeAlias = dict[str, Any]


def unit_of(study: str, case_id: str, repeat: int) -> str:
    return f"{study}/{case_id}#{repeat}"


def study_row(
    study: str,
    *,
    questions: Iterable[Row],
    arms: Iterable[Row],
    strata: Mapping[Stratum, int],
    repeats: int = 1,
    **further: Any,
) -> Row:
    """A question is {question, kind, options, review}; an arm is {arm, kind, model, judge}."""
    return {
        "study": study,
        "recorded_at": datetime.now(UTC),
        "repeats": repeats,
        "questions": list(questions),
        "arms": list(arms),
        "strata": [stratum._asdict() | {"cases": cases} for stratum, cases in strata.items()],
        **further,
    }


def label_entry(question: str, label: str, label_set: str = GOLD, also: Sequence[str] = ()) -> Row:
    return {"question": question, "label_set": label_set, "label": label, "also": also or None}


def case_row(
    study: str,
    case_id: str,
    labels: Sequence[Row],
    stratum: Stratum = Stratum(),  # noqa: B008
    **further: Any,
) -> Row:
    """`labels` are from `label_entry`. `further` are any other columns of `_cases`."""
    return {
        "study": study,
        "case_id": case_id,
        "split": stratum.split,
        "cohort": stratum.cohort,
        "slices": stratum.slices,
        "disputed": stratum.disputed,
        "labels": labels,
        **further,
    }


def answer_entry(
    question: str, kind: str, decision: Decision | None, reason: str | None = None, **further: Any
) -> tuple[Row, Row]:
    """One question's part of a decision. A `reason` makes it a review; no decision, an error."""
    if decision is None:
        reason = reason or "error"
    answer = {
        "question": question,
        "kind": kind,
        "answer": None if decision is None else answer_text(decision.answer),
        "outcome": "review" if reason else "auto",
        "reason": reason,
    }
    if decision is None:
        return answer, further
    evidence: Row = {
        "probability": decision.probability,
        "confidence": decision.confidence,
        "probabilities": decision.probabilities,
        "measures": decision.measures,
    }
    if kind != "choice":
        evidence |= {"p_yes": decision.p_yes, "score": decision.score}
    if decision.threshold_key or decision.flags or decision.details is not None:
        evidence |= {
            "threshold_key": decision.threshold_key,
            "flags": decision.flags or None,
            "details": decision.details,
        }
    return answer, evidence | further


def decision_row(
    study: str,
    arm: str,
    case_id: str,
    entries: Sequence[tuple[Row, Row]],
    *,
    repeat: int = 1,
    usage: Usage | None = None,
    **further: Any,
) -> Row:
    """`entries` are from `answer_entry`. `further` are any other columns of `_decisions`."""
    row = {
        "study": study,
        "arm": arm,
        "case_id": case_id,
        "repeat": repeat,
        "revision": 0,
        "judge": False,
        "by_person": False,
        "answers": [entry[0] for entry in entries],
        "evidence": [entry[1] for entry in entries],
    }
    if usage is not None:
        row["calls"] = usage.calls
        row["retries"] = usage.retries
        row["time_ms"] = usage.service_ms
        row["total_ms"] = usage.total_ms
        row["input_tokens"] = usage.input_tokens
        row["output_tokens"] = usage.output_tokens
        row["cost_usd"] = usage.cost_usd
    row.update(further)
    return row
