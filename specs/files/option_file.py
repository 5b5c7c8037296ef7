"""A question's options from a file, for when they are many or have descriptions."""

from pathlib import Path
from typing import Any, TypeAlias

import msgspec

from specs.errors import UserError, flags_explained
from specs.files.tomlfile import read_toml
from specs.tables.tabular import read_rows
from specs.tables.text_file import TextFile

OptionsGiven: TypeAlias = list[str] | dict[str, Any]

_SUFFIXES = (".txt", ".json", ".toml", ".csv", ".tsv", ".xlsx", ".jsonl", ".parquet")
_NAME_COLUMNS = ("option", "label", "name", "class", "category")
_DESCRIPTION_COLUMNS = ("description", "meaning", "definition")


def options_given(typed: str | OptionsGiven | None, folder: Path) -> OptionsGiven | None:
    """A question needs two options, so one alone that is a file's name can only mean that file."""
    options = [typed] if isinstance(typed, str) else typed
    if not (isinstance(options, list) and len(options) == 1):
        return options
    path = folder / Path(options[0]).expanduser()
    if path.suffix.lower() not in _SUFFIXES:
        return options
    if not path.is_file():
        raise UserError(f"there is no file of options {path}")
    with flags_explained(lambda keyword: "which is for the cases, save the options as UTF-8 CSV"):
        return _read_options(path)


def _read_options(path: Path) -> OptionsGiven:
    if path.suffix.lower() == ".toml":
        return read_toml(path)
    if path.suffix.lower() == ".txt":
        return [line.strip() for line in TextFile.open(path, None).lines() if line.strip()]
    if path.suffix.lower() == ".json" and (found := _names_in_json(path)):
        return found
    return _in_table(path)


def _names_in_json(path: Path) -> OptionsGiven | None:
    """None for an array of objects, which is a table."""
    text = "".join(TextFile.open(path, None).lines())
    try:
        found: OptionsGiven = msgspec.json.decode(text, type=list[str] | dict[str, str | None])
    except msgspec.DecodeError:
        return None
    return found


def _in_table(path: Path) -> OptionsGiven:
    rows = read_rows(path, needed=[*_NAME_COLUMNS, *_DESCRIPTION_COLUMNS])
    names = next(filter(None, map(rows.find, _NAME_COLUMNS)), None)
    descriptions = next(filter(None, map(rows.find, _DESCRIPTION_COLUMNS)), None)
    if names is None:
        raise UserError(
            f"{path} has no column of options: give it a header with `option`, and `description` "
            "if it has those"
        )
    described: dict[str, Any] = {}
    for row in rows:
        name = str(row.values[names] or "").strip()
        if not name or name in described:
            problem = f"repeats {name!r}" if name else f"has no {names}"
            raise UserError(f"{path} row {row.number} {problem}: give each option one row")
        described[name] = (descriptions and row.values[descriptions]) or None
    return described if descriptions else list(described)
