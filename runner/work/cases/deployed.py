"""The rows that describe a policy at work, and the unlabelled cases that it is given."""

from collections.abc import Sequence

from runner.arms.arm import Arm
from runner.arms.deployment import Deployment
from runner.work.cases.rows import (
    ArmEntry,
    CaseRow,
    QuestionEntry,
    StratumEntry,
    StudyRow,
    StudyWording,
)
from runner.work.cases.task import CaseTask
from specs.cases.case_file import Stratum
from specs.files.study_lock import short_hash
from specs.questions import Json


def deployed_study(
    deployment: Deployment, arms: Sequence[Arm], *, purpose: str, cases: int | None
) -> StudyRow:
    return StudyRow(
        study=deployment.name,
        questions=QuestionEntry.each_of(arms[0].questions),
        arms=[ArmEntry.of(arm, _hashes(arm)) for arm in arms],
        strata=[] if cases is None else StratumEntry.each_of({Stratum(): cases}),
        wording=StudyWording.of(deployment.brief, sensitive=deployment.data.sensitive),
        high_confidence=deployment.brief.gate.high_confidence,
        sensitive=deployment.data.sensitive,
        study_file=str(deployment.path) if deployment.data.sensitive else None,
        notes=[f"Warning: {each}" for each in deployment.cautions()],
        purpose=purpose,
        expected=deployment.expected,
        policy_version=deployment.version,
        folder=str(deployment.path.parent) if deployment.version and deployment.path else None,
        policy=deployment.evidence.policy if deployment.evidence else None,
        agreement=deployment.agreement,
    )


def _hashes(arm: Arm) -> dict[str, str]:
    return {
        "question": short_hash([short_hash(arm.worded), None]),
        "policy": short_hash(arm.parts()),
    }


def unlabelled_case(task: CaseTask, case_id: str, redacted: Json) -> CaseRow:
    row = CaseRow.of(task.study, case_id, [], Stratum())
    row.keep_state(redacted, task.hash_key, is_sensitive=task.data.sensitive)
    return row


def task_for(deployment: Deployment, arm: Arm, *, is_live: bool, hash_key: bytes) -> CaseTask:
    return CaseTask(
        study=deployment.name,
        arm=arm,
        data=deployment.data,
        hash_key=hash_key,
        is_live=is_live,
        policy_version=deployment.version,
    )
