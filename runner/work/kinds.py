"""Each kind of work by its stored name. A kind is imported on use, for a quick start."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from runner.runs.work import Work
from specs.errors import unknown
from specs.files.catalog import Catalog

KINDS = ("match", "study", "positions", "apply")


def load_kind(kind: str, spec: dict[str, Any], folder: Path, catalog: Catalog) -> Sequence[Work]:
    """Validate a job file's table, or a stored `spec()`. Paths are relative to `folder`."""
    if kind == "match":
        from runner.work.othello import matches

        return matches.load(spec, folder, catalog)
    if kind == "study":
        from runner.work import study

        return study.load(spec, folder, catalog)
    if kind == "positions":
        from runner.work.othello import positions

        return positions.load(spec, folder, catalog)
    if kind == "apply":
        from runner.work import apply

        return apply.load(spec, folder, catalog)
    raise unknown("kind of work", kind, KINDS)
