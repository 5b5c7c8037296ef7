"""Arms that decide the records of a case file, whether in a study or in `apply`."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from runner.arms.arm import Arm, ModelAnswerer
from runner.providers import open_provider
from runner.providers.images import is_jev, needs_scaling
from runner.runs.lane import Lane, UnfinishedUnits
from runner.runs.run import Run, Work
from runner.work.cases.lane import FAILED, ArmProgress, CaseLanes, ItemOf, unfinished
from runner.work.cases.recheck import MeasuredRun, has_another_fit, recheck_arm
from runner.work.cases.rows import CaseRow, StudyRow
from runner.work.cases.task import CaseItem, CaseTask
from specs.cases.case_file import CaseFile, Record
from specs.errors import BadRequest, UserError
from specs.model import Model
from specs.questions import Request


class CaseWork(Work):
    asked_again = FAILED

    def __init__(self, name: str, arms: Sequence[Arm], file: CaseFile, count: int) -> None:
        self.name, self.arms, self._file, self.count = name, arms, file, count
        self.models = tuple(dict.fromkeys(model for arm in arms for model in arm.models))
        self.afresh: set[str] = set()
        """The arms that decide every case again, since they are no longer what began the run."""

    @property
    @abstractmethod
    def cases(self) -> Iterator[Record]:
        """The cases to decide, in the file's order."""

    @abstractmethod
    def study_row(self) -> StudyRow: ...

    @abstractmethod
    def case_row(self, record: Record, position: int) -> CaseRow: ...

    @abstractmethod
    def task(self, arm: Arm, *, calls_real_models: bool) -> CaseTask: ...

    @abstractmethod
    def item_maker(self, arm: Arm) -> ItemOf[Record, CaseItem]: ...

    def repeats(self, arm: Arm) -> int:
        return 1

    def check_arms(self, models: Mapping[str, Model]) -> None:
        """Find, before any call, what a model would refuse. A route's members count too."""
        for arm in (each for whole in self.arms for each in (whole, *whole.members)):
            if isinstance(arm.answerer, ModelAnswerer):
                model = models[arm.models[0]]
                _check_questions(arm, model)
                if arm.images and is_jev(model):
                    self._check_images(arm, model)

    async def recheck(self, run: Run) -> list[str]:
        """Each start fits a baseline anew, and one result must not stand for two fits."""
        measured = MeasuredRun.resumed(run)
        refitted = {arm.name for arm in self.arms if await self._is_refitted(measured, arm)}
        warnings = await self.recheck_arms(
            measured, [arm for arm in self.arms if arm.name not in refitted]
        )
        cases = self._cases_in(run)
        self.afresh = {
            arm.name
            for arm in self.arms
            if arm.name in refitted and 0 in cases.progress(arm.name, self.repeats(arm)).done
        }
        return warnings + [
            f"{name} learns otherwise than when the run began, so it decides every case again."
            for name in sorted(self.afresh)
        ]

    async def _is_refitted(self, measured: MeasuredRun, arm: Arm) -> bool:
        if not arm.answerer.learns:
            return False
        if any(each.answerer.is_users_code for each in arm.members):
            # A change to the user's code is refused, so the baselines are asked on their own.
            return any(
                has_another_fit(measured, self.name, arm, each, self.item_maker(each), self.cases)
                for each in arm.members
            )
        decide, item_of = self.task(arm, calls_real_models=False).decide, self.item_maker(arm)
        # To decide again is cheap, so a doubt is enough.
        strictly = replace(measured, is_resuming=False)
        try:
            await recheck_arm(strictly, self.name, arm.name, decide, item_of, self.cases)
        except UserError:
            return True
        return False

    async def recheck_arms(self, measured: MeasuredRun, arms: Sequence[Arm]) -> list[str]:
        """Raise if one with code of the user's now decides otherwise. Returns any warnings.

        So too for a baseline that is fitted again to be shipped, perhaps by a later version.
        """
        warnings = []
        for arm in arms:
            is_refitted = arm.answerer.learns and not measured.is_resuming
            if is_refitted or any(each.answerer.is_users_code for each in (arm, *arm.members)):
                task, item_of = self.task(arm, calls_real_models=False), self.item_maker(arm)
                warnings.append(
                    await recheck_arm(
                        measured, task.study, arm.name, task.decide, item_of, self.cases
                    )
                )
        return list(filter(None, warnings))

    def lanes(self, run: Run) -> list[Lane]:
        cases, lanes = self.begin(run), []
        for arm in self.arms:
            if run.dry_run and not arm.asks_models:
                continue
            lane = cases.lane(
                self._progress_of(arm, cases),
                self.task(arm, calls_real_models=run.calls_real_models),
                self.item_maker(arm),
                models=arm.models,
                shares_calls=any(_may_share(arm, other) for other in self.arms),
            )
            if not run.settings.is_distributed:
                lane.local_workers = arm.cases_at_once
            lanes.append(lane)
        return lanes

    def begin(self, run: Run) -> CaseLanes[Record]:
        run.journal.append("studies", self.study_row())
        return self._cases_in(run)

    def _progress_of(self, arm: Arm, cases: CaseLanes[Record]) -> ArmProgress:
        return cases.progress(arm.name, self.repeats(arm), afresh=arm.name in self.afresh)

    def _cases_in(self, run: Run) -> CaseLanes[Record]:
        return CaseLanes(
            run,
            self.name,
            count=self.count,
            read=lambda: self.cases,
            row_of=self.case_row,
            asked_again=self.asked_again,
        )

    def replay(self, run: Run) -> list[UnfinishedUnits]:
        return [
            unfinished(
                run,
                self.name,
                arm.name,
                models=None if arm.answerer.any_model else arm.models,
                asked_again=self.asked_again,
                afresh=arm.name in self.afresh,
            )
            for arm in self.arms
            if arm.asks_models
        ]

    def _check_images(self, arm: Arm, model: Model) -> None:
        columns = [self._file.column(name) for name in arm.images]
        for record in self.cases:
            try:
                for image in self._file.images(record, columns):
                    needs_scaling(image, model.name)
            except BadRequest as error:
                raise UserError(f"{self._file.path} row {record.row}: {error}") from None


def _check_questions(arm: Arm, model: Model) -> None:
    # A provider for the simulator needs no key, and this one sends nothing.
    provider = open_provider(model, simulator_url="http://127.0.0.1")
    try:
        for part in provider.split(Request("text", arm.worded)):
            provider.encode(part)
    except BadRequest as error:
        raise UserError(f"arm {arm.name}: {model.name} cannot take this: {error}") from None


def _may_share(arm: Arm, other: Arm) -> bool:
    if arm is other or not (arm.asks_models and other.asks_models):
        return False
    return (
        arm.answerer.any_model
        or other.answerer.any_model
        or bool(set(arm.models) & set(other.models))
    )
