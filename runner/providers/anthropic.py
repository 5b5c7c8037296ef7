"""Anthropic's Messages API, with structured output."""

from typing import Any, ClassVar
from urllib.parse import quote

from runner.providers.base import CacheMark
from runner.providers.billing import Bill, messages_bill
from runner.providers.decoding import Unusable, mapping, parse_object, sequence, shown, text
from runner.providers.encoding import base64_of
from runner.providers.hosted import JWT_START, HostedProvider, WorthAnotherTry
from runner.providers.hosts import CLAUDE_FIELDS, CLAUDE_MAX_TOKENS, Host
from runner.providers.llm import (
    SYSTEM_PROMPT,
    in_order,
    read_text,
    reply_schema,
    split_for_llm,
    user_prompt,
)
from specs.answers import Answer
from specs.model import Model, PromptLayout
from specs.questions import Request

MAX_UNIONS = 16

_API_VERSION = "2026-10-21"
_API_KEY_START = "sk-ant-api"
CACHE_MARK = CacheMark({"cache_control": {"type": "ephemeral"}}, lifetime_s=300)


class AnthropicMessages(HostedProvider):
    name = "anthropic"
    vendor = Host(
        "https://api.anthropic.com",
        "ANTHROPIC_BASE_URL",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        "ANTHROPIC_CUSTOM_HEADERS",
    )
    is_llm = True
    batch_format: ClassVar[str | None] = "anthropic"
    family: ClassVar = CLAUDE_FIELDS
    path = "/v1/messages"
    request_id_header = "request-id"
    max_body_bytes = 32_000_000

    def vendor_headers(self) -> dict[str, str]:
        headers = {"anthropic-version": _API_VERSION}
        key, variable = self.endpoint.key, self.endpoint.key_variable
        if not key:
            return headers
        # A command prints a cloud's token, or fetches one of Anthropic's own keys from a vault.
        is_token = variable is None and not self.simulated and not key.startswith(_API_KEY_START)
        if is_token or variable == "ANTHROPIC_AUTH_TOKEN" or key.startswith(JWT_START):
            return headers | {"authorization": f"Bearer {key}"}
        return headers | {"x-api-key": key}

    def cache_mark(self) -> CacheMark | None:
        # As the stand-in for `claude -p`, it may do no more than that program does.
        return CACHE_MARK if self.model.provider == self.name else None

    def split(self, request: Request) -> list[Request]:
        return split_for_llm(request, self.model.max_questions, MAX_UNIONS)

    def payload(self, request: Request) -> dict[str, Any]:
        # Each new schema is compiled on first use, which would count as the model's latency. So
        # the options stay out of it, and are checked in code.
        output_format = {"type": "json_schema", "schema": reply_schema(request, enums=False)}
        options = self.model.options
        return {
            "model": self.model.id,
            "max_tokens": self.model.max_output_tokens or CLAUDE_MAX_TOKENS,
            "system": SYSTEM_PROMPT,
            "messages": [
                {"role": "user", "content": content_blocks(request, self.model.prompt_layout)}
            ],
            **options,
            "output_config": {**mapping(options.get("output_config")), "format": output_format},
        }

    def result_of(self, document: dict[str, Any]) -> dict[str, Any] | None:
        return document if "stop_reason" in document or "usage" in document else None

    def bill(self, result: dict[str, Any]) -> Bill:
        return messages_bill(result)

    def read_answers(self, request: Request, result: dict[str, Any]) -> dict[str, Answer]:
        reason = result.get("stop_reason")
        if reason == "max_tokens":
            raise Unusable("the reply was cut short: raise max_output_tokens in models.toml")
        if reason == "refusal":
            category = text(mapping(result.get("stop_details")).get("category"))
            raise Unusable(
                f"the model refused ({shown(category)})" if category else "the model refused"
            )
        if reason == "schema_enforcement_failed":
            raise WorthAnotherTry(f"the reply ended with the stop reason {shown(reason)}")
        if reason not in ("end_turn", "stop_sequence"):
            raise Unusable(f"the reply ended with the stop reason {shown(reason)}")
        blocks = map(mapping, sequence(result.get("content")))
        texts = [text(block.get("text")) or "" for block in blocks if block.get("type") == "text"]
        # Prose may come before the answer, and a host may also cut one answer into several blocks.
        is_last_whole = len(texts) > 1 and parse_object(texts[-1])
        return read_text(request, texts[-1] if is_last_whole else "".join(texts))


class CloudClaude(AnthropicMessages):
    """A cloud takes the model in the path, and the API's version in the body."""

    batch_format = None

    def vendor_headers(self) -> dict[str, str]:
        return {"authorization": f"Bearer {self.endpoint.key}"} if self.endpoint.key else {}

    def payload(self, request: Request) -> dict[str, Any]:
        payload = {"anthropic_version": _API_VERSION} | super().payload(request)
        del payload["model"]
        return payload


class BedrockClaude(CloudClaude):
    request_id_header = "x-amzn-requestid"

    @classmethod
    def serves(cls, model: Model) -> bool:
        return model.host == "bedrock"

    def default_path(self) -> str:
        return f"/model/{quote(self.model.id, safe=':')}/invoke"


class VertexClaude(CloudClaude):
    @classmethod
    def serves(cls, model: Model) -> bool:
        return model.host == "vertex"

    def default_path(self) -> str:
        return f"/publishers/anthropic/models/{quote(self.model.id, safe='@')}:rawPredict"


def content_blocks(request: Request, layout: PromptLayout) -> list[dict[str, Any]]:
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
    return in_order({"type": "text", "text": user_prompt(request, layout)}, images, layout)
