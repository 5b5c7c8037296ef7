"""Applying a policy as a run's work: one lane, with an item for each distinct text."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from db.database import Database
from policy.baselines.encoder import unload_encoders
from runner.arms.arm import Arm
from runner.arms.deployment import Deployment
from runner.work.apply.output import Output
from runner.work.apply.request import ApplyRequest
from runner.work.apply.rows import Texts
from runner.work.cases.deployed import deployed_study, task_for, unlabelled_case
from runner.work.cases.lane import ItemOf
from runner.work.cases.rows import CaseRow, StudyRow, unit_of
from runner.work.cases.task import CaseItem, CaseTask
from runner.work.cases.work import CaseWork
from specs.cases.case_file import Record
from specs.errors import UserError
from specs.files.study_lock import short_hash
from specs.model import Model
from specs.tables.tabular import InMemory


class ApplyWork(CaseWork):
    kind = "apply"
    purpose = "apply"
    is_decided = False
    """Whether this start has come as far as writing the files."""

    def __init__(
        self,
        request: ApplyRequest,
        table: Path | InMemory,
        deployment: Deployment,
        arms: Sequence[Arm],
    ) -> None:
        self.request, self.deployment, self.data = request, deployment, deployment.data
        questions = arms[0].questions
        if deployment.data.sensitive and any(each.options is None for each in questions.values()):
            raise UserError(
                "a sensitive policy's free-text answers are never stored, so no file can be "
                "written from them: use runner.load_policy"
            )
        self.texts = Texts(request, table, deployment.brief, arms)
        self.output = Output(request, self.texts, list(questions))
        self.files = self.output.paths
        self._hash_key = deployment.hash_key()
        super().__init__(deployment.name, arms, self.texts.file, len(self.texts))
        self._describer = self.task(arms[0], calls_real_models=False)

    @property
    def cases(self) -> Iterator[Record]:
        return iter(self.texts)

    def spec(self) -> ApplyRequest:
        return self.request

    def identity(self) -> dict[str, str]:
        brief = self.deployment.brief
        data = msgspec.structs.replace(self.data, approved_batches=[])  # It decides nothing.
        parts = {
            "rows": self.texts.hash,
            "questions": short_hash(
                [(name, q.spec, q.options) for name, q in brief.questions.items()]
            ),
            "gate": short_hash([brief.gate, data, brief.policy, brief.state]),
        }
        for arm in self.arms:
            parts |= arm.parts() | arm.imported_code()
        if self.deployment.evidence:
            parts["policy folder"] = short_hash(
                [self.deployment.evidence.fingerprint, self.deployment.edits]
            )
        return parts

    def check(self, models: Mapping[str, Model], *, simulated: bool) -> None:
        self.deployment.check_use(
            self.arms, simulated=simulated, allow_simulated=self.request.allow_simulated
        )
        self.output.check()
        self.check_arms(models)

    def write_files(self, database: Database, run: str) -> None:
        self.is_decided = True
        unload_encoders()  # The file and the summary take as much memory again.
        if self.files:
            self.output.write(self.output.read(database, run, self.name))

    def study_row(self) -> StudyRow:
        return deployed_study(self.deployment, self.arms, purpose=self.purpose, cases=self.count)

    def case_row(self, record: Record, position: int) -> CaseRow:
        state = self.arms[0].redact(self.texts.state_of(record.cells))
        row = unlabelled_case(self._describer, record.id, state)
        row.copies = self.texts.rows_of_text[position] - 1 or None
        return row

    def task(self, arm: Arm, *, calls_real_models: bool) -> CaseTask:
        task = task_for(self.deployment, arm, is_live=calls_real_models, hash_key=self._hash_key)
        return replace(task, sees_stored_state=arm.state == self.deployment.brief.state)

    def item_maker(self, arm: Arm) -> ItemOf[Record, CaseItem]:
        admit, questions = self.texts.admitter(arm), list(arm.questions)

        def item_of(record: Record, position: int, repeat: int, revision: int) -> CaseItem:
            return CaseItem(
                unit=unit_of(self.name, record.id, repeat),
                case=admit(record),
                position=position,
                revision=revision,
                labelled=questions,
            )

        return item_of
