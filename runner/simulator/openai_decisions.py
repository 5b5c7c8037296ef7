"""OpenAI's decisions: POST /v1/decisions."""

import re
from typing import Annotated, Any, Literal

import msgspec
import orjson

from runner.simulator import latency
from runner.simulator.images import IMAGE_TOKENS, check_url
from runner.simulator.judges import TextJudge, judge_for
from runner.simulator.openai import ChatApi, openai_error
from runner.simulator.systemone import JEV
from runner.simulator.wire import IncomingRequest, ModelReply, count_tokens, fingerprint, parse_json

MODEL = "gpt-6-luna"
PROMPT_TOKENS = 120
CONTEXT_TOKENS = 1_050_000
MIN_CACHED_TOKENS = 1024
MAX_JSON_BYTES = 256 * 1024


class _InputPart(msgspec.Struct):
    type: Literal["input_text", "input_json", "input_image"]
    text: str = ""
    data: dict[str, Any] | list[dict[str, Any]] = {}
    image_url: str = ""


class _InputMessage(msgspec.Struct):
    role: Literal["user", "developer", "system"]
    content: str | list[_InputPart]


class _Option(msgspec.Struct, forbid_unknown_fields=True):
    value: str | bool
    description: str | None = None


class _Level(msgspec.Struct, forbid_unknown_fields=True):
    label: str
    description: str | None = None


class _Predicate(msgspec.Struct, tag="predicate", forbid_unknown_fields=True):
    instructions: str | list[_InputPart]
    name: str | None = None


class _Choice(msgspec.Struct, tag="choice", forbid_unknown_fields=True):
    instructions: str | list[_InputPart]
    choices: Annotated[list[_Option], msgspec.Meta(min_length=2, max_length=255)]
    name: str | None = None


class _Score(msgspec.Struct, tag="score", forbid_unknown_fields=True):
    instructions: str | list[_InputPart]
    levels: Annotated[list[_Level], msgspec.Meta(min_length=2, max_length=10)]
    name: str | None = None


class _DecisionsBody(msgspec.Struct, forbid_unknown_fields=True):
    model: str
    input: str | list[_InputMessage]
    questions: Annotated[
        list[_Predicate | _Choice | _Score], msgspec.Meta(min_length=1, max_length=400)
    ]
    prompt_cache_key: str | None = None
    prompt_cache_options: dict[str, str] | None = None
    safety_identifier: str | None = None


class DecisionsApi(ChatApi):
    path = re.compile(r"/v1/decisions$")
    providers = ("openai-decisions",)

    def answer(self, incoming: IncomingRequest) -> ModelReply:
        body = msgspec.convert(parse_json(incoming.body), _DecisionsBody)
        if body.model != MODEL and not self.is_configured(body.model):
            message = f"The model {body.model!r} does not exist."
            raise openai_error(404, message, code="model_not_found")
        return _answer(body)


def _answer(body: _DecisionsBody) -> ModelReply:
    messages = [_InputMessage("user", body.input)] if isinstance(body.input, str) else body.input
    parts = [part for message in messages for part in _parts(message.content)]
    state, images = _material(parts)
    state_tokens = count_tokens(state) + IMAGE_TOKENS * images
    input_tokens = PROMPT_TOKENS + state_tokens + count_tokens(msgspec.to_builtins(body.questions))
    if input_tokens > CONTEXT_TOKENS:
        raise openai_error(400, "The input exceeds the context.", code="context_length_exceeded")
    is_caching = (body.prompt_cache_options or {}).get("mode") != "explicit"
    written = state_tokens if is_caching and state_tokens >= MIN_CACHED_TOKENS else 0
    judge = judge_for(body.model, state)
    reply = {
        "model": body.model,
        "answers": [{"name": asked.name, **_decide(judge, asked)} for asked in body.questions],
        "usage": {
            "input_tokens": input_tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": written},
            "output_tokens": 0,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": input_tokens,
        },
    }
    seed = fingerprint(input_tokens, judge.seed)
    seconds = latency.JEV.seconds(seed, len(body.questions), input_tokens, images)
    return ModelReply(body.model, reply, input_tokens, 0, seconds)


def _parts(content: str | list[_InputPart]) -> list[_InputPart]:
    return [_InputPart("input_text", content)] if isinstance(content, str) else content


def _material(parts: list[_InputPart]) -> tuple[Any, int]:
    """What the parts say, and the number of images."""
    said: list[Any] = []
    for part in parts:
        if part.type == "input_text":
            said.append(part.text)
        elif part.type == "input_json":
            if len(orjson.dumps(part.data)) > MAX_JSON_BYTES:
                raise ValueError("An input_json part is over 256 KiB.")
            said.append(part.data)
        else:
            check_url(part.image_url)
    return said[0] if len(said) == 1 else said, len(parts) - len(said)


def _instructions(asked: _Predicate | _Choice | _Score) -> Any:
    """Text that holds JSON is read as that, as the Othello checks need."""
    said = _material(_parts(asked.instructions))[0]
    try:
        return parse_json(said.encode()) if isinstance(said, str) else said
    except ValueError:
        return said


def _decide(judge: TextJudge, asked: _Predicate | _Choice | _Score) -> dict[str, Any]:
    question = {"instructions": _instructions(asked)}
    if isinstance(asked, _Predicate):
        yes = JEV.answer(judge, question | {"type": "noul"})["noul"]
        return {"type": "predicate", "probability": yes}
    if isinstance(asked, _Score):
        levels = [[level.label, level.description] for level in asked.levels]
        answer = JEV.answer(judge, question | {"type": "score", "criteria": levels})
        del answer["legend"]
        answer["probabilities"] = [
            {"value": at, "label": level.label, "probability": answer["probabilities"][str(at)]}
            for at, level in enumerate(asked.levels)
        ]
        return answer
    # The text "true" and the boolean are different options.
    options = {
        option.value if isinstance(option.value, str) else f" {option.value}": option
        for option in asked.choices
    }
    if len(options) < len(asked.choices):
        raise ValueError("Each choice must be unique.")
    criteria = {name: option.description for name, option in options.items()}
    answer = JEV.answer(judge, question | {"type": "choice", "criteria": criteria})
    answer["choice"] = options[answer["choice"]].value
    answer["probabilities"] = [
        {"value": options[name].value, "probability": probability}
        for name, probability in answer["probabilities"].items()
    ]
    return answer
