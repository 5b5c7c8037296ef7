"""A user's text file, as lines."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path

from specs.errors import UserError
from specs.safeguards import note_input
from specs.tables.base import MAX_ROW_CHARACTERS, MB, warn_once

_SAMPLE_LINES = 1_000
_SAMPLE_LINE_BYTES = 2_000
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_ACCENTS_FOR_EACH_BAD_BYTE = 2
_WESTERN = "Windows-1252"
_CLEAR_LEAD = 2
"""In a line or two of English, chardet finds a lone £ about as likely to be a Cyrillic letter."""
_NO_CONFIDENCE = 0.002
_GREEK_OR_CYRILLIC = re.compile(r"[\u0370-\u052f]+")
_FENCE = "```"
_BAD_BYTE = "\udcff"
"""Stands for bytes that the encoding cannot read. No decoded text has it otherwise."""
_MARK_BAD_BYTES = "decision-runner"
codecs.register_error(_MARK_BAD_BYTES, lambda error: (_BAD_BYTE, getattr(error, "end")))  # noqa: B009


class BadByte(UserError):
    """A line has a byte that the file's encoding cannot read."""


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str

    @classmethod
    def open(cls, path: Path, encoding: str | None) -> "TextFile":
        note_input(path)
        if encoding is None:
            encoding = _encoding_of(path)
            if not encoding.lower().startswith("utf"):
                warn_once(
                    f"{path} is not UTF-8, and was read as {encoding}. If that is wrong, give "
                    "--encoding, or in a study file cases.encoding."
                )
        try:
            "a".encode(encoding)
        except LookupError:
            raise UserError(f"unknown encoding {encoding!r}: try utf-8, cp1252 or cp932") from None
        return cls(path, encoding)

    def lines(
        self, limit: int = MAX_ROW_CHARACTERS, *, newline: str | None = None, strict: bool = True
    ) -> Iterator[str]:
        """As `decoded`, without a Markdown fence around the whole."""
        lines = self.decoded(limit, newline=newline, strict=strict)
        first = next(lines, "")
        if first.startswith(_FENCE):
            return _inside_fence(lines)
        return chain([first], lines)

    def bad_byte(self, where: str) -> BadByte:
        fix = "correct it there, or give --encoding if the whole file is in another"
        with suppress(UserError):
            likeliest = _encoding_of(self.path)
            if codecs.lookup(likeliest).name != codecs.lookup(self.encoding).name:
                fix = f"try --encoding {likeliest.lower()}"
        return BadByte(f"{self.path} {where} has a byte that is not {self.encoding}: {fix}")

    def decoded(
        self, limit: int = MAX_ROW_CHARACTERS, *, newline: str | None = None, strict: bool = True
    ) -> Iterator[str]:
        """`newline` is as for `open`. Unless `strict`, a bad byte is left for a later reading."""
        try:
            with self.path.open(
                encoding=self.encoding, errors=_MARK_BAD_BYTES, newline=newline
            ) as stream:
                for number, line in enumerate(iter(partial(stream.readline, limit + 1), ""), 1):
                    if len(line) >= limit:
                        raise UserError(
                            f"{self.path} has a line of over {limit // MB} MB: shorten it"
                        )
                    if strict and _BAD_BYTE in line:
                        raise self.bad_byte(f"line {number}")
                    # JSON Lines files that were joined keep a byte-order mark each.
                    is_start = number == 1 or line[:2] == "\ufeff{"
                    yield line.lstrip("\ufeff") if is_start else line
        except UnicodeError:  # UTF-16 was named, and the file has no byte-order mark
            raise self.bad_byte("line 1") from None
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
    from chardet import EncodingEra, detect_all

    sample = _lines_beyond_ascii(path)
    if _is_mostly_utf8(sample):
        return "utf-8-sig" if sample.startswith(codecs.BOM_UTF8) else "utf-8"
    # A line that begins with "BMW" or "ID3" would pass for a picture or a song.
    sample = b" " + sample if sample[:2].isalpha() else sample
    best, *others = detect_all(
        sample, ignore_threshold=True, encoding_era=EncodingEra.MODERN_WEB, prefer_superset=True
    )
    if (encoding := best["encoding"]) is None:
        raise UserError(f"{path} is not text: save it as UTF-8")
    if best["confidence"] < _NO_CONFIDENCE:
        raise UserError(f"{path} is in an unknown encoding: save it as UTF-8, or give --encoding")
    western = max(
        (each["confidence"] for each in others if each["encoding"] == _WESTERN), default=0
    )
    if best["confidence"] <= _CLEAR_LEAD * western or _has_only_lone_letters(sample, encoding):
        _refuse_two_readings(path, sample, encoding)
    return encoding


def _has_only_lone_letters(sample: bytes, encoding: str) -> bool:
    """A Western sign can pass for a word of one letter, but no text is made of those alone."""
    words = _GREEK_OR_CYRILLIC.findall(sample.decode(encoding, "replace"))
    return set(map(len, words)) == {1}


def _refuse_two_readings(path: Path, sample: bytes, encoding: str) -> None:
    for word in sample.split():
        western, other = (word.decode(each, "replace") for each in (_WESTERN, encoding))
        if western != other:
            raise UserError(
                f"{path} has too few accents to show its encoding: {western[:40]!r} in "
                f"{_WESTERN} is {other[:40]!r} in {encoding}. Save it as UTF-8, or give --encoding"
            )


def _lines_beyond_ascii(path: Path) -> bytes:
    """The first of them, however far down. ASCII reads alike in all but UTF-16 and UTF-32."""
    with path.open("rb") as stream:
        if b"\0" in stream.peek()[:4]:
            return stream.read(_SAMPLE_LINES * _SAMPLE_LINE_BYTES)
        if all(block.isascii() for block in iter(partial(stream.read, 2**16), b"")):
            return b""  # Most files are, and this finds it several times sooner than by lines.
        stream.seek(0)
        lines = iter(partial(stream.readline, _SAMPLE_LINE_BYTES), b"")
        return b"".join(islice((line for line in lines if not line.isascii()), _SAMPLE_LINES))


def _is_mostly_utf8(sample: bytes) -> bool:
    """For one stray byte chardet names a code page, which would garble every other accent."""
    readable = sample.decode(errors="ignore")
    accents, bad_bytes = len(_NOT_ASCII.findall(readable)), len(sample) - len(readable.encode())
    return accents > _ACCENTS_FOR_EACH_BAD_BYTE * bad_bytes
