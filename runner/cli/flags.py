"""A command's flags, made from the options of the function that it calls."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, wraps
from typing import Any, TypeAlias

import click
from msgspec import inspect as kinds

from runner.output.tables import FORMATS
from specs.errors import UserError
from specs.options import (
    PYTHON_ONLY,
    STORE_FLAG,
    Option,
    checked,
    in_words,
    options_of,
    range_in_words,
)

Body: TypeAlias = Callable[..., int | None]
"""What a command does. It returns the exit status, where None is 0."""
Decorator: TypeAlias = Callable[[Body], Body]
FunctionOf: TypeAlias = Callable[[], Callable[..., object]]
"""A lambda that gives a function of the API, so that only the command in use imports its own."""
Declaration: TypeAlias = Callable[[Body], Callable[[], click.Command]]


def command(*functions: FunctionOf, first: Sequence[str] = (), **settings: Any) -> Declaration:
    """Declare a command with the flags of these functions. Calling what it gives builds it.

    The body gets the flags that were typed, as keywords. The help lists those in `first` first.
    """

    def build(body: Body) -> click.Command:
        options = [
            option
            for function in functions
            for option in options_of(function())
            if option.flag is not PYTHON_ONLY
        ]

        @wraps(body)
        def with_those_typed(**values: Any) -> int:
            for option in options:
                if values[option.name] is None:
                    del values[option.name]
                elif option.flag.alone and "" in values[option.name]:
                    values[option.flag.alone] = values[option.name].pop("")
                elif option.flag.from_typed:
                    values[option.name] = option.flag.from_typed(values[option.name])
            return body(**values) or 0

        for option in reversed(options):
            flag_for(option)(with_those_typed)
        built: click.Command = click.command(**settings)(with_those_typed)
        places: dict[str | None, int] = {name: place for place, name in enumerate(first)}
        built.params.sort(key=lambda each: places.get(each.name, len(first)))
        return built

    return lambda body: cache(lambda: build(body))


def flag_for(option: Option) -> Decorator:
    flag = option.flag
    spellings = (flag.spelt or f"--{option.name.replace('_', '-')}").split()
    members = _members(kinds.type_info(option.annotation))
    described = f"{flag.help}  [default: {shown}]" if (shown := _default(option)) else flag.help
    if members == [kinds.BoolType()]:
        return _switch(option, spellings, described)
    is_keyed = "=" in (flag.metavar or "") and isinstance(members[-1], kinds.DictType)
    is_list = _takes_a_list(kinds.type_info(option.annotation))
    kind = _one_value(members[-1] if is_keyed else members[0])

    def read(context: click.Context, parameter: click.Parameter, typed: Any) -> Any:
        if not typed:
            return None
        if is_keyed:
            return _by_key(typed, option, spellings[0], kind)
        values = [_value(text, kind) for text in typed]
        for value in values:
            _check([value] if is_list else value, option, spellings[0], kind, value)
        return values if is_list else only_one(spellings[0], values)

    choices = kind.values if isinstance(kind, kinds.LiteralType) and not is_keyed else None
    return click.option(
        *spellings,
        option.name,
        type=click.Choice(choices, case_sensitive=False) if choices else str,
        metavar=None if choices else flag.metavar or _metavar(kind),
        multiple=True,
        required=option.is_required,
        callback=read,
        help=described,
    )


def only_one(spelt: str, values: Sequence[Any]) -> Any:
    """Click would keep the last of a repeated flag, and say nothing."""
    if others := [each for each in values if each != values[0]]:
        raise UserError(f"{spelt} is given twice, as {values[0]} and {others[0]}: keep one")
    return values[0] if values else None


def _switch(option: Option, spellings: list[str], described: str) -> Decorator:
    if spellings[0].startswith("--no-"):
        return click.option(*spellings, option.name, flag_value=False, default=None, help=described)
    if option.default is False:
        return click.option(*spellings, option.name, is_flag=True, default=None, help=described)
    on, off = spellings[0], f"--no-{spellings[0].removeprefix('--')}"

    def read(context: click.Context, parameter: click.Parameter, typed: Any) -> Any:
        if len(set(typed)) > 1:
            raise UserError(f"give {on} or {off}, not both")
        return typed[0] if typed else None

    return click.option(
        f"{on}/{off}", option.name, multiple=True, default=(), callback=read, help=described
    )


def _by_key(typed: Sequence[str], option: Option, spelt: str, kind: kinds.Type) -> dict[str, Any]:
    form = option.flag.metavar or ""
    needs_key = not form.startswith("[")
    by_key = _members(kinds.type_info(option.annotation))[-1]
    adds_up = isinstance(by_key, kinds.DictType) and _takes_a_list(by_key.value_type)
    values: dict[str, Any] = {}
    for text in typed:
        # The side that is the user's own name may hold the sign too.
        names_the_value = needs_key and isinstance(kind, kinds.StrType)
        key, sign, written = text.partition("=") if names_the_value else text.rpartition("=")
        key, value = key.strip(), _value(written.strip(), kind)
        if needs_key and not (key and sign):
            raise UserError(f"cannot read {spelt} {text}: write {form}")
        _check({key: value}, option, f"{spelt} {text}: the value", kind, value)
        if adds_up:
            values.setdefault(key, []).append(value)
        elif values.setdefault(key, value) != value:
            whose = f" for {key}" if key else ""
            raise UserError(
                f"{spelt} is given twice{whose}, as {values[key]} and {value}: keep one"
            )
    return values


def _value(text: str, kind: kinds.Type) -> Any:
    """Text that is no number stays text, for the check to refuse."""
    with suppress(ValueError):
        if isinstance(kind, kinds.IntType):
            return int(text)
        if _is_share(kind) and text.strip().endswith("%"):
            return round(float(text.strip().removesuffix("%")) / 100, 15)
        if isinstance(kind, kinds.FloatType):
            return float(text)
    return text


def _check(whole: object, option: Option, called: str, kind: kinds.Type, value: object) -> None:
    try:
        checked(whole, option.annotation, called)
    except UserError:
        shown = f"{value:.12g}" if isinstance(value, float) else repr(value)
        if isinstance(kind, kinds.FloatType) and _is_share(kind):
            ends = f"{range_in_words(kind)}, or{range_in_words(kind, percent=True)}"
            raise UserError(f"{called} is {shown:.80}, which is not a share{ends}") from None
        raise UserError(f"{called} must be {in_words(kind)}, not {shown:.80}") from None


def _members(kind: kinds.Type) -> list[kinds.Type]:
    members = kind.types if isinstance(kind, kinds.UnionType) else (kind,)
    return [each for each in members if each != kinds.NoneType()]


def _takes_a_list(kind: kinds.Type) -> bool:
    return any(isinstance(each, kinds.ListType) for each in _members(kind))


def _one_value(kind: kinds.Type) -> kinds.Type:
    if isinstance(kind, kinds.ListType):
        return _one_value(_members(kind.item_type)[0])
    if isinstance(kind, kinds.DictType):
        return _one_value(_members(kind.value_type)[0])
    return kind


def _is_share(kind: kinds.Type) -> bool:
    return isinstance(kind, kinds.FloatType) and 0 < (kind.le or kind.lt or 0) <= 1


def _metavar(kind: kinds.Type) -> str:
    if isinstance(kind, kinds.StrType):
        return "TEXT"
    return "SHARE" if _is_share(kind) else "N"


def _default(option: Option) -> str | None:
    default = option.default
    if option.flag.default or option.is_required or not default or default is True:
        return option.flag.default
    return f"{default:g}" if isinstance(default, float) else str(default)


store_option = flag_for(Option("store_path", str, None, replace(STORE_FLAG, spelt="--store")))
format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(FORMATS, case_sensitive=False),
    multiple=True,
    callback=lambda context, parameter, typed: only_one("--format", typed) or "table",
    help="How rows are printed.  [default: table]",
)
