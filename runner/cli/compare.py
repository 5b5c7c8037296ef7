"""`runner compare`: two runs, case by case."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from games.players import split_players
from runner.analysis.comparison import Result, compare, paired_names
from runner.analysis.subject import Findings, Subject, subjects
from runner.cli import findings as shared
from runner.cli.options import Count, Number
from runner.cli.output import reading
from specs.errors import UserError


@click.command()
@click.argument("run_a")
@click.argument("run_b")
@click.option(
    "--arms",
    metavar="A,X:Y",
    multiple=True,
    callback=shared.names,
    help="These arms. X:Y pairs X of RUN_A with Y of RUN_B.  [default: those of the same name]",
)
@click.option(
    "--flips",
    type=Count(0, 10**9),
    metavar="N",
    default=10,
    show_default=True,
    help="How many flipped cases to list, those that broke first.",
)
@click.option(
    "--fail-on-regression",
    is_flag=True,
    help="Exit with 1 if RUN_B is less accurate, or lacks cases or arms of RUN_A.",
)
@click.option(
    "--tolerance",
    type=Number(0, 1),
    metavar="SHARE",
    help="The fall in accuracy that is not yet a regression.  [default: 0]",
)
@click.option("--significant", is_flag=True, help="A fall is a regression only at p < 0.05.")
@shared.scope_options
def command(
    run_a: str, run_b: str, store_path: Path | None, output_format: str, **options: Any
) -> int:
    """Compare RUN_B with RUN_A on the cases that both decided.

    It says what was held fixed and what varied, gives the paired result, and lists the cases that
    flipped.

    \b
    Example:
      runner compare before after --fail-on-regression --tolerance 0.01
    """
    gates = options["fail_on_regression"]
    if not gates and (options["significant"] or options["tolerance"] is not None):
        raise UserError("--tolerance and --significant need --fail-on-regression")
    findings, study, question = Findings(), options["study"], options["question"]
    results: list[Result] = []
    with reading(store_path) as database:
        first, second = (
            {each.study: each for each in subjects(database, run, study, question=question)}
            for run in (run_a, run_b)
        )
        a, b = next(iter(first.values())), next(iter(second.values()))
        _check_simulated(a, b, findings, gates=gates)
        studies = paired_names(first, second)
        if not studies:
            raise UserError(f"runs {a.run!r} and {b.run!r} have no study of the same name")
        lacking = [f"the study {name}" for name in first if name not in studies]
        for one, other in ((first[x], second[y]) for x, y in studies.items()):
            arms = _arm_pairs(one, other, options["arms"])
            results += compare(one, other, arms, options["flips"], findings)
            lacking += _lacking(one, other, every_arm=not options["arms"])
    if lacking:
        findings.note(f"Not compared, because {b.run} lacks them: {', '.join(lacking)}.")
    regressions = [f"{b.run} lacks {name}" for name in lacking] + [
        reason
        for each in results
        if (
            reason := each.regression(
                options["tolerance"] or 0, must_be_clear=options["significant"]
            )
        )
    ]
    if gates:
        findings.note(f"Regression: {'; '.join(regressions)}." if regressions else "No regression.")
    shared.print_findings(findings, output_format, a, b)
    return int(gates and bool(regressions))


def _check_simulated(a: Subject, b: Subject, findings: Findings, *, gates: bool) -> None:
    if a.simulated == b.simulated:
        return
    simulated, real = (a, b) if a.simulated else (b, a)
    mixed = f"{simulated.run} is simulated and {real.run} is not"
    if gates:
        raise UserError(f"{mixed}, so neither can show a regression: compare two of one kind")
    findings.note(f"Warning: {mixed}, so a difference says nothing about the model.")


def _arm_pairs(a: Subject, b: Subject, given: Sequence[str]) -> list[tuple[str, str]]:
    pairs = []
    for text in given:
        names = [text] if text in a.arms else split_players(text, ":")
        if len(names) > 2:
            raise UserError(f"cannot read --arms {text}: write ARM, or ARM_OF_A:ARM_OF_B")
        pairs.append((a.arm(names[0]).name, b.arm(names[-1]).name))
    if pairs := pairs or list(paired_names(a.arms, b.arms).items()):
        return pairs
    example = f"{next(iter(a.arms))}:{next(iter(b.arms))}"
    raise UserError(f"the runs have no arm of the same name: pair them, as in --arms {example}")


def _lacking(a: Subject, b: Subject, *, every_arm: bool) -> list[str]:
    arms = a.arms.keys() - paired_names(a.arms, b.arms).keys() if every_arm else ()
    questions = a.questions.keys() - paired_names(a.questions, b.questions).keys()
    return [f"the arm {name}" for name in sorted(arms)] + [
        f"the question {name}" for name in sorted(questions)
    ]
