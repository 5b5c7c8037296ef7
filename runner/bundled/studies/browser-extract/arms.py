"""Typed values from a page. Code withholds the doubtful ones and traces text to its source."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

from runner import Answer, Case, Context, Decision, Field

Line = tuple[str, str]
"""A source (the title, a region's id or a control's ref) and its text."""


async def extract(ctx: Context, case: Case, *, reference_date: str) -> Decision:
    lines = page_lines(case["page"])
    fields = {name: _field(spec, case.thresholds["null"]) for name, spec in case["fields"].items()}
    answers = await ctx.ask(
        case.model,
        state="\n".join(text for _, text in lines),
        questions=fields,
        reference_date=date.fromisoformat(reference_date),
        step="extract",
    )
    picks = [
        _gate(name, field.type, answers[name], case.thresholds["extract"], lines)
        for name, field in fields.items()
    ]
    values = {p["fact"]: _tidy(p["answer"], p["type"]) if p["acted"] else None for p in picks}
    withheld = any(pick["answer"] is not None and not pick["acted"] for pick in picks)
    return Decision(values, review="withheld" if withheld else None, details={"picks": picks})


def page_lines(page: Mapping[str, Any]) -> list[Line]:
    return [
        ("title", page["title"]),
        *((region["id"], region["text"]) for region in page["regions"]),
        *((c["ref"], f'{c["role"]} "{c["name"]}"') for c in page["controls"] if c.get("name")),
    ]


def source_of(value: Any, span: Sequence[int] | None, lines: Sequence[Line]) -> str | None:
    """The line that a span points to, if the value is really there. Spans count code points."""
    if not span:
        return None
    start, end = span
    for source, text in lines:
        if 0 <= start < end <= len(text):
            return source if text[start:end] == value else None
        start, end = start - len(text) - 1, end - len(text) - 1
    return None


def _field(spec: Mapping[str, Any], null_threshold: float) -> Field:
    options = {key: value for key, value in spec.items() if key not in ("type", "instructions")}
    # It is sent only with the types that take one.
    options["null_threshold"] = null_threshold
    return Field(spec["type"], spec.get("instructions"), options)


def _gate(
    name: str, kind: str, answer: Answer, threshold: float, lines: Sequence[Line]
) -> dict[str, Any]:
    """A raw value for the `picks` view. This gate compares confidence."""
    value = None if answer.value == [] else answer.value
    details = answer.details or {}
    source: str | list[str | None] | None
    if isinstance(value, list):
        spans = details.get("spans") or ()
        source = [source_of(item, span, lines) for item, span in zip(value, spans, strict=False)]
    else:
        source = source_of(value, details.get("span"), lines)
    return {
        "fact": name,
        "type": kind,
        "answer": value,
        "confidence": answer.confidence,
        "threshold_key": None if value is None else "extract",
        "threshold": None if value is None else threshold,
        "acted": value is not None and (answer.confidence or 0) >= threshold,
        "source": source,
    }


def _tidy(value: Any, kind: str) -> Any:
    """The form in which the labels are written, since a whole page is compared as text."""
    if isinstance(value, list):
        return [_tidy(item, kind) for item in value]
    if isinstance(value, float):
        return int(rounded) if (rounded := round(value, 2)).is_integer() else rounded
    if kind in ("time", "datetime"):
        return f"{str(value)[: 5 if kind == 'time' else 16]}:00"
    return value.strip() if isinstance(value, str) else value
