"""Studies as a kind of work."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from runner.bundled import bundled
from runner.work.study.work import StudyWork
from specs.errors import UserError, unknown
from specs.files.catalog import Catalog
from specs.files.study import StudyRequest
from specs.files.study_request import file_study, quick_study
from specs.files.tomlfile import convert


def load(
    spec: dict[str, Any],
    folder: Path,
    catalog: Catalog,
    functions: Mapping[str, Callable[..., Any]] | None = None,
) -> list[StudyWork]:
    request = convert(spec, StudyRequest, "study")
    if lost := [name for name in request.functions if name not in (functions or {})]:
        raise UserError(
            f"the arm {lost[0]!r} is a function that was given to runner.evaluate: "
            "resume by calling that again with the same run="
        )
    request = replace(
        request,
        cases=request.cases and str(_absolute(request.cases, folder)),
        train=request.train and str(_absolute(request.train, folder)),
    )
    if request.study is None:
        study = quick_study(request, folder)
    else:
        path = find_study(request.study, folder)
        if path != bundled().get(request.study):
            request = replace(request, study=str(path))
        study = file_study(request, path)
    return [StudyWork(study, request, catalog, functions or {})]


def find_study(name: str, folder: Path) -> Path:
    """A study's file, from its path, its folder or a bundled name. The user's own comes first."""
    given = _absolute(name, folder)
    for path in (given, given / "study.toml", Path(f"{given}.toml")):
        if path.is_file() and path.suffix.lower() == ".toml":
            return path
    if name in bundled():
        return bundled()[name]
    if given.is_file():
        raise UserError(
            f"{name} is not a .toml study: for a case file, use --cases, --text, --label"
        )
    if given.is_dir():
        raise UserError(f"the folder {name} has no study.toml: `runner init` writes one")
    if given.suffix or "/" in name:
        raise UserError(f"there is no study file {given}")
    raise unknown("study", name, bundled())


def _absolute(name: str, folder: Path) -> Path:
    return (folder / Path(name).expanduser()).resolve()
