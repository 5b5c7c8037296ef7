"""Keys that come from a command, and headers that may hold one. No message repeats a value."""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from runner.providers.decoding import one_line
from specs.errors import UserError

VISIBLE_ASCII = re.compile(r"[!-~]+")
VARIABLE_IN_HEADER = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")

_COMMAND_TIMEOUT_S = 60
_HEADER = re.compile(r"[A-Za-z0-9_-]+:[ -~]*")
_FRAMING_HEADERS = {"content-length", "content-type", "host", "transfer-encoding"}
_SECRET_NAME = re.compile(
    r"auth|cookie|credential|jwt|key|passw|secret|signature|token", re.IGNORECASE
)
_NAME_OF_AN_ID = re.compile(r"(\bid|organization|project)$", re.IGNORECASE)
_SCHEME = re.compile(r"(bearer|basic|token) +", re.IGNORECASE)
_KEY_PREFIX = re.compile(r"\b(sk|pk)[-_]")
_RANDOM_TEXT = re.compile(
    r"(?=[a-z]*\d)(?=\d*[a-z])[a-z0-9]{16,}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class KeyCommand:
    """A program that prints a key. It is no part of a `Model`, so nothing stored can hold one."""

    arguments: tuple[str, ...]
    folder: Path

    def key(self) -> str:
        """The last key that the command printed in this process. With none, it is run."""
        return _LAST_KEYS.get(self) or self.run()

    def run(self) -> str:
        what = f"the key_command {Path(self.arguments[0]).name}"
        try:
            ended = subprocess.run(
                self.arguments,
                # A cluster's workers may lack the folder of models.toml.
                cwd=self.folder if self.folder.is_dir() else None,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_COMMAND_TIMEOUT_S,
            )
        except OSError as error:
            raise UserError(f"cannot run {what}: {error.strerror}") from None
        except subprocess.TimeoutExpired:
            raise UserError(f"{what} did not end within {_COMMAND_TIMEOUT_S} s") from None
        key = ended.stdout.strip()
        if ended.returncode:
            said = one_line(_without_keys(ended.stderr)) or "it gave no reason"
            raise UserError(f"{what} ended with status {ended.returncode}: {said}")
        if not VISIBLE_ASCII.fullmatch(key):
            raise UserError(f"{what} must print the key alone, on one line")
        _LAST_KEYS[self] = key
        return key


_LAST_KEYS: dict[KeyCommand, str] = {}


def _without_keys(message: str) -> str:
    words = message.split()
    return " ".join("[key]" if _RANDOM_TEXT.search(word) else word for word in words)


def can_send_header(name: str, value: str) -> bool:
    return name.lower() not in _FRAMING_HEADERS and bool(_HEADER.fullmatch(f"{name}:{value}"))


def holds_a_key(name: str, value: str) -> bool:
    """Whether a header or a query parameter seems to, in the part that is no variable."""
    written = VARIABLE_IN_HEADER.sub("", value).strip()
    if VARIABLE_IN_HEADER.search(value):
        return bool(_KEY_PREFIX.search(written) or _RANDOM_TEXT.search(written))
    if _SECRET_NAME.search(name) or _SCHEME.match(written) or _KEY_PREFIX.search(written):
        return True
    return bool(_RANDOM_TEXT.search(written)) and not _NAME_OF_AN_ID.search(name)


def filled_in(headers: Mapping[str, str], model: str) -> dict[str, str]:
    """The headers with each `${VARIABLE}` replaced."""

    def value_of(variable: re.Match[str]) -> str:
        value = os.environ.get(variable[1], "").strip()
        if not value:
            raise UserError(
                f"a header of {model} needs {variable[1]}: set it, or add --simulate to run "
                "without it"
            )
        if not can_send_header("any", value):
            raise UserError(f"{variable[1]} holds a character that no header can: mend it")
        return value

    return {name: VARIABLE_IN_HEADER.sub(value_of, value) for name, value in headers.items()}


def headers_listed_in(variable: str) -> dict[str, str]:
    """The official SDKs' form: `Name: value`, one to a line."""
    headers = {}
    for line in os.environ.get(variable, "").splitlines():
        name, has_value, value = (part.strip() for part in line.partition(":"))
        if has_value:
            if not can_send_header(name, value):
                raise UserError(f"{variable} holds a header that cannot be sent: mend or unset it")
            headers[name] = value
    return headers


def keys_in(headers: Mapping[str, str]) -> Iterator[str]:
    """Each variable's value, and whatever else seems to be a key."""
    for name, value in headers.items():
        for variable in VARIABLE_IN_HEADER.findall(value):
            yield _SCHEME.sub("", os.environ.get(variable, "").strip(), count=1)
        if holds_a_key(name, value):
            yield _SCHEME.sub("", value.strip(), count=1)
