"""`Result.compare`: later runs against this one, case by case."""

from typing import Annotated

import msgspec

from runner.analysis.comparison import Allowance, Comparison, compare_runs
from runner.analysis.subject import subjects
from runner.api.scope import Scope, names
from runner.api.stored import StoredRun, reading, run_beside
from runner.output.junit import begin_junit, write_junit
from runner.report.commands.comparison import checks
from specs.errors import UserError
from specs.options import Flag, Fraction, JUnitFile, Names, takes_options


class CompareOptions(Scope, frozen=True, kw_only=True):
    arms: Annotated[
        Names,
        Flag(
            "These arms. X:Y pairs X of RUN_A with Y of RUN_B.",
            "A,X:Y",
            default="those of the same name",
        ),
    ] = []
    flips: Annotated[
        int,
        msgspec.Meta(ge=0, le=10**9),
        Flag("How many flipped cases to list, those that broke first."),
    ] = 10
    fail_on_regression: Annotated[
        bool, Flag("Exit with 1 if RUN_B is less accurate, or lacks cases or arms of RUN_A.")
    ] = False
    tolerance: Annotated[
        Fraction | None, Flag("The fall in accuracy that is not yet a regression.", default="0")
    ] = None
    significant: Annotated[bool, Flag("A fall counts only at p < 0.05, corrected across rows.")] = (
        False
    )


@takes_options
def compare(
    run: StoredRun, *later: StoredRun | str, options: CompareOptions, junit: JUnitFile = None
) -> Comparison:
    """Compare each later run of the same store with this one, on the cases that both decided.

    `junit` checks for a regression too, as `fail_on_regression` does.
    """
    begin_junit(junit, "compare")
    if not later:
        raise UserError("name a second run to compare with")
    allowed = Allowance(options.tolerance or 0, options.significant)
    gates = options.fail_on_regression or junit is not None
    study, question, cohort = options.study, options.question, options.cohort
    arms = names(run, "arm", options.arms)
    runs = [run_beside(run, each) for each in (run, *later)]
    with reading(run.store, *runs) as database:
        first, *others = (
            {
                each.study: each
                for each in subjects(database, name, study=study, question=question, cohort=cohort)
            }
            for name in runs
        )
        found = compare_runs(first, others, arms, flips=options.flips, allowed=allowed, gates=gates)
    write_junit(junit, "compare", checks(found), simulated=found.simulated)
    return found
