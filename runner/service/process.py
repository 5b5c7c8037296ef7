"""Keeps a fork, or the program's exit, from catching a policy half way through its work."""

import asyncio
import concurrent.futures.thread  # noqa: F401  Its exit hook must run after ours.
import os
import threading
import weakref
from contextlib import suppress
from typing import Protocol

# Its hook must run after ours before a fork, since a policy takes `UNFORKED` and then its lock.
import policy.baselines.encoder  # noqa: F401

_PATIENCE_S = 5.0

UNFORKED = threading.RLock()
"""A fork waits for whoever holds this: a child would inherit their locks, held for good."""


class ForkAware(Protocol):
    def loops(self) -> list[asyncio.AbstractEventLoop]:
        """The loops that it works on. Each stands still between two callbacks during a fork."""

    def start_afresh(self) -> None:
        """Called in the child, which has the parent's sockets and none of its threads."""

    def finish_shadows(self) -> None:
        """Called as the exit begins, while threads can still start and look up a host."""


WATCHED: weakref.WeakSet[ForkAware] = weakref.WeakSet()


class _Fork(threading.local):
    has_lock = False
    is_over: threading.Event | None = None


_fork = _Fork()


def never_finalise(inherited: object) -> None:
    """A child that closed the parent's connections, even at its exit, would break them."""
    import ctypes

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def _before() -> None:
    _fork.has_lock = UNFORKED.acquire(timeout=_PATIENCE_S)
    _fork.is_over = is_over = threading.Event()

    def stand_still(has_stopped: threading.Event) -> None:
        has_stopped.set()
        is_over.wait()

    for loop in {loop for each in list(WATCHED) for loop in each.loops()} - {running_loop()}:
        with suppress(RuntimeError):  # It closed just now.
            if loop.is_running():
                loop.call_soon_threadsafe(stand_still, has_stopped := threading.Event())
                has_stopped.wait(_PATIENCE_S)


def _after_in_parent() -> None:
    if _fork.is_over:
        _fork.is_over.set()
    if _fork.has_lock:
        UNFORKED.release()


def _after_in_child() -> None:
    if _fork.has_lock:
        UNFORKED.release()
    else:
        UNFORKED._at_fork_reinit()  # type: ignore[attr-defined]
    for each in list(WATCHED):
        each.start_afresh()


def _before_exit() -> None:
    for each in list(WATCHED):
        each.finish_shadows()


with suppress(RuntimeError):  # The exit has begun.
    # `atexit` comes too late: by then Python has shut the pool that asyncio looks up hosts in.
    threading._register_atexit(_before_exit)  # type: ignore[attr-defined]
os.register_at_fork(
    before=_before, after_in_parent=_after_in_parent, after_in_child=_after_in_child
)
