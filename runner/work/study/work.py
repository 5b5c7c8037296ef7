"""A study as a run's work: what is left to do, as one lane for each arm."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec
import orjson

from db.schema import literal
from runner.arms.privacy import hidden, not_approved
from runner.arms.swaps import with_labels
from runner.arms.watch import patience_s
from runner.providers import open_provider
from runner.runs.lane import Lane
from runner.runs.work import Start
from runner.work import case_rows
from runner.work.case_rows import Row
from runner.work.study.plan import TEST, Arm, Plan
from runner.work.study.task import CaseTask, Item
from specs.cases.case_file import Record
from specs.decision import answer_text, state_text
from specs.errors import BadRequest, UserError
from specs.files.catalog import Catalog
from specs.files.study import StudyRequest, listed
from specs.files.study_lock import short_hash
from specs.files.study_request import Study
from specs.model import Model
from specs.questions import Request
from specs.tables.tabular import fold

MAX_STORED_STATE_BYTES = 4000
"""A longer state is in `calls.request`, and a second copy would double the store."""


@dataclass(slots=True)
class _Progress:
    """What one arm has done, in a byte for each case and repeat."""

    repeats: int
    done: bytearray
    revisions: dict[int, int] = field(default_factory=dict)
    """For the decisions that are being asked again."""


class StudyWork:
    kind = "study"

    def __init__(
        self,
        study: Study,
        request: StudyRequest,
        catalog: Catalog,
        functions: Mapping[str, Callable[..., Any]],
    ) -> None:
        self.plan = plan = Plan(study, request, catalog, functions)
        self.name = study.name
        self.models = tuple(dict.fromkeys(name for arm in plan.arms for name in arm.built.models))
        self._request = request
        file, spec = plan.cases.file, plan.spec.cases
        self._state_of = file.getter(spec.state)
        self._extra_of = file.getter(listed(spec.keep))
        self._subtype_column = file.column(spec.subtype) if spec.subtype else None
        self._stored_labels: dict[Any, tuple[list[Row], str | None]] = {}
        self._cases_written = 0

    @property
    def cases(self) -> Iterator[Record]:
        """Those of the chosen splits, in the file's order."""
        splits = self.plan.splits
        return (record for record in self.plan.cases if record.stratum.split in splits)

    def spec(self) -> dict[str, Any]:
        request = self._request
        if self.plan.splits != {case_rows.ALL}:
            # A later freeze would change the default.
            request = msgspec.structs.replace(request, split=sorted(self.plan.splits))
        return dict(msgspec.to_builtins(request))

    def identity(self) -> dict[str, str]:
        plan = self.plan
        parts = plan.parts() | {"split": ",".join(sorted(plan.splits))}
        for arm in plan.arms:
            parts |= arm.parts()
        if plan.hash_key:
            parts["key file"] = short_hash(plan.hash_key)
        return parts | ({"limits": short_hash(plan.spec.limits)} if plan.opens_test else {})

    def check(self, models: Mapping[str, Model], *, simulated: bool) -> None:
        plan, data = self.plan, self.plan.spec.data
        if data.sensitive and not simulated:
            for name in self.models:
                if name not in data.approved_routes:
                    raise UserError(not_approved(name))
        if plan.opens_test:
            self._check_frozen()
        for arm in plan.arms:
            for entry in arm.gating.measured:
                entry.check_use(simulated=simulated)
            if arm.setup.kind == "model":
                self._check_fits(arm, models[arm.built.models[0]])
            _ = arm.decide

    def lanes(self, start: Start) -> list[Lane]:
        plan, count = self.plan, self.plan.strata.total()
        self._cases_written = count if start.dry_run else self._count_written(start)
        start.journal.append("studies", self.study_row())
        lanes = []
        for arm in plan.arms:
            if start.dry_run and not (arm.built.models or arm.built.any_model):
                continue
            progress = self._progress(start, arm, count)
            lanes.append(
                Lane(
                    f"{self.name}: {arm.name}",
                    self._task(arm, start),
                    self._items(arm, progress, start),
                    total=len(progress.done),
                    done=progress.done.count(1),
                    models=arm.built.models,
                    workers=arm.built.workers,
                    shares_calls=any(_may_share(arm, other) for other in plan.arms),
                )
            )
        return lanes

    def replay(self, start: Start) -> str:
        study = literal(self.name)
        unit = "study || '/' || case_id || '#' || repeat"
        decided = f"SELECT {unit} FROM _standing_decisions WHERE run = $run AND study = {study}"
        again = self._asked_again() if start.retry_errors else "false"
        unfinished = ["false"]
        for arm in self.plan.arms:
            if arm.built.any_model or arm.built.models:
                models = ", ".join(map(literal, arm.built.models))
                asks = "true" if arm.built.any_model else f"model IN ({models})"
                own = f"{decided} AND arm = {literal(arm.name)}"
                unfinished.append(
                    f"({asks} AND (unit NOT IN ({own})"
                    f" OR outcome = 'ok' AND unit IN ({own} AND {again})))"
                )
        return (
            f"starts_with(unit, {study} || '/') AND final AND outcome NOT IN ('stop', 'cancelled')"
            f" AND ({' OR '.join(unfinished)})"
        )

    def study_row(self) -> Row:
        plan, spec, hashes = self.plan, self.plan.spec, self.plan.cases.hashes
        notes = [*plan.notes, *(note for arm in plan.arms for note in arm.built.notes)]
        lock = plan.lock if plan.opens_test else None
        if lock and (upgrades := lock.upgrades()):
            notes.append(f"Since the freeze, {', '.join(upgrades)}.")
        if lock and lock.earlier_locks:
            notes.append(f"The study has been frozen {lock.earlier_locks + 1} times.")
        return case_rows.study_row(
            self.name,
            questions=(
                {"question": name, "kind": q.kind, "options": q.options, "review": sorted(q.review)}
                for name, q in plan.cases.questions.items()
            ),
            arms=map(self._arm_entry, plan.arms),
            strata=plan.strata,
            repeats=spec.repeat,
            cases_hash=short_hash(
                [hashes["labels"], hashes["case ids and splits"], sorted(plan.splits)]
            ),
            high_confidence=spec.gate.high_confidence,
            limits=[
                msgspec.structs.asdict(limit)
                | {"maximum": limit.max, "minimum": limit.min}
                | {key: fold(getattr(limit, key) or "") or None for key in ("cohort", "slice")}
                for limit in spec.limits
            ],
            sql_tables=[{"title": title, "query": sql} for title, sql in plan.sql_tables.items()],
            title=spec.title,
            gated=bool(spec.limits or plan.block or any(a.gating.is_active for a in plan.arms)),
            shuffled=plan.shuffle_seed is not None,
            sensitive=spec.data.sensitive,
            study_file=str(plan.study.path) if spec.data.sensitive else None,
            lock_hash=lock and lock.hash,
            notes=list(dict.fromkeys(notes)),
        )

    def case_row(self, record: Record) -> Row:
        plan, file = self.plan, self.plan.cases.file
        labels, subtype = self._labels(record)
        state = orjson.dumps(plan.redact(self._state_of(record.cells)))
        row = case_rows.case_row(self.name, record.id, labels, record.stratum)
        row["state_hash"] = hashlib.blake2b(state, digest_size=8, key=plan.hash_key).hexdigest()
        if self._subtype_column:
            written = fold(answer_text(record.cells[self._subtype_column] or ""))
            subtype = written.replace(" ", "_").replace("-", "_") or subtype
        row["subtype"] = subtype
        group = file.group_of(record)
        if plan.spec.data.sensitive:
            row["case_group"] = group and hidden(group, plan.hash_key)
            return row
        row["case_group"] = group
        if len(state) <= MAX_STORED_STATE_BYTES:
            row["state"] = orjson.Fragment(state)
        if plan.spec.cases.facts:
            row["facts"] = plan.redact(file.facts(record))
        if plan.spec.cases.keep:
            row["extra"] = plan.redact(self._extra_of(record.cells))
        return row

    def _labels(self, record: Record) -> tuple[list[Row], str | None]:
        """The case's label entries, and its subtype if no column gives one."""
        labels = tuple(self.plan.cases.labels(record))
        if (stored := self._stored_labels.get(labels)) is None:
            questions, entries = self.plan.cases.questions, []
            for question, label_set, *right in ((*each[:3], *each.also) for each in labels):
                if self.plan.spec.data.sensitive and questions[question].options is None:
                    right = [hidden(label, self.plan.hash_key) for label in right]
                entries.append(case_rows.label_entry(question, right[0], label_set, right[1:]))
            needs_review = any(each.label in questions[each.question].review for each in labels)
            stored = entries, "out_of_scope" if needs_review and not self._subtype_column else None
            if len(self._stored_labels) < 5000:
                self._stored_labels[labels] = stored
        return stored

    def _arm_entry(self, arm: Arm) -> Row:
        # The states' own hash belongs here, so that a comparison sees an edited text.
        state = short_hash([arm.hashes["state"], self.plan.cases.hashes["states"]])
        question = short_hash([arm.hashes["question"], self.plan.shuffle_seed])
        return {
            "arm": arm.name,
            "kind": arm.setup.kind,
            "model": "+".join(arm.built.models) or None,
            "judge": arm.setup.spec.judge,
            "questions": list(arm.gating.gates),
            "hashes": arm.hashes | {"state": state, "question": question},
            "spec": orjson.Fragment(msgspec.json.encode(arm.setup.spec)),
        }

    def _task(self, arm: Arm, start: Start) -> CaseTask:
        plan, data = self.plan, self.plan.spec.data
        is_live = not (start.simulated or start.dry_run)
        runs_user_code = arm.setup.kind in ("python", "route")
        return CaseTask(
            study=self.name,
            arm=arm.name,
            decide=arm.decide,
            trusted=arm.built.trusted,
            swaps=arm.built.swaps,
            questions=arm.setup.questions(),
            worded=arm.setup.worded(),
            gates=arm.gating.gates,
            thresholds=arm.gating.thresholds,
            model=arm.setup.spec.model or next(iter(arm.built.models), ""),
            policy=plan.policy,
            judge=arm.setup.spec.judge,
            shuffle_seed=plan.shuffle_seed,
            sensitive=data.sensitive,
            hash_key=plan.hash_key,
            approved=frozenset(data.approved_routes) if data.sensitive and is_live else None,
            patience_s=patience_s(plan.spec.gate.timeout_s) if runs_user_code else None,
        )

    def _items(self, arm: Arm, progress: _Progress, start: Start) -> Iterator[Item]:
        plan, file = self.plan, self.plan.cases.file
        state_of = file.getter(arm.setup.state)
        image_columns = [file.column(name) for name in arm.setup.images]
        repeats, done, trusted = progress.repeats, progress.done, arm.built.trusted
        if 0 not in done and self._cases_written * repeats >= len(done):
            return
        for position, record in enumerate(self.cases):
            if position >= self._cases_written:
                start.journal.append("cases", self.case_row(record))
                self._cases_written = position + 1
            first = position * repeats
            if done.find(0, first, first + repeats) < 0:
                continue
            state = plan.redact(state_of(record.cells))
            images = file.images(record, image_columns) if image_columns else ()
            blocked = bool(plan.block) and plan.block.matches(
                state_text(self._state_of(record.cells))
            )
            labelled = () if trusted else [each.question for each in plan.cases.labels(record)]
            facts = None if trusted else file.facts(record)
            if arm.built.swaps:
                facts = with_labels(plan.redact(facts), plan.cases.labels(record))
            for repeat in range(1, repeats + 1):
                if not done[slot := first + repeat - 1]:
                    yield Item(
                        case_rows.unit_of(self.name, record.id, repeat),
                        record.id,
                        repeat,
                        position,
                        progress.revisions.get(slot, 0),
                        state,
                        images,
                        blocked,
                        labelled,
                        facts,
                    )

    def _count_written(self, start: Start) -> int:
        if start.history is None:
            return 0
        counted = "SELECT count(*) FROM _cases WHERE run = $run AND study = $study"
        return int(start.history.value(counted, run=start.run, study=self.name))

    def _progress(self, start: Start, arm: Arm, cases: int) -> _Progress:
        repeats = 1 if arm.setup.spec.judge else self.plan.spec.repeat
        progress = _Progress(repeats, bytearray(cases * repeats))
        if start.history is None:
            return progress
        decided = f"""
            SELECT position * $repeats + repeat - 1, revision,
                {self._asked_again() if start.retry_errors else "false"}
            FROM _standing_decisions
            WHERE run = $run AND study = $study AND arm = $arm AND repeat <= $repeats"""
        for slot, revision, again in start.history.stream(
            decided, run=start.run, study=self.name, arm=arm.name, repeats=repeats
        ):
            if again:
                progress.revisions[slot] = revision + 1
            else:
                progress.done[slot] = 1
        return progress

    def _asked_again(self) -> str:
        """A condition on decisions. A frozen test split keeps its first outcomes."""
        if not self.plan.opens_test:
            return "error IS NOT NULL"
        return f"""error IS NOT NULL AND case_id NOT IN (SELECT case_id FROM _cases
            WHERE run = $run AND study = {literal(self.name)} AND split = '{TEST}')"""

    def _check_frozen(self) -> None:
        plan = self.plan
        others = sorted({each.split for each in plan.cases.strata} - {TEST, "train"})
        instead = f", or try it with --split {others[0]}" if others else ""
        if plan.lock is None:
            raise UserError(
                f"{self.name} declares limits, so its test split opens only once it is frozen: "
                f"run `runner freeze {self._request.study}`{instead}"
            )
        if changes := plan.lock.changes(plan.frozen_parts()):
            raise UserError(
                f"the test split of {self.name} stays closed, because these differ from its lock: "
                f"{', '.join(changes)}. Undo that{instead}; `runner freeze --again` relocks"
            )

    def _check_fits(self, arm: Arm, model: Model) -> None:
        """A question that the model cannot take would fail every case."""
        # A provider for the simulator needs no key, and this one sends nothing.
        provider = open_provider(model, simulator_url="http://127.0.0.1")
        try:
            for part in provider.split(Request("text", arm.setup.worded())):
                provider.encode(part)
        except BadRequest as error:
            raise UserError(f"arm {arm.name}: {model.name} cannot take this: {error}") from None


def _may_share(arm: Arm, other: Arm) -> bool:
    a, b = arm.built, other.built
    if arm is other or not (a.models or a.any_model) or not (b.models or b.any_model):
        return False
    return a.any_model or b.any_model or bool(set(a.models) & set(b.models))
