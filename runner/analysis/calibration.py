"""What each threshold accepts in a study, and the thresholds that a rule chooses."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from runner.analysis import coverage
from runner.analysis.answers import read_answers
from runner.analysis.chosen import ChosenThreshold
from runner.analysis.coverage import Bin, Coverage, Forecast, NoulScore
from runner.analysis.error_bound import choose_by_error
from runner.analysis.margin import MarginRule, choose_by_margin
from runner.analysis.subject import Analysis, ChoosingAndScoringSplits, Subject


@dataclass(frozen=True, kw_only=True, repr=False)
class Calibration(Analysis):
    parts: ChoosingAndScoringSplits | None
    """None with no rule."""
    defaulted: list[str]
    bins: int
    of_picks: bool = False
    """Whether the figures are of the raw answers that arms list, and not of their decisions."""
    measure: str | None = None
    unmeasured: list[tuple[str, str]] = field(default_factory=list)
    """The arms and questions that lack the measure."""
    coverage: list[Coverage] = field(default_factory=list)
    forecasts: list[Forecast] = field(default_factory=list)
    reliability: list[Bin] = field(default_factory=list)
    nouls: list[NoulScore] = field(default_factory=list)
    thresholds: list[ChosenThreshold] = field(default_factory=list)
    """What a rule chose. One that it withheld has no `threshold`."""
    every_threshold: bool
    """Whether the thresholds of `coverage` were asked for, so that none may be left out."""
    out: Path | None = None
    """The thresholds file that was asked for."""
    overriding: bool = False
    """Whether an arm has a threshold of its own, which would beat the file's."""

    @property
    def path(self) -> Path | None:
        """The thresholds file, if one was written."""
        return self.out if self.any_chosen else None

    @property
    def any_chosen(self) -> bool:
        return any(each.threshold is not None for each in self.thresholds)

    @property
    def is_empty(self) -> bool:
        return not (self.coverage or self.forecasts or self.nouls or self.thresholds)


def calibrate(
    subject: Subject,
    *,
    rule: MarginRule | float | None,
    parts: ChoosingAndScoringSplits | None,
    measure: str | None = None,
    label_set: str | None = None,
    at: Sequence[float] = (),
    bins: int | None = None,
) -> Calibration:
    """A `rule` that is a number is the bound on the error. A rule needs `parts`."""
    answers = read_answers(subject, label_set=label_set, measures=[measure])
    found = Calibration(
        studies=[subject.about],
        parts=parts,
        defaulted=list(answers.defaulted),
        bins=bins or coverage.BINS,
        measure=measure,
        every_threshold=bool(at),
    )
    describes = rule is None or at or bins
    if describes and not isinstance(rule, float) and coverage.gate_picks(answers, measure):
        found = replace(found, of_picks=True)
    elif describes or isinstance(rule, float):
        found = replace(found, unmeasured=coverage.gate_answers(answers, measure))
        if len(found.unmeasured) == len(answers.present):
            return replace(found, nouls=coverage.noul_scores(subject))
    if rule is None or at:
        found = replace(found, coverage=coverage.coverage(subject, at))
    if rule is None or bins:
        forecasts = coverage.forecasts(subject, found.bins)
        found = replace(found, forecasts=forecasts, nouls=coverage.noul_scores(subject))
    if bins:
        found = replace(found, reliability=coverage.reliability(subject, bins))
    if isinstance(rule, MarginRule):
        held_out = parts if parts and not parts.same_cases else None
        return replace(found, thresholds=choose_by_margin(answers, measure, held_out, rule))
    if rule and parts:
        chosen = choose_by_error(subject, parts, rule, measure=measure, label_set=label_set)
        return replace(found, thresholds=chosen)
    return found
