"""Explaining a user's `db.py` or `policy.py` that Python finds before our package of that name."""

from importlib.util import find_spec
from pathlib import Path

_PACKAGES = ("db", "games", "policy", "specs")
_ROOT = Path(__file__).resolve().parent.parent


def refuse_clashes() -> None:
    """This raises ImportError, since our own errors are in a package that may be the hidden one."""
    for name in _PACKAGES:
        spec = find_spec(name)
        if spec is None or spec.origin is None:
            continue
        found = Path(spec.origin).resolve()
        if found != (_ROOT / name / "__init__.py").resolve():
            theirs = found.parent if found.stem == "__init__" else found
            raise ImportError(
                f"{theirs} hides decision-runner's own package {name!r}: "
                f"rename it, for example to my_{theirs.name}, and restart Python"
            )
