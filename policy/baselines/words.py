"""Splitting text into words, in languages with spaces and without."""

import re

from specs.tables.cells import fold

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+|[^\w\s'’-]")
_ENDING = re.compile(r"(?<=[a-z]{3})(?:ing|ed|es|e|(?<!s)s)(?= |$)")


def words(text: str) -> list[str]:
    """Words without their English endings. A sign, or a Japanese character, is a word."""
    return _ENDING.sub("", " ".join(_WORD.findall(fold(text)))).split()


def copy_key(text: str) -> str:
    """What copies share, whatever their letter case, spacing and punctuation."""
    text = fold(text)
    return " ".join(re.findall(r"\w+", text)) or text
