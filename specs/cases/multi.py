"""A `multi` question, whose answer is a set of options: how one is written, stored and asked."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import orjson

from specs.cases.spellings import label_key, written_labels
from specs.cases.values import structure_in
from specs.questions import Json, Noul

_SEPARATOR = re.compile(r"[;|\n、；]|\s(?=__label__)")
_COMMA = re.compile("[,，]")
_NOTHING = frozenset({"none", "-"})
_ID_FOR_EVERY_PROVIDER = re.compile(r"[A-Za-z0-9_.-]{1,64}")


def members_written(cell: Any, options: Collection[str]) -> list[str] | None:
    """The labels that a cell lists, as they are spelt. None for an empty cell."""
    if isinstance(cell, set | frozenset | tuple):
        cell = list(cell)
    known = set(map(label_key, options))
    if cell is None or (isinstance(cell, str) and not cell.strip()):
        return None
    if isinstance(cell, str) and structure_in(cell) is None:
        cell = _separated(cell, known)
    members = written_labels(cell)
    if len(members) == 1 and label_key(members[0]) in _NOTHING - known:
        return []
    return members


def _separated(text: str, known: Collection[str]) -> list[str]:
    """A comma can be part of a name, so it separates only where nothing else explains it."""
    if label_key(text) in known:
        return [text]
    pieces = _SEPARATOR.split(text)
    if len(pieces) > 1 and not known:
        return [piece.strip() for piece in pieces]
    return [
        part.strip()
        for piece in pieces
        for part in ([piece] if label_key(piece) in known else _COMMA.split(piece))
    ]


def set_text(chosen: Iterable[str], options: Sequence[str]) -> str:
    """As it is stored: a JSON list in the order of the options, so that equal sets are equal."""
    wanted = set(chosen)
    return orjson.dumps([option for option in options if option in wanted]).decode()


def members_of(stored: str) -> list[str]:
    return list(orjson.loads(stored))


def threshold_key(question: str, option: str) -> str:
    return f"{question}.{option}"


def noul_ids(question: str, options: Sequence[str]) -> dict[str, str]:
    """The id under which each option is asked."""
    named = {option: threshold_key(question, option) for option in options}
    if all(map(_ID_FOR_EVERY_PROVIDER.fullmatch, named.values())):
        return named
    return {option: f"{question}.{number}" for number, option in enumerate(options, 1)}


def noul_for(instructions: Json, option: str, description: Json) -> Noul:
    asking = f"Does this one apply, whichever others do: {option}?"
    if isinstance(instructions, str):
        return Noul(f"{instructions}\n{asking}", yes=description)
    return Noul([instructions, asking], yes=description)
