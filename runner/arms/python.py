"""An arm that is a user's function, with any of its steps swapped."""

import inspect
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
from typing import Any

from runner.arms.arm import Answerer, ArmOutline, OwnTime
from runner.arms.brief import ArmBrief
from runner.arms.watch import CallPacer, in_own_thread
from specs.context import Context
from specs.decision import Case
from specs.errors import UserError
from specs.files.imports import imports_of
from specs.files.study import TRUTH, ArmSpec
from specs.files.study_lock import short_hash
from specs.files.usercode import (
    InstalledFunction,
    LoadedFunction,
    UserFunction,
    is_reference,
    load_callable,
)
from specs.lists import listed


class PythonAnswerer(Answerer):
    kind = "python"
    is_users_code = may_hang = True

    def __init__(self, outline: ArmOutline, brief: ArmBrief) -> None:
        spec, function = outline.spec, brief.functions.get(outline.name)
        if function is None:
            if not spec.function:
                raise UserError('a Python arm needs `function = "file.py:name"`')
            function = load_callable(spec.function, brief.folder)
        if isinstance(function, LoadedFunction):
            plain, self.code = function.load(), function.code_hash[:16]
        else:
            plain, self.code = function, _source_hash(function)
        self.function, self._params = function, spec.params
        self.any_model = self._takes_context = _takes_context(plain, spec.params)
        self.models = tuple(dict.fromkeys([*listed(spec.model), *spec.models]))
        self.turns = None if inspect.iscoroutinefunction(plain) else CallPacer()
        self.swaps = swaps = _swaps(spec, brief)
        if hashes := [each.code_hash for each in swaps.values() if each != TRUTH]:
            self.code = short_hash([self.code, short_hash(hashes)])
        every = [function, *swaps.values()]
        self.imports = imports_of(
            [text for f in every if isinstance(f, UserFunction) for text in f.sources.values()],
            modules=[each.module for each in every if isinstance(each, InstalledFunction)],
        )

    async def answer(self, ctx: Context, case: Case, own_time: OwnTime) -> Any:
        # Other arms and repeats are given the same state.
        case.state = deepcopy(case.state)
        case.questions = dict(case.questions)
        arguments = (ctx, case) if self._takes_context else (case,)
        call = partial(self.function, *arguments, **self._params)
        if self.turns is None:
            return await call()
        # A plain function may block, which on the loop would add to every measured latency.
        result, seconds = await in_own_thread(partial(self.turns.timed, call))
        if inspect.isawaitable(result):
            return await result
        own_time.ms = seconds * 1000
        return result


def _swaps(spec: ArmSpec, brief: ArmBrief) -> dict[str, Any]:
    swaps: dict[str, Any] = {}
    for target, source in spec.swap.items():
        if source != TRUTH and not is_reference(source):
            raise UserError(f"the swap for {target} is {source!r}: write truth or FILE.py:FUNCTION")
        swaps[target] = source if source == TRUTH else load_callable(source, brief.folder)
    if spec.judge and TRUTH in spec.swap.values():
        raise UserError("a judge makes labels, so none of its steps may be swapped for the truth")
    return swaps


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
