"""Locks and durable writes."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex

_POLL_S = 0.02


@contextmanager
def shared(path: Path) -> Iterator[None]:
    """Wait for a share of the lock on a file or folder."""
    with _opened(path) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        yield


@contextmanager
def exclusive(path: Path, *, wait_s: float = 0) -> Iterator[None]:
    """Take the whole lock on a file or folder, or raise `BlockingIOError`."""
    deadline = time.monotonic() + wait_s
    with _opened(path) as descriptor:
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(_POLL_S)
        yield


def is_held(path: Path) -> bool:
    """Whether someone has the whole lock."""
    try:
        with _opened(path) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False


def sync(path: Path) -> None:
    """Push a file, or a folder's list of names, to the disk."""
    with _opened(path) as descriptor:
        os.fsync(descriptor)


def write_whole(path: Path, content: bytes) -> None:
    """A reader sees the old content or the new, never a part."""
    draft = path.with_name(f"{path.name}.{token_hex(4)}.draft")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
