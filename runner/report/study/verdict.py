"""A report's opening: the verdict, and one chart of accuracy against cost."""

from collections.abc import Callable

from runner.analysis.routing import Outcome
from runner.analysis.verdict import Verdict
from runner.output import figures
from runner.output.charts import Axis, Level, Lines, Series, Unit
from runner.output.document import Exhibit, Finding, Section, listed, sentences
from runner.output.tables import Row, Table
from runner.report.commands.verdict import notes, tables
from runner.report.commands.verdict.advice import next_step, same_verdict
from runner.report.commands.verdict.answer import consequences, finding
from runner.report.study.reading import ReportedStudy

_MOST_ARMS_NAMED = 5
_AXES: list[tuple[str, Unit, Callable[[Outcome], float | None]]] = [
    (
        "Cost of 1,000 cases",
        "usd",
        lambda each: each.cost_per_100_usd and each.cost_per_100_usd * 10,
    ),
    ("Mean time a case", "ms", lambda each: each.time_ms),
]


def opening(study: ReportedStudy, section: Section) -> None:
    if isinstance(verdict := study.verdict, str):
        _say_why_there_is_none(study, section, verdict)
    elif verdict:
        found = finding(verdict)
        claim = f"In {study.name}: {found.claim}" if study.named else found.claim
        section.findings.append(Finding(claim, sentences(found.evidence, *consequences(verdict))))
        is_unfinished = verdict.about.status in ("stopped", "interrupted")
        has_own_step = verdict.passed or verdict.simulated or verdict.is_imported
        if not has_own_step and (is_unfinished or study.can_retry):
            return  # The report's first step is to mend the run, which may change the verdict.
        if verdict.verdict == "no" and not verdict.simulated:
            step = "Next, read the cases that it gets wrong, and try other wording or another arm."
        else:
            step = next_step(verdict)
        section.next_steps.append(step)


def _say_why_there_is_none(study: ReportedStudy, section: Section, reason: str) -> None:
    arms = [row for row in study.arms.rows if not row["judge"]]
    if study.plan["purpose"] and len(arms) == 1:
        return  # A policy at work has no arm to replace, and no one expects a verdict.
    if len(arms) > 1 and (
        silent := [row["arm"] for row in arms if row["failed"] == row["decided"]]
    ):
        reason = f"{listed(silent)} gave no answer, so there is nothing to compare"
    said = f"There is no verdict: {reason}."
    if not study.is_whole and study.plan["purpose"] != "log":
        section.problems.append(said)
    elif len(arms) > 1:
        section.warnings.append(said)
    else:
        section.note(said)


def exhibits(study: ReportedStudy, section: Section) -> None:
    if not isinstance(verdict := study.verdict, Verdict):
        return
    command, shown = same_verdict(verdict), tables(verdict)
    for checks in shown[:1]:
        section.add(Exhibit(checks.title, sql=command, table=checks, note=" ".join(notes(verdict))))
    if not verdict.most_accurate and (policy := verdict.outcome) and (replaced := verdict.replaced):
        roles = {policy.policy: "tested", replaced.policy: "to be replaced"}
        rows = [
            _row(each, roles.get(each.policy, "")) for each in (policy, replaced, *verdict.others)
        ]
        section.add(
            Exhibit(
                f"{'Agreement' if verdict.is_of_agreement else 'Accuracy'} against cost",
                sql=command,
                table=Table.of("", rows),
                chart=_chart(verdict, policy, replaced),
                chart_note="Higher and further left is better. Only one policy was tested.",
            )
        )
    for table in shown[1:]:
        is_detail = not table.title.startswith("For ")
        section.add(Exhibit(table.title, sql=command, table=table, folded=is_detail))


def _row(outcome: Outcome, role: str) -> Row:
    cost = outcome.cost_per_100_usd
    return {
        "policy": f"{outcome.policy} (person assumed)" if outcome.assumed else outcome.policy,
        "role": role,
        "right": figures.percent(outcome.accuracy, 1),
        "95% interval": figures.interval(outcome.ci_low, outcome.ci_high),
        "misses no person saw": outcome.unseen_misses,
        "handed on": figures.share(outcome.handed_on, outcome.n),
        "cost per 1,000": figures.dollars(cost and cost * 10),
        "time a case": figures.milliseconds(outcome.time_ms),
    }


def _chart(verdict: Verdict, policy: Outcome, replaced: Outcome) -> Lines | None:
    usable = (axis for axis in _AXES if axis[2](replaced) and axis[2](policy) is not None)
    if (axis := next(usable, None)) is None:
        return None
    label, unit, cost_of = axis

    def series(name: str, *outcomes: Outcome) -> Series:
        known = [(x, each) for each in outcomes if (x := cost_of(each)) is not None]
        spans = [(each.ci_low, each.ci_high) for _, each in known] if len(outcomes) == 1 else []
        return Series(name, [(x, each.accuracy) for x, each in known], spans, joined=False)

    arms = verdict.others
    drawn = [
        series(f"{policy.policy} (tested)", policy),
        series(f"{replaced.policy} (to be replaced)", replaced),
    ]
    if len(arms) > _MOST_ARMS_NAMED:
        drawn.append(series("the other arms, as in the table", *arms))
    else:
        drawn += [series(each.policy, each) for each in arms]
    level = None
    if (margin := verdict.goal.margin) is not None:
        level = Level(replaced.accuracy - margin, f"margin: {margin * 100:g} points")
    axes = Axis(label, unit, log=True), Axis("Right", "rate", from_zero=False)
    return Lines([each for each in drawn if each.points], *axes, level=level)
