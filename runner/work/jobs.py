"""Job files: matches and studies that run together, sharing each model's limits."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from db.store import Store
from runner.bundled import JOBS
from runner.providers.catalog import Catalog
from runner.runs.names import StoredWork
from runner.runs.run import Work
from runner.work.othello.matches import with_distinct_names
from specs.errors import UserError, unknown
from specs.files.tomlfile import read_toml

ON_COMMAND_LINE = {"store", "format", "dry_run", "retry_errors"}


@dataclass(frozen=True, slots=True)
class Job:
    path: Path
    specs: list[StoredWork]
    settings: dict[str, Any]
    run: str | None

    @classmethod
    def read(cls, name: str) -> "Job":
        path = _find(name)
        tables = read_toml(path)
        settings, run = tables.pop("settings", {}), tables.pop("run", None)
        if not isinstance(settings, dict) or not isinstance(run, str | None):
            raise UserError(f"{path}: `run` must be text, and `[settings]` a table")
        settings = {key.replace("-", "_"): value for key, value in settings.items()}
        if misplaced := settings.keys() & ON_COMMAND_LINE:
            option = min(misplaced).replace("_", "-")
            raise UserError(f"{path}: give --{option} on the command line, not in [settings]")
        if "run" in settings:
            raise UserError(f"{path}: put `run` at the top of the file, above [settings]")
        specs = []
        for key, found in tables.items():
            if key not in KINDS:
                raise UserError(f"{path}: {unknown('key', key, [*KINDS, 'settings', 'run'])}")
            entries = [found] if isinstance(found, dict) else found
            if not isinstance(entries, list) or not all(isinstance(each, dict) for each in entries):
                raise UserError(f"{path}: write each {key} as a [[{key}]] table")
            specs += [StoredWork(key, entry) for entry in entries]
        if not specs:
            raise UserError(f"{path} has nothing to run: add a [[match]] or [[study]] table")
        if isinstance(models_file := settings.get("models_file"), str):
            settings["models_file"] = str((path.parent / models_file).resolve())
        return cls(path, specs, settings, run)

    def works(self, catalog: Catalog, store_path: Path | None, *, games: int | None) -> list[Work]:
        try:
            return load_works(
                self.specs, self.path.parent.resolve(), catalog, store_path, games=games
            )
        except UserError as error:
            raise UserError(f"{self.path.name}: {error}") from error


def load_works(
    specs: list[StoredWork],
    folder: Path,
    catalog: Catalog,
    store_path: Path | None,
    *,
    games: int | None,
    was_run: bool = False,
) -> list[Work]:
    """`games`, if given, replaces the length of every match."""
    works: list[Work] = []
    for each in specs:
        spec = dict(each.spec)
        if each.kind == "match" and games:
            spec["games"] = games
        if each.kind == "positions" and "run" in spec:
            spec["store"] = str(Store(store_path, create=False).folder)
        works += _load_kind(each.kind, spec, folder, catalog, was_run=was_run)
    return with_distinct_names(works)


def _find(name: str) -> Path:
    bundled = {path.stem: path for path in sorted(JOBS.glob("*.toml"))}
    if Path(name).is_file():
        return Path(name)
    if name in bundled:
        return bundled[name]
    raise UserError(f"no job file {name!r}: give a TOML file, or one of {', '.join(bundled)}")


KINDS = ("match", "study", "positions", "apply")
"""The stored names of the kinds of work. Each is imported on use, for a quick start."""


def _load_kind(
    kind: str, spec: dict[str, Any], folder: Path, catalog: Catalog, *, was_run: bool
) -> Sequence[Work]:
    """Validate a job file's table, or a stored `spec()`. Paths are relative to `folder`."""
    if kind == "match":
        from runner.work.othello import matches

        return matches.load(spec, folder, catalog)
    if kind == "study":
        from runner.work import study

        return study.load(spec, folder, catalog, was_run=was_run)
    if kind == "positions":
        from runner.work.othello import positions

        return positions.load(spec, folder, catalog)
    if kind == "apply":
        from runner.work import apply

        return apply.load(spec, folder, catalog)
    raise unknown("kind of work", kind, KINDS)
