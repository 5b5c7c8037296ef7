"""Each check of a verdict, in a sentence."""

from policy.verdict.checks import VerdictCheck
from runner.analysis.verdict import Verdict
from runner.output import figures
from runner.output.document import counted, listed

_UNFAIR = {
    "none": "No case has a label",
    "selective": "The labelled cases were singled out, as complaints are, and are no fair sample",
    "corrected": "These labels were corrected only where an arm contradicted them, which flatters "
    "the arms",
    "disagreements": "Labels on disagreements do not show how often arms that agree are wrong",
}


def title(check: VerdictCheck, found: Verdict) -> str:
    name = check.name.replace("_", " ")
    return f"{name}: {check.question}" if len(found.about.questions) > 1 else name


def detail(check: VerdictCheck, found: Verdict) -> str:
    said = {
        "fair_labels": _fair_labels,
        "overall": _overall,
        "min_recall": _recall,
        "each_label": _each_label,
        "worth_having": _worth_having,
        "still_true": _still_true,
        "limit": _limit,
        "complete": _complete,
    }[check.name](check, found)
    return f"{said}."


def said_of(found: Verdict, check: VerdictCheck) -> str:
    """Its detail, with its question where there are several."""
    said = detail(check, found)
    return f"On {check.question}: {said}" if len(found.about.questions) > 1 else said


def replaced_name(found: Verdict) -> str:
    is_assumed = found.assumed and found.replaces == "person"
    return "an assumed person" if is_assumed else found.replaces


def percent(rate: float | None) -> str:
    return figures.percent(rate, 1).text


def promised(share: float) -> str:
    """A bound that the user typed, whole."""
    return f"{round(share * 100, 9):g}%"


def count(cases: float | None) -> str:
    """Repeats make fractions of a case."""
    return f"{round(cases or 0, 1):,.10g}"


def _points(share: float, *, is_typed: bool = False) -> str:
    text = f"{round(share * 100, 9):g}" if is_typed else figures.points(share).text.split()[0][1:]
    return f"{text or 0} {'point' if text == '1' else 'points'}"


def _overall(check: VerdictCheck, found: Verdict) -> str:
    losses, bound, arm = check.losses, check.bound or 0, replaced_name(found)
    assert losses is not None
    if losses.mean is None:
        return "A person would see every case, so there is no error rate to hold to the bound"
    least, most = losses.interval(found.risk)
    is_failed = check.status == "failed"
    edge = _beside(least if is_failed else most, bound)
    end = f"at least {edge}%" if is_failed else f"at most {edge}%"
    if check.promise == "max_error":
        wrong = "got" if _sampling(check, found) == "fair" else "may have got"
        return (
            f"Of the {count(losses.cases)} cases that no person would see, it {wrong} "
            f"{count(losses.total)} wrong: {percent(losses.mean)}, and {end}, where "
            f"{promised(bound)} is allowed"
        )
    if check.promise == "agreement":
        return (
            f"It differs from {arm} on {count(losses.total)} of {count(losses.cases)} cases: "
            f"{percent(losses.mean)}, and {end}, where {promised(bound)} is allowed"
        )
    allowed = (
        f"where {_points(bound, is_typed=True)} of loss {'is' if bound == 0.01 else 'are'} allowed"
    )
    if _sampling(check, found) not in ("fair", "disagreements"):
        return (
            f"With every unlabelled disagreement counted against it, it is at worst "
            f"{_compared(most)} {arm}, {allowed}"
        )
    if found.is_of_agreement and check.question == found.question:
        return (
            f"It agrees with {arm} on {percent(1 - losses.mean)} of the cases, and differs on "
            f"{end}, where {promised(bound)} is allowed"
        )
    way = "worse" if (least if is_failed else most) > 0 else "better"
    end = f"at {'best' if is_failed else 'worst'} {edge} points {way}"
    return f"It is {_compared(losses.mean)} {arm}, and {end}, {allowed}"


def _compared(loss: float) -> str:
    if abs(loss) < 1e-12:
        return "as accurate as"
    return f"{_points(loss)} {'less' if loss > 0 else 'more'} accurate than"


def _beside(share: float, bound: float) -> str:
    """In hundredths, with enough digits to tell it from the bound and from 0."""
    texts = (f"{abs(share) * 100:.{digits}f}" for digits in (1, 2, 3))
    clear = (text for text in texts if float(text) not in (0, round(bound * 100, 9)))
    return next(clear, f"{abs(share) * 100:.1f}")


def _sampling(check: VerdictCheck, found: Verdict) -> str:
    return found.samplings.get(check.question, "fair")


def _recall(check: VerdictCheck, found: Verdict) -> str:
    assert check.losses is not None
    least, most = check.losses.interval(found.risk)
    floor, is_failed = 1 - (check.bound or 0), check.status == "failed"
    edge = _beside(1 - (least if is_failed else most), floor)
    end = f"at most {edge}%" if is_failed else f"at least {edge}%"
    return f"It {_misses(check, found)}, so it catches {end}, where {promised(floor)} is needed"


def _misses(check: VerdictCheck, found: Verdict) -> str:
    assert check.losses is not None
    of = f"{count(check.missed)} of {count(check.losses.cases)}"
    is_known = _sampling(check, found) == "fair"
    if check.promise == "agreement" or (check.promise and (found.is_of_agreement or not is_known)):
        verb = "misses" if _sampling(check, found) == "disagreements" else "differs on"
        return f"{verb} {of} {check.label}"
    return f"{'misses' if is_known else 'may miss'} {of} {check.label}"


def _each_label(check: VerdictCheck, found: Verdict) -> str:
    if check.losses is None:
        return "No label is left to check"
    said = _misses(check, found)
    if check.missed_before is not None and not found.is_of_agreement:
        said += f", where {replaced_name(found)} misses {count(check.missed_before)}"
    if check.status != "passed":
        return f"It {said}"
    return f"On its worst label, it {said}" if check.missed else "It misses no label's cases"


def _worth_having(check: VerdictCheck, found: Verdict) -> str:
    if check.reason == "nothing_to_save":
        return "Every arm is free, so there is nothing to save"
    if check.losses is None or check.missed is None:
        return f"Not even {replaced_name(found)} is shown to beat always giving one answer"
    guessing = check.missed - check.losses.total
    counts = f"{count(check.missed)} misses against {count(guessing)}"
    beats = "beats" if check.status == "passed" else "does no better than"
    return f"It {beats} always answering {check.label}, with {counts}"


def _still_true(check: VerdictCheck, found: Verdict) -> str:
    if check.label:
        return f"The latest version has answered no case of {check.label}"
    if check.losses is None or check.losses.mean is None:
        if found.older:
            return f"Only {listed(each.latest for each in found.older)} is tested"
        return "The cases have no times, and no model changed its version"
    mean, newest = check.losses.mean, f"On the newest {count(check.losses.cases)} cases"
    if check.promise == "margin":
        return f"{newest}, it is {_compared(mean)} {replaced_name(found)}"
    return (
        f"{newest}, it {'differs' if check.promise == 'agreement' else 'errs'} on {percent(mean)}"
    )


def _limit(check: VerdictCheck, found: Verdict) -> str:
    assert check.limit is not None
    limit = check.limit
    value, allowed = (figures.of_measure(limit.measure, n).text for n in (limit.value, check.bound))
    name = f"Its {limit.measure} for {check.label}" if check.label else f"Its {limit.measure}"
    bound = f"the study's limit is {'at least' if limit.is_floor else 'at most'} {allowed}"
    if limit.value is None or not limit.is_finished:
        return f"{name} {'cannot be' if limit.is_finished else 'is not yet'} measured, and {bound}"
    unsure = ", which too few cases leave open" if check.status == "open" else ""
    return f"{name} is {value}, and {bound}{unsure}"


def _complete(check: VerdictCheck, found: Verdict) -> str:
    lacks = []
    if check.missed:
        lacks.append(f"{counted(round(check.missed) or 1, 'case lacks', 'cases lack')} an answer")
    if check.missed_before:
        failed = count(check.missed_before)
        lacks.append(f"{found.replaces} failed on {failed} that the policy decided")
    if not lacks:
        return "No answer is missing"
    holds = "still holds" if check.status == "passed" else "is not shown to hold"
    return f"{' and '.join(lacks)}, and it {holds} with those counted against it"


def _fair_labels(check: VerdictCheck, found: Verdict) -> str:
    if check.reason == "own_answers":
        return (
            f"The labels are the answers of the model that {check.label} asks, so its score is "
            "agreement with itself, and not accuracy"
        )
    if check.status == "open":
        return _UNFAIR[check.reason or "none"]
    if check.reason == "disagreements":
        return "Two arms differ in accuracy only where they disagree, and those have labels"
    if check.reason != "fair":
        return "It holds whatever the unlabelled cases' labels may be"
    if found.is_of_agreement:
        return f"It is scored on the answers of {found.replaces}, which is called agreement"
    return "Nothing shows that the labelled cases were singled out"
