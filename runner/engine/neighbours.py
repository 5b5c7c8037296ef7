"""Shares a key's rate limits among the processes of one user on one machine.

A small file holds, for each limit, the time until which it is used up.
"""

import asyncio
import os
import random
import struct
import time
import weakref
from collections.abc import Sequence
from hashlib import blake2b

from db import files

_ENTRY = struct.Struct("ddd")
"""Used until, the highest limit that a process has stated, and when it last did."""
_LIMITS = 3
_BURST_S = 0.06
_FORGET_S = 10.0
_PATIENCE_S = 3.0
_LONGEST_DEBT_S = 600.0


class SharedRateLimits:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._queue = asyncio.Lock()
        self._locked_out_at = 0.0
        # A service's last calls are made while the program exits.
        weakref.finalize(self, os.close, descriptor).atexit = False

    @classmethod
    def of(cls, *account: str) -> "SharedRateLimits | None":
        """None where no private folder can be had. The process then keeps to its own limits."""
        name = blake2b("\n".join(account).encode(), digest_size=16).hexdigest()
        if (folder := files.temporary_folder()) is None:
            return None
        try:
            return cls(os.open(folder / name, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600))
        except OSError:
            return None

    async def take(self, amounts: Sequence[float], per_second: Sequence[float]) -> None:
        async with self._queue:
            while (wait_s := self.use(amounts, per_second, only_if_free=True)) > 0:  # noqa: ASYNC110
                # The chance part keeps one process from always being first.
                await asyncio.sleep(min(wait_s, 1) + random.uniform(0.001, _BURST_S / 2))

    def use(
        self, amounts: Sequence[float], per_second: Sequence[float], *, only_if_free: bool = False
    ) -> float:
        """Returns how long to wait, if the amounts were not taken."""
        if not files.lock(self._descriptor, wait=False):
            # A neighbour that was paused with the lock must not hold up this process for good.
            self._locked_out_at = self._locked_out_at or time.monotonic()
            return 0.001 if time.monotonic() - self._locked_out_at < _PATIENCE_S else 0
        self._locked_out_at = 0.0
        try:
            size, now = _ENTRY.size * _LIMITS, time.time()
            stored = _ENTRY.iter_unpack(os.pread(self._descriptor, size, 0).ljust(size, b"\0"))
            wait_s, updated = 0.0, []
            for (until, highest, stated_at), amount, rate in zip(
                stored, amounts, per_second, strict=True
            ):
                if rate:
                    if rate >= highest or abs(now - stated_at) > _FORGET_S:
                        highest, stated_at = rate, now
                    until = until if now < until < now + _LONGEST_DEBT_S else now
                    wait_s = max(wait_s, until - now - _BURST_S)
                    until += amount / highest
                updated.append(_ENTRY.pack(until, highest, stated_at))
            if only_if_free and wait_s > 0:
                return wait_s
            os.pwrite(self._descriptor, b"".join(updated), 0)
        except OSError:
            pass  # A full disk leaves each process to its own limits.
        finally:
            files.unlock(self._descriptor)
        return 0
