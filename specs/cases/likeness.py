"""What copies of a text share, with texts that differ from it only in numbers."""

import re

from specs.decision import state_text
from specs.questions import Json
from specs.tables.cells import fold

# Digits after a lone letter make a name, such as B12. Starting with the digit is quicker.
_NUMBER = re.compile(r"\d(?<!\b[a-z]\d)(?<!\d\d)\d*+(?:[.,:/-]\d++)*+")
_ASCII_NUMBER = re.compile(_NUMBER.pattern, re.ASCII)
"""The same on ASCII text, and a quarter quicker."""
# Chinese and Japanese are written without spaces, so each of their characters counts.
_WORD = r"[\u3040-\u9fff]|[^\W\d_\u3040-\u9fff]{2,}"
_THREE_WORDS = re.compile(rf"(?>.*?(?:{_WORD})){{3}}")
"""In a text with fewer, such as an amount or a code, the numbers are what it says."""


def likeness(state: Json) -> str:
    """Two states with the same likeness are one piece of evidence."""
    if isinstance(state, dict | list):
        return "\n".join(map(likeness, state.values() if isinstance(state, dict) else state))
    text = fold(state_text(state))
    masked = (_ASCII_NUMBER if text.isascii() else _NUMBER).sub("0", text)
    return masked if _THREE_WORDS.match(masked) else text
