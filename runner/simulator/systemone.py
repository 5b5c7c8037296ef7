"""TypeSafe's System One: POST /v1/systemone and GET /v1/models."""

import re
import zlib
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from runner.simulator import latency
from runner.simulator.images import IMAGE_TOKENS, image_bytes, image_sides
from runner.simulator.judges import TextJudge, judge_for, likeliest
from runner.simulator.limits import Shortage
from runner.simulator.wire import (
    BAD_KEY,
    MAX_BODY_BYTES,
    IncomingRequest,
    ModelReply,
    Rejected,
    SimulatedApi,
    count_tokens,
    fingerprint,
    form_parts,
    parse_json,
)

ALIASES = {"jev-latest": "jev-1.14.0", "jev-preview": "jev-1.14.0"}
LISTED_MODELS = {
    "models": [
        {"name": alias, "description": f"Simulated {target}", "release_date": "2026-10-14"}
        for alias, target in ALIASES.items()
    ]
}
"""Aliases only, as the real service lists them."""
PROMPT_TOKENS = 300
MAX_OPTIONS = 255
MAX_LEVELS = 10
REQUEST_TOKENS = 64_000
QUESTION_TOKENS = 32_000
LONG_CONTEXT_TOKENS = 262_000
MIN_IMAGE_SIDE = 280
MAX_IMAGE_SIDE = 1568
_VERSION = re.compile(r"jev-\d+\.\d+\.\d+")
_AT_A_GATEWAY = re.compile(r"~?typesafe(-ai)?[/-](?P<name>jev-.+)")
_KEYS = frozenset({"model", "state", "questions", "assets"})
_TEXT = (str, dict, list)
_OPTIONAL_TEXT = (*_TEXT, type(None))


@dataclass(frozen=True, slots=True)
class Dialect:
    """Jev and Clef answer in one shape, but for rounding and confidence."""

    decimals: int
    choice_confidence: Callable[[list[float]], float]
    score_confidence: Callable[[list[float]], float]

    def answer(self, judge: TextJudge, question: dict[str, Any]) -> dict[str, Any]:
        """The answer to one question that has been validated."""
        kind, instructions = question["type"], question.get("instructions")
        criteria: Any = question.get("criteria")
        if kind == "noul":
            return {"type": kind, "noul": self._round(judge.noul(instructions, criteria or {}))}
        if kind == "choice":
            probabilities = judge.choice(instructions, criteria)
            names = list(criteria)
            return {
                "type": kind,
                "choice": names[likeliest(probabilities)],
                "confidence": self._confidence(self.choice_confidence, probabilities),
                # The real services do not keep the order sent either.
                "probabilities": dict(
                    sorted(zip(names, map(self._round, probabilities), strict=True))
                ),
            }
        probabilities = judge.score(instructions, criteria)
        return {
            "type": kind,
            "score": self._round(sum(at * p for at, p in enumerate(probabilities))),
            "confidence": self._confidence(self.score_confidence, probabilities),
            "legend": {str(at): level for at, level in enumerate(criteria)},
            "probabilities": {str(at): self._round(p) for at, p in enumerate(probabilities)},
        }

    def _confidence(
        self, formula: Callable[[list[float]], float], probabilities: list[float]
    ) -> float:
        return self._round(max(0.0, formula(probabilities))) if len(probabilities) > 1 else 1

    def _round(self, value: float) -> float:
        """Exact 0 and 1 are written as integers, as on the wire."""
        rounded = round(value, self.decimals)
        return int(rounded) if rounded.is_integer() else rounded


def _above_chance(probabilities: list[float]) -> float:
    n = len(probabilities)
    return (n * max(probabilities) - 1) / (n - 1)


def _closeness_to_mode(probabilities: list[float]) -> float:
    n, mode = len(probabilities), likeliest(probabilities)
    even_distance = sum(abs(at - (n - 1) / 2) for at in range(n)) / n
    return 1 - sum(p * abs(at - mode) for at, p in enumerate(probabilities)) / even_distance


def _concentration(probabilities: list[float]) -> float:
    n = len(probabilities)
    return (n * sum(p * p for p in probabilities) - 1) / (n - 1)


JEV = Dialect(2, _above_chance, _closeness_to_mode)
CLEF = Dialect(4, _concentration, _concentration)


class SystemOneApi(SimulatedApi):
    path = re.compile(r"/v1/systemone$")
    providers = ("systemone",)
    request_id_header = "x-typesafe-request-id"

    def authenticate(self, incoming: IncomingRequest) -> None:
        key = incoming.bearer
        if not key:
            raise _typed(403, "authentication_error", "No API key was sent.")
        if key == BAD_KEY:
            raise _typed(401, "authentication_error", "Cannot authenticate. Check your API key.")

    def answer(self, incoming: IncomingRequest) -> ModelReply:
        return decide(self._document(incoming), incoming, self.is_configured)

    def invalid(self, incoming: IncomingRequest, message: str) -> Rejected:
        return Rejected(400, {"detail": f"Invalid request body: {message}"})

    def rate_limited(self, incoming: IncomingRequest, shortage: Shortage) -> Rejected:
        return _typed(429, "rate_limit_error", f"Rate limit on {shortage.resource} exceeded.")

    def overloaded(self, incoming: IncomingRequest) -> Rejected:
        return _typed(529, "system_overloaded", "The system is overloaded. Try again shortly.")

    def too_large(self, incoming: IncomingRequest) -> Rejected:
        return Rejected(413, {"detail": "The request body is larger than 32 MiB."})

    def _document(self, incoming: IncomingRequest) -> Any:
        body = incoming.body
        encoding = incoming.headers.get("content-encoding", "identity")
        if encoding not in ("identity", "gzip"):
            raise Rejected(415, {"detail": "The simulator takes gzip or no compression."})
        if encoding == "gzip":
            try:
                body = zlib.decompressobj(wbits=31).decompress(body, MAX_BODY_BYTES + 1)
            except zlib.error as error:
                raise ValueError(error) from None
            if len(body) > MAX_BODY_BYTES:
                raise self.too_large(incoming)
        content_type = incoming.headers.get("content-type", "")
        if content_type.startswith("multipart/form-data"):
            return _join_parts(content_type, body)
        return parse_json(body)


def decide(
    request: Any, incoming: IncomingRequest, is_configured: Callable[[str], bool]
) -> ModelReply:
    """Answer a parsed body, which may have come through another host."""
    _check_shape(request)
    model, state, questions = request["model"], request["state"], request["questions"]
    served = ALIASES.get(model, model)
    version = _version_behind(served)
    if not _VERSION.fullmatch(version) and not is_configured(model):
        raise _typed(400, "api_usage_error", f"Unknown model {model!r}.")
    for name, question in questions.items():
        _check_question(name, question)
    images = _count_images(request.get("assets"), incoming, version)
    input_tokens = _count_input(state, questions, images, incoming)

    judge = judge_for(version, state)
    answers = {name: JEV.answer(judge, asked) for name, asked in questions.items()}
    output_tokens = count_tokens(answers)
    usage = {"input_tokens": input_tokens, "output_tokens": output_tokens}
    seed = fingerprint(input_tokens, judge.seed)
    return ModelReply(
        model,
        {"model": served, "answers": answers, "usage": usage},
        input_tokens,
        output_tokens,
        latency.JEV.seconds(seed, len(questions), input_tokens, images),
    )


def _version_behind(model: str) -> str:
    """A gateway's name for Jev gets Jev's own answers."""
    found = _AT_A_GATEWAY.fullmatch(model)
    if not found:
        return model
    name = found["name"]
    return f"{name}.0" if name.count(".") == 1 else ALIASES.get(name, name)


def _join_parts(content_type: str, body: bytes) -> Any:
    """The `request` part, with each image part written into the asset that names it."""
    try:
        parts = form_parts(content_type, body)
        request = parse_json(parts["request"].get_payload(decode=True))
        for asset in request.get("assets", {}).values():
            if "part" in asset:
                image = parts.pop(asset["part"])
                asset.setdefault("format", image.get_content_type())
                asset["data_base64"] = b64encode(image.get_payload(decode=True)).decode()
    except (KeyError, TypeError, AttributeError, RecursionError):
        raise ValueError("a form needs a request part, and one part for each asset") from None
    return request


def _check_shape(request: Any) -> None:
    if not isinstance(request, dict):
        raise _misshapen("model_attributes_type", "Input should be an object")
    for key, kinds in (("model", str), ("state", _TEXT), ("questions", dict)):
        if key not in request:
            raise _misshapen("missing", "Field required", key)
        if not isinstance(request[key], kinds):
            raise _misshapen("value_error", "Input has the wrong type", key)
    if not request["questions"]:
        raise _misshapen("too_short", "At least one question is required", "questions")
    if extra := request.keys() - _KEYS:
        raise _typed(400, "api_usage_error", f"Unknown field {min(extra)!r}.")


def _check_question(name: str, question: Any) -> None:
    def misshapen(message: str, *where: str) -> Rejected:
        return _misshapen("value_error", message, "questions", name, *where)

    if not isinstance(question, dict) or "type" not in question:
        raise misshapen("A question is an object with a type")
    kind, criteria = question["type"], question.get("criteria")
    if not isinstance(question.get("instructions"), _OPTIONAL_TEXT):
        raise misshapen("Input should be a string, object or array", "instructions")
    if kind == "noul":
        if criteria is not None and not isinstance(criteria, dict):
            raise misshapen("Input should be an object with the keys true and false", "criteria")
        if not criteria and question.get("instructions") is None:
            raise misshapen("A noul needs instructions or criteria", "instructions")
    elif kind == "choice":
        if not isinstance(criteria, dict) or not criteria:
            raise misshapen("Input should be an object with at least one option", "criteria")
        if len(criteria) > MAX_OPTIONS:
            raise Rejected(400, {"detail": f"Question {name!r} has more than 255 options."})
        if not all(isinstance(about, _OPTIONAL_TEXT) for about in criteria.values()):
            raise misshapen("A description should be a string, object, array or null", "criteria")
    elif kind == "score":
        if not isinstance(criteria, list) or not criteria:
            raise misshapen("Input should be an array with at least one level", "criteria")
        if len(criteria) > MAX_LEVELS:
            raise Rejected(400, {"detail": f"Question {name!r} has more than 10 levels."})
        if not all(isinstance(level, _OPTIONAL_TEXT) for level in criteria):
            raise misshapen("A level should be a string, object or array", "criteria")
    else:
        raise _typed(400, "api_usage_error", f"Question type {kind!r} is not simulated or known.")


def _count_images(assets: Any, incoming: IncomingRequest, served: str) -> int:
    if not assets:
        return 0
    if not isinstance(assets, dict) or not all(isinstance(a, dict) for a in assets.values()):
        raise _misshapen("dict_type", "Input should map placeholders to images", "assets")
    if not _opted_in(incoming, "images"):
        raise _typed(400, "api_usage_error", "Images need TypeSafe-Danger-Zone-Images: true.")
    if served.startswith("jev-1.13."):
        raise _typed(400, "api_usage_error", f"{served} does not take images.")
    for placeholder, asset in assets.items():
        try:
            image_bytes(asset.get("data_base64"), asset.get("format"), ("png", "jpeg"))
            sides = image_sides(asset["data_base64"])
        except ValueError as error:
            raise _misshapen("value_error", str(error), "assets", placeholder) from None
        if min(sides) < MIN_IMAGE_SIDE or max(sides) > MAX_IMAGE_SIDE:
            message = f"Each side must be {MIN_IMAGE_SIDE} to {MAX_IMAGE_SIDE} pixels."
            raise _typed(413 if max(sides) > MAX_IMAGE_SIDE else 400, "api_usage_error", message)
    return len(assets)


def _count_input(
    state: Any, questions: dict[str, Any], images: int, incoming: IncomingRequest
) -> int:
    shared = PROMPT_TOKENS + count_tokens(state) + IMAGE_TOKENS * images
    total = shared + count_tokens(questions)
    if total > QUESTION_TOKENS:
        if _opted_in(incoming, "long-context"):
            fits = total <= LONG_CONTEXT_TOKENS
        else:
            longest = max(map(count_tokens, questions.values()))
            fits = total <= REQUEST_TOKENS and shared + longest <= QUESTION_TOKENS
        if not fits:
            raise Rejected(400, {"detail": {"error_type": "max_tokens_exceeded"}})
    return total


def _opted_in(incoming: IncomingRequest, feature: str) -> bool:
    return incoming.headers.get(f"typesafe-danger-zone-{feature}", "").lower() == "true"


def _typed(status: int, error_type: str, message: str) -> Rejected:
    return Rejected(status, {"detail": {"error_type": error_type, "message": message}})


def _misshapen(kind: str, message: str, *where: str) -> Rejected:
    return Rejected(422, {"detail": [{"loc": ["body", *where], "msg": message, "type": kind}]})
