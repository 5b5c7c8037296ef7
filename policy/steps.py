"""Keeps what each step of an arm established, and swaps a step for code or for the truth.

A step is an `ask`, whose facts are its answers by question id, or a call of `code_step`.
"""

from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from inspect import isawaitable
from typing import Any, Literal, TypeAlias

import orjson

from specs.answers import Answer, Answers, Usage
from specs.context import Context, ContextWrapper
from specs.decision import answer_text
from specs.errors import UserError
from specs.questions import Choice, Image, Json, Noul, Question, Score
from specs.tables.cells import fold, parse_bool, parse_date, parse_number

Facts: TypeAlias = Mapping[str, Any]
Replacement: TypeAlias = Callable[[Any, Facts], Facts | Awaitable[Facts]]
"""Takes the case and the facts of the earlier steps, and returns this step's facts."""
Swaps: TypeAlias = Mapping[str, Literal["truth"] | Replacement]
"""By step, or by `step.fact` for one fact alone."""

_EXAMPLES = {"boolean": False, "number": 0, "duration": 0, "compute": 0, "list": [], "object": {}}


async def code_step(ctx: Context, step: str, facts: Facts) -> dict[str, Any]:
    """Name what code has worked out, so that it is graded and can be swapped like an `ask`.

    Go on with the facts that this returns.
    """
    if isinstance(ctx, Steps):
        return await ctx.code_step(step, facts)
    return dict(facts)


class Steps(ContextWrapper):
    """A `Context` that stands between one arm and the engine, for one repeat of one case."""

    def __init__(self, ctx: Context, case: Any, *, truth: Facts, swaps: Swaps) -> None:
        super().__init__(ctx)
        self._case = case
        self._truth = truth
        self._swaps = swaps
        self._asked: list[Answers] = []
        self.facts: dict[str, dict[str, Any]] = {}

    @property
    def asked(self) -> Sequence[Answers]:
        return self._asked

    async def ask(
        self,
        model: str,
        *,
        state: Json,
        questions: Mapping[str, Question],
        step: str = "ask",
        images: Sequence[Image] = (),
        reference_date: date | None = None,
        counted: bool = True,
    ) -> Answers:
        given = {}
        for name, value in (await self._swapped(step, questions)).items():
            with _swapping(step, name):
                given[name] = _answer(questions[name], value)
        if counted:
            # If the call fails, the step is left with no facts, which is how blame finds it.
            self._keep(step, {})
        if given and len(given) == len(questions):
            answers = Answers(given, model="code", served_model=None, step=step, usage=Usage())
        else:
            # The request stays whole, so the other answers are those of the unswapped arm.
            answers = await self._ctx.ask(
                model,
                state=state,
                questions=questions,
                step=step,
                images=images,
                reference_date=reference_date,
                counted=counted,
            )
            if given:
                answers = replace(answers, by_question=answers.by_question | given)
        self._asked.append(answers)
        if counted:
            self._keep(step, {name: answer.value for name, answer in answers.items()})
        return answers

    async def code_step(self, step: str, facts: Facts) -> dict[str, Any]:
        established = dict(facts)
        for name, value in (await self._swapped(step, facts)).items():
            with _swapping(step, name):
                established[name] = _like(facts[name], value)
        self._keep(step, established)
        return established

    def _keep(self, step: str, facts: Facts) -> None:
        self.facts.setdefault(step, {}).update(facts)

    async def _swapped(self, step: str, names: Collection[str]) -> dict[str, Any]:
        values: dict[str, Any] = {}
        if not self._swaps:
            return values
        targets = [(step, names), *((f"{step}.{name}", [name]) for name in names)]
        for target, covered in targets:
            if (swap := self._swaps.get(target)) is None:
                continue
            source = self._truth if swap == "truth" else await self._run(target, swap, names)
            values |= {name: source[name] for name in covered if name in source}
        return values

    async def _run(self, target: str, function: Replacement, names: Collection[str]) -> Facts:
        earlier = {name: value for facts in self.facts.values() for name, value in facts.items()}
        result = function(self._case, earlier)
        facts = await result if isawaitable(result) else result
        if not isinstance(facts, Mapping) or not set(facts) <= set(names):
            raise UserError(
                f"the function swapped in for {target!r} returned {facts!r:.80}: "
                f"return a dict with keys among {', '.join(names)}"
            )
        return facts


def _like(original: Any, value: Any) -> Any:
    """A true fact from a case file may be text, where the arm's code expects another type."""
    if not isinstance(value, str) or isinstance(original, str):
        return value
    if fold(value) == "null":
        return None
    if isinstance(original, bool):
        return parse_bool(value)
    if isinstance(original, int | float):
        number = parse_number(value, decimal=".")
        return int(number) if isinstance(original, int) and number.is_integer() else number
    if type(original) is date:
        return parse_date(value)
    return orjson.loads(value) if isinstance(original, list | dict) else value


def _answer(question: Question, value: Any) -> Answer:
    """A swapped-in value is certain, so it passes any gate that the arm has."""
    certain: dict[str, Any] = {"probability": 1.0, "confidence": 1.0}
    if isinstance(question, Choice):
        text = answer_text(value)
        options = {fold(option): option for option in question.options}
        choice = text if text in question.options else options.get(fold(text))
        if choice is None:
            raise ValueError(f"{text!r:.80} is not one of {', '.join(question.options)}")
        spread = dict.fromkeys(question.options, 0.0) | {choice: 1.0}
        return Answer("choice", choice, probabilities=spread, **certain)
    if isinstance(question, Noul):
        yes = parse_bool(answer_text(value))
        return Answer("noul", yes, noul=float(yes), **certain)
    if isinstance(question, Score):
        levels = [str(level) for level in range(len(question.levels))]
        if (text := answer_text(value)) not in levels:
            raise ValueError(f"{text!r:.80} is not a level from 0 to {levels[-1]}")
        spread = dict.fromkeys(levels, 0.0) | {text: 1.0}
        return Answer("score", int(text), probabilities=spread, score=float(text), **certain)
    return Answer("field", _like(_EXAMPLES.get(question.type), value), details={}, **certain)


@contextmanager
def _swapping(step: str, name: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise UserError(f"cannot swap in a value for {step}.{name}: {error}") from error
