"""Anthropic's Messages API, with structured output."""

from typing import Any

from runner.providers.base import Reading, Verdict
from runner.providers.decoding import (
    Unusable,
    mapping,
    sequence,
    shown,
    text,
    tokens,
    verdict_of_status,
)
from runner.providers.encoding import base64_of
from runner.providers.hosted import HostedProvider
from runner.providers.llm import SYSTEM_PROMPT, read_text, reply_schema, split_for_llm, user_prompt
from specs.answers import Answer
from specs.questions import Request

MAX_UNIONS = 16

_API_VERSION = "2026-10-21"
_DEFAULT_MAX_TOKENS = 16_000
_OUT_OF_MONEY = ("you have reached your specified", "credit balance")


class Anthropic(HostedProvider):
    request_id_header = "request-id"
    max_body_bytes = 32_000_000

    def default_path(self) -> str:
        return "/v1/messages"

    def vendor_headers(self) -> dict[str, str]:
        headers = {"anthropic-version": _API_VERSION}
        if self.endpoint.key and self.endpoint.key_variable != "ANTHROPIC_AUTH_TOKEN":
            return headers | {"x-api-key": self.endpoint.key}
        return headers | super().vendor_headers()

    def split(self, request: Request) -> list[Request]:
        return split_for_llm(request, self.model.max_questions, MAX_UNIONS)

    def payload(self, request: Request) -> dict[str, Any]:
        # Each new schema is compiled on first use, which would count as the model's latency. So
        # the options stay out of it, and are checked in code.
        output_format = {"type": "json_schema", "schema": reply_schema(request, enums=False)}
        options = self.model.options
        return {
            "model": self.model.id,
            "max_tokens": self.model.max_output_tokens or _DEFAULT_MAX_TOKENS,
            "system": SYSTEM_PROMPT,
            "messages": [{"role": "user", "content": content_blocks(request)}],
            **options,
            "output_config": {**mapping(options.get("output_config")), "format": output_format},
        }

    def classify(self, status: int, document: dict[str, Any], message: str) -> Verdict:
        details = mapping(mapping(document.get("error")).get("details"))
        if details.get("error_code") == "enforced_spend_limit_reached":
            return "stop"
        return verdict_of_error(status, message)

    def result_of(self, document: dict[str, Any]) -> dict[str, Any] | None:
        return document if "stop_reason" in document or "usage" in document else None

    def read_usage(self, result: dict[str, Any], reading: Reading) -> None:
        cached = read_tokens(mapping(result.get("usage")), reading)
        reading.cost_usd = self.cost_usd(reading, **cached)

    def read_answers(self, request: Request, result: dict[str, Any]) -> dict[str, Answer]:
        reason = result.get("stop_reason")
        if reason == "max_tokens":
            raise Unusable("the reply was cut short: raise max_output_tokens in models.toml")
        if reason == "refusal":
            category = text(mapping(result.get("stop_details")).get("category"))
            raise Unusable(
                f"the model refused ({shown(category)})" if category else "the model refused"
            )
        if reason not in ("end_turn", "stop_sequence"):
            raise Unusable(f"the reply ended with the stop reason {shown(reason)}")
        blocks = map(mapping, sequence(result.get("content")))
        texts = [text(block.get("text")) or "" for block in blocks if block.get("type") == "text"]
        return read_text(request, "".join(texts))


def content_blocks(request: Request) -> list[dict[str, Any]]:
    images = [
        {
            "type": "image",
            "source": {
                "type": "base64",
                "media_type": f"image/{image.format}",
                "data": base64_of(image),
            },
        }
        for image in request.images
    ]
    return [*images, {"type": "text", "text": user_prompt(request)}]


def verdict_of_error(status: int, message: str) -> Verdict:
    if status == 400 and any(phrase in message.lower() for phrase in _OUT_OF_MONEY):
        return "stop"
    return "retry" if status == 409 else verdict_of_status(status, message)


def read_tokens(usage: dict[str, Any], reading: Reading) -> dict[str, int]:
    """Fill in the tokens, and return the cached ones, which `input_tokens` leaves out."""
    written = tokens(usage.get("cache_creation_input_tokens")) or 0
    read = tokens(usage.get("cache_read_input_tokens")) or 0
    for_an_hour = tokens(mapping(usage.get("cache_creation")).get("ephemeral_1h_input_tokens"))
    for_an_hour = min(for_an_hour or 0, written)
    uncached = tokens(usage.get("input_tokens"))
    reading.input_tokens = None if uncached is None else uncached + written + read
    reading.output_tokens = tokens(usage.get("output_tokens"))
    return {"cache_write": written - for_an_hour, "cache_write_1h": for_an_hour, "cache_read": read}
