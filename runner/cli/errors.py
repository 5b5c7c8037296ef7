"""`runner errors`: what each direction of error costs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

import click

from runner.api.result import open_run
from runner.api.scope import Scope
from runner.cli import analysis as shared
from runner.cli.options import Number
from runner.cli.output import present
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
    *,
    no_answer: str | None,
    label_set: str | None,
    store_path: Path | None,
    output_format: str,
    **scope: Unpack[Scope],
) -> int:
    """Count each direction of error in RUN, and price it.

    With two labels or two groups, it gives the price at which the best arm changes. RUN defaults
    to the newest.

    \b
    Example:
      runner errors pilot --group plan=needs_planning --group 'start=*' --price plan:start=3
    """
    grouped: dict[str, list[str]] = {}
    for group, labels in (shared.pair(text, "--group", "NAME=LABEL,LABEL") for text in groups):
        grouped.setdefault(group, []).extend(comma_separated(labels))
    priced = dict(map(_price, prices))
    found = open_run(run, store=store_path).errors(
        groups=grouped, prices=priced, no_answer=no_answer, label_set=label_set, **scope
    )
    present(found, output_format)
    return 0


def _price(text: str) -> tuple[tuple[str, str], float]:
    direction, amount = shared.pair(text, "--price", "LABEL:ANSWER=2.5")
    label, _, answer = (part.strip() for part in direction.partition(":"))
    if not label or not answer or label == answer:
        raise UserError(f"--price {text} names no error: write LABEL:ANSWER=2.5, with two groups")
    try:
        return (label, answer), Number(0).convert(amount, None, None)
    except click.BadParameter:
        raise UserError(f"--price needs a number of 0 or more, not {amount!r}") from None
