"""Importing the heavy libraries that are installed only as extras."""

import os
import subprocess
from importlib import import_module, invalidate_caches
from typing import Any

from specs.errors import UserError


def require(module: str, extra: str) -> Any:
    """Import `module`, or say how to install the extra that brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        installer = os.environ.pop("RUNNER_INSTALLER", None)  # `scripts/run` names one.
        if installer and subprocess.call([installer, extra]) == 0:
            invalidate_caches()
            found = require(module, extra)
            os.environ["RUNNER_INSTALLER"] = installer
            return found
        raise UserError(
            f"this needs the {extra!r} extra ({error.name} is not installed): "
            f'run pip install ".[{extra}]" in your clone of decision-runner'
        ) from None
