"""Numbers, dates and yes or no, as people type them. What is ambiguous is refused."""

import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal

_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060"))
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,' ])(\d{2,3}\1)*\d{3}(?!\d)")
_EITHER_MARK = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_TIME = re.compile(r",?[ t]\d{1,2}:\d\d.*")
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*")
_BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "はい", "○", "✓"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "いいえ", "×", "✗"), False),
}


class Ambiguous(ValueError):
    """A cell that has two readings."""


def fold(text: str) -> str:
    """The form in which two spellings of a label are equal: no case, width or stray spaces."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_INVISIBLE)
    return " ".join(text.casefold().split())


def parse_number(text: str, *, decimal: str | None = None) -> float:
    """Read 0.5, 0,5, 50%, $1,200.50 or 1 200,5. `decimal` is the column's mark, if it is known."""
    digits = _bare_number(text)
    mark = _own_mark(digits) or decimal
    if mark is None and "," in digits:
        raise Ambiguous(
            f"{text!r} could be {digits.replace(',', '')} or {digits.replace(',', '.')}: "
            "write one of those"
        )
    mark = mark or "."
    if (grouped := _GROUPED.match(digits)) and grouped[1] != mark:
        digits = grouped[0].replace(grouped[1], "") + digits[grouped.end() :]
    digits = digits.replace(mark, ".")
    if _PLAIN.fullmatch(digits):
        number = float(Decimal(digits) / 100 if fold(text).endswith("%") else digits)
        if math.isfinite(number):
            return number
    raise ValueError(f"{text!r} is not a number")


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The decimal mark that a column's numbers agree on, which settles one such as 1,234."""
    marks = {_own_mark(_bare_number(text)) for text in texts} - {None}
    return marks.pop() if len(marks) == 1 else None


def _bare_number(text: str) -> str:
    text = fold(str(text)).replace("−", "-").replace("’", "'")
    return text.removesuffix("%").replace("$", "", 1).strip()


def _own_mark(digits: str) -> str | None:
    """The decimal mark that this number proves by itself."""
    marks = [character for character in digits if character in ".,"]
    if not marks or _EITHER_MARK.fullmatch(digits):
        return None
    if marks.count(marks[-1]) > 1:
        return "," if marks[-1] == "." else "."
    return marks[-1]


def parse_date(text: str) -> date:
    """Read 2026-03-04, 2026/3/4, 2026年3月4日, 4 March 2026 or 4.3.2026, with or without a time."""
    folded = fold(text)
    with suppress(ValueError):
        return datetime.fromisoformat(folded.upper()).date()
    folded = _WEEKDAY.sub("", _TIME.sub("", folded))
    numbers = re.findall(r"\d+", folded)
    words = [w for w in re.findall("[a-z]+", folded) if w not in ("st", "nd", "rd", "th", "of")]
    months = [n for n, name in enumerate(_MONTHS, 1) for w in words if w[2:] and name.startswith(w)]
    if len(words) == len(months) == 1 and len(numbers) == 2:
        numbers.insert(1, str(months[0]))
    elif words or len(numbers) != 3:
        raise ValueError(f"{text!r} is not a date: write it like 2026-03-31")
    first, second, third = map(int, numbers)
    if len(numbers[0]) == 4:
        year, month, day = first, second, third
    elif len(numbers[2]) != 4:
        raise ValueError(f"{text!r} has no four-digit year: write it like 2026-03-31")
    elif not words and "." not in folded and first != second and max(first, second) <= 12:
        raise Ambiguous(f"{text!r} could have the day or the month first: write it like 2026-03-31")
    else:
        year, month, day = (third, second, first) if second <= 12 else (third, first, second)
    try:
        return date(year, month, day)
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r} is not a day of the calendar") from None


def yes_or_no(text: str) -> bool | None:
    """Read true, yes, y or 1, or their opposites, in any letter case. None for anything else."""
    return _BOOLEANS.get(fold(str(text)))


def parse_bool(text: str) -> bool:
    if (value := yes_or_no(text)) is None:
        raise ValueError(f"{text!r} is neither yes nor no: write true or false")
    return value
