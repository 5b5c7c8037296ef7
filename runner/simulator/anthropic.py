"""Anthropic's Messages API: POST /v1/messages, and the same on Bedrock and Vertex."""

import re
import time
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal
from urllib.parse import unquote

import msgspec

from runner.simulator import schemas
from runner.simulator.images import EVERY_FORMAT, IMAGE_TOKENS, image_bytes
from runner.simulator.limits import Meter, Shortage
from runner.simulator.llm import CachedPrefixes, CacheUse, Completion, PromptPart, complete
from runner.simulator.wire import (
    BAD_KEY,
    IncomingRequest,
    ModelReply,
    Rejected,
    SimulatedApi,
    count_tokens,
    parse_json,
)

VERSIONS = ("2026-10-21", "2023-06-01")
CONTEXT_TOKENS = 1_000_000
MAX_OPTIONAL_PROPERTIES = 24
MAX_UNION_PROPERTIES = 16
SHORTEST_CACHED_TOKENS = 512
WORKSPACES_KEY = "workspaces-key"
"""It reaches several workspaces, so a request must name one."""
MISS_THE_SCHEMA = "miss-the-schema"
"""With this in it, a prompt's first reply ends in `schema_enforcement_failed`."""
_CLOUD_PATH = r"/model/([^/]+)/invoke$|/publishers/anthropic/models/([^/]+):rawPredict$"
_UNSUPPORTED_KEYWORDS = frozenset(
    {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
    | {"minLength", "maxLength", "maxItems", "uniqueItems", "oneOf", "not"}
)


class _Block(msgspec.Struct):
    type: str
    text: str = ""
    source: dict[str, Any] = {}
    cache_control: dict[str, str] | None = None


class _Turn(msgspec.Struct):
    role: Literal["user", "assistant"]
    content: str | list[_Block]

    @property
    def blocks(self) -> list[_Block]:
        return [_Block("text", self.content)] if isinstance(self.content, str) else self.content


class _OutputFormat(msgspec.Struct, forbid_unknown_fields=True):
    type: Literal["json_schema"]
    schema: dict[str, Any]


class _OutputConfig(msgspec.Struct):
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None
    format: _OutputFormat | None = None


class _Thinking(msgspec.Struct):
    type: Literal["adaptive", "disabled"] = "adaptive"
    display: str | None = None


class _MessagesBody(msgspec.Struct, forbid_unknown_fields=True):
    """`temperature`, `top_p`, `top_k` and `output_format` are refused by being absent."""

    model: str
    max_tokens: Annotated[int, msgspec.Meta(ge=1, le=128_000)]
    messages: Annotated[list[_Turn], msgspec.Meta(min_length=1)]
    system: str | list[dict[str, Any]] = ""
    output_config: _OutputConfig = msgspec.field(default_factory=_OutputConfig)
    thinking: _Thinking = msgspec.field(default_factory=_Thinking)
    stream: bool = False
    cache_control: Any = None
    inference_geo: Any = None
    metadata: Any = None
    service_tier: Any = None
    speed: Literal["standard", "fast"] = "standard"
    stop_sequences: Any = None
    tool_choice: Any = None
    tools: Any = None


class MessagesApi(SimulatedApi):
    path = re.compile(f"/v1/messages$|{_CLOUD_PATH}")
    providers = ("anthropic", "claude-cli")
    request_id_header = "request-id"

    def __init__(self, is_configured: Callable[[SimulatedApi, str], bool]) -> None:
        super().__init__(is_configured)
        self._cache = CachedPrefixes(SHORTEST_CACHED_TOKENS)
        self._missed: set[str] = set()

    def authenticate(self, incoming: IncomingRequest) -> None:
        key = incoming.headers.get("x-api-key") or incoming.bearer
        if key == BAD_KEY and incoming.path.endswith("/invoke"):
            raise Rejected(403, {"message": "Bearer Token has expired"})
        if key in ("", BAD_KEY):
            raise anthropic_error(incoming, 401, "authentication_error", "invalid x-api-key")
        if key == WORKSPACES_KEY and "anthropic-workspace-id" not in incoming.headers:
            message = "anthropic-workspace-id is required with this key"
            raise self.invalid(incoming, message)

    def answer(self, incoming: IncomingRequest) -> ModelReply:
        body = _read_body(incoming)
        if not body.model.startswith("claude-") and not self.is_configured(body.model):
            raise anthropic_error(incoming, 404, "not_found_error", f"model: {body.model}")
        answered = _answer(body, self._cache)
        if MISS_THE_SCHEMA.encode() in incoming.body and answered.body["id"] not in self._missed:
            self._missed.add(answered.body["id"])
            answered.body |= {"content": [], "stop_reason": "schema_enforcement_failed"}
        return answered

    def invalid(self, incoming: IncomingRequest, message: str) -> Rejected:
        return anthropic_error(incoming, 400, "invalid_request_error", message)

    def rate_limited(self, incoming: IncomingRequest, shortage: Shortage) -> Rejected:
        message = f"This request would exceed your rate limit on {shortage.resource} per minute."
        return anthropic_error(incoming, 429, "rate_limit_error", message).with_retry_after(
            shortage
        )

    def overloaded(self, incoming: IncomingRequest) -> Rejected:
        return anthropic_error(incoming, 529, "overloaded_error", "Overloaded")

    def too_large(self, incoming: IncomingRequest) -> Rejected:
        return anthropic_error(
            incoming, 413, "request_too_large", "The request is larger than 32 MB."
        )

    def limit_headers(self, meter: Meter) -> Mapping[str, str]:
        headers = {}
        for resource, bucket in meter.buckets.items():
            prefix = f"anthropic-ratelimit-{resource.replace(' ', '-')}"
            remaining = bucket.remaining if resource == "requests" else round(bucket.remaining, -3)
            full_at = time.gmtime(time.time() + min(bucket.full_in_s, 86_400))
            headers[f"{prefix}-limit"] = f"{bucket.per_minute:.0f}"
            headers[f"{prefix}-remaining"] = str(remaining)
            headers[f"{prefix}-reset"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", full_at)
        return headers


def _read_body(incoming: IncomingRequest) -> _MessagesBody:
    fields = msgspec.convert(parse_json(incoming.body), dict[str, Any])
    version, where = incoming.headers.get("anthropic-version"), "anthropic-version: the header"
    if at_a_cloud := re.search(_CLOUD_PATH, incoming.path):
        if "model" in fields:
            raise ValueError("model: the path names it, and the body may not")
        fields["model"] = unquote(at_a_cloud[1] or at_a_cloud[2])
        version, where = fields.pop("anthropic_version", None), "anthropic_version: the field"
    if version not in VERSIONS:
        raise ValueError(f"{where} must be {' or '.join(VERSIONS)}")
    return msgspec.convert(fields, _MessagesBody)


def _answer(body: _MessagesBody, cache: CachedPrefixes) -> ModelReply:
    if body.stream:
        raise ValueError("stream: the simulator does not stream")
    if body.messages[-1].role == "assistant":
        raise ValueError("messages: this model does not take a final assistant turn")
    effort: str = body.output_config.effort or "medium"
    if body.thinking.type == "disabled":
        if effort in ("xhigh", "max"):
            raise ValueError(f"thinking: it cannot be disabled at effort {effort}")
        effort = "none"
    schema = body.output_config.format.schema if body.output_config.format else None
    if schema is not None:
        _check_schema(schema)
    parts = [PromptPart([body.system, schema, effort], count_tokens([body.system, schema]))] + [
        PromptPart([block.text, block.source], _block_tokens(block), bool(block.cache_control))
        for message in body.messages
        for block in message.blocks
    ]
    input_tokens = sum(part.tokens for part in parts)
    if input_tokens > CONTEXT_TOKENS:
        raise ValueError(f"prompt is too long: {input_tokens} tokens > {CONTEXT_TOKENS} maximum")
    texts = [block.text for block in body.messages[-1].blocks if block.type == "text"]
    done = complete(body.model, texts, schema, effort=effort, max_tokens=body.max_tokens)
    reply = _message(body, done, input_tokens, cache.use(body.model, parts))
    return ModelReply(body.model, reply, input_tokens, done.output_tokens, done.latency_s)


def _block_tokens(block: _Block) -> int:
    if block.type == "text" and not block.text:
        raise ValueError("messages: text content blocks must be non-empty")
    if block.type != "image":
        return count_tokens(block.text)
    if block.source.get("type") == "base64":
        image_bytes(block.source.get("data"), block.source.get("media_type"), EVERY_FORMAT)
    return IMAGE_TOKENS


def _check_schema(root: dict[str, Any]) -> None:
    optional = unions = 0
    for schema in schemas.subschemas(root):
        if unsupported := schema.keys() & _UNSUPPORTED_KEYWORDS:
            raise ValueError(f"output_config.format.schema: {min(unsupported)} is not supported")
        if schema.get("minItems", 0) not in (0, 1):
            raise ValueError("output_config.format.schema: minItems must be 0 or 1")
        if schemas.is_object(schema) and schema.get("additionalProperties") is not False:
            raise ValueError("output_config.format.schema: additionalProperties must be false")
        if "properties" in schema:
            properties = msgspec.convert(schema["properties"], dict[str, dict[str, Any]])
            required = msgspec.convert(schema.get("required", []), set[str])
            optional += len(properties.keys() - required)
            unions += sum(
                1
                for child in properties.values()
                if "anyOf" in child or isinstance(child.get("type"), list)
            )
    if optional > MAX_OPTIONAL_PROPERTIES:
        raise ValueError("output_config.format.schema: more than 24 optional properties")
    if unions > MAX_UNION_PROPERTIES:
        raise ValueError("output_config.format.schema: more than 16 properties with union types")
    if schemas.is_recursive(root):
        raise ValueError("output_config.format.schema: recursion is not supported")


def _message(
    body: _MessagesBody, done: Completion, input_tokens: int, cached: CacheUse
) -> dict[str, Any]:
    content = []
    if done.thinking_tokens:
        content.append({"type": "thinking", "thinking": "", "signature": "simulated"})
    if done.text:
        content.append({"type": "text", "text": done.text})
    return {
        "id": f"msg_simulated{done.seed:08x}",
        "type": "message",
        "role": "assistant",
        "model": body.model,
        "content": content,
        "stop_reason": "max_tokens" if done.cut else "end_turn",
        "stop_sequence": None,
        "stop_details": None,
        "usage": {
            "input_tokens": input_tokens - cached.read - cached.written,
            "cache_creation_input_tokens": cached.written,
            "cache_read_input_tokens": cached.read,
            "output_tokens": done.output_tokens,
            "output_tokens_details": {"thinking_tokens": done.thinking_tokens},
            "service_tier": "standard",
            "speed": body.speed,
        },
    }


def anthropic_error(incoming: IncomingRequest, status: int, kind: str, message: str) -> Rejected:
    error = {"type": kind, "message": message}
    return Rejected(status, {"type": "error", "error": error, "request_id": incoming.request_id})
