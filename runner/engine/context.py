"""`ctx.ask`: names each call, finds or makes its outcome, and charges the arm for it."""

import base64
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime
from hashlib import blake2b
from typing import TYPE_CHECKING, Any

import orjson

from runner.engine.calls import FAILURE_REASONS, Call, Outcome, call_key, closed_set
from specs.answers import Answer, Answers, Usage
from specs.errors import BadRequest, CallFailed
from specs.questions import Image, Json, Question, Request

if TYPE_CHECKING:
    from runner.engine.engine import Engine

MAX_STORED_REQUEST_BYTES = 16 * 2**20


class ArmContext:
    __slots__ = ("_arm", "_engine", "_hash_key", "_sensitive", "_sent", "asked", "unit", "usage")

    def __init__(
        self, engine: "Engine", unit: str, arm: str, sensitive: bool, hash_key: bytes
    ) -> None:
        self._engine = engine
        self._arm = arm
        self._sensitive = sensitive
        self._hash_key = hash_key
        self._sent: dict[tuple[str, str], int] = {}
        self.unit = unit
        self.usage = Usage()
        self.asked: list[Answers] = []

    async def ask(
        self,
        model: str,
        *,
        state: Json,
        questions: Mapping[str, Question],
        step: str = "ask",
        images: Sequence[Image] = (),
        reference_date: date | None = None,
        counted: bool = True,
    ) -> Answers:
        engine, unit, arm = self._engine, self.unit, self._arm
        channel = engine.channel(model)
        row: dict[str, Any] = {
            "unit": unit,
            "arm": arm,
            "step": step,
            "model": model,
            "started_at": datetime.now(UTC),
            "counted": counted,
        }
        try:
            parts = channel.provider.split(Request(state, questions, images, reference_date))
            bodies = [channel.provider.encode(part) for part in parts]
            stored_request = _stored(bodies, images)
        except BadRequest as refusal:
            error = f"{model} cannot take this request"
            error += "" if self._sensitive else f": {refusal}"
            engine.append("calls", row | {"outcome": "error", "error": error})
            raise CallFailed("error", error) from refusal

        request_hash = blake2b(b"\n".join(bodies), digest_size=16, key=self._hash_key).hexdigest()
        occurrence = self._sent.get((model, request_hash), 0)
        self._sent[model, request_hash] = occurrence + 1

        answers: dict[str, Answer] = {}
        usage: Usage | None = None
        any_sent = False
        for index, part in enumerate(parts):
            call = Call(
                unit, arm, step, model, request_hash, occurrence, index, part, bodies[index],
                self._sensitive,
            )  # fmt: skip
            outcome, sent = await engine.outcome(channel, call)
            any_sent = any_sent or sent
            usage = outcome.usage if usage is None else usage + outcome.usage
            if outcome.outcome != "ok":
                break
            answers.update(outcome.answers or ())
        assert usage is not None
        if counted:
            self.usage += usage

        key = call_key(model, request_hash, occurrence, 0)
        if any_sent or not engine.replay.is_logged(unit, arm, key):
            row["request_hash"], row["occurrence"] = request_hash, occurrence
            row["request"] = None if self._sensitive else orjson.Fragment(stored_request)
            self._log(row, outcome, usage, answers)
        if outcome.outcome != "ok":
            reason = FAILURE_REASONS.get(outcome.outcome, "error")
            raise CallFailed(reason, f"{model}: {outcome.error}")
        result = Answers(answers, model, outcome.served_model, step, usage)
        self.asked.append(result)
        return result

    def _log(
        self, row: dict[str, Any], last: Outcome, usage: Usage, answers: dict[str, Answer]
    ) -> None:
        succeeded = last.outcome == "ok"
        row.update(
            outcome="ok" if succeeded else FAILURE_REASONS.get(last.outcome, "error"),
            error=last.error,
            served_model=last.served_model,
            source="reused" if last.reused else "sent" if last.arm == self._arm else "shared",
            retries=usage.retries,
            service_ms=usage.service_ms,
            total_ms=usage.total_ms,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cost_usd=usage.cost_usd,
        )
        if succeeded:
            row["answers"] = closed_set(answers) if self._sensitive else answers
        self._engine.append("calls", row)


def _stored(bodies: list[bytes], images: Sequence[Image]) -> bytes:
    request = bodies[0] if len(bodies) == 1 else b"[" + b",".join(bodies) + b"]"
    for image in images:
        if image.data:
            name = b"blake2b:" + blake2b(image.data, digest_size=16).hexdigest().encode()
            request = request.replace(base64.b64encode(image.data), name)
    if len(request) > MAX_STORED_REQUEST_BYTES:
        raise BadRequest(f"it is {len(request):,} bytes without images, and the limit is 16 MiB")
    return request
