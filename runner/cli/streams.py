"""Standard output and error that may be closed, on a full disk, or a pipe with no reader."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any


class _ForgivingStream(io.FileIO):
    """Drops what cannot be written."""

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data) or len(data)
        except OSError:
            return len(data)


def prepare() -> None:
    """No message to stderr may end a run, or change its exit status."""
    for descriptor in (0, 1, 2):
        try:
            os.fstat(descriptor)
        except OSError:
            # Left closed, its number would go to a journal, and messages would be written there.
            os.set_inheritable(os.open(os.devnull, os.O_RDWR), True)
    sys.stdout = sys.stdout or io.TextIOWrapper(io.FileIO(1, "w", closefd=False))
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Under cron the locale is often plain ASCII, and users' text is not.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    if sys.stderr is sys.__stderr__:
        sys.stderr = io.TextIOWrapper(
            _ForgivingStream(2, "w", closefd=False),
            encoding=getattr(sys.stderr, "encoding", None),
            errors="backslashreplace",
            write_through=True,
        )


@contextmanager
def stdout_diverted() -> Iterator[None]:
    """What users' code prints, or the programs that it starts, must not mix with the results."""
    sys.stdout.flush()
    real = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        with suppress(OSError):
            sys.stdout.flush()
        os.dup2(real, 1)
        os.close(real)


def abandon_stdout() -> None:
    """Drop what is still to be printed, which would otherwise fail again at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
