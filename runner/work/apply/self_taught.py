"""A cascade with no cheap arm of its own: it teaches a student, and then takes the audited walk."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from policy.audit import CHEAP, EXPENSIVE, NO_SAVING, Guarantee
from policy.baselines.encoder import Encoder
from policy.teaching import Curriculum, Guess
from runner.arms.arm import Arm
from runner.arms.baselines import BaselineAnswerer, TrainingCase
from runner.arms.build import build_arm
from runner.arms.deployment import Deployment
from runner.runs.lane import Lane
from runner.runs.run import Run
from runner.work.apply.cascade import CascadeWork, SideItem, TextAnswers, WorkBetweenRounds
from runner.work.apply.request import ApplyRequest
from runner.work.cases.lane import CaseLanes
from runner.work.cases.recheck import MeasuredRun
from runner.work.cases.rows import StudyRow
from runner.work.study.from_runs import terms_of
from specs.cases.case_file import Record
from specs.decision import state_text
from specs.errors import UserError
from specs.tables.tabular import InMemory

Each = TypeVar("Each")

_AT_A_TIME = 500
"""The texts in one chore, so that a stop never waits long."""


class SelfTaughtWork(CascadeWork):
    """A resume goes through the same rounds again, and finds their answers in the store."""

    def __init__(
        self, request: ApplyRequest, table: Path | InMemory, deployment: Deployment, expensive: Arm
    ) -> None:
        if expensive.images:
            raise UserError(
                f"a student reads only text, and {expensive.name} reads images: name a cheap arm "
                "in --arms"
            )
        super().__init__(request, table, deployment, expensive)
        self._curriculum = Curriculum(self._audit, self.texts.rows_of_text, request.seed)
        self._pool = dict.fromkeys(self._curriculum.pool, "")
        """The text of each, once it is read."""
        self._heard: dict[int, TextAnswers] = {}
        self._student = deployment.arm

    async def recheck(self, run: Run) -> list[str]:
        """The student has learnt nothing yet, and the walk's guarantee holds whatever it learns."""
        return await self.recheck_arms(MeasuredRun.resumed(run), [self.arms[EXPENSIVE]])

    def lanes(self, run: Run) -> list[Lane]:
        if run.settings.is_distributed:
            raise UserError("a student learns in one process: leave out --workers and --scheduler")
        return super().lanes(run)

    def study_row(self) -> StudyRow:
        row, teacher = super().study_row(), self.arms[EXPENSIVE]
        ids = " ".join(self.deployment.brief.catalog.get(name).id for name in teacher.models)
        row.notes = [*(row.notes or ()), *filter(None, [terms_of(teacher.name, ids)])]
        return row

    def _hear(self, side: int, place: int, found: TextAnswers) -> None:
        super()._hear(side, place, found)
        if side == EXPENSIVE and found.answers and place in self._pool:
            self._heard[place] = found

    def _items(
        self, run: Run, cases: CaseLanes[Record]
    ) -> Iterator[SideItem | WorkBetweenRounds | None]:
        done = [each.done for each in self._progress]
        if all(map(max, *done)):  # An earlier attempt got past the teaching.
            for_student = bytearray(done[CHEAP])
        elif self._audit.chance >= NO_SAVING:
            for_student = bytearray(self.count)
        else:
            yield from self._teach(cases)
            for_student = bytearray([self._curriculum.is_worth_using]) * self.count
            for place in self._curriculum.taught:
                for_student[place] = False
        self._tasks[CHEAP] = self.task(self._student, calls_real_models=run.calls_real_models)
        yield from self._walk(run, cases, for_student)

    def _teach(self, cases: CaseLanes[Record]) -> Iterator[SideItem | WorkBetweenRounds | None]:
        curriculum, name = self._curriculum, self._student.name
        yield from self._chore(self._read_pool)
        encoder = Encoder.named(_answerer(self._student).encoder_name)
        for number, some in enumerate(_in_parts(list(self._pool.values()))):
            self._lane.state = f"{name} has read {number * _AT_A_TIME:,} of {len(self._pool):,}"
            yield from self._chore(partial(encoder.encode_all, some))
        while curriculum.to_ask:
            wanted = bytearray(self.count)
            for place in curriculum.to_ask:
                wanted[place] = True
            yield from self._round(cases, EXPENSIVE, wanted)
            yield from self._chore(self._learn)
            taught = len(curriculum.taught)
            yield from self._chore(self._choose)
            self._lane.state = (
                f"{name} has learnt from {taught:,}, and would send on "
                f"{curriculum.expected_share:.0%}"
            )
        self._lane.state = ""

    def _chore(self, work: Callable[[], object]) -> Iterator[WorkBetweenRounds | None]:
        self._in_flight += 1
        self._lane.total += 1
        yield WorkBetweenRounds(work)
        while self._in_flight:
            yield None

    def _read_pool(self) -> None:
        admit = self.texts.admitter(self._student)
        for place, record in enumerate(self.texts):
            if place in self._pool:
                self._pool[place] = state_text(admit(record).state)

    def _learn(self) -> None:
        """Only from the rounds so far, although a resume has heard more."""
        examples: dict[str, list[TrainingCase]] = {name: [] for name in self._student.questions}
        for place in sorted(self._curriculum.taught & self._heard.keys()):
            found = self._heard[place]
            told = zip(examples.values(), found.answers or (), found.probabilities, strict=True)
            for own, answer, probabilities in told:
                own.append(TrainingCase(self._pool[place], answer, probabilities))
        name, brief = self._student.name, self.deployment.brief
        fitted = _answerer(self._student).fit(examples, is_self_taught=True)
        self._student = build_arm(name, replace(brief, fitted={**brief.fitted, name: fitted}))

    def _choose(self) -> None:
        guesses: dict[int, Guess] = {}
        for places in _in_parts(self._curriculum.candidates()):
            decided = _answerer(self._student).decide_all([self._pool[place] for place in places])
            for place, decisions in zip(places, decided, strict=True):
                own = [decisions[name] for name in self._student.questions]
                sureness = math.prod(each.probability or 0 for each in own)
                guesses[place] = Guess(tuple(each.answer for each in own), sureness)
        told = {place: found.answers for place, found in self._heard.items()}
        self._curriculum.choose(guesses, told)

    def _how_it_went(self, found: Guarantee) -> Iterator[str]:
        student, teacher = (arm.name for arm in self.arms)
        taught = self._progress[CHEAP].done.count(0)
        if 0 < taught < self.count:
            yield f"{student} learnt from {taught:,} of its answers, which are among those."
            yield from super()._how_it_went(found)
        elif self._audit.chance >= NO_SAVING:
            yield from super()._how_it_went(found)
        else:
            yield (
                f"{student} could not learn to give {teacher}'s answers on these rows, so they are "
                f"all {teacher}'s. No text was asked about twice."
            )


def _answerer(student: Arm) -> BaselineAnswerer:
    assert isinstance(student.answerer, BaselineAnswerer)
    return student.answerer


def _in_parts(items: Sequence[Each]) -> Iterator[Sequence[Each]]:
    return (items[start : start + _AT_A_TIME] for start in range(0, len(items), _AT_A_TIME))
