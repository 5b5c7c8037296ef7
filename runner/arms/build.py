"""Turns an arm's spec into an `Arm`, of whichever kind."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import NamedTuple

from policy.baselines import baseline_named
from policy.baselines.estimator import Estimator, GivenEstimator
from policy.gates import Block, Gate, Redactor
from policy.routes import PERSON, parse_route
from runner.arms.arm import Answerer, Arm, ArmOutline, ModelAnswerer
from runner.arms.baselines import BaselineAnswerer
from runner.arms.brief import ArmBrief, settle_thresholds
from runner.arms.examples import Examples
from runner.arms.python import PythonAnswerer
from runner.arms.recorded import RecordedAnswerer
from runner.arms.route import RouteAnswerer
from runner.arms.shipped import ShippedAnswerer
from runner.arms.watch import Deadline, patience_s
from specs.errors import UserError, unknown
from specs.files.study import BASELINES, TRUTH, ArmSpec
from specs.lists import listed
from specs.questions import FixedQuestions, Question


class _Kind(NamedTuple):
    answerer: Callable[[ArmOutline, ArmBrief], Answerer]
    keys: tuple[str, ...] = ()
    """The keys of an arm's table that only some kinds take, and this one does."""


def _route(outline: ArmOutline, brief: ArmBrief) -> Answerer:
    if not outline.spec.route:
        raise UserError('a route arm needs `route = "jev if confidence >= 0.8 else haiku"`')
    route = parse_route(outline.spec.route)
    if route.stages[0].arms[0] == PERSON:
        raise UserError("its route starts with a person, so no arm decides: use `runner label`")
    names = [name for name in route.arms if name != PERSON]
    for name in names:
        spec = brief.arms.get(name, ArmSpec())
        if spec.route or spec.kind == "route":
            raise UserError(f"{name} is itself a route: write its stages out in this one")
        if name in brief.recorded:
            raise UserError(f"the answers of {name} are on record: follow this with `runner route`")
        if spec.judge or TRUTH in spec.swap.values():
            raise UserError(f"{name} is a judge or sees the truth, so no route may use it")
    return RouteAnswerer(outline, route, [build_arm(name, brief) for name in names])


def _baseline(name: str) -> _Kind:
    baseline = baseline_named(name)

    def answerer(outline: ArmOutline, brief: ArmBrief) -> Answerer:
        return BaselineAnswerer(outline, baseline, brief.fitted.get(outline.name), brief.folder)

    return _Kind(answerer, baseline.keys)


def _estimator(outline: ArmOutline, brief: ArmBrief) -> Answerer:
    given = brief.functions.get(outline.name)
    if not isinstance(given, GivenEstimator):
        raise UserError("an estimator is given from Python, as in arms={'svm': pipeline}")
    fitted = brief.fitted.get(outline.name)
    return BaselineAnswerer(outline, Estimator, fitted, brief.folder, given)


def _shipped(outline: ArmOutline, brief: ArmBrief) -> Answerer:
    if outline.name not in brief.shipped:
        raise UserError('a shipped arm is a study\'s, and needs `folder = "support"`')
    return ShippedAnswerer(outline, brief.shipped[outline.name])


_KINDS = {
    "model": _Kind(lambda outline, brief: ModelAnswerer(outline), ("examples",)),
    "python": _Kind(PythonAnswerer, ("function", "params", "swap", "examples")),
    **{name: _baseline(name) for name in BASELINES},
    "estimator": _Kind(_estimator),
    "route": _Kind(_route, ("route",)),
    "shipped": _Kind(_shipped, ("folder",)),
}


def build_arm(name: str, brief: ArmBrief) -> Arm:
    """It fits nothing: a baseline takes its fitted form from the brief."""
    with about_arm(name):
        spec = brief.arms.get(name, ArmSpec())
        kind = _kind(name, spec, brief)
        outline = _outline(name, spec, brief)
        answerer = kind.answerer(outline, brief)
        for model in answerer.models:
            brief.catalog.get(model)
        settled, entries = settle_thresholds(outline, answerer, brief)
        timeout_s, pool = brief.gate.timeout_s, brief.examples.get(name)
        gates = {
            key: Gate(
                review=question.review,
                measure=settled.questions[key].measure,
                threshold=settled.questions[key].threshold,
                named_thresholds=settled.named,
                timeout_ms=timeout_s and timeout_s * 1000,
            )
            for key, question in outline.questions.items()
        }
        return Arm(
            **{each.name: getattr(outline, each.name) for each in fields(ArmOutline)},
            answerer=answerer,
            policy=brief.policy,
            examples=Examples(pool, spec.examples) if pool else None,
            deadline=Deadline.of(spec, outline.questions),
            patience_s=patience_s(timeout_s) if answerer.may_hang else None,
            gates=gates,
            thresholds=settled.named,
            measured=(*(entry for each in answerer.members for entry in each.measured), *entries),
        )


@contextmanager
def about_arm(name: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"arm {name}: {error}") from error.__cause__


def _outline(name: str, spec: ArmSpec, brief: ArmBrief) -> ArmOutline:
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
    if spec.examples and images:
        raise UserError("`examples` are text, and this arm reads images: remove one of the two")
    return ArmOutline(
        name=name,
        spec=spec,
        questions=questions,
        worded=FixedQuestions(worded),
        state=brief.state if spec.state is None else spec.state,
        images=images,
        block=Block(brief.gate.block, brief.gate.block_patterns),
        redact=Redactor((rule.pattern, rule.replace) for rule in brief.redact),
    )


def _kind(name: str, spec: ArmSpec, brief: ArmBrief) -> _Kind:
    if recorded := brief.recorded.get(name):
        return _Kind(lambda outline, brief: RecordedAnswerer(recorded))
    named = spec.kind or _implied_kind(name, spec, brief)
    if named not in _KINDS:
        raise unknown("kind", named, _KINDS)
    for key in dict.fromkeys(key for each in _KINDS.values() for key in each.keys):
        if getattr(spec, key) and key not in _KINDS[named].keys:
            owners = " or ".join(kind for kind, each in _KINDS.items() if key in each.keys)
            raise UserError(f"`{key}` belongs to a {owners} arm, and this is a {named} arm")
    return _KINDS[named]


def _implied_kind(name: str, spec: ArmSpec, brief: ArmBrief) -> str:
    if isinstance(brief.functions.get(name), GivenEstimator):
        return "estimator"
    if name in brief.functions or spec.function:
        return "python"
    if spec.route:
        return "route"
    if spec.folder:
        return "shipped"
    if spec.rules is not None:
        return "keywords"
    named = spec.like or name  # A swap's arm is of its base's kind.
    return named if named in BASELINES and not spec.model else "model"
