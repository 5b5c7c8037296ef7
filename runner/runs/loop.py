"""Runs a coroutine on uvloop from anywhere, with signals turned into an orderly halt."""

import asyncio
import gc
import signal
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.util import find_spec
from types import FrameType
from typing import Any, TypeVar

import anyio

from runner.runs.halt import Halt, Stopped

T = TypeVar("T")
STUCK_S = 2.0
_OUR_PACKAGES = ("runner.", "db.")
_LEAD_TO_USER_CODE = ("runner.arms.python", "games.user_player", "asyncio.runners")
"""The last is the loop's own, under a task that an arm has started."""


def run_loop(main: Callable[[], Awaitable[T]]) -> T:
    def run() -> T:
        return anyio.run(main, backend_options={"use_uvloop": find_spec("uvloop") is not None})

    with _calm_collector():
        if not _is_in_a_loop():
            return run()
        # A notebook's own loop is running in this thread.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(run).result()


@contextmanager
def halt_on_signals(halt: Halt) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup asks for the run to go on
        numbers.append(signal.SIGHUP)

    ended = threading.Event()

    def is_stuck() -> bool:
        return time.monotonic() - halt.loop_turned_at > STUCK_S

    def prod() -> None:
        while not ended.wait(0.01):
            if is_stuck():
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR2)

    def break_out(number: int, frame: FrameType | None) -> None:
        """An arm that never awaits holds the loop, and only an exception can reach it."""
        if is_stuck() and _is_in_a_loop() and asyncio.current_task() and not _is_ours(frame):
            raise Stopped

    prodder = threading.Thread(target=prod, name="halt", daemon=True)

    def interrupt(number: int, frame: FrameType | None) -> None:
        halt.interrupt(f"received {signal.Signals(number).name}")
        if signal.SIGUSR2 not in before:
            before[signal.SIGUSR2] = signal.signal(signal.SIGUSR2, break_out)
            prodder.start()
        else:
            break_out(number, frame)  # A regular expression lets no other thread run.

    before: dict[signal.Signals, Any] = {}
    before.update((number, signal.signal(number, interrupt)) for number in numbers)
    try:
        yield
    finally:
        ended.set()
        if prodder.is_alive():
            prodder.join()
        for number, handler in before.items():
            signal.signal(number, handler)


def _is_ours(frame: FrameType | None) -> bool:
    """Whether the run itself is at work, which may be storing a paid reply and must not be cut."""
    while frame:
        module = frame.f_globals.get("__name__", "")
        if module in _LEAD_TO_USER_CODE:
            return False
        if module.startswith(_OUR_PACKAGES):
            return True
        frame = frame.f_back
    return False


@contextmanager
def _calm_collector() -> Iterator[None]:
    """A full collection stalls the loop, and that stall would be timed as the model's latency."""
    thresholds = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(10_000, 10, 100)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        gc.unfreeze()


def _is_in_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
