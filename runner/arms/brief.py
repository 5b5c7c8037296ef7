"""What arms are built from, and how an arm's thresholds are settled from it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runner.arms.arm import Answerer, Arm, ArmOutline
from runner.arms.baselines import FittedBaseline
from runner.arms.examples import ShownCase
from runner.arms.recorded import ArmRecording
from runner.arms.shipped import ShippedArm
from runner.providers.catalog import Catalog
from specs.cases.case_labels import ScoredQuestion
from specs.cases.multi import threshold_key
from specs.errors import UserError, unknown
from specs.files.policy_folder import QuestionGate, SettledThresholds
from specs.files.study import ArmSpec, GateSpec, Redaction
from specs.files.thresholds import Thresholds, load_thresholds
from specs.options import Names


@dataclass(frozen=True, slots=True, kw_only=True)
class Overrides:
    """Thresholds that were typed for one run, and win over those of any file."""

    threshold: float | None = None
    thresholds: Mapping[str, float] = field(default_factory=dict)
    """The thresholds that were given, by arm, question or named threshold."""
    measure: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ArmBrief:
    """All of it is values, so a study or a shipped folder can supply it."""

    questions: Mapping[str, ScoredQuestion]
    state: Names
    """With `images`, the columns that an arm reads unless its spec names others."""
    catalog: Catalog
    images: Names = field(default_factory=list)
    scale_images: bool = False
    arms: Mapping[str, ArmSpec] = field(default_factory=dict)
    """A name that is not here means a function, a baseline or a model."""
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    fitted: Mapping[str, Mapping[str, FittedBaseline]] = field(default_factory=dict)
    """What `baselines.fit` gave, by arm."""
    examples: Mapping[str, Sequence[ShownCase]] = field(default_factory=dict)
    """For each arm that has `examples`, those and their spares."""
    shipped: Mapping[str, ShippedArm] = field(default_factory=dict)
    """For each arm that has a `folder`, what that holds."""
    recorded: Mapping[str, ArmRecording] = field(default_factory=dict)
    """The arms whose answers are on record. Their specs are those of the live arms."""
    folder: Path = Path()
    """Where the files that the specs name are."""
    gate: GateSpec = field(default_factory=GateSpec)
    redact: list[Redaction] = field(default_factory=list)
    policy: str | None = None
    thresholds: Mapping[str, float] = field(default_factory=dict)
    overrides: Overrides = Overrides()
    settled: Mapping[str, SettledThresholds] = field(default_factory=dict)
    """The arms whose thresholds are given whole, in place of all the above."""


def settle_thresholds(
    arm: ArmOutline, answerer: Answerer, brief: ArmBrief
) -> tuple[SettledThresholds, list[Thresholds]]:
    """The arm's thresholds, and the entries of its thresholds file that went into them.

    The study's come first, then the file's, the arm's own and those typed. The later one wins.
    """
    if settled := brief.settled.get(arm.name):
        if missing := arm.questions.keys() - settled.questions.keys():
            raise UserError(f"`thresholds` has no entry for the question {min(missing)!r}: add one")
        return settled, []
    spec, questions, typed = arm.spec, arm.questions, brief.overrides
    measure = typed.measure or spec.measure
    entries = _from_file(arm, answerer, brief, measure)
    measures = {key: each.measure for each in entries for key in each.values}
    # A key that is no question, and no option of one, may gate any of them.
    own_keys = {*brief.questions, *option_keys(brief.questions)}
    measure = next((measures[key] for key in measures if key not in own_keys), measure)
    named = dict(brief.thresholds)
    named |= {key: value for each in entries for key, value in each.values.items()}
    if isinstance(spec.threshold, dict):
        named |= spec.threshold
    if (single := _one_threshold(arm, brief)) is not None:
        named = {key: value for key, value in named.items() if key not in questions}
    named |= {key: value for key, value in typed.thresholds.items() if key not in brief.arms}
    kinds = {each.kind for name, each in questions.items() if name not in named}
    if single is not None and len(kinds) > 1:
        raise UserError(
            f"one threshold cannot serve {' and '.join(sorted(kinds))} questions: give each "
            "question its own, as in threshold = { question = 0.8 }"
        )
    gates = {}
    for name, question in questions.items():
        _check_option_keys(question, named)
        has_confidence = answerer.has_confidence and question.kind not in ("noul", "multi")
        usual = "confidence" if has_confidence else "probability"
        gates[name] = gate = QuestionGate(
            measure=measures.get(name, measure) or usual, threshold=named.get(name, single)
        )
        if gate.threshold and answerer.measures and gate.measure not in answerer.measures:
            raise unknown("measure", gate.measure, answerer.measures)
    return SettledThresholds(questions=gates, named=named), entries


def settled_gates(arm: Arm) -> SettledThresholds:
    questions = {
        name: QuestionGate(measure=gate.measure, threshold=gate.threshold)
        for name, gate in arm.gates.items()
    }
    return SettledThresholds(questions=questions, named=dict(arm.thresholds))


def option_keys(questions: Mapping[str, ScoredQuestion]) -> list[str]:
    """The keys of the thresholds at which the options of multi questions apply."""
    return [threshold_key(name, key) for name, each in questions.items() for key in each.nouls]


def _check_option_keys(question: ScoredQuestion, keys: Collection[str]) -> None:
    known = [threshold_key(question.id, option) for option in question.nouls]
    for key in keys:
        if known and key.startswith(f"{question.id}.") and key not in known:
            raise unknown("threshold key", key, known)


def _one_threshold(arm: ArmOutline, brief: ArmBrief) -> float | None:
    """A number for all of the arm's questions."""
    typed = brief.overrides.thresholds.get(arm.name, brief.overrides.threshold)
    if typed is not None or isinstance(arm.spec.threshold, dict):
        return typed
    return arm.spec.threshold


def _from_file(
    arm: ArmOutline, answerer: Answerer, brief: ArmBrief, measure: str | None
) -> list[Thresholds]:
    """The file need not cover a key that the user has typed."""
    spec = arm.spec
    if not spec.thresholds_file:
        return []
    exempt = {*brief.overrides.thresholds, *(brief.questions.keys() - arm.questions.keys())}
    if isinstance(spec.threshold, dict):
        exempt.update(spec.threshold)
    if _one_threshold(arm, brief) is not None:
        exempt.update(arm.questions)
    # A Python arm may read any key, which only the file can list.
    reads_keys = answerer.is_users_code
    needed = [name for name, each in arm.questions.items() if not each.spec.open]
    return load_thresholds(
        brief.folder / spec.thresholds_file,
        arm=arm.name,
        models={name: brief.catalog.get(name).id for name in answerer.models},
        measure=measure,
        needed=list(brief.thresholds if reads_keys else needed),
        every_key=reads_keys,
        exempt=exempt,
    )
