"""The answers to a case that is only partly decided. They are in no view, but outlive a stop."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from db.journal import JournalFull


class Drafts:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._typed: dict[str, dict[str, str]] = {}
        with suppress(FileNotFoundError, ValueError):
            self._typed = msgspec.json.decode(path.read_bytes(), type=dict[str, dict[str, str]])

    def of(self, case_id: str) -> dict[str, str]:
        return self._typed.get(case_id, {})

    def keep(self, case_id: str, typed: Mapping[str, str]) -> None:
        had = self._typed.pop(case_id, None)
        if typed:
            self._typed[case_id] = dict(typed)
        try:
            if self._typed and (had or typed):
                self._path.parent.mkdir(mode=0o700, exist_ok=True)
                flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
                with os.fdopen(os.open(self._path, flags, 0o600), "wb") as file:
                    file.write(msgspec.json.encode(self._typed))
            elif had:
                self._path.unlink(missing_ok=True)
        except OSError as error:
            if typed:
                raise JournalFull(f"cannot write to the store: {error.strerror}") from error
