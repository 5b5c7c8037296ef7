"""A study whose cases or training cases are those of a stored run."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from dataclasses import replace as changed
from pathlib import Path
from typing import Any

import orjson
from msgspec.structs import replace

from runner.arms.baselines import yes_and_no
from runner.arms.recorded import ArmRecording, RecordedAnswer
from runner.providers.catalog import Catalog, load_catalog
from runner.work.study.logs import Log, LoggedCase
from runner.work.study.training import probabilities_column
from specs.errors import UserError
from specs.files.option_file import options_given
from specs.files.study import ArmSpec, CasesSpec, QuestionSpec, StudyFile, StudyRequest
from specs.files.study_request import Study, overridden
from specs.lists import listed
from specs.tables.tabular import GivenRows, InMemory

_ID, _GROUP = "(id)", "(group)"


@dataclass(frozen=True, slots=True)
class StudyWithRuns:
    study: Study
    catalog: Catalog
    recorded: Mapping[str, ArmRecording] = field(default_factory=dict)


def study_of_run(log: Log, request: StudyRequest, in_memory: GivenRows) -> Study:
    """The run's own questions, but for the wording that the request gives."""
    spec = log.study()
    for key in ("text", "label", "id", "group", "multi"):
        if getattr(request, key):
            raise UserError(
                f"the cases of run {log.stored.run!r} are as they are: leave out --{key}"
            )
    wording: dict[str, Any] = {
        "instructions": request.instructions,
        "options": options_given(request.options, Path()),
        "review": request.review,
    }
    if wording := {key: value for key, value in wording.items() if value}:
        if len(spec.questions) > 1:
            raise UserError("the run has several questions: word them in a study file")
        spec = replace(
            spec, questions={n: replace(q, **wording) for n, q in spec.questions.items()}
        )
    if log.source.encoder:
        spec = replace(spec, arms={"student": ArmSpec(encoder=log.source.encoder)})
    plain = replace(request, instructions=None, options=None, review=[])
    return overridden(Study(log.stored.name, spec, log.origin.folder), plain, in_memory)


def with_runs(
    study: Study, request: StudyRequest, cases: Log | None, catalog: Catalog
) -> StudyWithRuns:
    """A run's rows take whichever column names the study reads."""
    spec, tables, notes = study.spec, dict(study.in_memory), list(study.notes)
    recorded: dict[str, ArmRecording] = {}
    if cases:
        spec, recorded = _on_the_run(spec, cases, request)
        tested = cases.tested() if cases.source.part == "test" else None
        own = (each for each in cases.cases if tested is None or each.id in tested)
        labels = cases.fair_labels if tested is None else {}
        tables[spec.cases.file] = _table(
            spec,
            cases,
            own,
            lambda case_id: {q: RecordedAnswer(a) for q, a in labels.get(case_id, {}).items()},
        )
        if cases.origin.models:
            catalog = load_catalog(catalog.user_file, cases.origin.models)
        if cases.without_text:
            notes.append(
                f"{cases.without_text:,} cases of run {cases.stored.run} have no stored text."
            )
    if source := request.train_run:
        is_the_rest = cases is not None and source.part == "rest"
        log = cases if cases and is_the_rest else Log(source)
        kept_back = log.tested() if is_the_rest else set()
        taught = (each for each in log.cases if each.id not in kept_back)
        spec = replace(
            spec, cases=replace(spec.cases, train=f"the training cases of run {source.run}")
        )
        table = _table(
            spec, log, taught, lambda case_id: dict(log.taught(case_id)), is_training=True
        )
        if not table.json_lines:
            raise UserError(
                f"run {source.run!r} has no label to learn from, and no one arm whose answers "
                "could stand for labels"
            )
        tables[str(table.path)] = table
        notes += filter(None, [terms_warning(log, catalog)])
    return StudyWithRuns(
        changed(study, spec=spec, in_memory=tables, notes=notes), catalog, recorded
    )


def terms_warning(log: Log, catalog: Catalog) -> str | None:
    """A warning for a teacher whose provider is reported to forbid it."""
    if not log.teacher:
        return None
    name = log.arms[log.teacher].live.model or log.teacher
    model = log.origin.models.get(name) or (catalog.get(name) if name in catalog else None)
    return terms_of(log.teacher, model.id if model else name)


def terms_of(teacher: str, model_id: str) -> str | None:
    if "jev" not in model_id.lower():
        return None
    return (
        f"Warning: {teacher} is TypeSafe's, whose terms are reported to forbid training on its "
        "answers. Check yours before you use what was learnt from them."
    )


def _labelled(name: str, question: QuestionSpec) -> QuestionSpec:
    return question if isinstance(question.label, str) else replace(question, label=f"({name})")


def _on_the_run(
    spec: StudyFile, log: Log, request: StudyRequest
) -> tuple[StudyFile, dict[str, ArmRecording]]:
    """With the run's cases, and its recorded arms before those that are asked for."""
    cases = CasesSpec(
        file=f"the cases of run {log.stored.run}",
        state=spec.cases.state,
        train=spec.cases.train,
        id=_ID,
        group=_GROUP if any(each.group for each in log.cases) else None,
    )
    joined = log.joined_arms
    asked = spec.default_arms or list(spec.arms)
    spec = replace(
        spec,
        cases=cases,
        questions={name: _labelled(name, each) for name, each in spec.questions.items()},
        splits={},
        default_splits=[],
        arms={name: arm.live for name, arm in joined.items()} | spec.arms,
        default_arms=list(dict.fromkeys([*joined, *asked])),
    )
    return spec, {name: arm.recorded for name, arm in joined.items()}


def _table(
    spec: StudyFile,
    log: Log,
    cases: Iterable[LoggedCase],
    answers_of: Callable[[str], Mapping[str, RecordedAnswer]],
    *,
    is_training: bool = False,
) -> InMemory:
    columns, questions = listed(spec.cases.state), _matched(spec, log)
    lines = []
    for case in cases:
        answers = answers_of(case.id)
        if is_training and not answers:
            continue
        row = _texts(case, columns, log) | {spec.cases.id or _ID: case.id}
        if spec.cases.group:
            row[spec.cases.group] = case.group
        for name, question in spec.questions.items():
            given = answers.get(questions.get(name, ""))
            for [column, *_] in list(question.label_columns.values())[:1]:
                is_level = given and question.kind == "score"
                row[column] = given and (int(given.answer) if is_level else given.answer)
            if is_training:
                shares = given and (given.probabilities or yes_and_no(given.p_yes))
                row[probabilities_column(name)] = shares and orjson.dumps(shares).decode()
        lines.append(orjson.dumps(row).decode())
    return InMemory(Path((spec.cases.train or "") if is_training else spec.cases.file), lines)


def _matched(spec: StudyFile, log: Log) -> dict[str, str]:
    """The run's question for each of the study's: by name, unless each has just one."""
    theirs = list(log.stored.questions)
    if len(theirs) == len(spec.questions) == 1:
        return dict(zip(spec.questions, theirs, strict=True))
    if not (shared := [name for name in spec.questions if name in theirs]):
        raise UserError(
            f"run {log.stored.run!r} has none of the study's questions: its own are "
            f"{', '.join(theirs)}"
        )
    return {name: name for name in shared}


def _texts(case: LoggedCase, columns: list[str], log: Log) -> dict[str, Any]:
    state = case.state
    if isinstance(state, dict) and set(columns) <= state.keys():
        return {column: state[column] for column in columns}
    if len(columns) > 1:
        raise UserError(f"the cases of run {log.stored.run!r} do not have {', '.join(columns)}")
    return {columns[0]: state}
