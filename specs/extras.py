"""Importing the heavy libraries that are installed only as extras."""

from importlib import import_module
from typing import Any

from specs.errors import UserError


def require(module: str, extra: str) -> Any:
    """Import `module`, or say how to install the extra that brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(
            f"this needs the {extra!r} extra ({error.name} is not installed): "
            f'run pip install ".[{extra}]" in your clone of decision-runner'
        ) from None
