"""What the readers of all formats share: the limits, the rows and the decoding of text."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, Protocol

from specs.errors import UserError
from specs.tables.cells import fold
from specs.tables.original import Original

MB = 2**20
MAX_STREAMED_BYTES = 4096 * MB
MAX_LOADED_BYTES = 256 * MB
"""For the formats that are read whole: one JSON document, or an unpacked workbook."""
MAX_ROW_CHARACTERS = 16 * MB
MAX_COLUMNS = 2000
MAX_DEPTH = 64

# Each further candidate makes the guess worse for these.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp932", "cp1252"]
_BLOCK_BYTES = 2**16
_SAMPLE_BYTES = 8 * MB
_FENCE = "```"


@dataclass(slots=True)
class Row:
    number: int
    """As the user sees it: a spreadsheet's row, a JSON Lines file's line, an array's item."""
    values: dict[str, Any]
    """Every column's text as typed. Nested values stay structures, and a null is None."""


class Source(Protocol):
    columns: list[str]

    def __iter__(self) -> Iterator[Row]: ...

    def original(self) -> Original: ...


def column_key(name: str) -> str:
    """The form in which `Case ID`, `case-id` and `case_id` are one column."""
    return "".join(fold(name).replace("_", " ").replace("-", " ").split()) or name


def count_needed(names: Sequence[str], needed: Sequence[str]) -> int:
    keys = {column_key(name) for name in names if len(name) < 200}
    return len(keys & {column_key(name) for name in needed})


def refuse_size(path: Path, size: int, limit: int, what: str, fix: str) -> None:
    if size > limit:
        raise UserError(
            f"{path} holds {math.ceil(size / MB):,} MB, over the limit of {limit // MB:,} MB "
            f"for {what}: {fix}"
        )


def refuse_width(path: Path, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise UserError(f"{path} has over {MAX_COLUMNS:,} columns: keep only those you need")


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str

    @classmethod
    def open(cls, path: Path, encoding: str | None) -> "TextFile":
        if encoding is None:
            encoding = _encoding_of(path)
            if not encoding.lower().startswith("utf"):
                _announce_once(path, encoding)
        try:
            "a".encode(encoding)
        except LookupError:
            raise UserError(f"unknown encoding {encoding!r}: try utf-8, cp1252 or cp932") from None
        return cls(path, encoding)

    def lines(self, limit: int = MAX_ROW_CHARACTERS, newline: str | None = None) -> Iterator[str]:
        """The lines, without a byte-order mark. `newline` is as for `open`."""
        lines = self._decoded(limit, newline)
        first = next(lines, "")
        if first.startswith(_FENCE):
            return _inside_fence(lines)
        return chain([first], lines)

    def _decoded(self, limit: int, newline: str | None) -> Iterator[str]:
        try:
            with self.path.open(encoding=self.encoding, newline=newline) as stream:
                line = stream.readline(limit + 1).lstrip("\ufeff")
                if "\0" in line:
                    raise UnicodeError
                while line:
                    if len(line) >= limit:
                        raise UserError(
                            f"{self.path} has a line of over {limit // MB} MB: shorten it"
                        )
                    yield line
                    line = stream.readline(limit + 1)
        except UnicodeError:
            raise _not_text(self.path) from None
        except OSError as error:
            raise UserError(f"cannot read {self.path}: {error.strerror}") from None


def _inside_fence(lines: Iterator[str]) -> Iterator[str]:
    """A table pasted from a chat keeps its Markdown fence, whose last line is no row."""
    yield "\n"
    held: list[str] = []
    for line in lines:
        if line.strip():
            yield from held
            held = []
        if held or line.strip() == _FENCE:
            held.append(line)
        else:
            yield line


def _encoding_of(path: Path) -> str:
    from chardet import detect

    with path.open("rb") as stream:
        # ASCII reads the same in all of them, so only a block with something else can tell.
        blocks = iter(lambda: stream.read(_BLOCK_BYTES), b"")
        telling = next((block for block in blocks if not block.isascii()), b"")
        sample = telling + stream.read(_SAMPLE_BYTES)
    return (
        detect(sample, max_bytes=len(sample) + 1, include_encodings=_ENCODINGS)["encoding"]
        or "utf-8"
    )


@cache
def _announce_once(path: Path, guess: str) -> None:
    logging.getLogger("runner").warning(
        "%s is not UTF-8, and was read as %s. If that is wrong, give --encoding.", path, guess
    )


def _not_text(path: Path) -> UserError:
    return UserError(
        f"{path} is not text in an encoding that could be recognised: "
        "save it as UTF-8, or give --encoding"
    )
