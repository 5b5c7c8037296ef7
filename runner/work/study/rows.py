"""The rows that describe a study: its plan, and each of its cases."""

from operator import itemgetter

import msgspec
import orjson

from runner.arms.arm import Arm
from runner.arms.privacy import hidden
from runner.work.cases.rows import (
    ArmEntry,
    CaseRow,
    Description,
    LabelEntry,
    LimitEntry,
    QuestionEntry,
    SqlTable,
    StratumEntry,
    StudyRow,
    StudyWording,
)
from runner.work.study.plan import StudyPlan
from runner.work.study.quoted import GivenWording
from specs.cases.case_file import Record
from specs.cases.label_tally import MAX_LABEL_SPELLINGS
from specs.decision import answer_text
from specs.files.study import ArmSpec, Limit
from specs.files.study_lock import short_hash
from specs.lists import listed
from specs.tables.cells import fold

_NOT_POLICY = (
    "kind",
    "model",
    "state",
    "images",
    "questions",
    "examples",
    "threshold",
    "thresholds_file",
)
"""The keys of an arm's spec that are hashed elsewhere."""

MOST_OPTIONS_NAMED = 12


def study_row(plan: StudyPlan) -> StudyRow:
    spec, hashes, notes = plan.spec, plan.cases.hashes, list(plan.notes)
    for name, question in plan.cases.questions.items():
        if question.kind in ("choice", "multi") and question.options and not question.spec.options:
            shown, more = question.options[:MOST_OPTIONS_NAMED], len(question.options)
            rest = f", and {more - len(shown):,} more" if more > len(shown) else ""
            if not plan.spec.data.sensitive:
                notes.append(
                    f"The options of {name} are the labels found: {', '.join(shown)}{rest}."
                )
    lock = plan.lock if plan.opens_test else None
    if lock and (upgrades := lock.upgrades()):
        notes.append(f"Since the freeze, {', '.join(upgrades)}.")
    if lock and lock.earlier_locks:
        notes.append(f"The study has been frozen {lock.earlier_locks + 1} times.")
    gates = [gate for arm in plan.arms for gate in arm.gates.values()]
    has_gate = any(gate.review or gate.threshold or gate.timeout_ms for gate in gates)
    return StudyRow(
        study=plan.study.name,
        questions=QuestionEntry.each_of(plan.cases.questions),
        arms=[_arm_entry(arm, plan) for arm in plan.arms],
        strata=StratumEntry.each_of(plan.strata),
        repeats=spec.repeat,
        cases_hash=short_hash(
            [hashes["labels"], hashes["case ids and splits"], sorted(plan.splits)]
        ),
        high_confidence=spec.gate.high_confidence,
        limits=[_limit_entry(limit, plan) for limit in spec.limits],
        sql_tables=[SqlTable(title=title, query=sql) for title, sql in plan.sql_tables.items()],
        title=spec.title,
        wording=StudyWording.of(plan.brief, sensitive=spec.data.sensitive),
        gated=bool(spec.limits or plan.block or has_gate),
        shuffled=plan.shuffle_seed is not None,
        sensitive=spec.data.sensitive,
        study_file=str(plan.study.path) if spec.data.sensitive else None,
        lock_hash=lock.hash if lock else None,
        notes=list(dict.fromkeys(notes)),
        main_question=spec.main_question,
        descriptions=[
            Description(of=of, name=name, text=text)
            for of, texts in spec.descriptions.items()
            for name, text in texts.items()
        ],
    )


def _arm_entry(arm: Arm, plan: StudyPlan) -> ArmEntry:
    """Its hashes tell a comparison whether the question, the state or the policy changed."""
    study = plan.spec
    columns = short_hash([arm.state, arm.images, study.data.redact])
    rest = msgspec.structs.replace(arm.spec, **{k: getattr(ArmSpec(), k) for k in _NOT_POLICY})
    wording = [short_hash(arm.worded), plan.shuffle_seed]
    rules = [arm.kind, rest, arm.answerer.code, arm.describe_gates(), study.gate]
    if imported := arm.imported_code():
        rules.append(imported)
    if arm.examples:
        wording += [arm.examples.hash, arm.examples.count]
    hashes = {
        "question": short_hash(wording),
        "state": short_hash([columns, plan.cases.hashes["states"]]),
        "policy": short_hash(rules),
    }
    if arm.answerer.learns:
        hashes["training"] = plan.cases.hashes.get("training cases", "none")
    return ArmEntry.of(arm, hashes)


def _limit_entry(limit: Limit, plan: StudyPlan) -> LimitEntry:
    return LimitEntry(
        measure=limit.measure,
        maximum=limit.max,
        minimum=limit.min,
        arms=limit.arms,
        cohort=fold(limit.cohort or "") or None,
        slice=fold(limit.slice or "") or None,
        question=limit.question,
        label_set=limit.label_set,
        bound=limit.bound,
        label=limit.label and plan.limited_label(limit),
    )


class CaseRows:
    def __init__(self, plan: StudyPlan) -> None:
        self._plan = plan
        file, spec = plan.cases.file, plan.spec.cases
        self._state_of = file.getter(spec.state)
        self._extra_of = file.getter(listed(spec.keep))
        self._subtype_column = file.column(spec.subtype) if spec.subtype else None
        self._wording = GivenWording(plan.arms, plan.policy)
        columns = [each.column for each in file.label_columns]
        self._label_cells = itemgetter(*columns) if columns else lambda cells: None
        self._stored_labels: dict[bytes, tuple[list[LabelEntry], str | None]] = {}

    def of(self, record: Record) -> CaseRow:
        plan, file = self._plan, self._plan.cases.file
        written = orjson.dumps(self._label_cells(record.cells))
        labels, subtype = self._stored_labels.get(written) or self._labels(record, written)
        state = self._state_of(record.cells)
        row = CaseRow.of(plan.study.name, record.id, labels, record.stratum)
        if labels and self._wording.quotes(state):
            row.labels, row.quoted = [], True
        row.keep_state(plan.redact(state), plan.hash_key, is_sensitive=plan.spec.data.sensitive)
        if self._subtype_column:
            named = fold(answer_text(record.cells[self._subtype_column] or ""))
            subtype = named.replace(" ", "_").replace("-", "_") or subtype
        row.subtype = subtype
        group = file.group_of(record) if file.group_column else None
        if plan.spec.data.sensitive:
            row.case_group = group and hidden(group, plan.hash_key)
            return row
        row.case_group = group
        if plan.spec.cases.facts:
            row.facts = plan.redact(file.facts(record))
        if plan.spec.cases.keep:
            row.extra = plan.redact(self._extra_of(record.cells))
        return row

    def _labels(self, record: Record, written: bytes) -> tuple[list[LabelEntry], str | None]:
        """The case's label entries, and its subtype if no column gives one."""
        plan = self._plan
        labels, questions, entries = plan.cases.labels(record), plan.cases.questions, []
        for each in labels:
            right = [each.label, *each.also]
            if plan.spec.data.sensitive and questions[each.question].options is None:
                right = [hidden(label, plan.hash_key) for label in right]
            entries.append(
                LabelEntry(
                    question=each.question,
                    label_set=each.label_set,
                    label=right[0],
                    also=right[1:] or None,
                )
            )
        needs_review = any(questions[each.question].needs_review(each.label) for each in labels)
        stored = entries, "out_of_scope" if needs_review and not self._subtype_column else None
        if len(self._stored_labels) < MAX_LABEL_SPELLINGS:
            self._stored_labels[written] = stored
        return stored
