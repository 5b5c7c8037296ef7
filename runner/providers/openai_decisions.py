"""OpenAI's decisions API. It asks what System One asks, in lists where that has mappings."""

import re
from typing import Any, ClassVar

import orjson

from runner.providers.billing import Bill, decision_bill
from runner.providers.decoding import Unusable, mapping, sequence
from runner.providers.encoding import (
    DEFAULT_INSTRUCTIONS,
    as_text,
    data_url,
    to_json,
    wire_ids,
)
from runner.providers.hosted import HostedProvider
from runner.providers.openai import OpenAIChat, regional_factor
from runner.providers.systemone import check_question, read_decisions
from specs.answers import Answer
from specs.errors import BadRequest
from specs.questions import Choice, Json, Noul, Question, Request, Score

_MAX_IMAGES = 128
_MIN_OPTIONS = 2
# The rule for names is not published, so only plain ones are sent.
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_MAX_JSON_BYTES = 256 * 1024
_MAX_JSON_VALUES = 10_000
_MAX_JSON_LEVELS = 32


class OpenAIDecisions(HostedProvider):
    name = "openai-decisions"
    vendor = OpenAIChat.vendor
    family: ClassVar = {}
    path = "/decisions"
    request_id_header = "x-request-id"
    most_questions = 400
    max_body_bytes: ClassVar[int] = 32_000_000

    def payload(self, request: Request) -> dict[str, Any]:
        if len(request.images) > _MAX_IMAGES:
            raise BadRequest(f"{self.model.name} takes {_MAX_IMAGES} images at most: send fewer")
        questions = []
        names = wire_ids(request.questions, _NAME)
        for wire_name, (name, question) in zip(names, request.questions.items(), strict=True):
            check_question(self.model.name, name, question, _MIN_OPTIONS)
            questions.append({"name": wire_name, **_question(question)})
        images = [{"type": "input_image", "image_url": data_url(each)} for each in request.images]
        return {
            "model": self.model.id,
            # By default a long state is cached, which costs a quarter more, and is seldom reread.
            "prompt_cache_options": {"mode": "explicit"},
            "input": [{"role": "user", "content": [*images, _state_part(request.state)]}],
            "questions": questions,
            **self.model.options,
        }

    def bill(self, result: dict[str, Any]) -> Bill:
        return decision_bill(result, regional_factor(self.endpoint.hostname))

    def read_answers(self, request: Request, result: dict[str, Any]) -> dict[str, Answer]:
        names = wire_ids(request.questions, _NAME)
        answers = {}
        for name_by_order, sent in zip(names, sequence(result.get("answers")), strict=False):
            name = mapping(sent).get("name")
            answers[name if name in names else name_by_order] = _as_system_one(mapping(sent))
        return read_decisions(request, names, {"answers": answers})


def _question(question: Question) -> dict[str, Any]:
    instructions = as_text(question.instructions) if question.instructions else DEFAULT_INSTRUCTIONS
    if isinstance(question, Choice):
        choices = [
            {"value": name} if about is None else {"value": name, "description": as_text(about)}
            for name, about in question.options.items()
        ]
        return {"type": "choice", "instructions": instructions, "choices": choices}
    if isinstance(question, Score):
        levels = [
            {"label": as_text(level) if level else str(index)}
            for index, level in enumerate(question.levels)
        ]
        return {"type": "score", "instructions": instructions, "levels": levels}
    assert isinstance(question, Noul)
    # A predicate has no criteria, so they join its instructions.
    for word, meaning in (("True", question.yes), ("False", question.no)):
        if meaning is not None:
            instructions += f"\n{word}: {as_text(meaning)}"
    return {"type": "predicate", "instructions": instructions}


def _state_part(state: Json) -> dict[str, Any]:
    if not isinstance(state, str) and _fits_a_json_part(to_json(state)):
        return {"type": "input_json", "data": state}
    return {"type": "input_text", "text": as_text(state)}


def _fits_a_json_part(written: bytes) -> bool:
    """An object or a list of objects, within the limits of size and depth."""
    if len(written) > _MAX_JSON_BYTES:
        return False
    state = orjson.loads(written)
    if not state or not all(type(each) is dict for each in sequence(state) or [state]):
        return False
    level, values = [state], 0
    for _ in range(_MAX_JSON_LEVELS):
        values += len(level)
        level = [child for each in level for child in sequence(each) or mapping(each).values()]
        if not level:
            return values <= _MAX_JSON_VALUES
    return False


def _as_system_one(sent: dict[str, Any]) -> dict[str, Any]:
    """So that one reader checks both formats."""
    if "probability" in sent:
        return sent | {"noul": sent["probability"]}
    listed = sent.get("probabilities")
    if type(listed) is not list:
        return sent
    probabilities = {}
    for entry in map(mapping, listed):
        value = entry.get("value")
        name = str(value) if type(value) is int and sent.get("type") == "score" else value
        if type(name) is not str or name in probabilities:
            raise Unusable("the probabilities repeat an option, or name one that was not offered")
        probabilities[name] = entry.get("probability")
    return sent | {"probabilities": probabilities}
