"""Reading users' TOML files, with one-line errors that name the line or the key."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec

from specs.errors import UserError, unknown
from specs.safeguards import note_input

T = TypeVar("T")

MAX_TOML_BYTES = 4 * 2**20


class FileTable(
    msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True
):
    """A table in one of our files. Hashes leave out defaults, so a new key breaks no lock."""


def read_toml(path: Path) -> dict[str, Any]:
    """The tables of a TOML file, which may have a byte-order mark and any line endings."""
    note_input(path)
    try:
        if path.stat().st_size > MAX_TOML_BYTES:
            raise UserError(f"{path} is over {MAX_TOML_BYTES >> 20} MB, the limit for a TOML file")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8, which TOML requires: save it as UTF-8") from None
    except ValueError as error:
        raise UserError(f"{path} is not valid TOML: {error}") from None
    except RecursionError:
        raise UserError(f"{path} is nested too deeply: flatten its arrays and tables") from None


def convert(data: Any, struct_type: type[T], where: str) -> T:
    """Validate `data` as `struct_type`. `where` starts the error, and is usually the file."""
    try:
        return msgspec.convert(data, struct_type)
    except msgspec.ValidationError as error:
        raise UserError(f"{where}: {_explain(data, struct_type, '', error)}") from None


def _explain(data: Any, expected: Any, key: str, error: msgspec.ValidationError) -> str:
    """Descend to the value at fault, since msgspec's paths leave out the keys of mappings."""
    expected = _bare(expected)
    place = f"{key}: " if key else ""
    if _is_struct(expected) and isinstance(data, dict):
        config = expected.__struct_config__
        names = [field.encode_name for field in msgspec.structs.fields(expected)]
        stray = [name for name in data if name not in names and name != config.tag_field]
        if stray and config.forbid_unknown_fields:
            return f"{place}{unknown('key', str(stray[0]), names)}"
    for part, part_type, suffix in _parts(data, expected):
        try:
            msgspec.convert(part, part_type)
        except msgspec.ValidationError as inner:
            return _explain(part, part_type, (key + suffix).lstrip("."), inner)
    if get_origin(expected) is Literal:
        return f"{place}{unknown('value', str(data), map(str, get_args(expected)))}"
    message = str(error).replace("Object missing required field", "missing the key")
    message = message.replace("`object", "`table").replace(" | null", "").replace("$.", "")
    return f"{place}{message[:1].lower()}{message[1:]}"


def _bare(expected: Any) -> Any:
    """The type without its constraints, and without the None that makes it optional."""
    if get_origin(expected) is Annotated:
        return _bare(get_args(expected)[0])
    if get_origin(expected) in (Union, UnionType):
        members = [member for member in get_args(expected) if member is not NoneType]
        if len(members) == 1:
            return _bare(members[0])
    return expected


def _is_struct(expected: Any) -> bool:
    return hasattr(expected, "__struct_config__")


def _parts(data: Any, expected: Any) -> Iterator[tuple[Any, Any, str]]:
    """Each value inside `data`, with its type and its part of the key."""
    arguments = [argument for argument in get_args(expected) if argument is not Ellipsis]
    if get_origin(expected) in (Union, UnionType):
        return
    if isinstance(data, dict) and _is_struct(expected):
        for field in msgspec.structs.fields(expected):
            if field.encode_name in data:
                yield data[field.encode_name], field.type, f".{field.encode_name}"
    elif isinstance(data, dict) and len(arguments) == 2 and get_origin(expected) is not Literal:
        for name, value in data.items():
            yield value, arguments[1], f".{name}"
    elif isinstance(data, list) and len(arguments) == 1 and get_origin(expected) is not Literal:
        for number, value in enumerate(data, 1):
            yield value, arguments[0], f" (entry {number})"
