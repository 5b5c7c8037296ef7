"""JSON schemas of structured output: what is refused, and a valid instance of the rest."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from math import ceil, floor
from typing import Any

from runner.simulator.judges import TextJudge, likeliest

MAX_NODES = 20_000
MAX_NESTING = 40
MAX_TEXT = 10_000
_FORMATS = {
    "date": "2026-01-01",
    "time": "12:00:00Z",
    "date-time": "2026-01-01T12:00:00Z",
    "duration": "P1D",
    "email": "simulated@example.com",
    "hostname": "example.com",
    "uri": "https://example.com/",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "uuid": "00000000-0000-4000-8000-000000000000",
}


def subschemas(schema: Any) -> Iterator[dict[str, Any]]:
    """The schema and every schema inside it. References are not followed."""
    if not isinstance(schema, dict):
        return
    yield schema
    yield from subschemas(schema.get("items"))
    for keyword in ("properties", "$defs", "definitions", "anyOf", "allOf", "oneOf"):
        children = schema.get(keyword)
        if isinstance(children, dict | list):
            for child in children.values() if isinstance(children, dict) else children:
                yield from subschemas(child)


def is_object(schema: dict[str, Any]) -> bool:
    kind = schema.get("type")
    return kind == "object" or (isinstance(kind, list) and "object" in kind)


def is_recursive(root: dict[str, Any]) -> bool:
    """Whether some `$ref` leads back to itself."""

    def references(schema: Any) -> set[str]:
        return {str(part["$ref"]) for part in subschemas(schema) if "$ref" in part}

    graph = {reference: references(_resolve(root, reference)) for reference in references(root)}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError:
        return True
    return False


def instance(schema: dict[str, Any], judge: TextJudge) -> Any:
    """A small value that fits. Raises `ValueError` if the schema is malformed or endless."""
    try:
        return _Builder(schema, judge).build(schema, "", 0)
    except (TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise ValueError(f"the schema is malformed ({error})") from None


def _resolve(root: dict[str, Any], reference: str) -> Any:
    start, *steps = reference.split("/")
    target: Any = root if start == "#" else None
    for step in steps:
        key = step.replace("~1", "/").replace("~0", "~")
        target = target.get(key) if isinstance(target, dict) else None
    if target is None:
        raise ValueError(f"the reference {reference!r} is not in the schema")
    return target


class _Builder:
    def __init__(self, root: dict[str, Any], judge: TextJudge) -> None:
        self._root = root
        self._judge = judge
        self._nodes = 0

    def build(self, schema: Any, name: str, depth: int) -> Any:
        self._nodes += 1
        if self._nodes > MAX_NODES or depth > MAX_NESTING:
            raise ValueError("the schema needs too large a value")
        if schema is True:
            schema = {}
        if "$ref" in schema:
            return self.build(_resolve(self._root, schema["$ref"]), name, depth + 1)
        if "const" in schema:
            return schema["const"]
        if "enum" in schema:
            options = {str(option): option for option in schema["enum"]}
            probabilities = self._judge.choice(name, dict.fromkeys(options))
            return list(options.values())[likeliest(probabilities)]
        if branches := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
            # A recursive schema ends in its null branch.
            ending = [branch for branch in branches if branch.get("type") == "null"]
            return self.build((ending if ending and depth > 6 else branches)[0], name, depth + 1)
        return self._typed(schema, name, depth)

    def _typed(self, schema: dict[str, Any], name: str, depth: int) -> Any:
        kind = schema.get("type", "object" if "properties" in schema else "string")
        if isinstance(kind, list):
            kind = "null" if "null" in kind and depth > 6 else kind[0]
        if kind == "object":
            properties = schema.get("properties", {})
            keys = schema.get("required", []) if depth > 3 else [*properties]
            return {key: self.build(properties.get(key, {}), key, depth + 1) for key in keys}
        if kind == "array":
            count = min(
                schema.get("minItems", 1 if depth < 3 else 0), schema.get("maxItems", MAX_NODES)
            )
            shapes = schema.get("prefixItems") or [schema.get("items", {})] * count
            return [self.build(shape, name, depth + 1) for shape in shapes]
        if kind == "boolean":
            return self._judge.noul([name, schema.get("description")], {}) >= 0.5
        if kind in ("integer", "number"):
            return _number(schema, whole=kind == "integer")
        if kind == "string":
            text = _FORMATS.get(schema.get("format", ""), "simulated")
            length = min(schema.get("minLength", 0), MAX_TEXT)
            return text.ljust(length, ".")[: schema.get("maxLength")]
        if kind == "null":
            return None
        raise ValueError(f"{kind!r} is not a JSON schema type")


def _number(schema: dict[str, Any], *, whole: bool) -> float:
    low = schema.get("minimum", schema.get("exclusiveMinimum"))
    high = schema.get("maximum", schema.get("exclusiveMaximum"))
    step = schema.get("multipleOf", 1)
    value: float = 0
    if low is not None and high is not None:
        value = (low + high) / 2
        if whole or "multipleOf" in schema:
            value = round(value / step) * step
    elif low is not None:
        value = (floor(low / step) + 1) * step
    elif high is not None:
        value = (ceil(high / step) - 1) * step
    return value if abs(value) < 2**63 else float(value)
