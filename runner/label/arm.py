"""A person's arm in a run: what they have decided so far, and the rows that they add."""

from collections.abc import Mapping
from typing import Any

from db.journal import Journal
from runner.arms.decided import GatedDecision
from runner.arms.privacy import hidden
from runner.label.label_set import MOST_CASES
from runner.label.session import CaseProgress, Drafts, LabelSession
from runner.label.sources import StudySource
from runner.label.target import LabelTarget
from runner.work.cases.rows import DecisionRow, StudyRow
from runner.work.study.plan import StudyPlan
from runner.work.study.rows import study_row
from specs.answers import Usage
from specs.decision import Decision
from specs.errors import UserError
from specs.files.study_lock import short_hash

_HOUR_MS = 3_600_000


def person_row(plan: StudyPlan, name: str, hourly_rate: float | None) -> StudyRow:
    """A row that adds the person's arm. Where models have a plan, `_study_plans` keeps it."""
    row = study_row(plan)
    [person] = row.arms
    person.arm, person.kind, person.spec = name, "person", {"hourly_rate_usd": hourly_rate}
    row.repeats = 1
    return row


class PersonArm:
    def __init__(
        self, target: LabelTarget, journal: Journal, hourly_rate: float | None, drafts: Drafts
    ) -> None:
        self._target = target
        self._journal = journal
        self._plan = plan = target.work.plan
        self._rate = target.earlier_rate if hourly_rate is None else hourly_rate
        if plan.strata.total() > MOST_CASES:
            raise UserError(f"an arm takes up to {MOST_CASES:,} cases: give a sample with --cases")
        self.name, source = target.arm, StudySource(target.work)
        self._records = {
            each.id: (place, each) for place, each in enumerate(source.records.values())
        }
        # A file's order can give its labels away, and a shuffled part is a fair sample.
        order = sorted(self._records, key=lambda name: short_hash([plan.spec.seed, name]))
        latest = {row["case_id"]: row for row in target.earlier_rows}
        progress = {
            name: CaseProgress(name, row["person_ms"], row["revision"] + 1, self._readable(row))
            for name, row in latest.items()
        }
        decided = {name: progress[name] for name, row in latest.items() if not row["withdrawn"]}
        self.session = LabelSession(
            source,
            waiting=[progress.get(n) or CaseProgress(n) for n in order if n not in decided],
            decided=list(decided.values()),
            save=self._save,
            drafts=drafts,
            notice=target.notice,
        )

    def start(self) -> None:
        target, work = self._target, self._target.work
        self._write_run()
        row = person_row(self._plan, self.name, self._rate)
        if target.has_models:
            row.lock_hash = None  # Their start has been counted as a look at the test split.
        self._journal.append("studies", row)
        # In the file's order, since a run that goes on counts them to find its place.
        for place, record in self._records.values():
            if place >= target.cases_written:
                self._journal.append("cases", work.case_rows.of(record))
        if self._rate != target.earlier_rate:
            stored = {row["case_id"]: row["answers"] for row in target.earlier_rows}
            for case in self.session.decided:
                self._append(
                    case, {each["question"]: each["answer"] for each in stored[case.case_id]}
                )
                case.revisions += 1

    def finish(self) -> None:
        self.session.save_time()
        self._write_run()

    def _save(self, case: CaseProgress, answers: Mapping[str, str]) -> None:
        stored = {
            name: hidden(answer, self._plan.hash_key) if self._is_hashed(name) else answer
            for name, answer in answers.items()
        }
        self._append(case, stored)
        self._journal.sync()

    def _readable(self, row: Mapping[str, Any]) -> dict[str, str]:
        answers = {each["question"]: each["answer"] for each in row["answers"]}
        return {name: answer for name, answer in answers.items() if not self._is_hashed(name)}

    def _is_hashed(self, question: str) -> bool:
        return self._plan.spec.data.sensitive and not self._plan.cases.questions[question].options

    def _append(self, case: CaseProgress, answers: Mapping[str, str]) -> None:
        entries = []
        for name, answer in answers.items():
            question = self._plan.cases.questions[name]
            reason = "review_chosen" if question.needs_review(answer) else None
            entries.append(
                GatedDecision(
                    question=name, kind=question.kind, decision=Decision(answer), reason=reason
                )
            )
        ms = case.active_ms
        cost_usd = None if self._rate is None else self._rate * ms / _HOUR_MS
        row = DecisionRow.of(
            self._target.work.name,
            self._target.arm,
            case.case_id,
            entries,
            revision=case.revisions,
            position=self._records[case.case_id][0],
        )
        row.charge(Usage(service_ms=ms, total_ms=ms, cost_usd=cost_usd))
        row.by_person, row.person_ms, row.withdrawn = True, ms, not answers
        self._journal.append("decisions", row)

    def _write_run(self) -> None:
        """A run that models have worked on keeps its own state."""
        target, session = self._target, self.session
        if target.has_models:
            return
        done, left = len(session.decided), session.undecided
        status, reason = ("stopped", "waiting for a person") if left else ("done", None)
        target.record().write(self._journal, status, done, done + left, reason)
