"""What every wire format needs to read a reply, which may hold anything."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from math import isfinite
from typing import Any

import orjson

from runner.providers.base import Verdict

_BARE_NAN = re.compile(rb"(?<=[:,\[])\s*-?(?:NaN|Infinity)(?=\s*[,}\]])")
_MARKUP = re.compile(r"<(style|script)\b.*?(</\1>|$)|<[^<>]*>", re.DOTALL | re.IGNORECASE)
_UNKNOWN_MODEL = re.compile(
    r"\b(unknown|invalid|unsupported|no such|not a valid) model\b"
    r"|\bmodel\b.{0,100}\b(not found|does not exist)",
    re.IGNORECASE,
)
_MAX_MESSAGE = 400


class Unusable(Exception):
    """The reply is the provider's own, and paid for, but holds no answer that can be used."""


def parse_object(body: bytes | str) -> dict[str, Any]:
    """The JSON object in `body`, or an empty one."""
    try:
        return mapping(orjson.loads(body))
    except orjson.JSONDecodeError:
        # Python servers write a bare NaN. Such a reply is whole and billed, so it is read, with
        # something that is no number in that place.
        raw = body if isinstance(body, bytes) else body.encode()
        mended, count = _BARE_NAN.subn(b"{}", raw)
        return parse_object(mended) if count else {}


def mapping(value: Any) -> dict[str, Any]:
    return value if type(value) is dict else {}


def sequence(value: Any) -> list[Any]:
    return value if type(value) is list else []


def text(value: Any) -> str | None:
    return value if type(value) is str and value else None


def tokens(value: Any) -> int | None:
    return int(value) if is_number(value) and 0 <= value < 1e12 and value % 1 == 0 else None


def amount(value: Any) -> float | None:
    return float(value) if is_number(value) and 0 <= value < 1e12 else None


def is_number(value: Any) -> bool:
    return type(value) is float or type(value) is int


def is_probability(value: Any) -> bool:
    return (type(value) is float or type(value) is int) and 0 <= value <= 1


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


def error_message(document: dict[str, Any], body: bytes) -> str:
    """The explanation in any of the providers' error shapes, or in a proxy's page."""
    for key in ("error", "detail", "errors", "message"):
        found = document.get(key)
        items = found[:5] if isinstance(found, list) else [found]
        if message := "; ".join(filter(None, map(_explanation, items))):
            return one_line(message)
    return one_line(_MARKUP.sub(" ", body[:8000].decode(errors="replace"))) or "an empty body"


def _explanation(error: Any) -> str | None:
    if not isinstance(error, dict):
        return text(error)
    place = ".".join(str(part) for part in sequence(error.get("loc")) if type(part) in (str, int))
    code = error.get("code") if type(error.get("code")) in (str, int) else None
    label = place or code or text(error.get("error_type")) or text(error.get("type"))
    message = text(error.get("message")) or text(error.get("msg"))
    return ": ".join(str(part) for part in (label, message) if part)


def verdict_of_status(status: int, message: str) -> Verdict:
    """What the providers agree on. Whatever would fail every item alike stops the run."""
    if 300 <= status < 400 or status in (401, 402, 403, 404, 405, 407, 501):
        return "stop"
    if status in (400, 422) and _UNKNOWN_MODEL.search(message):
        return "stop"
    return "fail" if 400 <= status < 500 and status not in (408, 429) else "retry"


def retry_after_s(headers: Mapping[str, str]) -> float | None:
    """The wait asked for. None when it is absent, past or malformed, so that backoff applies."""
    if (milliseconds := _wait(headers.get("retry-after-ms"))) is not None:
        return milliseconds / 1000
    value = headers.get("retry-after")
    if value is None:
        return None
    if (seconds := _wait(value)) is not None:
        return seconds
    from email.utils import parsedate_to_datetime

    try:
        moment = parsedate_to_datetime(value)
        ahead = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)
    except (ValueError, OverflowError):
        return None
    return ahead.total_seconds() if ahead.total_seconds() > 0 else None


def _wait(value: str | None) -> float | None:
    try:
        number = float(value or "")
    except ValueError:
        return None
    return number if isfinite(number) and number >= 0 else None
