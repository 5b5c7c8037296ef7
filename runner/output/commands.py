"""Commands for the user to type next."""

import os
import shlex
from pathlib import Path


def command_line(*arguments: str, store: Path | None = None) -> str:
    words = [os.environ.get("RUNNER_COMMAND", "runner"), *arguments, *store_flags(store)]
    return shlex.join(words)


def store_flags(store: Path | None) -> list[str]:
    """None are needed for the usual store."""
    usual = Path(os.environ.get("RUNNER_STORE") or "results").resolve()
    return ["--store", str(store)] if store and store != usual else []
