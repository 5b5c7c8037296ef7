"""An arm: it asks, and then it gates. It needs no case file, no run and no store."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Coroutine, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import inf
from time import perf_counter
from types import MappingProxyType
from typing import Any

import msgspec

from policy.gates import Block, Gate, Redactor
from policy.steps import Steps, Swaps
from runner.arms.decided import CaseDecisions, Decider, GatedDecision, StagedDecision
from runner.arms.examples import Examples, with_examples
from runner.arms.returned import as_returned, decisions_from, reason_for, with_sets
from runner.arms.watch import DEFAULT_PATIENCE_S, CallPacer, Deadline, WatchedContext
from specs.answers import Answers
from specs.cases.case_labels import ScoredQuestion
from specs.context import Context
from specs.decision import Case, Decision, answer_text, state_text
from specs.errors import CallFailed, UserError
from specs.files.imports import Imports
from specs.files.study import TRUTH, ArmSpec
from specs.files.study_lock import short_hash
from specs.files.thresholds import Thresholds
from specs.options import Names
from specs.questions import Image, Json, Question


class AdmittedCase(msgspec.Struct):
    """A case that has passed the block and the redaction. `Arm.admit` makes one."""

    id: str
    state: Json
    images: Sequence[Image] = ()
    blocked: bool = False
    repeat: int = 1
    questions: Mapping[str, Question] | None = None
    """In place of the arm's own, to send their options in another order."""
    truth: Mapping[str, Any] | None = None
    """The true facts, for swapped steps. With them, each step's findings are kept."""


class OwnTime(msgspec.Struct):
    """Set by an answerer whose time on the clock includes a wait for other cases."""

    ms: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ArmOutline:
    """What an arm of any kind is asked, and what it reads."""

    name: str
    spec: ArmSpec
    questions: Mapping[str, ScoredQuestion]
    """The study's questions that the arm answers."""
    worded: Mapping[str, Question]
    """What it asks, in its own words: no open question, and a Noul for each option of a multi."""
    state: Names
    images: list[str]
    """With `state`, the columns that it reads."""
    block: Block
    redact: Redactor


class Answerer(ABC):
    """How one kind of arm reaches its answers. Each kind states the facts in which it differs."""

    kind: str
    models: tuple[str, ...] = ()
    any_model: bool = False
    """Whether it may ask models beyond `models`."""
    members: tuple["Arm", ...] = ()
    """A route's arms."""
    code: str | None = None
    """A hash of whatever decides its answers, beyond its spec and its training."""
    imports: Imports | None = None
    swaps: Swaps = MappingProxyType({})
    turns: CallPacer | None = None
    is_users_code: bool = False
    """If so, it may return anything and read any threshold. If not, it gives checked decisions."""
    may_hang: bool = False
    has_confidence: bool = True
    measures: tuple[str, ...] | None = None
    """All that a threshold may gate. None where it can name its own."""
    learns: bool = False
    """Whether it has a use for training cases."""
    is_recorded: bool = False
    """Whether its answers come from a record, and stand for those of a live arm."""
    cases_at_once: int | None = None
    """How many must be under way to fill its batches. None where it makes none."""

    @abstractmethod
    async def answer(self, ctx: Context, case: Case, own_time: OwnTime) -> Any: ...


class ModelAnswerer(Answerer):
    """Sends the case and its questions to one model."""

    kind = "model"
    measures = ("confidence", "probability", "lowest_confidence", "lowest_probability")

    def __init__(self, outline: ArmOutline) -> None:
        if opened := [name for name, each in outline.questions.items() if each.spec.open]:
            raise UserError(
                f"the question {opened[0]!r} is open, so only a Python arm can ask it: "
                "give the arm a `function`, or leave the question out with `only`"
            )
        self.models = (outline.spec.model or outline.name,)
        self._questions = outline.questions

    async def answer(self, ctx: Context, case: Case, own_time: OwnTime) -> Mapping[str, Decision]:
        if not case.images and _is_empty(case.state):
            raise CallFailed("error", "the case has no text")
        answers = await ctx.ask(
            case.model, state=case.state, questions=case.questions, images=case.images
        )
        if answers.by_question.keys() != self._questions.keys():
            gathered = with_sets(answers, self._questions, case.thresholds)
            return decisions_from(gathered, self._questions)
        decisions = {}
        for name, answer in answers.by_question.items():
            decision = decisions[name] = Decision.of(answer)
            if type(answer.value) is not str:
                decision.answer = answer_text(answer.value)
        return decisions


@dataclass(frozen=True, slots=True, kw_only=True)
class Arm(ArmOutline):
    """Made by `build_arm`. It can be pickled, and can decide many cases at once."""

    answerer: Answerer
    policy: str | None
    """The text of the study's `policy` file."""
    examples: Examples | None
    deadline: Deadline | None
    patience_s: float | None
    """How long its own code may run. None where the code is ours."""
    gates: Mapping[str, Gate]
    thresholds: Mapping[str, float]
    """The thresholds by key, as a Python arm reads them."""
    measured: tuple[Thresholds, ...]
    """The entries of thresholds files that it and its members use."""
    # These follow from the rest, and are read for every case.
    model: str = field(init=False)
    """What it is given as `case.model`."""
    asks_models: bool = field(init=False)
    is_plain_model: bool = field(init=False)
    """Whether its answers come straight from a provider, which has checked them."""

    def __post_init__(self) -> None:
        answerer, settle = self.answerer, partial(object.__setattr__, self)
        settle("model", self.spec.model or next(iter(answerer.models), ""))
        settle("asks_models", answerer.any_model or bool(answerer.models))
        settle("is_plain_model", type(answerer) is ModelAnswerer and self.deadline is None)

    @property
    def kind(self) -> str:
        return self.answerer.kind

    @property
    def models(self) -> tuple[str, ...]:
        return self.answerer.models

    @property
    def members(self) -> tuple["Arm", ...]:
        return self.answerer.members

    @property
    def cases_at_once(self) -> int | None:
        """None too where a case has a time limit, which a long queue would use up."""
        has_time_limit = self.deadline or self.patience_s not in (None, DEFAULT_PATIENCE_S)
        return None if has_time_limit else self.answerer.cases_at_once

    def describe_gates(self) -> str:
        """The arm's gates, in words that a lock file can show."""
        gates = [
            f"{q}: {gate.measure} >= {gate.threshold or 0:g}" for q, gate in self.gates.items()
        ]
        named = [f"{key} {value:g}" for key, value in sorted(self.thresholds.items())]
        return "; ".join([*gates, *named])

    def parts(self) -> dict[str, str]:
        """What a resume or a frozen test may not change."""
        spec = msgspec.structs.replace(self.spec, threshold=None, thresholds_file=None)
        parts = {
            f"arm {self.name}": short_hash(spec),
            f"thresholds of arm {self.name}": self.describe_gates(),
        }
        if self.answerer.code:
            parts[f"code of arm {self.name}"] = self.answerer.code
        if self.examples:
            parts[f"examples of arm {self.name}"] = self.examples.hash
        return parts

    def imported_code(self) -> dict[str, str]:
        """A hash of each module of the user's own that it or its stages import by name."""
        imports = (each.answerer.imports for each in (self, *self.members))
        found = (each.own for each in imports if each)
        return {f"module {name}": code for own in found for name, code in own.items()}

    def admit(
        self, case_id: str, state: Json, *, images: Sequence[Image] = (), screened: Json = None
    ) -> AdmittedCase:
        """The block reads `screened`, the study's state, where this arm reads other columns."""
        text = state if screened is None else screened
        blocked = bool(self.block.patterns) and self.block.matches(state_text(text))
        return AdmittedCase(id=case_id, state=self.redact(state), images=images, blocked=blocked)

    def decide(self, ctx: Context, case: AdmittedCase) -> Coroutine[Any, Any, CaseDecisions]:
        """Whatever goes wrong in the arm, the case goes to review with a reason."""
        if turns := self.answerer.turns:
            return self._decide_in_turn(turns, ctx, case)
        return self._decide(ctx, case)

    async def _decide_in_turn(
        self, turns: CallPacer, ctx: Context, case: AdmittedCase
    ) -> CaseDecisions:
        async with turns.taken():
            return await self._decide(ctx, case)

    async def _decide(self, ctx: Context, case: AdmittedCase) -> CaseDecisions:
        asking = case.questions or self.worded
        if self.examples:
            shown = self.examples.for_case(case.id, case.state)
            asking = with_examples(asking, self.questions, shown)
        given = Case(
            id=case.id,
            state=case.state,
            questions=asking,
            model=self.model,
            images=case.images,
            thresholds=self.thresholds,
            policy=self.policy,
            repeat=case.repeat,
        )
        watched = steps = None
        if self.patience_s:
            ctx = watched = WatchedContext(ctx, self.patience_s)
        if case.truth is not None or self.answerer.swaps:
            ctx = steps = Steps(ctx, given, truth=case.truth or {}, swaps=self.answerer.swaps)
        decisions: Mapping[str, Decision] = {}
        error: BaseException | None = None
        own_time = OwnTime()
        # A route's arms share one context.
        asked_before, ms_before, started = len(ctx.asked), ctx.usage.service_ms, perf_counter()
        try:
            if self.answerer.is_users_code or self.deadline:
                answering = self._checked(ctx, given, own_time)
            else:
                answering = self.answerer.answer(ctx, given, own_time)
            decisions = await (watched.wait_for(answering) if watched else answering)
        except asyncio.CancelledError as raised:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            error = raised  # The arm awaited something that it had cancelled.
        except (Exception, SystemExit) as raised:
            error = raised
            while isinstance(error, BaseExceptionGroup):
                error = error.exceptions[0]
        elapsed_ms = own_time.ms or (perf_counter() - started) * 1000
        asked = ctx.asked[asked_before:]
        time_ms = ctx.usage.service_ms - ms_before or elapsed_ms
        by_question, lowest, stage = {}, _lowest_measures(asked), Decider.of(self.name, asked)
        facts: dict[str, Mapping[str, Any]] = {}
        for name, question in self.questions.items():
            if name not in decisions:
                reason = "invalid_reply" if error is None else reason_for(error)
                gated = GatedDecision(
                    question=name, kind=question.kind, decision=None, reason=reason
                )
            else:
                decision = decisions[name]
                if lowest:
                    decision.measures = {**lowest, **(decision.measures or {})}
                if decision.facts:
                    facts |= decision.facts
                gated = self._gated(name, decision, stage, blocked=case.blocked, time_ms=time_ms)
            by_question[name] = gated
        if steps:
            facts |= {step: found for step, found in steps.facts.items() if step not in facts}
        return CaseDecisions(
            by_question=by_question,
            error=error,
            asked=asked,
            own_stage=stage,
            facts=facts,
            elapsed_ms=elapsed_ms,
        )

    async def _checked(self, ctx: Context, case: Case, own_time: OwnTime) -> dict[str, Decision]:
        answering = self._returned(ctx, case, own_time)
        returned = await (self.deadline.keep(ctx, answering) if self.deadline else answering)
        return decisions_from(returned, self.questions)

    async def _returned(self, ctx: Context, case: Case, own_time: OwnTime) -> Any:
        """The answers in the form in which a Python arm gives them."""
        returned = await self.answerer.answer(ctx, case, own_time)
        if self.answerer.is_users_code:
            return with_sets(returned, self.questions, self.thresholds)
        for name, decision in returned.items():
            decision.answer = as_returned(decision.answer, self.questions[name])
        return returned

    def _gated(
        self,
        question: str,
        decision: Decision,
        own_stage: Decider,
        *,
        blocked: bool,
        time_ms: float,
    ) -> GatedDecision:
        if self.answerer.swaps and TRUTH in self.answerer.swaps.values():
            decision.flags = [*decision.flags, "saw_truth"]
        gate, scored = self.gates[question], self.questions[question]
        if scored.nouls and not decision.review and scored.needs_review(decision.answer):
            decision.review = "review_chosen"
        threshold = gate.threshold_for(decision)
        passed_on = decision.stage if type(decision) is StagedDecision else None
        return GatedDecision(
            question=question,
            kind=scored.spec.kind,
            decision=decision,
            reason=gate.reason(decision, blocked=blocked, time_ms=time_ms),
            stage=passed_on or own_stage,
            measure=None if threshold is None else gate.measure,
            threshold=threshold,
        )


def picked(row: Case | Mapping[str, Json], names: Names) -> Json:
    """The state of an arm that reads these columns."""
    return row[names] if isinstance(names, str) else {name: row[name] for name in names}


def _lowest_measures(asked: Sequence[Answers]) -> dict[str, float]:
    probability = confidence = inf
    for answers in asked:
        for answer in answers.by_question.values():
            if answer.probability is not None and answer.probability < probability:
                probability = answer.probability
            if answer.confidence is not None and answer.confidence < confidence:
                confidence = answer.confidence
    lowest = {"lowest_probability": probability} if probability < inf else {}
    if confidence < inf:
        lowest["lowest_confidence"] = confidence
    return lowest


def _is_empty(state: Json) -> bool:
    if isinstance(state, str):
        return not state or state.isspace()
    return all(map(_is_empty, state.values())) if isinstance(state, dict) else state is None
