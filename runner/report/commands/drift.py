"""What `drift` says, in the terminal and in a report."""

from collections.abc import Iterator, Sequence

from db.schema import literal
from policy.drift import FROM_LABELS, SHARE_THAT_MATTERS, Measure
from runner.analysis.drift import LAST_DAY, LAST_WEEK, Drift, PolicyVersion, Shift, cases_of
from runner.analysis.profile import WHOLE
from runner.analysis.statistics import SIGNIFICANCE
from runner.analysis.subject import section_of
from runner.output import figures
from runner.output.document import Exhibit, Finding, Section, counted, listed, sentences
from runner.output.junit import Check
from runner.output.tables import RoundedCell, Row, Table, table

_MOST_TOLD = 3
# The most harmful first, which is the order in which they are told.
_NAMES: dict[Measure, str] = {
    "accuracy": "accuracy on the labelled cases",
    "mistakes": "the share known to be wrong",
    "flood": "the commonest text's share of the rows",
    "errors": "the share with no answer",
    "answers": "the share answered {of}",
    "versions": "the share served by the new version {of}",
    "review": "the review rate",
    "stages": "the share decided by {of}",
    "confidence": "the share of less sure answers (up to {of})",
    "cost": "the cost of 1,000",
    "latency": "the median time",
}


@section_of.register
def section(found: Drift, output_format: str) -> Section:
    drifted = sorted(
        (each for each in found.current_shifts if each.drifted),
        key=lambda each: (list(_NAMES).index(each.measure), each.p_value),
    )
    section = Section(simulated=found.simulated)
    section.problems += map(_fell_back, found.fallen_back)
    if found.shifts:
        section.findings.append(_finding(found, drifted))
    floods = {each.period for each in drifted if each.measure == "flood"}
    quotes = [each.case_id for each in found.repeats if each.period in floods and each.text]
    if moved := _table(found):
        section.add(Exhibit("What moved", table=moved, quotes=quotes))
    section.note(*_notes(found))
    section.warnings += _warnings(found)
    section.next_steps += _next_steps(found, drifted)
    return section


def checks(found: Drift) -> list[Check]:
    group = found.about.study
    by_name: dict[str, list[str]] = {}
    for each in found.current_shifts:
        said = by_name.setdefault(" ".join(filter(None, [each.question, each.measure])), [])
        if each.drifted:
            said.append(_in_words(found, each))
    if any(each.agreement for each in found.versions) or found.fallen_back:
        by_name["live audit"] = list(map(_fell_back, found.fallen_back))
    return [
        Check(
            group=group,
            name=name,
            outcome="failure" if said else "passed",
            detail="\n".join(said),
        )
        for name, said in by_name.items()
    ]


def _finding(found: Drift, drifted: Sequence[Shift]) -> Finding:
    if not drifted:
        unclear = [s for s in found.current_shifts if s.matters and s.p_value < SIGNIFICANCE]
        said = "No change is both clear and large enough to matter."
        if unclear:
            nearest = _in_words(found, min(unclear, key=lambda each: each.p_value))
            said += f" The nearest could still be chance: {nearest}."
        other = " other" if found.fallen_back else ""
        return Finding(f"No{other} drift was found against {found.against}.", said)
    # One change shows in several periods, and is told once.
    distinct: dict[tuple[str | None, ...], Shift] = {}
    for each in drifted:
        of = None if each.measure == "confidence" else each.of
        distinct.setdefault((each.question, each.measure, of), each)
    told = list(distinct.values())[:_MOST_TOLD]
    evidence = listed([_in_words(found, each) for each in told])
    floods = {each.period for each in told if each.measure == "flood"}
    texts = [
        f"That text is {each.text!r}." if each.text else f"That text is of case {each.case_id}."
        for each in found.repeats
        if each.period in floods
    ]
    more = f"The table has {len(distinct) - len(told)} more." if len(distinct) > len(told) else ""
    return Finding(
        f"Drift, against {found.against}.",
        sentences(f"{evidence[0].upper()}{evidence[1:]}.", *texts[:1], more),
    )


def _in_words(found: Drift, shift: Shift) -> str:
    before, after = (_amount(shift, value).text for value in (shift.before, shift.after))
    asked = _of_question(found, shift)
    if shift.measure == "answers" and not shift.after:
        said = f"the answer {shift.of}{asked} has vanished, from {before} of cases"
    elif shift.measure == "answers" and not shift.before:
        said = f"a new answer, {shift.of}{asked}, is given to {after} of cases"
    elif shift.measure == "flood":
        said = f"one text is {after} of the rows, which changes what is decided{asked}"
    elif shift.measure == "mistakes":
        said = f"outcomes show {after} of cases{asked} to be wrong, where {before} were"
    else:
        said = f"{_name_of(found, shift)} went from {before} to {after}"
    return said + _when(shift.period)


def _name_of(found: Drift, shift: Shift) -> str:
    return _NAMES[shift.measure].format(of=shift.of) + _of_question(found, shift)


def _of_question(found: Drift, shift: Shift) -> str:
    is_needed = shift.question and len(found.about.questions) > 1
    return f" ({shift.question})" if is_needed else ""


def _table(found: Drift) -> Table | None:
    """With several periods, people get what drifted, and a line for each quiet period."""
    rows = [_row(found, each) for each in found.shifts]
    periods = dict.fromkeys((each.version, each.period, each.cases) for each in found.shifts)
    shown = rows
    if len(periods) > 1:
        shown = []
        for version, period, cases in periods:
            line = {"policy_version": version, "period": period, "cases": cases}
            own = [row for row in rows if row.items() >= (line | {"drift": "yes"}).items()]
            shown += own or [dict.fromkeys(rows[0]) | line | {"drift": "no"}]
    spared = ["measure"]
    if {each.period for each in found.shifts} == {WHOLE}:
        spared.append("period")
    if len(found.versions) == 1:
        spared.append("policy_version")
    return table("", shown, spared=spared, records=rows)


def _row(found: Drift, shift: Shift) -> Row:
    return {
        "policy_version": shift.version,
        "period": shift.period,
        "measure": shift.measure,
        "what": _name_of(found, shift),
        "cases": shift.cases,
        "before": _amount(shift, shift.before),
        "after": _amount(shift, shift.after),
        "p, corrected": figures.p_value(shift.p_value),
        "drift": "yes" if shift.drifted else "no",
    }


def _notes(found: Drift) -> Iterator[str]:
    if len(found.versions) > 1:
        names = (
            each.policy_version or "an unrecorded one" for each in found.versions if each.in_use
        )
        yield (
            f"Each version of the policy is tested apart. In use: {listed(names)}. The others "
            "raise no alarm once that has enough cases."
        )
    for each in found.versions:
        if each.in_use and each.audited and not each.fell_back_at:
            yield f"The live audit has not shown the promise broken: {_audited(each)}."
    for whole in (each for each in found.repeats if each.period == WHOLE):
        rows, texts = cases_of(whole.rows), cases_of(whole.texts)
        yield f"Copies of a text count once, so {rows:,} rows were tested as {texts:,} cases."
    if found.untested:
        yield f"Too few cases to test: {listed(found.untested)}."
    if not any(each.measure == "accuracy" for each in found.shifts):
        yield (
            "Accuracy was not tested on a fair sample. Without one, drift cannot see answers "
            "that became wrong while their mix and confidence stayed the same."
        )


def _warnings(found: Drift) -> Iterator[str]:
    if found.unused_labels:
        yield (
            f"The run has labels, but {found.against} has no accuracy to hold them against: "
            "ship the policy again, or give --against a labelled run."
        )
    for each in found.repeats:
        for question, once in each.texts.questions.items():
            by_row = each.rows.questions[question]
            shares = by_row.review / by_row.cases, once.review / once.cases
            if shares[0] - shares[1] >= SHARE_THAT_MATTERS:
                of = f" of {question}" if len(each.texts.questions) > 1 else ""
                with_copies, without = (figures.percent(share, 1).text for share in shares)
                yield (
                    f"With the copies, the review rate{of}{_when(each.period)} is "
                    f"{with_copies}, not {without}. Some texts come again and again, and go "
                    "to review."
                )


def _next_steps(found: Drift, drifted: Sequence[Shift]) -> Iterator[str]:
    command = found.about.command
    worst = drifted[0].measure if drifted else None
    label = command("label", "--run", found.run, "--pick", "100")
    if (found.fallen_back or worst in FROM_LABELS) and found.is_log:
        learn = command("learn", found.run, "--output", "next-version")
        yield f"Next, make a new version from this log: {learn}"
    elif worst in FROM_LABELS:
        yield f"Next, see what it gets wrong: {command('errors', found.run)}"
    elif worst == "flood":
        yield "Next, find what sends that text, and decide its rows again once it is mended."
    elif worst == "errors":
        query = f"SELECT error, count(*) FROM decisions WHERE run = {literal(found.run)} GROUP BY 1"
        yield f"Next, see why: {command('sql', query)}"
    elif worst == "versions":
        yield "Next, pin the version that was measured, or measure the new one and ship again."
    elif worst in ("cost", "latency"):
        yield f"Next, see where the time and money go: {command('report', found.run)}"
    elif worst:
        yield f"Next, label a fair sample, to see whether it is still right: {label}"
    elif not any(each.measure == "accuracy" for each in found.shifts):
        yield f"To test its accuracy too, label a fair sample: {label}"


def _fell_back(version: PolicyVersion) -> str:
    return (
        "The live audit showed the policy's promise broken at "
        f"{version.fell_back_at:%Y-%m-%d %H:%M} UTC: {_audited(version)}. "
        "Everything goes to its last stage until it is replaced."
    )


def _audited(version: PolicyVersion) -> str:
    promised = (
        f", and it promises {version.agreement * 100:g}% agreement" if version.agreement else ""
    )
    return (
        f"its last stage disagreed on {version.disagreed:,} of "
        f"{counted(version.audited, 'audited case')}{promised}"
    )


def _when(period: str) -> str:
    if period == WHOLE:
        return ""
    return f" in {period}" if period in (LAST_DAY, LAST_WEEK) else f" on {period}"


def _amount(shift: Shift, value: float) -> RoundedCell:
    if shift.measure == "latency":
        return figures.milliseconds(value)
    return figures.dollars(value * 1000) if shift.measure == "cost" else figures.percent(value, 1)
