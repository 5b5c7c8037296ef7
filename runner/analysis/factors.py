"""What two runs of an arm held fixed, and what varied."""

from dataclasses import dataclass
from typing import Literal

from runner.analysis.subject import StoredArm, Subject
from specs.files.thresholds import joined


@dataclass(frozen=True, slots=True)
class Factor:
    status: Literal["same", "varied", "not recorded"]
    before: str | None = None
    after: str | None = None
    """The two are set where they are names, and not hashes."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Factors:
    run: str
    """The later run."""
    study: str
    arm: str
    model: Factor
    served_version: Factor
    questions: Factor
    state: Factor
    policy: Factor
    cases: Factor
    relabelled: int
    same_repeats: bool


@dataclass(frozen=True, slots=True)
class ComparedArm:
    """One run's arm."""

    subject: Subject
    arm: StoredArm
    repeats: int
    served: str | None
    """The versions that served it."""


def sides_of(subject: Subject) -> dict[str, ComparedArm]:
    rows = subject.rows("""
        SELECT arm, max(repeat) AS repeats, string_agg(DISTINCT served_model, '+') AS served
        FROM _standing_decisions WHERE run = $run AND study = $study GROUP BY arm""")
    found = {r["arm"]: (r["repeats"], r["served"] and joined(r["served"].split("+"))) for r in rows}
    return {
        name: ComparedArm(subject, arm, *found.get(name, (1, None)))
        for name, arm in subject.arms.items()
    }


def factors(
    a: ComparedArm, b: ComparedArm, *, name: str, same_cases: bool, relabelled: int
) -> Factors:
    first, second = a.arm, b.arm
    asks_none = not (first.model or second.model) and "imported" not in (first.kind, second.kind)
    absent = "none" if asks_none else None

    def hashed(part: str) -> Factor:
        return Factor(_named(first.hashes.get(part), second.hashes.get(part)).status)

    state = hashed("state")
    if not same_cases and state.status == "varied" and _shared_states_are_equal(a, b):
        state = Factor("same")
    return Factors(
        run=b.subject.run,
        study=a.subject.study,
        arm=name,
        model=_named(first.model or absent, second.model or absent),
        served_version=_named(a.served or absent, b.served or absent),
        questions=hashed("question"),
        state=state,
        policy=hashed("training" if hashed("training").status == "varied" else "policy"),
        cases=Factor("same" if same_cases else "varied"),
        relabelled=relabelled,
        same_repeats=a.repeats == b.repeats,
    )


def _named(first: str | None, second: str | None) -> Factor:
    if None in (first, second):
        return Factor("not recorded")
    return Factor("same" if first == second else "varied", first, second)


def _shared_states_are_equal(a: ComparedArm, b: ComparedArm) -> bool:
    """An arm's state hash covers every case, so a change of cases alone moves it too."""
    if any(side.arm.spec.get(key) for side in (a, b) for key in ("state", "images")):
        return False
    [row] = a.subject.rows(
        """SELECT bool_and(a.state_hash = b.state_hash) AS same
        FROM _cases a JOIN _cases b USING (case_id)
        WHERE a.run = $run AND a.study = $study AND b.run = $other AND b.study = $other_study""",
        other=b.subject.run,
        other_study=b.subject.study,
    )
    return bool(row["same"])


def wordings_tried(subject: Subject) -> int:
    """The wordings that any run of the store, real or simulated as this one is, has put to most of
    these cases.

    A wording is an arm's questions and examples, with its keyword rules, or its code if that asks a
    model. An arm that learns has none. Models and each kind of local arm are counted apart, and the
    most is taken, since a baseline beside a model is no second try.
    """
    [row] = subject.rows(
        """WITH own AS (SELECT DISTINCT state_hash FROM _cases WHERE run = $run AND study = $study),
        alike AS (
            SELECT run, study FROM _cases SEMI JOIN own USING (state_hash) GROUP BY ALL
            HAVING 2 * count(DISTINCT state_hash) > (SELECT count(*) FROM own)
            UNION SELECT $run, $study
        ), asking AS (
            SELECT DISTINCT run, study, arm, true AS asked_a_model FROM _decisions
            SEMI JOIN alike USING (run, study) WHERE calls > 0
        ), worded AS (
            SELECT CASE WHEN model = '' AND kind <> 'python' THEN kind END AS local_kind,
                [hashes['question'], spec ->> 'examples', spec ->> 'rules',
                    CASE WHEN kind = 'python' THEN hashes['policy'] END] AS wording
            FROM study_arms SEMI JOIN alike USING (run, study)
            SEMI JOIN (FROM runs WHERE simulated = $simulated) USING (run)
            LEFT JOIN asking USING (run, study, arm)
            WHERE NOT judge AND hashes['question'] IS NOT NULL
                AND CASE kind WHEN 'python' THEN asked_a_model
                    WHEN 'keywords' THEN (spec ->> 'rules') IS NOT NULL
                        OR coalesce(hashes['training'], 'none') = 'none'
                    ELSE coalesce(kind, '') NOT IN ('route', 'person')
                        AND hashes['training'] IS NULL END
        )
        SELECT coalesce(max(n), 0) AS wordings
        FROM (SELECT count(DISTINCT wording) AS n FROM worded GROUP BY local_kind)""",
        simulated=subject.about.simulated,
    )
    return int(row["wordings"])
