"""`ctx.ask`: names each call, finds or makes its outcome, and charges the arm for it."""

import asyncio
import base64
from collections.abc import Awaitable, Mapping, Sequence
from datetime import UTC, date, datetime
from hashlib import blake2b
from typing import Protocol

import msgspec

from runner.engine.calls import AskRow, Call, CallOutcome, FatalError, closed_set
from runner.engine.channel import Channel
from runner.engine.shared import EngineResources
from specs.answers import Answer, Answers, Usage
from specs.errors import BadRequest, CallFailed
from specs.questions import Image, Json, Question, Request

MAX_STORED_REQUEST_BYTES = 16 * 2**20
CASE_TEXT = b"<case text>"
SHORTEST_LEFT_OUT_BYTES = 64
_QUOTED_CASE_TEXT = b'"' + CASE_TEXT + b'"'
_SOUGHT_BYTES = 32
_VALIDATOR = msgspec.json.Decoder(msgspec.Raw)


class _AskedEngine(Protocol):
    shared: EngineResources

    def channel(self, name: str) -> Channel: ...

    def outcome(self, channel: Channel, call: Call) -> Awaitable[CallOutcome]: ...

    def on_mismatch(self, message: str) -> None: ...

    def on_fatal(self, error: FatalError) -> None: ...


class ArmContext:
    __slots__ = (
        "_arm",
        "_asks",
        "_engine",
        "_hash_key",
        "_sensitive",
        "_sent",
        "_stored_state",
        "asked",
        "unit",
        "usage",
    )

    def __init__(
        self,
        engine: _AskedEngine,
        unit: str,
        arm: str,
        *,
        sensitive: bool = False,
        hash_key: bytes = b"",
        stored_state: bytes = b"",
    ) -> None:
        self._stored_state = stored_state
        self._engine = engine
        self._arm = arm
        self._asks = 0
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
        self._asks += 1
        if self._asks > self._engine.shared.max_calls:
            await self._refuse_more()
        row = AskRow(
            unit=self.unit,
            arm=self._arm,
            step=step,
            model=model,
            started_at=datetime.now(UTC),
            counted=counted,
        )
        request = Request(state, questions, images, reference_date)
        answers: dict[str, Answer] = {}
        usage: Usage | None = None
        needs_row = False
        try:
            channel = self._engine.channel(model)
            for call in self._calls(channel, request, row):
                outcome = await self._engine.outcome(channel, call)
                needs_row = needs_row or not call.is_logged
                usage = outcome.usage if usage is None else usage + outcome.usage
                if outcome.status != "ok":
                    break
                answers |= outcome.answers or {}
        except FatalError as error:
            self._engine.on_fatal(error)
            raise
        assert usage is not None
        if counted:
            self.usage += usage
        if needs_row:
            self._log(row, outcome, usage, answers)
        if outcome.status == "mismatch" and not call.is_replayed:
            self._engine.on_mismatch(f"{model}: {outcome.error}")
        if outcome.status != "ok":
            raise CallFailed(outcome.failure_reason, f"{model}: {outcome.error}")
        result = Answers(answers, model, outcome.served_model, step, usage)
        self.asked.append(result)
        return result

    async def _refuse_more(self) -> None:
        most = self._engine.shared.max_calls
        message = f"{self._arm} asked over {most:,} times for one item: --max-calls allows more"
        await asyncio.sleep(0)
        if self._asks > 2 * most + 100:
            # It catches the failure and asks again, so it would never end.
            self._engine.on_fatal(FatalError(message))
        raise CallFailed("error", message)

    def _calls(self, channel: Channel, request: Request, row: AskRow) -> list[Call]:
        """The request in the parts that the model takes, under the name that a resume finds."""
        try:
            parts = channel.provider.split(request)
            bodies = list(map(channel.provider.encode, parts))
            stored = sent = b"\n".join(bodies)
            if request.images or bodies[1:] or len(sent) > MAX_STORED_REQUEST_BYTES:
                stored = with_images_hashed(bodies, request.images)
        except BadRequest as refusal:
            row.error = f"{row.model} cannot take this request"
            if not self._sensitive:
                row.error += f": {refusal}"
            self._engine.shared.listener.append("calls", row)
            raise CallFailed("error", row.error) from refusal
        request_hash = blake2b(sent, digest_size=16, key=self._hash_key).hexdigest()
        occurrence = self._sent.get((row.model, request_hash), 0)
        self._sent[row.model, request_hash] = occurrence + 1
        row.request_hash, row.occurrence = request_hash, occurrence
        if not self._sensitive:
            short = without_case_text(stored, self._stored_state)
            row.request, row.text_in_case = msgspec.Raw(short or stored), short is not None
        return [
            Call(
                unit=row.unit,
                arm=row.arm,
                step=row.step,
                model=row.model,
                request_hash=request_hash,
                occurrence=occurrence,
                part=index,
                request=part,
                body=bodies[index],
                sensitive=self._sensitive,
            )
            for index, part in enumerate(parts)
        ]

    def _log(
        self, row: AskRow, last: CallOutcome, usage: Usage, answers: dict[str, Answer]
    ) -> None:
        if last.status == "ok":
            row.outcome = "ok"
            row.answers = closed_set(answers) if self._sensitive else answers
        else:
            row.outcome = last.failure_reason
        if last.reused:
            row.source = "reused"
        else:
            row.source = "sent" if last.arm == self._arm else "shared"
        row.error, row.served_model = last.error, last.served_model
        row.retries, row.service_ms, row.total_ms = usage.retries, usage.service_ms, usage.total_ms
        row.input_tokens, row.output_tokens = usage.input_tokens, usage.output_tokens
        row.cost_usd = usage.cost_usd
        self._engine.shared.listener.append("calls", row)


def with_images_hashed(bodies: list[bytes], images: Sequence[Image]) -> bytes:
    request = bodies[0] if len(bodies) == 1 else b"[" + b",".join(bodies) + b"]"
    for image in images:
        if image.data:
            name = b"blake2b:" + blake2b(image.data, digest_size=16).hexdigest().encode()
            request = request.replace(base64.b64encode(image.data), name)
    if len(request) > MAX_STORED_REQUEST_BYTES:
        raise BadRequest(f"it is {len(request):,} bytes without images, and the limit is 16 MiB")
    return request


def without_case_text(request: bytes, state: bytes) -> bytes | None:
    """None where the request must stay whole. The `calls` view puts the case's text back.

    `state` is the JSON that `cases` holds.
    """
    if len(state) < SHORTEST_LEFT_OUT_BYTES or CASE_TEXT in request:
        return None
    # Without its quotes, a text is also found inside a longer prompt.
    text, mark = (state[1:-1], CASE_TEXT) if state[:1] == b'"' else (state, _QUOTED_CASE_TEXT)
    # A search for all of a long text takes several times as long as one for its start.
    start = request.find(text[:_SOUGHT_BYTES])
    if start < 0 or not request.startswith(text, start):
        start = request.find(text)
    if start < 0:
        return None
    short = request[:start] + mark + request[start + len(text) :].replace(text, mark)
    try:
        _VALIDATOR.decode(short)
    except msgspec.DecodeError:
        return None  # The match began in the middle of an escape, or outside a string.
    return short
