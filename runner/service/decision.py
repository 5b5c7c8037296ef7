"""A case as a caller gives it, and a decision as the caller gets it back."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

import msgspec
import orjson

from runner.arms.arm import picked
from runner.arms.decided import CaseDecisions
from specs.answers import Usage
from specs.cases.multi import members_of
from specs.errors import RunnerError, UserError
from specs.lists import listed
from specs.options import Names
from specs.questions import Json
from specs.text import mend_surrogates

State: TypeAlias = str | Mapping[str, Json]
_DIGITS_IN_64_BITS = 18


@dataclass(frozen=True, slots=True, kw_only=True)
class PolicyDecision:
    id: str
    answer: str | list[str] | None
    """A list for a question of kind multi. With `outcome` review, it is only a proposal."""
    probability: float | None
    confidence: float | None
    probabilities: Mapping[str, float] | None
    """The probability of every option, where the stage that decided gives them."""
    outcome: Literal["auto", "review"]
    reason: str | None
    decided_by: str | None
    model: str | None
    policy_version: str
    time_ms: float
    """The time from the call to its return."""
    cost_usd: float | None
    error: str | None


Decisions: TypeAlias = PolicyDecision | dict[str, PolicyDecision]
"""A dict by question, for a policy that has several."""


def columns_of(state: State, names: Names) -> Json:
    """As a row of a file would give them: plain JSON, which can be sent and logged."""
    if isinstance(state, str) and len(listed(names)) == 1:
        state = {listed(names)[0]: state}
    if not isinstance(state, Mapping) or not all(name in state for name in listed(names)):
        raise UserError(f"the policy needs a dict with {', '.join(map(repr, listed(names)))}")
    value = picked(state, names)
    try:
        plain = mend_surrogates(_FROM_JSON.decode(_TO_JSON.encode(value)))
        orjson.dumps(plain)
    except (TypeError, ValueError, RecursionError):
        raise UserError("the case is nested too deeply, or holds itself") from None
    return plain


def _whole_number(digits: str) -> int | str:
    return int(digits) if len(digits) <= _DIGITS_IN_64_BITS else digits


_TO_JSON = json.JSONEncoder(
    skipkeys=True, default=lambda value: msgspec.to_builtins(value, enc_hook=str)
)
_FROM_JSON = json.JSONDecoder(parse_int=_whole_number)


def decisions_of(
    case_id: str,
    decided: CaseDecisions,
    usage: Usage,
    *,
    version: str,
    time_ms: float,
    in_full: bool,
) -> Decisions:
    """Without `in_full`, an error of the arm's own code is only named: it may quote anything."""
    error = decided.error
    message = str(error) if in_full or isinstance(error, RunnerError) else type(error).__name__
    found = {}
    for name, gated in decided.by_question.items():
        answer, decision = gated.answer, gated.decision
        found[name] = PolicyDecision(
            id=case_id,
            answer=members_of(answer) if answer and gated.kind == "multi" else answer,
            probability=gated.probability,
            confidence=decision.confidence if decision else None,
            probabilities=decision.probabilities if decision else None,
            outcome=gated.outcome,
            reason=gated.reason,
            decided_by=gated.decided_by,
            model=gated.model,
            policy_version=version,
            time_ms=time_ms,
            cost_usd=usage.cost_usd,
            error=None if error is None else message,
        )
    return found if len(found) > 1 else next(iter(found.values()))
