"""The lock file that `runner freeze` writes beside a study."""

import hashlib
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from specs.files.tomlfile import convert, read_toml

_RECORDED_PACKAGES = ("decision-runner", "duckdb", "httpx", "onnxruntime", "scikit-learn")


@dataclass(frozen=True, slots=True, kw_only=True)
class StudyToLock:
    """A study as it is now, in the terms of its lock."""

    parts: Mapping[str, str]
    further: Mapping[str, str]
    imported: Collection[str]
    """The top names of the installed packages that its arms import."""


class Lock(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    frozen_at: datetime
    earlier_locks: int = 0
    locked: dict[str, str]
    """A value or a hash for each part of the study, by plain name."""
    further: dict[str, str] | None = None
    """The groups, and the user's imported modules. None in a lock from before they were covered."""
    packages: dict[str, str] = {}

    @property
    def hash(self) -> str:
        return short_hash(sorted(self.locked.items()))

    def changes(self, study: StudyToLock) -> list[str]:
        was, now = self.locked, study.parts
        if self.further is not None:
            was, now = was | self.further, {**now, **study.further}
        return [name for name in dict.fromkeys((*now, *was)) if now.get(name) != was.get(name)]

    def upgrades(self) -> list[str]:
        """The packages whose version differs from the one at the freeze."""
        return [
            f"{name} {self.packages[name]} is now {version}"
            for name, version in _installed(self.packages).items()
            if self.packages.get(name, version) != version
        ]


def short_hash(value: Any) -> str:
    """Key order counts, since models react to it."""
    return hashlib.sha256(msgspec.json.encode(value, enc_hook=repr)).hexdigest()[:16]


def lock_path(study_path: Path) -> Path:
    return study_path.with_suffix(".lock")


def read_lock(study_path: Path) -> Lock | None:
    path = lock_path(study_path)
    return convert(read_toml(path), Lock, str(path)) if path.exists() else None


def lock_text(study: StudyToLock, earlier: Lock | None) -> str:
    from importlib.metadata import packages_distributions

    import tomli_w

    owners = packages_distributions() if study.imported else {}
    imported = sorted({name for top in study.imported for name in owners.get(top, ())})
    lock = Lock(
        frozen_at=datetime.now(UTC).replace(microsecond=0),
        earlier_locks=earlier.earlier_locks + 1 if earlier else 0,
        locked=dict(study.parts),
        further=dict(study.further),
        packages=_installed([*_RECORDED_PACKAGES, *imported]),
    )
    text = tomli_w.dumps(msgspec.structs.asdict(lock))
    return f"# Written by `runner freeze`. Commit it with the study.\n{text}"


def _installed(names: Iterable[str]) -> dict[str, str]:
    from importlib.metadata import PackageNotFoundError, version

    versions = {}
    for name in names:
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return versions
