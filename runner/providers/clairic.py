"""Clairic, Cloudflare's extraction model. Decisions are put to it as enum and boolean fields."""

import re
from collections.abc import Iterable
from typing import Any

from runner.providers.cloudflare import WorkersAI
from runner.providers.decoding import Unusable, is_probability, mapping, read_each, shown, text
from runner.providers.encoding import as_text, estimate_tokens, iso_date, to_json, wire_ids
from runner.providers.fields import check_field, match_option, spec_of, typed_value
from specs.answers import Answer
from specs.errors import BadRequest
from specs.questions import Choice, Field, Json, Noul, Question, Request, Score

_FIELD_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.\-]{0,63}")
_TAKES_NULL_THRESHOLD = {"date", "time", "datetime", "duration", "compute"}
_NOT_DETAILS = {"type", "value", "confidence"}
# The model bills for its own rendering of the fields, which is far longer than the request.
_BASE_TOKENS = 1000
_TOKENS_PER_FIELD = 300


class Clairic(WorkersAI):
    name = "clairic"

    def payload(self, request: Request) -> dict[str, Any]:
        state = as_text(request.state)
        if not state and not request.images:
            raise BadRequest(f"{self.model.name} needs a state or an image to read")
        ids = wire_ids(request.questions, _FIELD_NAME)
        named = zip(ids, request.questions.items(), strict=True)
        payload = {
            "model": self.model.id,
            "state": state,
            "fields": {wire_id: _field(name, question) for wire_id, (name, question) in named},
        }
        if request.reference_date is not None:
            payload["reference_date"] = iso_date(request.reference_date)
        return payload | self.images(request) | self.model.options

    def estimate_input_tokens(self, request: Request, body: bytes) -> int:
        overhead = _BASE_TOKENS + _TOKENS_PER_FIELD * len(request.questions)
        return estimate_tokens(request, body, overhead)

    def read_answers(self, request: Request, result: dict[str, Any]) -> dict[str, Answer]:
        ids = wire_ids(request.questions, _FIELD_NAME)
        return read_each(request, ids, mapping(result.get("answers")), _read)


def _field(name: str, question: Question) -> dict[str, Any]:
    meanings: Iterable[tuple[str, Json]] = ()
    if isinstance(question, Field):
        check_field(name, question)
        field = spec_of(question)
        if question.type not in _TAKES_NULL_THRESHOLD or field.get("source_only"):
            # Only the preview took one on the other types.
            field.pop("null_threshold", None)
    elif isinstance(question, Choice):
        field = {"type": "enum", "enum": list(question.options), "nullable": False}
        meanings = question.options.items()
    elif isinstance(question, Noul):
        field = {"type": "boolean", "nullable": False}
        meanings = (("true", question.yes), ("false", question.no))
    else:
        names = _level_names(question)
        field = {"type": "enum", "enum": names, "nullable": False}
        if names != list(question.levels):
            meanings = zip(names, question.levels, strict=True)
    lines = [as_text(question.instructions)] if question.instructions else []
    lines += [f"{key}: {as_text(meaning)}" for key, meaning in meanings if meaning is not None]
    return field | {"instructions": "\n".join(lines)} if lines else field


def _level_names(question: Score) -> list[str]:
    """The levels' own words where they tell the levels apart, else their numbers."""
    levels = list(question.levels)
    if all(map(text, levels)) and len(set(levels)) == len(levels):
        return levels
    return [str(index) for index in range(len(levels))]


def _read(question: Question, sent: Any) -> Answer:
    if "value" not in mapping(sent):
        raise Unusable("no answer")
    value, confidence = sent["value"], sent.get("confidence")
    if confidence is not None:
        if not is_probability(confidence):
            raise Unusable(f"the confidence is {shown(confidence)}")
        confidence = float(confidence)
    if isinstance(question, Field):
        return _read_field(question, sent, confidence)
    if sent.get("valid") is False:
        raise Unusable(f"the model gave no valid value ({shown(sent.get('failure_reason'))})")
    # For these types, the confidence is the probability of the value returned.
    if isinstance(question, Choice):
        return Answer("choice", match_option(value, question.options), confidence, confidence)
    if isinstance(question, Score):
        names = _level_names(question)
        return Answer("score", names.index(match_option(value, names)), confidence, confidence)
    if type(value) is not bool:
        raise Unusable(f"{shown(value)} is not true or false")
    yes = confidence if value or confidence is None else round(1 - confidence, 12)
    return Answer("noul", value, confidence, confidence, noul=yes)


def _read_field(field: Field, sent: dict[str, Any], confidence: float | None) -> Answer:
    details = {key: value for key, value in sent.items() if key not in _NOT_DETAILS}
    try:
        to_json(details)
    except BadRequest:
        raise Unusable("the answer is nested too deeply") from None
    flags = {"incomplete"} if sent.get("complete") is False else set()
    value = probability = None
    if sent.get("valid") is False:
        # One field that the model could not write does not spoil the others.
        flags.add("not_valid")
    else:
        value = typed_value(spec_of(field), sent["value"], flags)
        probability = confidence
        if value is None and "guess" in sent:
            # Here the confidence belongs to the guess, and not to the null that was returned.
            probability = float(sent["p_null"]) if is_probability(sent.get("p_null")) else None
    return Answer("field", value, probability, confidence, details=details, flags=(*sorted(flags),))
