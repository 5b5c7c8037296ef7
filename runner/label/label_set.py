"""A person's answers as a label set of a run."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from db.database import IN_STUDY, Database
from db.journal import Journal
from runner.label import tables
from runner.label.picking import By, Picking, nothing_to_pick, pick
from runner.label.session import CaseProgress, Drafts, LabelSession
from runner.label.sources import AppliedSource, CaseSource, StoredSource, StudySource
from runner.output.saving import check_output
from runner.work.apply.work import ApplyWork
from runner.work.cases.rows import LabelRow
from runner.work.labels.added import refuse_taken
from runner.work.labels.questions import StoredStudy
from runner.work.study.work import StudyWork
from specs.cases.case_file import GOLD, SETTLED
from specs.errors import UserError

MOST_CASES = 100_000
_USUAL_NAMES: dict[By, str] = {"suspect": "corrected", "unsettled": SETTLED}
_FIRST_SET = f"""SELECT label_set FROM labels WHERE {IN_STUDY} AND NOT judge AND label_set <> $new
    GROUP BY label_set ORDER BY label_set <> '{GOLD}', label_set <> '{SETTLED}',
        count(*) DESC, label_set LIMIT 1"""
_INHERITED: dict[By, str] = {
    "suspect": f"""SELECT case_id, question, label, picked FROM labels
        WHERE {IN_STUDY} AND label_set = $old""",
    "unsettled": f"""SELECT case_id, question, if(min(label) = max(label), min(label), NULL),
            min(picked) FROM _people_labels WHERE {IN_STUDY} AND label_set <> $new
        GROUP BY case_id, question HAVING count(*) > 1""",
}
"""A correction starts from the old set, and a settlement from what the people agree on."""


class _InheritedLabel(NamedTuple):
    label: str | None = None
    picked: str | None = None


class LabelSet:
    def __init__(
        self,
        database: Database,
        study: StoredStudy,
        picking: Picking,
        work: StudyWork | ApplyWork | None,
        journal: Journal,
        drafts: Drafts,
    ) -> None:
        self._study, self._by, self._work, self._journal = study, picking.by, work, journal
        self.name = picking.label_set or _usual_name(database, study, picking.by)
        refuse_taken(database, study.run, study.name, self.name)
        names = {"run": study.run, "study": study.name, "new": self.name}
        old = database.value(_FIRST_SET, **names)
        picked = pick(database, study, picking, new=self.name, old=old)
        if len(picked) > MOST_CASES:
            raise UserError(f"that is over {MOST_CASES:,} cases: take a sample, as in --pick 500")
        query = _INHERITED.get(self._by)
        rows = database.stream(query, old=old, **names) if query else ()
        self._inherited = {row[:2]: _InheritedLabel(*row[2:]) for row in rows}
        # Two people who agree on everything, and an empty queue, still leave a table to write.
        if not (picked or self._by == "review" or (self._by == "unsettled" and self._inherited)):
            raise nothing_to_pick(study.run, self._by)
        self._labels = tables.labels_of(database, study, self.name)
        self._source = source = self._source_of(database, set(picked))
        self._picked = [case_id for case_id in picked if source.has(case_id)]
        if picked and not self._picked:
            raise UserError(f"run {study.run!r} keeps no text to show: use `runner import labels`")
        decided = self._decided(database)
        left_out = len(picked) - len(self._picked)
        notice = f"{left_out:,} cases have no stored text, and are left out." if left_out else None
        self.session = LabelSession(
            source,
            waiting=[CaseProgress(each) for each in self._picked if each not in decided],
            decided=list(decided.values()),
            save=self._save,
            drafts=drafts,
            notice=notice,
        )

    def check_output(self, path: Path) -> None:
        check_output(path, self._source.table)

    def check_readable(self) -> None:
        """Before a person types answers that could never be written out again."""
        if hashed := list(filter(self._study.is_hashed, self._study.questions)):
            raise UserError(
                f"a sensitive study keeps the answers to {hashed[0]} only as hashes, so no table "
                "can be written from them: leave out --output, or type them into an --export"
            )

    def start(self) -> None:
        for (case_id, question), inherited in self._inherited.items():
            own = self._labels.get(case_id, {}).get(question)
            # What the people now agree on stands, whatever was settled before.
            is_due = own is None or (self._by == "unsettled" and own != inherited.label)
            if is_due and inherited.label is not None:
                self._append(case_id, question, inherited.label, inherited.picked)

    def finish(self) -> None:
        """Each answer was saved as it came."""

    def write_output(self, database: Database, path: Path, label_sets: Collection[str]) -> None:
        """The user's own table where there is one, and otherwise the cases that the store has."""
        study, source = self._study, self._source
        if self._by == "review" and study.is_at_work:
            columns = tables.final_columns(database, study, source.questions, self.name)
        else:
            sets = {name: tables.labels_of(database, study, name) for name in label_sets}
            columns = tables.label_columns(source.questions, sets)
        if source.table:
            tables.write_own_table(path, source, columns)
            return
        picked: dict[str, str | None] = dict(self._why_picked())
        for case_id in columns.cases:
            inherited = self._inherited.get((case_id, source.questions[0].id), _InheritedLabel())
            picked.setdefault(case_id, inherited.picked)
        tables.write_cases(path, self._source_of(database, picked), picked, columns)

    def write_export(self, path: Path) -> None:
        """Write the cases out for a spreadsheet or Label Studio."""
        columns = tables.label_columns(self._source.questions, {self.name: self._labels})
        tables.write_cases(path, self._source, self._why_picked(), columns)

    def _why_picked(self) -> dict[str, str]:
        return dict.fromkeys(self._picked, "random" if self._by == "unsettled" else self._by)

    def _source_of(self, database: Database, ids: Collection[str]) -> CaseSource:
        if isinstance(self._work, StudyWork):
            return StudySource(self._work, ids)
        if self._work:
            return AppliedSource(self._work, self._study, ids)
        return StoredSource(database, self._study, ids)

    def _decided(self, database: Database) -> dict[str, CaseProgress]:
        """The picked cases that this person has answered, the latest last."""
        own = set(self._picked)
        # The set may also have labels that were copied from the old one, or picked otherwise.
        if self._by in ("suspect", "review"):
            answered = f"""SELECT case_id FROM _added_labels
                WHERE {IN_STUDY} AND label_set = $new AND picked = $by"""
            names = {"run": self._study.run, "study": self._study.name, "new": self.name}
            own &= {case_id for (case_id,) in database.stream(answered, by=self._by, **names)}
        return {
            case_id: CaseProgress(case_id, answers=self._study.readable(labels))
            for case_id, labels in self._labels.items()
            if case_id in own and len(labels) == len(self._source.questions)
        }

    def _save(self, case: CaseProgress, answers: Mapping[str, str]) -> None:
        for question in self._source.questions:
            inherited = self._inherited.get((case.case_id, question.id), _InheritedLabel())
            if (label := answers.get(question.id)) is not None:
                why = inherited.picked if self._by == "unsettled" else self._by
                stored = self._study.as_stored(question.id, label)
                self._append(case.case_id, question.id, stored, why)
            elif question.id in self._labels.get(case.case_id, ()):
                self._append(case.case_id, question.id, inherited.label, inherited.picked)
        self._journal.sync()

    def _append(self, case_id: str, question: str, label: str | None, why: str | None) -> None:
        row = LabelRow(
            study=self._study.name,
            case_id=case_id,
            question=question,
            label_set=self.name,
            label=label,
            picked=why,
        )
        self._journal.append("labels", row)
        own = self._labels.setdefault(case_id, {})
        if label is None:
            own.pop(question, None)
        else:
            own[question] = label


def _usual_name(database: Database, study: StoredStudy, by: By) -> str:
    """Cases that are no fair sample get a set of their own, so that they never taint one."""
    if by != "random":
        return _USUAL_NAMES.get(by, by)
    try:
        refuse_taken(database, study.run, study.name, GOLD)
    except UserError:
        return "person"
    return GOLD
