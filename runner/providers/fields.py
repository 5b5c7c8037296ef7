"""The types of `Field`: their options, their JSON schemas, and whether a value fits."""

from collections.abc import Iterable, Mapping
from datetime import date, datetime, time
from typing import Any, TypeAlias

from runner.providers.decoding import Unusable, is_number, shown
from specs.errors import BadRequest, unknown
from specs.questions import Field

Spec: TypeAlias = Mapping[str, Any]
"""A field's type and options in one mapping."""

_QUANTITY = {"unit", "integer", "decimals"}
_BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
_NUMBER = _QUANTITY | _BOUNDS | {"enum", "knowledge", "source_only"}
_RANGE = {"min", "max", "step", "scale", "unit"}
_OPTIONS: dict[str, set[str]] = {
    "text": {"minLength", "maxLength", "pattern", "enum", "knowledge"},
    "number": _NUMBER,
    "boolean": set(),
    "enum": {"enum"},
    "object": {"properties"},
    "list": _NUMBER | {"items", "max_items"},
    "date": {"source_only"},
    "time": {"source_only"},
    "datetime": {"source_only"},
    "duration": _QUANTITY,
    "compute": _QUANTITY,
    "estimate": _RANGE,
    "forecast": _RANGE | {"horizon", "interval"},
}
_EVERY_TYPE = {"type", "instructions", "nullable", "null_threshold"}
_REQUIRED = {
    "enum": ("enum",),
    "object": ("properties",),
    "list": ("items",),
    "estimate": ("min", "max"),
    "forecast": ("min", "max"),
}
_MOMENTS: dict[str, Any] = {"date": date, "time": time, "datetime": datetime}
_MAX_DEPTH = 2


def spec_of(field: Field) -> dict[str, Any]:
    return {"type": field.type, **field.options}


def check_field(name: str, field: Field) -> None:
    if not isinstance(field.options, Mapping):
        raise BadRequest(f"field {name!r}: its options must be a dict")
    _check_spec(name, spec_of(field), 0)


def _check_spec(name: str, spec: Spec, depth: int) -> None:
    kind = spec.get("type")
    if not isinstance(kind, str) or kind not in _OPTIONS:
        raise BadRequest(f"field {name!r}: {unknown('type', str(kind), _OPTIONS)}")
    if depth > _MAX_DEPTH:
        raise BadRequest(f"field {name!r} is nested too deeply: a list of objects is the most")
    for option in spec:
        if option not in _OPTIONS[kind] and option not in _EVERY_TYPE:
            error = unknown(f"{kind} option", str(option), sorted(_OPTIONS[kind] | {"nullable"}))
            raise BadRequest(f"field {name!r}: {error}")
    for option in _REQUIRED.get(kind, ()):
        if spec.get(option) is None:
            raise BadRequest(f"field {name!r}: the type {kind} needs the option {option!r}")
    if "enum" in spec and not (isinstance(spec["enum"], list | tuple) and spec["enum"]):
        raise BadRequest(f"field {name!r}: enum must be a list of the allowed values")
    if kind == "list":
        _check_spec(name, _item(spec), depth + 1)
    elif kind == "object":
        if not isinstance(spec["properties"], Mapping) or not spec["properties"]:
            raise BadRequest(f"field {name!r}: properties must be a dict of names and types")
        for inner in _properties(spec).values():
            _check_spec(name, inner, depth + 1)


def _as_spec(written: Any) -> Spec:
    return written if isinstance(written, Mapping) else {"type": written}


def _item(spec: Spec) -> Spec:
    if spec["type"] == "forecast":
        return {"type": "estimate", "min": spec["min"], "nullable": False}
    item = {**_as_spec(spec["items"]), "nullable": False}
    if item.get("type") == "number":
        return {key: value for key, value in spec.items() if key in _NUMBER} | item
    return {"type": "object"} | item if "properties" in item else item


def _properties(spec: Spec) -> dict[str, Spec]:
    return {name: _as_spec(inner) for name, inner in spec["properties"].items()}


def _json_type(spec: Spec) -> str:
    match spec["type"]:
        case "boolean" | "object":
            return str(spec["type"])
        case "list" | "forecast":
            return "array"
        case "number" | "duration" | "compute":
            return "integer" if spec.get("integer") else "number"
        case "estimate" if is_number(spec["min"]):
            return "number"
        case "enum" if all(map(is_number, spec["enum"])):
            return "number"
    return "string"


def object_schema(properties: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def field_schema(spec: Spec, *, enums: bool) -> dict[str, Any]:
    """Only keywords that every LLM host takes. Bounds are checked in code."""
    schema: dict[str, Any] = {"type": _json_type(spec)}
    if schema["type"] == "array":
        # An empty list says that there is nothing, so a list needs no null.
        return schema | {"items": field_schema(_item(spec), enums=enums)}
    if schema["type"] == "object":
        inner = _properties(spec).items()
        schema = object_schema({name: field_schema(item, enums=enums) for name, item in inner})
    elif enums and "enum" in spec:
        schema["enum"] = list(spec["enum"])
    return {"anyOf": [schema, {"type": "null"}]} if spec.get("nullable", True) else schema


def count_unions(schema: dict[str, Any]) -> int:
    if "anyOf" in schema:
        return 1 + count_unions(schema["anyOf"][0])
    if "items" in schema:
        return count_unions(schema["items"])
    return sum(map(count_unions, schema.get("properties", {}).values()))


def typed_value(spec: Spec, value: Any, flags: set[str]) -> Any:
    """The value in its type's standard form. Raises `Unusable` if it is of another type."""
    if value is None:
        if not spec.get("nullable", True):
            raise Unusable("null is not allowed here")
        return None
    wanted = _json_type(spec)
    if wanted == "array" and type(value) is list:
        item = _item(spec)
        return [typed_value(item, each, flags) for each in value]
    if wanted == "object" and type(value) is dict:
        inner = _properties(spec).items()
        return {name: typed_value(item, value.get(name), flags) for name, item in inner}
    if "enum" in spec and wanted != "array":
        return match_option(value, spec["enum"])
    if wanted == "boolean" and type(value) is bool:
        return value
    if is_number(value) and (wanted == "number" or (wanted == "integer" and value % 1 == 0)):
        if not _within_bounds(spec, value):
            flags.add("out_of_range")
        return int(value) if wanted == "integer" and abs(value) < 2**63 else value
    if wanted == "string" and type(value) is str:
        return _moment(spec["type"], value) if spec["type"] in _MOMENTS else value
    raise Unusable(f"{shown(value)} is not of the type {spec['type']}")


def match_option(value: Any, options: Iterable[Any]) -> Any:
    """The option meant. Schemas do not guarantee letter case, so one match in any case will do."""
    if type(value) is str:
        if value in options:
            return value
        folded = value.strip().casefold()
        matches = [name for name in options if str(name).strip().casefold() == folded]
    else:
        matches = [name for name in options if is_number(value) and name == value]
    if len(matches) != 1:
        raise Unusable(f"{shown(value)} is not one of the options")
    return matches[0]


def _within_bounds(spec: Spec, value: float) -> bool:
    bounds = {key: spec[key] for key in _BOUNDS if is_number(spec.get(key))}
    infinity = float("inf")
    return bool(
        bounds.get("minimum", value) <= value <= bounds.get("maximum", value)
        and bounds.get("exclusiveMinimum", -infinity)
        < value
        < bounds.get("exclusiveMaximum", infinity)
    )


def _moment(kind: str, value: str) -> str:
    try:
        return str(_MOMENTS[kind].fromisoformat(value.strip()).isoformat())
    except ValueError:
        raise Unusable(f"{shown(value)} is not an ISO {kind}") from None
