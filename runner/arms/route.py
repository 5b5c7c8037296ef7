"""A live arm that follows a routing policy, as `runner route` works it out from records."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from policy.gates import measured
from policy.routes import PERSON, Route
from runner.arms.arm import AdmittedCase, Answerer, Arm, ArmOutline, OwnTime, picked
from runner.arms.decided import CaseDecisions, GatedDecision, StagedDecision
from runner.arms.returned import InvalidAnswer
from specs.context import Context
from specs.decision import Case, Decision
from specs.errors import UserError
from specs.files.study_lock import short_hash
from specs.lists import listed


class RouteAnswerer(Answerer):
    kind = "route"
    may_hang = True

    def __init__(self, outline: ArmOutline, route: Route, members: Sequence[Arm]) -> None:
        for member in members:
            _check_fits(member, outline)
        self.members = tuple(members)
        self.models = tuple(dict.fromkeys(model for each in members for model in each.models))
        self.any_model = any(each.answerer.any_model for each in members)
        self.learns = any(each.answerer.learns for each in members)
        self.code = short_hash([each.parts() for each in members])
        if all(wanted := [each.cases_at_once or 0 for each in members]):
            self.cases_at_once = max(wanted)
        self._route, self._outline = route, outline
        self._stages = {each.name: _as_stage(each) for each in members}

    async def answer(self, ctx: Context, case: Case, own_time: OwnTime) -> dict[str, Decision]:
        heard: dict[str, CaseDecisions] = {}
        questions = self._outline.questions
        decisions = {name: await self._follow(ctx, case, name, heard) for name in questions}
        own_time.ms = sum(each.elapsed_ms for each in heard.values())
        return decisions

    async def _follow(
        self, ctx: Context, case: Case, question: str, heard: dict[str, CaseDecisions]
    ) -> Decision:
        block = self._outline.block
        blocked = bool(block) and block.matches(case.text)
        met: list[str] = []
        for stage in self._route.stages:
            for name in stage.arms:
                if name == PERSON:
                    answered = [each for each in met if heard[each].by_question[question].decision]
                    proposer = (answered or met)[-1]
                    return replace(self._standing(proposer, question, heard), review=PERSON)
                if name not in heard:
                    member = self._stages[name]
                    heard[name] = await member.decide(ctx, self._case_for(member, case))
                met.append(name)
            first = stage.arms[0]
            decision = heard[first].by_question[question].decision
            measure = stage.measure or self._stages[first].gates[question].measure
            answers = [_usable(heard[name].by_question[question]) for name in stage.arms]
            value = measured(decision, measure) if decision else None
            if not blocked and stage.settles(answers, value):
                break
        return self._standing(first, question, heard)

    def _case_for(self, member: Arm, case: Case) -> AdmittedCase:
        """What the arm would be given on its own."""
        return AdmittedCase(
            id=case.id,
            state=case.state if member.state == self._outline.state else picked(case, member.state),
            images=case.images if member.images else (),
            repeat=case.repeat,
            # The route's own questions carry any shuffled order.
            questions=case.questions if member.worded == self._outline.worded else None,
        )

    def _standing(self, arm: str, question: str, heard: Mapping[str, CaseDecisions]) -> Decision:
        gated = heard[arm].by_question[question]
        if gated.decision is None:
            raise heard[arm].error or InvalidAnswer(f"{arm} gave no answer to {question!r}")
        decision = StagedDecision.of_stage(gated.decision, gated.stage)
        decision.threshold_key = None
        return decision


def _check_fits(member: Arm, route: ArmOutline) -> None:
    name, own, needed = member.name, route.state, member.state
    if lacking := route.questions.keys() - member.questions.keys():
        raise UserError(f"{name} does not answer {min(lacking)!r}: narrow the route with `only`")
    if own != needed and (isinstance(own, str) or not set(listed(needed)) <= set(own)):
        columns = list(dict.fromkeys([*listed(own), *listed(needed)]))
        raise UserError(f"{name} reads other columns: give the route state = {columns}")
    if member.images not in ([], route.images):
        raise UserError(f"{name} reads other images: give the route images = {member.images}")


def _as_stage(arm: Arm) -> Arm:
    """The route's thresholds and its patience take the place of the arm's own."""
    gates = {q: replace(gate, threshold=None, named_thresholds={}) for q, gate in arm.gates.items()}
    return replace(arm, gates=gates, patience_s=None)


def _usable(gated: GatedDecision) -> str | None:
    return gated.answer if gated.reason in (None, PERSON) else None
