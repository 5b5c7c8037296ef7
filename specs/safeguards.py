"""What every command promises: it writes over none of its inputs, and once it has sent a call,
no error says that nothing was sent.

Each reader notes the files that it opens, so a command need not list its own inputs.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from specs.errors import FailedAfterSending, UserError


@dataclass(slots=True)
class _Command:
    inputs: set[Path] = field(default_factory=set)
    has_sent: bool = False


_current: ContextVar[_Command | None] = ContextVar("command", default=None)


@contextmanager
def as_one_command() -> Iterator[None]:
    """A command that another command calls is a part of that one."""
    if _current.get():
        yield
        return
    token = _current.set(command := _Command())
    try:
        yield
    except UserError as error:
        if command.has_sent:
            raise FailedAfterSending(str(error)) from error
        raise
    finally:
        _current.reset(token)


def note_input(path: Path) -> None:
    """A file that the command reads, or a folder of which it reads all."""
    if command := _current.get():
        command.inputs.add(path.absolute())


def read_input(path: Path) -> bytes:
    """A whole file, with LF for CRLF, since a checkout may have either."""
    note_input(path)
    try:
        return path.read_bytes().replace(b"\r\n", b"\n")
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None


@contextmanager
def writing_output(path: Path, *, flag: str | None = None) -> Iterator[None]:
    """Make the file's folder, and explain a failure. `flag` is the one that names the file."""
    try:
        path.resolve().parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        fix = f". Give another {flag}" if flag else ""
        raise UserError(f"cannot write {path}: {error.strerror or error}{fix}") from None


def note_sending() -> None:
    if command := _current.get():
        command.has_sent = True


def refuse_to_write_over_input(output: Path) -> None:
    """An input may have another name: a link, a hard link, or another letter case on a Mac."""
    command = _current.get()
    if not command:
        return
    around_output = _identities(output)
    own = _identity(output)
    for source in command.inputs:
        if own and _identity(source) == own:
            raise UserError(f"{output} is the file that is being read: write to another")
        if _identity(source) in around_output:
            raise UserError(f"{output} is inside {source}, which is being read: write elsewhere")
        if output.is_dir() and own in _identities(source):
            raise UserError(f"{output} holds {source}, which is being read: write elsewhere")


def _identities(path: Path) -> set[tuple[int, int]]:
    """The device and inode of each folder that the path is in."""
    return set(filter(None, map(_identity, path.resolve().parents)))


def _identity(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = path.resolve().stat()
        return status.st_dev, status.st_ino
    return None
