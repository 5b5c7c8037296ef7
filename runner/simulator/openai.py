"""OpenAI-compatible chat: POST /v1/chat/completions. Any model name is served."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal

import msgspec

from runner.simulator import schemas
from runner.simulator.images import IMAGE_TOKENS, check_url
from runner.simulator.limits import Meter, Shortage
from runner.simulator.llm import (
    CachedPrefixes,
    CacheUse,
    Completion,
    PromptPart,
    complete,
    token_logprobs,
)
from runner.simulator.wire import (
    BAD_KEY,
    IncomingRequest,
    ModelReply,
    Rejected,
    SimulatedApi,
    count_tokens,
    parse_json,
)

CONTEXT_TOKENS = 1_000_000
MAX_PROPERTIES = 5000
MAX_ENUM_VALUES = 1000
CREATED = 1_798_156_800
"""A fixed time, so that a reply depends on its request alone."""
SHORTEST_CACHED_TOKENS = 1024
_RECENT_GPT = re.compile(r"gpt-(5\.[6-9]|[6-9])")
_DECISION_MODEL = re.compile(
    r"~?(typesafe(-ai)?/jev(?!-router)|cloudflare/clef|liquid/d\d)|.*decider"
)
_TIERS = {"flex": "flex", "priority": "priority", "fast": "priority"}
_SCHEMA_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class _ChatPart(msgspec.Struct):
    type: str
    text: str = ""
    image_url: dict[str, str] = {}
    prompt_cache_breakpoint: dict[str, str] | None = None
    cache_control: dict[str, str] | None = None
    """Anthropic's mark, which OpenRouter passes on."""


class _ChatMessage(msgspec.Struct):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_ChatPart] | None = None

    @property
    def parts(self) -> list[_ChatPart]:
        return (
            self.content
            if isinstance(self.content, list)
            else [_ChatPart("text", self.content or "")]
        )


class _NamedSchema(msgspec.Struct):
    name: str
    schema: dict[str, Any] = {}
    strict: bool | None = None


class _ResponseFormat(msgspec.Struct):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: _NamedSchema | None = None


class _ChatBody(msgspec.Struct):
    """Unknown fields pass, since each compatible server has some of its own."""

    model: Annotated[str, msgspec.Meta(min_length=1)]
    messages: Annotated[list[_ChatMessage], msgspec.Meta(min_length=1)]
    response_format: _ResponseFormat | None = None
    max_completion_tokens: Annotated[int, msgspec.Meta(ge=1)] | None = None
    max_tokens: Annotated[int, msgspec.Meta(ge=1)] | None = None
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = (
        None
    )
    logprobs: bool | None = None
    top_logprobs: Annotated[int, msgspec.Meta(ge=0, le=20)] | None = None
    stream: bool | None = None
    prompt_cache_options: dict[str, str] = {}
    service_tier: str = "auto"


class ChatApi(SimulatedApi):
    path = re.compile(r"/chat/completions$")
    providers = ("openai",)
    request_id_header = "x-request-id"

    def __init__(self, is_configured: Callable[[SimulatedApi, str], bool]) -> None:
        super().__init__(is_configured)
        self._cache = CachedPrefixes(SHORTEST_CACHED_TOKENS)

    def authenticate(self, incoming: IncomingRequest) -> None:
        """Azure takes its key in a header of its own."""
        if (incoming.headers.get("api-key") or incoming.bearer) in ("", BAD_KEY):
            raise openai_error(401, "Incorrect API key provided.", code="invalid_api_key")

    def answer(self, incoming: IncomingRequest) -> ModelReply:
        return _answer(msgspec.convert(parse_json(incoming.body), _ChatBody), self._cache)

    def invalid(self, incoming: IncomingRequest, message: str) -> Rejected:
        return openai_error(400, message)

    def rate_limited(self, incoming: IncomingRequest, shortage: Shortage) -> Rejected:
        message = f"Rate limit reached on {shortage.resource} per minute."
        rejection = openai_error(429, message, shortage.resource.split()[-1], "rate_limit_exceeded")
        return rejection.with_retry_after(shortage)

    def overloaded(self, incoming: IncomingRequest) -> Rejected:
        return openai_error(
            503, "The server is overloaded.", "server_error", "server_is_overloaded"
        )

    def too_large(self, incoming: IncomingRequest) -> Rejected:
        return openai_error(413, "The request is too large.")

    def limit_headers(self, meter: Meter) -> Mapping[str, str]:
        headers = {}
        for resource, name in (("requests", "requests"), ("input tokens", "tokens")):
            if bucket := meter.buckets.get(resource):
                headers[f"x-ratelimit-limit-{name}"] = f"{bucket.per_minute:.0f}"
                headers[f"x-ratelimit-remaining-{name}"] = str(bucket.remaining)
                headers[f"x-ratelimit-reset-{name}"] = f"{bucket.full_in_s:.3f}s"
        return headers


def _answer(body: _ChatBody, cache: CachedPrefixes) -> ModelReply:
    if body.stream:
        raise ValueError("The simulator does not stream.")
    if body.top_logprobs is not None and not body.logprobs:
        raise ValueError("top_logprobs needs logprobs to be true.")
    if _DECISION_MODEL.match(body.model):
        raise ValueError(f"{body.model} is a decisions model, and takes no chat completions.")
    if body.logprobs and body.model.startswith("gpt-6") and body.reasoning_effort != "none":
        raise ValueError("logprobs are not supported at this reasoning effort.")
    schema = _schema(body.response_format)
    parts = [PromptPart(schema, count_tokens(schema)), *_prompt_parts(body)]
    input_tokens = sum(part.tokens for part in parts)
    if input_tokens > CONTEXT_TOKENS:
        raise openai_error(400, "The messages exceed the context.", code="context_length_exceeded")
    done = complete(
        body.model,
        [part.text for part in body.messages[-1].parts if part.type == "text"],
        schema,
        effort=body.reasoning_effort or "none",
        max_tokens=body.max_completion_tokens or body.max_tokens,
    )
    reply = _completion(body, done, input_tokens, cache.use(body.model, parts))
    if body.logprobs and not done.cut:
        listed = token_logprobs(done, body.top_logprobs or 0)
        reply["choices"][0]["logprobs"] = {"content": listed, "refusal": None}
    return ModelReply(body.model, reply, input_tokens, done.output_tokens, done.latency_s)


def _prompt_parts(body: _ChatBody) -> list[PromptPart]:
    parts = [
        PromptPart(
            [part.text, part.image_url],
            _part_tokens(part),
            bool(part.prompt_cache_breakpoint or part.cache_control),
        )
        for message in body.messages
        for part in message.parts
    ]
    if (
        parts
        and _RECENT_GPT.match(body.model)
        and body.prompt_cache_options.get("mode") != "explicit"
    ):
        parts[-1] = replace(parts[-1], is_marked=True)
    return parts


def _part_tokens(part: _ChatPart) -> int:
    if part.type != "image_url":
        return count_tokens(part.text)
    check_url(part.image_url.get("url", ""))
    return IMAGE_TOKENS


def _schema(wanted: _ResponseFormat | None) -> dict[str, Any] | None:
    if wanted is None or wanted.type == "text":
        return None
    if wanted.type == "json_object":
        return {"type": "object"}
    if wanted.json_schema is None:
        raise ValueError("Missing required parameter: response_format.json_schema.")
    if not _SCHEMA_NAME.fullmatch(wanted.json_schema.name):
        raise ValueError("response_format.json_schema.name must be 1 to 64 of A-Z a-z 0-9 _ -.")
    if wanted.json_schema.strict:
        _check_strict(wanted.json_schema.schema)
    return wanted.json_schema.schema


def _check_strict(root: dict[str, Any]) -> None:
    if root.get("type") != "object":
        raise ValueError("Invalid schema: the root must be an object.")
    properties = enum_values = 0
    for schema in schemas.subschemas(root):
        enum_values += len(msgspec.convert(schema.get("enum", []), list[Any]))
        if schemas.is_object(schema):
            names = msgspec.convert(schema.get("properties", {}), dict[str, Any]).keys()
            properties += len(names)
            if schema.get("additionalProperties") is not False:
                raise ValueError("Invalid schema: additionalProperties must be false.")
            if missing := names - msgspec.convert(schema.get("required", []), set[str]):
                raise ValueError(f"Invalid schema: {min(missing)!r} must be required.")
    if properties > MAX_PROPERTIES or enum_values > MAX_ENUM_VALUES:
        raise ValueError("Invalid schema: more than 5000 properties or 1000 enum values.")


def _completion(
    body: _ChatBody, done: Completion, input_tokens: int, cached: CacheUse
) -> dict[str, Any]:
    return {
        "id": f"chatcmpl-simulated{done.seed:08x}",
        "object": "chat.completion",
        "created": CREATED,
        "model": body.model,
        "service_tier": _TIERS.get(body.service_tier, "default"),
        "choices": [
            {
                "index": 0,
                "finish_reason": "length" if done.cut else "stop",
                "message": {"role": "assistant", "content": done.text, "refusal": None},
                "logprobs": None,
            }
        ],
        "usage": {
            "prompt_tokens": input_tokens,
            "completion_tokens": done.output_tokens,
            "total_tokens": input_tokens + done.output_tokens,
            "prompt_tokens_details": {
                "cached_tokens": cached.read,
                "cache_write_tokens": cached.written,
            },
            "completion_tokens_details": {"reasoning_tokens": done.thinking_tokens},
        },
    }


def openai_error(
    status: int, message: str, kind: str = "invalid_request_error", code: str | None = None
) -> Rejected:
    error = {"message": message, "type": kind, "param": None, "code": code}
    return Rejected(status, {"error": error})
