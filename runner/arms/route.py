"""A live arm that follows a routing policy, as `runner route` works it out from records."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from time import perf_counter

from policy.gates import Block, Gate, measured
from policy.routes import PERSON, Route, parse_route
from policy.steps import Steps, Swaps
from runner.arms.kinds import Built, Decide, Setup
from runner.arms.returned import InvalidAnswer, decisions_from
from runner.work.study.plan import Arm
from runner.work.study.task import is_empty, lowest_measures
from specs.cases.case_labels import ScoredQuestion
from specs.context import Context
from specs.decision import Case, Decision
from specs.errors import CallFailed, UserError
from specs.files.study import TRUTH, Names, listed
from specs.files.study_lock import short_hash
from specs.questions import Json, Question


def route_arm(setup: Setup) -> Built:
    if not setup.spec.route:
        raise UserError('a route arm needs `route = "jev if confidence >= 0.8 else haiku"`')
    route = parse_route(setup.spec.route)
    if route.stages[0].arms[0] == PERSON:
        raise UserError("its route starts with a person, so no arm decides: use `runner label`")
    arms = {name: _sibling(setup, name) for name in route.arms if name != PERSON}
    gate = setup.study.spec.gate

    def make() -> Decide:
        members = {name: _Member.of(arm, setup) for name, arm in arms.items()}
        block = Block(gate.block, gate.block_patterns)
        return _Routed(route, members, list(setup.questions()), block)

    return Built(
        make,
        tuple(dict.fromkeys(model for arm in arms.values() for model in arm.built.models)),
        short_hash([arm.parts() for arm in arms.values()]),
        any_model=any(arm.built.any_model for arm in arms.values()),
        notes=[note for arm in arms.values() for note in arm.built.notes],
        measured=[each for arm in arms.values() for each in arm.gating.measured],
    )


def _sibling(setup: Setup, name: str) -> Arm:
    spec = setup.study.spec.arms.get(name)
    if name == setup.name or (spec and (spec.route or spec.kind == "route")):
        raise UserError(f"{name} is itself a route: write its stages out in this one")
    if spec and (spec.judge or TRUTH in spec.swap.values()):
        raise UserError(f"{name} is a judge or sees the truth, so no route may use it")
    assert setup.sibling
    arm: Arm = setup.sibling(name)
    if lacking := setup.questions().keys() - arm.setup.questions().keys():
        raise UserError(f"{name} does not answer {min(lacking)!r}: narrow the route with `only`")
    own, needed = setup.state, arm.setup.state
    if own != needed and (isinstance(own, str) or not set(listed(needed)) <= set(own)):
        columns = list(dict.fromkeys([*listed(own), *listed(needed)]))
        raise UserError(f"{name} reads other columns: give the route state = {columns}")
    if arm.setup.images not in ([], setup.images):
        raise UserError(f"{name} reads other images: give the route images = {arm.setup.images}")
    return arm


@dataclass(frozen=True, slots=True)
class _Outcome:
    decisions: Mapping[str, Decision]
    usable: Mapping[str, str]
    """The answers that the arm's gate would not hold at any threshold."""
    failure: Exception | None = None


@dataclass(frozen=True, slots=True)
class _Member:
    """An arm of the route, which is given what it would be given on its own."""

    decide: Decide
    questions: Mapping[str, ScoredQuestion]
    worded: Mapping[str, Question]
    shares_wording: bool
    columns: Names | None
    """None where it reads the route's whole state."""
    has_images: bool
    needs_text: bool
    model: str
    thresholds: Mapping[str, float]
    gates: Mapping[str, Gate]
    swaps: Swaps

    @classmethod
    def of(cls, arm: Arm, route: Setup) -> "_Member":
        setup, gates = arm.setup, arm.gating.gates
        return cls(
            arm.decide,
            setup.questions(),
            setup.worded(),
            setup.worded() == route.worded(),
            None if setup.state == route.state else setup.state,
            bool(setup.images),
            arm.built.trusted,
            setup.spec.model or next(iter(arm.built.models), ""),
            arm.gating.thresholds,
            {q: replace(gate, threshold=None, named_thresholds={}) for q, gate in gates.items()},
            arm.built.swaps,
        )

    async def ask(self, ctx: Context, case: Case) -> _Outcome:
        case = replace(
            case,
            state=self._state(case.state),
            # The route's own questions carry any shuffled order.
            questions=case.questions if self.shares_wording else self.worded,
            model=self.model,
            images=case.images if self.has_images else (),
            thresholds=self.thresholds,
        )
        if self.swaps:
            ctx = Steps(ctx, case, truth={}, swaps=self.swaps)
        asked, service_ms, started = len(ctx.asked), ctx.usage.service_ms, perf_counter()
        try:
            if self.needs_text and not case.images and is_empty(case.state):
                raise CallFailed("error", "the case has no text")
            decisions = decisions_from(await self.decide(ctx, case), self.questions)
        except Exception as error:
            return _Outcome({}, {}, error)
        time_ms = ctx.usage.service_ms - service_ms or (perf_counter() - started) * 1000
        lowest, usable = lowest_measures(ctx.asked[asked:]), {}
        for name, decision in decisions.items():
            decision.measures = lowest | dict(decision.measures or {})
            if self.gates[name].reason(decision, time_ms=time_ms) in (None, PERSON):
                usable[name] = decision.answer
        return _Outcome(decisions, usable)

    def _state(self, state: Json) -> Json:
        if self.columns is None:
            return state
        if isinstance(self.columns, str):
            return state[self.columns]
        return {column: state[column] for column in self.columns}


@dataclass(frozen=True, slots=True)
class _Routed:
    route: Route
    members: Mapping[str, _Member]
    questions: Sequence[str]
    block: Block

    async def __call__(self, ctx: Context, case: Case) -> dict[str, Decision]:
        outcomes: dict[str, _Outcome] = {}
        return {name: await self._decide(ctx, case, name, outcomes) for name in self.questions}

    async def _decide(
        self, ctx: Context, case: Case, question: str, outcomes: dict[str, _Outcome]
    ) -> Decision:
        blocked = bool(self.block) and self.block.matches(case.text)
        met: list[str] = []
        for stage in self.route.stages:
            for name in stage.arms:
                if name == PERSON:
                    answered = [each for each in met if question in outcomes[each].decisions]
                    proposer = (answered or met)[-1]
                    return replace(_standing(proposer, question, outcomes), review=PERSON)
                if name not in outcomes:
                    outcomes[name] = await self.members[name].ask(ctx, case)
                met.append(name)
            first = stage.arms[0]
            decision = outcomes[first].decisions.get(question)
            measure = stage.measure or self.members[first].gates[question].measure
            answers = [outcomes[name].usable.get(question) for name in stage.arms]
            value = measured(decision, measure) if decision else None
            if not blocked and stage.settles(answers, value):
                break
        return _standing(first, question, outcomes)


def _standing(arm: str, question: str, outcomes: Mapping[str, _Outcome]) -> Decision:
    outcome = outcomes[arm]
    if question not in outcome.decisions:
        raise outcome.failure or InvalidAnswer(f"{arm} gave no answer to {question!r}")
    return replace(outcome.decisions[question], threshold_key=None, details={"decided_by": arm})
