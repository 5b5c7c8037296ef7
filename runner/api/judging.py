"""`Result.judges` and `Result.errors`: results under other labels, and by direction of error."""

from collections.abc import Collection
from typing import Annotated, Any

import msgspec

from runner.analysis.error_costs import Errors, Pricing, groups_by_label, price_errors
from runner.analysis.judges import Judges, compare_judges
from runner.analysis.subject import together
from runner.api.scope import HalvesSeed, Scope, known_names, names, subjects_in
from runner.api.stored import StoredRun
from runner.report.commands import errors as _error_tables  # noqa: F401 (It registers them.)
from runner.report.commands import judges as _judge_tables  # noqa: F401
from specs.errors import UserError
from specs.options import Flag, Names, takes_options


@takes_options
def judges(
    run: StoredRun,
    *,
    label_sets: Annotated[Names, Flag("These label sets.", "A,B", default="all")] = "",
    seed: HalvesSeed = 0,
    scope: Scope,
) -> Judges:
    """Score the arms under each label set, where the sets agree, and on each split."""
    wanted = names(run, "label set", label_sets)
    with run.reading() as database:
        studies = subjects_in(database, run, scope, names(run, "arm", scope.arms))
        found = together([compare_judges(each, wanted, seed) for each in studies])
    if not (found.scores or found.agreement):
        raise _no_labels(run)
    return found


class ErrorOptions(Scope, frozen=True, kw_only=True):
    groups: Annotated[
        dict[str, Names],
        Flag(
            "Collapse labels into a coarser decision. Every label needs a place, and * is the "
            "rest.",
            "NAME=LABEL,LABEL",
            spelt="--group",
        ),
    ] = {}
    prices: Annotated[
        dict[Any, Annotated[float, msgspec.Meta(ge=0, le=1e300)]],
        Flag(
            "The price of one direction of error.", "LABEL:ANSWER=N", spelt="--price", default="1"
        ),
    ] = {}
    no_answer: Annotated[
        str | None, Flag("Where a failed decision goes.", "GROUP", default="it is an error")
    ] = None
    label_set: Annotated[str | None, Flag("The labels to score on.", "NAME", default="each")] = None


@takes_options
def errors(run: StoredRun, *, options: ErrorOptions) -> Errors:
    """Count each direction of error, and price it.

    `groups` is as in {"plan": ["needs_planning"], "start": "*"}, and `prices` as in
    {("plan", "start"): 3}, by label and then answer.
    """
    groups = {name: names(run, "label", labels) for name, labels in options.groups.items()}
    prices = {_direction(run, key, groups): price for key, price in options.prices.items()}
    pricing = Pricing(groups_by_label(groups), prices, options.no_answer)
    with run.reading() as database:
        studies = subjects_in(database, run, options, names(run, "arm", options.arms))
        found = together([price_errors(each, options.label_set, pricing) for each in studies])
    if not found.arms:
        raise _no_labels(run)
    return found


def _direction(
    run: StoredRun, given: str | tuple[str, str], groups: Collection[str]
) -> tuple[str, str]:
    """From LABEL:ANSWER, either of which may have a colon of its own."""
    if not isinstance(given, str):
        return given
    colons = [place for place, sign in enumerate(given) if sign == ":"]
    readings = [(given[:place].strip(), given[place + 1 :].strip()) for place in colons]
    if len(readings) > 1:
        known = set(groups or known_names(run, "label"))
        readings = [each for each in readings if known.issuperset(each)]
    if len(readings) != 1 or not all(readings[0]) or len(set(readings[0])) == 1:
        raise UserError(f"--price {given} names no error: write LABEL:ANSWER=2.5, with two groups")
    return readings[0]


def _no_labels(run: StoredRun) -> UserError:
    return UserError(f"run {run.run!r} has no labelled answers: add labels or a judge arm")
