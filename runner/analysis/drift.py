"""A run's work against what was expected of it, as a whole or period by period."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from pathlib import Path

import msgspec

from db.schema import literal
from policy.drift import FROM_LABELS, NIGHTLY_RISK, Movement, corrected_moves
from policy.routes import Route, Stage
from runner.analysis.profile import APPLIED, WHOLE, period_sql, profiles
from runner.analysis.route_sql import followed_source
from runner.analysis.subject import Analysis, Subject, main_cohort, only, subjects, typed
from specs.errors import UserError
from specs.files.policy_folder import Profile, read_policy

FEWEST_CASES = 30
LAST_DAY, LAST_WEEK = "the last day", "the last week"
_FEWEST_IN_A_WEEK = 1000
"""A quiet service's week is stretched back to hold this many decisions."""
_MOST_VERSIONS = 5


@dataclass(frozen=True, slots=True, kw_only=True)
class Shift(Movement):
    period: str
    cases: int
    risk: float
    """The period's share of the risk of a false alarm."""
    version: str | None = None
    """The version of the shipped policy."""

    @property
    def drifted(self) -> bool:
        return self.matters and self.p_value <= self.risk


@dataclass(frozen=True, slots=True, kw_only=True)
class PolicyVersion:
    """A folder that decided in the run, and what its live audit has found."""

    policy_version: str | None
    """None in a run that recorded none."""
    in_use: bool = True
    agreement: float | None = None
    audited: int = 0
    disagreed: int = 0
    fell_back_at: datetime | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Repeats:
    """A period in which some texts came more than once."""

    period: str
    texts: Profile
    rows: Profile
    case_id: str
    text: str | None
    """The start of the commonest one, unless the study is sensitive."""


@dataclass(frozen=True, slots=True)
class Reference:
    name: str
    profile: Profile


@dataclass(frozen=True, kw_only=True, repr=False)
class Drift(Analysis):
    against: str
    is_log: bool
    shifts: list[Shift]
    """The clearest change in each measure and period, and any other that `drifted`."""
    untested: list[str]
    """Periods with too few cases."""
    versions: list[PolicyVersion]
    repeats: list[Repeats]
    unused_labels: bool
    """Whether the run has labels, and the reference no accuracy to hold them against."""

    @property
    def fallen_back(self) -> list[PolicyVersion]:
        return [each for each in self.versions if each.in_use and each.fell_back_at]

    @property
    def current_shifts(self) -> list[Shift]:
        """The shifts of the versions in use or, while those have too few cases, of the rest."""
        in_use = [each.policy_version for each in self.versions if each.in_use]
        return [each for each in self.shifts if each.version in in_use] or self.shifts

    @property
    def drifted(self) -> bool:
        return bool(self.fallen_back) or any(each.drifted for each in self.current_shifts)


def watch(subject: Subject, *, against: Reference | None = None, by: str | None = None) -> Drift:
    """With nothing `against`, each version of the policy is held to its own evidence."""
    subject.rows(f"CREATE OR REPLACE TEMP TABLE watched AS {decisions_of(subject)}")
    is_log = subject.plan["purpose"] == "log"
    versions = _versions(subject)
    found: list[Shift] = []
    untested: list[str] = []
    repeats: list[Repeats] = []
    name, unused_labels = "", False
    for version, (source, expected) in versions.items():
        sources = _recent(subject, source) if is_log and not by else {WHOLE: source}
        periods = profiles(subject, source, period=by) if by else _of_each(subject, sources)
        if not periods:
            continue
        if version.in_use:
            repeats += _repeats(subject, sources, periods, by)
        reference = against or expected or _first_period(subject, periods, by)
        name, before = reference.name, _comparable(reference, next(iter(periods.values())))
        nights = len(sources) * (24 if by == "hour" else 1)
        moved = shifts(before, periods, NIGHTLY_RISK / nights)
        untested += [each for each in periods if each not in {shift.period for shift in moved}]
        if LAST_WEEK in sources:
            # Labels come late, so they alone are tested on older traffic too.
            moved = [each for each in moved if each.period != WHOLE or each.measure in FROM_LABELS]
        found += [replace(each, version=version.policy_version) for each in moved]
        unused_labels |= _has_labels(*periods.values()) and not _has_labels(before)
    watched = Drift(
        studies=[subject.about],
        against=name or "the policy's evidence",
        is_log=is_log,
        shifts=found,
        untested=list(dict.fromkeys(untested)),
        versions=list(versions),
        repeats=repeats,
        unused_labels=unused_labels,
    )
    if by and not name:
        raise UserError(f"run {subject.run!r} has no decision with a time: leave out --by")
    if not (found or watched.fallen_back):
        raise UserError(
            f"drift needs {FEWEST_CASES} different cases on each side, so nothing was checked"
        )
    return watched


def shifts(
    reference: Profile, periods: Mapping[str, Profile], risk: float = NIGHTLY_RISK
) -> list[Shift]:
    """Each period has this risk of a false alarm. Those with too few cases are left out."""
    return [
        Shift(**asdict(move), period=name, cases=cases_of(profile), risk=risk)
        for name, profile in periods.items()
        if min(cases_of(profile), cases_of(reference)) >= FEWEST_CASES
        for move in corrected_moves(reference, profile, risk)
    ]


def decisions_of(subject: Subject) -> str:
    """SQL for the decisions of an applied file's or a log's policy, or of the run's one arm."""
    if subject.plan["purpose"]:
        return APPLIED
    if len(subject.arms) > 1:
        raise UserError(
            f"run {subject.run!r} has several arms: name one of {', '.join(subject.arms)} with "
            "--arms"
        )
    alone = Route((Stage(tuple(subject.arms)),))
    followed = followed_source(subject.of_cohort(main_cohort(subject.cohorts)), alone, {}, None)
    return f"SELECT *, NULL::VARCHAR AS policy_version FROM ({followed})"


def evidence_in(folder: Path) -> Reference:
    return Reference(f"the evidence of {folder}", read_policy(folder)[1].expected)


def earlier_run(watched: Subject, name: str, arms: Sequence[str]) -> Reference:
    if name == watched.run:
        raise UserError("a run cannot drift from itself: give another, or --by day")
    watched.database.include(name)
    subject = only(subjects(watched.database, name))
    if arms and set(arms) <= subject.arms.keys():
        subject = only(subjects(watched.database, name, arms=arms))
    if not (found := profiles(subject, decisions_of(subject))):
        raise UserError(f"run {name!r} has decided nothing to compare with")
    return Reference(f"run {name}", found[WHOLE])


def expected_of(subject: Subject) -> Profile | None:
    """The profile that is expected by the folder that the run loaded last."""
    return _stored_profile(subject.plan["expected"])


def cases_of(profile: Profile) -> int:
    return max(each.cases for each in profile.questions.values())


def _versions(subject: Subject) -> dict[PolicyVersion, tuple[str, Reference | None]]:
    """The latest, each with a query for the decisions that it made as it was measured."""
    rows = subject.rows(
        f"""WITH loads AS (
            SELECT policy_version, expected, recorded_at FROM _studies
            WHERE run = $run AND study = $study
        ), evidence AS (
            SELECT policy_version, arg_max(expected, recorded_at) AS expected,
                max(recorded_at) = (SELECT max(recorded_at) FROM loads) AS loaded_last
            FROM loads GROUP BY ALL
        ), decided AS (
            SELECT policy_version, max(decided_at) AS last_decided_at FROM watched GROUP BY ALL
        )
        SELECT e.policy_version, e.expected, v.agreement, v.fell_back_at,
            coalesce(v.audited, 0) AS audited, coalesce(v.disagreed, 0) AS disagreed,
            -- Another process may still run an older folder.
            loaded_last OR coalesce(
                last_decided_at > (SELECT max(recorded_at) FROM loads) + INTERVAL 1 HOUR, false
            ) AS in_use,
            -- A log that recorded no versions is watched from the last change of its evidence.
            (SELECT min(recorded_at) FROM loads WHERE recorded_at > (
                SELECT max(recorded_at) FROM loads
                WHERE policy_version IS NULL AND expected::VARCHAR <> e.expected::VARCHAR
            ) AND e.policy_version IS NULL) AS since
        FROM evidence e
        LEFT JOIN decided d ON d.policy_version IS NOT DISTINCT FROM e.policy_version
        LEFT JOIN (FROM policy_versions WHERE run = $run AND study = $study) v
            ON v.policy_version = e.policy_version
        ORDER BY in_use DESC, last_decided_at DESC LIMIT {_MOST_VERSIONS}"""
    )
    found = {}
    for row in rows:
        version, expected = row["policy_version"], _stored_profile(row["expected"])
        tests = [f"policy_version = {literal(version)}" if version else "policy_version IS NULL"]
        if row["since"]:
            tests.append(f"decided_at >= {literal(row['since'])}")
        if row["fell_back_at"]:
            tests.append(f"decided_at < {literal(row['fell_back_at'])}")
        source = f"FROM watched WHERE {' AND '.join(tests)}"
        evidence = Reference("the policy's evidence", expected) if expected else None
        found[typed(PolicyVersion, row)] = source, evidence
    return found


def _recent(subject: Subject, source: str) -> dict[str, str]:
    """A change would be lost in a long log, so its end is tested apart."""
    [times] = subject.rows(f"""
        SELECT min(decided_at) AS first, max(decided_at) - INTERVAL 1 DAY AS day,
            least(max(decided_at) - INTERVAL 7 DAY, list_min(max(decided_at, {_FEWEST_IN_A_WEEK})))
                AS week
        FROM ({source})""")
    recent = {
        name: f"{source} AND decided_at >= {literal(start)}"
        for name, start in ((LAST_DAY, times["day"]), (LAST_WEEK, times["week"]))
        if start and start > times["first"]
    }
    return recent | {WHOLE: source}


def _of_each(subject: Subject, sources: Mapping[str, str]) -> dict[str, Profile]:
    found = {name: profiles(subject, source) for name, source in sources.items()}
    return {name: each[WHOLE] for name, each in found.items() if each}


def _repeats(
    subject: Subject, sources: Mapping[str, str], periods: Mapping[str, Profile], by: str | None
) -> list[Repeats]:
    found = []
    for name, texts in periods.items():
        if any(each.commonest_text for each in texts.questions.values()):
            source = (
                f"{sources[WHOLE]} AND {period_sql(by)} = {literal(name)}" if by else sources[name]
            )
            [commonest] = subject.rows(f"""
                SELECT case_id, left(state ->> '$', 40) AS text FROM (
                    SELECT min(case_id) AS case_id FROM ({source})
                    GROUP BY coalesce(state_hash, case_id) ORDER BY sum("rows") DESC, 1 LIMIT 1
                ) JOIN _cases USING (case_id) WHERE run = $run AND study = $study LIMIT 1""")
            rows = profiles(subject, source, by_rows=True)[WHOLE]
            found.append(Repeats(period=name, texts=texts, rows=rows, **commonest))
    return found


def _first_period(subject: Subject, periods: dict[str, Profile], by: str | None) -> Reference:
    """The first period as the reference, which takes it out of `periods`."""
    if by and len(periods) > 1:
        return Reference(name := next(iter(periods)), periods.pop(name))
    lacks = f", and only one {by}" if by else ""
    raise UserError(
        f"run {subject.run!r} has no evidence to compare with{lacks}: give --against a shipped "
        f"policy or an earlier run{'' if by else ', or --by day'}"
    )


def _comparable(reference: Reference, watched: Profile) -> Profile:
    before = reference.profile
    if len(before.questions) == len(watched.questions) == 1:
        # An import calls its one question "answer".
        renamed = dict(zip(watched.questions, before.questions.values(), strict=True))
        before = msgspec.structs.replace(before, questions=renamed)
    if not before.questions.keys() & watched.questions.keys():
        raise UserError(f"the run and {reference.name} have no question in common")
    if before.simulated != watched.simulated:
        raise UserError(
            f"only one of the run and {reference.name} is simulated, so a difference would mean "
            "nothing"
        )
    return before


def _has_labels(*some: Profile) -> bool:
    return any(seen.labelled or seen.mistakes for each in some for seen in each.questions.values())


def _stored_profile(stored: str | None) -> Profile | None:
    return msgspec.json.decode(stored, type=Profile | None) if stored else None
