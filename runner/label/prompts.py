"""What the page asks about a case, one thing at a time, and how typed answers are read."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from specs.cases.case_labels import ScoredQuestion
from specs.cases.multi import set_text
from specs.cases.values import NUMBER_TYPES, structure_in, value_text
from specs.decision import answer_text
from specs.errors import UserError
from specs.files.study import QuestionSpec
from specs.questions import Json
from specs.tables.tabular import parse_bool, parse_date, parse_number

_SECONDS = {
    **dict.fromkeys(("s", "sec", "second"), 1),
    **dict.fromkeys(("m", "min", "minute"), 60),
    **dict.fromkeys(("h", "hr", "hour"), 3600),
    **dict.fromkeys(("d", "day"), 86_400),
    **dict.fromkeys(("w", "week"), 604_800),
    "month": 2_629_800,
    "year": 31_557_600,
}
_SPAN = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([a-z]+)[\s,]*(?:and\b)?")
_EXAMPLES = {"date": "2026-03-14", "time": "14:30", "boolean": "yes or no", "list": "bolts, nuts"}


@dataclass(frozen=True, slots=True)
class Prompt:
    id: str
    heading: str
    question: ScoredQuestion
    part_of: str | None = None
    """The open question, where this is one of the `fields` that its case names."""

    def described(self) -> dict[str, Any]:
        spec, options = self.question.spec, None
        if self.question.options is not None:
            meanings = spec.options if isinstance(spec.options, dict) else {}
            meanings = {"yes": spec.yes, "no": spec.no} if spec.kind == "noul" else meanings
            names = spec.levels if spec.kind == "score" and spec.levels else self.question.options
            options = [
                {
                    "value": str(index),
                    "name": answer_text(name),
                    "description": answer_text(meanings.get(option) or ""),
                }
                for index, (option, name) in enumerate(
                    zip(self.question.options, names, strict=True)
                )
            ]
        return {
            "id": self.id,
            "instructions": self.heading,
            "options": options,
            "several": spec.kind == "multi",
            "hint": f"Type the {_wanted(spec)}, or nothing if there is none, then Enter",
        }

    def read(self, typed: str) -> Any:
        """An option comes from the page as its place in the list."""
        question = self.question
        if question.options is None:
            try:
                return _value(question.spec, typed.strip())
            except ValueError as error:
                raise UserError(f"{self.id}: {error}") from error
        options = {str(index): option for index, option in enumerate(question.options)}
        places = list(filter(None, typed.split(","))) if question.nouls else [typed]
        if not set(places) <= options.keys():
            raise UserError(f"{self.id}: choose one of the options.")
        chosen = [options[place] for place in places]
        return set_text(chosen, question.options) if question.nouls else chosen[0]


def prompts_for(
    questions: Sequence[ScoredQuestion], state: Json, descriptions: Mapping[str, str]
) -> list[Prompt]:
    prompts = []
    for question in questions:
        if question.spec.open and len(questions) == 1 and (fields := _fields_named(state)):
            prompts += [_field(name, field, question.id) for name, field in fields.items()]
        else:
            heading = question.spec.instructions or descriptions.get(question.id) or question.id
            prompts.append(Prompt(question.id, answer_text(heading), question))
    return prompts


def answers_from(prompts: Sequence[Prompt], typed: Mapping[str, str]) -> dict[str, str]:
    """By question, as they are stored."""
    answers: dict[str, Any] = {}
    for prompt in prompts:
        value = prompt.read(typed[prompt.id])
        if prompt.part_of:
            if prompt.question.spec.type in ("time", "datetime") and str(value).count(":") == 1:
                value += ":00"  # Inside an object, a time is compared as models write it.
            answers.setdefault(prompt.part_of, {})[prompt.id] = value
        else:
            answers[prompt.id] = value
    return {name: v if isinstance(v, str) else value_text(v) for name, v in answers.items()}


def _fields_named(state: Json) -> dict[str, Any] | None:
    fields = state.get("fields") if isinstance(state, dict) else None
    if isinstance(fields, dict) and all(
        isinstance(f, dict) and "type" in f for f in fields.values()
    ):
        return fields
    return None


def _field(name: str, field: dict[str, Any], question: str) -> Prompt:
    spec = QuestionSpec(open=True, type=str(field["type"]), field_options=field)
    heading = answer_text(field.get("instructions") or name)
    return Prompt(name, heading, ScoredQuestion.of(name, spec), part_of=question)


def _wanted(spec: QuestionSpec) -> str:
    options, kind = spec.field_options, spec.type or "answer"
    if kind == "duration":
        return f"duration, as in 2 hours (a bare number is in {_unit(spec)})"
    if values := options.get("values"):
        return f"one of {', '.join(map(str, values))}"
    unit = f" in {options['unit']}" if options.get("unit") else ""
    return f"{kind}{unit}" + (f", as in {_EXAMPLES[kind]}" if kind in _EXAMPLES else "")


def _value(spec: QuestionSpec, text: str) -> Any:
    if spec.type == "list":
        written = structure_in(text)
        items = (each.strip() for each in re.split(r"[,;\n]", text))
        if isinstance(written, list):
            return written
        is_numeric = spec.field_options.get("items") == "number"
        return [parse_number(each) if is_numeric else each for each in items if each]
    if not text:
        return None
    if spec.type == "duration" and re.search(r"[a-z]", text.lower()):
        return round(_seconds(text) / _seconds(f"1 {_unit(spec)}"), 9)
    if spec.type in NUMBER_TYPES:
        return parse_number(text)
    if spec.type == "date":
        return parse_date(text).isoformat()
    return parse_bool(text) if spec.type == "boolean" else value_text(text, spec.type)


def _unit(spec: QuestionSpec) -> str:
    return str(spec.field_options.get("unit") or "seconds")


def _seconds(text: str) -> float:
    text, total = text.lower(), 0.0
    spans = _SPAN.findall(text)
    for amount, unit in spans:
        length = _SECONDS.get(unit) or (len(unit) > 2 and _SECONDS.get(unit.removesuffix("s")))
        if not length:
            spans = []
            break
        total += float(amount) * length
    if not spans or _SPAN.sub("", text):
        raise ValueError(f"{text!r} is not a duration, such as 2 hours or 1 h 30 min")
    return total
