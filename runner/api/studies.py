"""`init_study` and `freeze`: a study's own files."""

import os
import shutil
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated

from runner.bundled import STARTER, bundled
from specs.errors import UserError, flags_explained, unknown
from specs.options import Flag, ModelsFile, PathName, takes_options
from specs.safeguards import writing_output


@takes_options
def init_study(
    name: PathName,
    *,
    source: Annotated[str | None, Flag("Copy this bundled study.", "STUDY", spelt="--from")] = None,
) -> Path:
    """Write a small working study, or a copy of the bundled `source`, in a new folder."""
    if source is not None and source not in bundled():
        raise unknown("bundled study", source, bundled())
    folder = Path(name)
    original = bundled()[source].parent if source else STARTER
    # A copy is made to be edited, so it starts unfrozen.
    left_out = shutil.ignore_patterns("__pycache__", "*.lock")
    with writing_output(folder):
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise UserError(f"{folder} already exists: choose another name")
        shutil.copytree(
            original, folder, ignore=left_out, copy_function=shutil.copyfile, dirs_exist_ok=True
        )
        if source:
            (folder / bundled()[source].name).replace(folder / "study.toml")
    return folder


@dataclass(frozen=True, kw_only=True)
class Freeze:
    study: str
    lock: Path
    frozen: bool
    """Whether the study now matches its lock."""
    written: bool
    """Whether this call wrote the lock."""
    earlier_at: datetime | None
    """When the lock that was there before this call was written."""
    changes: list[str]
    """The parts that differ from that lock."""
    test_cases: int
    limits: int
    unpinned: list[str]
    """Models whose version can still move."""
    upgrades: list[str]
    """Installed packages whose version is not the one at the freeze."""
    uncovered: list[str]
    """What a lock from an earlier release does not hold, and a new one would."""


@takes_options
def freeze(
    study: PathName,
    *,
    check: Annotated[bool, Flag("Write nothing. Exit 1 unless frozen and unchanged.")] = False,
    again: Annotated[bool, Flag("Replace a lock that the study no longer matches.")] = False,
    models_file: ModelsFile = None,
) -> Freeze:
    """Lock a study before its test split is opened. With `check`, write nothing."""
    from db.files import write_whole
    from runner.providers.catalog import load_catalog
    from runner.work.study import load_plan
    from specs.files.study import IN_PLACE_OF_FLAGS
    from specs.files.study_lock import lock_path, lock_text

    catalog = load_catalog(models_file)
    instead = IN_PLACE_OF_FLAGS | {"arms": "set default_arms in the study file"}
    with flags_explained(instead.get):
        plan = load_plan({"study": os.fspath(study)}, Path.cwd(), catalog)
    assert plan.study.path
    lock = lock_path(plan.study.path)
    name, now, earlier = plan.study.name, plan.frozen(), plan.lock
    changes = earlier.changes(now) if earlier else []
    uncovered = list(now.further) if earlier and earlier.further is None else []
    unchanged = earlier is not None and not changes and not (uncovered and again and not check)
    test_cases = sum(n for stratum, n in plan.cases.strata.items() if stratum.split == "test")
    writes = not (unchanged or check)
    if writes:
        if changes and not again:
            raise UserError(
                f"{name} is frozen, and these have changed since: {', '.join(changes)}. If its "
                "test split has been seen, replace those cases first; then add --again"
            )
        if not test_cases:
            raise UserError(
                f"{name} has no test split to lock: add [splits] or a cases.split column"
            )
        with writing_output(lock):
            write_whole(lock, lock_text(now, earlier).encode())
    models = [
        part.removeprefix("version of ") for part in now.parts if part.startswith("version of ")
    ]
    return Freeze(
        study=name,
        lock=lock,
        frozen=unchanged or writes,
        written=writes,
        earlier_at=earlier.frozen_at if earlier else None,
        changes=changes,
        test_cases=test_cases,
        limits=len(plan.spec.limits),
        unpinned=[model for model in models if not catalog.get(model).pinned],
        upgrades=earlier.upgrades() if earlier and not writes else [],
        uncovered=[] if writes else uncovered,
    )
