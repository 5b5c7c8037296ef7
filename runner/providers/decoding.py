"""What every wire format needs to read a reply, which may hold anything."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import orjson

from specs.answers import Answer
from specs.questions import Question, Request

NUMBERS = (float, int)
"""By exact type, since a bool is an int too."""

_BARE_NAN = re.compile(rb"(?<=[:,\[])\s*-?(?:NaN|Infinity)(?=\s*[,}\]])")
_MAX_MESSAGE = 400


class Unusable(Exception):
    """The reply is the provider's own, and paid for, but holds no answer that can be used."""


def parse_object(body: bytes | str) -> dict[str, Any]:
    """The JSON object in `body`, or an empty one."""
    try:
        document = orjson.loads(body)
    except orjson.JSONDecodeError:
        # Python servers write a bare NaN. Such a reply is whole and billed, so it is read, with
        # something that is no number in that place.
        raw = body if isinstance(body, bytes) else body.encode()
        mended, count = _BARE_NAN.subn(b"{}", raw)
        return parse_object(mended) if count else {}
    return document if type(document) is dict else {}


def parse_error(body: bytes) -> dict[str, Any]:
    """As `parse_object`, but Gemini puts its error in a list of one."""
    return parse_object(body.strip().removeprefix(b"[").removesuffix(b"]"))


def read_each(
    request: Request,
    ids: Iterable[str],
    sent: dict[str, Any],
    read: Callable[[Question, Any], Answer],
) -> dict[str, Answer]:
    """Each question's answer. `ids` are the keys of `sent`, in the order of the questions."""
    answers = {}
    for wire_id, (name, question) in zip(ids, request.questions.items(), strict=True):
        try:
            if wire_id not in sent:
                raise Unusable("no answer")
            answers[name] = read(question, sent[wire_id])
        except Unusable as error:
            raise Unusable(f"question {name!r}: {error}") from None
    return answers


def mapping(value: Any) -> dict[str, Any]:
    return value if type(value) is dict else {}


def sequence(value: Any) -> list[Any]:
    return value if type(value) is list else []


def text(value: Any) -> str | None:
    return value if type(value) is str and value else None


def tokens(value: Any) -> int | None:
    return int(value) if type(value) in NUMBERS and 0 <= value < 1e12 and value % 1 == 0 else None


def amount(value: Any) -> float | None:
    return float(value) if type(value) in NUMBERS and 0 <= value < 1e12 else None


def is_number(value: Any) -> bool:
    return type(value) in NUMBERS


def is_probability(value: Any) -> bool:
    return type(value) in NUMBERS and 0 <= value <= 1


def shown(value: Any) -> str:
    """A value from a reply, short enough for a message."""
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    return repr(value[:80]) if isinstance(value, str) else orjson.dumps(value).decode()


def one_line(message: str) -> str:
    """Cut between words only: half of an echoed key would escape the engine's scrubbing."""
    line = " ".join(message[: 20 * _MAX_MESSAGE].split())
    if len(line) <= _MAX_MESSAGE:
        return line
    head = line[:_MAX_MESSAGE]
    return f"{re.sub(r'[!-~]+$', '', head).rstrip()} ..."
