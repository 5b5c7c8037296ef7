"""Chat completions: OpenAI, and compatible servers such as llama.cpp, vLLM and Ollama."""

from typing import Any

from runner.providers.base import Reading, Verdict
from runner.providers.decoding import (
    Unusable,
    amount,
    mapping,
    sequence,
    shown,
    text,
    tokens,
    verdict_of_status,
)
from runner.providers.encoding import data_url
from runner.providers.hosted import HostedProvider
from runner.providers.llm import SYSTEM_PROMPT, read_text, reply_schema, split_for_llm, user_prompt
from specs.answers import Answer
from specs.questions import Choice, Field, Request, Score

_MAX_ENUM_VALUES = 1000
_STOP_CODES = {
    "insufficient_quota",
    "credit_balance_exhausted",
    "organization_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
    "model_not_found",
}


class OpenAIChat(HostedProvider):
    request_id_header = "x-request-id"

    def default_path(self) -> str:
        return "/chat/completions"

    def split(self, request: Request) -> list[Request]:
        return split_for_llm(request, self.model.max_questions)

    def payload(self, request: Request) -> dict[str, Any]:
        content: Any = user_prompt(request)
        if request.images:
            urls = map(data_url, request.images)
            content = [
                *({"type": "image_url", "image_url": {"url": url}} for url in urls),
                {"type": "text", "text": content},
            ]
        schema = reply_schema(request, enums=_enum_values(request) <= _MAX_ENUM_VALUES)
        payload: dict[str, Any] = {
            "model": self.model.id,
            "messages": [
                {"role": "system", "content": SYSTEM_PROMPT},
                {"role": "user", "content": content},
            ],
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "answers", "strict": True, "schema": schema},
            },
        }
        if self.model.max_output_tokens:
            # OpenAI's reasoning models refuse the old name, and other servers know only that one.
            cap = "max_completion_tokens" if self.endpoint.at_vendor else "max_tokens"
            payload[cap] = self.model.max_output_tokens
        return payload | self.model.options

    def classify(self, status: int, document: dict[str, Any], message: str) -> Verdict:
        error = mapping(document.get("error"))
        if {text(error.get("type")), text(error.get("code"))} & _STOP_CODES:
            return "stop"
        return "retry" if status == 409 else verdict_of_status(status, message)

    def result_of(self, document: dict[str, Any]) -> dict[str, Any] | None:
        return document if document.get("choices") or document.get("usage") else None

    def read_usage(self, result: dict[str, Any], reading: Reading) -> None:
        usage = mapping(result.get("usage"))
        reading.input_tokens = tokens(usage.get("prompt_tokens"))
        reading.output_tokens = tokens(usage.get("completion_tokens"))
        cached = tokens(mapping(usage.get("prompt_tokens_details")).get("cached_tokens")) or 0
        reading.cost_usd = amount(usage.get("cost"))
        if reading.cost_usd is None:
            cached = min(cached, reading.input_tokens or 0)
            reading.cost_usd = self.cost_usd(reading, cache_read=cached)

    def read_answers(self, request: Request, result: dict[str, Any]) -> dict[str, Answer]:
        choice = mapping(next(iter(sequence(result.get("choices"))), None))
        message, reason = mapping(choice.get("message")), choice.get("finish_reason")
        if refusal := text(message.get("refusal")):
            raise Unusable(f"the model refused: {shown(refusal)}")
        if reason == "length":
            raise Unusable("the reply was cut short: raise max_output_tokens in models.toml")
        if reason not in ("stop", None):
            raise Unusable(f"the reply ended with the finish reason {shown(reason)}")
        return read_text(request, text(message.get("content")) or "")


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
