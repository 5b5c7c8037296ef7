"""One request to a model, the rows that record it, and how it ended.

`db/sql/tables/engine.sql` has the rows' tables.
"""

from dataclasses import replace
from datetime import datetime
from math import nan
from typing import Literal, TypeAlias

import msgspec

from runner.providers.base import Verdict
from specs.answers import Answer, Usage
from specs.errors import CallFailed, FailureReason
from specs.questions import Request

Status: TypeAlias = Verdict | Literal["mismatch", "timeout", "cancelled"]
_FAILURE_REASONS: dict[Status, FailureReason] = {
    "invalid": "invalid_reply",
    "mismatch": "version_mismatch",
    "timeout": "timeout",
}


class Attempt(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """A row of `attempts`: one request, filled in as it goes out and comes back.

    A field at its default is not written, and reads as NULL. So every default is None.
    """

    unit: str
    arm: str
    step: str
    model: str
    request_hash: str
    occurrence: int
    part: int
    attempt: int
    final: bool
    outcome: Status
    http_status: int | None = None
    served_model: str | None = None
    request_id: str | None = None
    started_at: datetime | None = None
    """None until the request is sent."""
    wait_ms: float | None = None
    service_ms: float | None = None
    reported_ms: float | None = None
    backoff_ms: float | None = None
    elapsed_ms: float | None = None
    new_connection: bool | None = None
    estimated_tokens: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    charged_usd: float | None = None
    reservation: str | None = None
    error: str | None = None
    answers: dict[str, Answer] | None = None
    reply: str | None = None
    reused_from: str | None = None
    reused_call: str | None = None
    paused: bool | None = None
    batch: str | None = None
    cached_tokens: int | None = None
    cache_saved_usd: float | None = None
    earlier_cost_usd: float | None = None

    @property
    def is_failed_call(self) -> bool:
        """Whether the model's part in the call has ended without an answer."""
        return self.final and self.outcome not in ("ok", "cancelled", "stop")

    @property
    def is_unpriced(self) -> bool:
        return self.cost_usd is None and self.charged_usd != 0 and not self.reused_from


class AskRow(msgspec.Struct, kw_only=True, gc=False):
    """A row of `calls`: one `ask`, with all of its parts and attempts."""

    unit: str
    arm: str
    step: str
    model: str
    started_at: datetime
    counted: bool
    request_hash: str | None = None
    occurrence: int | None = None
    outcome: str = "error"
    error: str | None = None
    served_model: str | None = None
    source: Literal["sent", "shared", "reused"] | None = None
    retries: int | None = None
    service_ms: float | None = None
    total_ms: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    request: msgspec.Raw | None = None
    text_in_case: bool = False
    answers: dict[str, Answer] | None = None


PRIVATE = "private"
"""The flag on an answer whose free text was kept out of the store."""


class FatalError(CallFailed):
    """Every later call would fail alike, as with a bad key. A run stops, and a service goes on."""

    def __init__(self, message: str) -> None:
        super().__init__("error", message)


class Call(msgspec.Struct, kw_only=True):
    """An `ask`, or one part of an `ask` that was split."""

    unit: str
    arm: str
    step: str
    model: str
    request_hash: str
    occurrence: int = 0
    part: int = 0
    request: Request
    body: bytes
    sensitive: bool = False
    is_replayed: bool = False
    is_logged: bool = False
    """Whether it was replayed, and the arm's `ask` has its row already."""

    @property
    def key(self) -> str:
        """Identifies the call within its unit."""
        return call_key(self.model, self.request_hash, self.occurrence, self.part)

    def attempt(self, number: int) -> Attempt:
        return Attempt(
            unit=self.unit,
            arm=self.arm,
            step=self.step,
            model=self.model,
            request_hash=self.request_hash,
            occurrence=self.occurrence,
            part=self.part,
            attempt=number,
            final=False,
            outcome="cancelled",
        )


def call_key(model: str, request_hash: str, occurrence: int, part: int) -> str:
    return f"{request_hash} {occurrence} {part} {model}"


class CallOutcome(msgspec.Struct):
    """The attempt that ended a call."""

    status: Status
    answers: dict[str, Answer] | None
    error: str | None
    served_model: str | None
    usage: Usage
    arm: str
    reused: bool

    @property
    def failure_reason(self) -> FailureReason:
        return _FAILURE_REASONS.get(self.status, "error")

    @classmethod
    def of(cls, attempt: Attempt) -> "CallOutcome":
        """From the row alone, so that a replayed call reads exactly as the live one did."""
        service_ms = attempt.service_ms if attempt.reported_ms is None else attempt.reported_ms
        # A time that is unknown is NaN: it survives an arm's arithmetic, and is stored as NULL.
        usage = Usage(
            calls=1,
            retries=attempt.attempt - 1,
            service_ms=nan if service_ms is None else service_ms,
            total_ms=nan if attempt.elapsed_ms is None else attempt.elapsed_ms,
        )
        # A refused request used nothing, whereas what a lost reply used is unknown.
        is_refused = attempt.outcome != "ok" and attempt.charged_usd == 0
        if attempt.cost_usd is not None or not is_refused:
            usage.input_tokens, usage.output_tokens = attempt.input_tokens, attempt.output_tokens
            usage.cost_usd = attempt.cost_usd
        if attempt.earlier_cost_usd and usage.cost_usd is not None:
            usage.cost_usd += attempt.earlier_cost_usd
        return cls(
            status=attempt.outcome,
            answers=attempt.answers,
            error=attempt.error,
            served_model=attempt.served_model,
            usage=usage,
            arm=attempt.arm,
            reused=attempt.reused_from is not None,
        )


def closed_set(answers: dict[str, Answer] | None) -> dict[str, Answer] | None:
    """The answers without any free text."""
    return answers and {
        name: replace(answer, value=None, details=None, flags=(PRIVATE,))
        if answer.kind == "field"
        else answer
        for name, answer in answers.items()
    }
