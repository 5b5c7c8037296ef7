"""The rows that the engine reports. `db/sql/tables/engine.sql` has their tables."""

from datetime import datetime
from typing import Literal, TypeAlias

import msgspec

from runner.providers.base import Verdict
from specs.answers import Answer

Status: TypeAlias = Verdict | Literal["mismatch", "timeout", "cancelled"]


class Attempt(msgspec.Struct, kw_only=True, gc=False):
    """A row of `attempts`: one request, filled in as it goes out and comes back."""

    unit: str
    arm: str
    step: str
    model: str
    request_hash: str
    occurrence: int
    part: int
    attempt: int
    final: bool = False
    outcome: Status = "cancelled"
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


class Ask(msgspec.Struct, kw_only=True, gc=False):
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
