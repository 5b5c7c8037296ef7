"""A study made ready: its cases checked, its splits chosen and its arms built."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import msgspec

from policy.gates import Block, Redactor
from runner.arms.arm import Arm
from runner.arms.baselines import baselines_in
from runner.arms.brief import ArmBrief, Overrides, option_keys
from runner.arms.build import about_arm, build_arm
from runner.arms.deployment import load_as_arm
from runner.arms.privacy import hash_key
from runner.arms.recorded import ArmRecording
from runner.arms.shipped import ShippedArm
from runner.providers.catalog import Catalog
from runner.work.study.examples import choose_examples
from runner.work.study.training import train
from specs.cases.case_file import Stratum, split_name
from specs.cases.case_set import CaseSet, copies_warning
from specs.errors import UserError, unknown
from specs.files.study import BASELINES, ArmSpec, Limit, StudyRequest
from specs.files.study_lock import Lock, StudyToLock, read_lock, short_hash
from specs.files.study_request import Study
from specs.lists import rejoined
from specs.tables.cells import fold

TEST = "test"


class StudyPlan:
    def __init__(
        self,
        study: Study,
        request: StudyRequest,
        catalog: Catalog,
        *,
        functions: Mapping[str, Callable[..., Any]],
        routes: Mapping[str, ArmSpec],
        recorded: Mapping[str, ArmRecording],
        was_run: bool,
    ) -> None:
        """`functions` and `routes` are the arms that were given beside the study."""
        self.study, self.request = study, request
        self.spec = spec = study.spec
        self._catalog, self._given_arms = catalog, [*functions, *routes]
        self.arm_names = self._choose_arms()
        self.policy = study.read_text(spec.policy) if spec.policy else None
        self.sql_tables = {
            title: study.read_text(query) if query.strip().endswith(".sql") else query
            for title, query in spec.tables.items()
        }
        self.block = Block(spec.gate.block, spec.gate.block_patterns)
        self.redact = Redactor((rule.pattern, rule.replace) for rule in spec.data.redact)
        self.lock: Lock | None = read_lock(study.path) if study.path else None
        is_in_use = was_run or self.lock is not None
        self.cases = CaseSet(spec, study.folder, study.in_memory, is_in_use=is_in_use)
        self.notes = [*filter(None, [spec.note]), *study.notes]
        for column, count in self.cases.blank_sets.items():
            have = "1 case has" if count == 1 else f"{count:,} cases have"
            self.notes.append(
                f"{have} an empty {column}, which counts as not labelled. Where no option "
                "applies, write none or []."
            )
        if self.cases.copies:
            self.notes.append(f"Warning: {copies_warning(self.cases.copies)}")
        self._refuse_redrawn_splits()
        self.splits = self._choose_splits()
        shipped = self._load_shipped({**spec.arms, **routes})
        self.brief = ArmBrief(
            questions=self.cases.questions,
            state=spec.cases.state,
            images=spec.cases.images,
            scale_images=spec.cases.scale_images,
            catalog=self._catalog,
            shipped=shipped,
            recorded=recorded,
            examples={name: arm.examples for name, arm in recorded.items() if arm.examples},
            arms={**dict.fromkeys(self.arm_names, ArmSpec()), **spec.arms, **routes},
            functions=functions,
            folder=study.folder,
            gate=spec.gate,
            redact=spec.data.redact,
            policy=self.policy,
            thresholds=spec.thresholds,
            overrides=Overrides(
                threshold=request.threshold, thresholds=request.thresholds, measure=request.measure
            ),
        )
        self.arms = [self._built(name) for name in self.arm_names]
        self._check_names()

    def fit_baselines(self, untaught: str | None = None) -> None:
        """The slow part, which a freeze has no need of. It includes the baselines in routes."""
        fitted = {}
        for name, arm in baselines_in(*self.arms).items():
            if name == untaught:
                continue
            with about_arm(name):
                fitted[name], notes = train(arm, self.cases, self.splits)
            self.notes += notes
        if fitted:
            self.brief = replace(self.brief, fitted=fitted)
            self.arms = [build_arm(name, self.brief) for name in self.arm_names]

    @property
    def shuffle_seed(self) -> int | None:
        return self.spec.seed if self.request.shuffle_options else None

    @cached_property
    def hash_key(self) -> bytes:
        """Empty unless the study is sensitive."""
        return hash_key(self.study.path) if self.study.path and self.spec.data.sensitive else b""

    @property
    def strata(self) -> Counter[Stratum]:
        """The cases of the chosen splits."""
        return Counter({key: n for key, n in self.cases.strata.items() if key.split in self.splits})

    @property
    def opens_test(self) -> bool:
        """Whether the run needs the lock, and is logged."""
        return TEST in self.splits and bool(self.spec.limits or self.lock)

    def parts(self) -> dict[str, str]:
        """What a resume or a frozen test may not change, but for the arms."""
        spec = self.spec
        questions = [(name, each.spec, each.options) for name, each in self.cases.questions.items()]
        return self.cases.hashes | {
            "questions": short_hash(questions),
            "state columns": short_hash([spec.cases.state, spec.cases.images]),
            "gate": short_hash(spec.gate),
            "data gate": short_hash([spec.data.sensitive, spec.data.redact]),
            "policy text": short_hash(self.policy),
            "option order": "fixed" if self.shuffle_seed is None else f"seed {self.shuffle_seed}",
        }

    def frozen(self) -> StudyToLock:
        """What `runner freeze` locks: every arm of the file, whichever are being run."""
        parts = self.parts() | {"limits": msgspec.json.encode(self.spec.limits).decode()}
        further = {"groups": self.cases.groups_hash or ""}
        imported: set[str] = set()
        for name in dict.fromkeys((*self.spec.arms, *self.arm_names)):
            arm = self._built(name)
            further |= arm.imported_code()
            imported.update(arm.answerer.imports.packages if arm.answerer.imports else ())
            parts |= arm.parts()
            for model in map(self._catalog.get, arm.models):
                parts[f"version of {model.name}"] = f"{model.provider} {model.id}"
                if model.options:
                    parts[f"options of {model.name}"] = short_hash(model.options)
        return StudyToLock(parts=parts, further=further, imported=imported)

    def limited_label(self, limit: Limit) -> str:
        """The option that a limit's `label` means, as it is stored."""
        every = self.cases.questions
        asked = [each for name, each in every.items() if limit.question in (None, name)]
        for question in asked:
            if option := question.option(limit.label or ""):
                return option
        options = [option for each in asked for option in each.choices()]
        raise UserError(f"limits: {unknown('label', limit.label or '', options)}")

    def _load_shipped(self, specs: Mapping[str, ArmSpec]) -> dict[str, ShippedArm]:
        """The arms that are shipped folders. The models that they pin join the catalog."""
        shipped, catalog = {}, self._catalog
        for name, spec in specs.items():
            if spec.folder:
                with about_arm(name):
                    shipped[name] = load_as_arm(self.study.folder / spec.folder, catalog)
        own = (
            model
            for each in shipped.values()
            for name, model in each.models.items()
            if model.name != name
        )
        self.pinned_models = {model.name: model for model in own}
        if self.pinned_models:
            self._catalog = catalog.with_pinned(self.pinned_models)
        return shipped

    def _built(self, name: str) -> Arm:
        """The arm, once the brief holds its examples and those of its stages."""
        arm = build_arm(name, self.brief)
        chosen = {}
        for each in (arm, *arm.members):
            if each.spec.examples and not each.examples:
                with about_arm(each.name):
                    chosen[each.name] = choose_examples(each, self.cases, self.spec.seed)
        if not chosen:
            return arm
        self.brief = replace(self.brief, examples={**self.brief.examples, **chosen})
        return build_arm(name, self.brief)

    def _choose_arms(self) -> list[str]:
        names = self.spec.default_arms or list(self.spec.arms)
        if not names:
            raise UserError("name the arms to run, as in --arms jev,keywords")
        known = [*self.spec.arms, *self._given_arms, *BASELINES]
        for name in names:
            if name not in known and name not in self._catalog:
                raise unknown("arm", name, [*known, *(m.name for m in self._catalog.listed())])
        return names

    def _refuse_redrawn_splits(self) -> None:
        layout = "case ids and splits"
        is_redrawn = self.spec.splits and self.request.seed is not None
        if self.lock and is_redrawn and self.lock.locked.get(layout) != self.cases.hashes[layout]:
            raise UserError(
                f"{self.study.name} is frozen, and --seed would draw its test cases into the other "
                "splits: leave --seed out"
            )

    def _choose_splits(self) -> frozenset[str]:
        present = sorted({stratum.split for stratum in self.cases.strata})
        wanted = rejoined([split_name(name) for name in self.spec.default_splits], present)
        if "all" in wanted:
            return frozenset(present)
        for name in wanted:
            if name not in present:
                raise unknown("split", name, present)
        if wanted:
            return frozenset(wanted)
        others = [name for name in present if name != "train"] or present
        if TEST in present and self.lock:
            if len(others) == 1 or not (option := self._unfrozen_option()):
                return frozenset([TEST])
            self.notes.append(f"The test split stays closed, because {option} is not in its lock.")
            others.remove(TEST)
        elif self.spec.limits and TEST in others and len(others) > 1:
            self.notes.append("The test split stays closed until `runner freeze` locks the study.")
            others.remove(TEST)
        return frozenset(others)

    def _unfrozen_option(self) -> str | None:
        """What makes this run an experiment. An edit of the study itself is refused instead."""
        request = self.request
        options = {
            "--threshold": request.threshold is not None or request.thresholds,
            "--measure": request.measure,
            "--shuffle-options": request.shuffle_options,
            "--swap": request.swap,
        } | {f"the arm {name}": name not in self.spec.arms for name in self.arm_names}
        return next((name for name, given in options.items() if given), None)

    def _check_names(self) -> None:
        """A misspelt name in a limit or a threshold would otherwise pass unnoticed."""
        questions, strata = self.cases.questions, self.cases.strata
        label_sets = {name for each in questions.values() for name in each.spec.label_columns}
        judges = {name for name, arm in self.spec.arms.items() if arm.judge}
        if both := judges & label_sets:
            raise UserError(f"{min(both)!r} names both a judge and a label set: rename one")
        known: dict[str, set[str]] = {
            "cohort": {stratum.cohort for stratum in strata},
            "slice": {name for stratum in strata for name in stratum.slices},
            "question": set(questions),
            "label_set": label_sets | judges,
        }
        if (main := self.spec.main_question) and main not in questions:
            raise UserError(f"main_question: {unknown('question', main, questions)}")
        if strays := self.spec.descriptions.get("label_set", {}).keys() - known["label_set"]:
            raise UserError(f"label_sets: {unknown('label set', min(strays), known['label_set'])}")
        for limit in self.spec.limits:
            if limit.label:
                self.limited_label(limit)
            for key, names in known.items():
                name = getattr(limit, key)
                if name and key in ("cohort", "slice"):
                    # Other cases may lack it, and the limit is then not measured.
                    name = None if self.request.cases else fold(name)
                if name and name not in names:
                    raise UserError(f"limits: {unknown(key, name, sorted(names))}")
            for name in limit.arms:
                if name not in (*self.spec.arms, *self._given_arms) and name not in self.arm_names:
                    raise UserError(f"limits: {unknown('arm', name, self.spec.arms)}")
        keys = {*questions, *self.arm_names, *self.spec.arms, *self.spec.thresholds}
        keys.update(option_keys(questions))
        for arm in self.spec.arms.values():
            keys |= set(arm.threshold) if isinstance(arm.threshold, dict) else set()
        has_file = any(arm.spec.thresholds_file for arm in self.arms)
        for key in self.request.thresholds:
            if key not in keys and not has_file:
                raise unknown("threshold key", key, sorted(keys))
