"""The exceptions that users and their arms meet.

RunnerError
├── UserError       a mistake that the user can fix; nothing was sent
│   ├── BadRequest  a question or state that cannot be sent
│   └── StoreError  a store that cannot be used as asked (`db.errors`)
├── FailedAfterSending  what would be a UserError, had no call been sent; the answers are stored
└── CallFailed      one `ask` gave no usable answer; the run goes on
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Literal, TypeAlias

FailureReason: TypeAlias = Literal["error", "timeout", "invalid_reply", "version_mismatch"]


class RunnerError(Exception):
    """The base of every exception that decision-runner raises on purpose."""


class UserError(RunnerError):
    """Bad input. The message is one line that names the cause and the fix."""


class FailedAfterSending(RunnerError):
    """Something that the user can fix went wrong after calls were sent. Their answers are kept."""


class BadRequest(UserError):
    """A question or state that is malformed, or that the chosen model cannot take."""


class CallFailed(RunnerError):
    """An `ask` ended without a usable answer. Its attempts are already recorded."""

    def __init__(self, reason: FailureReason, message: str) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message

    def __str__(self) -> str:
        return self.message


def unknown(what: str, name: str, known: Iterable[str]) -> UserError:
    """The error for a name that is not one of `known`, with the likeliest fix."""
    names = list(known)
    if close := get_close_matches(name.casefold(), names, n=1):
        return UserError(f"unknown {what} {name!r}: did you mean {close[0]!r}?")
    choices = f"choose from {shortened(names, 30)}" if names else "there are none"
    return UserError(f"unknown {what} {name!r}: {choices}")


@contextmanager
def flags_explained(instead: Callable[[str], str | None]) -> Iterator[None]:
    """Code that commands share may advise a flag which does not reach it from here.

    `instead` is given the flag's keyword, and says what to do in its place, if anything.
    """
    try:
        yield
    except UserError as error:
        # What follows a command's name is about that command.
        advised = re.split(r"\brunner [a-z]", str(error))[0]
        if "In place of --" not in advised:
            for flag in re.findall(r"(?<![\w-])--([a-z][a-z-]+)", advised):
                if advice := instead(flag.replace("-", "_")):
                    raise UserError(f"{error}. In place of --{flag}, {advice}") from None
        raise


def shortened(items: Sequence[object], most: int = 5, *, joiner: str = ", ") -> str:
    """A list for a message, which says how many it leaves out: `a, b and 3 more`."""
    shown = joiner.join(map(str, items[:most]))
    return f"{shown} and {len(items) - most:,} more" if len(items) > most else shown


def rows_named(numbers: Sequence[int]) -> str:
    return f"row {numbers[0]}" if len(numbers) == 1 else f"rows {shortened(numbers)}"
