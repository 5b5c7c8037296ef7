"""A small value that the processes of a service change in turn, and that outlives them."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from db import files
from specs.errors import UserError

Value = TypeVar("Value")

_BLOCK_BYTES = 4096
_MOST_BYTES = 2**16
_PATIENCE_S = 2.0


class SharedFile(Generic[Value]):
    """It is written in place, which takes microseconds and needs no free space.

    While the file cannot be used, the process goes on with its own copy.
    """

    def __init__(self, path: Path | None, first: Value) -> None:
        self._path = path
        self._decoder = msgspec.json.Decoder(type(first))
        self._value = first
        self._is_unsaved = self._was_locked_out = False

    def is_readable(self) -> bool:
        try:
            return self._path is not None and bool(self._decoder.decode(self._path.read_bytes()))
        except (OSError, ValueError):
            return False

    def read(self) -> Value:
        return self.change(lambda value: value)

    def change(self, rule: Callable[[Value], Value]) -> Value:
        """Put `rule(value)` in the value's place, with no other process in between."""
        descriptor = self._locked()
        if descriptor is None:
            self._value, self._is_unsaved = rule(self._value), True
            return self._value
        try:
            value, stored = self._value, b""
            with suppress(OSError, ValueError):
                stored = os.pread(descriptor, _MOST_BYTES, 0)
                value = value if self._is_unsaved else self._decoder.decode(stored)
            self._value = value = rule(value)
            content = msgspec.json.encode(value).ljust(max(len(stored), _BLOCK_BYTES))
            try:
                is_saved = content == stored or os.pwrite(descriptor, content, 0) == len(content)
            except OSError:
                is_saved = False
            self._is_unsaved = not is_saved
            return value
        finally:
            # A child that was forked meanwhile has the descriptor too, so closing would not do.
            files.unlock(descriptor)
            os.close(descriptor)

    def _locked(self) -> int | None:
        if self._path is None:
            return None
        try:
            descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        except OSError:
            return None
        # A neighbour that was paused with the lock must not hold up every call of this process.
        give_up_at = time.monotonic() + (0 if self._was_locked_out else _PATIENCE_S)
        while not (is_locked := files.lock(descriptor, wait=False)):
            if time.monotonic() > give_up_at:
                break
            time.sleep(0.0002)
        self._was_locked_out = not is_locked
        return descriptor


def machine_folder() -> Path:
    """Where one user's services that keep no log share what they must."""
    # With no home, this leaves the ~, where `Path.expanduser` would raise.
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111
    with suppress(OSError):
        if (folder := Path(state, "decision-runner")).is_absolute():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if folder.lstat().st_uid == os.getuid() and os.access(folder, os.W_OK):
                return folder
    if temporary := files.temporary_folder():  # A container's home is often read-only.
        return temporary
    raise UserError(
        f"cannot keep the daily budget or the audit in {state}: give a store, or set "
        "XDG_STATE_HOME to a writable folder"
    )
