"""Chat completions: OpenAI, the gateways and hosts with its format, and local servers."""

import re
from typing import Any, ClassVar

from runner.providers.anthropic import CACHE_MARK
from runner.providers.base import CacheMark
from runner.providers.billing import REGIONAL_FACTOR, Bill, chat_bill, tier_factor
from runner.providers.decoding import Unusable, mapping, sequence, shown, text
from runner.providers.encoding import data_url
from runner.providers.hosted import HostedProvider
from runner.providers.hosts import CHAT_FIELDS, Host
from runner.providers.llm import (
    SYSTEM_PROMPT,
    in_order,
    read_text,
    reply_schema,
    split_for_llm,
    user_prompt,
)
from runner.providers.logprobs import TOP_LOGPROBS, add_probabilities
from specs.answers import Answer
from specs.questions import Choice, Field, Request, Score

_MAX_ENUM_VALUES = 1000
_GPT_VERSION = re.compile(r"gpt-(\d+)(?:\.(\d+))?")
_FIRST_WITH_BREAKPOINTS = (5, 6)
_BREAKPOINT = CacheMark({"prompt_cache_breakpoint": {"mode": "explicit"}}, lifetime_s=1800)
_CUT_SHORT = {"length", "model_length", "max_tokens"}
_WITHHELD = ("content_filter", "safety", "recitation", "blocklist", "prohibited", "refusal", "spii")
# OpenRouter, Mistral and Together; DeepSeek; vLLM.
_HOST_FAILED = {"error", "insufficient_system_resource", "abort"}


class OpenAIChat(HostedProvider):
    name = "openai"
    vendor = Host(
        "https://api.openai.com/v1",
        "OPENAI_BASE_URL",
        ("OPENAI_API_KEY",),
        "OPENAI_CUSTOM_HEADERS",
        {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"},
    )
    is_llm = has_logprobs = True
    batch_format = "openai"
    family: ClassVar = CHAT_FIELDS
    path = "/chat/completions"
    request_id_header = "x-request-id"

    def split(self, request: Request) -> list[Request]:
        return split_for_llm(request, self.model.max_questions)

    def payload(self, request: Request) -> dict[str, Any]:
        layout = self.model.prompt_layout
        content: Any = user_prompt(request, layout)
        if request.images:
            urls = map(data_url, request.images)
            images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
            content = in_order({"type": "text", "text": content}, images, layout)
        payload: dict[str, Any] = {
            "model": self.model.id,
            "messages": [
                {"role": "system", "content": SYSTEM_PROMPT},
                {"role": "user", "content": content},
            ],
            "response_format": self._response_format(request),
        }
        if self.model.max_output_tokens:
            # OpenAI's reasoning models refuse the old name, and other servers know only that one.
            is_openais = self.endpoint.is_under("api.openai.com") or self.endpoint.is_azure
            cap = "max_completion_tokens" if is_openais else "max_tokens"
            payload[cap] = self.model.max_output_tokens
        if self.model.logprobs:
            payload |= {"logprobs": True, "top_logprobs": TOP_LOGPROBS}
        if layout == "questions-first" and self._takes_breakpoints():
            # Left to itself it would write each whole prompt, which no other case reads.
            payload["prompt_cache_options"] = {"mode": "explicit"}
        return payload | self.model.options

    def _takes_breakpoints(self) -> bool:
        """Earlier models, and most other hosts, cache a prompt's start without being told."""
        if "prompt_cache_options" in self.model.options:
            return True
        version, address = _GPT_VERSION.match(self.model.id), self.model.base_url
        if not version or self.model.host or (address and not self.vendor.owns(address)):
            return False
        return (int(version[1]), int(version[2] or 0)) >= _FIRST_WITH_BREAKPOINTS

    def cache_mark(self) -> CacheMark | None:
        if self._takes_breakpoints():
            return _BREAKPOINT
        is_claude = self.model.host == "openrouter" and "anthropic/" in self.model.id
        return CACHE_MARK if is_claude else None

    def _response_format(self, request: Request) -> dict[str, Any]:
        if self.endpoint.is_under("api.deepseek.com"):
            # It refuses a schema. The prompt describes the reply, and code checks it.
            return {"type": "json_object"}
        schema = reply_schema(request, enums=_enum_values(request) <= _MAX_ENUM_VALUES)
        return {
            "type": "json_schema",
            "json_schema": {"name": "answers", "strict": True, "schema": schema},
        }

    def result_of(self, document: dict[str, Any]) -> dict[str, Any] | None:
        return document if document.get("choices") or document.get("usage") else None

    def error_inside(self, result: dict[str, Any]) -> Any:
        choice = _first_choice(result)
        if error := choice.get("error"):
            return error
        reason = _finish_reason(choice)
        if reason in _HOST_FAILED:
            return result.get("error") or f"the host ended the reply with the reason {reason!r}"
        return None if _content(mapping(choice.get("message"))) else result.get("error")

    def bill(self, result: dict[str, Any]) -> Bill:
        # Groq has a flex tier too, at its usual price.
        tier = 1.0 if self.endpoint.is_under("api.groq.com") else tier_factor(result)
        return chat_bill(result, tier * regional_factor(self.endpoint.hostname))

    def read_answers(self, request: Request, result: dict[str, Any]) -> dict[str, Answer]:
        """Hosts have many words for a normal end, so any other end stands if its JSON is whole."""
        choice = _first_choice(result)
        message, reason = mapping(choice.get("message")), _finish_reason(choice)
        if refusal := _refusal(message):
            raise Unusable(f"the model refused: {shown(refusal)}")
        if reason in _CUT_SHORT:
            raise Unusable("the reply was cut short: raise max_output_tokens in models.toml")
        content = _content(message)
        if reason.startswith(_WITHHELD) or (not content and reason not in ("stop", "")):
            raise Unusable(f"the reply ended with the finish reason {shown(reason)}")
        answers = read_text(request, content)
        if listed := sequence(mapping(choice.get("logprobs")).get("content")):
            add_probabilities(answers, request.questions, listed)
        return answers


def regional_factor(hostname: str) -> float:
    return REGIONAL_FACTOR if hostname.endswith(".api.openai.com") else 1.0


def _first_choice(result: dict[str, Any]) -> dict[str, Any]:
    return mapping(next(iter(sequence(result.get("choices"))), None))


def _finish_reason(choice: dict[str, Any]) -> str:
    return (text(choice.get("finish_reason")) or "").lower()


def _content(message: dict[str, Any]) -> str:
    """The reply's text. Some hosts send a list of parts, with the thinking among them."""
    content = message.get("content")
    if type(content) is not list:
        return text(content) or ""
    texts = []
    for part in content:
        if type(part) is str:
            texts.append(part)
        elif mapping(part).get("type", "text") in ("text", "output_text"):
            texts.append(text(mapping(part).get("text")) or "")
    return "".join(texts)


def _refusal(message: dict[str, Any]) -> str | None:
    holders = [message, *map(mapping, sequence(message.get("content")))]
    return next(filter(None, (text(holder.get("refusal")) for holder in holders)), None)


def _enum_values(request: Request) -> int:
    count = 0
    for question in request.questions.values():
        if isinstance(question, Choice):
            count += len(question.options)
        elif isinstance(question, Score):
            count += len(question.levels)
        elif isinstance(question, Field):
            count += len(question.options.get("enum", ()))
    return count
