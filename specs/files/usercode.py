"""Loading the Python files that users keep beside a study or a job.

Their folder becomes a package of its own and never goes on `sys.path`, because users have files
named `db.py` and `policy.py` too.
"""

import ast
import hashlib
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, spec_from_loader
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Any, TypeAlias

from specs.errors import UserError, unknown
from specs.files.imports import OUR_PACKAGES, OUR_ROOT
from specs.safeguards import read_input

_IN_MODULE = re.compile(r"[^\W\d]\w*(\.\w+)*:[^\W\d]\w*")


@dataclass(frozen=True)
class UserFunction:
    """A user's function. It carries its source, so a pickled copy needs no shared disk."""

    file: str
    name: str
    folder: Path
    sources: Mapping[str, bytes] = field(repr=False)
    """The file and all that it reaches by relative import, by path within the folder."""
    code_hash: str

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.load()(*arguments, **keywords)

    def load(self) -> Callable[..., Any]:
        """The function itself. Its file runs once in each process."""
        return _function_of(self.module(), self.name, self.file)

    def module(self) -> ModuleType:
        """The module that defines the function."""
        # The name follows the code, so a notebook that edits a file gets the new version.
        place = hashlib.sha256(bytes(self.folder)).hexdigest()
        package = f"_user_{place[:8]}_{self.code_hash[:12]}"
        if package not in _FINDER.packages:
            _FINDER.packages[package] = self
            if _FINDER not in sys.meta_path:
                sys.meta_path.insert(0, _FINDER)
        try:
            return import_module(f"{package}.{self.file.removesuffix('.py').replace('/', '.')}")
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            own = [f for f in frames if Path(f.filename).is_relative_to(self.folder)]
            own = [f for f in own if self._within(f.filename) in self.sources]
            where = f"{self._within(own[-1].filename)} line {own[-1].lineno}" if own else self.file
            cause = " ".join(f"{type(error).__name__}: {error}".replace(package, "").split())
            raise UserError(f"{where} failed while loading: {cause}") from error

    def _within(self, filename: str) -> str:
        return Path(filename).relative_to(self.folder).as_posix()


@dataclass(frozen=True)
class InstalledFunction:
    """A function of a package that Python can import, as every worker must too."""

    module: str
    name: str
    code_hash: str

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.load()(*arguments, **keywords)

    def load(self) -> Callable[..., Any]:
        return _function_of(import_module(self.module), self.name, self.module)


LoadedFunction: TypeAlias = UserFunction | InstalledFunction


def is_reference(text: str) -> bool:
    """Whether it reads as `FILE.py:name` or `package.module:name`."""
    return bool(re.fullmatch(r".+\.py:\w+", text.strip()) or _IN_MODULE.fullmatch(text.strip()))


def load_callable(reference: str, folder: Path) -> LoadedFunction:
    """Load either form. A module that is not installed is looked for in `folder`."""
    module, _, name = reference.strip().rpartition(":")
    if module.endswith(".py") or not _IN_MODULE.fullmatch(reference.strip()):
        return load_function(reference, folder)
    if file := _file_of_module(module, folder):
        return load_function(f"{file}:{name}", folder)
    try:
        imported = import_module(module)
    except (Exception, SystemExit) as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise UserError(f"cannot load {reference!r}: {cause}") from error
    defining = inspect.getmodule(_function_of(imported, name, module))
    files = {
        each.__name__: getattr(each, "__file__", None) for each in (imported, defining) if each
    }
    sources = {key: read_input(Path(file)) for key, file in files.items() if file}
    return InstalledFunction(module, name, _hash(sources))


def _file_of_module(module: str, folder: Path) -> str | None:
    """Its path within `folder`, unless Python has a package of that name."""
    top, path = module.partition(".")[0], module.replace(".", "/")
    if top in sys.modules or find_spec(top):
        return None
    files = (f"{path}.py", f"{path}/__init__.py")
    return next((file for file in files if (folder / file).is_file()), None)


def _function_of(module: ModuleType, name: str, where: str) -> Callable[..., Any]:
    function: Callable[..., Any] | None = getattr(module, name, None)
    if function is None:
        defined = [
            key
            for key, value in vars(module).items()
            if callable(value) and getattr(value, "__module__", "") == module.__name__
        ]
        raise UserError(f"{where}: {unknown('function', name, defined)}")
    if not callable(function):
        raise UserError(f"{where}: {name!r} is not a function")
    return function


def load_function(reference: str, folder: Path) -> UserFunction:
    """Load `file.py:name` from `folder`. Faults in the file are reported now, not in the run."""
    file, _, name = reference.strip().rpartition(":")
    if not file.endswith(".py") or not name.isidentifier():
        raise UserError(f"{reference!r} does not name a function: write it as file.py:function")
    path, folder = (folder / file).resolve(), folder.resolve()
    if not path.is_file():
        raise UserError(f"cannot load {reference!r}: there is no file {path}")
    if "." in path.stem:
        raise UserError(f"cannot load {reference!r}: rename {path.name} to have no other dot")
    if not path.is_relative_to(folder):
        folder = path.parent
    sources = _sources(folder, [path])
    relative = path.relative_to(folder).as_posix()
    function = UserFunction(relative, name, folder, sources=sources, code_hash=_hash(sources))
    function.load()
    return function


def code_hash(path: Path) -> str:
    """The hash of a Python file, or a folder's, and of all that they import relatively."""
    if path.is_dir():
        return _hash(_sources(path, sorted(path.glob("*.py"))))
    return _hash(_sources(path.parent, [path]))


def _hash(sources: Mapping[str, bytes]) -> str:
    digest = hashlib.sha256()
    for name, source in sorted(sources.items()):
        digest.update(b"%s\0%s\0" % (name.encode(), source))
    return digest.hexdigest()


def _sources(folder: Path, files: Sequence[Path]) -> dict[str, bytes]:
    sources: dict[str, bytes] = {}
    waiting = [path.relative_to(folder).as_posix() for path in files]
    while waiting:
        name = waiting.pop()
        if name in sources or not (folder / name).is_file():
            continue
        sources[name] = read_input(folder / name)
        try:
            tree = ast.parse(sources[name], name)
        except SyntaxError as error:
            raise UserError(f"{name} line {error.lineno or 1}: {error.msg}") from None
        waiting += [str(parent / "__init__.py") for parent in PurePosixPath(name).parents]
        waiting += _imported_files(tree, name, folder)
    return sources


def _imported_files(tree: ast.AST, file: str, folder: Path) -> Iterator[str]:
    """Every file that the relative imports of `file` could mean."""
    parents = PurePosixPath(file).parents
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                _refuse_absolute_sibling(alias.name, f"{file} line {node.lineno}", folder)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            _refuse_absolute_sibling(node.module or "", f"{file} line {node.lineno}", folder)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(parents):
            base = parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for module in (base, *(base / alias.name for alias in node.names)):
                yield from (f"{module}.py", str(module / "__init__.py"))


def _refuse_absolute_sibling(module: str, where: str, folder: Path) -> None:
    top = module.partition(".")[0]
    sibling = folder / f"{top}.py"
    if not sibling.is_file():
        sibling = folder / top
        if folder.resolve() == OUR_ROOT or not any(sibling.glob("*.py")):
            return
    fix = f"write `from . import {top}` or `from .{module} import ...`"
    if top in OUR_PACKAGES:
        raise UserError(
            f"{where}: {top!r} is a package of decision-runner, not your {sibling}: {fix}"
        )
    if top not in sys.modules and find_spec(top) is None:
        raise UserError(f"{where}: your {sibling} is reached by relative import: {fix}")


class _CarriedSource(SourceLoader):
    def __init__(self, path: Path, source: bytes) -> None:
        self.path, self.source = path, source

    def get_filename(self, fullname: str) -> str:
        return str(self.path)

    def get_data(self, path: str) -> bytes:
        return self.source


class _Finder(MetaPathFinder):
    """Finds the modules of users' packages in the sources that their functions carry."""

    def __init__(self) -> None:
        self.packages: dict[str, UserFunction] = {}

    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, *parts = fullname.split(".")
        if (owner := self.packages.get(package)) is None:
            return None
        inside = "".join(f"{part}/" for part in parts)
        if any(name.startswith(inside) for name in owner.sources):
            file = f"{inside}__init__.py"
        elif (file := "/".join(parts) + ".py") not in owner.sources:
            return None
        loader = _CarriedSource(owner.folder / file, owner.sources.get(file, b""))
        return spec_from_loader(fullname, loader)


_FINDER = _Finder()
