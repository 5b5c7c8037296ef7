"""Text as a set of terms, for the overlap heuristics."""

import re
from collections.abc import Iterator
from typing import Any

_CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(rf"[^\W_{_CJK}]{{2,}}")
_CJK_RUN = re.compile(rf"[{_CJK}]+")
_STEM_LETTERS = 5
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        """about an and any are as at be been but by can did do does for from had has have how if in
        is it its me my of on or our so than that the their them then there they this to was we
        were what when where which who will with would you your""",
    )
)


def terms(text: str) -> set[str]:
    """Words, cut to a rough stem, and pairs of neighbouring Chinese, Japanese or Korean signs."""
    found = {
        word.removesuffix("s")[:_STEM_LETTERS]
        for word in _WORD.findall(text.lower())
        if word not in _STOP_WORDS
    }
    if not text.isascii():
        for run in _CJK_RUN.findall(text):
            found.update(run[at : at + 2] for at in range(max(1, len(run) - 1)))
    return found


def plain_text(value: Any) -> str:
    """What a structure says: its values, and the keys of those that are true."""
    return value if isinstance(value, str) else "\n".join(_pieces(value))


def _pieces(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, child in value.items():
            yield from (key,) if child is True else _pieces(child)
    elif isinstance(value, list):
        for child in value:
            yield from _pieces(child)
    elif value is not None and not isinstance(value, bool):
        yield str(value)
