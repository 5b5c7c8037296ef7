"""A run's work against what was expected of it, as a whole or period by period."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

import msgspec

from policy.drift import Move, moves
from policy.routes import Route, Stage
from runner.analysis.profile import APPLIED, followed_source, profiles
from runner.analysis.statistics import SIGNIFICANCE, holm
from runner.analysis.subject import Subject, main_cohort
from specs.errors import UserError
from specs.files.policy_folder import Profile

FEWEST_CASES = 30


@dataclass(frozen=True, slots=True, kw_only=True)
class Shift(Move):
    period: str
    cases: int
    p_holm: float
    """Corrected for every measure and period together."""

    @property
    def drifted(self) -> bool:
        return self.matters and self.p_holm < SIGNIFICANCE


def watched(
    subject: Subject, period: str | None = None, *, by_rows: bool = False
) -> dict[str, Profile]:
    """Of the policy of an applied file or a log, or else of the run's one arm."""
    if _plan(subject)["purpose"]:
        return profiles(subject, APPLIED, period=period, by_rows=by_rows)
    if len(subject.arms) > 1:
        raise UserError(
            f"run {subject.run!r} has several arms: name one of {', '.join(subject.arms)} with "
            "--arms"
        )
    subject = subject.of_cohort(main_cohort(subject.cohorts))
    alone = Route((Stage(tuple(subject.arms)),))
    source = followed_source(subject, alone, {}, None)
    return profiles(subject, source, period=period, by_rows=by_rows)


def expected_of(subject: Subject) -> Profile | None:
    stored = _plan(subject)["expected"]
    return msgspec.json.decode(stored, type=Profile | None) if stored else None


def cases_of(profile: Profile) -> int:
    return max(each.cases for each in profile.questions.values())


def shifts(reference: Profile, periods: Mapping[str, Profile]) -> list[Shift]:
    """Periods with too few cases to test are left out."""
    found = [
        (name, cases_of(profile), move)
        for name, profile in periods.items()
        if cases_of(profile) >= FEWEST_CASES
        for move in moves(reference, profile)
    ]
    corrected = holm([move.p_value for *_, move in found])
    return [
        Shift(**asdict(move), period=name, cases=cases, p_holm=p)
        for (name, cases, move), p in zip(found, corrected, strict=True)
    ]


def _plan(subject: Subject) -> dict[str, str | None]:
    return subject.rows(
        "SELECT purpose, expected FROM _study_plans WHERE run = $run AND study = $study"
    )[0]
