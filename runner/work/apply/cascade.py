"""The cascade with a guarantee: the cheap arm on every text, an audit, and then the rest."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import anyio.to_thread

from policy.audit import CHEAP, EXPENSIVE, NO_SAVING, Audit, AuditedCascade, Guarantee
from policy.baselines.base import UNFAMILIAR
from runner.arms.arm import Arm
from runner.arms.baselines import yes_and_no
from runner.arms.deployment import Deployment
from runner.runs.lane import Lane, Session
from runner.runs.run import Run
from runner.work.apply.request import ApplyRequest
from runner.work.apply.work import ApplyWork
from runner.work.cases.lane import CaseLanes
from runner.work.cases.rows import AnswerEvidence, CaseRow
from runner.work.cases.task import CaseItem, CaseTask
from specs.cases.case_file import Record
from specs.errors import UserError
from specs.tables.tabular import InMemory

AGREEMENT, RISK = 0.95, 0.05


class TextAnswers(NamedTuple):
    answers: tuple[str, ...] | None
    """None unless every question was answered."""
    sureness: float
    probabilities: list[Mapping[str, float] | None]
    is_unfamiliar: bool

    @classmethod
    def of(
        cls,
        answers: Sequence[str | None],
        reasons: Sequence[str],
        evidence: Sequence[AnswerEvidence],
    ) -> "TextAnswers":
        """Each question is as sure as its first measure, and the text as its least sure one."""
        given = tuple(answer for answer in answers if answer is not None)
        measures = ((each.probability, each.confidence) for each in evidence)
        sure = (next((value for value in each if value is not None), 0.0) for each in measures)
        return cls(
            answers=given if len(given) == len(answers) else None,
            sureness=min(sure, default=0.0),
            probabilities=[each.probabilities or yes_and_no(each.p_yes) for each in evidence],
            is_unfamiliar=UNFAMILIAR in reasons,
        )


@dataclass(slots=True)
class SideItem:
    side: int
    item: CaseItem

    @property
    def unit(self) -> str:
        return self.item.unit


@dataclass(slots=True)
class WorkBetweenRounds:
    """Slow work between two rounds, which is done in a thread and records nothing."""

    work: Callable[[], object]
    unit: str = "chore"


@dataclass(frozen=True, slots=True)
class _EitherArm:
    tasks: Sequence[CaseTask]

    async def __call__(
        self, session: Session, item: SideItem | WorkBetweenRounds
    ) -> TextAnswers | None:
        if isinstance(item, WorkBetweenRounds):
            await anyio.to_thread.run_sync(item.work)
            return None
        row = await self.tasks[item.side].decide(session, item.item)
        reasons = [each.reason or "" for each in row.answers]
        return TextAnswers.of([each.answer for each in row.answers], reasons, row.evidence)


class CascadeWork(ApplyWork):
    purpose = "cascade"

    def __init__(
        self, request: ApplyRequest, table: Path | InMemory, deployment: Deployment, expensive: Arm
    ) -> None:
        if list(expensive.questions) != list(deployment.arm.questions):
            raise UserError(
                f"{deployment.arm.name} and {expensive.name} must answer the same questions"
            )
        super().__init__(request, table, deployment, [deployment.arm, expensive])
        rows = len(self.texts.text_of_row)
        self._audit = Audit.of(rows, request.agreement or AGREEMENT, request.risk or RISK)
        self._cascade = AuditedCascade(self._audit, self.texts.rows_of_text, request.seed)
        self._in_flight = 0
        self.guarantee: Guarantee | None = None
        """Set once the last row is decided."""

    def identity(self) -> dict[str, str]:
        audit = self._audit
        promise = {"agreement": audit.agreement, "risk": audit.risk, "seed": self.request.seed}
        return super().identity() | {name: str(value) for name, value in promise.items()}

    def case_row(self, record: Record, position: int) -> CaseRow:
        row = super().case_row(record, position)
        if self._cascade.audited[position]:
            row.extra = {"audited": True}
        return row

    def lanes(self, run: Run) -> list[Lane]:
        """A dry run cannot know the answers, so it prices the worst: both arms on every text."""
        if run.dry_run:
            return super().lanes(run)
        cases = self.begin(run)
        self._progress = [self._progress_of(arm, cases) for arm in self.arms]
        self._recall(run)
        is_real = run.calls_real_models
        self._tasks = [self.task(arm, calls_real_models=is_real) for arm in self.arms]
        self._lane = Lane(
            f"{self.name}: {self.arms[CHEAP].name}, then {self.arms[EXPENSIVE].name}",
            _EitherArm(self._tasks),
            self._items(run, cases),
            total=2 * self.count,
            done=sum(each.done.count(1) for each in self._progress),
            models=self.models,
            on_result=self._on_result,
            error_of=lambda found: "no answer" if found and not found.answers else None,
        )
        return [self._lane]

    def _recall(self, run: Run) -> None:
        if run.history is None:
            return
        for side, arm in enumerate(self.arms):
            for place, answers, reasons, evidence in run.history.stream(
                """SELECT position, list_transform(answers, lambda _a: _a.answer),
                    list_transform(answers, lambda _a: _a.reason),
                    list_transform(evidence, lambda _e: {
                        probability: _e.probability, confidence: _e.confidence,
                        probabilities: _e.probabilities, p_yes: _e.p_yes})
                FROM _standing_decisions WHERE run = $run AND study = $study AND arm = $arm""",
                run=run.name,
                study=self.name,
                arm=arm.name,
            ):
                if self._progress[side].done[place]:
                    measures = [AnswerEvidence(**each) for each in evidence]
                    self._hear(side, place, TextAnswers.of(answers, reasons, measures))

    def _on_result(self, asked: SideItem | WorkBetweenRounds, found: TextAnswers | None) -> bool:
        if isinstance(asked, SideItem) and found:
            self._hear(asked.side, asked.item.position, found)
            self._progress[asked.side].done[asked.item.position] = 1
        self._in_flight -= 1
        return True

    def _hear(self, side: int, place: int, found: TextAnswers) -> None:
        is_passed_on = side == CHEAP and found.is_unfamiliar
        self._cascade.hear(side, place, None if is_passed_on else found.answers, found.sureness)

    def _items(
        self, run: Run, cases: CaseLanes[Record]
    ) -> Iterator[SideItem | WorkBetweenRounds | None]:
        return self._walk(run, cases, None)

    def _round(
        self, cases: CaseLanes[Record], side: int, wanted: bytearray
    ) -> Iterator[SideItem | None]:
        for item in cases.items(self._progress[side], self.item_maker(self.arms[side]), wanted):
            self._in_flight += 1
            yield SideItem(side, item)
        while self._in_flight:
            yield None

    def _walk(
        self, run: Run, cases: CaseLanes[Record], for_cheap: bytearray | None
    ) -> Iterator[SideItem | None]:
        has_audited = False
        for side, wanted in self._cascade.rounds(for_cheap):
            if has_audited:
                pairs = zip(wanted, self._progress[side].done, strict=True)
                left = sum(1 for is_wanted, is_done in pairs if is_wanted and not is_done)
                self._lane.total = self._lane.done + left
            has_audited = side == EXPENSIVE
            yield from self._round(cases, side, wanted)
        self._lane.total = self._lane.done
        self.guarantee = self._cascade.guarantee()
        row = self.study_row()
        row.notes = [*(row.notes or ()), *self._in_words(self.guarantee)]
        run.journal.append("studies", row)

    def _in_words(self, found: Guarantee) -> Iterator[str]:
        expensive = self.arms[EXPENSIVE].name
        promise = (
            f"agree with what {expensive} would have said on at least {found.agreement * 100:g}% "
            f"of the {found.rows:,} rows"
        )
        if found.holds:
            yield f"These answers {promise}, except with a {found.risk * 100:g}% chance."
            yield f"That is agreement, not accuracy: where {expensive} is wrong, these are too."
        else:
            yield f"NO GUARANTEE that these answers {promise}: resume with --retry-errors."
        yield f"{expensive} was asked about {found.sent / found.rows:.1%} of the rows."
        if found.failed:
            yield f"Its call failed for {found.failed:,} rows, which count as disagreeing."
        yield from self._how_it_went(found)

    def _how_it_went(self, found: Guarantee) -> Iterator[str]:
        cheap, expensive = (arm.name for arm in self.arms)
        if self._audit.chance >= NO_SAVING:
            yield f"With so few rows {cheap} cannot save anything, so it was not asked."
        elif found.sent >= NO_SAVING * found.rows and not found.failed:
            yield f"{cheap} saved little or nothing here: {expensive} alone would do as well."
