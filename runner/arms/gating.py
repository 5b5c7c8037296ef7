"""Settles each arm's thresholds, from the study, its thresholds file and the command line."""

from dataclasses import dataclass

from policy.gates import Gate
from runner.arms.kinds import Built, Setup
from specs.errors import UserError, unknown
from specs.files.study import StudyRequest
from specs.files.thresholds import Thresholds, load_thresholds

_MODEL_MEASURES = ("confidence", "probability", "lowest_confidence", "lowest_probability")


@dataclass(frozen=True, slots=True)
class Gating:
    gates: dict[str, Gate]
    """By question."""
    thresholds: dict[str, float]
    """By key, as the arm reads them."""
    measured: list[Thresholds]
    """The entries of thresholds files that are in use."""

    @property
    def is_active(self) -> bool:
        return any(each.review or each.threshold or each.timeout_ms for each in self.gates.values())

    def describe(self) -> str:
        """In words that a lock file can show."""
        named = [f"{key} {value:g}" for key, value in sorted(self.thresholds.items())]
        gates = [
            f"{name}: {gate.measure} >= {gate.threshold or 0:g}"
            for name, gate in self.gates.items()
        ]
        return "; ".join([*gates, *named])


def gating(setup: Setup, built: Built, request: StudyRequest, arm_names: set[str]) -> Gating:
    spec, study = setup.spec, setup.study.spec
    questions = setup.questions()
    named = dict(study.thresholds)
    measure = request.measure or spec.measure
    single = None
    entries = _from_file(setup, built, request, measure)
    measures = {key: each.measure for each in entries for key in each.values}
    named |= {key: value for each in entries for key, value in each.values.items()}
    # A key that is no question may gate any of them.
    measure = next((measures[key] for key in measures if key not in setup.cases.questions), measure)
    if isinstance(spec.threshold, dict):
        named |= spec.threshold
    elif spec.threshold is not None:
        single = spec.threshold
        named = {key: value for key, value in named.items() if key not in questions}
    typed = request.thresholds.get(setup.name, request.threshold)
    if typed is not None:
        single = typed
        named = {key: value for key, value in named.items() if key not in questions}
    named |= {key: value for key, value in request.thresholds.items() if key not in arm_names}
    kinds = {each.kind for name, each in questions.items() if name not in named}
    if single is not None and len(kinds) > 1:
        raise UserError(
            f"one threshold cannot serve {' and '.join(sorted(kinds))} questions: give each "
            "question its own, as in threshold = { question = 0.8 }"
        )
    timeout_s = study.gate.timeout_s
    gates = {
        name: Gate(
            question.review,
            measures.get(name, measure)
            or ("probability" if question.kind == "noul" else built.measure),
            named.get(name, single),
            named,
            timeout_s and timeout_s * 1000,
        )
        for name, question in questions.items()
    }
    for gate in gates.values():
        if setup.kind == "model" and gate.threshold and gate.measure not in _MODEL_MEASURES:
            raise unknown("measure", gate.measure, _MODEL_MEASURES)
    return Gating(gates, named, [*built.measured, *entries])


def _from_file(
    setup: Setup, built: Built, request: StudyRequest, measure: str | None
) -> list[Thresholds]:
    """The file need not cover a key that the user has typed."""
    spec = setup.spec
    if not spec.thresholds_file:
        return []
    typed = {*request.thresholds, *(spec.threshold if isinstance(spec.threshold, dict) else ())}
    closed = [name for name, each in setup.questions().items() if not each.spec.open]
    one_number = request.thresholds.get(setup.name, request.threshold)
    if one_number is not None or isinstance(spec.threshold, float):
        typed |= set(setup.questions())
    # A Python arm may read any key, which only the file can list.
    reads_keys = setup.kind == "python"
    needed = [*setup.study.spec.thresholds] if reads_keys else closed
    return load_thresholds(
        setup.study.folder / spec.thresholds_file,
        arm=setup.name,
        models={name: setup.catalog.get(name).id for name in built.models},
        measure=measure,
        needed=needed,
        every_key=reads_keys,
        exempt=typed | (setup.cases.questions.keys() - setup.questions().keys()),
    )
