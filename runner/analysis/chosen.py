"""Thresholds that a rule chose, on their way to the store and to a thresholds file."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from db.store import Store
from runner.analysis.subject import Row, Subject
from specs.files.thresholds import Thresholds, joined

OVERRIDE = "override"


@dataclass(slots=True, kw_only=True)
class Chosen:
    subject: Subject
    arm: str
    key: str
    measure: str
    threshold: float | None
    rule: str
    chosen_on: str
    scored_on: str | None
    """None where no case was held out."""
    label_set: str | None = None
    reason: str | None = None
    """Why there is no threshold, or why the rule's was overridden."""
    is_override: bool = False
    settings: Row = field(default_factory=dict)

    @property
    def model(self) -> str:
        return joined((self.subject.arms[self.arm].model or self.arm).split("+"))


def record(store: Store, choices: Sequence[Chosen]) -> None:
    with store.journal(choices[0].subject.run) as journal:
        for each in choices:
            row = {
                "study": each.subject.study,
                "arm": each.arm,
                "model": each.model,
                "label_set": each.label_set,
                "threshold_key": each.key,
                "measure": each.measure,
                "threshold": each.threshold,
                "rule": OVERRIDE if each.is_override else each.rule,
                "chosen_on": each.chosen_on,
                "scored_on": each.scored_on,
                "same_cases": each.scored_on is None,
                "reason": each.reason,
                "settings": each.settings,
                "recorded_at": datetime.now(UTC),
            }
            journal.append("thresholds", row)


def file_entries(choices: Sequence[Chosen]) -> list[Thresholds]:
    grouped: dict[tuple[str, str], list[Chosen]] = {}
    for each in choices:
        grouped.setdefault((each.arm, each.measure), []).append(each)
    return [_entry(group) for group in grouped.values()]


def _entry(group: Sequence[Chosen]) -> Thresholds:
    first, subject = group[0], group[0].subject
    setting = {"max-error": "max_error", "margin": "margin"}[first.rule]
    return Thresholds(
        model=first.model,
        measure=first.measure,
        version=subject.version(subject.arms[first.arm].model),
        arm=first.arm,
        run=subject.run,
        rule=f"{first.rule} {first.settings[setting]:g}",
        chosen_on=first.chosen_on,
        simulated=subject.simulated,
        values={each.key: each.threshold for each in group if each.threshold is not None},
        withheld={each.key: each.reason or "" for each in group if each.threshold is None},
        overrides={each.key: each.reason for each in group if each.is_override and each.reason},
    )
