"""System One: TypeSafe's Jev, and any host with the same format."""

from collections.abc import Awaitable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from hashlib import sha256
from typing import Annotated, Any, ClassVar, Literal

import msgspec
import orjson

from runner.providers.base import DecodedReply, Reply, Transport, Verdict
from runner.providers.billing import Bill, decision_bill
from runner.providers.decoding import (
    NUMBERS,
    Unusable,
    is_number,
    is_probability,
    mapping,
    read_each,
    shown,
)
from runner.providers.encoding import (
    DEFAULT_INSTRUCTIONS,
    as_text,
    base64_of,
    question_json,
    to_json,
)
from runner.providers.failures import Failure, classify
from runner.providers.hosted import HostedProvider
from runner.providers.hosts import Entry, Host
from runner.providers.images import fit_for_jev, is_jev
from specs.answers import Answer
from specs.errors import BadRequest
from specs.model import Model
from specs.questions import Choice, Field, FixedQuestions, Noul, Question, Request, Score

MAX_OPTIONS = 255
MAX_LEVELS = 10

_IMAGES_HEADER = {"typesafe-danger-zone-images": "true"}
_SLACK = 1e-9
# Probabilities come rounded to two decimals.
_ROUNDING = 0.005
_NEAR_TIE = 0.01 + _SLACK
_ORDINARY_SUM_ERROR = 0.02 + _SLACK


_Tokens = Annotated[int, msgspec.Meta(ge=0, lt=10**12)]


class _UsualChoice(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    type: Literal["choice"]
    choice: str
    confidence: Annotated[float, msgspec.Meta(ge=0, le=1)]
    probabilities: Annotated[dict[str, float], msgspec.Meta(min_length=1)]


class _UsualUsage(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    input_tokens: _Tokens
    output_tokens: _Tokens


class _UsualReply(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """The documented reply to Choice questions, with nothing odd in it and nothing more."""

    model: Annotated[str, msgspec.Meta(min_length=1)]
    answers: dict[str, _UsualChoice]
    usage: _UsualUsage


_USUAL_REPLY = msgspec.json.Decoder(_UsualReply)


class SystemOne(HostedProvider):
    name = "systemone"
    vendor = Host("https://api.typesafe.ai", "TYPESAFE_BASE_URL", ("TYPESAFE_API_KEY",))
    family: ClassVar[Entry | None] = {}
    path = "/v1/systemone"
    request_id_header = "x-typesafe-request-id"
    spare_request_id_header = "x-request-id"
    min_options: ClassVar[int] = 1
    envelopes: ClassVar[int] = 0
    """How many a host puts around the reply."""

    @cached_property
    def _written(self) -> dict[int, tuple[FixedQuestions, orjson.Fragment]]:
        """Written questions by their `id`. They are kept, so that no others can take it."""
        return {}

    def payload(self, request: Request) -> dict[str, Any]:
        asked = request.questions
        if type(asked) is not FixedQuestions:
            questions: object = self._write_all(asked)
        elif known := self._written.get(id(asked)):
            questions = known[1]
        else:
            questions = orjson.Fragment(to_json(self._write_all(asked)))
            self._written[id(asked)] = asked, questions
        payload = {
            "model": self.model.id,
            "state": request.state,
            "questions": questions,
            **self.model.options,
        }
        return self._with_images(request, payload) if request.images else payload

    def split(self, request: Request) -> list[Request]:
        parts = super().split(request)
        if not request.images or not is_jev(self.model):
            return parts
        images = [fit_for_jev(image, self.model.name) for image in request.images]
        return [replace(part, images=images) for part in parts]

    def _write_all(self, questions: Mapping[str, Question]) -> dict[str, Any]:
        return {name: self.write(name, question) for name, question in questions.items()}

    def write(self, name: str, question: Question) -> dict[str, Any]:
        check_question(self.model.name, name, question, self.min_options)
        return question_json(question)

    def _with_images(self, request: Request, payload: dict[str, Any]) -> dict[str, Any]:
        """An image is seen where its placeholder stands, so each is put ahead of the state."""
        assets = {}
        for number, image in enumerate(request.images, 1):
            if image.format == "webp":
                raise BadRequest(f"{self.model.name} takes no WebP: send PNG or JPEG")
            # The hash keeps the placeholder from matching anything in the user's text.
            placeholder = f"<image-{number}-{sha256(image.data).hexdigest()[:8]}>"
            assets[placeholder] = {
                "type": "image",
                "format": image.format,
                "data_base64": base64_of(image),
            }
        state = request.state
        if isinstance(state, str):
            state = "\n".join([*assets, state])
        elif isinstance(state, dict) and "images" not in state:
            state = {"images": list(assets), **state}
        else:
            state = {"images": list(assets), "state": state}
        return {"assets": assets, **payload, "state": state}

    def send(self, transport: Transport, body: bytes) -> Awaitable[Reply]:
        has_images = body[:9] == b'{"assets"'
        headers = self.headers | _IMAGES_HEADER if has_images else self.headers
        return transport.post(self.url, headers, body)

    def decode(self, request: Request, reply: Reply) -> DecodedReply:
        """Most replies are the usual one, whose shape is checked as it is parsed."""
        if reply.status == 200 and not self.envelopes:
            try:
                return self._read_usual(request, reply)
            except (msgspec.DecodeError, UnicodeError, KeyError, Unusable):
                pass  # The general way reads it, or says what is wrong.
        return super().decode(request, reply)

    def _read_usual(self, request: Request, reply: Reply) -> DecodedReply:
        usual, model = _USUAL_REPLY.decode(reply.body), self.model
        used = usual.usage
        if model.price is None or self.fills_context(used.input_tokens):
            raise Unusable
        answers = {}
        for name, question in request.questions.items():
            if type(question) is not Choice:
                raise Unusable
            sent = usual.answers[name]
            answers[name] = _read_choice(question, sent.choice, sent.probabilities, sent.confidence)
        return DecodedReply(
            "ok",
            answers=answers,
            http_status=reply.status,
            served_model=usual.model,
            request_id=self.request_id(reply),
            input_tokens=used.input_tokens,
            output_tokens=used.output_tokens,
            cost_usd=model.price.cost_usd(used.input_tokens, used.output_tokens),
            price_factor=1.0,
        )

    def classify(self, failure: Failure) -> Verdict:
        return "fail" if _is_content_block(failure) else classify(failure)

    def bill(self, result: dict[str, Any]) -> Bill:
        return decision_bill(result)

    def read_answers(self, request: Request, result: dict[str, Any]) -> dict[str, Answer]:
        return read_decisions(request, request.questions, result)


class DigitalOceanJev(SystemOne):
    """Its schema has text for the state and the instructions, requires both, and has no images."""

    @classmethod
    def serves(cls, model: Model) -> bool:
        return model.host == "digitalocean"

    def payload(self, request: Request) -> dict[str, Any]:
        if request.images:
            raise BadRequest(f"{self.model.name} takes no images through DigitalOcean: ask jev")
        return super().payload(replace(request, state=as_text(request.state)))

    def write(self, name: str, question: Question) -> dict[str, Any]:
        instructions = as_text(question.instructions or DEFAULT_INSTRUCTIONS)
        return super().write(name, question) | {"instructions": instructions}


def check_question(model: str, name: str, question: Question, min_options: int) -> None:
    """Raises `BadRequest` for a question that a decision model cannot take."""
    if isinstance(question, Choice):
        count, most, what = len(question.options), MAX_OPTIONS, "options"
    elif isinstance(question, Score):
        count, most, what = len(question.levels), MAX_LEVELS, "levels"
    elif isinstance(question, Field):
        raise BadRequest(f"{model} cannot extract the Field {name!r}: ask clairic or an LLM")
    elif not question.instructions and question.yes is None and question.no is None:
        raise BadRequest(f"question {name!r} is empty: give the Noul instructions")
    else:
        return
    if not min_options <= count <= most:
        raise BadRequest(
            f"{model} takes {min_options} to {most} {what}, and question {name!r} has {count}"
        )


def _is_content_block(failure: Failure) -> bool:
    """The edge firewall refuses some states, which spares the other items.

    Its error 1010 refuses the client itself.
    """
    is_a_page = failure.status == 403 and not failure.document
    return is_a_page and "1010" not in failure.message.replace(":", " ").split()


def read_decisions(
    request: Request, ids: Iterable[str], result: dict[str, Any]
) -> dict[str, Answer]:
    """`ids` are the questions' ids on the wire, in order."""
    return read_each(request, ids, mapping(result.get("answers")), _read)


def _read(question: Question, sent: Any) -> Answer:
    if type(sent) is not dict:
        raise Unusable("no answer")
    if sent.get("type") == "refusal":
        raise Unusable("the model refused")
    odds, confidence = sent.get("probabilities"), sent.get("confidence")
    if odds == {}:
        # Vercel's LLM fallback writes "unknown" as no probabilities and a confidence of 0.
        odds, confidence = None, confidence or None
    if confidence is not None:
        if type(confidence) not in NUMBERS or not -_NEAR_TIE <= confidence <= 1 + _NEAR_TIE:
            raise Unusable(f"the confidence is {shown(confidence)}")
        confidence = float(confidence)
    if isinstance(question, Choice):
        return _read_choice(question, sent.get("choice"), odds, confidence)
    if isinstance(question, Noul):
        yes: Any = sent.get("noul")
        if not is_probability(yes):
            raise Unusable(f"the probability of yes is {shown(yes)}")
        yes = float(yes)
        # Unrounded, 1 - 0.07 falls just short of a threshold of 0.93.
        probability = yes if yes >= 0.5 else round(1 - yes, 12)
        return Answer("noul", yes >= 0.5, probability, confidence, noul=yes)
    assert not isinstance(question, Field)
    return _read_score(question, sent.get("score"), odds, confidence)


def _read_choice(question: Choice, choice: Any, odds: Any, confidence: float | None) -> Answer:
    if type(choice) is not str or choice not in question.options:
        raise Unusable(f"{shown(choice)} is not one of the options")
    if odds is None:
        return Answer("choice", choice, None, confidence, flags=("no_probabilities",))
    probabilities, flags = _distribution(odds, question.options)
    if max(probabilities.values()) - probabilities[choice] > _NEAR_TIE:
        flags += ("choice_not_likeliest",)
    return Answer("choice", choice, probabilities[choice], confidence, probabilities, flags=flags)


def _read_score(question: Score, score: Any, odds: Any, confidence: float | None) -> Answer:
    count = len(question.levels)
    if not is_number(score) or not -_NEAR_TIE <= score <= (count - 1) * (1 + _NEAR_TIE):
        raise Unusable(f"the score {shown(score)} is not within the levels 0 to {count - 1}")
    score = float(score)
    if odds is None:
        level = round(score)
        return Answer("score", level, None, confidence, score=score, flags=("no_probabilities",))
    levels = [str(level) for level in range(count)]
    probabilities, flags = _distribution(odds, levels)
    level = max(range(count), key=lambda at: (probabilities[levels[at]], -abs(at - score)))
    probability = probabilities[levels[level]]
    return Answer("score", level, probability, confidence, probabilities, score=score, flags=flags)


def _distribution(sent: Any, names: Collection[str]) -> tuple[dict[str, float], tuple[str, ...]]:
    """The probabilities as sent, in the order asked, and their flags."""
    if type(sent) is not dict:
        raise Unusable(f"the probabilities are {shown(sent)}")
    probabilities, total = {}, 0.0
    for name in names:
        if name not in sent or type(value := sent[name]) not in NUMBERS or not 0 <= value <= 1:
            raise Unusable(f"the probability of {name!r} is missing or not from 0 to 1")
        probabilities[name] = float(value)
        total += value
    if len(sent) != len(names):
        raise Unusable("the probabilities include an option that was not offered")
    if -_ORDINARY_SUM_ERROR <= total - 1 <= _ORDINARY_SUM_ERROR:
        return probabilities, ()
    if total == 0 or abs(total - 1) > _ROUNDING * len(names) + _SLACK:
        raise Unusable(f"the probabilities sum to {total:.4g}")
    return probabilities, ("sum_not_one",)
