"""Runs a coroutine on uvloop from anywhere, with signals turned into an orderly halt."""

import asyncio
import gc
import signal
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TypeVar

import anyio

from runner.runs.halt import Halt

T = TypeVar("T")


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

    def interrupt(number: int, frame: object) -> None:
        halt.interrupt(f"received {signal.Signals(number).name}")

    before = {number: signal.signal(number, interrupt) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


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
