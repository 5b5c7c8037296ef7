"""A shipped policy's folder. docs/guides/ship-and-apply.md describes it."""

import hashlib
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import msgspec

from specs.errors import UserError
from specs.files.study import ArmSpec, DataSpec, GateSpec, QuestionSpec
from specs.files.study_lock import short_hash
from specs.files.tomlfile import FileTable
from specs.model import IDENTITY_OF_A_MODEL, Model
from specs.options import Fraction, Names
from specs.safeguards import note_input, read_input

FORMAT = 1
POLICY_FILE, EVIDENCE_FILE = "policy.json", "evidence.json"
CODE, FITTED = "code", "fitted"

Counts: TypeAlias = dict[str, int]
Shape = TypeVar("Shape")


class QuestionGate(FileTable, frozen=True, kw_only=True):
    measure: str
    threshold: Fraction | None = None


class SettledThresholds(FileTable, frozen=True, kw_only=True):
    """An arm's thresholds, wherever they came from."""

    questions: dict[str, QuestionGate]
    named: dict[str, Fraction] = {}


class Example(FileTable, frozen=True, kw_only=True):
    state: Any
    labels: dict[str, str]


class PolicyFile(FileTable, frozen=True, kw_only=True):
    format: int
    name: str
    arm: str
    """The arm that decides. The others are its stages."""
    state: Names
    images: Names = []
    scale_images: bool = False
    questions: dict[str, QuestionSpec]
    arms: dict[str, ArmSpec]
    thresholds: dict[str, SettledThresholds]
    models: dict[str, Model] = {}
    gate: GateSpec = GateSpec()
    data: DataSpec = DataSpec()
    policy_text: str | None = None
    examples: dict[str, list[Example]] = {}


class CommonestText(FileTable, frozen=True, kw_only=True):
    rows: int
    all_rows: int
    answer: str | None
    """None unless the question has a fixed set of answers."""
    review: bool


class QuestionCounts(FileTable, frozen=True, kw_only=True):
    """What became of one question, over some cases."""

    cases: int
    review: int
    errors: int
    answers: Counts
    stages: Counts
    sureness: Counts
    """Cases counted by the rounded probability, or else confidence, of the deciding stage."""
    labelled: int = 0
    correct: int = 0
    """`labelled` and `correct` count the cases whose label is from a fair sample."""
    mistakes: int = 0
    """The cases whose reported outcome is not their answer."""
    commonest_text: CommonestText | None = None
    """None where no text came twice."""


class Profile(FileTable, frozen=True, kw_only=True):
    """What a policy did with some cases, as counts."""

    questions: dict[str, QuestionCounts]
    versions: Counts
    time_ms: Counts
    cost_usd: Counts
    """Times and costs are counted by value, to two significant digits."""
    simulated: bool = False


class VerdictGiven(FileTable, frozen=True, kw_only=True):
    verdict: str
    replaces: str
    question: str
    margin: float | None
    max_error: float | None
    difference: float | None
    ci_low: float | None
    ci_high: float | None
    cases: int
    look: int
    assumed: bool
    agreement: float | None = None
    """The share of all cases on which it was shown to give the replaced arm's answer."""


class Evidence(FileTable, frozen=True, kw_only=True):
    run: str
    study: str
    policy: str
    simulated: bool
    shipped_at: datetime
    runner_version: str
    verdict: VerdictGiven | None
    fingerprint: dict[str, str]
    """A hash of each part, as it was measured."""
    expected: Profile
    cautions: list[str] = []
    """Ways in which what runs may differ from what was measured."""


def is_policy_folder(path: Path) -> bool:
    return (path / POLICY_FILE).is_file()


def read_policy(folder: Path) -> tuple[PolicyFile, Evidence]:
    if not is_policy_folder(folder):
        raise UserError(f"{folder} is no shipped policy: `runner ship` writes one")
    version = _read(folder / POLICY_FILE, dict[str, Any]).get("format")
    if version != FORMAT:
        raise UserError(
            f"{folder} has format {version!r}, and this version reads {FORMAT}: upgrade "
            "decision-runner"
        )
    return _read(folder / POLICY_FILE, PolicyFile), _read(folder / EVIDENCE_FILE, Evidence)


def as_file(value: object) -> bytes:
    """JSON keeps the order of keys, which models react to, and TOML would not."""
    return msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n"


def fingerprint(policy: PolicyFile, folder: Path, outside: Mapping[str, str]) -> dict[str, str]:
    """`outside` has the hashes of code that the folder does not hold."""
    keys = ("arm", "state", "images", "questions", "arms", "thresholds", "gate", "data")
    parts = {key: short_hash(getattr(policy, key)) for key in (*keys, "policy_text", "examples")}
    for name, model in policy.models.items():
        identity = {key: getattr(model, key) for key in IDENTITY_OF_A_MODEL}
        if model.prompt_layout == "state-first":
            del identity["prompt_layout"]  # Folders were first shipped without it.
        parts[f"model {name}"] = short_hash(list(identity.values()))
    for path in sorted([*folder.glob(f"{CODE}/**/*.py"), *folder.glob(f"{FITTED}/*")]):
        if path.is_file() and not path.name.startswith("."):
            note_input(path)
            content = path.read_bytes()
            # A checkout with other line endings is the same policy.
            content = content if path.suffix == ".npz" else content.replace(b"\r\n", b"\n")
            parts[path.relative_to(folder).as_posix()] = hashlib.sha256(content).hexdigest()[:16]
    return parts | dict(outside)


def _read(path: Path, shape: type[Shape]) -> Shape:
    try:
        return msgspec.json.decode(read_input(path).decode("utf-8-sig"), type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{path}: {error}. Mend it, or ship the policy again") from None
