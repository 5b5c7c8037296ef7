"""Locks and durable writes, for the store and for every other file that we write."""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex

_POLL_S = 0.02
_BLOCK_BYTES = 2**16


def lock(descriptor: int, *, is_shared: bool = False, wait: bool = True) -> bool:
    """Lock an open file until it is closed. False if it is taken and `wait` is off."""
    operation = fcntl.LOCK_SH if is_shared else fcntl.LOCK_EX
    try:
        fcntl.flock(descriptor, operation if wait else operation | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def unlock(descriptor: int) -> None:
    fcntl.flock(descriptor, fcntl.LOCK_UN)


@contextmanager
def shared(path: Path) -> Iterator[None]:
    """Wait for a share of the lock on a file or folder."""
    with _opened(path) as descriptor:
        lock(descriptor, is_shared=True)
        yield


@contextmanager
def exclusive(path: Path, *, wait_s: float = 0) -> Iterator[None]:
    """Take the whole lock on a file or folder, or raise `BlockingIOError`."""
    deadline = time.monotonic() + wait_s
    with _opened(path) as descriptor:
        while not lock(descriptor, wait=False):
            if time.monotonic() >= deadline:
                raise BlockingIOError(f"{path} is locked")
            time.sleep(_POLL_S)
        yield


def is_held(path: Path) -> bool:
    """Whether someone has the whole lock."""
    try:
        with _opened(path) as descriptor:
            return not lock(descriptor, is_shared=True, wait=False)
    except FileNotFoundError:
        return False


def sync(path: Path) -> None:
    """Push a file, or a folder's list of names, to the disk."""
    with _opened(path) as descriptor:
        flush(descriptor)


def flush(descriptor: int) -> None:
    """macOS's fsync leaves the data in the drive's cache, where a power cut loses it."""
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        with suppress(OSError):  # Network drives lack it.
            fcntl.fcntl(descriptor, full_sync)
            return
    os.fsync(descriptor)


def blocks(path: Path) -> Iterator[bytes]:
    """A file's content, in pieces small enough to stay in the processor's cache."""
    with path.open("rb", buffering=0) as file:
        while block := file.read(_BLOCK_BYTES):
            yield block


def private_folder(path: Path) -> bool:
    """Make a folder that only its owner reads, and that git ignores.

    False for one that already holds something, which is left as it is.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    path.mkdir(mode=0o700, exist_ok=True)
    if any(path.iterdir()):
        return False
    with suppress(PermissionError):  # An empty folder may be another's, as a volume is.
        path.chmod(0o700)
    (path / ".gitignore").write_text("*\n")
    return True


def temporary_folder() -> Path | None:
    """One that all of this user's processes share, and no one else reads. None if there is none."""
    with suppress(OSError):
        folder = Path(tempfile.gettempdir(), f"decision-runner-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
        if found.st_uid == os.getuid() and not found.st_mode & 0o077 and os.access(folder, os.W_OK):
            return folder
    return None


def lock_file(path: Path) -> Path:
    """Make the file if it is missing, so that it can be locked."""
    path.parent.mkdir(exist_ok=True)
    path.open("a").close()
    return path


@contextmanager
def drafting(path: Path, *, private: bool = False) -> Iterator[Path]:
    """A free name to write to, which takes the place of `path` if the block ends well.

    A reader sees the old content or the new, never a part. A link to the file, and the file's
    permissions, stay as they were. A new file that is `private` is its owner's alone.
    """
    target = path.resolve()
    hidden = target.with_name(f".{token_hex(6)}.draft")
    if private:
        hidden.mkdir(mode=0o700)
    try:
        with replacing(target, hidden / "draft" if private else hidden) as draft:
            yield draft
            sync(draft)
            if private:
                draft.chmod(0o600)
            with suppress(FileNotFoundError):
                draft.chmod(target.stat().st_mode)
    finally:
        if private:
            shutil.rmtree(hidden)


@contextmanager
def replacing(target: Path, draft: Path) -> Iterator[Path]:
    """For a draft with a name of the caller's, by which it is found again after a kill."""
    try:
        yield draft
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes, *, private: bool = False) -> None:
    if path.exists() and not path.is_file():  # A pipe or a device cannot be replaced.
        path.write_bytes(content)
        return
    with drafting(path, private=private) as draft:
        draft.write_bytes(content)


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
