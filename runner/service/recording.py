"""The rows that a service's decisions, audits, old answers and true outcomes become."""

import math
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import msgspec

from runner.arms.arm import AdmittedCase
from runner.arms.decided import CaseDecisions, GatedDecision
from runner.arms.privacy import hash_key, hidden
from runner.service.audit import LOGGER
from runner.service.log import DecisionLog, LogEntry, Records
from runner.service.version import LoadedVersion
from runner.work.cases.deployed import deployed_study, task_for, unlabelled_case
from runner.work.cases.rows import OUTCOMES, ArmEntry, DecisionRow, LabelRow
from runner.work.cases.task import CaseItem
from specs.answers import Usage
from specs.decision import Decision, answer_text
from specs.errors import UserError
from specs.questions import Json
from specs.text import mend_surrogates

CURRENT = "current"
_MOST_NAMED = 100


class AuditRow(msgspec.Struct, kw_only=True):
    """A row of `audits`. The log fills in the case's id."""

    study: str
    case_id: str = ""
    question: str
    policy_version: str | None
    arm: str
    answer: str | None
    policy_answer: str | None
    settled: bool
    chance: float
    cost_usd: float | None
    fell_back: bool
    audited_at: datetime


class VersionRecorder:
    """Makes the rows of one version of a policy, under the name and key of the log's first."""

    def __init__(self, version: LoadedVersion, log: DecisionLog) -> None:
        self._log, self._version, self._arm = log, version, version.arm
        owner = log.folder.owner
        deployment = replace(version.deployment, name=owner.study)
        first = owner.keyed_file() if deployment.data.sensitive else None
        self.hash_key = hash_key(first) if first else deployment.hash_key()
        self._task = task_for(
            deployment, self._arm, is_live=not owner.simulated, hash_key=self.hash_key
        )
        self._plan = deployed_study(deployment, [self._arm], purpose="log", cases=None)
        if first:
            self._plan.study_file = str(first)
        self._named_labels: set[str] = set()
        self._announce()

    def _announce(self) -> None:
        """Say in the log that this version is now the one at work."""
        self._log.put_plan(msgspec.structs.replace(self._plan, recorded_at=datetime.now(UTC)))

    def fill(
        self,
        entry: LogEntry,
        case: AdmittedCase,
        screened: Json,
        decided: CaseDecisions,
        usage: Usage,
    ) -> None:
        """Adds a case and its decision to the calls that were made for it."""
        entry.case = unlabelled_case(self._task, case.id, self._arm.redact(screened))
        item = CaseItem(
            unit="", case=case, position=0, revision=0, labelled=list(self._arm.questions)
        )
        entry.records += [
            ("cases", entry.case),
            ("decisions", self._task.row(item, decided, usage)),
        ]

    def audit_rows(
        self,
        own: CaseDecisions,
        last: Mapping[str, str | None],
        settled: list[str],
        *,
        cost_usd: float | None,
        fell_back: bool,
    ) -> Records:
        """`last` has the last stage's answers."""
        assert self._version.last_stage
        now, records = datetime.now(UTC), Records()
        for name, gated in own.by_question.items():
            row = AuditRow(
                study=self._task.study,
                question=name,
                policy_version=self._task.policy_version,
                arm=self._version.last_stage.name,
                answer=self._stored(name, last[name]),
                policy_answer=self._stored(name, gated.answer),
                settled=name in settled,
                chance=self._version.audit_share,
                cost_usd=cost_usd,
                fell_back=fell_back,
                audited_at=now,
            )
            records.append(("audits", row))
        return records

    def old_path(
        self, case_id: str, current: object, time_ms: object, cost_usd: object
    ) -> DecisionRow:
        """An answer that is no option is kept as it is: the old path is not ours to refuse."""
        answers = []
        for name, value in self._by_question(current).items():
            question = self._arm.questions[name]
            answer = None if value is None else question.match(value) or answer_text(value)
            stored = self._stored(name, answer)
            decision = None if stored is None else Decision(stored)
            answers.append(GatedDecision(question=name, kind=question.kind, decision=decision))
        row = DecisionRow.of(self._task.study, CURRENT, case_id, answers)
        row.time_ms = _amount("current_ms", time_ms)
        row.cost_usd = _amount("current_cost_usd", cost_usd)
        row.decided_at = datetime.now(UTC)
        if len(self._plan.arms) == 1:
            self._plan.arms = [*self._plan.arms, ArmEntry(arm=CURRENT, kind=CURRENT)]
            self._announce()
        return row

    def outcome(self, case_id: object, label: object) -> None:
        records: Records = []
        for name, value in self._by_question(label).items():
            question = self._arm.questions[name]
            stored = self._stored(name, question.known_or_new(value))
            if stored and question.match(value) is None:
                self._name_new_label(name, stored)
            row = LabelRow(
                study=self._task.study,
                case_id=mend_surrogates(str(case_id)),
                question=name,
                label_set=OUTCOMES,
                label=stored,
                picked="outcome",
            )
            records.append(("labels", row))
        self._log.put(LogEntry(records))

    def _name_new_label(self, question: str, label: str) -> None:
        if label not in self._named_labels and len(self._named_labels) < _MOST_NAMED:
            self._named_labels.add(label)
            LOGGER.warning("The outcome %r is no option of %s: it is a miss.", label, question)

    def _by_question(self, value: object) -> Mapping[str, object]:
        questions, value = self._arm.questions, mend_surrogates(value)
        if isinstance(value, Mapping) and value and value.keys() <= questions.keys():
            return value
        if len(questions) > 1:
            raise UserError(
                f"the policy has several questions: give a dict by {', '.join(questions)}"
            )
        return dict.fromkeys(questions, value)

    def _stored(self, name: str, text: str | None) -> str | None:
        if text is None or not self._task.data.sensitive:
            return text
        question = self._arm.questions[name]
        is_option = question.options and (text in question.options or question.match(text))
        return text if is_option else hidden(text, self.hash_key)


def _amount(name: str, value: Any) -> float | None:
    """It may come as any kind of number, such as numpy's."""
    try:
        number = math.nan if value is None else float(value)
    except (TypeError, ValueError):
        raise UserError(f"{name} must be a number, and is {value!r:.40}") from None
    return number if math.isfinite(number) else None
