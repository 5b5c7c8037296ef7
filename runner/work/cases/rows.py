"""The `studies`, `cases` and `decisions` rows, for studies, positions, imports and people alike.

The fields are the columns of db/sql/tables/cases.sql. One that is left at None is stored as NULL.
"""

import hashlib
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec
import orjson

from runner.arms.arm import Arm
from runner.arms.brief import ArmBrief
from runner.arms.decided import GatedDecision, joined
from specs.answers import Usage
from specs.cases.case_file import GOLD, Stratum
from specs.cases.case_labels import ScoredQuestion
from specs.cases.likeness import likeness
from specs.decision import answer_text
from specs.files.policy_folder import Profile
from specs.files.study import QuestionSpec, Redaction
from specs.lists import listed
from specs.questions import Json

OUTCOMES = "outcomes"
"""The label set of what a service is told afterwards."""
MAX_STORED_STATE_BYTES = 4000
"""A longer state is in `calls.request` alone, so that queries of cases stay small."""


class _SparseRow(msgspec.Struct, kw_only=True, omit_defaults=True):
    pass


class QuestionEntry(_SparseRow, kw_only=True):
    question: str
    kind: str
    options: Sequence[str] | None = None
    review: Sequence[str] | None = None

    @classmethod
    def each_of(cls, questions: Mapping[str, ScoredQuestion]) -> list["QuestionEntry"]:
        return [
            cls(question=name, kind=each.kind, options=each.options, review=sorted(each.review))
            for name, each in questions.items()
        ]


class ArmEntry(msgspec.Struct, kw_only=True):
    arm: str
    kind: str | None = None
    model: str | None = None
    judge: bool = False
    questions: Sequence[str] | None = None
    hashes: Mapping[str, str] | None = None
    spec: Any = None

    @classmethod
    def of(cls, arm: Arm, hashes: Mapping[str, str]) -> "ArmEntry":
        return cls(
            arm=arm.name,
            kind=arm.kind,
            model=joined(arm.models),
            judge=arm.spec.judge,
            questions=list(arm.questions),
            hashes=hashes,
            spec=arm.spec,
        )


class StratumEntry(_SparseRow, kw_only=True):
    split: str
    cohort: str
    slices: Sequence[str]
    disputed: bool
    cases: int

    @classmethod
    def each_of(cls, strata: Mapping[Stratum, int]) -> list["StratumEntry"]:
        return [cls(**stratum._asdict(), cases=cases) for stratum, cases in strata.items()]


class LimitEntry(_SparseRow, kw_only=True):
    measure: str
    maximum: float | None
    minimum: float | None
    arms: Sequence[str]
    cohort: str | None
    slice: str | None
    question: str | None
    label_set: str | None
    bound: bool
    label: str | None = None


class Description(_SparseRow, kw_only=True):
    of: str
    name: str
    text: str


class SqlTable(_SparseRow, kw_only=True):
    title: str
    query: str


class StudyWording(msgspec.Struct, frozen=True, kw_only=True):
    """What it takes to show a stored case to a person, and to match their labels to it."""

    text_columns: list[str] = []
    is_keyed: bool = False
    """Whether a state is a mapping of those columns, and not one column's value."""
    has_images: bool = False
    """The store keeps no pictures, so cases that have one text may then be no copies."""
    redaction_marks: list[str] = msgspec.field(
        default_factory=lambda: [Redaction(pattern="").replace]
    )
    rubric: str | None = None
    questions: dict[str, QuestionSpec] = {}

    @classmethod
    def of(cls, brief: ArmBrief, *, sensitive: bool) -> "StudyWording":
        """A sensitive study's own words stay out of the store."""
        return cls(
            text_columns=listed(brief.state),
            is_keyed=not isinstance(brief.state, str),
            has_images=bool(brief.images or any(arm.images for arm in brief.arms.values())),
            redaction_marks=[rule.replace for rule in brief.redact],
            rubric=None if sensitive else brief.policy,
            questions={
                name: _without_words(name, question.spec) if sensitive else question.spec
                for name, question in brief.questions.items()
            },
        )


def _without_words(name: str, spec: QuestionSpec) -> QuestionSpec:
    return msgspec.structs.replace(
        spec, instructions=name, options=None, yes=None, no=None, field_options={}
    )


def state_hash(state: bytes, key: bytes) -> str:
    return hashlib.blake2b(state, digest_size=8, key=key).hexdigest()


class StudyRow(msgspec.Struct, kw_only=True):
    study: str
    questions: Sequence[QuestionEntry]
    arms: Sequence[ArmEntry]
    strata: Sequence[StratumEntry]
    recorded_at: datetime = msgspec.field(default_factory=lambda: datetime.now(UTC))
    repeats: int = 1
    cases_hash: str | None = None
    high_confidence: float | None = None
    limits: Sequence[LimitEntry] | None = None
    sql_tables: Sequence[SqlTable] | None = None
    title: str | None = None
    wording: StudyWording | None = None
    gated: bool | None = None
    shuffled: bool | None = None
    sensitive: bool | None = None
    study_file: str | None = None
    lock_hash: str | None = None
    notes: Sequence[str] | None = None
    main_question: str | None = None
    purpose: str | None = None
    expected: Profile | None = None
    policy_version: str | None = None
    folder: str | None = None
    policy: str | None = None
    agreement: float | None = None
    descriptions: Sequence[Description] | None = None


class LabelEntry(msgspec.Struct, kw_only=True):
    question: str
    label_set: str = GOLD
    label: str
    also: Sequence[str] | None = None


class CaseRow(_SparseRow, kw_only=True):
    """An import's `cases_hash` is of these rows, so the fields keep their order."""

    study: str
    case_id: str
    split: str
    cohort: str
    slices: Sequence[str]
    disputed: bool
    labels: Sequence[LabelEntry]
    subtype: str | None
    case_group: str | None = None
    state_hash: str | None = None
    state: Json = None
    facts: Json = None
    extra: Json = None
    copies: int | None = None
    likeness_hash: str | None = None
    quoted: bool | None = None

    def keep_state(self, state: Json, key: bytes, *, is_sensitive: bool) -> None:
        """A state that is private or too long is known by its hashes alone."""
        text = orjson.dumps(state)
        self.state_hash = state_hash(text, key)
        if is_sensitive or len(text) > MAX_STORED_STATE_BYTES:
            self.likeness_hash = state_hash(likeness(state).encode(), key)
        else:
            self.state = msgspec.Raw(text)

    @classmethod
    def of(
        cls, study: str, case_id: str, labels: Sequence[LabelEntry], stratum: Stratum
    ) -> "CaseRow":
        return cls(
            study=study,
            case_id=case_id,
            split=stratum.split,
            cohort=stratum.cohort,
            slices=stratum.slices,
            disputed=stratum.disputed,
            labels=labels,
            subtype=None,
        )


class AnswerEntry(_SparseRow, kw_only=True):
    question: str
    kind: str
    outcome: str
    answer: str | None = None
    reason: str | None = None


class AnswerEvidence(_SparseRow, kw_only=True):
    probability: float | None = None
    confidence: float | None = None
    probabilities: Mapping[str, float] | None = None
    p_yes: float | None = None
    score: float | None = None
    measures: Mapping[str, float | None] | None = None
    measure: str | None = None
    threshold: float | None = None
    threshold_key: str | None = None
    options: Sequence[str] | None = None
    """In the order sent, where that varies."""
    flags: Sequence[str] | None = None
    details: Json = None
    decided_by: str | None = None
    """With the two below, set only where the answer is not the arm's own."""
    model: str | None = None
    served_model: str | None = None


class LabelRow(msgspec.Struct, kw_only=True):
    study: str
    case_id: str
    question: str
    label_set: str = GOLD
    label: str | None
    picked: str | None = None
    recorded_at: datetime = msgspec.field(default_factory=lambda: datetime.now(UTC))


class DecisionRow(_SparseRow, kw_only=True):
    study: str
    arm: str
    case_id: str
    repeat: int
    revision: int
    judge: bool
    by_person: bool
    answers: list[AnswerEntry]
    evidence: list[AnswerEvidence]
    """Beside each answer."""
    position: int | None = None
    facts: Json = None
    model: str | None = None
    served_model: str | None = None
    calls: int | None = None
    retries: int | None = None
    time_ms: float | None = None
    total_ms: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    person_ms: float | None = None
    withdrawn: bool | None = None
    error: str | None = None
    traceback: str | None = None
    decided_at: datetime | None = None
    policy_version: str | None = None

    @classmethod
    def of(
        cls,
        study: str,
        arm: str,
        case_id: str,
        answers: Sequence[GatedDecision],
        *,
        repeat: int = 1,
        revision: int = 0,
        position: int | None = None,
    ) -> "DecisionRow":
        return cls(
            study=study,
            arm=arm,
            case_id=case_id,
            repeat=repeat,
            revision=revision,
            position=position,
            judge=False,
            by_person=False,
            answers=list(map(_answer, answers)),
            evidence=[_evidence(each, arm) for each in answers],
        )

    def charge(self, usage: Usage) -> None:
        """Record what a decision that was made just now has taken."""
        self.calls, self.retries = usage.calls, usage.retries
        self.time_ms, self.total_ms = usage.service_ms, usage.total_ms
        self.input_tokens, self.output_tokens = usage.input_tokens, usage.output_tokens
        self.cost_usd = usage.cost_usd
        self.decided_at = datetime.now(UTC)


def unit_of(study: str, case_id: str, repeat: int) -> str:
    return f"{study}/{case_id}#{repeat}"


def _answer(gated: GatedDecision) -> AnswerEntry:
    entry = AnswerEntry(
        question=gated.question, kind=gated.kind, outcome=gated.outcome, reason=gated.reason
    )
    if gated.decision is None:
        entry.reason = gated.reason or "error"
    else:
        entry.answer = answer_text(gated.decision.answer)
    return entry


def _evidence(gated: GatedDecision, arm: str) -> AnswerEvidence:
    if (decision := gated.decision) is None:
        return AnswerEvidence()
    evidence = AnswerEvidence(
        probability=decision.probability,
        confidence=decision.confidence,
        probabilities=decision.probabilities,
        measures=decision.measures,
        measure=gated.measure,
        threshold=gated.threshold,
        threshold_key=decision.threshold_key,
        flags=decision.flags or None,
        details=decision.details,
    )
    if (stage := gated.stage) and stage.arm != arm:
        evidence.decided_by = stage.arm
        evidence.model, evidence.served_model = stage.model, stage.served_model
    if gated.kind != "choice":
        evidence.p_yes, evidence.score = decision.p_yes, decision.score
    return evidence
