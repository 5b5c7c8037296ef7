"""What `runner apply` is asked, and its policy: a folder, a study or the quick form."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec

from policy.baselines.student import Student
from policy.routes import Route, Stage
from runner.arms.arm import Arm
from runner.arms.brief import ArmBrief, Overrides
from runner.arms.build import build_arm
from runner.arms.deployment import Deployment, load_shipped, with_untrained
from runner.providers.catalog import Catalog
from runner.work.shipping import arm_for
from runner.work.study import load_plan
from runner.work.study.typed_arms import read_arms, refuse_lost_functions
from specs.cases.case_labels import ScoredQuestion
from specs.errors import UserError
from specs.files import study as study_file
from specs.files.option_file import options_given
from specs.files.policy_folder import is_policy_folder
from specs.files.study import BASELINES, ArmSpec, StudyRequest
from specs.files.study_request import name_after, quick_study
from specs.lists import listed
from specs.options import Encoding, Flag, Names, OpenFraction, Sheet
from specs.tables.tabular import whole_name

_OF_THE_QUICK_FORM = ("options", "instructions", "multi", "review", "label", "train", "train_run")
_OF_AN_ARM = ("arms", "threshold", "thresholds", "measure")


class ApplyRequest(
    msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True
):
    policy: str | None = None
    cases: Annotated[str, Flag("The rows: CSV, TSV, JSON, JSONL, Parquet or xlsx.", "FILE")]
    output: Annotated[
        str | None,
        Flag(
            "Your table with the answers beside it, in any of those formats.",
            "FILE",
            spelt="--output -o",
        ),
    ] = None
    review_output: Annotated[
        str | None, Flag("Also write just the rows that need a person.", "FILE")
    ] = None
    id: study_file.IdColumn = None
    text: study_file.TextColumns = []
    encoding: Encoding = None
    sheet: Sheet = None
    options: study_file.AnswerOptions = None
    instructions: study_file.Instructions = None
    multi: study_file.Multi = False
    review: study_file.ReviewLabels = []
    train: study_file.TrainingFile = None
    label: Annotated[Names | None, Flag("The training cases' column of right answers.", "COL")] = (
        None
    )
    arms: Annotated[
        Names | dict[str, str], Flag("With no shipped POLICY: one arm, or a policy of arms.", "ARM")
    ] = []
    threshold: study_file.Threshold = None
    thresholds: study_file.ThresholdsByKey = {}
    measure: study_file.Measure = None
    match: Annotated[
        str | None,
        Flag(
            "Agree with this expensive arm, while asking it as little as possible. With no --arms, "
            "a student learns from its answers.",
            "ARM",
        ),
    ] = None
    agreement: Annotated[
        OpenFraction | None, Flag("With --match: the share of rows.", default="0.95")
    ] = None
    risk: Annotated[
        Annotated[float, msgspec.Meta(ge=1e-9, le=0.5)] | None,
        Flag("With --match: the chance of falling short.", default="0.05"),
    ] = None
    seed: Annotated[int, Flag("Seeds the rows that --match audits.", default="0")] = 0
    allow_simulated: Annotated[
        bool, Flag("Use for real a policy that a simulated run measured.")
    ] = False
    train_run: study_file.RunRows | None = None
    functions: list[str] = []
    folder: str | None = None


def with_whole_paths(request: ApplyRequest, folder: Path) -> ApplyRequest:
    """So that a resume finds them from any folder."""
    folder = (folder / (request.folder or ".")).resolve()
    names = ("cases", "output", "review_output", "train")
    whole = {key: whole_name(name, folder) for key in names if (name := getattr(request, key))}
    if request.policy and (folder / request.policy).exists():
        whole["policy"] = whole_name(request.policy, folder)
    options = options_given(request.options, folder)
    return msgspec.structs.replace(request, folder=str(folder), options=options, **whole)


def deploy(
    request: ApplyRequest, catalog: Catalog, functions: Mapping[str, Callable[..., Any]]
) -> tuple[Deployment, Arm | None]:
    """The policy, and with `match` the expensive arm."""
    refuse_lost_functions(request.functions, functions, "runner.apply")
    if not request.match and (request.agreement or request.risk):
        raise UserError("--agreement and --risk need --match, the arm to agree with")
    if request.policy and is_policy_folder(Path(request.policy)):
        for key in (*_OF_THE_QUICK_FORM, *_OF_AN_ARM, "match"):
            if getattr(request, key) not in (None, False, [], {}):
                raise UserError(f"a shipped policy runs as it was measured: leave out --{key}")
        return load_shipped(Path(request.policy), catalog), None
    if request.match and (request.train or request.train_run) and not request.arms:
        raise UserError("name the arm that learns from --train: --arms student")
    if request.policy or request.train or request.train_run:
        return _from_study(request, catalog, functions)
    return _from_flags(request, catalog, functions)


def _untaught(request: ApplyRequest) -> str | None:
    """The arm that learns from the run itself."""
    return Student.name if request.match and not request.arms else None


def _typed_arms(request: ApplyRequest) -> Names | dict[str, str]:
    if not request.match:
        return request.arms
    if not request.arms:
        return [Student.name, request.match]
    if isinstance(request.arms, dict):
        return request.arms | {request.match: request.match}
    return [*listed(request.arms), request.match]


def _from_study(
    request: ApplyRequest, catalog: Catalog, functions: Mapping[str, Callable[..., Any]]
) -> tuple[Deployment, Arm | None]:
    keys = [*_OF_AN_ARM, *_OF_THE_QUICK_FORM, "functions"]
    spec = {key: getattr(request, key) for key in keys} | {"arms": _typed_arms(request)}
    spec["train_run"] = msgspec.to_builtins(request.train_run)
    if request.policy:
        spec["study"] = request.policy
    elif request.train_run:
        spec |= {"cases_run": spec["train_run"], "name": name_after(request.cases)}
    elif request.label:
        spec |= {"cases": request.train, "text": request.text, "name": name_after(request.cases)}
    else:
        raise UserError("--train needs --label, the column of its right answers")
    plan = load_plan(spec, Path(request.folder or "."), catalog, functions)
    names = _one_or_two(request, [arm.name for arm in plan.arms if not arm.spec.judge])
    if not request.policy:
        plan.splits = frozenset()  # No case of the training file is scored, so all may be learnt.
    plan.fit_baselines(untaught=_untaught(request))
    first, *rest = (arm_for(_alone(name), plan.brief)[0] for name in names)
    deployment = Deployment(
        name=plan.study.name, brief=plan.brief, arm=first, data=plan.spec.data, path=plan.study.path
    )
    return deployment, rest[0] if rest else None


def _from_flags(
    request: ApplyRequest, catalog: Catalog, functions: Mapping[str, Callable[..., Any]]
) -> tuple[Deployment, Arm | None]:
    if not (request.text and request.options and (request.arms or request.match)):
        raise UserError(
            "name a shipped policy or a study, or give --text, --options and --arms: runner apply "
            "--cases new.csv --text body --options billing,technical --arms jev --output out.csv"
        )
    folder = Path(request.folder or ".")
    asked = {key: getattr(request, key) for key in ("cases", "text", *_OF_THE_QUICK_FORM)}
    asked["label"] = request.label or "label"
    study = quick_study(StudyRequest(**asked), folder)
    known = {*functions, *BASELINES}
    typed = read_arms(_typed_arms(request), folder, known, catalog)
    brief = ArmBrief(
        questions={
            name: ScoredQuestion.of(name, spec) for name, spec in study.spec.questions.items()
        },
        state=study.spec.cases.state,
        catalog=catalog,
        arms=dict.fromkeys(typed.texts, ArmSpec()) | typed.routes,
        functions={**functions, **typed.functions},
        folder=folder,
        overrides=Overrides(
            threshold=request.threshold, thresholds=request.thresholds, measure=request.measure
        ),
    )
    names = _one_or_two(request, list(typed.texts))
    for name in (each for each in names if each != _untaught(request)):
        brief = with_untrained(brief, name)
    first, *rest = (build_arm(name, brief) for name in names)
    return Deployment(name=study.name, brief=brief, arm=first), rest[0] if rest else None


def _one_or_two(request: ApplyRequest, names: list[str]) -> list[str]:
    if request.match and len(names) != 2:
        raise UserError(
            "--match takes one other arm in --arms, the cheap one: --arms jev --match haiku"
        )
    if not request.match and len(names) != 1:
        example = f"{names[0]} >= 0.8 else {names[1]}" if len(names) > 1 else "jev"
        raise UserError(
            f"one arm or policy decides, and this has {len(names)}: choose with --arms, as in "
            f"--arms '{example}'"
        )
    return names


def _alone(name: str) -> Route:
    return Route((Stage((name,)),))
