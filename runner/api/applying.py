"""`apply`: decide rows that have no labels."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, cast, overload

import msgspec

from runner.api.applied import Applied
from runner.api.evaluation import Arms, named_arms, with_runs
from runner.api.frames import Cases, Frame, in_memory, index_ids, with_columns
from runner.api.launch import Estimate, GivenSettings, Launch
from runner.runs.settings import LaunchOptions
from runner.work import apply as applying
from runner.work.apply.output import cells_of
from runner.work.apply.request import ApplyRequest
from specs.errors import RunnerError
from specs.files.policy_folder import is_policy_folder, read_policy
from specs.options import Keywords, PathName, takes_options
from specs.tables.tabular import MEMORY_NAMES

SameFrame = TypeVar("SameFrame", bound=Frame)


@overload
def apply(
    policy: PathName | None = None, *, cases: Cases, dry_run: Literal[True], **keywords: Any
) -> Estimate: ...
@overload
def apply(
    policy: PathName | None = None,
    *,
    cases: PathName,
    dry_run: Literal[False] = False,
    **keywords: Any,
) -> Applied: ...
@overload
def apply(
    policy: PathName | None = None,
    *,
    cases: SameFrame,
    dry_run: Literal[False] = False,
    **keywords: Any,
) -> SameFrame: ...
@overload
def apply(policy: PathName | None = None, *, cases: Cases, **keywords: Any) -> Any: ...
@takes_options
def apply(
    policy: PathName | None = None,
    *,
    cases: Cases,
    arms: Arms | None = None,
    request: Annotated[Keywords, ApplyRequest],
    how: LaunchOptions,
    settings: GivenSettings,
) -> Any:
    """Decide rows that have no labels, as `runner apply` does, with its flags as keywords.

    `policy` is a shipped folder or a study. With none, give `text`, `options` and `arms`. A file
    gives the run. A data frame or a list of dicts gives a copy of itself with the new columns.
    """
    names, functions = named_arms(arms or ())
    spec = request | {"arms": names, "functions": list(functions)}
    pinned = None
    if policy is not None:
        spec["policy"] = os.fspath(policy)
        if is_policy_folder(Path(policy)):
            pinned = msgspec.to_builtins(read_policy(Path(policy))[0].models)
    launch = Launch(how, settings, {"pinned": pinned})
    if "train" in spec:
        spec |= with_runs({"train": spec.pop("train")}, launch)
    if isinstance(cases, str | os.PathLike):
        works = applying.load(
            spec | {"cases": os.fspath(cases)}, Path.cwd(), launch.catalog, functions
        )
        return launch.start(works, kind="apply")
    rows = cases if hasattr(cases, "columns") else list(cast(Iterable[Any], cases))
    name = MEMORY_NAMES["cases"]
    tables = {name: in_memory(name, rows, None if "id" in spec else index_ids(rows))}
    [work] = applying.load(spec | {"cases": name}, Path.cwd(), launch.catalog, functions, tables)
    result = launch.start([work], kind="apply")
    if isinstance(result, Estimate):
        return result
    _refuse_unfinished(cast(Applied, result))
    with result.reading() as database:
        answered = work.output.read(database, result.run, work.name)
    return with_columns(rows, work.output.columns, list(map(cells_of, answered)))


def _refuse_unfinished(result: Applied) -> None:
    """A frame has no `status` to read, so it is given only if it is all that was asked for."""
    again = f"call again with run={result.run!r}"
    if result.status != "done":
        raise RunnerError(f"the run did not finish ({result.reason}): {again} to go on")
    if result.guarantee and not result.guarantee.holds:
        raise RunnerError(f"too many calls failed for the guarantee: {again} and retry_errors=True")
