"""`evaluate`: a study, the quick form, or Othello positions."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias, cast

import msgspec

from games.settings import PositionsSpec
from policy.baselines.estimator import SklearnEstimator, as_function, is_estimator
from runner.api.frames import Cases, in_memory, index_ids
from runner.api.launch import Estimate, GivenSettings, Launch, starts_a_run
from runner.api.result import Result, open_run
from runner.api.stored import StoredRun, store_at
from runner.output.junit import Check, begin_junit, write_junit
from runner.runs.launch import STORE_GONE
from runner.runs.run import Work
from runner.runs.settings import LaunchOptions
from runner.work import study as studies
from specs.errors import UserError
from specs.files.study import RunPart, RunRows, StudyRequest
from specs.lists import comma_separated
from specs.options import Flag, JUnitFile, Keywords, Options, PathName, names_in, paths_as_text
from specs.tables.tabular import MEMORY_NAMES

Function: TypeAlias = Callable[..., object]
Arm: TypeAlias = str | Function | SklearnEstimator
Arms: TypeAlias = Arm | Sequence[Arm] | Mapping[str, Arm]
Study: TypeAlias = PathName | Mapping[str, object]

_SOURCES = ("positions", "study", "cases")
_OF_POSITIONS = names_in(PositionsSpec)
_OF_ANY_CASES = ("arms", "split", "repeat", "seed", "encoding", "sheet")
_OUTCOMES: dict[str, Literal["passed", "failure"]] = {"pass": "passed", "miss": "failure"}


class _EvalOptions(Options, frozen=True, kw_only=True):
    junit: JUnitFile = None
    positions: Annotated[
        str | None,
        Flag(
            "Othello positions as the cases, and players as the arms: an .obf file, a table or a "
            "recorded run.",
            "SOURCE",
        ),
    ] = None


@starts_a_run
def evaluate(
    study: Study | None = None,
    *,
    cases: Cases | StoredRun | RunRows | None = None,
    train: Cases | StoredRun | RunRows | None = None,
    arms: Arms | None = None,
    request: Annotated[Keywords, StudyRequest, _EvalOptions, PositionsSpec],
    how: LaunchOptions,
    settings: GivenSettings,
) -> Result | Estimate:
    """Test arms on labelled cases, as `runner eval` does, with its flags as keywords.

    `study` is a file, a bundled name or a dict. With none, give `cases`, `text` and `label`.
    `cases` and `train` are files, lists of dicts, data frames or stored runs. Each of `arms` is a
    name, a policy or a function.
    `simulate=True` needs no key, and `dry_run=True` returns an estimate.
    """
    begin_junit(junit := request.pop("junit", None), "eval")
    launch = Launch(how, settings)
    names, functions = named_arms(arms or ())
    sources = {"study": study, "cases": cases, "train": train}
    spec = request | {"arms": names} | with_runs(paths_as_text(sources), launch)
    if not _is_about_positions(spec):
        works = _study_works(spec, functions, launch)
    elif functions or isinstance(names, dict):
        raise UserError("list the players by name, and your own as in mine.py:choose")
    else:
        works = _position_works(spec, launch)
    result = launch.start(works, kind="eval")
    if junit and isinstance(result, Result) and result.reason != STORE_GONE:
        write_junit(junit, "eval", list(_junit_checks(result)), simulated=result.simulated)
    elif how.dry_run:
        unmade = Check(group="eval", name="finished", outcome="skipped", detail="A dry run.")
        write_junit(junit, "eval", [unmade], simulated=False)
    return result


def with_runs(sources: dict[str, Any], launch: Launch) -> dict[str, Any]:
    """Where `cases` or `train` is a run, or is no file and names one, its rows take their place."""
    sources = dict(sources)
    for key in ("cases", "train"):
        source = sources.get(key)
        if isinstance(source, str) and not Path(source).exists():
            source = _run_called(source, launch) or source
        if isinstance(source, StoredRun):
            if key == "cases" and source.simulated and not launch.settings.simulate:
                raise UserError(f"run {source.run!r} is simulated, so add --simulate")
            part: RunPart = "all" if key == "cases" else "training"
            source = RunRows(store=str(source.store), run=source.run, part=part)
        if isinstance(source, RunRows):
            sources[f"{key}_run"] = msgspec.to_builtins(source)
            del sources[key]
    return sources


def _run_called(name: str, launch: Launch) -> StoredRun | None:
    try:
        return open_run(name, store=launch.store) if store_at(launch.store).has_run(name) else None
    except UserError:
        return None


def _study_works(
    spec: dict[str, Any], functions: dict[str, Function], launch: Launch
) -> Sequence[Work]:
    names = {
        key: name for key, name in MEMORY_NAMES.items() if not isinstance(spec.get(key, ""), str)
    }
    request = spec | names | {"functions": list(functions)}
    tables = {name: in_memory(name, spec[key]) for key, name in names.items() if key == "train"}
    earlier = launch.earlier.identity.values() if launch.earlier else ()

    def load(ids: list[object] | None) -> Sequence[Work]:
        if name := names.get("cases"):
            tables[name] = in_memory(name, spec["cases"], ids)
        return studies.load(
            request, Path.cwd(), launch.catalog, functions, dict(tables), was_run=bool(earlier)
        )

    ids = None if "id" in spec else index_ids(spec.get("cases"))
    if ids and earlier:
        # A run that began with its cases numbered goes on with those numbers.
        numbered = load(None)
        if any(was.items() <= numbered[0].identity().items() for was in earlier):
            return numbered
    return load(ids)


def named_arms(arms: Arms) -> tuple[list[str] | dict[str, str], dict[str, Function]]:
    """The arms as text, where a function stands as its name, and the functions by name."""
    if isinstance(arms, Mapping):
        given = {name: as_function(arm) for name, arm in arms.items()}
        texts = {name: name if callable(arm) else arm for name, arm in given.items()}
        return texts, {name: arm for name, arm in given.items() if callable(arm)}
    is_one = isinstance(arms, str) or callable(arms) or is_estimator(arms)
    listed = list(map(as_function, cast(Iterable[Any], [arms] if is_one else arms)))
    names = [arm if isinstance(arm, str) else getattr(arm, "__name__", "") for arm in listed]
    functions = {}
    for name, arm in zip(names, listed, strict=True):
        if isinstance(arm, str):
            continue
        if not callable(arm):
            raise UserError(f"the arm {arm!r} must be a name, a policy, a function or an estimator")
        if name in ("", "<lambda>") or names.count(name) > 1:
            raise UserError('give each arm a name of its own, as in arms={"mine": function}')
        functions[name] = arm
    return names, functions


def _is_about_positions(spec: dict[str, Any]) -> bool:
    sources = [spec[name] for name in _SOURCES if isinstance(spec.get(name), str)]
    if "positions" in spec or any(source.lower().endswith(".obf") for source in sources):
        return True
    if stray := [name for name in _OF_POSITIONS if name in spec]:
        raise UserError(f"{_flag(stray[0])} is for Othello positions: give --positions")
    return False


def _position_works(spec: dict[str, Any], launch: Launch) -> Sequence[Work]:
    from runner.work.othello.positions import load  # Here, so that a study loads no game.

    sources = [name for name in _SOURCES if name in spec]
    if len(sources) > 1:
        raise UserError("name the positions once, with --positions and no STUDY or --cases")
    for name, value in spec.items():
        if value and name not in (*_SOURCES, *_OF_POSITIONS, *_OF_ANY_CASES):
            raise UserError(f"{_flag(name)} does not apply to Othello positions: leave it out")
    if not (arms := comma_separated(spec["arms"])):
        raise UserError("name the players, as in --arms python-atomic,haiku,search")
    asked = {name: spec[name] for name in (*_OF_POSITIONS, *_OF_ANY_CASES) if name in spec}
    asked |= {"arms": arms, "split": comma_separated(spec.get("split", []))}
    return load(
        asked | _position_source(spec[sources[0]], launch.store), Path.cwd(), launch.catalog
    )


def _position_source(name: str, folder: PathName | None) -> dict[str, str]:
    """A file comes before a run of the same name."""
    path = Path(name).expanduser()
    if path.is_file():
        return {"file": name}
    try:
        store = store_at(folder)
    except UserError as error:
        raise UserError(f"there is no file {name}, and {error}") from None
    if not store.has_run(name) and (path.suffix or "/" in name):
        raise UserError(f"there is no file or run {name}")
    return {"run": name, "store": str(store.folder)}


def _flag(name: str) -> str:
    return "--threshold" if name == "thresholds" else f"--{name.replace('_', '-')}"


def _junit_checks(result: Result) -> Iterator[Check]:
    is_done = result.status == "done"
    detail = result.reason or ""
    yield Check(
        group="eval", name="finished", outcome="passed" if is_done else "error", detail=detail
    )
    with result.reading() as database:
        rows = database.rows(
            """SELECT * FROM verdicts ANTI JOIN (
                FROM arm_totals WHERE saw_truth) USING (run, study, arm)
            WHERE run = $run ORDER BY study, arm, split, limit_number""",
            run=result.run,
        )
    for row in rows:
        line = f"<= {row['maximum']:g}" if row["minimum"] is None else f">= {row['minimum']:g}"
        parts = ("question", "label_set", "split", "cohort", "slice", "label")
        yield Check(
            group=f"{row['study']}.{row['arm']}",
            name=f"{row['measure']} {line} ({', '.join(row[p] for p in parts if row[p])})",
            outcome=_OUTCOMES.get(row["status"], "error"),
            detail=f"{row['status']}: {row['value']}, over {row['n']}",
        )
    if is_done and not result.passed and all(row["status"] == "pass" for row in rows):
        detail = "An arm failed on every case, or a limit covers no case."
        yield Check(group="eval", name="measured", outcome="error", detail=detail)
