"""Labelled texts that are not kept as a table: fastText lines, and a folder for each class."""

import re
from collections.abc import Iterator
from pathlib import Path

from specs.errors import UserError
from specs.tables.base import MAX_ROW_CHARACTERS, OriginalTable, Row, TableReader, refuse_size
from specs.tables.text_file import TextFile

FASTTEXT_PREFIX = "__label__"

_FASTTEXT_LABEL = re.compile(rf"(?<!\S){FASTTEXT_PREFIX}(\S+)\s*")
_TABLE_SUFFIXES = {".csv", ".tsv", ".jsonl", ".parquet", ".xlsx"}


class FastTextLines:
    """Each line is a text with its labels, as in `__label__billing charged twice`."""

    def __init__(self, file: TextFile) -> None:
        self._file = file
        self.columns = ["label", "text"]

    def __iter__(self) -> Iterator[Row]:
        for number, line in enumerate(self._file.lines(), 1):
            if line.strip():
                labels, text = _FASTTEXT_LABEL.findall(line), _FASTTEXT_LABEL.sub("", line)
                yield Row(number, {"label": ";".join(labels), "text": text.strip()})

    def original(self) -> OriginalTable:
        return _as_table(self)


class ClassFolders:
    """Each file is a text, and the folder that holds it is its label."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        # The file's name gives the label away, so it is no id: arms see those.
        self.columns = ["file", "text", "label"]
        files = [file for folder in _visible(path) if folder.is_dir() for file in _visible(folder)]
        if not files:
            raise UserError(
                f"{path} is a folder: name a saved file, or a folder that has a folder of text "
                "files for each class"
            )
        for file in files:
            if not file.is_file() or file.suffix.lower() in _TABLE_SUFFIXES:
                raise UserError(
                    f"{path} is read as a folder for each class, but {file} is not one text: name "
                    "a saved file, or the folder that holds the classes"
                )
            refuse_size(file, file.stat().st_size, MAX_ROW_CHARACTERS, "a text", "shorten it")
        self._files = [TextFile.open(file, encoding) for file in files]

    def __iter__(self) -> Iterator[Row]:
        for number, file in enumerate(self._files, 1):
            label, text = file.path.parent.name, "".join(file.decoded()).strip()
            yield Row(number, {"file": f"{label}/{file.path.name}", "text": text, "label": label})

    def original(self) -> OriginalTable:
        return _as_table(self)


def _visible(folder: Path) -> list[Path]:
    return sorted(each for each in folder.iterdir() if not each.name.startswith("."))


def _as_table(reader: TableReader) -> OriginalTable:
    rows = ((row.number, list(row.values.values())) for row in reader)
    return OriginalTable(headings=reader.columns, names=reader.columns, rows=rows)
