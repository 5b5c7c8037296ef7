"""A shipped folder as an arm of a study, so that one version can be tested against another."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from runner.arms.arm import Answerer, Arm, ArmOutline, OwnTime, picked
from runner.arms.decided import StagedDecision
from runner.arms.returned import InvalidAnswer
from specs.answers import Answers
from specs.context import Context, ContextWrapper
from specs.decision import Case, Decision
from specs.errors import UserError, shortened
from specs.lists import listed
from specs.model import Model
from specs.options import Names
from specs.questions import Json


@dataclass(frozen=True, slots=True, kw_only=True)
class ShippedArm:
    arm: Arm
    version: str
    screened: Names
    """The columns that its block reads."""
    models: Mapping[str, Model]
    """Its models, by the name that it asks for. Each `Model.name` is the name in the run."""


class ShippedAnswerer(Answerer):
    """It decides as it would at work: with its own wording, thresholds, block and models."""

    kind = "shipped"
    has_confidence = False

    def __init__(self, outline: ArmOutline, shipped: ShippedArm) -> None:
        own = shipped.arm
        self._shipped, self._outline = shipped, outline
        self._names = {name: model.name for name, model in shipped.models.items()}
        self.models = tuple(self._names[name] for name in own.models)
        self.any_model, self.code = own.answerer.any_model, shipped.version
        self._own_ids = _paired_questions(outline, own)
        needed = list(dict.fromkeys([*listed(shipped.screened), *listed(own.state)]))
        given = listed(outline.state)
        # One column of text is that text, whatever the two files call it.
        self._column = needed[0] if len(needed) == len(given) == 1 else None
        if not self._column and not set(needed) <= set(given):
            raise UserError(f"it reads {', '.join(needed)}: give the study, or --text, all of them")
        if own.images and not outline.images:
            raise UserError(f"it reads images: give the study images = {own.images}")

    async def answer(self, ctx: Context, case: Case, own_time: OwnTime) -> dict[str, Decision]:
        own, row = self._shipped.arm, self._row(case.state)
        admitted = own.admit(
            case.id,
            picked(row, own.state),
            images=case.images if own.images else (),
            screened=picked(row, self._shipped.screened) or "",
        )
        admitted.repeat = case.repeat
        decided = await own.decide(_RenamingContext(ctx, self._names), admitted)
        own_time.ms = decided.elapsed_ms
        decisions: dict[str, Decision] = {}
        for name, own_id in self._own_ids.items():
            gated = decided.by_question[own_id]
            if gated.decision is None:
                raise decided.error or InvalidAnswer(f"it gave no answer to {own_id!r}")
            decision = decisions[name] = StagedDecision.of_stage(gated.decision, gated.stage)
            # An answer that is no option of this study stands as it is, and is wrong.
            decision.answer = self._as_in_study(name, decision.answer)
            decision.review, decision.threshold_key = gated.reason, None
        return decisions

    def _row(self, state: Json) -> Mapping[str, Json]:
        names = self._outline.state
        row: Mapping[str, Json] = {names: state} if isinstance(names, str) else state
        return {self._column: next(iter(row.values()))} if self._column else row

    def _as_in_study(self, name: str, answer: str) -> str:
        question = self._outline.questions[name]
        return answer if answer in (question.options or ()) else question.match(answer) or answer


class _RenamingContext(ContextWrapper):
    def __init__(self, ctx: Context, names: Mapping[str, str]) -> None:
        super().__init__(ctx)
        self._names = names

    async def ask(self, model: str, **request: Any) -> Answers:
        return await self._ctx.ask(self._names.get(model, model), **request)


def _paired_questions(outline: ArmOutline, own: Arm) -> dict[str, str]:
    """The folder's id for each of the study's questions. Two lone questions are the same one."""
    if len(outline.questions) == len(own.questions) == 1:
        paired = dict(zip(outline.questions, own.questions, strict=True))
    elif lacking := outline.questions.keys() - own.questions.keys():
        raise UserError(f"it does not answer {min(lacking)!r}: narrow the arm with `only`")
    else:
        paired = {name: name for name in outline.questions}
    for name, own_id in paired.items():
        asked, options = outline.questions[name], own.questions[own_id].options
        if asked.options and options and not any(map(asked.option, options)):
            raise UserError(f"none of its answers ({shortened(options, 6)}) is a label of {name!r}")
    return paired
