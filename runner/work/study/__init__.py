"""Studies as a kind of work."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from runner.bundled import bundled
from runner.providers.catalog import Catalog
from runner.work.study.finding import absolute, find_study
from runner.work.study.from_runs import study_of_run, with_runs
from runner.work.study.logs import Log
from runner.work.study.plan import StudyPlan
from runner.work.study.typed_arms import read_arms, refuse_lost_functions
from runner.work.study.work import StudyWork
from specs.errors import UserError
from specs.files.option_file import options_given
from specs.files.study import BASELINES, StudyRequest
from specs.files.study_request import file_study, overridden, quick_study, table_study
from specs.files.tomlfile import convert
from specs.tables.tabular import NO_ROWS, GivenRows, whole_name


def load(
    spec: dict[str, Any],
    folder: Path,
    catalog: Catalog,
    functions: Mapping[str, Callable[..., Any]] | None = None,
    in_memory: GivenRows = NO_ROWS,
    *,
    was_run: bool = False,
) -> list[StudyWork]:
    """The study, ready to run: its baselines are fitted."""
    plan = load_plan(spec, folder, catalog, functions, in_memory, was_run=was_run)
    plan.fit_baselines()
    return [StudyWork(plan)]


def load_plan(
    spec: dict[str, Any],
    folder: Path,
    catalog: Catalog,
    functions: Mapping[str, Callable[..., Any]] | None = None,
    in_memory: GivenRows = NO_ROWS,
    *,
    was_run: bool = False,
) -> StudyPlan:
    """The study, checked. `functions` and `in_memory` are the arms and rows from Python.

    `was_run` is for a study that the caller will hold against a stored run's identity.
    """
    functions = functions or {}
    request = convert(_as_data(spec), StudyRequest, "study")
    refuse_lost_functions(request.functions, functions, "runner.evaluate")
    folder = absolute(request.folder or ".", folder)
    request = replace(
        request,
        cases=request.cases and whole_name(request.cases, folder),
        train=request.train and whole_name(request.train, folder),
        options=options_given(request.options, folder),
    )
    study = None
    if isinstance(request.study, dict):
        study = table_study(request.study, request, folder)
    elif request.study is not None:
        path = find_study(request.study, folder)
        if path != bundled().get(request.study):
            request = replace(request, study=str(path))
        study = file_study(path)
    declared = {*functions, *BASELINES, *(study.spec.arms if study else ())}
    typed = read_arms(request.arms, folder, declared, catalog)
    request = replace(
        request, arms=typed.texts if typed.routes or typed.functions else [*typed.texts]
    )
    has_folders = any(each.folder for each in typed.routes.values())
    if typed.functions or has_folders or isinstance(request.study, dict):
        request = replace(request, folder=str(folder))
    log = Log(request.cases_run) if request.cases_run else None
    if study:
        study = overridden(study, request, in_memory)
    elif log:
        study = study_of_run(log, request, in_memory)
    else:
        study = quick_study(request, folder, in_memory)
    joined = with_runs(study, request, log, catalog)
    return StudyPlan(
        joined.study,
        request,
        joined.catalog,
        functions={**functions, **typed.functions},
        routes=typed.routes,
        recorded=joined.recorded,
        was_run=was_run,
    )


def _as_data(spec: dict[str, Any]) -> dict[str, Any]:
    """A study that is a dict is stored with its run, so it may hold only what a file could."""
    if not isinstance(spec.get("study"), Mapping):
        return spec
    try:
        return spec | {"study": msgspec.to_builtins(dict(spec["study"]), enc_hook=_path_text)}
    except TypeError as error:
        raise UserError(f"the study: {error}") from None


def _path_text(value: object) -> str:
    if not isinstance(value, Path):
        raise TypeError(
            f"it cannot hold a {type(value).__name__}: give functions in arms=, and rows in cases="
        )
    return str(value)
