"""Where the page gets a case from: the user's own file, or else what the store holds."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date

import orjson

from db.database import Database
from runner.work.apply.work import ApplyWork
from runner.work.labels.questions import StoredStudy
from runner.work.study.work import StudyWork
from specs.cases.case_file import Record
from specs.cases.case_labels import ScoredQuestion
from specs.files.study import ArmSpec
from specs.files.usercode import load_callable
from specs.lists import listed
from specs.questions import Image, Json
from specs.tables.cells import parse_date
from specs.tables.tabular import Rows

# A long state is stored only in its request, where each wire format has its own place for it.
_STATES = """
    SELECT case_id, coalesce(state, sent) FROM _cases LEFT JOIN (
        SELECT unit, any_value(coalesce(request -> '$.state', request -> '$.messages[#-1].content'))
            AS sent
        FROM _calls WHERE run = $run GROUP BY unit) ON unit = study || '/' || case_id || '#1'
    WHERE run = $run AND study = $study AND case_id IN (SELECT unnest($ids::VARCHAR[]))"""


@dataclass(kw_only=True)
class CaseSource:
    title: str
    questions: Sequence[ScoredQuestion]
    policy: str | None = None
    descriptions: Mapping[str, str] = field(default_factory=dict)
    """What to ask, for a question that has no instructions."""
    joiners: Mapping[str, str] = field(default_factory=dict)
    """For an open question that takes several of its offers, what stands between them."""
    reference_date: date | None = None
    """The day that the models are told it is."""
    table: Rows | None = None
    """The user's own table, where the cases come from one."""

    def has(self, case_id: str) -> bool:
        raise NotImplementedError

    def show(self, case_id: str) -> tuple[Json, Sequence[Image]]:
        raise NotImplementedError

    def case_of_each_row(self, labelled: Collection[str]) -> Iterator[tuple[int, str]]:
        """Each row of `table` by its number, with the case whose label it takes."""
        raise NotImplementedError

    def offered(self, question: str, state: Json) -> Mapping[str, str]:
        """The answers to an open question that a case allows, with what each means."""
        return {}


class StudySource(CaseSource):
    def __init__(self, work: StudyWork, ids: Collection[str] | None = None) -> None:
        self.plan = plan = work.plan
        super().__init__(
            title=plan.spec.title or work.name,
            questions=list(plan.cases.questions.values()),
            policy=plan.policy,
            descriptions=plan.spec.descriptions.get("question", {}),
            joiners=plan.spec.descriptions.get("joined_by", {}),
            reference_date=_reference_date(plan.spec.arms.values()),
            table=plan.cases.file.rows,
        )
        self.records = {each.id: each for each in work.cases if ids is None or each.id in ids}
        self._state_of = plan.cases.file.getter(plan.spec.cases.state)
        # A person sees every picture that any arm does.
        every = (plan.spec.cases.images, *(arm.images or [] for arm in plan.spec.arms.values()))
        names = dict.fromkeys(name for each in every for name in listed(each))
        self._images = [plan.cases.file.column(name) for name in names]
        self._offers = {
            question: load_callable(reference, plan.study.folder)
            for question, reference in plan.spec.descriptions.get("offers", {}).items()
        }

    def has(self, case_id: str) -> bool:
        return case_id in self.records

    def show(self, case_id: str) -> tuple[Json, Sequence[Image]]:
        record = self.records[case_id]
        images = self.plan.cases.file.images(record, self._images)
        return self.plan.redact(self._state_of(record.cells)), images

    def case_of_each_row(self, labelled: Collection[str]) -> Iterator[tuple[int, str]]:
        """A row with no label of its own takes that of a copy."""

        def text_of(record: Record) -> bytes:
            pictures = [record.cells[column] for column in self._images]
            return orjson.dumps([self._state_of(record.cells), pictures])

        file = self.plan.cases.file
        by_text = {text_of(record): record.id for record in file if record.id in labelled}
        for record in file:
            is_own = record.id in labelled
            yield record.row, record.id if is_own else by_text.get(text_of(record), record.id)

    def offered(self, question: str, state: Json) -> Mapping[str, str]:
        if question not in self._offers:
            return {}
        answers = self._offers[question](state)
        return answers if isinstance(answers, Mapping) else dict.fromkeys(answers, "")


class AppliedSource(CaseSource):
    """The table of a run of `apply`, which has the texts that are too long or private to store."""

    def __init__(self, work: ApplyWork, study: StoredStudy, ids: Collection[str]) -> None:
        brief, wording = work.deployment.brief, study.wording
        # A policy's folder may have been replaced since. A sensitive run has stored no words.
        is_stored = bool(wording.questions) and not study.sensitive_file
        questions = study.questions if is_stored else work.arms[0].questions
        super().__init__(
            title=study.title,
            questions=list(questions.values()),
            policy=wording.rubric if is_stored else brief.policy,
            reference_date=_reference_date(brief.arms.values()),
            table=work.texts.file.rows,
        )
        self._work = work
        self._records = {each.id: each for each in work.texts if each.id in ids}

    def has(self, case_id: str) -> bool:
        return case_id in self._records

    def show(self, case_id: str) -> tuple[Json, Sequence[Image]]:
        texts, record = self._work.texts, self._records[case_id]
        state = self._work.arms[0].redact(texts.state_of(record.cells))
        return state, texts.file.images(record, texts.image_columns)

    def case_of_each_row(self, labelled: Collection[str]) -> Iterator[tuple[int, str]]:
        texts = self._work.texts
        ids = [record.id for record in texts]
        for record, place in zip(texts.file, texts.text_of_row, strict=True):
            yield record.row, ids[place]


class StoredSource(CaseSource):
    def __init__(self, database: Database, study: StoredStudy, ids: Collection[str]) -> None:
        super().__init__(
            title=study.title, questions=list(study.questions.values()), policy=study.wording.rubric
        )
        rows = database.stream(_STATES, run=study.run, study=study.name, ids=list(ids))
        self._states = {case_id: orjson.loads(state) for case_id, state in rows if state}

    def has(self, case_id: str) -> bool:
        return case_id in self._states

    def show(self, case_id: str) -> tuple[Json, Sequence[Image]]:
        return self._states[case_id], ()


def _reference_date(arms: Iterable[ArmSpec]) -> date | None:
    for arm in arms:
        with suppress(KeyError, ValueError):
            return parse_date(str(arm.params["reference_date"]))
    return None
