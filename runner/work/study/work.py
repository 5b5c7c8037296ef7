"""A study as a run's work: what is left to do, as one lane for each arm."""

from collections.abc import Iterator, Mapping

import msgspec

from db.schema import literal
from runner.arms.arm import Arm
from runner.arms.deployment import check_use
from runner.work.cases.lane import FAILED, ItemOf
from runner.work.cases.rows import CaseRow, StudyRow, unit_of
from runner.work.cases.task import CaseItem, CaseTask
from runner.work.cases.work import CaseWork
from runner.work.study.plan import TEST, StudyPlan
from runner.work.study.rows import CaseRows, study_row
from specs.cases.case_file import ALL, Record
from specs.errors import UserError
from specs.files.study import StudyRequest
from specs.files.study_lock import short_hash
from specs.model import Model


class StudyWork(CaseWork):
    kind = "study"

    def __init__(self, plan: StudyPlan) -> None:
        super().__init__(plan.study.name, plan.arms, plan.cases.file, plan.strata.total())
        self.plan, self.pinned_models, self.data = plan, plan.pinned_models, plan.spec.data
        self.case_rows = CaseRows(plan)
        if plan.opens_test:
            # A frozen test split keeps its first outcomes.
            self.asked_again = f"""{FAILED} AND case_id NOT IN (SELECT case_id FROM _cases
                WHERE run = $run AND study = {literal(self.name)} AND split = '{TEST}')"""

    @property
    def cases(self) -> Iterator[Record]:
        splits = self.plan.splits
        if self.count == self.plan.cases.strata.total():
            return iter(self.plan.cases)
        return (record for record in self.plan.cases if record.stratum.split in splits)

    def spec(self) -> StudyRequest:
        if self.plan.splits == {ALL}:
            return self.plan.request
        # A later freeze would change the default.
        return msgspec.structs.replace(self.plan.request, split=sorted(self.plan.splits))

    def identity(self) -> dict[str, str]:
        plan = self.plan
        parts = plan.parts() | {"split": ",".join(sorted(plan.splits))}
        for arm in plan.arms:
            parts |= arm.parts() | arm.imported_code()
        if plan.hash_key:
            parts["key file"] = short_hash(plan.hash_key)
        return parts | ({"limits": short_hash(plan.spec.limits)} if plan.opens_test else {})

    def check(self, models: Mapping[str, Model], *, simulated: bool) -> None:
        check_use(self.arms, self.data, simulated=simulated)
        if self.plan.opens_test:
            self._check_frozen()
        self.check_arms(models)

    def study_row(self) -> StudyRow:
        return study_row(self.plan)

    def case_row(self, record: Record, position: int) -> CaseRow:
        return self.case_rows.of(record)

    def repeats(self, arm: Arm) -> int:
        return 1 if arm.spec.judge else self.plan.spec.repeat

    def task(self, arm: Arm, *, calls_real_models: bool) -> CaseTask:
        plan = self.plan
        return CaseTask(
            study=self.name,
            arm=arm,
            data=self.data,
            hash_key=plan.hash_key,
            is_live=calls_real_models,
            shuffle_seed=plan.shuffle_seed,
            sees_stored_state=arm.state == plan.spec.cases.state,
        )

    def item_maker(self, arm: Arm) -> ItemOf[Record, CaseItem]:
        plan, file, is_plain_model = self.plan, self.plan.cases.file, arm.is_plain_model
        state_of, screened_of = file.getter(arm.state), file.getter(plan.spec.cases.state)
        image_columns = [file.column(name) for name in arm.images]

        def item_of(record: Record, position: int, repeat: int, revision: int) -> CaseItem:
            case = arm.admit(
                record.id,
                state_of(record.cells),
                images=file.images(record, image_columns) if image_columns else (),
                screened=screened_of(record.cells) or "",
            )
            case.repeat = repeat
            labels = [] if is_plain_model else plan.cases.labels(record)
            if arm.answerer.swaps:
                # The truth about a question is its label, in the first label set that has one.
                truth = {each.question: each.label for each in reversed(labels)}
                case.truth = truth | (plan.redact(file.facts(record)) or {})
            elif not is_plain_model:
                case.truth = file.facts(record)
            return CaseItem(
                unit=unit_of(self.name, record.id, repeat),
                case=case,
                position=position,
                revision=revision,
                labelled=[each.question for each in labels] if labels else (),
            )

        return item_of

    def _check_frozen(self) -> None:
        plan = self.plan
        others = sorted({each.split for each in plan.cases.strata} - {TEST, "train"})
        instead = f", or try it with --split {others[0]}" if others else ""
        if plan.lock is None:
            freeze = f"run `runner freeze {plan.request.study}`"
            first = freeze if plan.study.path else "save it as a .toml file for `runner freeze`"
            raise UserError(
                f"{self.name} declares limits, so its test split opens only once it is frozen: "
                f"{first}{instead}"
            )
        if changes := plan.lock.changes(plan.frozen()):
            raise UserError(
                f"the test split of {self.name} stays closed, because these differ from its lock: "
                f"{', '.join(changes)}. Undo that{instead}; `runner freeze --again` relocks"
            )
