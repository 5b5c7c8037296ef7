"""One request to a model, and how it ended."""

from dataclasses import dataclass, replace
from typing import Any

from specs.answers import Answer, Usage
from specs.errors import FailureReason
from specs.questions import Request

PRIVATE = "private"
"""The flag on an answer whose free text was kept out of the store."""

FAILURE_REASONS: dict[str, FailureReason] = {
    "invalid": "invalid_reply",
    "mismatch": "version_mismatch",
    "timeout": "timeout",
}


@dataclass(slots=True)
class Call:
    """An `ask`, or one part of an `ask` that was split."""

    unit: str
    arm: str
    step: str
    model: str
    request_hash: str
    occurrence: int
    part: int
    request: Request
    body: bytes
    sensitive: bool

    @property
    def key(self) -> str:
        """Identifies the call within its unit."""
        return call_key(self.model, self.request_hash, self.occurrence, self.part)

    def row(self) -> dict[str, Any]:
        return {
            "unit": self.unit,
            "arm": self.arm,
            "step": self.step,
            "model": self.model,
            "request_hash": self.request_hash,
            "occurrence": self.occurrence,
            "part": self.part,
        }


def call_key(model: str, request_hash: str, occurrence: int, part: int) -> str:
    return f"{request_hash} {occurrence} {part} {model}"


@dataclass(slots=True)
class Outcome:
    """The attempt that ended a call."""

    outcome: str
    answers: dict[str, Answer] | None
    error: str | None
    served_model: str | None
    usage: Usage
    arm: str
    reused: bool = False

    @classmethod
    def of(cls, attempt: dict[str, Any], answers: dict[str, Answer] | None) -> "Outcome":
        """From an `_attempts` row, so that a replayed call reads exactly as the live one did."""
        reported_ms = attempt["reported_ms"]
        # A refused request used nothing, whereas what a lost reply used is unknown.
        refused = attempt["cost_usd"] is None and attempt["charged_usd"] == 0
        refused = refused and attempt["outcome"] != "ok"
        usage = Usage(
            1,
            attempt["attempt"] - 1,
            attempt["service_ms"] if reported_ms is None else reported_ms,
            attempt["elapsed_ms"],
            0 if refused else attempt["input_tokens"],
            0 if refused else attempt["output_tokens"],
            0.0 if refused else attempt["cost_usd"],
        )
        return cls(
            attempt["outcome"],
            answers,
            attempt["error"],
            attempt["served_model"],
            usage,
            attempt["arm"],
            attempt.get("reused_from") is not None,
        )


def closed_set(answers: dict[str, Answer] | None) -> dict[str, Answer] | None:
    """The answers without any free text."""
    return answers and {
        name: replace(answer, value=None, details=None, flags=(PRIVATE,))
        if answer.kind == "field"
        else answer
        for name, answer in answers.items()
    }
