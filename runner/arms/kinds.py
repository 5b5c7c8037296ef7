"""The kinds of arm. Each entry of `KINDS` turns an arm's table into something that decides."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Any, TypeAlias

from policy.steps import Swaps
from runner.arms.deadline import Deadline
from runner.arms.watch import in_own_thread
from specs.answers import Answers
from specs.cases.case_labels import ScoredQuestion
from specs.cases.case_set import CaseSet
from specs.context import Context
from specs.decision import Case
from specs.errors import UserError, unknown
from specs.files.catalog import Catalog
from specs.files.study import BASELINES, ArmSpec, Names, listed
from specs.files.study_lock import short_hash
from specs.files.study_request import Study
from specs.files.thresholds import Thresholds
from specs.questions import Question

Decide: TypeAlias = Callable[[Context, Case], Awaitable[Any]]

KINDS = {
    "model": "runner.arms.kinds:model_arm",
    "python": "runner.arms.kinds:python_arm",
    "keywords": "runner.arms.baselines:keywords_arm",
    "classifier": "runner.arms.baselines:classifier_arm",
    "minilm": "runner.arms.baselines:minilm_arm",
    "route": "runner.arms.route:route_arm",
}


@dataclass(frozen=True, slots=True)
class Setup:
    """What a kind of arm is built from."""

    name: str
    spec: ArmSpec
    study: Study
    cases: CaseSet
    catalog: Catalog
    splits: frozenset[str]
    """The splits that are being run."""
    function: Callable[..., Any] | None = None
    """An arm given to `runner.evaluate`."""
    sibling: Callable[[str], Any] | None = None
    """Builds another arm of the study, by name."""

    @property
    def kind(self) -> str:
        if self.spec.kind:
            return self.spec.kind
        if self.function or self.spec.function:
            return "python"
        if self.spec.route:
            return "route"
        if self.spec.rules is not None:
            return "keywords"
        return self.name if self.name in BASELINES and not self.spec.model else "model"

    @property
    def state(self) -> Names:
        return self.study.spec.cases.state if self.spec.state is None else self.spec.state

    @property
    def images(self) -> list[str]:
        return listed(
            self.study.spec.cases.images if self.spec.images is None else self.spec.images
        )

    def questions(self) -> dict[str, ScoredQuestion]:
        """Those that the arm answers."""
        every = self.cases.questions
        for name in (*(self.spec.only or ()), *self.spec.questions):
            if name not in every:
                raise unknown("question", name, every)
        return {name: each for name, each in every.items() if name in (self.spec.only or every)}

    def worded(self) -> dict[str, Question]:
        wordings = self.spec.questions
        asked = {name: each.worded(wordings.get(name)) for name, each in self.questions().items()}
        return {name: question for name, question in asked.items() if question is not None}


@dataclass(slots=True)
class Built:
    """An arm, ready but for anything slow."""

    make: Callable[[], Decide]
    """Does the slow part, such as fitting. What it returns must be picklable."""
    models: tuple[str, ...] = ()
    code: str | None = None
    """A hash of whatever decides its answers, beyond its table and the cases."""
    measure: str = "confidence"
    """What its threshold gates by default."""
    any_model: bool = False
    """Whether it may ask models beyond `models`."""
    trusted: bool = False
    """Whether it returns only `Answers` that a provider has validated."""
    workers: int | None = None
    notes: list[str] = field(default_factory=list)
    swaps: Swaps = field(default_factory=dict)
    measured: list[Thresholds] = field(default_factory=list)
    """The entries of thresholds files that the arms inside it use."""


def build(setup: Setup) -> Built:
    if setup.kind not in KINDS:
        raise unknown("kind", setup.kind, KINDS)
    owners = {"function": "python", "params": "python", "rules": "keywords", "route": "route"}
    for key, owner in owners.items():
        if getattr(setup.spec, key) and setup.kind != owner:
            raise UserError(f"`{key}` belongs to a {owner} arm, and this is a {setup.kind} arm")
    if setup.spec.swap and setup.kind != "python":
        raise UserError(f"only a Python arm has steps to swap, and this is a {setup.kind} arm")
    module, _, name = KINDS[setup.kind].partition(":")
    built: Built = getattr(import_module(module), name)(setup)
    for model in built.models:
        setup.catalog.get(model)
    if deadline := Deadline.of(setup.spec, setup.questions()):
        make = built.make
        built.make, built.trusted = lambda: partial(deadline.keep, make()), False
    return built


def model_arm(setup: Setup) -> Built:
    model = setup.spec.model or setup.name
    if opened := [name for name, each in setup.questions().items() if each.spec.open]:
        raise UserError(
            f"the question {opened[0]!r} is open, so only a Python arm can ask it: "
            "give the arm a `function`, or leave the question out with `only`"
        )
    return Built(lambda: partial(_ask_model, model), (model,), trusted=True)


async def _ask_model(model: str, ctx: Context, case: Case) -> Answers:
    return await ctx.ask(model, state=case.state, questions=case.questions, images=case.images)


def python_arm(setup: Setup) -> Built:
    from runner.arms.swaps import load_swaps
    from specs.files.usercode import load_function

    spec = setup.spec
    function: Callable[..., Any]
    if setup.function:
        function = plain = setup.function
        code = _source_hash(function)
    elif spec.function:
        function = loaded = load_function(spec.function, setup.study.folder)
        plain, code = loaded.load(), loaded.code_hash[:16]
    else:
        raise UserError('a Python arm needs `function = "file.py:name"`')
    is_async = inspect.iscoroutinefunction(plain)
    arm = _PythonArm(function, spec.params, _takes_context(plain, spec.params), is_async)
    models = tuple(dict.fromkeys([*listed(spec.model), *spec.models]))
    swaps, swapped_code = load_swaps(spec, setup.study)
    code = short_hash([code, swapped_code]) if swapped_code else code
    return Built(lambda: arm, models, code, any_model=arm.takes_context, swaps=swaps)


@dataclass(frozen=True, slots=True)
class _PythonArm:
    function: Callable[..., Any]
    params: Mapping[str, Any]
    takes_context: bool
    is_async: bool

    async def __call__(self, ctx: Context, case: Case) -> Any:
        # Other arms and repeats are given the same state.
        case.state = deepcopy(case.state)
        case.questions = dict(case.questions)
        arguments = (ctx, case) if self.takes_context else (case,)
        call = partial(self.function, *arguments, **self.params)
        # A plain function may block, which on the loop would add to every measured latency.
        result = call() if self.is_async else await in_own_thread(call)
        return await result if inspect.isawaitable(result) else result


def _takes_context(function: Callable[..., Any], params: Mapping[str, Any]) -> bool:
    signature = inspect.signature(function)
    required = [
        each
        for each in signature.parameters.values()
        if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
        and each.default is each.empty
        and each.name not in params
    ]
    takes_context = len(required) != 1
    try:
        signature.bind(*[None] * (1 + takes_context), **params)
    except TypeError as error:
        raise UserError(
            f"its function must take (ctx, case) or (case), then the arm's params: {error}"
        ) from None
    return takes_context


def _source_hash(function: Callable[..., Any]) -> str:
    if isinstance(function, partial):
        return short_hash([_source_hash(function.func), function.args, function.keywords])
    target = function if inspect.isroutine(function) else type(function)
    try:
        return short_hash(inspect.getsource(target))
    except (OSError, TypeError):
        code = getattr(target, "__code__", None)
        constants = [each for each in getattr(code, "co_consts", ()) if not inspect.iscode(each)]
        return short_hash([target.__qualname__, code and code.co_code, repr(constants)])
