"""What to do after a verdict, and what more cases or labels would show."""

from collections.abc import Mapping

from policy.verdict.checks import deciding
from runner.analysis.verdict import USUAL_MAX_ERROR, Verdict
from runner.output import figures
from runner.output.document import counted, listed
from runner.report.commands.verdict.checks import (
    said_of,
)

_USUAL_LABELS = 200


def same_verdict(found: Verdict, **changed: object) -> str:
    """The command that asks for this very verdict, but for what is changed."""
    flags = []
    for name, value in {**found.asked.options, **changed}.items():
        if isinstance(value, Mapping):
            value = [f"{key}={each}" for key, each in value.items()]
        for each in value if isinstance(value, list) else [value]:
            flags += [f"--{name.replace('_', '-')}", str(each)]
    return found.about.command("verdict", found.run, *flags)


def next_step(found: Verdict) -> str:
    command, run, first = found.about.command, found.run, deciding(found.checks)
    which = ["--study", str(found.asked.options["study"])] if "study" in found.asked.options else []
    if found.simulated:
        return "Next, run the real models: repeat the run with your keys, and no --simulate."
    if found.most_accurate:
        bounded = same_verdict(found, max_error=USUAL_MAX_ERROR)
        return f"Next, test it with the share of errors that you can bear: {bounded}"
    if found.passed and found.is_at_work:
        switch = "switch from shadow() to decide(), and " if "current" in found.gaps.cases else ""
        return f"Next, {switch}keep watching it: {command('drift', run)}"
    if found.passed and found.is_imported and not found.has_text:
        return "To ship it, import their text too: `runner import results --column text=NAME`."
    if found.passed and found.without_model:
        return (
            f"To ship it, name a live model for {listed(found.without_model)}: import again "
            f"with `runner import results` and --model {found.without_model[0]}=MODEL."
        )
    if found.passed and not found.is_recorded:
        return f"Next, record this verdict, which `runner ship` then acts on: {same_verdict(found)}"
    if found.passed:
        ship = command("ship", run, *which, "--policy", found.policy, "--output", "shipped")
        return f"Next: {ship}"
    if found.verdict == "no":
        return f"Next, read the cases that it gets wrong: {command('report', run)}"
    if found.about.status != "done" and "current" not in found.gaps.cases:
        return f"Next, finish the run: {command('resume', run, *found.resume_flags)}"
    if first.name == "complete" and (first.missed or found.is_imported):
        return "Next, get the missing answers, and ask again."
    if first.name == "complete":
        return f"Next, ask the failed cases again: {command('resume', run, '--retry-errors')}"
    if first.losses and not first.losses.cases:
        return f"Next, see why every case goes to review: {command('report', run)}"
    if not found.goal.needs_labels and not found.goal.min_recall:
        return "Next, run more cases, or ask for a lower --agreement."
    label = ["label", "--run", run, *which]
    if _needs_disagreements(found):
        pick = command(*label, "--by", "disagreement", "--pick", str(found.to_label))
        return f"Next, label where the arms differ, and ask again: {pick}"
    if found.sampling == "disagreements" and first.name != "fair_labels":
        return "Next, run more cases, and label their disagreements too."
    if first.name == "fair_labels" or found.labelled < found.decided:
        wanted = (
            _USUAL_LABELS
            if first.name == "fair_labels"
            else found.labelled + _roughly(found.more_cases or _USUAL_LABELS)
        )
        return f"Next, label a fair sample: {command(*label, '--pick', str(wanted))}"
    return "Next, label more cases, and run the study again."


def settling(found: Verdict) -> str | None:
    if found.verdict != "undecided" or deciding(found.checks).name == "complete":
        return None
    if _needs_disagreements(found):
        return _disagreements_to_label(found)
    if found.more_cases and found.sampling in ("fair", "disagreements"):
        kind = "labelled cases" if found.label_set and found.sampling == "fair" else "cases"
        return f"About {_roughly(found.more_cases):,} more {kind} would settle it."
    return None


def further(found: Verdict) -> str | None:
    if found.passed and len(found.route.stages) > 1 and _needs_disagreements(found):
        pick = ("--by", "disagreement", "--pick", str(found.to_label))
        label = found.about.command("label", "--run", found.run, *pick)
        return f"{_disagreements_to_label(found)} To make them: {label}"
    if found.prospect:
        load, kind = found.prospect.load, "labelled cases" if found.label_set else "cases"
        usd = found.saving_with(load)
        saves = f", and saves {found.asked.money.phrase(usd)}" if usd and usd > 0 else ""
        return (
            f"About {_roughly(found.prospect.more_cases):,} more {kind} would likely prove "
            f'"{found.prospect.policy}", in which {found.route.arms[0]} takes '
            f"{figures.percent(load.stage_shares[0]).text}{saves}."
        )
    if found.passed and (stop := found.stopped_at) and stop.check.name != "overall":
        return f'"{stop.route}" would cost less, and does not pass. {said_of(found, stop.check)}'
    return None


def _needs_disagreements(found: Verdict) -> bool:
    is_only_a_margin = found.goal.max_error is None and not found.goal.min_recall
    is_lacking = found.sampling in ("none", "selective", "disagreements")
    done = found.labelled if found.sampling == "disagreements" else 0
    return is_only_a_margin and is_lacking and not found.assumed and found.to_label > done


def _disagreements_to_label(found: Verdict) -> str:
    which = "all" if found.to_label == found.disagreements else f"{found.to_label:,} of"
    return (
        f"Labels on {which} the {counted(found.disagreements, 'disagreement')} would show how "
        f"much {found.route.arms[0]} can take."
    )


def _roughly(count: int) -> int:
    step = 10 ** max(0, len(str(count)) - 2)
    return int(-(-count // step) * step)
