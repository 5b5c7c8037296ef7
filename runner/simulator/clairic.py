"""Clairic's typed fields: which specifications it takes, and the shape of each answer."""

import re
from datetime import date
from typing import Annotated, Any, Literal

import msgspec

from runner.simulator.extraction import UNIT_SECONDS, FieldReader, FoundValue, quantile
from runner.simulator.wire import count_tokens, fingerprint, uniform

SCHEMA_TOKENS = 1500
FIELD_TOKENS = 60
PASS_TOKENS = 500
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.\-]{0,63}")
_BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
_ROUNDING = {"unit", "integer", "decimals"}
_NUMBER = _ROUNDING | _BOUNDS | {"enum", "knowledge", "source_only"}
_RANGE = {"min", "max", "step", "scale", "unit"}
_OPTIONS = {
    "text": {"minLength", "maxLength", "pattern", "enum", "knowledge"},
    "number": _NUMBER,
    "boolean": {"enum"},
    "enum": {"enum"},
    "object": {"properties"},
    "list": _NUMBER | {"items", "max_items"},
    "date": {"null_threshold", "source_only"},
    "time": {"null_threshold", "source_only"},
    "datetime": {"null_threshold", "source_only"},
    "duration": _ROUNDING | {"null_threshold"},
    "compute": _ROUNDING | {"null_threshold"},
    "estimate": _RANGE,
    "forecast": _RANGE | {"horizon", "interval"},
}
_REQUIRED = {
    "enum": {"enum"},
    "object": {"properties"},
    "list": {"items"},
    "estimate": {"min", "max"},
    "forecast": {"min", "max"},
}
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**31)]
_Number = Annotated[float, msgspec.Meta(ge=-1e100, le=1e100)]
_OPTION_TYPES: dict[str, Any] = {
    "instructions": str | None,
    "decimals": Annotated[int, msgspec.Meta(ge=0, le=6)],
    "enum": Annotated[list[str | float | bool], msgspec.Meta(min_length=1)],
    "horizon": Annotated[int, msgspec.Meta(ge=1, le=64)],
    "items": Literal["text", "number", "date"] | dict[str, Any],
    "null_threshold": Annotated[float, msgspec.Meta(gt=0, le=1)],
    "properties": Annotated[dict[str, dict[str, Any]], msgspec.Meta(min_length=1)],
    **dict.fromkeys(("nullable", "integer", "knowledge", "source_only"), bool),
    **dict.fromkeys(("minLength", "maxLength", "max_items"), _Count),
    **dict.fromkeys(("pattern", "unit"), str),
    **dict.fromkeys(("min", "max"), _Number | date),
    **dict.fromkeys(_BOUNDS, _Number),
}
_GUESSES_FROM_NOTHING = {
    "date": "1970-01-01",
    "time": "00:00:00",
    "datetime": "1970-01-01T00:00:00",
    "duration": 0,
    "compute": 0,
}


class UnknownType(ValueError):
    """Refused by the gateway's schema, with another status than the model's own checks."""


class _Options(msgspec.Struct, forbid_unknown_fields=True):
    include_quantiles: bool = False
    return_state_text: bool = False


class ClairicRequest(msgspec.Struct, forbid_unknown_fields=True):
    model: str
    state: str
    fields: Annotated[dict[str, dict[str, Any]], msgspec.Meta(min_length=1)]
    reference_date: date | None = None
    images: list[str | dict[str, str]] = []
    documents: list[Any] = []
    options: _Options = msgspec.field(default_factory=_Options)


def check_field(name: str, field: dict[str, Any]) -> None:
    """Raises `ValueError` for a field that Clairic refuses."""
    kind = str(field.get("type"))
    if kind not in _OPTIONS:
        raise UnknownType(f"{kind} is not one of {', '.join(_OPTIONS)} at '/{name}/type'")
    if not _NAME.fullmatch(name):
        raise ValueError(f"the name must match {_NAME.pattern}")
    if foreign := field.keys() - _OPTIONS[kind] - {"type", "instructions", "nullable"}:
        raise ValueError(f"{min(foreign)} is not an option of type {kind}")
    if missing := _REQUIRED.get(kind, set()) - field.keys():
        raise ValueError(f"type {kind} needs {min(missing)}")
    if field.get("source_only") and "null_threshold" in field:
        raise ValueError("source_only and null_threshold exclude each other")
    checked = {key: msgspec.convert(field[key], _OPTION_TYPES.get(key, Any)) for key in field}
    if kind == "duration" and field.get("unit", "seconds") not in UNIT_SECONDS:
        raise ValueError(f"the unit must be one of {', '.join(UNIT_SECONDS)}")
    if "min" in checked:
        low, high = checked["min"], checked["max"]
        if type(low) is not type(high) or low >= high:
            raise ValueError("min must be below max, and both numbers or both dates")
    if isinstance(field.get("items"), dict):
        check_field(name, field["items"] | {"type": "object"})
    for child_name, child in field.get("properties", {}).items():
        if child.get("type") not in ("text", "number", "boolean", "enum"):
            raise ValueError("a property must be a text, number, boolean or enum")
        check_field(child_name, child)


def extract(body: ClairicRequest, seed: int, *, image_tokens: int) -> dict[str, Any]:
    """The reply's `result`, but for the model's name."""
    reader = FieldReader(body.state, body.reference_date)
    answers = {}
    for name, field in body.fields.items():
        noise = uniform(fingerprint([name, field], seed))
        answers[name] = {"type": field["type"]} | _answer(
            body, field, reader.find(name, field), noise
        )
    state_tokens = count_tokens(body.state)
    schema_tokens = SCHEMA_TOKENS + FIELD_TOKENS * len(body.fields) + count_tokens(body.fields)
    usage = {
        "state_tokens": state_tokens,
        "image_tokens": image_tokens,
        "schema_tokens": schema_tokens,
        "input_tokens": state_tokens + image_tokens + schema_tokens + PASS_TOKENS,
        "output_tokens": count_tokens([answer["value"] for answer in answers.values()]),
        "passes": len(answers) + 3,
    }
    result = {"truncated": False, "answers": answers, "usage": usage}
    return result | {"state_text": body.state} if body.options.return_state_text else result


def _answer(
    body: ClairicRequest, field: dict[str, Any], found: FoundValue | None, noise: float
) -> dict[str, Any]:
    kind = field["type"]
    confidence = _confidence(found, noise)
    if kind in ("estimate", "forecast"):
        return _distribution(field, body.options.include_quantiles)
    if kind in _GUESSES_FROM_NOTHING and not field.get("source_only"):
        p_null = round((1 - confidence) / 2 if found else confidence, 4)
        guess = found.value if found else _GUESSES_FROM_NOTHING[kind]
        answer = {
            "value": None if p_null > field.get("null_threshold", 0.5) else guess,
            "guess": guess,
            "p_null": p_null,
            "confidence": confidence if found else round(noise / 10, 4),
        }
        return answer | {"unit": field.get("unit", "seconds")} if kind == "duration" else answer
    answer = {"value": None, "valid": True, "complete": True, "confidence": confidence}
    if found is None:
        return answer | {"span": None, "p_null": confidence}
    if kind == "list":
        return answer | {
            "value": [item.value for item in found.value],
            "spans": [_span(item) for item in found.value],
            "confidences": [_confidence(item, noise) for item in found.value],
        }
    return answer | {"value": found.value, "span": _span(found)}


def _confidence(found: FoundValue | None, noise: float) -> float:
    """Higher the more of the field's words stand near the value."""
    doubt = 0.3 if found is None else 0.5 / (1 + found.support)
    return round(1 - doubt * noise, 4)


def _span(found: FoundValue) -> list[int] | None:
    return list(found.span) if found.span and isinstance(found.value, str) else None


def _distribution(field: dict[str, Any], include_quantiles: bool) -> dict[str, Any]:
    middle = quantile(field, 0.5)
    step = {
        "value": middle,
        "mean": middle,
        "median": middle,
        "p10": quantile(field, 0.1),
        "p90": quantile(field, 0.9),
        "p_below": 0,
        "p_above": 0,
    }
    if include_quantiles:
        step["quantiles"] = [quantile(field, percent / 100) for percent in range(1, 100)]
    if field["type"] == "estimate":
        return step
    horizon = field.get("horizon", 1)
    return {"value": [middle] * horizon, "steps": [step] * horizon}
