"""`runner route`: what a combination of measured arms would have done."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import click

from policy.routes import PERSON, Route, Stage, parse_route
from runner.analysis.answers import Answers, read_answers
from runner.analysis.frontier import sweep
from runner.analysis.routing import Board, People
from runner.analysis.subject import Findings, Row, Subject, intervals, parts_of, rounded, subjects
from runner.cli import findings as shared
from runner.cli.options import Number
from runner.cli.output import reading
from runner.output import figures
from runner.output.tables import UNKNOWN, Shown
from specs.errors import UserError

_AXES = {"time_ms": "time", "arms_asked": "the number of arms asked"}


@dataclass(frozen=True, slots=True)
class _Money:
    currency: str
    per_usd: float

    def of(self, usd: float | None) -> Shown:
        if usd is None:
            return Shown(None, UNKNOWN)
        amount = figures.dollars(usd * self.per_usd)
        return Shown(amount.value, amount.text.removeprefix("$"))


@click.command()
@click.argument("run", required=False)
@click.option(
    "--policy",
    "policies",
    metavar="TEXT",
    multiple=True,
    help="'A if confidence >= 0.8 else B', 'A and B agree else C', or a longer chain of those.",
)
@click.option("--snippet", is_flag=True, help="Print each policy as an arm for a study file.")
@shared.arms_option
@click.option(
    "--measure", metavar="NAME", help="What thresholds compare.  [default: each arm's usual one]"
)
@click.option(
    "--person",
    metavar="ARM",
    multiple=True,
    callback=shared.names,
    help="An arm that is a person, besides those from `runner label` and one named person.",
)
@click.option(
    "--hourly-rate",
    type=Number(0, 1e12),
    metavar="AMOUNT",
    help="What a person's hour costs, in the currency.  [default: their recorded cost]",
)
@click.option("--currency", metavar="CODE", default="USD", help="The currency of the costs.")
@click.option(
    "--per-usd", type=Number(1e-9, 1e12), metavar="RATE", help="Units of it to one US dollar."
)
@shared.split_options
@shared.label_set_option
@shared.scope_options
def command(
    run: str | None,
    policies: Sequence[str],
    store_path: Path | None,
    output_format: str,
    **options: Any,
) -> int:
    """See what routing cases between the arms of RUN would have done.

    It makes no calls. With no --policy, it tries many and prints those that nothing beats on both
    accuracy and cost. RUN defaults to the newest.

    \b
    Examples:
      runner route pilot
      runner route pilot --policy 'jev if confidence >= 0.8 else haiku'
      runner route pilot --policy 'jev and haiku agree else person' \\
          --hourly-rate 1500 --currency JPY --per-usd 150
    """
    routes = [parse_route(text) for text in policies]
    money = _money(options["currency"].strip().upper(), options["per_usd"])
    if routes and (options["choose_on"] or options["arms"]):
        raise UserError("--choose-on and --arms belong to the sweep: leave them out, or --policy")
    if options["snippet"] and not routes:
        raise UserError("--snippet needs a --policy: run without it to find one")
    rate = options["hourly_rate"]
    people = People(options["person"], None if rate is None else rate / money.per_usd)
    arms = [arm for route in routes for arm in route.arms] or options["arms"]
    findings = Findings()
    snippets: dict[tuple[str, str], Row] = {}
    with reading(store_path) as database:
        subjects(database, run, options["study"], people.arms)
        found = subjects(database, run, options["study"], arms, options["question"])
        taken = {arm for each in subjects(database, found[0].run) for arm in each.arms}
        for subject in found:
            if routes:
                snippets |= _follow(subject, routes, people, money, options, findings)
            else:
                _sweep(subject, people, money, options, findings)
    if not findings.rows:
        who = f"all of {', '.join(dict.fromkeys(arms))}" if routes else "two arms to route between"
        raise UserError(f"run {found[0].run!r} has no labelled question answered by {who}")
    if options["snippet"]:
        import tomli_w

        free = (name for number in count(1) if (name := f"route-{number}") not in taken)
        named = dict(zip(free, snippets.values(), strict=False))
        warning = "# Tried on simulated answers, which say nothing about the real models.\n"
        click.echo("\n" + warning * found[0].simulated + tomli_w.dumps({"arms": named}), nl=False)
        return 0
    if any(row["unresolved"] for rows in findings.rows.values() for row in rows):
        findings.note(
            "Unresolved: the last arm failed, or its gate held the answer for review. No cost or "
            "time is counted for that review."
        )
    if (scale := found[0].run_row["time_scale"] or 1) != 1:
        findings.note(
            f"Times are as measured, with the simulator {scale:g} times faster than real."
        )
    shared.print_findings(findings, output_format, found[0])
    return 0


def _money(currency: str, per_usd: float | None) -> _Money:
    if (currency == "USD" and per_usd not in (None, 1)) or (currency != "USD" and not per_usd):
        raise UserError("give --currency and --per-usd together: --currency JPY --per-usd 150")
    return _Money(currency, per_usd or 1.0)


def _sweep(
    subject: Subject, people: People, money: _Money, options: dict[str, Any], findings: Findings
) -> None:
    measure = options["measure"]
    parts = parts_of(subject, options["choose_on"], options["score_on"], options["seed"])
    answers = read_answers(
        subject,
        findings,
        label_set=options["label_set"],
        measures=[measure],
        parts=parts,
        costs=True,
    )
    tried = 0
    for question in answers.label_sets:
        if not (swept := sweep(answers, question, measure, parts, people, findings)):
            continue
        scored = _shown(subject, [row for *_, row in swept.frontier], money)
        where = "the same cases" if parts.same_cases else "held-out cases"
        for row, (_, chosen, _) in zip(scored, swept.frontier, strict=True):
            del row["split"]
            row["when chosen"] = figures.percent(chosen["accuracy"])
            findings.add(f"Policies that nothing beat on accuracy and cost, scored on {where}", row)
        tried += swept.tried
        if (alone := swept.best_alone)["policy"] not in (row["policy"] for row in scored):
            findings.note(
                f"{question}: "
                * (len(answers.label_sets) > 1)
                + f"The most accurate single arm when chosen, {alone['policy']}, scores "
                f"{figures.share(alone['correct'], alone['n']).text} at "
                f"{money.of(alone['cost_per_100_usd']).text} {money.currency}/100."
            )
        if swept.axis in _AXES:
            findings.note(f"Some costs are unknown, so {_AXES[swept.axis]} stood for cost.")
    if not tried:
        return
    findings.note(f"{tried:,} policies were tried. {parts.describe()}")
    if any(arm.kind == "player" for arm in subject.arms.values()):
        findings.note("`runner games` takes a threshold as --router-threshold.")
    else:
        findings.note("--policy '...' --snippet prints one as an arm for a study file.")


def _follow(
    subject: Subject,
    routes: Sequence[Route],
    people: People,
    money: _Money,
    options: dict[str, Any],
    findings: Findings,
) -> dict[tuple[str, str], Row]:
    """Returns each policy as a study's arm."""
    named = [options["measure"], *(stage.measure for route in routes for stage in route.stages)]
    answers = read_answers(
        subject, findings, label_set=options["label_set"], measures=named, costs=True
    )
    arms = list(dict.fromkeys(arm for route in routes for arm in route.arms))
    only = options["score_on"] and parts_of(subject, None, options["score_on"], 0).score
    snippets: dict[tuple[str, str], Row] = {}
    for question in answers.label_sets:
        if not set(arms) <= set(answers.arms_of(question)):
            continue
        settled = [_settled(route, answers, question, options["measure"]) for route in routes]
        stages = [stage for route in settled for stage in route.stages]
        measures = {
            arm: sorted({each.measure for each in stages if each.measure and each.arms[0] == arm})
            for arm in arms
        }
        board = Board(answers, question, measures, people, findings)
        alone = [Route((Stage((arm,)),)) for arm in arms]
        rows = [
            row
            for route in dict.fromkeys([*settled, *alone])
            for split, row in board.outcomes(route).items()
            if only in (None, split)
        ]
        for row in _shown(subject, sorted(rows, key=lambda row: row["split"]), money):
            findings.add("What each policy would have done", row)
        for route in settled:
            if options["snippet"] and route.arms[0] in board.people:
                raise UserError(f"{route} starts with a person, so no arm of a study can run it")
            text = str(route.renamed(dict.fromkeys(board.people, PERSON)))
            arm = snippets.setdefault((subject.study, text), {"route": text})
            if len(subject.questions) > 1 or options["question"]:
                arm.setdefault("only", []).append(question)
    if any(stage.threshold is not None for route in routes for stage in route.stages):
        findings.note(
            "A threshold that was picked after seeing these cases scores better here than on new "
            "ones. Without --policy, thresholds are chosen and scored on different cases."
        )
    for unfair in (each for each in subject.arms.values() if each.saw_truth):
        findings.note(f"{unfair.name} saw the truth, so any policy with it is a what-if.")
    return snippets


def _settled(route: Route, answers: Answers, question: str, measure: str | None) -> Route:
    """With each threshold's measure named."""
    stages = []
    for stage in route.stages:
        arm = stage.arms[0]
        name = stage.measure or measure or answers.usual_measure(arm, question)
        if stage.threshold is not None and name not in (present := answers.present[arm, question]):
            fix = (
                f"use its {' or '.join(present)}" if present else "put it after else, or use agree"
            )
            raise UserError(f"{arm} recorded no {name or 'confidence'} for a threshold: {fix}")
        stages.append(stage if stage.threshold is None else replace(stage, measure=name))
    return Route(tuple(stages))


def _shown(subject: Subject, rows: Sequence[Row], money: _Money) -> list[Row]:
    counts = [(row["accuracy"] * row["cases"], row["cases"]) for row in rows]
    return [
        {name: row[name] for name in ("study", "question", "label_set", "split", "policy")}
        | {
            "correct": row["correct"],
            "n": row["n"],
            "accuracy": figures.percent(row["accuracy"]),
            "95%": interval,
            "unseen_misses": row["unseen_misses"],
            "unresolved": row["unresolved"],
            "handed_on": figures.percent(row["handed_on"] / row["n"]),
            f"{money.currency}/100": money.of(row["cost_per_100_usd"]),
            "time/case": figures.milliseconds(row["time_ms"]),
            "person_min/100": rounded(row["person_minutes_per_100"], 1),
        }
        for row, interval in zip(rows, intervals(subject.database, counts), strict=True)
    ]
