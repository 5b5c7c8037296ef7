"""Settles each arm's thresholds, from the study, its thresholds file and the command line."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from policy.gates import Gate
from runner.arms.arm import Arm
from runner.arms.brief import Brief
from specs.cases.case_labels import ScoredQuestion
from specs.cases.multi import threshold_key
from specs.errors import UserError, unknown
from specs.files.policy_folder import QuestionGate, Settled
from specs.files.study import BASELINES
from specs.files.thresholds import Thresholds, load_thresholds

_MODEL_MEASURES = ("confidence", "probability", "lowest_confidence", "lowest_probability")


def with_gates(arm: Arm, brief: Brief) -> Arm:
    if settled := brief.settled.get(arm.name):
        return _with_settled(arm, settled, brief.gate.timeout_s)
    spec, questions, typed = arm.spec, arm.questions, brief.overrides
    measure = typed.measure or spec.measure
    entries = _from_file(arm, brief, measure)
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
    timeout_s = brief.gate.timeout_s
    gates = {}
    for name, question in questions.items():
        has_confidence = question.kind not in ("noul", "multi") and arm.kind not in BASELINES
        usual = "confidence" if has_confidence else "probability"
        _check_option_keys(question, named)
        gates[name] = gate = Gate(
            review=question.review,
            measure=measures.get(name, measure) or usual,
            threshold=named.get(name, single),
            named_thresholds=named,
            timeout_ms=timeout_s and timeout_s * 1000,
        )
        if arm.kind == "model" and gate.threshold and gate.measure not in _MODEL_MEASURES:
            raise unknown("measure", gate.measure, _MODEL_MEASURES)
    return replace(arm, gates=gates, thresholds=named, measured=(*arm.measured, *entries))


def settled_gates(arm: Arm) -> Settled:
    questions = {
        name: QuestionGate(measure=gate.measure, threshold=gate.threshold)
        for name, gate in arm.gates.items()
    }
    return Settled(questions=questions, named=dict(arm.thresholds))


def _with_settled(arm: Arm, settled: Settled, timeout_s: float | None) -> Arm:
    if missing := arm.questions.keys() - settled.questions.keys():
        raise UserError(f"`thresholds` has no entry for the question {min(missing)!r}: add one")
    gates = {
        name: Gate(
            review=question.review,
            measure=settled.questions[name].measure,
            threshold=settled.questions[name].threshold,
            named_thresholds=settled.named,
            timeout_ms=timeout_s and timeout_s * 1000,
        )
        for name, question in arm.questions.items()
    }
    return replace(arm, gates=gates, thresholds=settled.named)


def option_keys(questions: Mapping[str, ScoredQuestion]) -> list[str]:
    """The keys of the thresholds at which the options of multi questions apply."""
    return [threshold_key(name, key) for name, each in questions.items() for key in each.nouls]


def _check_option_keys(question: ScoredQuestion, keys: Collection[str]) -> None:
    known = [threshold_key(question.id, option) for option in question.nouls]
    for key in keys:
        if known and key.startswith(f"{question.id}.") and key not in known:
            raise unknown("threshold key", key, known)


def _one_threshold(arm: Arm, brief: Brief) -> float | None:
    """A number for all of the arm's questions."""
    typed = brief.overrides.thresholds.get(arm.name, brief.overrides.threshold)
    if typed is not None or isinstance(arm.spec.threshold, dict):
        return typed
    return arm.spec.threshold


def _from_file(arm: Arm, brief: Brief, measure: str | None) -> list[Thresholds]:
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
    reads_keys = arm.kind == "python"
    needed = [name for name, each in arm.questions.items() if not each.spec.open]
    return load_thresholds(
        brief.folder / spec.thresholds_file,
        arm=arm.name,
        models={name: brief.catalog.get(name).id for name in arm.models},
        measure=measure,
        needed=list(brief.thresholds if reads_keys else needed),
        every_key=reads_keys,
        exempt=exempt,
    )
