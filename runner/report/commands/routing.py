"""What `route` says."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from policy.verdict.checks import MARGIN
from runner.analysis.board import AssumedPerson
from runner.analysis.routing import Gaps, Outcome, QuestionRouting, Routing, Sweep
from runner.analysis.subject import section_of
from runner.output import figures
from runner.output.document import Section
from runner.output.figures import Money
from runner.output.tables import Row
from runner.report.commands.shared import (
    Titled,
    add_tables,
    how_chosen,
    label_set_notes,
    scope,
    section_about,
    values_of,
)

AXES = {"cost_per_100_usd": "cost", "time_ms": "time", "arms_asked": "the number of arms asked"}


@section_of.register
def section(found: Routing, output_format: str) -> Section:
    section = section_about(found.about)
    tables: Titled = defaultdict(list)
    if found.followed:
        _add_policies(section, tables, found.followed, found.money)
    else:
        _add_sweeps(section, tables, found.sweeps, found.money)
    if any(values_of("unresolved", *tables.values())):
        section.note(
            "Unresolved: the last arm failed, or its gate held the answer for review. No cost or "
            "time is counted for that review."
        )
    if found.about.time_scale != 1:
        section.note(
            f"Times are as measured, with the simulator {found.about.time_scale:g} times faster "
            "than real."
        )
    add_tables(section, tables)
    return section


def _add_policies(
    section: Section, tables: Titled, found: Sequence[QuestionRouting], money: Money
) -> None:
    for each in found:
        section.note(*label_set_notes(each.defaulted), *_cautions(each))
        for outcome in each.outcomes:
            tables["What each policy would have done"].append(
                _row(outcome, money) | {"assumed": outcome.assumed}
            )
    if any(s.threshold is not None for each in found for r in each.routes for s in r.stages):
        section.note(
            "A threshold that was picked after seeing these cases scores better here than on new "
            "ones. `runner verdict` finds one that is shown to hold."
        )
    for arm in dict.fromkeys(arm for each in found for arm in each.about.saw_truth):
        section.note(f"{arm} saw the truth, so any policy with it is a what-if.")


def _add_sweeps(section: Section, tables: Titled, found: Sequence[Sweep], money: Money) -> None:
    for sweep in found:
        section.note(*label_set_notes(sweep.defaulted))
        if sweep.about.saw_truth:
            section.note(
                f"Left out, because they saw the truth: {', '.join(sweep.about.saw_truth)}."
            )
        section.note(*_cautions(sweep))
        where = "every case" if sweep.parts.same_cases else "held-out cases"
        for place, outcome in enumerate(sweep.outcomes):
            row = _row(outcome, money)
            del row["split"]
            if not sweep.parts.same_cases:
                row["when chosen"] = figures.percent(sweep.when_chosen[place])
            row["proven"] = sweep.proven[place] if sweep.dearest else None
            title = f"Policies that nothing beat on accuracy and cost, scored on {where}"
            tables[title].append(row | {"assumed": outcome.assumed})
        if sweep.dearest:
            section.note(
                f"Proven: the verdict's sequence shows it to be within {MARGIN * 100:g} points of "
                f"{sweep.dearest}, and cheaper."
            )
        if (alone := sweep.best_alone) not in sweep.outcomes:
            names = [
                getattr(alone, key)
                for key in ("question", "cohort")
                if len({getattr(each.best_alone, key) for each in found}) > 1
            ]
            section.note(
                (f"{', '.join(names)}: " if names else "")
                + f"The most accurate single arm when chosen, {alone.policy}, scores "
                f"{figures.share(alone.correct, alone.n).text} at "
                f"{money.of(alone.cost_per_100_usd).text} {money.currency}/100."
            )
        if sweep.axis != "cost_per_100_usd":
            section.note(f"Some costs are unknown, so {AXES[sweep.axis]} stood for cost.")
    section.note(f"{sum(sweep.tried for sweep in found):,} policies were tried.")
    section.note(*(how_chosen(sweep.parts) for sweep in found))
    if found[0].about.of_positions:
        section.note("`runner games` takes a threshold as --router-threshold.")
    else:
        section.note(
            "Only `runner verdict` makes every check that a policy needs before it is "
            "shipped. --policy '...' --snippet prints one as an arm for a study file."
        )


def _cautions(found: QuestionRouting) -> Iterator[str]:
    yield from gap_notes(found.gaps)
    yield from assumption(found.assumed)
    if not found.is_fair:
        yield "Warning: the labelled cases are no fair sample, so these are not true accuracies."


def gap_notes(gaps: Gaps) -> Iterator[str]:
    if gaps.shared < (most := max(gaps.cases.values())):
        yield (
            f"Only the {gaps.shared:,} of {most:,} cases that every arm decided are counted. "
            f"{min(gaps.cases, key=gaps.cases.__getitem__)} decided the fewest."
        )
    for name, count in gaps.no_cost.items():
        fix = ": give --hourly-rate" if name in gaps.people and not gaps.has_hourly_rate else ""
        yield (
            f"{name} has no cost for {count:,} of its decisions, so a policy that needs them has "
            f"none{fix}."
        )


def assumption(person: AssumedPerson | None) -> Iterator[str]:
    if person:
        yield (
            f"The person is assumed, not measured: right on {person.accuracy * 100:g}% of cases, "
            f"erring first on the cases that are handed to them, at {person.seconds:g} s each. "
            "--person-accuracy and --person-seconds change that, and `runner label` measures one."
        )


def _row(outcome: Outcome, money: Money) -> Row:
    return scope(outcome) | {
        "policy": outcome.policy,
        "correct": round(outcome.correct, 1),
        "n": outcome.n,
        "accuracy": figures.percent(outcome.accuracy),
        "95%": figures.interval(outcome.ci_low, outcome.ci_high),
        "unseen_misses": outcome.unseen_misses,
        "unresolved": outcome.unresolved,
        "handed_on": figures.percent(outcome.handed_on / outcome.n),
        f"{money.currency}/100": money.of(outcome.cost_per_100_usd),
        "time/case": figures.milliseconds(outcome.time_ms),
        "person_min/100": figures.rounded(outcome.person_minutes_per_100, 1),
    }
