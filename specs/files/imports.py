"""What a user's code imports by absolute name: more code of their own, and installed packages."""

import ast
import hashlib
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec, resolve_name
from pathlib import Path

OUR_ROOT = Path(__file__).resolve().parents[2]
OUR_PACKAGES = ("db", "games", "policy", "specs")
"""The packages beside `runner`, whose names users have too."""
_INSTALLED = ("site-packages", "dist-packages")


@dataclass(frozen=True, slots=True)
class Imports:
    own: dict[str, str]
    """A hash of each module that is neither Python's, ours nor an installed package's."""
    packages: frozenset[str]
    """The top names of the installed ones."""


def imports_of(sources: Iterable[bytes], *, modules: Iterable[str] = ()) -> Imports:
    """Follows `import` statements without running any. `modules` are followed too."""
    own: dict[str, str] = {}
    packages: set[str] = set()
    waiting = [*modules, *(name for source in sources for name in _named(source, None))]
    seen: set[str] = set()
    while waiting:
        name = waiting.pop()
        if name in seen:
            continue
        seen.add(name)
        parent, top = name.rpartition(".")[0], name.partition(".")[0]
        waiting += [parent] if parent else []
        path = None if top in sys.stdlib_module_names else _file_of(name)
        if path is None or (top in ("runner", *OUR_PACKAGES) and path.is_relative_to(OUR_ROOT)):
            continue
        if _is_installed(path):
            packages.add(top)
            continue
        source = path.read_bytes().replace(b"\r\n", b"\n")
        own[name] = hashlib.sha256(source).hexdigest()[:16]
        if path.suffix == ".py":
            waiting += _named(source, name if path.name == "__init__.py" else parent)
    return Imports(dict(sorted(own.items())), frozenset(packages))


def _named(source: bytes, package: str | None) -> Iterator[str]:
    """Every module that the statements could mean. With no `package`, relative ones are skipped."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            with suppress(ImportError):
                base = resolve_name("." * node.level + (node.module or ""), package)
                yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def _file_of(name: str) -> Path | None:
    """Asking for a module inside a package would run the package."""
    top, *inside = name.split(".")
    try:
        spec = find_spec(top)
    except (ImportError, ValueError):
        return None
    if spec is None:
        return None
    places = [Path(spec.origin)] if spec.origin and not inside else []
    for folder in spec.submodule_search_locations or () if inside else ():
        base = Path(folder).joinpath(*inside)
        places += [base / "__init__.py", base.with_suffix(".py")]
    return next((path.resolve() for path in places if path.is_file()), None)


def _is_installed(path: Path) -> bool:
    standard = Path(sysconfig.get_path("stdlib")).resolve()
    return any(part in _INSTALLED for part in path.parts) or path.is_relative_to(standard)
