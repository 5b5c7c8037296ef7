"""`Result.verdict`: whether a cheaper policy can take an arm's place."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated

import msgspec
import orjson

from db import schema
from db.database import Database
from policy.routes import PERSON, Route, parse_route
from runner.analysis.subject import Subject, main_cohort, only, subjects
from runner.analysis.verdict import Verdict, give_verdict
from runner.analysis.verdict_goal import VerdictAsked
from runner.api.scope import PeopleOptions, SplitOptions, assumed_in, money_in, parts_in, people_in
from runner.api.stored import StoredRun, record
from runner.output.junit import Check, begin_junit, write_junit
from runner.providers.catalog import load_catalog
from runner.report.commands.verdict import record as verdict_row
from runner.report.commands.verdict.answer import finding
from specs.errors import UserError
from specs.lists import comma_separated
from specs.options import (
    Agreement,
    Flag,
    JUnitFile,
    MonthlyCases,
    OpenFraction,
    changed,
    picked,
    takes_options,
)


class VerdictOptions(SplitOptions, frozen=True, kw_only=True):
    replace: Annotated[
        str | None, Flag("The arm to replace, or person.", "ARM", default="the dearest")
    ] = None
    policy: Annotated[
        str | None, Flag("Test this policy, as in 'jev >= 0.8 else haiku', and choose none.")
    ] = None
    margin: Annotated[
        Annotated[float, msgspec.Meta(ge=0, le=0.5)] | None,
        Flag("How much less accurate is still fine.", default="0.02"),
    ] = None
    max_error: Annotated[
        OpenFraction | None,
        Flag(
            "The most that may be wrong, of the cases that no person sees. Alone, it takes the "
            "place of the margin."
        ),
    ] = None
    agreement: Annotated[
        Agreement | None,
        Flag(
            "The share of all cases on which it must give the replaced arm's answer. Needs no "
            "labels."
        ),
    ] = None
    min_recall: Annotated[
        dict[str, OpenFraction],
        Flag(
            "The least share of that label's cases to be caught, or sent to review.", "LABEL=SHARE"
        ),
    ] = {}
    volume: MonthlyCases = None


@takes_options
def verdict(
    run: StoredRun, *, options: VerdictOptions, of_people: PeopleOptions, junit: JUnitFile = None
) -> Verdict:
    """Say whether a cheaper policy can replace an arm, and record that. It makes no calls."""
    begin_junit(junit, "verdict")
    with run.reading() as database:
        found = _unrecorded(database, run, options, of_people)
    # With nothing to save, no policy was put to the test that was asked for.
    if not found.most_accurate:
        _record(run, found)
    said = finding(found)
    check = Check(
        group=found.about.study,
        name=f"a cheaper policy can replace {found.replaces}",
        outcome="passed" if found.passed else "failure",
        detail=f"{said.claim} {said.evidence}",
    )
    write_junit(junit, "verdict", [check], simulated=run.simulated)
    return found


def for_report(database: Database, run: StoredRun, study: str) -> Verdict | str:
    """The study's last verdict, on its results as they now are, or else the usual one. Where
    there can be none, the reason.
    """
    last = database.rows(
        """FROM policy_verdicts WHERE run = $run AND study = $study
        ORDER BY recorded_at DESC LIMIT 1""",
        run=run.run,
        study=study,
    )
    asked = orjson.loads(last[0]["options"]) if last else {}
    if database.value("SELECT count(*) > 1 FROM _study_plans WHERE run = $run", run=run.run):
        asked["study"] = study
    try:
        found = _unrecorded(
            database,
            run,
            picked(VerdictOptions, asked),
            picked(PeopleOptions, asked),
            with_others=True,
        )
    except UserError as error:
        return str(error)
    if last and (last[0]["policy"], last[0]["verdict"]) == (found.policy, found.verdict):
        # The last of them is this very verdict.
        return replace(found, earlier=found.earlier[: last[0]["look"] - 1])
    return replace(found, is_recorded=False)


def _unrecorded(
    database: Database,
    run: StoredRun,
    options: VerdictOptions,
    of_people: PeopleOptions,
    *,
    with_others: bool = False,
) -> Verdict:
    policy = None if options.policy is None else parse_route(options.policy)
    if policy and (options.arms or options.choose_on):
        raise UserError(
            "--choose-on and --arms are for choosing a policy: leave them out, or --policy"
        )
    subject = only(subjects(database, run.run, study=options.study, cohort=options.cohort))
    typed = changed(options) | changed(of_people)
    asked = VerdictAsked(
        replace=options.replace,
        policy=policy,
        arms=comma_separated(options.arms, subject.arms),
        margin=options.margin,
        max_error=options.max_error,
        agreement=options.agreement,
        min_recall=options.min_recall,
        people=people_in(of_people, subject.arms, needed=False),
        person=assumed_in(of_people),
        question=options.question,
        measure=options.measure,
        label_set=options.label_set,
        money=money_in(of_people),
        monthly_cases=options.volume,
        options={name: value for name, value in typed.items() if name != "seed"},
    )
    parts = parts_in(subject.of_cohort(main_cohort(subject.cohorts)), options)
    found = give_verdict(subject, asked, parts, with_others=with_others)
    if found.is_imported:
        return replace(found, without_model=_without_model(subject, found.route))
    return found


def _without_model(subject: Subject, route: Route) -> list[str]:
    catalog = load_catalog()
    machines = (name for name in route.arms if name not in (PERSON, *subject.about.people))
    return [
        name for name in machines if (subject.arms[name].spec.get("model") or name) not in catalog
    ]


def _record(run: StoredRun, found: Verdict) -> None:
    parts, columns = found.parts, schema.columns("policy_verdicts")
    row = {name: value for name, value in verdict_row(found).items() if name in columns} | {
        "chosen_on": None if found.tried is None else parts.choose,
        "tested_on": parts.score,
        "tested_split": parts.score,
        "simulated": run.simulated,
        "attempt": found.attempt,
        "options": found.asked.options,
        "recorded_at": datetime.now(UTC),
    }
    record(run, {"policy_verdicts": [row]})
