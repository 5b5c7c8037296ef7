"""Turns an arm's spec into an `Arm`, of whichever kind."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from policy.gates import Block, Redactor
from policy.routes import PERSON, parse_route
from runner.arms.arm import Arm
from runner.arms.baselines import baseline_arm
from runner.arms.brief import Brief
from runner.arms.deadline import Deadline
from runner.arms.examples import Examples
from runner.arms.gating import with_gates
from runner.arms.python import python_arm
from runner.arms.route import route_arm
from runner.arms.watch import patience_s
from specs.errors import UserError, unknown
from specs.files.study import BASELINES, TRUTH, ArmSpec, listed
from specs.questions import Question

KINDS = ("model", "python", *BASELINES, "route")

_KIND_OF_KEY = {"function": "python", "params": "python", "rules": "keywords", "route": "route"}


def build_arm(name: str, brief: Brief) -> Arm:
    """It does nothing slow: a baseline takes its fitted form from the brief."""
    with about_arm(name):
        arm = _outline(name, brief)
        if arm.kind == "model":
            arm = _model_arm(arm)
        elif arm.kind == "python":
            arm = python_arm(arm, brief)
        elif arm.kind == "route":
            arm = _route_arm(arm, brief)
        else:
            arm = baseline_arm(arm, brief.fitted.get(name))
        for model in arm.models:
            brief.catalog.get(model)
        if arm.kind in ("python", "route"):
            arm = replace(arm, patience_s=patience_s(brief.gate.timeout_s))
        return with_gates(replace(arm, deadline=Deadline.of(arm.spec, arm.questions)), brief)


@contextmanager
def about_arm(name: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"arm {name}: {error}") from error.__cause__


def _outline(name: str, brief: Brief) -> Arm:
    """What every kind has."""
    spec = brief.arms.get(name, ArmSpec())
    kind = _kind(name, spec, brief)
    if kind not in KINDS:
        raise unknown("kind", kind, KINDS)
    for key, owner in _KIND_OF_KEY.items():
        if getattr(spec, key) and kind != owner:
            raise UserError(f"`{key}` belongs to a {owner} arm, and this is a {kind} arm")
    if spec.swap and kind != "python":
        raise UserError(f"only a Python arm has steps to swap, and this is a {kind} arm")
    every = brief.questions
    for question in (*(spec.only or ()), *spec.questions):
        if question not in every:
            raise unknown("question", question, every)
    questions = {key: each for key, each in every.items() if key in (spec.only or every)}
    worded: dict[str, Question] = {}
    for key, question in questions.items():
        asked = question.asked(spec.questions.get(key))
        if question.nouls and (both := asked.keys() & every.keys()):
            raise UserError(f"{min(both)!r} names both a question and an option of {key}")
        worded |= asked
    images = listed(brief.images if spec.images is None else spec.images)
    if spec.examples and kind not in ("model", "python"):
        raise UserError(f"`examples` are shown to a model, and this is a {kind} arm")
    if spec.examples and images:
        raise UserError("`examples` are text, and this arm reads images: remove one of the two")
    pool = brief.examples.get(name)
    return Arm(
        name=name,
        kind=kind,
        spec=spec,
        questions=questions,
        worded=worded,
        examples=Examples(pool, spec.examples) if pool else None,
        state=brief.state if spec.state is None else spec.state,
        images=images,
        block=Block(brief.gate.block, brief.gate.block_patterns),
        redact=Redactor((rule.pattern, rule.replace) for rule in brief.redact),
        policy=brief.policy,
    )


def _kind(name: str, spec: ArmSpec, brief: Brief) -> str:
    if spec.kind:
        return spec.kind
    if name in brief.functions or spec.function:
        return "python"
    if spec.route:
        return "route"
    if spec.rules is not None:
        return "keywords"
    return name if name in BASELINES and not spec.model else "model"


def _model_arm(arm: Arm) -> Arm:
    if opened := [name for name, each in arm.questions.items() if each.spec.open]:
        raise UserError(
            f"the question {opened[0]!r} is open, so only a Python arm can ask it: "
            "give the arm a `function`, or leave the question out with `only`"
        )
    return replace(arm, models=(arm.spec.model or arm.name,))


def _route_arm(arm: Arm, brief: Brief) -> Arm:
    if not arm.spec.route:
        raise UserError('a route arm needs `route = "jev if confidence >= 0.8 else haiku"`')
    route = parse_route(arm.spec.route)
    if route.stages[0].arms[0] == PERSON:
        raise UserError("its route starts with a person, so no arm decides: use `runner label`")
    names = [name for name in route.arms if name != PERSON]
    for name in names:
        spec = brief.arms.get(name, ArmSpec())
        if spec.route or spec.kind == "route":
            raise UserError(f"{name} is itself a route: write its stages out in this one")
        if spec.judge or TRUTH in spec.swap.values():
            raise UserError(f"{name} is a judge or sees the truth, so no route may use it")
    return route_arm(arm, route, [build_arm(name, brief) for name in names])
