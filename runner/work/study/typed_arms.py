"""What `--arms` may hold beside names: routing policies, shipped folders and functions."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runner.providers.catalog import Catalog
from specs.errors import UserError
from specs.files.policy_folder import is_policy_folder
from specs.files.study import ArmSpec
from specs.files.usercode import is_reference, load_callable
from specs.lists import cut_at_commas, listed, rejoined
from specs.options import Names

_POLICY = re.compile(r">=|≥|\s(if|else|agree)\b", re.IGNORECASE)
_OUTSIDE_QUOTES = re.compile(r",(?=(?:[^']*'[^']*')*[^']*$)")
_GOES_ON = re.compile(r"(else|except)\s", re.IGNORECASE)


@dataclass(slots=True)
class TypedArms:
    texts: dict[str, str] = field(default_factory=dict)
    """What was typed for each arm, by the arm's name."""
    routes: dict[str, ArmSpec] = field(default_factory=dict)
    """The routes and the shipped folders, by name."""
    functions: dict[str, Callable[..., Any]] = field(default_factory=dict)


def read_arms(
    typed: Names | Mapping[str, str], folder: Path, declared: Collection[str], catalog: Catalog
) -> TypedArms:
    """A known name of an arm or a model is only that, whatever it looks like."""

    def is_known(name: str) -> bool:
        return name in declared or name in catalog

    if not isinstance(typed, Mapping):
        typed = _named(
            [part for each in listed(typed) for part in _parts(each, declared)], folder, is_known
        )
    arms = TypedArms(dict(typed))
    for name, text in arms.texts.items():
        if text == name and is_known(name):
            continue
        if _is_folder(text, folder):
            arms.routes[name] = ArmSpec(folder=str(folder / text))
        elif _is_function(text):
            arms.functions[name] = load_callable(text, folder)
        elif _POLICY.search(text):
            if is_known(name):
                raise UserError(f"{name!r} is already an arm or a model: name the policy otherwise")
            arms.routes[name] = ArmSpec(route=text)
        elif text != name:
            raise UserError(
                f"the arm {name!r} must be a function, a policy, a shipped folder or its own name"
            )
    return arms


def refuse_lost_functions(wanted: Collection[str], given: Collection[str], caller: str) -> None:
    """A stored request names the functions that it was given from Python, and cannot hold them."""
    if lost := [name for name in wanted if name not in given]:
        raise UserError(
            f"the arm {lost[0]!r} is a function that was given to {caller}: resume by calling "
            "that again with the same run="
        )


def _named(parts: list[str], folder: Path, is_known: Callable[[str], bool]) -> dict[str, str]:
    """A function or a folder takes its own name, unless another arm has that too."""
    names = {text: text if is_known(text) else _name_of(text, folder) for text in parts}
    uses = Counter(names.values())
    return {name if uses[name] == 1 else text: text for text, name in names.items()}


def _parts(typed: str, declared: Collection[str]) -> list[str]:
    """A policy goes on past the comma before its `else`, and past one in its quoted names."""
    if _POLICY.search(typed) and "'" in typed:
        parts = [part.strip() for part in _OUTSIDE_QUOTES.split(typed) if part.strip()]
    else:
        parts = cut_at_commas(typed)
    arms: list[str] = []
    for part in rejoined(parts, declared):
        if arms and _GOES_ON.match(part):
            arms[-1] += f", {part}"
        else:
            arms.append(part)
    return arms


def _is_function(text: str) -> bool:
    return is_reference(text) and " else " not in text.lower()


def _is_folder(text: str, folder: Path) -> bool:
    return not _POLICY.search(text) and is_policy_folder(folder / text)


def _name_of(text: str, folder: Path) -> str:
    if _is_folder(text, folder):
        return Path(text).name or text
    if _is_function(text):
        return text.rpartition(":")[2]
    return " ".join(text.replace(",", " ").split()) if _POLICY.search(text) else text
