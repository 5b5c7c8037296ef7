"""How an option is declared: once, as a field of a Struct, with a `Flag` beside its type.

    class GradeOptions(Options, frozen=True, kw_only=True):
        threads: Annotated[Count | None, Flag("Positions to solve at once.")] = None

    @takes_options
    def grade(run: StoredRun, *, options: GradeOptions) -> Grades: ...

Python callers write `grade(run, threads=2)`, and `runner.cli.flags.command` gives the
command its `--threads`. The field's type is the only check that either goes through.
"""

import inspect
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import wraps
from itertools import chain
from typing import Annotated, Any, TypeAlias, TypeVar, get_args, get_origin

import msgspec
from msgspec import inspect as kinds

from specs.errors import UserError, unknown
from specs.model import NonNegative
from specs.safeguards import as_one_command

Returned = TypeVar("Returned")
Group = TypeVar("Group", bound=msgspec.Struct)

Keywords: TypeAlias = dict[str, Any]
"""As `Annotated[Keywords, SomeStruct]`, those options of one or more Structs that were given."""
Fraction: TypeAlias = Annotated[float, msgspec.Meta(ge=0, le=1)]
OpenFraction: TypeAlias = Annotated[float, msgspec.Meta(gt=0, lt=1)]
Agreement: TypeAlias = Annotated[float, msgspec.Meta(ge=0.5, lt=1)]
Count: TypeAlias = Annotated[int, msgspec.Meta(ge=1)]
Seed: TypeAlias = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
Port: TypeAlias = Annotated[int, msgspec.Meta(ge=0, le=65_535)]
Seconds: TypeAlias = Annotated[float, msgspec.Meta(gt=0, le=86_400)]
Names: TypeAlias = str | list[str]
PathName: TypeAlias = str | os.PathLike[str]

_REQUIRED = inspect.Parameter.empty


class Options(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The base of a group of options. Any other Struct can hold options too."""


@dataclass(frozen=True)
class Flag:
    """What the command line says of an option. A field that has none is not an option."""

    help: str
    metavar: str | None = None
    """For a dict, `KEY=VALUE`. With `[KEY=]VALUE`, a value alone has the empty key."""
    _: KW_ONLY
    default: str | None = None
    """The default in words, where the field's own default does not say it."""
    spelt: str | None = None
    """The flag, where it is not the field's name, as in `--output -o`."""
    alone: str | None = None
    """The option that takes a value with no key, in place of the empty key."""
    from_typed: Callable[[Any], object] | None = None
    """Turns what was typed into what Python would have given."""


PYTHON_ONLY = Flag("")
"""Marks a keyword that has no flag."""

# The options that several commands share.
STORE_FLAG = Flag("The store's folder.", "DIRECTORY", default="RUNNER_STORE, else results")
StoreFolder: TypeAlias = Annotated[str | None, STORE_FLAG]
OneStudy: TypeAlias = Annotated[str | None, Flag("One study of the run.", "NAME")]
RunName: TypeAlias = Annotated[
    str | None, Flag("Name the run. The same command with the same name resumes it.", "NAME")
]
NewRun: TypeAlias = Annotated[str | None, Flag("The new run's name.", "NAME", default="generated")]
SomeRuns: TypeAlias = Annotated[
    str | list[str] | None, Flag("Only this run. Repeatable.", "NAME", spelt="--run")
]
JUnitFile: TypeAlias = Annotated[
    str | None, Flag("Also write the checks as JUnit XML, for CI.", "FILE")
]
Encoding: TypeAlias = Annotated[str | None, Flag("The file's encoding, if not detected.", "NAME")]
Sheet: TypeAlias = Annotated[str | None, Flag("The workbook's sheet, if not detected.", "NAME")]
ModelsFile: TypeAlias = Annotated[
    str | None, Flag("Models to add or override.", "FILE", default="models.toml")
]
MonthlyCases: TypeAlias = Annotated[
    Annotated[int, msgspec.Meta(ge=1, le=10**15)] | None,
    Flag("Your cases a month, to price the saving."),
]
RequestsAMinute: TypeAlias = Annotated[
    NonNegative | None, Flag("Requests a minute per model. 0 lifts token limits too.")
]
TokensAMinute: TypeAlias = Annotated[NonNegative | None, Flag("Input tokens a minute per model.")]
TimeScale: TypeAlias = Annotated[
    float,
    msgspec.Meta(gt=0, le=1e6),
    Flag("How many times faster than real the simulator runs."),
]
FaultShare: TypeAlias = Annotated[Fraction, Flag("The share of simulated attempts that fail.")]


@dataclass(frozen=True)
class Option:
    name: str
    annotation: Any
    default: Any
    flag: Flag

    @property
    def is_required(self) -> bool:
        return self.default is _REQUIRED


def takes_options(function: Callable[..., Returned]) -> Callable[..., Returned]:
    """Replace each parameter that is a Struct by that Struct's options, as checked keywords.

    None means that an option was not given. A keyword of the function's own is checked if it has
    a `Flag`. With none it is passed as it comes, even where a Struct has a field of that name: so
    a data frame can stand for a file.
    """
    signature = inspect.signature(function)
    groups = _groups(signature)
    own = {name: each for name, each in signature.parameters.items() if name not in groups}
    unchecked = {
        name
        for name, each in own.items()
        if each.kind is not each.KEYWORD_ONLY or not _flag_in(each.annotation)
    }
    options = {each.name: each for each in options_of(function) if each.name not in unchecked}
    members = {name: [*chain(*map(names_in, shapes))] for name, shapes in groups.items()}

    @wraps(function)
    def with_keywords(*arguments: object, **keywords: object) -> Returned:
        passed = {name: keywords.pop(name) for name in unchecked & keywords.keys()}
        values = _checked_keywords(keywords, options, others=unchecked)
        passed |= {name: values[name] for name in own.keys() & values.keys()}
        for name, (shape, *_) in groups.items():
            given = {key: values[key] for key in members[name] if key in values}
            is_whole = signature.parameters[name].annotation is shape
            passed[name] = shape(**given) if is_whole else given
        with as_one_command():
            return function(*arguments, **passed)

    as_keywords = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option.default)
        for name, option in options.items()
        if name not in own
    ]
    # For help(), and for completion in a notebook.
    vars(with_keywords)["__signature__"] = signature.replace(
        parameters=[*own.values(), *as_keywords]
    )
    return with_keywords


def options_of(function: Callable[..., object]) -> list[Option]:
    """The options of its Structs, and any parameter that has a `Flag` of its own."""
    signature = inspect.signature(inspect.unwrap(function))
    groups, options = _groups(signature), list[Option]()
    for name, parameter in signature.parameters.items():
        if name in groups:
            options += chain(*map(options_in, groups[name]))
        elif flag := _flag_in(parameter.annotation):
            options.append(Option(name, _as_typed(parameter.annotation), parameter.default, flag))
    first_of_each: dict[str, Option] = {}
    for option in options:
        first_of_each.setdefault(option.name, option)
    return list(first_of_each.values())


def options_in(shape: type[msgspec.Struct]) -> Iterator[Option]:
    for field in msgspec.structs.fields(shape):
        if flag := _flag_in(field.type):
            default = _REQUIRED if field.required else field.default
            yield Option(
                field.name, field.type, None if default is msgspec.NODEFAULT else default, flag
            )


def names_in(shape: type[msgspec.Struct]) -> list[str]:
    return [option.name for option in options_in(shape)]


def changed(options: msgspec.Struct) -> Keywords:
    """The options that are not at their defaults."""
    usual, values = type(options)(), msgspec.structs.asdict(options)
    return {name: value for name, value in values.items() if value != getattr(usual, name)}


def picked(shape: type[Group], keywords: Mapping[str, Any]) -> Group:
    """A group, from keywords that are already checked, and that may hold other groups' too."""
    return shape(**{name: keywords[name] for name in names_in(shape) if name in keywords})


def paths_as_text(sources: Mapping[str, object]) -> dict[str, Any]:
    """The sources that are given: each a path, or something in memory that stands for a file."""
    return {
        name: os.fspath(source) if isinstance(source, os.PathLike) else source
        for name, source in sources.items()
        if source is not None
    }


def checked(value: object, annotation: Any, called: str) -> Any:
    """The value as a job file would hold it, or an error that says what `called` takes."""
    try:
        return msgspec.convert(_plain(value), annotation)
    except (msgspec.ValidationError, OverflowError):
        kind = kinds.type_info(annotation)
        raise UserError(f"{called} must be {in_words(kind)}, not {value!r:.80}") from None


def in_words(kind: kinds.Type) -> str:
    match kind:
        case kinds.UnionType(types=members):
            return ", or ".join(in_words(each) for each in members if each != kinds.NoneType())
        case kinds.IntType():
            return f"a whole number{range_in_words(kind)}"
        case kinds.FloatType():
            return f"a number{range_in_words(kind)}"
        case kinds.LiteralType(values=values):
            return f"one of {', '.join(map(str, values))}"
        case kinds.ListType(item_type=item):
            return f"a list in which each is {in_words(item)}"
        case kinds.DictType(value_type=value):
            return f"a dict in which each value is {in_words(value)}"
        case kinds.BoolType():
            return "True or False"
        case kinds.StrType():
            return "text"
    return "anything"


def range_in_words(kind: kinds.IntType | kinds.FloatType, *, percent: bool = False) -> str:
    def written(number: float) -> str:
        if percent:
            return f"{number * 100:.12g}%"
        return f"{number:,}" if isinstance(number, int) else f"{number:,.12g}"

    if kind.ge is not None and kind.le is not None:
        return f" from {written(kind.ge)} to {written(kind.le)}"
    ends = {"of at least": kind.ge, "above": kind.gt, "at most": kind.le, "below": kind.lt}
    return " and".join(f" {word} {written(end)}" for word, end in ends.items() if end is not None)


def _checked_keywords(
    keywords: Mapping[str, object], options: Mapping[str, Option], *, others: Iterable[str]
) -> Keywords:
    for name in keywords:
        if name not in options:
            raise unknown("key", name, [*options, *sorted(others)])
    for name, option in options.items():
        if option.is_required and keywords.get(name) is None:
            raise UserError(f"give {name}: {option.flag.help}")
    return {
        name: checked(value, options[name].annotation, name)
        for name, value in keywords.items()
        if value is not None
    }


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):  # from NumPy or pandas
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        raise OverflowError
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)  # So 1e6 is a whole number too.
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return [_plain(each) for each in value]
    return value


def _groups(signature: inspect.Signature) -> dict[str, list[type[msgspec.Struct]]]:
    """The Structs of each parameter that has any."""
    groups: dict[str, list[type[msgspec.Struct]]] = {}
    for name, parameter in signature.parameters.items():
        for shape in (parameter.annotation, *_notes(parameter.annotation)):
            if isinstance(shape, msgspec.StructMeta) and issubclass(shape, msgspec.Struct):
                groups.setdefault(name, []).append(shape)
    return groups


def _as_typed(annotation: Any) -> Any:
    """What only Python can give, such as a path or a data frame, is text on the command line."""
    try:
        kinds.type_info(annotation)
    except TypeError:
        return str
    return annotation


def _flag_in(annotation: Any) -> Flag | None:
    """The last `Flag`, so that a shared option can be given other words."""
    return next((each for each in reversed(_notes(annotation)) if isinstance(each, Flag)), None)


def _notes(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation)[1:] if get_origin(annotation) is Annotated else ()
