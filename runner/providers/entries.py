"""What a model's entry may hold. No message repeats a value, which may be a misplaced key."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from runner.providers import PROVIDERS, provider_of
from runner.providers.credentials import KeyCommand, can_send_header, holds_a_key
from runner.providers.endpoint import is_base_url
from runner.providers.hosts import HOSTS
from specs.errors import UserError, unknown
from specs.model import Model

_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*|[a-z_]{1,30}")
_RESERVED_OPTIONS = {"fields", "messages", "model", "questions", "state", "stream", "system"}
_KEY_OPTION = re.compile(
    r"(api|access|private)[_-]?key|(access|api|auth|session)[_-]?token"
    r"|authorization|password|secret",
    re.IGNORECASE,
)


def check_table(name: str, entry: Any, path: Path) -> None:
    if not isinstance(entry, dict):
        raise UserError(f"{path}: put {name} under a model's name, such as [jev]")
    if "name" in entry:
        raise UserError(f"{path}: [{name}] takes no name: its heading names it, and id is sent")
    for key, value in entry.items():
        if isinstance(value, dict) and key not in Model.__struct_fields__:
            if name in ("model", "models"):
                raise UserError(f"{path}: write [{key}], not [{name}.{key}]")
            if key[:1].isdigit():
                raise UserError(f'{path}: a name with a dot needs quotes, as in ["jev-1.13.0"]')


def check_model(model: Model, where: str) -> None:
    if model.provider not in (providers := {each.name for each in PROVIDERS}):
        raise UserError(f"{where} {unknown('provider', model.provider, sorted(providers))}")
    if model.host is not None and model.host not in HOSTS:
        raise UserError(f"{where} {unknown('host', model.host, HOSTS)}")
    if not model.id.strip():
        raise UserError(f"{where} has an empty id: give the name that the provider uses")
    if model.key_variable is not None and not _VARIABLE.fullmatch(model.key_variable):
        raise UserError(
            f"{where} key_variable must name an environment variable, such as MY_API_KEY, "
            "and not hold the key"
        )
    if model.path is not None and not re.fullmatch(r"/[!-~]*", model.path):
        raise UserError(f"{where} path must start with / and have no spaces, as /v1/systemone")
    if model.logprobs and not provider_of(model).has_logprobs:
        raise UserError(f'{where} logprobs needs provider = "openai": remove it')
    if model.batch_size and not provider_of(model).batch_format:
        raise UserError(f"{where} has no batch API: remove batch_size")
    if reserved := sorted(_RESERVED_OPTIONS.intersection(model.options)):
        raise UserError(f"{where} options cannot set {reserved[0]}: remove it")
    for name, value in model.headers.items():
        if not can_send_header(name, value):
            raise UserError(f"{where} cannot send the header {name!r} as it is: mend or remove it")
    if model.base_url is not None and not is_base_url(model.base_url.strip()):
        raise UserError(
            f"{where} base_url must be an http:// or https:// address with no password, query "
            "or spaces"
        )


def place_of_key(model: Model) -> str | None:
    """The part of an entry that seems to hold a key, if any does."""
    for name, value in model.headers.items():
        if holds_a_key(name, value):
            return f"the header {name}"
    if any(holds_a_key(*pair) for pair in parse_qsl((model.path or "").partition("?")[2])):
        return "path"
    for name in _names_of_texts(model.options):
        if _KEY_OPTION.search(name):
            return f"the option {name}"
    return None


def _names_of_texts(value: Any, name: str = "") -> Iterator[str]:
    if isinstance(value, str):
        yield name
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from _names_of_texts(inner, key)
    elif isinstance(value, list):
        for inner in value:
            yield from _names_of_texts(inner, name)


def read_key_command(written: Any, folder: Path, where: str) -> KeyCommand:
    """A list of words, or one text that is split as a shell would, though no shell is run."""
    try:
        words = shlex.split(written) if isinstance(written, str) else written
    except ValueError:
        words = None
    if not (isinstance(words, list) and words and all(isinstance(word, str) for word in words)):
        raise UserError(
            f"{where} key_command must be a program and its arguments, such as "
            '"gcloud auth print-access-token"'
        )
    return KeyCommand(tuple(words), folder)
