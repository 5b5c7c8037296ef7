"""`runner errors`: what each direction of error costs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from runner.analysis.error_costs import Direction, Pricing, price_errors
from runner.analysis.subject import Findings, subjects
from runner.cli import findings as shared
from runner.cli.options import Number
from runner.cli.output import reading
from runner.work.case_rows import GOLD
from specs.errors import UserError
from specs.files.study import comma_separated


@click.command()
@click.argument("run", required=False)
@click.option(
    "--group",
    "groups",
    metavar="NAME=LABEL,LABEL",
    multiple=True,
    help="Collapse labels into a coarser decision. Every label needs a place, and * is the rest.",
)
@click.option(
    "--price",
    "prices",
    metavar="LABEL:ANSWER=N",
    multiple=True,
    help="The price of one direction of error.  [default: 1]",
)
@click.option(
    "--no-answer", metavar="GROUP", help="Where a failed decision goes.  [default: it is an error]"
)
@shared.arms_option
@click.option("--label-set", metavar="NAME", help="The labels to score on.  [default: each]")
@shared.scope_options
def command(
    run: str | None,
    groups: Sequence[str],
    prices: Sequence[str],
    store_path: Path | None,
    output_format: str,
    **options: Any,
) -> int:
    """Count each direction of error in RUN, and price it.

    With two labels or two groups, it gives the price at which the best arm changes. RUN defaults
    to the newest.

    \b
    Example:
      runner errors pilot --group plan=needs_planning --group 'start=*' --price plan:start=3
    """
    pricing = Pricing(_groups(groups), dict(map(_price, prices)), options["no_answer"])
    findings = Findings()
    with reading(store_path) as database:
        found = subjects(database, run, options["study"], options["arms"], options["question"])
        for subject in found:
            price_errors(subject, options["label_set"], pricing, findings)
    if not findings.rows:
        raise UserError(f"run {found[0].run!r} has no labelled answers: add labels or a judge arm")
    if output_format == "table":
        shared.shorten(findings, "question", found[0].questions)
        shared.shorten(findings, "label_set", [GOLD])
    shared.print_findings(findings, output_format, found[0])
    return 0


def _groups(texts: Sequence[str]) -> dict[str, str]:
    placed: dict[str, str] = {}
    for group, labels in (shared.pair(text, "--group", "NAME=LABEL,LABEL") for text in texts):
        for label in comma_separated(labels):
            if placed.setdefault(label, group) != group:
                raise UserError(f"{label} is in both {placed[label]} and {group}: keep it in one")
    if len(set(placed.values())) == 1:
        raise UserError("one group leaves no error to count: add another, as in --group 'other=*'")
    return placed


def _price(text: str) -> tuple[Direction, float]:
    direction, amount = shared.pair(text, "--price", "LABEL:ANSWER=2.5")
    label, _, answer = (part.strip() for part in direction.partition(":"))
    if not label or not answer or label == answer:
        raise UserError(f"--price {text} names no error: write LABEL:ANSWER=2.5, with two groups")
    try:
        return (label, answer), Number(0).convert(amount, None, None)
    except click.BadParameter:
        raise UserError(f"--price needs a number of 0 or more, not {amount!r}") from None
