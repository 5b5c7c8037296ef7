"""`Result.ship`: what was measured, as a folder."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import msgspec

from policy.routes import PERSON, Route, Stage, parse_route
from runner.analysis.profile import WHOLE, profiles
from runner.analysis.route_sql import followed_source
from runner.analysis.subject import Subject, main_cohort, only, parts_of, require, subjects
from runner.api.stored import StoredRun, store_at
from runner.arms.arm import Arm
from runner.arms.python import PythonAnswerer
from runner.output.commands import command_line
from runner.output.display import Displayable
from runner.output.document import Section
from runner.output.tables import Row
from runner.providers.catalog import load_catalog
from runner.report.commands.profile import tables
from runner.runs.records import RunRecord
from runner.version import VERSION
from runner.work import study as studies
from runner.work.shipping import arm_for, write_policy
from runner.work.study.plan import StudyPlan
from runner.work.study.work import StudyWork
from specs.errors import UserError, flags_explained
from specs.files.policy_folder import (
    CODE,
    EVIDENCE_FILE,
    FITTED,
    POLICY_FILE,
    Evidence,
    Profile,
    VerdictGiven,
)
from specs.files.usercode import UserFunction
from specs.model import IDENTITY_OF_A_MODEL, Model
from specs.options import Flag, OneStudy, PathName, takes_options
from specs.safeguards import note_input, refuse_to_write_over_input

_LOGGED_VERSIONS = """
    SELECT arm, arg_max(served_model, (decided_at, position)) AS served FROM _decisions
    SEMI JOIN (FROM study_arms WHERE kind IN ('imported', 'recorded')) USING (run, study, arm)
    WHERE run = $run AND study = $study AND served_model IS NOT NULL GROUP BY arm"""
_RECORDED = (
    "{0} was measured by its answers in a log. The wording that the policy sends to it may differ "
    "from the log's, and so may its answers."
)


@dataclass(frozen=True, kw_only=True, repr=False)
class Shipped(Displayable):
    path: Path
    policy: str
    simulated: bool
    verdict: str | None
    """The answer of the policy's last test, if it had one."""
    expected: Profile
    warnings: list[str]
    _store: Path

    def summary(self) -> Section:

        section = Section.of(*tables({"expected": self.expected}), simulated=self.simulated)
        section.note(f'Wrote {self.path}, which runs "{self.policy}".')
        section.warnings += self.warnings
        if self.verdict != "yes":
            had = (
                f"The verdict on this policy was {self.verdict}"
                if self.verdict
                else "This policy is untested: it has had no verdict"
            )
            section.warnings.append(f"{had}, so it is not shown to be good enough.")
        if self.simulated:
            section.warnings.append(
                "`runner apply` refuses it for real use without --allow-simulated."
            )
        files = ("--cases", "new.csv", "--output", "decided.csv")
        flags = ["--simulate"] if self.simulated else []
        command = command_line("apply", str(self.path), *files, *flags, store=self._store)
        section.next_steps.append(f"Next: {command}")
        return section


@takes_options
def ship(
    run: StoredRun,
    output: Annotated[PathName, Flag("The folder to write.", "DIR", spelt="--output -o")],
    *,
    policy: Annotated[
        str | None, Flag("An arm, or a policy of arms.", default="the last yes")
    ] = None,
    study: OneStudy = None,
    force: Annotated[bool, Flag("Ship without a yes, or over another policy.")] = False,
) -> Shipped:
    """Write a policy of this run's arms as a folder, for `apply` and `load_policy`.

    The default policy is the last that got a yes, or else the run's only arm. `force` ships one
    whose verdict was not yes, and replaces the folder of another policy.
    """
    with run.reading() as database:
        verdicts = database.rows(
            "FROM policy_verdicts WHERE run = $run ORDER BY recorded_at DESC", run=run.run
        )
        verdicts = [row for row in verdicts if study in (None, row["study"])]
        usual = next((row for row in (*filter(_is_yes, verdicts), *verdicts)), None)
        subject = only(subjects(database, run.run, study=usual["study"] if usual else study))
        verdicts = [row for row in verdicts if row["study"] == subject.study]
        route = _route(policy if policy is not None or not usual else usual["policy"], subject)
        require("arm", [name for name in route.arms if name != PERSON], list(subject.arms))
        plan = _plan(run, subject)
        recorded = [each.name for each in plan.arms if each.answerer.is_recorded]
        cautions = [
            _RECORDED.format(name) for name in route.arms if name in recorded and name != PERSON
        ]
        arm, plan.brief = arm_for(route, plan.brief)
        tested = _verdict_on(route, verdicts, subject, arm)
        if tested and not force:
            _refuse_without_a_yes(run, route, tested, arm)
        cohort = tested["cohort"] if tested else main_cohort(subject.cohorts)
        expected = _expected(subject.of_cohort(cohort), route, arm)
        models = _pinned(subject, plan, arm)

    evidence = Evidence(
        run=run.run,
        study=subject.study,
        policy=str(route),
        simulated=run.simulated,
        shipped_at=datetime.now(UTC).replace(microsecond=0),
        runner_version=VERSION,
        verdict=_given(tested) if tested else None,
        fingerprint={},
        expected=expected,
        cautions=cautions,
    )

    store = store_at(run.store)
    _refuse_to_lose_sources(Path(output), plan, arm)
    warnings = write_policy(
        Path(output), plan, arm, models=models, evidence=evidence, store=store, force=force
    )
    return Shipped(
        _store=run.store,
        path=Path(output),
        policy=str(route),
        simulated=run.simulated,
        verdict=tested["verdict"] if tested else None,
        expected=expected,
        warnings=[*cautions, *warnings],
    )


def _refuse_to_lose_sources(output: Path, plan: StudyPlan, arm: Arm) -> None:
    """An earlier call of this process may have read the study's files, so they are noted again."""
    for path in filter(None, (plan.study.path, plan.cases.file.path)):
        note_input(path)
    for each in (arm, *arm.members):
        answerer = each.answerer
        function = answerer.function if isinstance(answerer, PythonAnswerer) else None
        if isinstance(function, UserFunction):
            note_input(function.folder / function.file)
    for name in (POLICY_FILE, EVIDENCE_FILE, CODE, FITTED):
        refuse_to_write_over_input(output / name)


def _is_yes(verdict: Row) -> bool:
    return bool(verdict["verdict"] == "yes")


def _refuse_without_a_yes(run: StoredRun, route: Route, verdict: Row, arm: Arm) -> None:
    again = command_line("verdict", run.run, store=run.store)
    if not _is_yes(verdict):
        raise UserError(
            f'the verdict on "{route}" was {verdict["verdict"]}: get a yes from `{again}`, or give '
            "--force to ship it anyway"
        )
    if verdict["checks"] is None and len(arm.questions) > 1:
        raise UserError(
            f'the yes for "{route}" was of the question {verdict["question"]} alone: test them all '
            f"with `{again}`, or give --force to ship it anyway"
        )


def _given(verdict: Row) -> VerdictGiven:
    """A folder records the agreement that was promised, not the one that was measured."""
    row = verdict | {"agreement": verdict["min_agreement"]}
    return VerdictGiven(**{key: row[key] for key in VerdictGiven.__struct_fields__})


def _route(policy: str | None, subject: Subject) -> Route:
    """Whoever was measured as a person is just a person from here on."""
    if policy is None and len(subject.arms) > 1:
        raise UserError(
            f"run {subject.run!r} has no verdict to take a policy from: run "
            f"`{subject.about.command('verdict', subject.run)}`, or give --policy"
        )
    text = next(iter(subject.arms)) if policy is None else policy
    route = Route((Stage((text,)),)) if text in subject.arms else parse_route(text)
    route = route.renamed(dict.fromkeys(subject.about.people, PERSON))
    if route.arms[0] == PERSON:
        raise UserError(f"{route} starts with a person, so there is nothing to ship")
    return route


def _verdict_on(route: Route, verdicts: list[Row], subject: Subject, arm: Arm) -> Row | None:
    """A policy is the same whether or not it names a measure that is its arm's usual one."""
    gates = {each.name: each.gates for each in (arm, *arm.members)}

    def stages(of: Route, question: str) -> list[object]:
        usual = {name: own[question].measure for name, own in gates.items() if question in own}
        named = of.renamed(dict.fromkeys(subject.about.people, PERSON)).stages
        return [
            replace(
                s, measure=s.measure or usual.get(s.arms[0]), exceptions=tuple(sorted(s.exceptions))
            )
            for s in named
        ]

    same = (
        row
        for row in verdicts
        if stages(parse_route(row["policy"]), row["question"]) == stages(route, row["question"])
    )
    return next(same, None)


def _plan(run: StoredRun, subject: Subject) -> StudyPlan:

    for work in run._works:
        if isinstance(work, StudyWork) and work.name == subject.study:
            return work.plan
    if subject.is_imported:
        rows = {"store": str(run.store), "run": run.run}
        return studies.load_plan({"cases_run": rows}, Path.cwd(), load_catalog())
    if subject.run_row.kind not in ("eval", "batch") or subject.about.of_positions:
        raise UserError(
            f"only an import or a run of `runner eval` can be shipped, and {run.run!r} is neither"
        )
    record = RunRecord.stored(subject.run_row)
    key = f"study {subject.study}"
    spec = dict(zip(record.identity, record.works, strict=False))[key].spec
    assert record.settings
    try:
        with flags_explained(lambda keyword: "measure again with it"):
            [work] = studies.load(spec, Path.cwd(), record.settings.catalog(), was_run=True)
    except UserError as error:
        raise UserError(
            f"shipping needs the files that were measured: {error}. If they were in memory, ship "
            "from the same Python process"
        ) from None
    now = work.identity()
    if changed := [name for name, was in record.identity[key].items() if now.get(name) != was]:
        raise UserError(
            f"these have changed since the run, so they are not what was measured: "
            f"{', '.join(changed)}. Undo that, or measure again"
        )
    return work.plan


def _expected(subject: Subject, route: Route, arm: Arm) -> Profile:

    measures = {
        (each.name, q): gate.measure
        for each in (arm, *arm.members)
        for q, gate in each.gates.items()
    }
    source = followed_source(subject, route, measures, parts_of(subject).score)
    if (found := profiles(subject, source).get(WHOLE)) is None:
        raise UserError(
            f"no case of run {subject.run!r} was decided by all of {', '.join(route.arms)}"
        )
    return found


def _pinned(subject: Subject, plan: StudyPlan, arm: Arm) -> dict[str, Model]:
    """Each model as it was asked, held to the latest version that answered, which was tested."""
    rows = subject.rows(
        """SELECT model, arg_max(served_model, started_at) AS served
        FROM _calls WHERE run = $run AND starts_with(unit, $study || '/') AND outcome = 'ok'
            AND list_contains($arms, arm) GROUP BY model""",
        arms=[each.name for each in (arm, *arm.members)],
    )
    served = {row["model"]: row["served"] for row in rows}
    for row in subject.rows(_LOGGED_VERSIONS):
        served |= {
            each.model: row["served"]
            for each in (arm, *arm.members)
            if each.name == row["arm"] and each.model not in served
        }
    is_imported = subject.run_row.kind == "import"
    asked, models = {} if is_imported else RunRecord.stored(subject.run_row).models, {}
    for name in dict.fromkeys([*arm.models, *served]):
        model = plan.brief.catalog.get(name)
        if name in asked:
            model = msgspec.structs.replace(
                model, **{key: getattr(asked[name], key) for key in IDENTITY_OF_A_MODEL}
            )
        if (latest := served.get(name)) and not subject.about.simulated:
            others = [] if model.is_version(latest) else [latest]
            model = msgspec.structs.replace(
                model, pinned=True, served_as=(*model.served_as, *others)
            )
        models[name] = model
    return models
