"""A stored run's questions, and the label that a person's cell gives to one."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from db.database import IN_STUDY, Database
from runner.arms.privacy import hash_key, hidden
from runner.work.cases.rows import StudyWording
from specs.cases.case_labels import ScoredQuestion, labels_written
from specs.errors import UserError, unknown
from specs.files.study import QuestionSpec


@dataclass(frozen=True, kw_only=True)
class StoredStudy:
    """What the store knows of a study, with none of its files."""

    run: str
    name: str
    title: str
    questions: dict[str, ScoredQuestion]
    wording: StudyWording
    is_imported: bool
    is_at_work: bool
    """Whether it is a run of `apply` or a service's log, and measures nothing itself."""
    is_log: bool
    sensitive_file: Path | None
    """The study's file, beside which a sensitive one keeps its key."""

    @classmethod
    def read(cls, database: Database, run: str, study: str) -> "StoredStudy":
        [plan] = database.rows(f"FROM _study_plans WHERE {IN_STUDY}", run=run, study=study)
        wording = msgspec.json.decode(plan["wording"] or "{}", type=StudyWording)
        kinds = {arm["kind"] for arm in plan["arms"]}
        return cls(
            run=run,
            name=study,
            title=plan["title"] or study,
            questions={each["question"]: _question(each, wording) for each in plan["questions"]},
            wording=wording,
            is_imported=plan["purpose"] is None and kinds == {"imported"},
            is_at_work=plan["purpose"] is not None,
            is_log=plan["purpose"] == "log",
            sensitive_file=Path(plan["study_file"]) if plan["sensitive"] else None,
        )

    @classmethod
    def find(
        cls, database: Database, run: str, study: str | None, question: str | None
    ) -> "StoredStudy":
        """The run's one study, or the one that has this name and question."""
        rows = database.rows("FROM study_questions WHERE run = $run ORDER BY study", run=run)
        if not rows:
            raise UserError(f"run {run!r} has no cases to label: choose another --run")
        for what, name in (("study", study), ("question", question)):
            known = list(dict.fromkeys(row[what] for row in rows))
            if name not in (None, *known):
                raise unknown(what, str(name), known)
            rows = [row for row in rows if name in (None, row[what])]
        if len(studies := list(dict.fromkeys(row["study"] for row in rows))) > 1:
            raise UserError(f"run {run!r} has several studies: give --study {' or '.join(studies)}")
        return cls.read(database, run, studies[0])

    @cached_property
    def hash_key(self) -> bytes:
        """Empty unless the study is sensitive."""
        return hash_key(self.sensitive_file, create=False) if self.sensitive_file else b""

    def label_in(self, question_id: str, cell: Any) -> str | None:
        """The cell's label as it is stored. It may be new, which every arm has missed."""
        question = self.questions[question_id]
        written, labels = labels_written(cell, question.spec), question.labels_in(cell)
        if len(labels) > 1 or (len(written) > 1 and not question.nouls):
            raise UserError("it has several labels: keep one")
        if labels:
            return self.as_stored(question_id, labels[0])
        if not written:
            return None
        # An import knows only the options that it saw, so a near spelling may well be another.
        new = written[0] if self.is_imported else question.known_or_new(cell)
        return self.as_stored(question_id, new)

    def is_new(self, question_id: str, label: str) -> bool:
        question = self.questions[question_id]
        return question.options is not None and not (
            label in question.options or question.match(label)
        )

    def as_stored(self, question_id: str, label: str) -> str:
        is_new = self.sensitive_file and self.is_new(question_id, label)
        return hidden(label, self.hash_key) if is_new or self.is_hashed(question_id) else label

    def readable(self, stored: Mapping[str, str]) -> dict[str, str]:
        """A case's stored labels, by question, leaving out those that are hashes."""
        return {name: label for name, label in stored.items() if not self.is_hashed(name)}

    def is_hashed(self, question_id: str) -> bool:
        """A sensitive study keeps free text only as its hash."""
        return self.sensitive_file is not None and self.questions[question_id].options is None


def _question(entry: dict[str, Any], wording: StudyWording) -> ScoredQuestion:
    """An import, and a run of an earlier release, have a question's options and not its words."""
    name, kind, options = entry["question"], entry["kind"], entry["options"]
    if spec := wording.questions.get(name):
        return ScoredQuestion.of(name, spec, options or ())
    asking = f"What is the right answer for {name}?"
    if options is None:
        return ScoredQuestion.of(name, QuestionSpec(open=True, instructions=asking))
    spec = QuestionSpec(
        kind=kind if kind in ("multi", "noul") else "choice",
        instructions=asking,
        review=entry["review"] or [],
    )
    return ScoredQuestion.of(name, spec, options if len(options) > 1 else [*options, "(another)"])
