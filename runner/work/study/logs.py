"""A stored run as a log: its texts, what people said of them, and an arm's recorded answers."""

import hashlib
import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import orjson
from msgspec.structs import replace

from db.database import IN_STUDY, Database
from db.store import Store
from policy.routes import PERSON, parse_route
from runner.arms.examples import ShownCase
from runner.arms.recorded import ArmRecording, RecordedAnswer, RecordedCase
from runner.runs.names import find_run
from runner.runs.records import RunRecord
from runner.work.labels.questions import StoredStudy
from runner.work.study.finding import find_study
from specs.cases.case_file import GOLD, SETTLED
from specs.cases.likeness import likeness
from specs.errors import UserError, unknown
from specs.files.policy_folder import CODE, is_policy_folder, read_policy
from specs.files.study import ArmSpec, CasesSpec, QuestionSpec, RunRows, StudyFile, parse_study
from specs.files.study_request import file_study, usual_instructions
from specs.files.tomlfile import convert
from specs.model import Model
from specs.questions import Json

_MOST_WITHOUT_TEXT = 0.01
"""A log with more of its texts missing is no fair sample of its traffic."""

_CASES = f"""
    SELECT case_id, state, case_group, coalesce(extra ->> 'audited' = 'true', false) FROM _cases
    WHERE {IN_STUDY} AND NOT disputed ORDER BY length(case_id), case_id"""
# A correction is later than what it corrects, and so comes last.
_LABELS = f"""
    SELECT case_id, question, label, label_set IN ('{GOLD}', '{SETTLED}', 'person')
        AND coalesce(picked IN ('random', 'all'), true) AS is_fair
    FROM labels WHERE {IN_STUDY} AND NOT judge
    ORDER BY label_set = '{SETTLED}', picked IS NOT NULL, label_set"""
_ANSWERS = f"""
    SELECT case_id, question, answer, probability, confidence, probabilities, p_yes, cost_usd,
        time_ms, served_model, decided_at, arm = $arm AS is_own
    FROM _decided WHERE {IN_STUDY} AND repeat = 1 AND (arm = $arm OR decided_by = $arm)"""
# Where the last stage decided, its answer came at no further cost, so none is known.
_AUDITS = f"""
    SELECT case_id, question, answer, CASE WHEN settled THEN cost_usd END, audited_at FROM audits
    WHERE {IN_STUDY} AND arm = $arm"""


class LoggedCase(NamedTuple):
    id: str
    state: Json
    group: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class LoggedArm:
    recorded: ArmRecording
    live: ArmSpec
    """What its answers stand for."""
    fair: Collection[str]
    """The cases that it was asked about whatever any other arm made of them."""


@dataclass(frozen=True, kw_only=True)
class RunOrigin:
    """What the run was made from, as far as the store does not hold it."""

    study: StudyFile | None = None
    folder: Path = Path()
    """Where the files that its arms name are."""
    models: Mapping[str, Model] = field(default_factory=dict)
    """The models that a shipped policy pinned."""
    examples: Mapping[str, list[ShownCase]] = field(default_factory=dict)


class Log:
    """It reads all that it needs at once."""

    def __init__(self, source: RunRows) -> None:
        self.source = source
        with Store(source.store, create=False).database(source.run) as database:
            self._read(database)

    def _read(self, database: Database) -> None:
        row = find_run(database, self.source.run)
        self.stored = stored = StoredStudy.find(database, self.source.run, None, None)
        self.simulated: bool = row.simulated
        self._within = within = {"run": stored.run, "study": stored.name}
        [self._plan] = database.rows(f"FROM _study_plans WHERE {IN_STUDY}", **within)
        self.agreement: float | None = self._plan["agreement"]
        """What the policy that made the log promised."""
        self._works = row.stored_works
        self.cases: list[LoggedCase] = []
        self._audited, self.without_text = set(), 0
        for case_id, state, group, is_audited in database.stream(_CASES, **within):
            if state is None:
                self.without_text += 1
                continue
            self.cases.append(LoggedCase(case_id, orjson.loads(state), group))
            if is_audited:
                self._audited.add(case_id)
        if not self.cases:
            again = "import it again, with `runner import results --column text=NAME`"
            fix = again if stored.is_imported else "give a file"
            raise UserError(f"run {stored.run!r} keeps no text: {fix}")
        self.labels: dict[str, dict[str, str]] = {}
        self.fair_labels: dict[str, dict[str, str]] = {}
        for case_id, question, label, is_fair in database.stream(_LABELS, **within):
            # An import knows only the options that it happened to see.
            if stored.is_imported or not stored.is_new(question, label):
                self.labels.setdefault(case_id, {})[question] = label
                if is_fair:
                    self.fair_labels.setdefault(case_id, {})[question] = label
        self._entries = {arm["arm"]: arm for arm in self._plan["arms"] if not arm["judge"]}
        self.origin = self._find_origin()
        self.teacher, logged_as = self._find_teacher()
        if self._plan["purpose"] == "cascade":
            [identity] = RunRecord.stored(row).identity.values()
            self.agreement = float(identity["agreement"])
        self.arms: dict[str, LoggedArm] = {}
        if self.teacher:
            self.arms[self.teacher] = self._arm(database, self.teacher, logged_as)
        if self.source.part == "all" and stored.is_imported:
            self.arms = {name: self._arm(database, name, name) for name in self._entries}

    @property
    def joined_arms(self) -> dict[str, LoggedArm]:
        """The logged arms that run beside a study's own, on these cases."""
        is_whole_import = self.source.part == "all" and self.stored.is_imported
        return self.arms if self.source.part == "test" or is_whole_import else {}

    def study(self) -> StudyFile:
        """A study that asks the same of the same columns, behind the same gate and redaction."""
        wording, origin = self.stored.wording, self.origin.study
        first = self.cases[0].state
        columns = wording.text_columns or (list(first) if isinstance(first, dict) else ["text"])
        is_keyed = wording.is_keyed if wording.text_columns else isinstance(first, dict)
        spec = StudyFile(
            name=self.stored.name,
            cases=CasesSpec(file="", state=columns if is_keyed else columns[0]),
            questions={name: self._question(name) for name in self.stored.questions},
        )
        if origin is None:
            return spec
        return replace(spec, gate=origin.gate, data=origin.data)

    def tested(self) -> set[str]:
        """The ids of the fairly drawn cases that are kept from the student, by a hash of each
        group, which nothing can steer.
        """
        assert self.teacher
        fair = self.arms[self.teacher].fair
        if self.without_text > _MOST_WITHOUT_TEXT * len(self.cases):
            raise UserError(
                f"run {self.stored.run!r} keeps no text for {self.without_text:,} of its cases, so "
                "the rest are no fair test: give the log as a file, with --cases"
            )
        has_groups = any(case.group for case in self.cases)
        lots: dict[bytes, list[str]] = {}
        for case in (each for each in self.cases if each.id in fair):
            key = (case.group or case.id) if has_groups else likeness(case.state)
            lots.setdefault(hashlib.sha256(key.encode()).digest()[:8], []).append(case.id)
        return {case_id for lot in sorted(lots)[: self.source.tested] for case_id in lots[lot]}

    def groups(self) -> tuple[int, int]:
        """The different texts that the teacher or a person answered, and the fair among them."""
        assert self.teacher
        arm = self.arms[self.teacher]
        keys = {
            case.id: hash(case.group or likeness(case.state))
            for case in self.cases
            if case.id in arm.recorded.cases or case.id in self.labels
        }
        return len(set(keys.values())), len({keys[each] for each in keys if each in arm.fair})

    def taught(self, case_id: str) -> Iterator[tuple[str, RecordedAnswer]]:
        """For each question, a person's answer, or else the teacher's."""
        recorded = self.arms[self.teacher].recorded.cases.get(case_id) if self.teacher else None
        own = {name: RecordedAnswer(label) for name, label in self.labels.get(case_id, {}).items()}
        yield from ((recorded.answers if recorded else {}) | own).items()

    def _question(self, name: str) -> QuestionSpec:
        question = self.stored.questions[name]
        spec = replace(question.spec, label={})
        if name not in self.stored.wording.questions and not spec.open:
            spec = replace(spec, instructions=usual_instructions(name, multi=spec.kind == "multi"))
        if spec.kind in ("choice", "multi") and not spec.options and question.options:
            [seen] = (
                each["options"] for each in self._plan["questions"] if each["question"] == name
            )
            given = {each[name] for each in self.labels.values() if name in each}
            new = sorted(given - set(seen)) if spec.kind == "choice" else []
            spec = replace(spec, options=[*seen, *new])
        return spec

    def _find_origin(self) -> RunOrigin:
        """Only what stands for a study of its own needs one, and training does not."""
        if self.source.part == "training":
            return RunOrigin()
        if folder := self._plan["folder"]:
            if not is_policy_folder(Path(folder)):
                raise UserError(
                    f"run {self.stored.run!r} was decided by the policy in {folder}, whose gate "
                    "and wording the next one keeps: put that folder back"
                )
            policy, _ = read_policy(Path(folder))
            spec = StudyFile(
                cases=CasesSpec(file="", state=policy.state),
                questions=policy.questions,
                arms=policy.arms,
                gate=policy.gate,
                data=policy.data,
            )
            examples = {
                arm: [ShownCase(each.state, each.labels) for each in shown]
                for arm, shown in policy.examples.items()
            }
            return RunOrigin(
                study=spec, folder=Path(folder, CODE), models=policy.models, examples=examples
            )
        request = self._works[0].spec if self._works else {}
        named, folder = request.get("policy") or request.get("study"), request.get("folder") or "."
        if isinstance(named, dict):
            return RunOrigin(study=parse_study(named, "the study"), folder=Path(folder))
        if not named:
            return RunOrigin(folder=Path(folder))
        study = file_study(find_study(named, Path(folder)))
        return RunOrigin(study=study.spec, folder=study.folder)

    def _find_teacher(self) -> tuple[str | None, str]:
        """Its name from here on, and the name that the log has for it."""
        wanted, names = self.source.teacher, list(self._entries)
        routes = [
            each["spec"] and orjson.loads(each["spec"]).get("route")
            for each in self._entries.values()
        ]
        stages = [parse_route(text).stages[-1].arms[0] for text in routes if text]
        olds = [name for name in names if self._entries[name]["kind"] == "current"]
        if wanted and wanted in (*names, *stages):
            return wanted, wanted
        if wanted == PERSON and self.labels:
            return PERSON, PERSON
        is_last = self._plan["purpose"] is not None or len(names) == 1
        # A promise of agreement is with the last stage, whatever ran in the shadow before.
        teachers = stages if self.agreement and stages else [*olds, *stages]
        usual = next(iter([*teachers, *(names[-1:] if is_last else ())]), None)
        is_unnamed = usual in olds or (usual and self.stored.is_imported)
        if wanted and not is_unnamed:
            raise unknown("arm", wanted, [*names, *stages])
        if usual and self.stored.is_imported and not wanted and self.source.part != "all":
            return self._live(usual, usual).model or usual, usual
        return wanted or usual, usual or ""

    def _arm(self, database: Database, name: str, logged_as: str) -> LoggedArm:
        live = self._live(name, logged_as)
        if logged_as == PERSON and PERSON not in self._entries:
            cases = {
                case_id: RecordedCase(answers={q: RecordedAnswer(a) for q, a in labels.items()})
                for case_id, labels in self.labels.items()
            }
            return LoggedArm(recorded=ArmRecording(cases=cases), live=live, fair=self.fair_labels)
        cases, asked = {}, {**self._within, "arm": logged_as}
        for case_id, question, *given, cost, ms, version, at, is_own in database.stream(
            _ANSWERS, **asked
        ):
            case = cases.setdefault(
                case_id, RecordedCase(answers={}, served_model=version, decided_at=at)
            )
            if is_own:
                case.cost_usd, case.time_ms = cost, ms
            if given[0] is not None:
                case.answers[question] = RecordedAnswer(*given)
        fair: Collection[str] = self._audited if self._plan["purpose"] == "cascade" else cases
        if logged_as not in self._entries:
            fair = self._add_audits(database, cases, logged_as)
        recorded = ArmRecording(cases=cases, examples=self.origin.examples.get(logged_as, ()))
        return LoggedArm(recorded=recorded, live=live, fair=fair)

    def _add_audits(self, database: Database, cases: dict[str, RecordedCase], arm: str) -> set[str]:
        """A policy's last stage met only the hard cases, but for those that its audit drew."""
        drawn, costs = set(), []
        for case_id, question, answer, cost, at in database.stream(
            _AUDITS, arm=arm, **self._within
        ):
            drawn.add(case_id)
            case = cases.setdefault(case_id, RecordedCase(answers={}, decided_at=at))
            if answer is not None:
                case.answers.setdefault(question, RecordedAnswer(answer))
            if cost is not None:
                costs.append(cost)
        for case_id in drawn if costs else ():
            cases[case_id].cost_usd = math.fsum(costs) / len(costs)
        return drawn

    def _live(self, name: str, logged_as: str) -> ArmSpec:
        origin, entry = self.origin.study, self._entries.get(logged_as)
        if origin and logged_as in origin.arms:
            return replace(origin.arms[logged_as], threshold=None, thresholds_file=None)
        spec: dict[str, Any] = orjson.loads(entry["spec"] or "{}") or {} if entry else {}
        if name != logged_as or not entry:
            return ArmSpec(kind="model", model=name)
        if entry["kind"] in ("imported", "current"):
            return ArmSpec(kind="model", model=spec.get("model") or name)
        return convert(spec | {"kind": entry["kind"]}, ArmSpec, f"the arm {name}")
