"""Writes a measured policy as a folder."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from db.store import Store
from policy.routes import PERSON, Route
from runner.arms.arm import Arm, ModelAnswerer
from runner.arms.baselines import save_fitted
from runner.arms.brief import ArmBrief, settled_gates
from runner.arms.build import build_arm
from runner.arms.deployment import load_shipped, outside_code
from runner.arms.python import PythonAnswerer
from runner.engine.loop import run_loop
from runner.providers.catalog import load_catalog
from runner.providers.entries import place_of_key
from runner.runs.records import earlier_record
from runner.work.cases.recheck import MeasuredRun
from runner.work.study.plan import StudyPlan
from runner.work.study.work import StudyWork
from specs.cases.case_labels import ScoredQuestion
from specs.errors import UserError
from specs.files import policy_folder as files
from specs.files.policy_folder import Evidence, Example, PolicyFile, QuestionGate, SettledThresholds
from specs.files.study import TRUTH, ArmSpec, QuestionSpec
from specs.files.usercode import InstalledFunction, UserFunction
from specs.lists import listed
from specs.model import Model

ROUTE_ARM = "policy"
_OUR_NAMES = (files.POLICY_FILE, files.EVIDENCE_FILE, files.CODE, files.FITTED, ".gitignore")


def arm_for(route: Route, brief: ArmBrief) -> tuple[Arm, ArmBrief]:
    """An arm alone keeps its own thresholds. A policy's take their place, as in a verdict.

    A recorded arm gives way to the live one that it stands for.
    """
    for name in (each for each in route.arms if each in brief.recorded and each != PERSON):
        if (model := brief.arms[name].model_asked(name)) and model not in brief.catalog:
            raise UserError(
                f"{name} has recorded answers, and no model to give new ones: import them again "
                f"with `runner import results` and --model {name}=MODEL"
            )
    brief = replace(brief, recorded={})
    members = [build_arm(name, brief) for name in route.arms if name != PERSON]
    for each in members:
        if each.spec.folder:
            raise UserError(
                f"{each.name} is shipped already: put {each.spec.folder} to work as it is"
            )
        if each.spec.judge or TRUTH in each.spec.swap.values():
            raise UserError(
                f"{each.name} is a judge or sees the truth, so it cannot be put to work"
            )
    if len(route.stages) == 1 and members:
        return members[0], brief
    shared = [name for name in brief.questions if all(name in each.questions for each in members)]
    if not members or not shared:
        raise UserError(f"no question is answered by all of {', '.join(route.arms)}")
    states = [each.state for each in members]
    columns = list(dict.fromkeys(name for state in states for name in listed(state)))
    spec = ArmSpec(
        route=str(route),
        only=shared,
        state=states[0] if all(each == states[0] for each in states) else columns,
        images=next((each.images for each in members if each.images), []),
    )
    name = ROUTE_ARM
    while name in brief.arms:
        name = f"the {name}"
    gates = {q: QuestionGate(measure=members[0].gates[q].measure) for q in shared}
    brief = replace(
        brief,
        arms={**brief.arms, name: spec},
        settled={**brief.settled, name: SettledThresholds(questions=gates)},
    )
    return build_arm(name, brief), brief


def write_policy(
    target: Path,
    plan: StudyPlan,
    arm: Arm,
    *,
    models: Mapping[str, Model],
    evidence: Evidence,
    store: Store,
    force: bool,
) -> list[str]:
    """Nothing is written unless the folder loads again, and decides as it did in its run.

    `evidence` lacks only the fingerprint. `force` replaces another policy. Returns any warnings.
    """
    refuse_to_overwrite(target)
    _refuse_to_ship_keys(models, evidence.run)
    arms, brief = (arm, *arm.members), plan.brief
    with TemporaryDirectory(prefix="runner-ship-") as scratch:
        draft = Path(scratch)
        policy = PolicyFile(
            format=files.FORMAT,
            name=plan.study.name,
            arm=arm.name,
            state=brief.state,
            images=brief.images,
            scale_images=brief.scale_images,
            questions=_questions(brief.questions, arms),
            arms={each.name: _spec(each, draft / files.CODE) for each in arms},
            thresholds={each.name: settled_gates(each) for each in arms},
            models=dict(models),
            gate=brief.gate,
            data=plan.spec.data,
            policy_text=brief.policy,
            examples={each.name: _examples(each, plan) for each in arms if each.examples},
        )
        save_fitted(draft, {a.name: brief.fitted[a.name] for a in arms if a.name in brief.fitted})
        (draft / files.POLICY_FILE).write_bytes(files.as_file(policy))
        marks = files.fingerprint(policy, draft, outside_code(arm))
        if not force and files.is_policy_folder(target):
            _refuse_to_replace(target, marks)
        evidence = msgspec.structs.replace(evidence, fingerprint=marks)
        (draft / files.EVIDENCE_FILE).write_bytes(files.as_file(evidence))
        (draft / ".gitignore").write_text("*.key\n__pycache__/\n")
        warnings = _recheck(_check_loads(draft, arms, models), plan, store, evidence.run)
        _move_in(draft, target)
    return warnings


def _refuse_to_ship_keys(models: Mapping[str, Model], run: str) -> None:
    for name, model in models.items():
        if place := place_of_key(model):
            raise UserError(
                f"in run {run!r}, {place} of {name} seems to hold a key, and the folder would "
                "hold it too: take it out of models.toml. If it was in `options`, measure again"
            )


def _recheck(shipped: Arm, plan: StudyPlan, store: Store, run: str) -> list[str]:
    """The folder's own code answers, since it has read its data files anew."""
    as_measured = {arm.name: arm for arm in plan.arms}
    arms = [
        replace(as_measured[each.name], answerer=each.answerer)
        for each in ([shipped] if shipped.name in as_measured else shipped.members)
        if not as_measured[each.name].answerer.is_recorded
    ]
    if not arms:
        return []
    with store.database(run) as database:
        record = earlier_record(database, run)
        measured = MeasuredRun(
            database=database,
            run=run,
            private_file=store.private_file(run),
            models=record.models if record else {},
            catalog=plan.brief.catalog,
        )
        return run_loop(lambda: StudyWork(plan).recheck_arms(measured, arms))


def _questions(every: Mapping[str, ScoredQuestion], arms: Sequence[Arm]) -> dict[str, QuestionSpec]:
    """The arms' questions, with the options that were found in the labels written out."""
    specs = {}
    for name, question in every.items():
        if any(name in arm.questions for arm in arms):
            spec, options = question.spec, question.spec.options
            if spec.kind in ("choice", "multi") and not options and question.options:
                options = list(question.options)
            specs[name] = msgspec.structs.replace(spec, options=options, label={})
    return specs


def _examples(arm: Arm, plan: StudyPlan) -> list[Example]:
    """The examples that the arm shows to a new case. Its spares served only the study's cases."""
    assert arm.examples
    shown, data = arm.examples.pool[: arm.examples.count], plan.spec.data
    if data.sensitive and any(each.id not in data.shipped_examples for each in shown):
        ids = msgspec.json.encode([each.id for each in shown]).decode()
        raise UserError(
            f"the study is sensitive, and the folder would hold the text of the training cases "
            f"that {arm.name} shows as examples. If they may be shared, add "
            f"shipped_examples = {ids} under [data]"
        )
    return [Example(state=each.state, labels=dict(each.labels)) for each in shown]


def _spec(arm: Arm, code: Path) -> ArmSpec:
    function = arm.spec.function
    if isinstance(arm.answerer, PythonAnswerer):
        function = _carried(arm.answerer.function, code, arm)
    swaps = {step: _carried(each, code, arm) for step, each in arm.answerer.swaps.items()}
    return msgspec.structs.replace(
        arm.spec,
        kind=arm.kind,
        model=arm.model if isinstance(arm.answerer, ModelAnswerer) else arm.spec.model,
        function=function,
        swap=swaps,
        questions={
            name: each for name, each in arm.spec.questions.items() if name in arm.questions
        },
        threshold=None,
        thresholds_file=None,
        measure=None,
        like=None,
        encoder=None,
    )


def _carried(function: object, code: Path, arm: Arm) -> str:
    """Copies a function's files into the folder, and returns its address there."""
    if isinstance(function, InstalledFunction):
        return f"{function.module}:{function.name}"
    if not isinstance(function, UserFunction):
        raise UserError(
            f"{arm.name} is a function that no file names: save it, and measure it as "
            f"arms='FILE.py:{arm.name}'"
        )
    for name, source in function.sources.items():
        if (path := code / name).exists() and path.read_bytes() != source:
            raise UserError(f"two arms have different files called {name}: rename one")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(source)
    return f"{function.file}:{function.name}"


def _check_loads(draft: Path, arms: Sequence[Arm], models: Mapping[str, Model]) -> Arm:
    try:
        loaded = load_shipped(draft, load_catalog(None, models)).arm
    except UserError as error:
        raise UserError(f"the policy does not load from a folder of its own: {error}") from None
    for was, now in zip(arms, (loaded, *loaded.members), strict=True):
        if (was.worded, was.spec.params) != (now.worded, now.spec.params):
            raise UserError(
                f"{was.name} has a value that JSON cannot hold, such as a date: write it as text"
            )
    return loaded


def refuse_to_overwrite(target: Path) -> None:
    if (
        target.exists()
        and not files.is_policy_folder(target)
        and (target.is_file() or any(target.iterdir()))
    ):
        raise UserError(f"{target} exists, and is no shipped policy: give another --output")


def _refuse_to_replace(target: Path, fingerprint: Mapping[str, str]) -> None:
    """Unless it holds this very policy, as it was shipped."""
    try:
        policy, evidence = files.read_policy(target)
    except UserError:
        held = "a policy that cannot be read"
    else:
        as_it_is = files.fingerprint(policy, target, {})
        if evidence.fingerprint == fingerprint and as_it_is.items() <= fingerprint.items():
            return
        held = f'another policy, "{evidence.policy}" of run {evidence.run!r}'
    raise UserError(f"{target} holds {held}: give another --output, or --force to replace it")


def _move_in(draft: Path, target: Path) -> None:
    """An earlier policy's files go, and the user's own stay."""
    try:
        target.mkdir(parents=True, exist_ok=True)
        for name in _OUR_NAMES:
            if (target / name).is_dir():
                shutil.rmtree(target / name)
            if (draft / name).is_dir():
                shutil.copytree(draft / name, target / name)
            elif (draft / name).exists() and not (
                name == ".gitignore" and (target / name).exists()
            ):
                shutil.copyfile(draft / name, target / name)
    except OSError as error:
        raise UserError(f"cannot write {target}: {error.strerror}") from None
