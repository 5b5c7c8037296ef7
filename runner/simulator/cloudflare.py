"""Cloudflare Workers AI: Clef, Clairic and hosted Jev, under POST /accounts/ID/ai/run."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import msgspec

from runner.simulator import clairic, latency, systemone
from runner.simulator.images import IMAGE_TOKENS, data_url_bytes, image_bytes
from runner.simulator.judges import judge_for
from runner.simulator.limits import Shortage
from runner.simulator.wire import (
    BAD_KEY,
    IncomingRequest,
    ModelReply,
    Rejected,
    SimulatedApi,
    count_tokens,
    fingerprint,
    parse_json,
)

MAX_BODY_BYTES = 13 * 2**20
MAX_IMAGES = 4
MAX_IMAGE_BYTES = 4 * 2**20
MAX_ALL_IMAGES_BYTES = 8 * 2**20
MAX_QUESTIONS = 64
CLEF_PROMPT_TOKENS = 130
JEV_CONTEXT_TOKENS = 32_000
_JEV = re.compile(r"typesafe/jev(-\d+\.\d+\.\d+)?")
RETIRED_MODEL = "retired"
_PATH = re.compile(r"/accounts/[^/]+/ai/run/@cf/cloudflare/([^/]+)$")
_QUESTION_ID = re.compile(r"[A-Za-z0-9_.-]{1,100}")


@dataclass(frozen=True, slots=True)
class _HostedModel:
    served_as: str
    context_tokens: int
    pace: latency.ServiceTime
    extracts: bool = False


_MODELS = {
    "clef": _HostedModel("clef", 65_536, latency.CLEF),
    "clef-flash": _HostedModel("clef-flash", 24_576, latency.CLEF_FLASH),
    "clef-omni": _HostedModel("clef-omni", 65_536, latency.CLEF),
    "clairic": _HostedModel("clairic-27b", 65_273, latency.CLAIRIC, extracts=True),
    "clairic-flash": _HostedModel("clairic-flash", 65_273, latency.CLAIRIC_FLASH, extracts=True),
}


class _Question(msgspec.Struct):
    type: Literal["choice", "noul", "score"]
    instructions: str | list[Any] | dict[str, Any]
    criteria: list[Any] | dict[str, Any] | None = None


class _ClefBody(msgspec.Struct, forbid_unknown_fields=True):
    model: str
    state: str | list[Any] | dict[str, Any]
    questions: Annotated[dict[str, _Question], msgspec.Meta(min_length=1)]
    images: list[str | dict[str, str]] = []
    audio: Any = None
    videos: Any = None


class _JevBody(msgspec.Struct):
    model: str
    input: dict[str, Any]


class WorkersAiApi(SimulatedApi):
    path = re.compile(r"/accounts/.*/ai/run")
    providers = ("cloudflare", "clairic")
    request_id_header = "cf-ray"

    def authenticate(self, incoming: IncomingRequest) -> None:
        if incoming.bearer in ("", BAD_KEY):
            raise _error(401, 10000, "Authentication error")

    def answer(self, incoming: IncomingRequest) -> ModelReply:
        if len(incoming.body) > MAX_BODY_BYTES:
            raise self.too_large(incoming)
        try:
            request = parse_json(incoming.body)
        except ValueError:
            raise _error(400, 6003, "Request body is not valid JSON") from None
        if not isinstance(request, dict):
            raise ValueError("the body must be an object")
        if incoming.path.endswith("/ai/run"):
            answered = _run_jev(request, incoming)
        else:
            answered = _run_own(request, incoming.path, self.is_configured)
        answered.body = {"result": answered.body, "success": True, "errors": [], "messages": []}
        answered.headers["cf-ai-req-id"] = incoming.request_id
        return answered

    def invalid(self, incoming: IncomingRequest, message: str) -> Rejected:
        return _error(400, 5006, f"AiError: Bad input: {message}")

    def rate_limited(self, incoming: IncomingRequest, shortage: Shortage) -> Rejected:
        return _error(429, 3040, "Capacity temporarily exceeded, please try again.")

    def overloaded(self, incoming: IncomingRequest) -> Rejected:
        return _error(529, 5012, "AiError: inference failed")

    def too_large(self, incoming: IncomingRequest) -> Rejected:
        return _error(413, 3006, "Request is too large")


def _run_jev(request: dict[str, Any], incoming: IncomingRequest) -> ModelReply:
    body = msgspec.convert(request, _JevBody)
    if not _JEV.fullmatch(body.model):
        raise _error(400, 5007, f"No such model {body.model}")
    version = "jev-latest" if body.model == "typesafe/jev" else body.model.partition("/")[2]
    try:
        answered = systemone.decide(body.input | {"model": version}, incoming, lambda _: False)
    except Rejected as rejection:
        raise ValueError(rejection.body["detail"]) from None
    _check_context(JEV_CONTEXT_TOKENS, answered.input_tokens)
    answered.model = body.model
    answered.body = {"state": "Completed", "result": answered.body, "gatewayMetadata": {}}
    return answered


def _run_own(request: dict[str, Any], path: str, configured: Callable[[str], bool]) -> ModelReply:
    in_path = _PATH.search(path)
    name = in_path[1] if in_path else str(request.get("model"))
    if not in_path and "/ai/run" in path and not configured(name):
        raise _error(400, 7000, "No route for that URI")
    if name == RETIRED_MODEL:
        raise _error(410, 5028, f"AiError: the model @cf/cloudflare/{name} has been retired")
    hosted = _MODELS.get(name)
    if hosted is None:
        if not configured(name):
            raise _error(400, 5007, f"No such model @cf/cloudflare/{name}")
        hosted = replace(_MODELS["clairic" if "fields" in request else "clef"], served_as=name)
    if request.get("model") != name:
        raise ValueError(f"model must be {name!r}, as in the path")
    return (_extract if hosted.extracts else _decide)(name, hosted, request)


def _decide(name: str, hosted: _HostedModel, request: dict[str, Any]) -> ModelReply:
    body = msgspec.convert(request, _ClefBody)
    if (body.audio or body.videos) and name != "clef-omni":
        raise ValueError(f"{name} takes no audio or video")
    if len(body.questions) > MAX_QUESTIONS:
        raise _error(422, 5012, f"AiError: at most {MAX_QUESTIONS} questions are allowed")
    for question_id, question in body.questions.items():
        if problem := _problem(question_id, question):
            raise _error(422, 5012, f"AiError: question {question_id!r} {problem}")
    questions = request["questions"]
    images = _count_images(body.images)
    text_tokens = count_tokens([body.state, questions])
    _check_context(hosted.context_tokens, text_tokens)

    judge = judge_for(name, body.state)
    answers = {key: systemone.CLEF.answer(judge, asked) for key, asked in questions.items()}
    input_tokens = CLEF_PROMPT_TOKENS + text_tokens + IMAGE_TOKENS * images
    usage = {"input_tokens": input_tokens, "output_tokens": 0}
    seed = fingerprint(input_tokens, judge.seed)
    return ModelReply(
        name,
        {"model": hosted.served_as, "answers": answers, "usage": usage},
        input_tokens,
        0,
        hosted.pace.seconds(seed, len(questions), text_tokens, images),
    )


def _problem(question_id: str, question: _Question) -> str | None:
    criteria = question.criteria
    if not _QUESTION_ID.fullmatch(question_id):
        return "needs an id of 1 to 100 characters from A-Z a-z 0-9 _ . -"
    if not question.instructions:
        return "needs instructions"
    if question.type == "choice":
        fits = isinstance(criteria, dict) and 2 <= len(criteria) <= systemone.MAX_OPTIONS
        return None if fits else "needs an object of 2 to 255 options"
    if question.type == "score":
        fits = isinstance(criteria, list) and 2 <= len(criteria) <= systemone.MAX_LEVELS
        return None if fits else "needs an array of 2 to 10 levels"
    return "needs an object as its criteria" if isinstance(criteria, list) else None


def _extract(name: str, hosted: _HostedModel, request: dict[str, Any]) -> ModelReply:
    body = msgspec.convert(request, clairic.ClairicRequest)
    images = _count_images(body.images, pages=len(body.documents))
    if not body.state and not images:
        raise ValueError("state may be empty only with images or documents")
    for field_name, field in body.fields.items():
        try:
            clairic.check_field(field_name, field)
        except clairic.UnknownType:
            raise
        except ValueError as error:
            raise _error(422, 3030, f"AiError: field {field_name!r}: {error}") from None
    _check_context(hosted.context_tokens, count_tokens([body.state, body.fields]))

    seed = fingerprint(body.state, fingerprint(name))
    result = clairic.extract(body, seed, image_tokens=IMAGE_TOKENS * images)
    usage = result["usage"]
    return ModelReply(
        name,
        {"model": hosted.served_as} | result,
        usage["input_tokens"],
        usage["output_tokens"],
        hosted.pace.seconds(seed, len(body.fields), usage["input_tokens"], images),
    )


def _count_images(images: list[str | dict[str, str]], pages: int = 0) -> int:
    if len(images) + pages > MAX_IMAGES:
        raise ValueError(f"at most {MAX_IMAGES} images or pages are allowed")
    kinds = ("png", "jpeg", "webp")
    try:
        sizes = [
            data_url_bytes(image, kinds)
            if isinstance(image, str)
            else image_bytes(image.get("base64"), image.get("content_type"), kinds)
            for image in images
        ]
    except ValueError as error:
        raise _error(400, 5004, f"AiError: invalid image: {error}") from None
    if max(sizes, default=0) > MAX_IMAGE_BYTES or sum(sizes) > MAX_ALL_IMAGES_BYTES:
        raise _error(413, 3006, "Images may have 4 MiB each and 8 MiB together")
    return len(images) + pages


def _check_context(context_tokens: int, tokens: int) -> None:
    if tokens > context_tokens:
        message = f"AiError: about {tokens} tokens exceed the context of {context_tokens}"
        raise _error(413, 5021, message)


def _error(status: int, code: int, message: str) -> Rejected:
    errors = [{"code": code, "message": message}]
    result: dict[str, Any] | None = None if status == 401 else {}
    return Rejected(status, {"result": result, "success": False, "errors": errors, "messages": []})
