"""An arm that is a user's function, with any of its steps swapped."""

import inspect
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from runner.arms.arm import Arm
from runner.arms.brief import Brief
from runner.arms.watch import in_own_thread
from specs.context import Context
from specs.decision import Case
from specs.errors import UserError
from specs.files.imports import imports_of
from specs.files.study import TRUTH, listed
from specs.files.study_lock import short_hash
from specs.files.usercode import (
    InstalledFunction,
    LoadedFunction,
    UserFunction,
    is_reference,
    load_callable,
)


def python_arm(arm: Arm, brief: Brief) -> Arm:
    spec, function = arm.spec, brief.functions.get(arm.name)
    if function is None:
        if not spec.function:
            raise UserError('a Python arm needs `function = "file.py:name"`')
        function = load_callable(spec.function, brief.folder)
    if isinstance(function, LoadedFunction):
        plain, code = function.load(), function.code_hash[:16]
    else:
        plain, code = function, _source_hash(function)
    answerer = _Function(
        function=function,
        params=spec.params,
        takes_context=_takes_context(plain, spec.params),
        is_async=inspect.iscoroutinefunction(plain),
    )
    swaps = _swaps(arm, brief)
    if hashes := [each.code_hash for each in swaps.values() if each != TRUTH]:
        code = short_hash([code, short_hash(hashes)])
    every = [function, *swaps.values()]
    return replace(
        arm,
        imports=imports_of(
            [text for f in every if isinstance(f, UserFunction) for text in f.sources.values()],
            modules=[each.module for each in every if isinstance(each, InstalledFunction)],
        ),
        answerer=answerer,
        models=tuple(dict.fromkeys([*listed(spec.model), *spec.models])),
        any_model=answerer.takes_context,
        code=code,
        swaps=swaps,
    )


def _swaps(arm: Arm, brief: Brief) -> dict[str, Any]:
    swaps: dict[str, Any] = {}
    for target, source in arm.spec.swap.items():
        if source != TRUTH and not is_reference(source):
            raise UserError(f"the swap for {target} is {source!r}: write truth or FILE.py:FUNCTION")
        swaps[target] = source if source == TRUTH else load_callable(source, brief.folder)
    if arm.spec.judge and TRUTH in arm.spec.swap.values():
        raise UserError("a judge makes labels, so none of its steps may be swapped for the truth")
    return swaps


@dataclass(frozen=True, slots=True, kw_only=True)
class _Function:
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
    arguments = ("ctx", "case") if takes_context else ("case",)
    try:
        signature.bind(*arguments, **params)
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
