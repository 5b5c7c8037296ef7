"""A verdict's answer, in a few sentences that a manager can forward."""

from policy.verdict.checks import deciding
from runner.analysis.verdict import USUAL_MAX_ERROR, Verdict
from runner.output import figures
from runner.output.document import Finding, counted, sentences
from runner.report.commands.verdict.advice import further, settling
from runner.report.commands.verdict.checks import (
    detail,
    percent,
    promised,
    replaced_name,
    said_of,
)
from runner.report.commands.verdict.saving import saving, shares
from specs.cases.case_file import GOLD


def finding(found: Verdict) -> Finding:
    """It leads with the check that decided."""
    first = deciding(found.checks)
    also = [c for c in found.checks if c.question == first.question and c is not first]
    wanted = ("overall", "min_recall", "each_label") if found.passed else ("overall",)
    also = [c for c in also if c.name in wanted and (c.name != "each_label" or c.missed)]
    if found.most_accurate:
        return Finding(_headline(found), _threshold(found))
    if first.name == "fair_labels" and first.reason in ("own_answers", "corrected"):
        return Finding(_headline(found), said_of(found, first))
    evidence = [said_of(found, first), *(detail(check, found) for check in also), _scores(found)]
    return Finding(_headline(found), sentences(*evidence, settling(found)))


def consequences(found: Verdict) -> list[str]:
    """Who would decide, what that saves, and what more labels would."""
    if found.verdict == "no" or deciding(found.checks).name not in ("overall", "min_recall"):
        return []
    return [each for each in (shares(found), saving(found), further(found)) if each]


def _headline(found: Verdict) -> str:
    policy = f'"{found.policy}"'
    is_compared = found.goal.margin is not None or found.goal.agreement is not None
    if found.assumed and not (is_compared and found.replaces == "person"):
        policy += ", with an assumed person,"
    aim = f"replace {replaced_name(found)}" if is_compared else "decide these cases"
    claim = {
        "yes": f"Yes: {policy} can {aim}.",
        "no": f"No: {policy} cannot {aim}.",
        "undecided": f"Undecided: this run cannot show whether {policy} can {aim}.",
    }[found.verdict]
    if found.verdict == "no" and found.is_of_agreement:
        claim = f"No: {policy} does not agree with {found.replaces} well enough to replace it."
    if best := found.most_accurate:
        claim = (
            f"Nothing to save: every arm is free. {best.policy} is right most often, on "
            f"{percent(best.accuracy)} of {counted(best.cases, 'case')}."
        )
    if found.simulated:
        answer, _, rest = claim.partition(":")
        lead = "Run the real models before you decide."
        return f"{lead} On these simulated answers, {answer.lower()}:{rest}"
    return claim


def _threshold(found: Verdict) -> str:
    bound = promised(found.goal.max_error or USUAL_MAX_ERROR)
    if any(check.status != "passed" for check in found.checks[1:]):
        return f"No threshold is shown to keep the errors that no person sees within {bound}."
    return (
        f'With at most {bound} wrong where no person looks, "{found.policy}" decides the most: '
        f"{figures.percent(1 - found.after.to_people).text} of the cases."
    )


def _scores(found: Verdict) -> str | None:
    if found.is_of_agreement:
        if found.label_set and not found.goal.agreement:
            return (
                f"The labels match the answers of {found.replaces}, so that is agreement, not "
                "accuracy: where the two differ, either may be right."
            )
        return f"That is agreement, not accuracy: where {found.replaces} is wrong, it is too."
    if found.sampling == "disagreements":
        return f"That rests on {counted(found.labelled, 'label')}, among {found.cases:,} cases."
    if found.outcome is None or found.replaced is None:
        agreed = f"It gives the answer of {found.replaces} on {percent(found.agreement)}"
        return None if found.agreement is None else f"{agreed} of {found.cases:,} cases."
    if found.goal.margin is None:
        return None
    against = "" if found.label_set == GOLD else f", against the {found.label_set} labels,"
    of = f" of {found.question}" if len(found.about.questions) > 1 else ""
    return (
        f"On {counted(found.cases, 'case')}{of}{against} it was right on "
        f"{percent(found.outcome.accuracy)}, and {replaced_name(found)} on "
        f"{percent(found.replaced.accuracy)}."
    )
