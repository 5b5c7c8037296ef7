"""A person may type into a file that labelling wrote, so writing it again never erases that."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from shutil import copy2


class Outputs:
    def __init__(self, record_of: Callable[[str], Path]) -> None:
        """`record_of` gives the store's file for the hash of what was last written at a path."""
        self._record_of = record_of
        self.set_aside: list[Path] = []

    @contextmanager
    def replacing(self, path: Path) -> Iterator[None]:
        record = self._record_of(f"output {path.resolve()}")
        written = record.read_text() if record.exists() else None
        if path.is_file() and _hash(path) != written:
            names = (path.with_stem(f"{path.stem}.kept-{number}") for number in count(1))
            self.set_aside.append(next(each for each in names if not each.exists()))
            copy2(path, self.set_aside[-1])
        yield
        record.parent.mkdir(mode=0o700, exist_ok=True)
        record.write_text(_hash(path))


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
