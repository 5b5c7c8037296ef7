"""Which calls tell the host to cache the start of their prompt.

Writing costs a quarter more than sending, and reading a tenth or less. So a start is marked only
once two different requests have had it: options that change with each case are never written, and
a case that is repeated does not look cheaper than it would be in service.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from runner.engine.calls import Call
from runner.providers.base import CacheMark
from runner.providers.llm import prompt_prefixes, with_breakpoints

_MOST_PREFIXES = 4096


@dataclass(slots=True)
class _Prefix:
    first_request: str
    seen_at: float
    is_shared: bool = False
    written: asyncio.Event | None = None
    """Set when the first call that marked it has ended."""


class PromptCache:
    def __init__(self, mark: CacheMark) -> None:
        self._mark = mark
        self._prefixes: dict[int, _Prefix] = {}

    def mark(self, call: Call) -> list[_Prefix]:
        """Change the call's body, if it pays. Its hash stays, so a resume still finds it."""
        noted = [
            (text, self._note(hash(text), call.request_hash))
            for text in prompt_prefixes(call.request)
        ]
        if shared := {text: prefix for text, prefix in noted if prefix.is_shared}:
            call.body = with_breakpoints(call.body, list(shared), self._mark)
        return list(shared.values())

    @asynccontextmanager
    async def turn(self, call: Call, longest_wait_s: float) -> AsyncIterator[None]:
        """Mark the call. Nothing can be read until the write has ended, so the others wait."""
        marked, ended = self.mark(call), asyncio.Event()
        being_written = [each.written for each in marked if each.written]
        for prefix in marked:
            prefix.written = prefix.written or ended
        try:
            if being_written and longest_wait_s and not being_written[-1].is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(being_written[-1].wait(), longest_wait_s)
            yield
        finally:
            ended.set()

    def _note(self, key: int, request_hash: str) -> _Prefix:
        now = time.monotonic()
        prefix = self._prefixes.pop(key, None)
        if prefix is None or now - prefix.seen_at > self._mark.lifetime_s:
            prefix = _Prefix(request_hash, now)
        prefix.seen_at = now
        prefix.is_shared = prefix.is_shared or request_hash != prefix.first_request
        self._prefixes[key] = prefix  # Last, so that the first is the one longest unused.
        if len(self._prefixes) > _MOST_PREFIXES:
            del self._prefixes[next(iter(self._prefixes))]
        return prefix
