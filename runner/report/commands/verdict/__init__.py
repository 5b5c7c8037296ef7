"""What `verdict` says: its tables and notes, around the answer."""

from collections.abc import Iterator

from runner.analysis.subject import section_of
from runner.analysis.verdict import Verdict
from runner.output import figures
from runner.output.document import Finding, Section, counted
from runner.output.tables import FOR_PEOPLE, RoundedCell, Row, Table, table
from runner.report.commands.routing import assumption, gap_notes
from runner.report.commands.shared import label_set_notes, section_about, split_warnings
from runner.report.commands.verdict.advice import next_step
from runner.report.commands.verdict.answer import consequences, finding
from runner.report.commands.verdict.checks import (
    detail,
    title,
)
from runner.report.commands.verdict.saving import load_row, period


@section_of.register
def section(found: Verdict, output_format: str) -> Section:
    section = section_about(found.about)
    if output_format not in FOR_PEOPLE:
        section.add(table("Verdict", [record(found)]))
    section.add(*tables(found))
    section.note(*notes(found))
    if found.passed and (found.saving_usd or 0) < 0:
        section.warnings.append(f"It is good enough, but costs more than {found.replaces}.")
    section.findings = [finding(found), *map(Finding, consequences(found))]
    section.next_steps.append(next_step(found))
    section.missed_check = not found.passed
    return section


def record(found: Verdict) -> Row:
    unseen = found.unseen if found.unseen and found.unseen.cases else None
    return {
        "verdict": found.verdict,
        "policy": found.policy,
        "difference": found.difference,
        "ci_low": found.ci_low,
        "ci_high": found.ci_high,
        "saving_usd": found.saving_usd,
        "volume": found.volume,
        "replaces": found.replaces,
        "margin": found.goal.margin,
        "max_error": found.goal.max_error,
        "unseen_error": unseen and unseen.mean,
        "unseen_error_high": unseen and unseen.interval(found.risk)[1],
        "cases": found.cases,
        "more_cases": found.more_cases,
        "stage_shares": list(found.after.stage_shares),
        "left_to_people": found.after.to_people,
        "assumed": found.assumed,
        "look": found.look,
        "study": found.about.study,
        "question": found.question,
        "label_set": found.label_set,
        "cohort": found.cohort,
        "groups": found.groups,
        "agreement": found.agreement,
        "min_agreement": found.goal.agreement,
        "risk": found.risk,
        "checks": [
            {
                "name": c.name,
                "question": c.question,
                "status": c.status,
                "detail": detail(c, found),
            }
            for c in found.checks
        ],
    }


def tables(found: Verdict) -> list[Table]:
    checks = [
        {"check": title(each, found), "result": each.status, "why": detail(each, found)}
        for each in found.checks
    ]
    loads = [
        load_row(found, "before", found.replaces, found.before),
        load_row(found, "after", found.policy, found.after),
    ]
    losses = [
        {
            "of": each.of,
            "name": each.name,
            "cases": each.cases,
            "before": figures.percent(each.replaced_accuracy),
            "after": figures.percent(each.policy_accuracy),
        }
        for each in found.losses
    ]
    errors = [
        {
            "label": each.label,
            "answer": each.answer,
            "cases": each.cases,
            "for example": RoundedCell(each.examples, ", ".join(each.examples)),
        }
        for each in found.unseen_errors
    ]
    if found.most_accurate:
        return []
    mistakes = "differences" if found.is_of_agreement else "errors"
    every = (
        table("Checks", checks),
        table(f"For {period(found)}", loads if consequences(found) else []),
        table("Where it loses most", losses),
        table(f"Commonest {mistakes} that no person would see", errors),
    )
    return [each for each in every if each]


def notes(found: Verdict) -> Iterator[str]:
    if found.most_accurate:
        return
    yield _method(found)
    yield from (each for each in split_warnings(found.parts) if "train split" in each)
    if found.groups < found.cases:
        yield (
            f"Copies, and texts that differ only in numbers, count as one, as do the cases of "
            f"a named group: these are {counted(found.groups, 'independent case')}. `runner "
            "eval --group COLUMN` names the groups."
        )
    yield from tries(found)
    yield from _scope(found)
    yield from assumption(found.assumed_person)
    if max(found.before.reviewed, found.after.reviewed):
        if not found.is_review_timed and not found.assumed:
            yield (
                f"A person is assumed to take {found.review.seconds:g} s over each answer that "
                "fails or is held for review: --person-seconds changes that."
            )
        if found.review.hourly_usd is None:
            yield "The cost leaves out that review: --hourly-rate prices it."
    yield from gap_notes(found.gaps)
    if found.about.time_scale != 1:
        yield (
            f"The simulator ran {found.about.time_scale:g} times faster than real, and so did "
            "its times."
        )


def _method(found: Verdict) -> str:
    where = "every case" if found.parts.score == "all" else f"the {found.parts.score} split"
    sure = f"Each bound holds with {round(100 - found.risk * 100, 1):g}% confidence."
    if found.tried is None:
        return (
            f"The policy was given, and tested on {where}. If those cases suggested it, this "
            f"flatters it. {sure}"
        )
    if any(stage.exceptions for stage in found.route.stages) and found.parts.same_cases:
        where = "the two thirds of the cases that did not set the answers' own thresholds"
    shared = f", and {found.shares} such sequences shared the risk" if found.shares > 1 else ""
    return (
        f"Policies were tested on {where}, from the most cautious to the cheapest, until one "
        f"did not pass{shared}. {sure}"
    )


def tries(found: Verdict) -> Iterator[str]:
    if found.try_number > 1:
        yield (
            f"This is try {found.try_number} at this promise on these cases, so it had to be "
            "shown more surely than the first. New cases start afresh."
        )
    elif found.earlier:
        yield (
            "This is not the first verdict on these cases: the store has "
            f"{counted(len(found.earlier), 'earlier one')}."
        )
    if found.passed and any(e.verdict == "yes" and e.run != found.run for e in found.earlier):
        yield (
            "Another run has a yes on these cases, and the risks of the two add up. If you "
            "keep the best of several runs, confirm it on new cases."
        )


def _scope(found: Verdict) -> Iterator[str]:
    yield from label_set_notes(found.defaulted if found.label_set else ())
    for each in found.older:
        yield (
            f"{each.arm} changed its version, so only {each.latest} is tested: "
            f"{counted(each.cases, 'earlier case is', 'earlier cases are')} left out."
        )
    if len(found.about.cohorts) > 1:
        yield f"This is of the cohort {found.cohort} alone: --cohort picks another."
    for cohort, check in found.other_cohorts.items():
        yield f"In the cohort {cohort}: {detail(check, found)}"
