"""What arms are built from. All of it is values, so a study or a saved policy can supply it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runner.arms.baselines import Fitted
from runner.arms.examples import Shown
from specs.cases.case_labels import ScoredQuestion
from specs.files.catalog import Catalog
from specs.files.policy_folder import Settled
from specs.files.study import ArmSpec, GateSpec, Names, Redaction


@dataclass(frozen=True, slots=True, kw_only=True)
class Overrides:
    """Thresholds that were typed for one run, and win over those of any file."""

    threshold: float | None = None
    thresholds: Mapping[str, float] = field(default_factory=dict)
    """By arm, question or named threshold."""
    measure: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Brief:
    questions: Mapping[str, ScoredQuestion]
    state: Names
    """With `images`, the columns that an arm reads unless its spec names others."""
    catalog: Catalog
    images: Names = field(default_factory=list)
    scale_images: bool = False
    arms: Mapping[str, ArmSpec] = field(default_factory=dict)
    """A name that is not here means a function, a baseline or a model."""
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    fitted: Mapping[str, Mapping[str, Fitted]] = field(default_factory=dict)
    """What `baselines.fit` gave, by arm."""
    examples: Mapping[str, Sequence[Shown]] = field(default_factory=dict)
    """For each arm that has `examples`, those and their spares."""
    folder: Path = Path()
    """Where the files that the specs name are."""
    gate: GateSpec = field(default_factory=GateSpec)
    redact: list[Redaction] = field(default_factory=list)
    policy: str | None = None
    thresholds: Mapping[str, float] = field(default_factory=dict)
    overrides: Overrides = Overrides()
    settled: Mapping[str, Settled] = field(default_factory=dict)
    """The arms whose thresholds are given whole, in place of all the above."""
