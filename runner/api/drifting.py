"""`Result.drift`: whether a policy at work still behaves as it did when it was measured."""

from pathlib import Path
from typing import Annotated, Literal

from runner.analysis.drift import Drift, Reference, earlier_run, evidence_in, watch
from runner.analysis.subject import Subject, only, subjects
from runner.api.scope import names
from runner.api.stored import StoredRun, run_beside
from runner.output.junit import begin_junit, write_junit
from runner.report.commands.drift import checks
from specs.files.policy_folder import is_policy_folder
from specs.options import Flag, JUnitFile, Names, OneStudy, PathName, takes_options


@takes_options
def drift(
    run: StoredRun,
    against: Annotated[
        StoredRun | PathName | None,
        Flag(
            "An earlier run, or a shipped folder.",
            "RUN_OR_POLICY",
            default="the evidence of the run's own policy",
        ),
    ] = None,
    *,
    by: Annotated[
        Literal["hour", "day", "week"] | None, Flag("Test each period apart, in UTC.")
    ] = None,
    study: OneStudy = None,
    arms: Annotated[Names, Flag("The arm to watch, in a run that has several.", "ARM")] = "",
    junit: JUnitFile = None,
) -> Drift:
    """Compare a log or an applied file with a shipped policy's evidence, or with another run.

    The default is the evidence of the policy that made the run, or else its first period.
    """
    watched = names(run, "arm", arms)
    begin_junit(junit, "drift")
    with run.reading() as database:
        subject = only(subjects(database, run.run, study=study, arms=watched))
        reference = None if against is None else _reference(run, subject, against, watched)
        found = watch(subject, against=reference, by=by)
    write_junit(junit, "drift", checks(found), simulated=run.simulated)
    return found


def _reference(
    run: StoredRun, subject: Subject, against: StoredRun | PathName, arms: list[str]
) -> Reference:
    if isinstance(against, StoredRun):
        return earlier_run(subject, run_beside(run, against), arms)
    if is_policy_folder(Path(against)):
        return evidence_in(Path(against))
    return earlier_run(subject, run_beside(run, str(against)), arms)
